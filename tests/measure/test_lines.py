"""Findings, idle time and why name the user's own line."""

import json
from collections import Counter

import numpy as np
import pytest
from exports import Export, edit
from runs import HOSTILE, run
from sampled import IN_A_MODULE, IN_BACKWARD, SOURCE, US, Script, mark, training

import traceoverlap
from traceoverlap.core.source_files import SourceFiles
from traceoverlap.core.trace import column
from traceoverlap.measure.lines import lines_of_actions
from traceoverlap.measure.lines.sources import Place, Sources
from traceoverlap.measure.study import study_trace
from traceoverlap.readers.read import read_trace


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.sqlite"


def steady(path, **options):
    result = traceoverlap.analyze(path, **options)
    return result.steady or result


def finding(result, cause):
    return next(one for one in result.findings if one.cause == cause)


def outcomes(script, path):
    """By the line at which calls were made, how many were given each line."""
    study = study_trace(read_trace(path))
    steps = np.flatnonzero(study.recording.call >= 0)
    codes, names = lines_of_actions(study, steps)
    found = {}
    for start, code in zip(column(study.trace.calls, "start_ns")[study.recording.call[steps]], codes, strict=True):
        found.setdefault(script.truth[start], Counter())[int(names[code].split(":")[1]) if code >= 0 else None] += 1
    return found


def test_a_cause_is_split_over_its_lines(path):
    result = steady(training().sampled().write(path))
    pageable = finding(result, "pageable-memory")
    assert [(share.line.name, share.count) for share in pageable.by_line] == [("train.py:3", 20), ("train.py:4", 20)]
    assert [share.lost_ns / pageable.lost_ns for share in pageable.by_line] == pytest.approx([0.75, 0.25], abs=0.01)
    assert pageable.evidence[0].worst.line.name == "train.py:3"
    assert result.lines_from == "samples"


def test_a_stall_is_named_by_what_ran_in_it_and_not_by_the_calls_around_it(path):
    result = steady(training().sampled().write(path))
    stall = next(note for note in result.notes if note.id == "host-stall")
    assert "at train.py:8" in stall.text
    assert stall.instance.line.name == "train.py:8"
    assert max(result.idle, key=lambda row: row.idle_ns).line.name == "train.py:8"
    totals = {row.line.name: row for row in result.lines}
    assert result.per_step(totals["train.py:8"].idle_ns) == pytest.approx(20_000 * US, rel=0.05)
    assert totals["train.py:3"].causes[0] == "pageable-memory"
    assert sum(row.idle_ns for row in result.lines) <= result.devices[0].idle_ns
    assert sum(row.idle_ns for row in result.idle) == result.devices[0].idle_ns


@pytest.mark.parametrize(("first_us", "second_us", "steps"), [(9_000, 3_000, 20), (300, 100, 1_500)])
def test_one_pause_is_shared_among_the_lines_that_ran_in_it(path, first_us, second_us, steps):
    script = Script()
    for _ in range(steps):
        script.at(3).launch("work").at(4).work(first_us).at(5).work(second_us)
    result = steady(script.sampled().write(path))
    idle = {row.line.number: result.per_step(row.idle_ns) for row in result.lines}
    assert [idle[4], idle[5]] == pytest.approx([first_us * US, second_us * US], rel=0.2)


def test_the_autograd_thread_gets_the_line_that_called_backward(path):
    script = training()
    found = outcomes(script, script.sampled().write(path))
    assert found[6].keys() <= {6, None}
    assert found[6][6] >= 0.8 * found[6].total()


def test_a_thread_that_works_beside_python_gets_none_of_its_lines(path):
    script = training()
    for time_ns in range(2_000 * US + 1, script.now, 150 * US):
        issued = script.export.call("cudaLaunchKernel", time_ns, time_ns + 5 * US, tid=3)
        script.export.kernel(time_ns + 6 * US, time_ns + 8 * US, issued, name="decode", stream=14)
        script.truth[time_ns] = "beside"
    assert outcomes(script, script.sampled().write(path))["beside"].keys() == {None}


def test_a_hook_on_the_autograd_thread_has_its_own_line(path):
    script = Script()
    for _ in range(10):
        script.at(5).launch("forward").work(3_000).at(6, IN_BACKWARD).work(100)
        for layer in range(30):
            script.launch(f"backward_{layer}", tid=2).work(100)
        script.line, since = 40, script.now
        for layer in range(30):
            script.launch(f"hook_{layer}", tid=2).work(100)
        for time_ns in range(since - since % (1_037 * US) + 1_037 * US, script.now, 1_037 * US):
            mark(script.export, time_ns, [(script.file, 40, "hook")], tid=2)
    found = outcomes(script, script.sampled().write(path))
    assert [found[line].most_common(1)[0][0] for line in (6, 40)] == [6, 40]


def test_short_calls_get_their_line_from_the_same_place_in_other_steps(path):
    """A step is shorter than the sampling period, and nearly all samples fall on line 4."""
    script = Script()
    for _ in range(2_000):
        script.at(3).upload(2, pinned=True).at(4).work(200).launch("work").work(200).at(5).sync()
    found = outcomes(script, script.sampled().write(path))
    assert all(found[line].keys() <= {line, None} and found[line][line] > 1_900 for line in (3, 4, 5))


def test_a_call_between_samples_of_two_other_lines_gets_neither(path):
    script = Script()
    script.at(3).launch("first").work(5_000).at(4).work(20).launch("second").at(5).work(5_000).launch("third")
    assert outcomes(script, script.sampled().write(path))[4] == {None: 1}


def test_like_calls_of_two_lines_are_not_all_given_to_one(path):
    script = Script()
    for _ in range(3_000):
        script.at(3).upload(100).at(4).upload(100)
    script.launch("work")
    found = outcomes(script, script.sampled().write(path))
    assert found[3][4] + found[4][3] < 100
    pageable = finding(traceoverlap.analyze(path), "pageable-memory")
    assert [share.lost_ns / pageable.lost_ns for share in pageable.by_line] == pytest.approx([0.5, 0.5], abs=0.1)


def test_a_line_that_rests_on_short_calls_is_only_said_to_be_near(path, capsys):
    script = Script()
    for _ in range(1_000):
        script.at(3).upload(400).at(4).upload(50).at(5).launch("work", 300).work(300)
    pageable = finding(steady(script.sampled().write(path)), "pageable-memory")
    assert [(share.line.number, share.approximate) for share in pageable.by_line[:2]] == [(3, False), (4, True)]
    assert "Near train.py:4" in " ".join(run(capsys, "analyze", path)[1].split())


def test_backtraces_name_the_line_of_every_call_that_python_makes(path):
    script = training(steps=2)
    found = outcomes(script, script.with_backtraces().write(path))
    assert [list(found[line]) for line in (3, 4, 5, 6, 7, 9)] == [[3], [4], [5], [None], [7], [9]]
    assert traceoverlap.analyze(path).lines_from == "backtraces"


def test_backtraces_put_a_stall_between_two_lines(path):
    result = steady(training().with_backtraces().write(path))
    stall = max(result.idle, key=lambda row: row.idle_ns)
    assert stall.place == "between cudaStreamSynchronize (train.py:7) and cudaLaunchKernel (train.py:9)"
    assert stall.line is None


def test_the_steady_part_keeps_its_lines(path):
    script = Script()
    script.at(1).upload(1_000).work(900_000)
    for _ in range(20):
        script.at(3).upload(6_000).at(5, IN_A_MODULE).launch("work", 1_000)
    result = traceoverlap.analyze(script.sampled().write(path))
    assert result.lines[0].line.name == "train.py:1"
    assert result.steady.lines[0].line.name == "train.py:3"
    assert "train.py:1" not in [row.line.name for row in result.steady.lines]


def test_the_reports_quote_the_line(path, tmp_path, capsys):
    (tmp_path / "train.py").write_text(SOURCE)
    training().sampled().write(path)
    out = " ".join(run(capsys, "analyze", path, "--source", ".")[1].split())
    assert 'At train.py:3 x = x.to("cuda") ' in out
    assert " ms a step, 1 call " in out
    assert "at train.py:8 (log(step))" in out
    assert 'at train.py:3 x = x.to("cuda") Pin' in out
    assert "To see your" not in out
    assert '`train.py:3` x = `x.to("cuda")` ' in run(capsys, "analyze", path, "--source", ".", "--markdown")[1]
    why = " ".join(run(capsys, "why", path, "update", "--source", ".")[1].split())
    assert "Line train.py:8 log(step)" in why
    assert traceoverlap.analyze(path, source=".").why("upload").line.text in ('x = x.to("cuda")', 'y = y.to("cuda")')


def test_the_table_of_lines_in_python(path, tmp_path):
    (tmp_path / "train.py").write_text(SOURCE)
    result = steady(training().sampled().write(path), source=tmp_path)
    table = result.frames.lines.set_index("line")
    assert table.loc["train.py:8", ["text", "number", "function"]].tolist() == ["log(step)", 8, "train"]
    assert table.lost_ns.sum() == pytest.approx(sum(one.lost_ns for one in result.findings), rel=0.01)


def test_no_result_holds_a_folder(path, capsys):
    assert "SECRET" not in run(capsys, "analyze", training().sampled().write(path), "--json")[1]


def test_a_file_name_cannot_steer_a_terminal(path, capsys):
    out = run(capsys, "analyze", training(file=f"/job/{HOSTILE.replace('/', '')}.py").sampled().write(path))[1]
    assert "\\x1b[31m.py:3" in out
    assert "\x1b" not in out


def test_a_trace_without_lines_says_how_to_get_them(path, capsys):
    def hints():
        return [line for line in run(capsys, "analyze", path)[1].splitlines() if line.startswith("Lines")]

    training().export.write(path)
    assert ["--python-sampling=true'." in line for line in hints()] == [True]
    edit(training().sampled().write(path), "UPDATE NVTX_EVENTS SET jsonText = NULL")
    assert ["--include-json=true." in line for line in hints()] == [True]


def test_files_of_one_name_keep_the_folders_that_tell_them_apart():
    rows = [("/p/data/utils.py", 1, "f"), ("/p/model/utils.py", 1, "f"), ("/p/train.py", 2, "f")]
    assert Sources([Place(*row) for row in rows], SourceFiles()).names == [
        "data/utils.py:1",
        "model/utils.py:1",
        "train.py:2",
    ]


def test_a_cpp_finding_names_the_first_function_of_the_users_binary(path):
    export = Export()
    for step in range(4):
        start = step * 7_000 * US
        issued = export.call("cudaMemcpyAsync", start, start + 6_000 * US, callchainId=1)
        export.copy(start + 50 * US, start + 6_000 * US, issued, host=0, bytes=30_000_000)
        export.launch(start + 6_010 * US, start + 6_020 * US, start + 6_900 * US)
    frames = {"0x7f00": "/usr/lib/libcuda.so.1", "cudaMemcpyAsync": "/app", "Loader::send(int)": "/app", "main": "/app"}
    for depth, (symbol, module) in enumerate(frames.items()):
        export.row(
            "CUDA_CALLCHAINS", id=1, stackDepth=depth, symbol=export.string(symbol), module=export.string(module)
        )
    result = steady(export.write(path))
    assert [share.line.name for share in finding(result, "pageable-memory").by_line] == ["Loader::send"]
    assert result.lines_from == "native-stacks"


@pytest.mark.parametrize("own_range", [None, "step"])
def test_operator_ranges_name_the_operator_that_the_program_called(path, own_range):
    script = Script()
    for step in range(10):
        start = script.now
        script.at(3).upload(6_000)
        for depth, name in enumerate(("aten::to, seq = 1", "aten::_to_copy, seq = 1", "aten::copy_")):
            script.export.range(f"{name}, op_id = {3 * step + depth}", start + depth, script.now - depth)
        script.at(5).launch("work", 1_000)
        if own_range:
            script.export.range(own_range, start, script.now)
    result = steady(script.export.write(path))
    pageable, operator = finding(result, "pageable-memory"), "aten::to > aten::_to_copy"
    assert [share.line.name for share in pageable.by_line] == [operator]
    assert [share.name for share in pageable.by_range] == [own_range or operator]
    assert result.lines_from == "operators"


def test_a_real_training_run(shared_trace):
    result = steady(shared_trace("field/stacks_sampled"))
    lines = {one.cause: [share.line.name for share in one.by_line] for one in result.findings}
    assert (lines["pageable-memory"], lines["host-sync"][0]) == (["apps.py:112"], "apps.py:119")
    assert {"apps.py:115", "apps.py:117"} <= {row.line.name for row in result.lines}


def test_a_real_run_with_operator_ranges(shared_trace):
    result = steady(shared_trace("field/stacks_ranges"))
    assert finding(result, "pageable-memory").by_range[0].name == "aten::to > aten::_to_copy"
    assert "op_id" not in json.dumps([row.line.name for row in result.lines])
