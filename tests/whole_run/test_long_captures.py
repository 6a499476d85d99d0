"""Windows of which only the outline and some stretches are read. The limits are lowered, so that a short run is one."""

import pytest
from exports import CUPTI, edit
from loops import Program
from made_up import PAGEABLE, US, causes
from networks import network
from runs import chunked, run

import traceoverlap
from traceoverlap.readers import limits
from traceoverlap.structure import sampling

MEASURED = (
    "id",
    "name",
    "kernel_count",
    "kernel_busy_ns",
    "copy_busy_ns",
    "overlap_ns",
    "idle_ns",
    "directions",
    "bandwidth",
)


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ROWS", 3_000)
    monkeypatch.setattr(limits, "OUTLINED_ROWS", 2_000)
    monkeypatch.setattr(sampling, "WHOLE_OPS", 300)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (50, 100))


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """A pause, 1.5 s of sound steps, then 1.5 s of steps with pageable uploads. A second GPU has one long kernel."""
    program = Program(tmp_path_factory.mktemp("long"))
    program.set_up()
    began = program.host
    program.kernel(began - 50, began - 40, began + 1_400_000, 30, tid=2, deviceId=1)
    for _ in range(1_500):
        program.launch("sound", 1_000)
        program.host = program.gpu - 900
    program.export.range("early", began * US, program.host * US)
    for _ in range(500):
        program.send(host=PAGEABLE, rate=2_000), program.launch("faulty", 1_000), program.sync()
    program.export.write(program.path)
    for table in ("KERNEL", "RUNTIME"):  # rows need not stand in the order of time
        edit(program.path, f"UPDATE {CUPTI}{table} SET rowid = -rowid * 7919 % 100003")
    return program.path


@pytest.mark.parametrize(
    "window", [{}, {"device": 0}, {"nvtx": "early"}, {"start": "1.2345s", "end": "3.9s"}, {"start": 0, "end": "6s"}]
)
def test_the_measured_figures_are_exact_and_the_rest_is_close(trace, window):
    long, whole = traceoverlap.analyze(trace, **window), traceoverlap.analyze(trace, in_full=True, **window)
    assert long.examined_share < 0.6 < whole.examined_share == 1
    assert long.window == whole.window
    for ours, expected in zip(long.devices, whole.devices, strict=True):
        assert [getattr(ours, name) for name in MEASURED] == [getattr(expected, name) for name in MEASURED]
        assert sum(row.idle_ns for row in long.idle if row.device == ours.id) == ours.idle_ns
    assert long.wall_ns == long.possible_ns + sum(finding.lost_ns for finding in long.findings) + long.unexplained_ns
    assert causes(long)[:1] == causes(whole)[:1]
    assert long.possible_ns == pytest.approx(whole.possible_ns, rel=0.06)
    assert long.whatif("pin").predicted_ns == pytest.approx(whole.whatif("pin").predicted_ns, rel=0.06)


def test_the_report_covers_both_loops_and_says_how_much_was_replayed(trace):
    whole = traceoverlap.analyze(trace, device=0)
    loops = [phase for phase in whole.phases if phase.kind == "steps"]
    assert [phase.step_count for phase in loops] == [pytest.approx(1_500, abs=2), pytest.approx(500, abs=2)]
    assert causes(whole.steady)[0] == "pageable-memory"
    assert whole.steady.possible_ns == pytest.approx(2_000_000 * US, rel=0.02)  # the kernels alone
    assert f"{whole.steady.examined_share:.0%}" in str(whole)


def test_steps_that_overlap_on_the_gpu_are_found_in_the_order_of_issue(tmp_path):
    path = chunked(chunks=600, streams=4, kernel_ns=700 * US, copy_ns=1_000 * US).write(tmp_path / "ring.sqlite")
    long, whole = (traceoverlap.analyze(path, in_full=in_full) for in_full in (False, True))
    assert long.examined_share < whole.examined_share
    assert [loop.step_count for loop in long.loops] == [loop.step_count for loop in whole.loops]


def test_ranges_keep_their_operations_although_the_host_runs_far_ahead(tmp_path):
    program = Program(tmp_path)
    for _ in range(100):
        began = program.host
        program.send(), program.model()
        program.export.range("frame", began * US, program.host * US)
    program.sync()
    long = program.analyze()
    assert long.examined_share < 1
    assert (long.step_name, long.step_count) == ("frame", 100)
    assert long.repeats[0].wall_ns == pytest.approx(long.step_ns, rel=0.01)


def test_a_short_window_of_a_long_export_is_analysed_whole(trace):
    assert traceoverlap.analyze(trace, start="3s", end="3.1s").warnings == ()


@pytest.mark.parametrize("window", [[], ["--from", "1s"]])
def test_every_command_answers(trace, window, tmp_path, capsys):
    commands = [
        ["analyze", trace, "-v", "--html", tmp_path / "page.html"],
        ["analyze", trace, "--steady", "--markdown"],
        ["whatif", trace, "--fix", "pin,graph"],
        ["why", trace, "last"],
        ["why", trace, "--critical-path"],
        ["compare", trace, trace, "--fix", "pin", "--html", tmp_path / "both.html"],
        ["export", trace, "--steady", "-o", tmp_path / "steps.csv"],
    ]
    assert [run(capsys, *words, *window)[0] for words in commands] == [0] * len(commands)
    assert run(capsys, "check", trace, "--max-lost", "5%", *window)[0] == 1


def test_an_export_has_every_operation(trace, tmp_path, capsys):
    run(capsys, "export", trace, "-o", tmp_path / "long.csv")
    run(capsys, "export", trace, "-o", tmp_path / "whole.csv", "--in-full")
    assert (tmp_path / "long.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_why_finds_an_operation_inside_or_outside_the_stretches(trace):
    ids = traceoverlap.read(trace).ops["correlation"].to_pylist()
    for op in ("last", "faulty", *ids[:: len(ids) // 6]):
        long, whole = traceoverlap.why(trace, op), traceoverlap.why(trace, op, in_full=True)
        assert (long.op, long.start_ns) == (whole.op, whole.start_ns)


def test_why_answers_for_an_id_of_the_report_without_reading_every_row(trace, monkeypatch):
    op = traceoverlap.analyze(trace).why("last").op
    monkeypatch.setattr(limits, "ALWAYS_FITS", 2_500)
    monkeypatch.setattr(limits, "most_rows", lambda: 3_000)
    monkeypatch.setattr(limits, "available_memory", lambda: 3_000 * limits.BYTES_PER_ROW)
    assert traceoverlap.why(trace, op).op == op
    with pytest.raises(traceoverlap.TraceOverlapError, match="Choose a shorter window"):
        traceoverlap.why(trace, "last")


def test_a_free_that_comes_once_in_a_stretch_recurs_in_the_run(tmp_path):
    def empty_the_cache(program, step):
        if step % 50 == 7:
            program.call("cudaFree", program.host, program.host + 30_000), program.work(30_001)

    path = network(tmp_path / "freeing.sqlite", steps=400, layers=2, between=empty_the_cache)
    steady = traceoverlap.analyze(path, steady=True)
    assert steady.examined_share < 0.3
    assert causes(steady)[0] == "allocation"
    assert steady.own_findings[0].lost_ns == pytest.approx(8 * 30_000 * US, rel=0.15)
