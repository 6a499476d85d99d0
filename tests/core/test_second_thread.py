"""Large analyses do some stages on a second thread. These tests make every analysis count as large."""

import threading

import pytest

import traceoverlap
from traceoverlap.core import second_thread


@pytest.fixture
def use_two_threads(monkeypatch):
    def switch_on():
        monkeypatch.setattr(second_thread, "_WORTH_IT", 0)
        monkeypatch.setattr(second_thread.os, "cpu_count", lambda: 2)

    return switch_on


def test_work_moves_to_another_thread_and_its_error_comes_back(use_two_threads):
    assert second_thread.meanwhile(1, threading.get_ident)() == threading.get_ident()
    use_two_threads()
    assert second_thread.meanwhile(1, threading.get_ident)() != threading.get_ident()
    answer = second_thread.meanwhile(1, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        answer()


@pytest.mark.parametrize("sample", ["train-faulty", "video_small-faulty"])
def test_two_threads_give_the_answers_of_one(sample, use_two_threads):
    def answers():
        result = traceoverlap.analyze(traceoverlap.samples.path(sample), cache=False)
        return result.to_dict(), result.whatif("pin,no-sync").to_dict()

    expected = answers()
    use_two_threads()
    assert answers() == expected
