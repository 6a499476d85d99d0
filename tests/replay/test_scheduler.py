"""Schedules worked out on paper, and what holds for any program."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import BLOCKING, KINDS, LEGACY, MB, Writer, writers

from traceoverlap.core import compiled
from traceoverlap.core.intervals import fair_shares
from traceoverlap.core.schema import StreamKind
from traceoverlap.graph import program as p
from traceoverlap.graph.rules import build_graph
from traceoverlap.replay.state import FULL

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@pytest.fixture
def w():
    return Writer()


def test_one_stream_takes_turns(w):
    w.chain(1, 10, 30, 20), w.chain(1, 10, 30, 20)
    assert w.spans() == [(0, 10), (10, 40), (40, 60), (60, 70), (70, 100), (100, 120)]


def test_two_streams_form_a_pipeline(w):
    w.chain(1, 10, 30, 20), w.chain(2, 10, 30, 20)
    assert w.spans() == [(0, 10), (10, 40), (40, 60), (10, 20), (40, 70), (70, 90)]


def test_an_operation_waits_for_its_call(w):
    w.up(1, 10, gap=5, cost=2), w.kernel(2, 10, gap=100, cost=3)
    assert w.spans() == [(7, 17), (110, 120)]


def test_the_legacy_stream_is_a_barrier_for_blocking_streams_only(w):
    w.up(1, 10), w.kernel(LEGACY, 30), w.down(2, 5), w.down(5, 7)
    assert w.spans() == [(0, 10), (10, 40), (40, 45), (0, 7)]


def test_a_stream_wait_binds_to_the_work_before_its_record(w):
    w.up(5, 10)
    record = w.record(5)
    w.up(5, 50), w.stream_wait(6, record), w.kernel(6, 5)
    assert w.spans() == [(0, 10), (10, 60), (10, 15)]


def test_a_stream_sync_waits_for_one_stream_and_a_device_sync_for_all(w):
    w.up(5, 10), w.kernel(6, 100), w.stream_sync(5, tail=2), w.down(7, 5), w.device_sync(tail=3), w.down(7, 5)
    assert w.spans() == [(0, 10), (0, 100), (12, 17), (103, 108)]


def test_a_blocking_copy_holds_its_own_thread_only(w):
    w.up(5, 50, **BLOCKING), w.kernel(6, 10), w.down(7, 10, thread=1)
    assert w.spans() == [(0, 50), (50, 60), (0, 10)]


def test_a_thread_waits_for_the_one_that_hands_it_work(w):
    handed = w.kernel(5, 1, gap=40, cost=2)
    w.up(6, 10, thread=1, follows=handed, gap=3)
    assert w.spans() == [(42, 43), (45, 55)]


def test_small_kernels_run_side_by_side_and_full_ones_do_not(w):
    w.kernel(5, 100, fill=0.1), w.kernel(6, 100, fill=0.1), w.device_sync(), w.kernel(5, 100), w.kernel(6, 100)
    assert w.spans() == [(0, 100), (0, 100), (100, 200), (200, 300)]


def test_kernels_that_need_more_than_the_gpu_together_slow_down(w):
    w.kernel(5, 100, fill=0.1875), w.kernel(6, 100, fill=0.1875)  # each a load of three quarters
    assert w.spans() == [(0, 150), (0, 150)]


def test_another_streams_kernel_starts_in_the_tail_of_one_with_many_waves(w):
    w.kernel(5, 1001, fill=12), w.kernel(6, 1001, fill=12)  # the tail is 0.24 of a wave, 20 ns
    assert w.spans() == [(0, 1001), (981, 1982)]


def test_copies_slow_down_while_both_directions_are_active(w):
    w.up(5, 100, bytes=MB), w.down(6, 20, bytes=MB)
    assert w.spans(duplex=2.0) == [(0, 120), (0, 40)]


def test_a_copy_slows_down_while_another_waits_for_its_engine(w):
    w.up(5, 100, bytes=MB), w.up(6, 100, bytes=MB)
    assert w.spans(crowding=1.5) == [(0, 150), (150, 250)]


def test_one_engine_serves_both_directions_in_turn(w):
    w.up(5, 100), w.down(6, 20)
    assert w.spans(one_engine=True) == [(0, 100), (100, 120)]


def test_a_copy_engine_stays_with_a_stream_that_has_copies_ready(w):
    w.up(5, 10), w.up(6, 10), w.up(5, 10)
    assert w.spans() == [(0, 10), (20, 30), (10, 20)]


@pytest.mark.parametrize(("queue", "second"), [(-1, (0, 10)), (0, (110, 120))])
def test_in_a_shared_queue_a_ready_copy_waits_behind_one_that_is_not(w, queue, second):
    w.kernel(5, 100), w.down(5, 10), w.down(6, 10)
    assert w.spans(queue=queue) == [(0, 100), (100, 110), second]


def test_thousands_of_streams_and_waits_give_a_linear_number_of_edges(w):
    for stream in range(2_000):
        w.kernel(stream, 1), w.device_sync()
    program = w.scenario().program
    streams = p.make_streams(kind=[StreamKind.LEGACY, *[StreamKind.BLOCKING] * 1_999])
    assert len(build_graph(program, streams, np.full(program.size, p.SM)).source) < 2 * program.size


def must_precede(program, earlier, later):
    """CUDA's rules for two steps in streams, written out without the graph."""
    kinds = {KINDS[program.stream[earlier]], KINDS[program.stream[later]]}
    same_stream = program.stream[earlier] == program.stream[later]
    return same_stream or kinds == {StreamKind.LEGACY, StreamKind.BLOCKING} or program.needs[later] == earlier


hardware = st.fixed_dictionaries({"one_engine": st.booleans(), "queue": st.sampled_from([-1, 0])})


@seeded
@given(writers(), hardware)
def test_no_dependency_is_broken(writer, options):
    scenario = writer.scenario(duplex=1.3, crowding=1.1, **options)
    program, timing = scenario.program, scenario.replay().timing
    assert (timing.leave >= timing.enter + program.cost).all()
    for earlier, later in itertools.combinations(range(program.size), 2):
        if program.thread[earlier] == program.thread[later]:
            assert timing.enter[later] >= timing.leave[earlier] + program.gap[later]
        if program.enqueues[earlier] == p.NOTHING:
            continue
        same_stream = program.wait[later] == p.WAIT_STREAM and program.stream[earlier] == program.stream[later]
        if same_stream or program.wait[later] == p.WAIT_DEVICE or program.awaits[later] == earlier:
            assert timing.leave[later] >= timing.end[earlier]
        if program.enqueues[later] != p.NOTHING and must_precede(program, earlier, later):
            assert timing.start[later] >= timing.end[earlier]
    issued = program.enqueues != p.NOTHING
    assert (timing.start >= timing.enter + program.cost)[issued].all()
    assert (timing.leave >= timing.end)[program.hold == p.UNTIL_END].all()


@seeded
@given(writers(), hardware)
def test_no_copy_engine_is_booked_twice(writer, options):
    scenario = writer.scenario(duplex=1.3, **options)
    replay = scenario.replay()
    for engine in (p.UP, p.DOWN):
        rows = np.flatnonzero((scenario.program.enqueues == p.OP) & (replay.engine == engine))
        spans = sorted(zip(replay.timing.start[rows], replay.timing.end[rows], strict=True))
        assert all(first[1] <= second[0] for first, second in itertools.pairwise(spans))


@seeded
@given(writers(), hardware)
def test_work_is_conserved(writer, options):
    scenario = writer.scenario(**options)
    program, timing = scenario.program, scenario.replay().timing
    copies, kernels = program.lane <= p.DOWN, program.lane == p.SM
    assert ((timing.end - timing.start) == program.work)[copies].all()
    load = scenario.hardware.loads(program, scenario.streams)[kernels] / FULL
    served = fair_shares(timing.start[kernels], timing.end[kernels], load)
    assert (np.abs(served - program.work[kernels]) <= 2).all()


@seeded
@given(writers(), hardware)
def test_python_and_machine_code_give_the_same_answer_every_time(writer, options):
    scenario, answers = writer.scenario(duplex=1.3, crowding=1.1, **options), []
    for in_python in (True, False, True, False):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(compiled, "python_is_faster", lambda *_, answer=in_python: answer)
            answers.append([times.tolist() for times in scenario.replay().timing])
    assert all(answer == answers[0] for answer in answers)
