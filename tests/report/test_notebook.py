"""How results show in IPython, and the cell magic."""

import html
import os
import re
from html.parser import HTMLParser

import pytest
from exports import Export
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from nsys_tools import calls_of, fake_nsys
from traitlets.config import Config

import traceoverlap
from traceoverlap import TraceOverlapError, samples
from traceoverlap.cli import magic
from traceoverlap.report.cell import UNSURE
from traceoverlap.report.viewer.element import MARK

PLOTLY = "application/vnd.plotly.v1+json"
HOSTILE = "</pre><img src=x onerror=alert(1)>$x$\x1b[2J"
SAMPLE = samples.path("pageable-faulty")


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setattr("plotly.io.renderers.default", "plotly_mimetype")
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture(scope="module")
def analysis():
    return traceoverlap.analyze(SAMPLE, nvtx="run")


def shown(shell, value):
    """The outputs of a cell that ends in this value."""
    shell.user_ns["value"] = value
    with capture_output() as captured:
        shell.run_cell("value").raise_error()
    assert not captured.stderr
    return [output.data for output in captured.outputs]


def words(outputs):
    return html.unescape(re.sub("<[^>]*>", "", "".join(output.get("text/html", "") for output in outputs)))


def image_sources(outputs):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tag == "img" and found.append(dict(attributes)["src"])
    parser.feed("".join(output.get("text/html", "") for output in outputs))
    return found


def test_an_analysis_shows_its_verdict_then_the_picture_then_what_to_do(shell, analysis):
    above, picture, below = shown(shell, analysis)
    finding = analysis.findings[0]
    assert analysis.verdict in words([above])
    assert above["text/plain"] == str(analysis)
    assert MARK in picture["text/html"]
    action = finding.advice.partition(" Cost:")[0]
    for text in (finding.title, action, finding.snippet, *finding.assumptions, "Plan", "confidence high"):
        assert text.replace("--pinned-rate", "pinned_rate=").replace("--duplex", "duplex=") in words([below])


def test_an_analysis_and_a_comparison_store_a_still_picture_in_the_html_and_beside_it(shell, analysis):
    for value in (analysis, traceoverlap.compare(analysis, analysis)):
        picture = shown(shell, value)[1]
        assert image_sources([picture]) == [f"data:image/png;base64,{picture['image/png']}"]


def test_the_tables_give_the_times_of_the_report_for_one_step():
    steady = traceoverlap.analyze(samples.path("train")).steady
    frames, step_ms = steady.frames, steady.step_ns / 1e6
    possible_ms = frames.plan.predicted_ms_per_step.iloc[-1]
    assert possible_ms == pytest.approx(steady.possible_ns / steady.step_count / 1e6, rel=0.02)
    assert possible_ms + frames.findings.lost_ms_per_step.sum() == pytest.approx(step_ms, rel=0.01)
    assert frames.idle.idle_ms_per_step.sum() / step_ms == pytest.approx(
        steady.devices[0].idle_ns / steady.wall_ns, 1e-3
    )
    assert 0 < frames.lines.lost_ms_per_step.max() < step_ms


def test_a_run_with_nothing_to_fix_gets_no_plan(shell):
    outputs = shown(shell, traceoverlap.analyze(samples.path("pageable-fixed"), nvtx="run"))
    assert "Nothing worth fixing" in words(outputs)
    assert "Plan" not in words(outputs) and "Main cause" not in words(outputs)


def test_a_risk_of_stale_results_is_above_the_picture_and_not_marked_as_well(shell):
    racing, joined = (
        shown(shell, traceoverlap.analyze(samples.path(f"missing_join-{variant}"), nvtx="run"))[0]
        for variant in ("faulty", "fixed")
    )
    assert "stale" in words([racing]) and "stale" not in words([joined])
    assert UNSURE in racing["text/html"] and UNSURE not in joined["text/html"]


def test_a_terminal_gets_the_text_report_and_no_figure(shell, analysis):
    shell.display_formatter.active_types = ["text/plain"]
    assert shown(shell, analysis) == [{"text/plain": str(analysis)}]


@pytest.mark.parametrize(
    "mistake", ["analyze('missing\\x1b.sqlite')", "analyze(sample, nvtx='step')", "analyze(sample).whatif('faster')"]
)
def test_a_mistake_shows_as_one_message(shell, mistake):
    shell.user_ns.update(analyze=traceoverlap.analyze, sample=SAMPLE)
    with capture_output() as captured:
        assert not shell.run_cell(mistake).success
    (line,) = (captured.stdout + captured.stderr).splitlines()
    assert line.startswith("TraceOverlapError: ") and "\x1b" not in line


def test_answers_show_the_terminals_headline_and_their_details(shell, analysis):
    prediction, sweep, explanation = analysis.whatif("pin"), analysis.sweep("pin"), analysis.why("last")
    for answer, details, pictures in (
        (prediction, prediction.assumptions[:1], 0),
        (sweep, [f"{point.count:,}" for point in sweep.points], 1),
        (explanation, [link.because for link in explanation.chain], 0),
    ):
        outputs = shown(shell, answer)
        assert str(answer).splitlines()[0] in words(outputs)
        assert all(detail in words(outputs) for detail in details)
        assert sum(PLOTLY in output for output in outputs) == pictures


def test_names_from_a_trace_stay_text(shell, tmp_path):
    export = Export()
    for at in range(10_000, 810_000, 200_000):
        export.range(HOSTILE, at, at + 195_000)
        export.copy(at + 2_000, at + 90_000, export.call("cudaMemcpyAsync_v3020", at, at + 10), bytes=4_000_000)
        export.launch(at + 1_000, at + 92_000, at + 190_000, name=HOSTILE)
        export.sync("cudaStreamSynchronize_v3020", at + 3_000, at + 192_000, stream=13)
    hostile = traceoverlap.analyze(export.write(tmp_path / "hostile.sqlite"))
    for value in (hostile, hostile.why("last")):
        outputs = shown(shell, value)
        assert "<img src=x onerror=alert(1)>" in words(outputs)
        assert "x" not in image_sources(outputs)
        assert "\x1b" not in words(outputs) + outputs[0]["text/plain"]
        assert all("mathjax_ignore" in output.get("text/html", "mathjax_ignore") for output in outputs)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (
            "analysis.",
            {"frames", "tables", "timeline", "waterfall", "bandwidth", "whatif", "sweep", "why", "save_html"},
        ),
        ("analysis.frames.", {"findings", "plan", "operations", "critical_path", "steps"}),
        ("analysis.timeline(", {"view=", "start=", "end=", "labelled="}),
        ("traceoverlap.analyze(path, nv", {"nvtx="}),
    ],
)
def test_tab_completion_finds_the_tables_the_questions_and_their_options(shell, analysis, typed, expected):
    shell.user_ns.update(analysis=analysis, traceoverlap=traceoverlap)
    with provisionalcompleter():
        offered = {one.text.lstrip(".") for one in shell.Completer.completions(typed, len(typed))}
    assert expected <= offered


@pytest.fixture
def nsys(tmp_path, monkeypatch):
    """An nsys that runs the program and hands out a sample as its trace."""
    tool = fake_nsys(tmp_path / "nsys", export=SAMPLE)
    monkeypatch.setenv("TRACEOVERLAP_NSYS", str(tool))
    (tmp_path / "notebook").mkdir()
    monkeypatch.chdir(tmp_path / "notebook")
    return tool


@pytest.fixture
def cell(shell, nsys, monkeypatch):
    monkeypatch.setattr(magic, "require_gpu", lambda: None)
    shell.run_line_magic("load_ext", "traceoverlap")
    return lambda line="", code="pass": shell.run_cell_magic("traceoverlap", line, code)


def test_the_magic_runs_the_cell_in_a_fresh_process_and_leaves_no_file(shell, cell, analysis, capsys):
    shell.user_ns["earlier"] = 1
    found = cell("--nvtx run", f"import os\nlater = 2\nprint('earlier' in globals(), os.getpid() == {os.getpid()})")
    assert capsys.readouterr().out == "False False\n"
    assert found == analysis
    assert "later" not in shell.user_ns and not os.listdir()
    assert found.whatif("pin") == analysis.whatif("pin")  # although the trace is gone


def test_the_cell_imports_modules_beside_the_notebook(cell, tmp_path, capsys):
    (tmp_path / "notebook" / "beside.py").write_text("ANSWER = 42")
    cell(code="import beside\nprint(beside.ANSWER)")
    assert capsys.readouterr().out == "42\n"


def test_each_option_of_the_analysis_changes_it(cell, analysis):
    middle = (analysis.window.start_ns + analysis.window.end_ns) // 2
    options = {
        "--nvtx 'warmup'": {"nvtx": "warmup"},
        f"--from {middle}ns": {"start": middle},
        f"--to {middle}ns": {"end": middle},
        "--device 0": {"device": 0},
        "--framework cupy": {"framework": "cupy"},
        "--pinned-rate 12": {"pinned_rate": 12},
        "--duplex 3": {"duplex": 3},
    }
    plain = cell()
    for line, keywords in options.items():
        assert plain != cell(line) == traceoverlap.analyze(SAMPLE, **keywords), line


def test_the_analysis_and_the_trace_are_kept_when_asked(shell, cell, analysis, capsys):
    cell("--nvtx run --as before -o 'my trace.sqlite'")
    assert shell.user_ns["before"] == analysis == traceoverlap.analyze("my trace.sqlite", nvtx="run")
    with pytest.raises(TraceOverlapError, match="--force"):
        cell("-o 'my trace.sqlite'", "print('ran')")
    assert not capsys.readouterr().out
    cell("-o 'my trace.sqlite' --force", "print('ran')")
    assert capsys.readouterr().out == "ran\n"


def test_the_magic_passes_options_to_the_nsys_that_is_named(cell, nsys, tmp_path):
    other = fake_nsys(tmp_path / "other", export=SAMPLE)
    cell(f"--nsys {other} --nsys-option=--cuda-graph-trace=node")
    assert not calls_of(nsys)
    assert "--cuda-graph-trace=node" in calls_of(other)[0]


def test_the_magic_samples_python_unless_told_not_to(cell, nsys):
    cell()
    cell("--no-python-sampling --delay 2")
    first, second = (set(call) for call in calls_of(nsys) if call[0] == "profile")
    assert "--python-sampling=true" in first - second and "--delay=2" in second


def test_without_a_gpu_the_cell_does_not_run(shell, nsys, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    shell.run_line_magic("load_ext", "traceoverlap")
    with pytest.raises(TraceOverlapError, match="No GPU"):
        shell.run_cell_magic("traceoverlap", "", "pass")
    assert not calls_of(nsys)


def test_a_failed_cell_shows_its_own_line_and_says_why_names_are_missing(shell, cell, capfd):
    shell.user_ns["earlier"] = 1
    with pytest.raises(TraceOverlapError, match=r"failed with status 1.*fresh Python process") as failure:
        cell(code="pass\nprint(earlier)")
    assert re.search(r"line 3.*NameError", capfd.readouterr().err, re.DOTALL)
    assert len(failure.value._render_traceback_()) == 1


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("--fast", "pass", r"unrecognized arguments: --fast. Run '%%traceoverlap\?'"),
        ("--nvtx 'run", "pass", "No closing quotation"),
        ("--as 2nd", "pass", "cannot name a variable"),
        ("--capture-range step --repeat 2", "pass", "Name the first with -o"),
        ("--from soon", "pass", "not a time"),
        ("--duplex 0", "pass", "duplex factor"),
        ("", "x = 1\n!nvidia-smi", "Line 3 of the cell is not plain Python"),
    ],
)
def test_wrong_usage_is_refused_before_anything_runs(cell, nsys, line, code, message):
    with pytest.raises(TraceOverlapError, match=message):
        cell(line, code)
    assert not calls_of(nsys)


def test_a_wrong_range_gets_the_choices(cell):
    with pytest.raises(TraceOverlapError, match="warmup") as failure:
        cell("--nvtx step")
    assert "cell.sqlite" not in str(failure.value)  # that file is gone


def test_the_magics_help_has_its_options_and_warns_of_the_fresh_process(shell, cell):
    text = shell.find_cell_magic("traceoverlap").__doc__
    assert "usage: %%traceoverlap " in text and "fresh Python process" in text and "--nvtx" in text
    assert magic.__doc__.splitlines()[0] in text
