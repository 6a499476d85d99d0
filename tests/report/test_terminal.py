"""analyze, whatif and why as a user runs them."""

import json
import os
import subprocess
import sys

import pytest
from exports import Export

import traceoverlap
from traceoverlap.advice.snippets import snippets
from traceoverlap.cli import main

US = 1_000
HOSTILE = "\x1b[2J[bold red]:smile:\u202e"


@pytest.fixture
def trace(tmp_path):
    """Eight chunks through pageable memory, on two streams: 3 ms up, 1 ms of kernel, 2 ms down."""
    export = Export()
    export.range(HOSTILE, 0, 48_800 * US)
    for number in range(8):
        at, more = number * 6_100 * US, {"stream": 13 + number % 2}
        copy = more | {"host": 0, "bytes": 8_000_000}
        export.copy(at + 20 * US, at + 3_020 * US, export.call("cudaMemcpyAsync", at, at + 3_020 * US), **copy)
        export.launch(at + 3_025 * US, at + 3_030 * US, at + 4_030 * US, name=HOSTILE, **more)
        issued = export.call("cudaMemcpyAsync", at + 3_035 * US, at + 6_090 * US)
        export.copy(at + 4_035 * US, at + 6_035 * US, issued, kind=2, **copy)
    return export.write(tmp_path / "report.sqlite")


def printed(capsys, *words, status=0):
    assert main(list(map(str, words))) == status
    out, err = capsys.readouterr()
    return err if status else out


def test_the_report_leads_with_the_verdict_and_the_plan(trace, capsys):
    lines = printed(capsys, "analyze", trace).splitlines()
    assert lines[0].startswith("8 steps of 6.09 ms could take ")
    assert lines[2].startswith("Plan")
    assert [line.split()[1] for line in lines[:12] if line[:2] in ("1.", "2.")] == ["pin", "streams"]
    assert any("overlap 0 ns (0%), possible" in line for line in lines[:14])
    assert [line.split()[0] for line in lines if "upload   |" in line] == ["actual", "possible"]
    assert any(line.startswith("1. Copies go through pageable memory") for line in lines)
    code = {line.strip() for snippet in snippets("cuda").values() for line in snippet.splitlines()}
    words = [line for line in lines if line.strip() not in code]
    assert len(words) <= 38 and len(lines) <= 47
    assert max(map(len, words)) <= 100


def test_the_json_is_the_python_result(trace, capsys):
    assert json.loads(printed(capsys, "analyze", trace, "--json")) == traceoverlap.analyze(trace).to_dict()


def test_a_findings_time_alone_is_what_whatif_predicts(trace):
    result = traceoverlap.analyze(trace)
    for finding in result.findings:
        assert traceoverlap.whatif(trace, finding.fix).predicted_ns == finding.predicted_ns
        assert finding.predicted_range_ns[0] < finding.predicted_ns < finding.predicted_range_ns[1]
    assert result.whatif([step.fix for step in result.plan]).predicted_ns == result.possible_ns


def test_overlap_and_bandwidth_are_exact_for_a_window_that_cuts_operations(trace):
    (device,) = traceoverlap.analyze(trace, start="3.5ms", end="10ms").devices
    assert (device.kernel_busy_ns, device.copy_busy_ns, device.overlap_ns) == ((530 + 870) * US, 5_000 * US, 0)
    rates = {(one.direction, one.memory): one.gb_per_s for one in device.bandwidth}
    assert rates == {("upload", "pageable"): 8 / 3, ("download", "pageable"): 4.0}


@pytest.mark.parametrize(
    "words", [["analyze", "--verbose"], ["why", "last"], ["why", "--critical-path"], ["analyze", "--nvtx", "absent"]]
)
def test_names_from_the_trace_cannot_steer_the_terminal(trace, capsys, words):
    text = printed(capsys, words[0], trace, *words[1:], status=2 if "absent" in words else 0)
    assert "\x1b" not in text
    assert "\u202e" not in text
    assert "\\x1b[2J[bold" in text


def test_the_framework_and_the_hardware_can_be_given(trace, capsys):
    assert "cudaMallocHost" in printed(capsys, "analyze", trace)
    assert "pin_memory=True" in printed(capsys, "analyze", trace, "--framework", "pytorch")
    slow, fast, duplex = (
        traceoverlap.whatif(trace, "pin,streams", **given).predicted_ns
        for given in ({"pinned_rate": 4.0}, {"pinned_rate": 40.0}, {"pinned_rate": 4.0, "duplex": 2.0})
    )
    assert fast < slow < duplex


def test_a_fix_that_finds_nothing_says_so_and_predicts_no_change(trace, capsys):
    assert "nothing to change" in printed(capsys, "whatif", trace, "--fix", "hoist-alloc")
    answer = json.loads(printed(capsys, "whatif", trace, "--fix", "hoist-alloc", "--json"))
    assert answer["predicted_ns"] == answer["replay_ns"]
    assert "nothing to change" in answer["assumptions"][0]


def test_the_sweep_finds_a_best_count_and_the_size_below_which_streams_lose(trace, capsys):
    answer = traceoverlap.sweep(trace, "pin")
    times = {point.count: point.predicted_ns for point in answer.points}
    assert answer.current_count == 8
    assert times[1] > times[answer.best_count] < times[max(times)]
    losing = [point.chunk_bytes for point in answer.points if point.predicted_ns > times[1]]
    assert max(losing) <= answer.break_even_bytes < 2 * max(losing)
    assert "streams do not pay" in printed(capsys, "whatif", trace, "--sweep", "chunk", "--fix", "pin")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["whatif"], "No fix was named"),
        (["whatif", "--fix", "chunk=0"], "from 1 to"),
        (["whatif", "--sweep", "chunk", "--fix", "chunk=2"], "chooses the number"),
        (["why"], "Name either"),
        (["why", "999"], "No operation"),
        (["analyze", "--from", "soon"], "not a time"),
        (["analyze", "--pinned-rate", "nan"], "GB/s"),
        (["analyze", "--duplex", "0.5"], "slowdown"),
    ],
)
def test_wrong_usage_gets_one_message(trace, capsys, words, cause):
    message = printed(capsys, words[0], trace, *words[1:], status=2)
    assert cause in message
    assert message.count("\n") == 1


def run(trace, **environment):
    clean = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    command = [sys.executable, "-X", "importtime", "-m", "traceoverlap", "analyze", trace]
    return subprocess.run(command, capture_output=True, env=clean | environment, check=True)


def test_a_small_trace_needs_neither_numba_nor_pandas(trace):
    imported = {line.split(b"|")[-1].strip() for line in run(trace).stderr.splitlines()}
    assert b"numpy" in imported
    assert not imported & {b"numba", b"pandas", b"plotly"}


def test_pipes_no_color_and_ascii_terminals_are_respected(trace):
    assert b"\x1b[" not in run(trace).stdout
    assert b"\x1b[34m" in run(trace, FORCE_COLOR="1", TERM="xterm").stdout
    assert b"\x1b[34m" not in run(trace, FORCE_COLOR="1", TERM="xterm", NO_COLOR="1").stdout
    assert b"|##" in run(trace, PYTHONIOENCODING="ascii").stdout
