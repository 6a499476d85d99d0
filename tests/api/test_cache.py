"""The cache: what a second question skips, and that nothing that happens to it changes an answer."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from kineto import training
from runs import chunked, refusal, run

import traceoverlap
from traceoverlap.api import studies
from traceoverlap.core import cache


@pytest.fixture(autouse=True)
def folder(tmp_path_factory, monkeypatch):
    """Every trace counts as large."""
    place = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TRACEOVERLAP_CACHE", str(place))
    monkeypatch.setattr(studies, "WORTH_KEEPING_ROWS", 0)
    monkeypatch.setattr("traceoverlap.core.compiled.python_is_faster", lambda *_: True)  # keeps machine code out of it
    return place / "traceoverlap"


@pytest.fixture
def reads(monkeypatch):
    """The files that were read, and not found in the cache."""
    noted, read = [], studies.read_plain
    monkeypatch.setattr(studies, "read_plain", lambda plain, *rest: noted.append(plain) or read(plain, *rest))
    return noted


@pytest.fixture
def trace(tmp_path):
    return chunked().write(tmp_path / "trace.sqlite")


def answer(path, **options):
    return traceoverlap.analyze(path, **options).to_dict()


@pytest.mark.parametrize("write", [lambda path: chunked().write(path), lambda path: training().write(path)])
def test_a_second_question_reads_nothing_and_gets_the_same_answer(write, tmp_path, reads):
    path = write(tmp_path / "trace")
    questions = [
        lambda **more: answer(path, **more),
        lambda **more: answer(path, steady=True, **more),
        lambda **more: answer(path, pinned_rate=3, framework="cupy", **more),
        lambda **more: traceoverlap.whatif(path, "pin,streams", **more).to_dict(),
        lambda **more: traceoverlap.why(path, "last", **more).to_dict(),
    ]
    expected = [ask(cache=False) for ask in questions]
    reads.clear()
    assert [ask() for ask in questions * 2] == expected * 2
    assert len(reads) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_a_changed_trace_window_or_package_is_read_anew(trace, reads, monkeypatch):
    before, status = answer(trace), trace.stat()
    trace.write_bytes(chunked(kernel_ns=2_000_000).write(trace.with_name("other")).read_bytes())
    os.utime(trace, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert trace.stat().st_size == status.st_size
    assert answer(trace)["wall_ns"] == before["wall_ns"] + 8_000_000
    assert answer(trace, end="20ms")["window"]["end_ns"] == 20_000_000
    monkeypatch.setattr(cache, "package_key", lambda: "the next release")
    answer(trace)
    assert len(reads) == 4


def test_it_is_private_and_one_that_others_can_open_is_not_used(trace, folder, reads, capsys):
    answer(trace)
    (entry,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    folder.chmod(0o777)
    answer(trace)
    assert len(reads) == 2
    assert "others can open it" in run(capsys, "cache")[1]


def test_the_entries_that_were_used_longest_ago_make_room(tmp_path, folder, reads, monkeypatch):
    first, second, third = (chunked(copy_ns=1_000_000 + n).write(tmp_path / f"{n}.sqlite") for n in range(3))
    answer(first)
    monkeypatch.setenv("TRACEOVERLAP_CACHE_GB", f"{2.5 * cache.sizes()[0] / 1e9:.9f}")
    for path in (second, first, third):
        for entry in folder.iterdir():  # a file system's clock can be coarser than this test is quick
            os.utime(entry, (0, entry.stat().st_mtime - 10))
        answer(path)
    reads.clear()
    answer(first), answer(third), answer(second)
    assert [plain.path for plain in reads] == [second]
    assert len(cache.sizes()) == 2


def test_it_can_be_switched_off_and_cleared(trace, folder, capsys, monkeypatch):
    assert run(capsys, "analyze", trace, "--no-cache")[0] == 0
    assert not folder.exists()
    answer(trace)
    (folder / "notes.txt").write_text("not ours")
    assert "holds 1 entry" in run(capsys, "cache")[1]
    assert "Removed 1 entry" in run(capsys, "cache", "--clear")[1]
    monkeypatch.setenv("TRACEOVERLAP_CACHE", "Off")
    answer(trace)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]
    assert "switched off" in run(capsys, "cache")[1]


def test_a_limit_that_is_no_number_is_one_message(trace, capsys, monkeypatch):
    monkeypatch.setenv("TRACEOVERLAP_CACHE_GB", "1,5")
    assert "TRACEOVERLAP_CACHE_GB is '1,5'" in refusal(capsys, "analyze", trace)


def test_a_disk_that_fills_up_leaves_nothing_behind(trace, folder, monkeypatch):
    def fills_up(pieces, path):
        path.write_bytes(pieces[0])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(studies, "_write", fills_up)
    assert answer(trace) == answer(trace, cache=False)
    assert list(folder.iterdir()) == []


def test_runs_at_once_get_the_same_answer_while_it_is_cleared(trace):
    def ask(number):
        if number % 4 == 3:
            cache.clear()
        return answer(trace)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(16))) == [answer(trace, cache=False)] * 16
