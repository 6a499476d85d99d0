"""The Python interface: its tables, pictures and answers, and what it must not import."""

import inspect
import json
import pydoc
import subprocess
import sys

import numpy as np
import pytest
from exports import Export, pipeline, rows

import traceoverlap
from traceoverlap import TraceOverlapError, samples
from traceoverlap.api.functions import Options
from traceoverlap.cli import main

MS = 1_000_000
TABLES = ("findings", "plan", "operations", "critical_path", "steps", "idle")


@pytest.fixture(scope="module")
def faulty():
    return traceoverlap.analyze(samples.path("one_stream-faulty"), nvtx="run")


@pytest.fixture
def forked(tmp_path):
    """An upload in stream 13, then a kernel in stream 14 that waits for it, and a download outside the range."""
    export = Export()
    export.range("load", 1 * MS, 1 * MS + 50_000)
    export.copy(1 * MS + 5_000, 2 * MS, export.call("cudaMemcpyAsync_v3020", 1 * MS, 1 * MS + 10))
    export.record(1 * MS + 10_000, event=1)
    export.sync("cudaStreamWaitEvent_v3020", 1 * MS + 20_000, 1 * MS + 20_010, stream=14, event=1)
    export.launch(1 * MS + 30_000, 2 * MS + 2_000, 5 * MS, stream=14, name="blur")
    call = export.call("cudaMemcpyAsync_v3020", 1 * MS + 60_000, 1 * MS + 60_010)
    export.copy(5 * MS + 2_000, 6 * MS, call, kind=2, stream=14, bytes=500)
    export.tables["ANALYSIS_DETAILS"][0]["duration"] = 10 * MS
    return traceoverlap.analyze(export.write(tmp_path / "forked.sqlite"))


def test_operations_name_their_kind_stream_rule_and_blocker(forked):
    table = forked.tables.operations
    assert rows(table, "op", "kind", "stream", "bytes", "memory", "rule", "blocker", "nvtx") == [
        ("1", "upload", 13, 1000, "pinned", "issue", None, "load"),
        ("4", "kernel", 14, 0, None, "event", "1", "load"),
        ("5", "download", 14, 500, "pinned", "stream-order", "4", None),
    ]
    assert rows(table, "name", "issued_ns", "waited_ns", "duration_ns")[1] == ("blur", 1_030_000, 972_000, 2_998_000)


def test_why_takes_the_ids_of_the_operations_table(forked):
    for row in forked.frames.operations.itertuples():
        answer = forked.why(row.op)
        assert (answer.op, answer.start_ns, answer.waited_ns) == (row.op, row.start_ns, row.waited_ns)
    assert forked.why(np.uint32(4)) == forked.why("blur")


def test_ids_carry_the_process_where_there_are_several(tmp_path):
    export = Export()
    export.launch(1000, 2000, 3000)
    export.launch(4000, 5000, 6000, pid=200)
    analysis = traceoverlap.analyze(export.write(tmp_path / "two.sqlite"))
    assert rows(analysis.tables.operations, "op") == ["100:1", "200:1"]
    assert analysis.why("200:1").start_ns == 5000


def test_a_migration_has_no_id_stream_or_rule(shared_trace):
    frame = traceoverlap.analyze(shared_trace("lab/managed"), nvtx="run").frames.operations
    moved = frame[frame.kind == "migration"]
    assert set(moved.stream) == {-1}
    assert moved[["op", "rule", "blocker"]].isna().all(axis=None)


@pytest.mark.parametrize("name", TABLES)
def test_each_table_is_a_frame_too_and_keeps_its_columns_when_empty(faulty, forked, name):
    table, frame = getattr(faulty.tables, name), getattr(faulty.frames, name)
    assert len(frame) == table.num_rows
    assert list(frame.columns) == table.column_names == list(getattr(forked.frames, name).columns)
    assert all(field.metadata[b"doc"] for field in table.schema)
    assert name in dir(faulty.frames) and name in repr(faulty.frames)


def test_the_tables_agree_with_the_result(faulty):
    findings, plan, path = faulty.frames.findings, faulty.frames.plan, faulty.frames.critical_path
    assert findings.cause[0] == "single-stream"
    assert faulty.possible_ns + findings.lost_ns.sum() + faulty.unexplained_ns == faulty.wall_ns
    assert faulty.whatif(findings.fix[0]).predicted_ns == findings.predicted_ns[0]
    assert findings.worst_op[0] in set(faulty.frames.operations.op)
    assert plan.low_ns.iloc[-1] <= plan.predicted_ns.iloc[-1] == faulty.possible_ns <= plan.high_ns.iloc[-1]
    assert (path.end_ns - path.start_ns).sum() == faulty.wall_ns


def test_steps_have_a_row_for_each_instance_of_a_range(tmp_path):
    steps = traceoverlap.analyze(pipeline(steps=6).write(tmp_path / "steps.sqlite"), nvtx="step").tables.steps
    assert rows(steps, "nvtx", "step", "start_ns", "kernel_busy_ns", "copy_busy_ns", "overlap_ns") == [
        ("step", number, 1000 * (number + 1), 300, 400, 0) for number in range(6)
    ]


def test_the_functions_and_the_methods_give_the_same_answers(faulty):
    path = samples.path("one_stream-faulty")
    assert traceoverlap.whatif(path, ["streams=2", "link=25"], nvtx="run") == faulty.whatif("streams=2,link=25")
    assert traceoverlap.sweep(path, nvtx="run") == faulty.sweep()
    assert traceoverlap.why(path, "last", nvtx="run") == faulty.why("last")


@pytest.mark.parametrize(
    ("words", "ask"),
    [
        (["analyze"], lambda analysis: analysis),
        (["whatif", "--fix", "streams"], lambda analysis: analysis.whatif("streams")),
        (["whatif", "--sweep", "chunk"], lambda analysis: analysis.sweep()),
        (["why", "last"], lambda analysis: analysis.why("last")),
    ],
)
def test_text_and_dictionary_are_the_command_lines(faulty, words, ask, capsys, monkeypatch):
    command = [words[0], str(samples.path("one_stream-faulty")), *words[1:], "--nvtx", "run"]
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    assert ask(faulty).to_dict() == json.loads(capsys.readouterr().out)
    monkeypatch.setenv("FORCE_COLOR", "1")  # as in a Jupyter kernel
    assert str(ask(faulty)).split() == printed.replace("--duplex", "duplex=").split()


def test_each_option_of_the_timeline_changes_it(faulty):
    options = [{}, {"view": "engines"}, {"labelled": False}, {"start": "+5ms"}, {"end": "+5ms"}]
    assert len({faulty.timeline(**one).to_json() for one in options}) == len(options)


def test_a_time_with_a_plus_counts_from_the_windows_start(faulty):
    first = faulty.window.start_ns
    on_the_clock = faulty.timeline(start=np.int64(first + 2 * MS), end=f"{first + 5 * MS}ns")
    assert faulty.timeline(start="+2ms", end="+5ms").to_json() == on_the_clock.to_json()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda analysis: analysis.timeline(view="threads"), "Choose from: streams, engines"),
        (lambda analysis: analysis.timeline(start="0", end="1us"), "from its own start"),
        (lambda analysis: analysis.timeline(start="+3ms", end="+2ms"), "Nothing lies between"),
        (lambda analysis: analysis.timeline(start="+9s"), "Nothing lies between"),
        (lambda analysis: analysis.timeline(start="soon"), "not a time"),
        (lambda analysis: analysis.whatif("faster"), "pin"),
        (lambda analysis: analysis.whatif(4), "pin"),
        (lambda analysis: analysis.whatif([]), "No fix was named"),
        (lambda analysis: analysis.why("nothing"), "correlation id"),
    ],
)
def test_a_bad_question_is_told_the_choices(faulty, ask, message):
    with pytest.raises(TraceOverlapError, match=message):
        ask(faulty)


def test_the_other_pictures_draw_this_analysis(faulty):
    assert "stream" in faulty.waterfall().to_json()
    assert faulty.bandwidth().layout.yaxis.title.text == "GB/s"
    assert "chunk" in faulty.sweep().figure().to_json()


def test_the_page_replaces_a_file_only_when_told_and_never_the_trace(forked, tmp_path):
    page, trace = tmp_path / "page.html", tmp_path / "forked.sqlite"
    page.write_text("mine")
    with pytest.raises(TraceOverlapError, match="force=True"):
        forked.save_html(page)
    assert page.read_text() == "mine"
    forked.save_html(str(page), force=True)
    assert forked.verdict in page.read_text(encoding="utf-8")
    with pytest.raises(TraceOverlapError, match="is an input"):
        forked.save_html(trace, force=True)
    assert sorted(tmp_path.iterdir()) == [trace, page]


@pytest.mark.parametrize("name", ["analyze", "whatif", "sweep", "why"])
def test_help_shows_every_option(name):
    function = getattr(traceoverlap, name)
    keywords = [one.name for one in inspect.signature(function).parameters.values() if one.kind == one.KEYWORD_ONLY]
    assert keywords == list(Options.__annotations__)
    assert all(
        keyword in traceoverlap.analyze.__doc__ and keyword in pydoc.render_doc(function) for keyword in keywords
    )


def test_analysing_imports_neither_pandas_nor_plotly_nor_ipython():
    program = f"""
import sys, traceoverlap, traceoverlap.cli
path = {str(samples.path("one_stream-faulty"))!r}
print(traceoverlap.analyze(path, nvtx="run").whatif("streams"))
assert traceoverlap.cli.main(["analyze", path]) == 0
print(sorted({{"pandas", "plotly", "IPython"}} & sys.modules.keys()))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"
