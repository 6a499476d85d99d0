"""`traceoverlap try` on small CPU programs, which really run. Their times are given."""

import difflib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config
from trials import script, times

import traceoverlap
from traceoverlap import TraceOverlapError, samples, try_change
from traceoverlap.cli import main
from traceoverlap.experiment import running
from traceoverlap.experiment.loops import named_loop
from traceoverlap.experiment.patches import patched_sources
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.running import Probe, RunFailed, open_runner

__all__ = ["times"]  # a fixture
pytestmark = pytest.mark.usefixtures("times")

LOOP = """
total = 0
for step in range(10):
    total += step
print("total", total)
"""


def write_patch(*changes):
    with open("fix.diff", "w") as patch:
        for name, new in changes:
            old = Path(name).read_text() if Path(name).exists() else ""
            names = f"a/{name}" if old else "/dev/null", f"b/{name}"
            patch.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names))


@pytest.mark.parametrize(
    ("after", "after_ms", "status", "outcome", "results"),
    [
        ("echo 42", 500, 0, "faster", "equal"),
        ("echo 42", 1010, 0, "same", "equal"),
        ("echo 42", 2000, 1, "slower", "equal"),
        ("echo 43", 500, 1, "faster", "differ"),
    ],
)
def test_any_two_commands_are_timed_whole(times, capsys, after, after_ms, status, outcome, results):
    times["AFTER"] = (after_ms, None)
    assert main(["try", "echo 42", after, "--json"]) == status
    out, err = capsys.readouterr()
    trial = json.loads(out)
    assert (trial["outcome"], trial["results"], trial["steps"], trial["pairs"]) == (outcome, results, None, 4)
    assert [trial["speedup"], *trial["speedup_range"]] == pytest.approx([1000 / after_ms] * 3)
    assert "side effects" in err


def test_the_report_gives_the_step_and_the_setup_apart(times, capsys):
    times.update(BEFORE=(1000, 80), AFTER=(900, 40))
    before, after = script("old.py", LOOP), script("new.py", f"import os{LOOP}")
    assert main(["try", shlex.join(before), shlex.join(after), "--line", "old.py:3", "--markdown"]) == 0
    out = capsys.readouterr().out
    assert out.startswith("### Faster: a step is 2.00x as fast (2.00 to 2.00). The results are equal.")
    assert "| a steady step | 80.0 ms | 40.0 ms | 2.00x |" in out and "| set-up and end | 200 ms | 500 ms |" in out
    assert "10 steps at `old.py:2`, of which 7 were timed" in out and "repaid after 8 steps" in out


@pytest.mark.parametrize(("step_ms", "is_fitted"), [(80, True), (1, False)])
def test_a_trace_names_the_loop_and_is_fitted_to_its_measured_step(times, step_ms, is_fitted):
    times["BEFORE"] = (1000, step_ms)
    command = script(
        "train_before.py", "#\n" * 30 + "for step in range(10):\n" + "    total = step\n" * 9 + "print(total)"
    )
    trial = try_change(command, command, trace=samples.path("train"))  # a step of its loop there takes 87 ms
    assert (trial.steps.clock, bool(trial.diagnosis)) == ("train_before.py:31", is_fitted)
    if is_fitted:
        assert trial.to_dict()["diagnosis"]["steady"]["unprofiled"]["step_ns"] == pytest.approx(80e6, rel=0.02)
    assert ("With BEFORE's measured step" if is_fitted else "was not diagnosed again") in " ".join(str(trial).split())


def test_the_clock_times_the_steps_between_two_ticks_and_nothing_else():
    program = Program(script("app.py", LOOP))
    with open_runner(Options()) as runner:
        run = runner.run("BEFORE", program, Probe(loop=named_loop(program, "3"), timed_ticks=(3, 10)))
    first, last = run.records("mark")
    assert (first["tick"], last["tick"], run.ticks) == (3, 10, 10) and 0 < last["time_ns"] - first[
        "time_ns"
    ] < run.wall_ns


def test_steps_ends_an_endless_program_and_never_says_equal():
    endless = script("app.py", "import itertools\nfor step in itertools.count():\n    print(step)\n")
    trial = try_change(endless, endless, line="app.py:2", steps=6)
    assert (trial.steps.count, trial.compared["printed"], trial.results) == (6, 6, "unknown")
    assert "without steps=" in str(trial)


def test_sides_with_other_numbers_of_steps_are_timed_whole():
    trial = try_change(script("old.py", LOOP), script("new.py", LOOP.replace("10", "1, 10")), line="old.py:2")
    assert (trial.steps, trial.basis, trial.results) == (None, "run", "equal")
    assert "10 steps at old.py:2 and AFTER 9" in trial.warnings[0]


def test_a_patch_reaches_the_script_its_modules_and_its_workers_and_changes_no_file():
    app = """
        import multiprocessing, sys
        import helper
        def work():
            return 10
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(work) + helper.VALUE, sys.argv[1], sys.path[0], __file__, __spec__)
    """
    command, helper = [*script("app.py", app), "--flag"], "VALUE = 1\n"
    script("helper.py", helper)
    old = Path("app.py").read_text()
    write_patch(
        ("app.py", old.replace("10", "20")), ("helper.py", "from new import VALUE\n"), ("new.py", "VALUE = 2\n")
    )
    with open_runner(Options()) as runner:
        patched = runner.run("AFTER", Program(command, patched_sources(Path("fix.diff"))), Probe()).stdout.read_text()
    plain = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert plain.startswith("11 --flag") and patched == f"22{plain[2:]}"
    assert (Path("app.py").read_text(), Path("helper.py").read_text(), Path("new.py").exists()) == (old, helper, False)


def test_a_patch_that_changes_a_written_file(capsys):
    text = "open('out.csv', 'w').write('x,y\\n1,2\\n')\n"
    command = script("app.py", text)
    write_patch(("app.py", text.replace("2", "3")))
    assert main(["try", "--patch", "fix.diff", "--", *command, "--json"]) == 1
    assert "At line 2 of out.csv ('1,2'), 2 became 3." in capsys.readouterr().out


def test_a_cache_that_the_environment_has_moved_is_no_result(monkeypatch):
    monkeypatch.setenv("CUPY_CACHE_DIR", "kernels")
    command = "mkdir -p kernels; test -e kernels/a || echo 7 > kernels/a; echo 42"
    assert try_change(command, command).results == "equal"


def test_a_named_file_that_is_left_over_from_before_does_not_count():
    trial = try_change("echo 1 > out.txt", "true", files="out.txt")
    assert (trial.results, trial.difference.after) == ("differ", "not written")


def test_a_timing_without_a_label_is_told_from_a_result():
    program = """
        import sys, time
        # This stands for a duration, which the probe's fast clock makes a thousand times as long.
        print(42, float(sys.argv[1]) * (1 if type(time.time) is type(len) else 1000))
    """
    command = script("app.py", program)
    trial = try_change([*command, "0.30012"], [*command, "0.10011"])
    assert (trial.results, trial.timings_ignored) == ("equal", 1)


def test_the_sitecustomize_of_the_program_still_runs(monkeypatch):
    Path("own").mkdir()
    script("own/sitecustomize.py", "print('own')")
    monkeypatch.setenv("PYTHONPATH", str(Path("own").resolve()))
    with open_runner(Options()) as runner:
        run = runner.run("BEFORE", Program([sys.executable, "-c", "pass"]), Probe())
        assert run.stdout.read_text() == "own\n" and run.logs


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["echo 1"], "Give two commands"),
        (["app.py", "app.py"], "as in 'python app.py'"),
        (["echo 1", " "], "A command is empty"),
        (["echo 1", "echo oh no >&2; exit 3"], "failed with status 3"),
        (["echo 1", "echo oh no >&2; exit 3"], "\n  oh no"),
        (["echo 1", "echo 1", "--file", "out"], "BEFORE does not write out"),
        (["echo 1", "echo 1", "--steps", "2"], "4 or more"),
        (["echo 1", "echo 1", "--ignore", "("], "no regular expression"),
        (["echo 1", "echo 1", "--tolerance", "nan"], "from 0 to under 1"),
        (["--patch", "none.diff", "echo 1"], "Cannot read the patch"),
        (["--patch", "fix.diff", "--", "no-such-program", "x"], "cannot be started"),
        (["--patch", "fix.diff", "--", sys.executable, "-I", "app.py"], "The probe did not load"),
        (["--patch", "fix.diff", "--", sys.executable, "-c", "1"], "never loads app.py"),
        (["--patch", "fix.diff", "--steps", "5", "--", sys.executable, "app.py"], "Add --line"),
        (["--patch", "fix.diff", "--line", "app.py:2", "--", sys.executable, "-c", "1"], "makes no step at app.py:2"),
    ],
)
def test_one_message_for_each_mistake(capsys, words, message):
    script("app.py", LOOP)
    write_patch(("app.py", "print(1)\n"))
    assert main(["try", *words]) == 2
    out, err = capsys.readouterr()
    assert message in err and err.count("traceoverlap:") == 1 and not out


@pytest.mark.parametrize(
    ("failing", "last_words", "has_a_gpu", "is_blamed"),
    [
        ("BEFORE", "Found no NVIDIA driver", False, True),
        ("BEFORE", "CUDA out of memory", True, False),
        ("BEFORE", "No such file", False, False),
        ("AFTER", "name cuda is not defined", False, False),
    ],
)
def test_a_missing_gpu_is_named_if_it_may_be_why_a_run_fails(monkeypatch, failing, last_words, has_a_gpu, is_blamed):
    def require_gpu():
        if not has_a_gpu:
            raise TraceOverlapError("No GPU")

    monkeypatch.setattr(running, "require_gpu", require_gpu)
    commands = {"BEFORE": "echo 1", "AFTER": "echo 1", failing: f"echo {last_words} >&2; exit 1"}
    with pytest.raises(RunFailed, match=f"(?s)^{failing}.*last lines were:.*{last_words}") as failure:
        try_change(*commands.values())
    assert ("No GPU was found" in str(failure.value)) == is_blamed


def test_other_results_are_said_before_a_gain(times, capsys):
    times["AFTER"] = (500, None)
    assert main(["try", "echo 42", "echo 43"]) == 1
    assert capsys.readouterr().out.startswith("The results differ. Faster: the whole run is 2.00x as fast")


def test_a_run_that_hangs_is_stopped():
    with pytest.raises(RunFailed, match=r"BEFORE \(sleep 600\) did not end within 0.05 s"):
        try_change("sleep 600", "true", timeout=0.05)


@pytest.mark.parametrize("ending", ["sys.exit(1)", "os.kill(os.getppid(), signal.SIGINT); time.sleep(600)"])
def test_no_process_is_left_after_a_failure_or_ctrl_c(ending):
    app = f"""
        import os, signal, subprocess, sys, time
        workers = [subprocess.Popen(["sleep", "600"], start_new_session=apart).pid for apart in (False, True)]
        with open("pids", "w") as file:
            print(os.getpid(), *workers, file=file)
        {ending}
    """
    start = "import signal, sys; signal.signal(2, signal.default_int_handler); from traceoverlap.cli import main; "
    command = f"exec {shlex.join(script('app.py', app))}"
    done = subprocess.run(
        [sys.executable, "-c", f"{start}sys.exit(main())", "try", command, "true"],
        env={**os.environ, "PYTHONPATH": str(Path(traceoverlap.__file__).parent.parent)},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, "Interrupted" in done.stderr) == ((2, False) if "exit" in ending else (130, True))
    for pid in map(int, Path("pids").read_text().split()):
        assert has_ended(pid)


def has_ended(pid):
    """A process that nobody collects stays as a zombie."""
    for _ in range(600):
        try:
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
            process.wait(0.1)
        except psutil.NoSuchProcess:
            return True
        except psutil.TimeoutExpired:
            continue
    return False


def test_the_cell_magic_runs_both_versions_of_a_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / ".ipython"))
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    try:
        traceoverlap.load_ipython_extension(shell)
        script("beside.py", "N = 5")
        cell = "from beside import N\n# before\nfor i in range(N): print(i)\n# after\nfor i in range(N): print(-i)\n"
        shell.run_cell_magic("traceoverlap_try", "--as trial --line 4", cell)
        trial = shell.user_ns["trial"]
        with pytest.raises(TraceOverlapError, match="# before"):
            shell.run_cell_magic("traceoverlap_try", "", "print(1)")
    finally:
        InteractiveShell.clear_instance()
    assert (trial.steps.clock, trial.difference.before, trial.difference.after) == ("cell.py:4", "1", "-1")
