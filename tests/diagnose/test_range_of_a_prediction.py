"""What the replay misses of the recording widens the range of every prediction."""

import pytest
from runs import MS, chunked

import traceoverlap


@pytest.mark.parametrize("stall_ms", [0, 6])
def test_time_that_the_replay_cannot_explain_may_stay_after_a_fix(tmp_path, stall_ms):
    trace = chunked(stall_ns=stall_ms * MS).write(tmp_path / "run.sqlite")
    answer = traceoverlap.whatif(trace, "kernels=1", nvtx="run")
    missed_ns = answer.wall_ns - answer.replay_ns
    assert missed_ns == pytest.approx(stall_ms * MS, abs=MS / 10)
    assert answer.predicted_range_ns[1] >= answer.predicted_ns + missed_ns
