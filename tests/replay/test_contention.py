"""What staging and allocating do to other work, in made-up traces. Times are in microseconds."""

import pytest
from made_up import DOWN, PAGEABLE, UP, US, Run, notes


def alternating(run, other_call):
    """Thread 2 launches every 30 us. Four of its launches take 2 ms, each during a call of thread 1."""
    run.kernel(0, 7, 12, 15, tid=2)
    for at in range(100, 8_900, 2_200):
        other_call(at, at + 2_000)
        run.kernel(at + 10, at + 2_072, at + 2_082, 15, returns=at + 2_070, tid=2)
        for later in range(at + 2_085, at + 2_200, 30):
            run.kernel(later, later + 7, later + 12, 15, tid=2)


def test_pinning_also_frees_the_threads_that_waited_for_the_staging(tmp_path):
    run = Run(tmp_path)
    alternating(run, lambda at, end: run.copy(UP, at, at + 5, end, 14, returns=end, host=PAGEABLE, bytes=1_000_000))
    result = run.analyze(start=0)
    assert result.whatif("pin").predicted_ns < 1_500 * US
    assert "kept other threads' calls waiting for 7.96 ms" in result.findings[0].evidence[0].text


def test_hoisting_also_frees_the_threads_that_waited_for_an_allocation(tmp_path):
    run = Run(tmp_path)
    alternating(run, lambda at, end: run.call("cudaMalloc", at, end))
    assert run.analyze(start=0).whatif("hoist-alloc").predicted_ns < 1_500 * US


def test_staging_that_lets_other_calls_through_is_not_blamed_for_a_slow_one(tmp_path):
    run = Run(tmp_path)
    run.kernel(0, 7, 12, 15, tid=2)
    for at in range(100, 8_900, 2_200):
        run.copy(UP, at, at + 5, at + 2_000, 14, returns=at + 2_000, host=PAGEABLE, bytes=1_000_000)
        for quick in range(at + 10, at + 130, 30):
            run.kernel(quick, quick + 7, quick + 12, 15, tid=2)
        run.kernel(at + 130, at + 2_192, at + 2_198, 15, returns=at + 2_190, tid=2)
    result = run.analyze(start=0)
    assert result.whatif("pin").predicted_ns == pytest.approx(result.wall_ns, rel=0.01)


def test_an_upload_that_is_staged_during_a_download_does_not_suggest_a_single_engine(tmp_path):
    run = Run(tmp_path)
    for at in range(0, 6_000, 1_200):
        run.copy(DOWN, at, at + 7, at + 207, 15)
        run.copy(UP, at + 10, at + 212, at + 1_100, 14, returns=at + 1_100, host=PAGEABLE, bytes=2_000_000)
    assert "one-engine" not in notes(run.analyze(start=0))
