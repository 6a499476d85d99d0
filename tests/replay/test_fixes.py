"""Each fix on a program whose times before and after are worked out on paper, in units of MB nanoseconds."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import BLOCKING, LEGACY, MB, PAGEABLE_UP, Writer, writers

from traceoverlap import TraceOverlapError
from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.graph import program as p
from traceoverlap.replay.fixes.by_name import CATALOGUE, parse_fixes
from traceoverlap.replay.replayer import Replayer
from traceoverlap.replay.scenario import CallCosts

CHAIN = (10 * MB, 30 * MB, 10 * MB)
SERIAL, PIPELINED = 4 * 50, 10 + 4 * 30 + 10
EVERY_FIX = [f"{name}={3 if entry.numbers else ''}".rstrip("=") for name, entry in CATALOGUE.items()]


def times(writer, *fixes, **hardware):
    """The length of the unchanged run, then with each set of fixes."""
    replayer = Replayer(writer.scenario(**hardware))
    return [replayer.length(parse_fixes([text]) if text else ()) / MB for text in ("", *fixes)]


def four_chains(stream=lambda number: 1 + number, after=lambda w, stream: None, **copies):
    w = Writer()
    for number in range(4):
        w.chain(stream(number), *CHAIN, **copies)
        after(w, stream(number))
    w.device_sync()
    return w


def test_pinning_speeds_copies_up_and_frees_the_host():
    w = Writer()
    for stream in range(1, 5):
        w.up(stream, 40 * MB, bytes=10 * MB, **PAGEABLE_UP), w.kernel(stream, 30 * MB)
    assert times(w, "pin") == [4 * 40 + 30, 10 + 4 * 30]


def test_pinning_alone_leaves_synchronous_copies_blocking():
    w = four_chains(flags=p.PAGEABLE | p.BLOCKING_COPY, hold=p.UNTIL_END)
    assert times(w, "pin", "async", "pin,async") == [SERIAL, SERIAL, SERIAL, PIPELINED]


def test_async_copies_join_their_kernels_streams():
    w = Writer()
    for stream in range(1, 5):
        w.up(LEGACY, 10 * MB, **BLOCKING), w.kernel(stream, 30 * MB), w.down(LEGACY, 10 * MB, **BLOCKING)
    assert times(w, "async") == [SERIAL, PIPELINED]


def test_streams_and_a_copy_stream_both_pipeline_one_stream():
    w = four_chains(stream=lambda number: 1)
    assert times(w, "streams", "copy-stream", "streams=1") == [SERIAL, PIPELINED, PIPELINED, SERIAL]


def test_a_copy_stream_keeps_small_kernels_in_order_and_streams_do_not():
    w = Writer()
    for _ in range(4):
        w.up(1, MB), w.kernel(1, 30 * MB, fill=0.01), w.down(1, MB)
    assert times(w, "copy-stream", "streams", "streams=2") == [4 * 32, 1 + 4 * 30 + 1, 4 + 30 + 1, 1 + 2 * 32]


def test_kernels_leave_the_default_stream_for_their_chains():
    w = Writer()
    for stream in range(1, 5):
        w.up(stream, 10 * MB), w.kernel(LEGACY, 30 * MB), w.down(stream, 10 * MB)
    assert times(w, "no-default-stream") == [10 + 4 * 40, PIPELINED]


def test_waits_in_the_loop_go():
    assert times(four_chains(after=Writer.stream_sync), "no-sync") == [SERIAL, PIPELINED]


def test_removing_waits_keeps_a_chain_in_order_across_streams():
    w = Writer()
    w.up(5, 10 * MB), w.stream_sync(5), w.kernel(6, 30 * MB), w.stream_sync(6), w.down(7, 10 * MB), w.stream_sync(7)
    assert times(w, "no-sync") == [50, 50]


def test_removing_waits_keeps_the_order_of_kernels_whose_results_stay_on_the_gpu():
    w = Writer()
    for stream in (5, 6, 5, 6):
        w.up(stream, MB), w.kernel(stream, 30 * MB, fill=0.01), w.device_sync()
    assert times(w, "no-sync") == [4 * 31, 1 + 4 * 30]


@pytest.mark.parametrize(("waited_for", "after"), [(6, 30), (5, 60)])
def test_removing_a_wait_orders_only_the_kernel_that_it_waited_for(waited_for, after):
    w = Writer()
    w.kernel(6, MB, fill=0.01), w.kernel(5, 30 * MB, fill=0.01), w.stream_sync(waited_for)
    w.kernel(7, 30 * MB, fill=0.01), w.device_sync()
    assert times(w, "no-sync")[1] == after


def test_a_wait_for_a_tiny_read_back_goes_only_when_asked_for():
    w = Writer()
    for _ in range(4):
        w.kernel(1, 30 * MB, gap=10 * MB), w.down(1, 0, bytes=4), w.stream_sync(1)
    assert times(w, "no-sync=keep-needed", "no-sync") == [160, 160, 130]


def test_frees_in_the_loop_go_with_their_hidden_waits():
    w = four_chains(after=lambda w, stream: w.device_sync(flags=p.FREE, tail=MB))
    assert times(w, "hoist-alloc", "no-sync") == [SERIAL + 3, PIPELINED, SERIAL + 3]


def test_allocations_during_set_up_are_not_a_loop():
    w = Writer()
    for _ in range(5):
        w.step(flags=p.ALLOC, cost=MB, stream=1), w.up(1, MB)
    w.kernel(1, MB), w.kernel(1, MB)
    assert times(w, "hoist-alloc") == [8, 8]


def test_launches_stop_blocking():
    w = Writer()
    for stream in range(1, 5):
        w.up(stream, 10 * MB), w.kernel(stream, 30 * MB, flags=p.BLOCKING_LAUNCH, hold=p.UNTIL_END)
    assert times(w, "no-launch-blocking") == [4 * 40, 10 + 4 * 30]


def test_depth_first_order_feeds_the_kernels_sooner():
    w = Writer()
    for add, work in ((w.up, 10), (w.kernel, 30), (w.down, 10)):
        for stream in (1, 2, 1, 2):
            add(stream, work * MB)
    before, after = times(w, "reorder")
    assert (before, after) == (20 + 4 * 30 + 20, PIPELINED)


def test_the_urgent_copy_goes_first():
    w = Writer()
    w.up(5, 100 * MB), w.up(6, 2 * MB), w.kernel(6, 100 * MB)
    assert times(w, "reorder") == [202, 102]


def test_a_copy_that_is_issued_when_ready_blocks_no_other():
    w = Writer()
    w.kernel(5, 100 * MB), w.down(5, 10 * MB), w.down(6, 50 * MB)
    assert times(w, "reorder", queue=0) == [160, 110]


def test_batched_copies_pay_for_one_call():
    w = Writer()
    for _ in range(10):
        w.up(1, MB // 10, cost=MB)
    w.kernel(1, 5 * MB)
    assert times(w, "batch-copies") == [10 + 0.1 + 5, 1 + 1 + 5]


def test_copies_with_a_launch_between_them_are_not_batched():
    w = Writer()
    for _ in range(10):
        w.up(5, MB // 10, cost=MB), w.kernel(6, MB // 10)
    assert times(w, "batch-copies") == [10.1, 10.1]


def test_chunks_pipeline_one_big_chain_and_one_chunk_undoes_that():
    w = Writer()
    w.chain(1, 40 * MB, 120 * MB, 40 * MB), w.device_sync()
    assert times(w, "chunk=4") == pytest.approx([SERIAL, PIPELINED], rel=1e-3)
    assert times(w, "chunk=4,streams=1") == pytest.approx([SERIAL, SERIAL], rel=1e-3)
    assert times(four_chains(), "chunk=1") == pytest.approx([PIPELINED, SERIAL], rel=1e-3)


def test_a_single_pass_of_blocking_copies_can_be_pipelined_to_its_last_download():
    w = Writer()
    w.chain(LEGACY, 40 * MB, 120 * MB, 40 * MB, flags=p.PAGEABLE | p.BLOCKING_COPY, hold=p.UNTIL_END)
    assert times(w, "chunk=4", "pin,async,chunk=4") == pytest.approx([SERIAL, SERIAL, PIPELINED], rel=1e-3)


def test_chunking_pageable_copies_keeps_their_time_per_byte():
    w = Writer()
    w.up(1, 40 * MB, flags=p.PAGEABLE, wait=p.WAIT_STREAM, hold=p.UNTIL_START, tail=40 * MB), w.kernel(1, 8 * MB)
    assert times(w, "chunk=8") == pytest.approx([48, 41], rel=1e-3)


def test_chunking_does_not_stop_launches_from_blocking():
    w = Writer()
    w.up(1, 40 * MB), w.kernel(1, 120 * MB, flags=p.BLOCKING_LAUNCH, hold=p.UNTIL_END)
    assert times(w, "chunk=4") == pytest.approx([160, 160], rel=1e-3)


def test_streams_that_are_hardly_used_do_not_count():
    w = Writer()
    for stream in (2, 3, 4):
        w.chain(stream, 5_000, 5_000, 5_000)
    for _ in range(4):
        w.chain(1, *CHAIN)
    assert times(w, "streams") == pytest.approx([SERIAL, PIPELINED], rel=1e-3)


def test_default_stream_kernels_between_two_copy_streams_get_a_stream_of_their_own():
    w = Writer()
    for _ in range(4):
        w.up(1, 10 * MB), w.kernel(LEGACY, 30 * MB), w.down(2, 10 * MB)
    assert times(w, "no-default-stream") == [10 + 4 * 40, PIPELINED]


def test_each_round_between_waits_is_cut_on_its_own():
    w = Writer()
    for _ in range(3):
        w.chain(1, 40 * MB, 120 * MB, 40 * MB), w.stream_sync(1)
    assert times(w, "chunk=4") == pytest.approx([3 * SERIAL, 3 * PIPELINED], rel=1e-3)


def test_more_buffers_let_the_stages_of_a_ring_work_together():
    w, freed = Writer(), None
    for _ in range(4):
        if freed is not None:
            w.stream_wait(5, freed)
        w.up(5, 10 * MB), w.stream_wait(6, w.record(5)), w.kernel(6, 30 * MB), w.stream_wait(7, w.record(6))
        w.down(7, 10 * MB)
        freed = w.record(7)
    assert times(w, "buffers=1", "buffers=3") == [SERIAL, SERIAL, PIPELINED]


def test_a_graph_pays_for_one_launch():
    w = Writer()
    for _ in range(100):
        w.kernel(1, MB // 10, cost=MB)
    assert times(w, "graph") == pytest.approx([100.1, 10], rel=0.01)


def test_a_graph_copes_with_calls_that_take_seconds():
    w = Writer()
    for _ in range(3):
        w.kernel(1, 0, cost=5_000 * MB)
    scenario = replace(w.scenario(), call_costs=CallCosts(launch_ns=5_000 * MB))
    assert Replayer(scenario).length(parse_fixes(["graph"])) == pytest.approx(5_000 * MB, rel=1e-3)


def test_other_hardware():
    assert times(four_chains(stream=lambda number: 1), "link=2", "kernels=3") == [SERIAL, 4 * 40, 4 * 30]
    w = Writer()
    w.up(5, 10 * MB), w.down(6, 10 * MB)
    assert times(w, "engines=1", "engines=4") == [10, 20, 10]


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(writers(), st.lists(st.sampled_from(EVERY_FIX), min_size=1, max_size=4, unique=True))
def test_any_fixes_leave_the_input_alone_and_keep_the_bytes_and_the_kernel_work(writer, names):
    scenario = writer.scenario()
    before = [values.copy() for values in scenario.program]
    fixed, _ = Replayer(scenario).apply(parse_fixes(names))
    old, new = scenario.program, fixed.program
    assert all(np.array_equal(was, now) and not now.flags.writeable for was, now in zip(before, old, strict=True))
    assert all((getattr(new, name) < np.arange(new.size)).all() for name in p.REFERENCES)
    assert min(values.min() for values in (new.gap, new.cost, new.tail, new.work)) >= 0
    assert fixed.replay().length >= 0  # a replay raises if a step never ends
    if "chunk=3" not in names:  # each new chunk gets its own parameters and its own launch overhead
        for lane in (p.UP, p.DOWN):
            gone = old.bytes[old.lane == lane].sum() - new.bytes[new.lane == lane].sum()
            read_back = old.bytes[(old.lane == p.DOWN) & (old.bytes <= TINY_BYTES)].sum()
            assert 0 <= gone <= read_back * (lane == p.DOWN and any("no-sync" in name for name in names))
        assert "kernels=3" in names or new.work[new.lane == p.SM].sum() == old.work[old.lane == p.SM].sum()


@pytest.mark.parametrize(
    "text",
    ["nonsense", "chunk=0", "chunk", "chunk=2.5", "streams=-1", "link=nan", "kernels=inf", "pin=2", "", "engines=0"],
)
def test_an_unknown_fix_or_an_absurd_value_lists_the_choices(text):
    with pytest.raises(TraceOverlapError, match=r"Choose from: .*pin.*chunk=N"):
        parse_fixes([text])


def test_two_values_for_one_fix_are_refused():
    with pytest.raises(TraceOverlapError, match="contradict"):
        parse_fixes(["chunk=2,chunk=4"])


@pytest.mark.parametrize(("buffers", "before", "after"), [(1, SERIAL, PIPELINED), (2, 4 * 30 + 20, 4 * 30 + 20)])
def test_a_wait_for_one_of_several_buffers_stays(buffers, before, after):
    w, freed = Writer(), []
    for number in range(4):
        if number >= buffers:
            w.event_sync(freed[number - buffers])
        w.chain(5 + number, *CHAIN)
        freed.append(w.record(5 + number))
    w.device_sync()
    assert times(w, "no-sync=keep-needed") == [before, after]
    kept, _ = Replayer(w.scenario()).apply(parse_fixes(["no-sync=keep-needed"]))
    assert (kept.program.awaits >= 0).sum() == (2 if buffers == 2 else 0)


def test_a_kernel_that_is_cut_too_small_to_fill_the_gpu_gets_no_shorter():
    """A quarter of a kernel that just fills the GPU leaves three quarters of it idle, so it takes as long."""
    w = Writer()
    w.up(1, MB), w.kernel(1, 40 * MB, fill=0.25), w.down(1, MB), w.device_sync()
    assert times(w, "chunk=4,streams=1") == pytest.approx([42, 162], rel=0.01)


@pytest.mark.parametrize(("reads", "are_decisions"), [(20, False), (4, True)])
def test_a_long_burst_of_read_backs_is_logging_and_a_short_one_decides(reads, are_decisions):
    w = Writer()
    for _ in range(3):
        for _ in range(10):
            w.kernel(1, 10 * MB)
        for _ in range(reads):
            w.kernel(1, 1_000), w.down(1, 0, bytes=4), w.stream_sync(1)
    assert w.scenario().flow.decisions.any() == are_decisions
