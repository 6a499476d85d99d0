import csv
import html

import nbformat
import pytest
from loops import Program
from made_up import PAGEABLE
from nbclient import NotebookClient
from places import SHARED
from runs import HOSTILE, MS, chunked, refusal, run, run_json

import traceoverlap
from traceoverlap import TraceOverlapError


@pytest.fixture
def pair(tmp_path):
    return chunked().write(tmp_path / "before.sqlite"), chunked(streams=4).write(tmp_path / "after.sqlite")


def statuses(comparison):
    return {change.cause: change.status for change in comparison.causes}


def test_a_fix_that_worked(pair):
    assert traceoverlap.compare(*pair).predicted_ns is None  # it does not guess what was changed
    comparison = traceoverlap.compare(*pair, fix="streams")
    assert (comparison.outcome, comparison.same_work, comparison.warnings) == ("faster", True, ())
    assert comparison.wall_change_ns == -14 * MS
    assert comparison.speedup == pytest.approx(2.4, rel=0.001)
    assert (comparison.before_overlap_share, comparison.after_overlap_share) == (0, 1)
    assert statuses(comparison)["single-stream"] == "went"
    low, high = comparison.predicted_range_ns
    assert low <= 10 * MS <= high < 15 * MS


def test_a_regression_names_the_new_cause_and_its_fix(pair):
    comparison = traceoverlap.compare(*reversed(pair))
    assert (comparison.outcome, statuses(comparison)["single-stream"]) == ("slower", "appeared")
    assert "With streams" in comparison.next_step


def test_a_run_against_itself_has_no_change_and_no_prediction(pair):
    comparison = traceoverlap.compare(pair[0], pair[0])
    assert (comparison.outcome, comparison.predicted_ns) == ("same", None)
    assert set(statuses(comparison).values()) == {"stayed"}


def test_the_prediction_is_that_of_whatif_for_the_fix_that_was_made(tmp_path):
    runs = (chunked(chunks=40, streams=streams).write(tmp_path / f"{streams}.sqlite") for streams in (1, 4))
    before, after = (traceoverlap.analyze(one, duplex=1) for one in runs)  # made-up copies do not slow each other
    comparison = traceoverlap.compare(before, after, fix="streams")
    assert comparison.predicted_ns == before.whatif("streams").predicted_ns
    assert comparison.predicted_ns == pytest.approx(after.wall_ns, rel=0.1)
    assert comparison.before is before
    assert comparison.next_step.startswith("Nothing worth fixing is left")


def test_only_the_fix_that_was_made_is_predicted(shared_trace):
    runs = map(shared_trace, ("lab/pageable_and_sync", "lab/device_sync"))
    comparison = traceoverlap.compare(*runs, nvtx="run", fix="pin")
    assert statuses(comparison) == {"pageable-memory": "went", "host-sync": "stayed"}
    assert comparison.predicted_ns == pytest.approx(comparison.after.wall_ns, rel=0.05)
    assert comparison.predicted_ns > 2 * comparison.before.possible_ns
    assert "no-sync" in comparison.next_step


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"size": 25_000_000}, "uploads moved 400 MB before and 200 MB after"),
        ({"kernel_ns": 2 * MS}, "8 kernels took 8.00 ms before and 8 took 16.0 ms after"),
        ({"name": "other"}, "kernel 'work' ran only before; kernel 'other' ran only after"),
        ({"gpu": "Newer GPU"}, "the GPU was Test GPU before and Newer GPU after"),
    ],
)
def test_different_work_is_a_warning(pair, tmp_path, change, said):
    comparison = traceoverlap.compare(pair[0], chunked(**change).write(tmp_path / "other.sqlite"))
    assert not comparison.same_work
    assert "different work" in comparison.verdict
    assert said in comparison.warnings[0]


@pytest.mark.parametrize(
    "change",
    [
        {"chunks": 16, "size": 25_000_000, "copy_ns": MS // 2, "kernel_ns": MS // 2},
        {"chunks": 400, "size": 1_000_000, "copy_ns": 20_000, "kernel_ns": 26_000},  # each launch adds 6 us
        {"copy_ns": 5 * MS},
        {"kernel_ns": 1_100_000},
    ],
)
def test_other_chunks_slower_copies_and_noise_are_the_same_work(pair, tmp_path, change):
    assert traceoverlap.compare(pair[0], chunked(**change).write(tmp_path / "other.sqlite")).same_work


def test_no_lab_pair_that_cuts_its_work_anew_is_taken_for_different_work(shared_trace):
    shared_trace("lab/clean")
    with (SHARED / "lab" / "pairs.tsv").open() as file:
        pairs = [(row["before"], row["after"]) for row in csv.DictReader(file, delimiter="\t")]
    recut = [both for both in pairs if both[0].startswith(("chunks", "monolithic", "small_copies", "tiny", "hol"))]
    runs = {name: traceoverlap.analyze(shared_trace(f"lab/{name}"), nvtx="run") for both in recut for name in both}
    assert len(recut) > 5
    assert [both for both in recut if not traceoverlap.compare(*map(runs.get, both)).same_work] == []


def test_an_unexplained_run_is_a_warning(pair, tmp_path):
    comparison = traceoverlap.compare(pair[0], chunked(stall_ns=20 * MS).write(tmp_path / "stalled.sqlite"), nvtx="run")
    assert comparison.warnings[0].startswith("After: The replay is 45% shorter")


def test_options_that_would_be_ignored_are_refused(pair):
    first, second = map(traceoverlap.analyze, pair)
    assert traceoverlap.compare(first, pair[1], nvtx="run").after.window.nvtx == "run"
    with pytest.raises(TraceOverlapError, match="nvtx has no effect"):
        traceoverlap.compare(first, second, nvtx="run")


def test_the_command_prints_text_and_json(pair, capsys):
    status, out, _ = run(capsys, "compare", *pair)
    assert status == 0
    assert out.startswith("Faster: 24.0 ms became 10.0 ms (2.40x as fast).")
    assert out.strip() == str(traceoverlap.compare(*pair))
    document = run_json(capsys, "compare", *pair, "--nvtx", "run")
    assert document["after"] == run_json(capsys, "analyze", pair[1], "--nvtx", "run")


def test_the_page_has_both_timelines_and_names_stay_text(pair, tmp_path, capsys):
    other, page = chunked(name=HOSTILE).write(tmp_path / "other.sqlite"), tmp_path / "change.html"
    status, out, _ = run(capsys, "compare", pair[1], other, "--nvtx", "run", "--html", page)
    text = page.read_text(encoding="utf-8")
    assert status == 0
    assert "Before: 10.0 ms" in text
    assert "After: 24.0 ms" in text
    assert html.escape("<img src=x") in text
    assert "<img src=x" not in text
    assert "\x1b" not in out


def test_the_page_replaces_nothing(pair, tmp_path, capsys):
    page = tmp_path / "change.html"
    page.write_text("mine")
    assert "--force" in refusal(capsys, "compare", "missing", "missing", "--html", page)
    assert "is an input" in refusal(capsys, "compare", *pair, "--html", pair[1], "--force")
    assert page.read_text() == "mine"


def test_a_notebook_shows_the_verdict_the_picture_and_the_causes(pair):
    cell = nbformat.v4.new_code_cell(f"import traceoverlap\ntraceoverlap.compare({str(pair[0])!r}, {str(pair[1])!r})")
    NotebookClient(nbformat.v4.new_notebook(cells=[cell]), kernel_name="python3").execute()
    verdict, *pictures, causes = (output.data for output in cell.outputs if output.output_type == "display_data")
    assert "Faster: 24.0 ms became 10.0 ms" in verdict["text/html"]
    assert "After: 10.0 ms" in pictures[-1]["text/html"]
    assert "single-stream" in causes["text/html"]


def test_a_cause_whose_calls_are_still_there_has_not_gone(tmp_path):
    def uploads(name, kernel_us):
        program = Program(tmp_path)
        for _ in range(8):
            program.send(host=PAGEABLE, rate=2_000), program.launch("work", kernel_us)
        return program.export.write(tmp_path / f"{name}.sqlite")

    comparison = traceoverlap.compare(uploads("before", 500), uploads("after", 500_000))
    assert not comparison.after.findings
    assert statuses(comparison)["pageable-memory"] == "stayed"


def test_a_ring_that_is_deep_enough_has_lost_its_cause_although_its_waits_stay():
    before, after = (traceoverlap.samples.path(f"video_large-{variant}") for variant in ("faulty", "fixed"))
    assert statuses(traceoverlap.compare(before, after, nvtx="run")) == {"shallow-buffering": "went"}


def test_a_miss_is_put_down_to_the_part_that_differed_and_another_speed_is_a_warning(pair, tmp_path):
    slower = chunked(streams=4, kernel_ns=1_190_000, chunks=40).write(tmp_path / "slower.sqlite")
    before = chunked(chunks=40).write(tmp_path / "long.sqlite")
    comparison = traceoverlap.compare(before, slower, fix="streams", duplex=1)
    assert comparison.miss.startswith("Most of the difference is in the kernels: 47.6 ms, against a predicted 40")
    assert comparison.warnings[0].startswith("The same kernels ran 1.19x as slow")


@pytest.mark.parametrize(("pause", "warned"), [(40, True), (22, False)])
def test_a_host_that_ran_at_another_speed_is_a_warning(tmp_path, pause, warned):
    def launches(pause):
        program = Program(tmp_path)
        for _ in range(100):
            program.launch("work", 3), program.work(pause)
        return program.export.write(tmp_path / f"{pause}.sqlite")

    warnings = traceoverlap.compare(launches(20), launches(pause)).warnings
    assert any("The host made its launches" in warning for warning in warnings) == warned
