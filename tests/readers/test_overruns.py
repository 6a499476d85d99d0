"""An operation that outlasts later work in its stream has a wrong length."""

import pytest
from exports import Export, rows
from kineto import Kineto

import traceoverlap
from traceoverlap.readers.read import read_trace


def write(path, kernels):
    """Each kernel is its name, start and end in microseconds, and stream."""
    export, kineto = Export(), Kineto(0)
    for number, (name, start, end, stream) in enumerate(kernels):
        export.launch(10_000 * (number + 1), 1000 * start, 1000 * end, name=name, stream=stream)
        kineto.kernel(10 * (number + 1), start, end, name, stream)
    return (export if path.suffix == ".sqlite" else kineto).write(path)


@pytest.fixture(params=["trace.sqlite", "trace.json"])
def path(request, tmp_path):
    return tmp_path / request.param


def in_turn(count, stream=13):
    return [("work", 1000 * (one + 1), 1000 * (one + 1) + 900, stream) for one in range(count)]


def test_it_is_cut_and_named_and_the_confidence_is_low(path):
    kernels = in_turn(6)
    kernels[1] = ("conv", 2_000, 452_000, 13)
    result = traceoverlap.analyze(write(path, kernels))
    assert (result.window.end_ns, result.devices[0].kernel_busy_ns) == (6_900_000, 5_500_000)
    assert "gives 'conv' (op 2) a length of 450 ms, but its stream went on after 1.00 ms" in result.warnings[0]
    assert result.confidence == "low"


def test_a_small_one_in_a_long_run_is_only_warned_of(path):
    kernels = in_turn(60)
    kernels[1] = ("conv", 2_000, 5_500, 13)
    trace = read_trace(write(path, kernels))
    assert (len(trace.warnings), trace.doubts) == (1, ())


@pytest.mark.parametrize(
    "kernels",
    [
        [("long", 500, 9_000, 14), *in_turn(6)],
        [("primary", 500, 2_500, 13), ("dependent", 600, 700, 13), ("next", 2_400, 2_600, 13)],
    ],
    ids=["another stream", "dependent launch"],
)
def test_an_overlap_that_can_be_true_is_left_alone(path, kernels):
    trace = read_trace(write(path, kernels))
    assert (rows(trace.ops, "end_ns"), trace.warnings) == ([1000 * end for _, _, end, _ in kernels], ())


def test_the_nodes_of_a_graph_may_overlap_in_one_stream(tmp_path):
    trace = Kineto()
    launch = trace.call("cudaGraphLaunch", 0, 5)
    for name, start, end, _ in [("long", 500, 9_000, 7), *in_turn(3)]:
        trace.on_gpu("kernel", name, start, end, launch, grid=[1, 1, 1])
    assert read_trace(trace.write(tmp_path / "graph.json")).warnings == ()
