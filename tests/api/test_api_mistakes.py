"""What a user of the Python interface types: ~, times and empty cells, and the one message that a mistake gets."""

import pickle
import pydoc
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from exports import Export

import traceoverlap
from traceoverlap import TraceOverlapError, samples
from traceoverlap.cli import main
from traceoverlap.replay.fixes.by_name import CATALOGUE
from traceoverlap.report.document import in_keywords

MS = 1_000_000
SAMPLE = samples.path("one_stream-faulty")


@pytest.fixture(scope="module")
def analysis():
    return traceoverlap.analyze(SAMPLE, nvtx="run")


@pytest.fixture
def unmarked(tmp_path):
    """One kernel, and no NVTX range."""
    export = Export()
    export.launch(1_000, 3_000, 900_000, name="nan_to_num_or_none")
    return export.write(tmp_path / "unmarked.sqlite")


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    shutil.copy(SAMPLE, tmp_path / "mine.sqlite.xz")
    return tmp_path


def test_a_tilde_is_the_home_folder_in_every_path(home, analysis):
    mine = "~/mine.sqlite.xz"
    assert traceoverlap.analyze(mine, nvtx="run") == analysis
    assert traceoverlap.read(mine, nvtx="run").start_ns == analysis.window.start_ns
    assert traceoverlap.why(mine, "last", nvtx="run") == analysis.why("last")
    assert traceoverlap.analyze_many("~/*.xz", nvtx="run", jobs=1).ranks[0].result.wall_ns == analysis.wall_ns
    comparison = traceoverlap.compare(mine, mine, nvtx="run")
    comparison.save_html("~/both.html")
    comparison.before.save_html("~/one.html")
    assert {page.name for page in home.glob("*.html")} == {"both.html", "one.html"}
    with pytest.raises(TraceOverlapError, match="is an input"):
        comparison.before.save_html(mine, force=True)


@pytest.mark.parametrize("window", [{}, {"nvtx": "run"}, {"steady": True}], ids=str)
def test_a_time_with_a_plus_counts_from_the_same_start_as_in_a_timeline(window):
    first = traceoverlap.analyze(SAMPLE, **window).window.start_ns
    relative = traceoverlap.analyze(SAMPLE, start="+1ms", end="+9s", **window)
    assert relative == traceoverlap.analyze(SAMPLE, start=first + MS, end=first + 9_000 * MS, **window)
    assert traceoverlap.read(SAMPLE, start="+1ms", end="+9s", **window).start_ns == relative.window.start_ns


def test_the_command_line_takes_a_plus_too(analysis, capsys):
    assert main(["analyze", str(SAMPLE), "--nvtx", "run", "--from", "+2ms", "--json"]) == 0
    assert f'"start_ns": {analysis.window.start_ns + 2 * MS}' in capsys.readouterr().out


@pytest.mark.parametrize("time", ["soon", "+soon", "5", 1.5, float("nan"), [1]], ids=repr)
def test_analyze_and_timeline_refuse_the_same_times_in_the_same_words(analysis, time):
    with pytest.raises(TraceOverlapError, match="time") as by_analyze:
        traceoverlap.analyze(SAMPLE, start=time)
    with pytest.raises(TraceOverlapError) as by_timeline:
        analysis.timeline(start=time)
    assert str(by_analyze.value) == str(by_timeline.value)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: traceoverlap.analyze(None), "path of a file, not None"),
        (lambda: traceoverlap.analyze([SAMPLE, SAMPLE]), "use analyze_many"),
        (lambda: traceoverlap.compare(SAMPLE, None), "path of a file"),
        (lambda: traceoverlap.analyze_many(None), "path of a file"),
        (lambda: traceoverlap.analyze_many(SAMPLE, jobs="2"), "jobs takes a whole number"),
        (lambda: traceoverlap.analyze(SAMPLE, nvtx=["run"]), "nvtx takes the name"),
        (lambda: traceoverlap.read(SAMPLE, device="cuda:0"), "device takes a GPU's id"),
        (lambda: traceoverlap.whatif(SAMPLE, "pin", pinned_rate="25GB/s"), "pinned_rate takes a number"),
        (lambda: traceoverlap.why(SAMPLE, ["1", "2"]), "Name one operation"),
    ],
)
def test_an_argument_of_the_wrong_type_is_told_what_is_wanted(mistake, message):
    with pytest.raises(TraceOverlapError, match=message):
        mistake()


@pytest.mark.parametrize(
    "ask",
    [
        traceoverlap.read,
        traceoverlap.analyze,
        traceoverlap.sweep,
        lambda path, **options: traceoverlap.whatif(path, "pin", **options),
        lambda path, **options: traceoverlap.why(path, "last", **options),
        lambda path, **options: traceoverlap.compare(path, path, **options),
    ],
)
def test_an_error_names_keywords_in_python_and_keeps_the_flags_of_nsys(unmarked, ask):
    with pytest.raises(TraceOverlapError, match=r"Leave out nvtx=.*nsys profile --trace=cuda,nvtx") as failure:
        ask(unmarked, nvtx="run")
    assert "Leave out --nvtx" in pickle.loads(pickle.dumps(failure.value)).with_flags


def test_the_same_error_names_flags_on_the_command_line(unmarked, capsys):
    assert main(["analyze", str(unmarked), "--nvtx", "run"]) == 2
    assert "Leave out --nvtx" in capsys.readouterr().err


def test_one_of_many_traces_has_keywords_in_its_row_and_flags_in_the_json(unmarked):
    ranks = traceoverlap.analyze_many([unmarked], nvtx="run", jobs=1)
    assert "Leave out nvtx=" in ranks.frame.error.iloc[0]
    assert "Leave out --nvtx" in ranks.to_dict()["ranks"][0]["error"]


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("with --nvtx NAME, or with --from and --to.", 'with nvtx="NAME", or with start= and end=.'),
        ("see --from 1.5s --to 2.25s", 'see start="1.5s", end="2.25s"'),
        ("pass --force to replace it", "pass force=True to replace it"),
        ("nsys export --force-overwrite true --to-file", "nsys export --force-overwrite true --to-file"),
    ],
)
def test_only_our_own_flags_become_keywords(flags, keywords):
    assert in_keywords(flags) == keywords


@pytest.mark.parametrize("empty", [None, np.nan, pd.NA], ids=repr)
def test_an_empty_cell_is_not_taken_for_a_part_of_a_name(unmarked, empty):
    analysis = traceoverlap.analyze(unmarked)
    assert analysis.why("nan").op == analysis.why(1.0).op == "1"
    with pytest.raises(TraceOverlapError, match="empty, so there is no operation"):
        analysis.why(empty)


@pytest.mark.parametrize("name", [name for name in samples.names() if name.endswith("faulty")])
def test_each_worst_op_works_in_why_or_is_plainly_missing(name):
    whole = traceoverlap.analyze(samples.path(name))
    for analysis in filter(None, (whole, whole.steady)):
        for op in analysis.frames.findings.worst_op:
            if pd.isna(op):
                with pytest.raises(TraceOverlapError, match="has no worst_op"):
                    analysis.why(op)
            else:
                assert analysis.why(op).op == op


def test_the_help_of_whatif_lists_every_fix_and_what_it_changes(analysis, capsys):
    with pytest.raises(SystemExit):
        main(["whatif", "--help"])
    for text in (capsys.readouterr().out, pydoc.render_doc(traceoverlap.whatif), pydoc.render_doc(analysis.whatif)):
        squeezed = re.sub(r"\s", "", text)
        assert all(re.sub(r"\s", "", entry.usage + entry.change) in squeezed for entry in CATALOGUE.values())
