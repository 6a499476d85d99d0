"""`tune` and `analyze --patch` as a user runs them. Programs run in numba's simulator, and nsys hands out a sample."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from nsys_tools import calls_of, fake_nsys
from places import SHARED

import traceoverlap
from traceoverlap import samples
from traceoverlap.api import tuning
from traceoverlap.cli import main
from traceoverlap.experiment.patches import patched_sources
from traceoverlap.experiment.program import Program
from traceoverlap.experiment.running import watch
from traceoverlap.experiment.sides import Side
from traceoverlap.experiment.timing import Times
from traceoverlap.experiment.tuning.known import Facts, facts_of
from traceoverlap.experiment.tuning.own_files import read_draft
from traceoverlap.experiment.tuning.search import Search
from traceoverlap.experiment.tuning.session import Diagnosed
from traceoverlap.experiment.tuning.tuned import ArrayFact
from traceoverlap.report.wording.tuning import fact_sentence
from traceoverlap.result.types import Idea

TRAIN = str(samples.path("train"))
KERNEL = """\
import numpy as np
from numba import cuda

@cuda.jit
def add(solid, u):
    i = cuda.grid(1)
    u[i] += solid[i]

solid = np.arange(2.0)
u = np.ones(2)
"""
# The sample's trace loses its time at line 33 of a file of this name.
SIMULATE = (
    KERNEL + "\n" * 21 + "for step in range(6):\n    add[1, 2](solid, u)\n" + "    pass\n" * 7 + "print(u.sum())\n"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")


@pytest.fixture
def nsys(tmp_path):
    return fake_nsys(tmp_path / "nsys", export=samples.path("train"))


def test_tune_goes_from_a_program_to_a_patch_that_gives_its_output(nsys, monkeypatch, capfd):
    def given_time(side, ticks, *, with_probe):
        if not side.watched:  # the step that the diagnosis is fitted to
            return Times(10**9, 80 * 10**6)
        if not side.timed:
            side.timed += side.watched[-1:]
        return Times(10**9 if side.program.sources else 2 * 10**9, None)

    monkeypatch.setattr(Side, "time", given_time)
    Path("train_before.py").write_text(SIMULATE)
    options = ["--nsys", str(nsys), "--budget", "100000", "-o", "fix.diff"]
    assert main(["tune", *options, "--", sys.executable, "train_before.py"]) == 0
    out, err = capfd.readouterr()
    said = " ".join(out.split())
    assert said.startswith("A patch of 1 edit, tried. Faster: the whole run is 2.00x as fast")
    assert "80.0 ms without the profiler" in said
    assert "1. Keep `solid` and `u` on the GPU, at train_before.py:32" in said
    assert "`solid`, made at line 9, goes up and comes down unchanged 6 times, at train_before.py:33." in said
    assert out.endswith(Path("fix.diff").read_text()) and "+d_u.copy_to_host(u)\n" in out
    assert "side effects" in err
    assert sorted(path.name for path in Path().iterdir()) == ["fix.diff", "train_before.py"]
    assert Path("train_before.py").read_text() == SIMULATE
    recordings = [call for call in calls_of(nsys) if call[0] == "profile"]
    assert len(recordings) == 2 and "--capture-range" not in str(recordings)


def test_the_facts_tell_what_the_host_and_the_kernels_change():
    program = KERNEL + (
        "forcing, d_total = np.zeros(2), cuda.device_array(1)\n"
        "for step in range(4):\n"
        "    add[1, 2](solid, u)\n"
        "    forcing[0] = step\n"
        "    add[1, 2](forcing, cuda.to_device(np.ones(2)))\n"
        "    cuda.synchronize()\n"
        "    total = d_total.copy_to_host()\n"
    )
    path = Path("program.py").resolve()
    path.write_text(program)
    run = watch(Program([sys.executable, path.name]), ["facts"])
    records = [record for kind in ("array", "waits", "host-arguments") for record in run.records(kind)]
    facts = facts_of(records, read_draft([path], []))
    assert not run.records("fault")
    assert sorted(map(fact_sentence, [*facts.arrays, *facts.waits])) == [
        "A temporary array goes up with bytes that the GPU has had 4 times, at program.py:15.",
        "The host waits 4 times at program.py:16.",
        "`d_total`, made at line 11, comes down 4 times, at program.py:17.",
        "`forcing`, made at line 11, goes up and comes down unchanged 4 times, at program.py:15. "
        "The host changes it in between 3 times.",
        "`solid`, made at line 9, goes up and comes down unchanged 4 times, at program.py:13.",
        "`u`, made at line 10, goes up and comes down 4 times, at program.py:13.",
    ]
    assert facts.host_arguments == {(path, 13): [0, 1], (path, 15): [0]}
    assert not facts.bear_out("resident")
    quiet = facts_of([record for record in records if record["line"] == 13], read_draft([path], []))
    assert quiet.bear_out("resident") and not quiet.bear_out("chunk")


@pytest.mark.parametrize(("host_work", "is_confirmed"), [("u.sum()", True), ("u[0] = step", False)])
def test_the_facts_move_an_idea_into_the_plan_or_leave_its_question(monkeypatch, host_work, is_confirmed):
    Path("program.py").write_text(f"{KERNEL}for step in range(4):\n    add[1, 2](solid, u)\n    {host_work}\n")
    recorded = traceoverlap.analyze(TRAIN).steady
    finding = replace(recorded.own_findings[0], cause="needless-copies", fix="resident")
    idea = Idea(finding.cause, finding.fix, 0, (0, 0), (), question="Is `u` left alone?")
    diagnosis = Diagnosed(replace(recorded, findings=(finding,), plan=(), ideas=(idea,), loops=()), [])
    monkeypatch.setattr(tuning, "_diagnose", lambda trace, step_ns: diagnosis)
    monkeypatch.setattr(Search, "run", lambda search: None)
    tuned = traceoverlap.tune([sys.executable, "program.py"], trace=TRAIN)
    assert tuned.plan == tuned.confirmed == (("resident",) if is_confirmed else ())
    assert ("Is `u` left alone?" in str(tuned)) != is_confirmed


def test_a_round_trip_over_two_lines_is_needless_only_if_the_same_bytes_return():
    def facts(needless):
        solid = ArrayFact("a.py", 3, "solid", None, uploads=9, downloads=9, bytes=144, needless_uploads=8)
        up = ArrayFact("a.py", 4, "u", None, uploads=9, bytes=720, needless_uploads=needless)
        fresh_input = ArrayFact("a.py", 6, "frame", None, uploads=9, bytes=9000, host_changes=8)
        return Facts((solid, up, ArrayFact("a.py", 5, "d_u", None, downloads=9, bytes=720), fresh_input))

    assert facts(8).bear_out("resident") and not facts(0).bear_out("resident")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the program to tune"),
        (["--", "no-such-program"], "was not found"),
        (["--", sys.executable, "-c", "raise SystemExit(3)"], "failed with status 3"),
        (["--trace", TRAIN, "--", sys.executable, "-I", "-c", ""], "edits Python only"),
        (["--trace", TRAIN, "--", sys.executable, "-c", ""], "None of the program's files"),
        (["--budget", "0", "--", sys.executable], "--budget must be above 0"),
        (["-o", "train.py", "--", sys.executable], "would hold a diff"),
        (["python a.py > log"], "No shell runs the command"),
    ],
)
def test_what_cannot_be_tuned_gets_one_message(nsys, capfd, words, message):
    assert main(["tune", "--nsys", str(nsys), *words]) == 2
    assert message in capfd.readouterr().err


def test_an_existing_patch_is_not_replaced_and_nothing_runs(nsys, capfd):
    Path("fix.diff").write_text("mine")
    assert main(["tune", "--nsys", str(nsys), "-o", "fix.diff", "--", sys.executable]) == 2
    assert Path("fix.diff").read_text() == "mine" and not calls_of(nsys)


def test_the_python_function_names_keywords_in_its_messages():
    with pytest.raises(traceoverlap.TraceOverlapError, match="must be above 0"):
        traceoverlap.tune("python a.py", budget=0)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_git_applies_all_that_analyze_prints(capfd):
    Path("train_before.py").write_text(samples.source("train"))
    assert main(["analyze", "--patch", TRAIN]) == 0
    printed = capfd.readouterr().out
    assert printed.startswith("A patch of 3 edits, UNTRIED") and "Measured" not in printed
    assert Path("train_before.py").read_text() == samples.source("train")
    subprocess.run(["git", "apply"], input=printed.encode(), check=True)
    patched = Path("train_before.py").read_text()
    assert "pin_memory=True" in patched and patched.count("non_blocking=True") == 2 and ".item()" not in patched


def test_the_demo_patches_its_program_when_that_is_installed(tmp_path, monkeypatch, capfd):
    installed = shutil.copytree(samples.programs_folder(), tmp_path / "site-packages" / "programs")
    monkeypatch.setattr(samples, "programs_folder", lambda: installed)
    assert main(["demo", "train", "--patch", "-o", "fix.diff"]) == 0
    out, err = capfd.readouterr()
    assert out.startswith("A patch of 3 edits") and "demo train --source > train_before.py" in err
    assert "applies in" not in err
    Path("train_before.py").write_text(samples.source("train"))
    assert "pin_memory=True" in patched_sources(Path("fix.diff"))[Path("train_before.py").resolve()]
    assert main(["demo", "train", "--patch", "-o", "fix.diff"]) == 2  # it is not replaced
    assert main(["demo", "train", "-o", "other.diff"]) == 2 and "Add --patch" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("words", "next_step"),
    [
        ([], "Save it with -o fix.diff, then"),
        (["-o", "my fix.diff"], "Try it: traceoverlap try --patch 'my fix.diff' -- COMMAND"),
    ],
)
def test_the_next_step_names_the_file_that_was_written(capfd, words, next_step):
    Path("train_before.py").write_text(samples.source("train"))
    assert main(["analyze", TRAIN, "--patch", *words]) == 0
    assert next_step in capfd.readouterr().out


def test_the_json_marks_each_edit_as_untried(capfd):
    Path("train_before.py").write_text(samples.source("train"))
    assert main(["analyze", TRAIN, "--patch", "--json", "-o", "fix.diff"]) == 0
    document = json.loads(capfd.readouterr().out)
    assert document["trial"] is None and document["patch"] == Path("fix.diff").read_text()
    assert {(edit["status"], edit["trial"]) for edit in document["edits"]} == {("untried", None)}


def test_an_edit_that_the_trace_does_not_support_is_not_proposed(capfd):
    Path("train_before.py").write_text("\n" * 100 + samples.source("train"))
    assert main(["analyze", TRAIN, "--patch", "-o", "fix.diff"]) == 0
    assert capfd.readouterr().out.startswith("No patch") and not Path("fix.diff").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([TRAIN, "--patch"], "train_before.py is not under this folder"),
        ([str(samples.path("pageable")), "--patch"], "names no line of Python"),
        ([TRAIN, TRAIN, "--patch"], "--patch is for one trace"),
        ([TRAIN, "-o", "fix.diff"], "Add --patch"),
    ],
)
def test_analyze_says_why_it_cannot_patch(capfd, words, message):
    assert main(["analyze", *words]) == 2
    assert message in capfd.readouterr().err


def test_the_cavity_keeps_its_arrays_on_the_gpu(shared_trace, capfd):
    trace = shared_trace("apps/cavity")
    shutil.copy(SHARED.parent / "programs" / "cavity.py", ".")
    assert main(["analyze", str(trace), "--patch", "--json"]) == 0
    first = json.loads(capfd.readouterr().out)["edits"][0]
    assert (first["summary"], first["line"]) == ("Keep `solid`, `u` and `v` on the GPU", 76)
    assert first["causes"][0] == "needless-copies" and first["predicted_speedup"] > 1.24  # `solid` alone gained that
