"""Which instances of a repeated range are set apart as warm-up."""

import pytest

import traceoverlap
from traceoverlap import samples


@pytest.mark.parametrize(
    "name", ["head_of_line-faulty", "one_stream-fixed"], ids=["held up by the fault", "filling the pipeline"]
)
def test_a_first_instance_that_is_slow_only_by_waiting_is_not_warm_up(name):
    (repeats,) = traceoverlap.analyze(samples.path(name), nvtx="run").repeats
    assert repeats.steps[0].wall_ns > 2 * repeats.wall_ns
    assert repeats.warm_up_count == 0
