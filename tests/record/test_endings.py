"""How a recording starts and ends, with a scripted nsys and a clock that only the test moves."""

import itertools
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import psutil
import pytest
from exports import Export
from nsys_tools import QUIET, STREAM, calls_of, written

from traceoverlap.cli import main
from traceoverlap.record import watch

COUNTS_ITS_RUNS = [sys.executable, "-c", "print('ran', file=open('../runs', 'a'))"]


def record(*words):
    return main(["record", "--no-analyze", *map(str, words)])


def set_clock(monkeypatch, runs):
    """At each look, a quarter of the patience passes if `runs()`, and otherwise no time."""
    now = itertools.accumulate(watch.PATIENCE_S / 4 * runs() for _ in itertools.count())
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=now.__next__))
    monkeypatch.setattr(watch, "_LOOK_EVERY_S", 0.05)


def wait_until_ended(pid):
    for _ in range(6000):
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.02)
    pytest.fail(f"process {pid} is still running")


def test_an_nsys_that_misses_its_agent_is_started_again_and_the_program_runs_once(install, tmp_path, capsys):
    nsys = install(failed_starts=2)
    assert record("--", *COUNTS_ITS_RUNS) == 0
    assert capsys.readouterr().err.count("Trying again") == 2
    assert (tmp_path / "runs").read_text() == "ran\n" and written(tmp_path) == {"trace.sqlite": b"exported"}
    for agent in nsys.parent.glob("agent-*"):
        wait_until_ended(int(agent.name.removeprefix("agent-")))


def test_an_nsys_that_never_reaches_its_agent_is_given_up(install, tmp_path, capsys):
    install(failed_starts=100)
    assert record("--", *COUNTS_ITS_RUNS) == 2
    assert "so the program has not run" in capsys.readouterr().err and not (tmp_path / "runs").exists()


@pytest.mark.parametrize("behaviour", [{"captures": 1}, {"refuse": "unrecognised option"}])
def test_no_other_failure_with_status_1_starts_nsys_again(install, behaviour):
    nsys = install(**behaviour)
    assert record("--", sys.executable, "-c", "exit(1)") != 0
    assert [call[0] for call in calls_of(nsys)].count("profile") == 1


@pytest.mark.parametrize(("ending", "status"), [("os.kill(os.getpid(), 15)", 143), ("exit(1)", 1)])
def test_the_end_of_the_duration_is_no_failure_but_an_earlier_end_is(install, tmp_path, capsys, ending, status):
    export = Export()
    export.row("ANALYSIS_DETAILS", duration=2 * 10**9)
    install(export=export.write(tmp_path / "two_seconds.sqlite"))
    program = "--", sys.executable, "-c", f"import os; {ending}"
    assert record("--duration=2", *program) == 0
    assert "nsys ended the program" in capsys.readouterr().out
    assert record("--force", "--duration=3", *program) == status


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--delay=600", "ended within the delay of 600 s"),
        ("--capture-range=step", "no NVTX range named 'step'"),
        ("--capture-range=cudaProfilerApi", "never called cudaProfilerStart"),
    ],
)
def test_a_recording_that_never_began_says_why(install, capsys, option, message):
    install(captures=0)
    assert record(option, "--", *QUIET) == 2
    assert message in capsys.readouterr().err


def test_every_capture_of_a_repeated_range_is_kept(install, tmp_path, capsys):
    install(captures=3)
    program = sys.executable, "-c", "import os; print('step', flush=True); os.kill(os.getpid(), 15)"
    assert record("--capture-range=step", "--repeat=3", "--", *program) == 0
    assert sorted(written(tmp_path)) == ["trace.2.sqlite", "trace.3.sqlite", "trace.sqlite"]
    assert "nsys ended the program" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("hang", "status", "message", "files"),
    [
        ("after the report", 0, "keeping what it has recorded", {"trace.sqlite": b"exported"}),
        ("while importing", 2, "kept as trace.qdstrm", {"trace.qdstrm": STREAM}),
        ("at once", 2, "hung before it had saved anything", {}),
    ],
)
def test_a_hung_nsys_is_named_and_ended_and_what_there_is_is_kept(
    install, tmp_path, monkeypatch, capsys, hang, status, message, files
):
    set_clock(monkeypatch, install(hang=hang).with_name("hanging").exists)
    assert record("--", *QUIET) == status
    error = capsys.readouterr().err
    assert "The program has ended, but nsys hangs" in error and message in error
    assert written(tmp_path) == files


def test_a_program_that_sleeps_is_not_taken_for_a_hang(install, tmp_path, monkeypatch, capsys):
    install()
    asleep, looks = tmp_path / "asleep", itertools.count()

    def sleeps():
        if asleep.exists() and next(looks) == 12:
            asleep.unlink()
        return asleep.exists()

    set_clock(monkeypatch, sleeps)
    program = "import os, time\nopen('../asleep', 'w')\nwhile os.path.exists('../asleep'): time.sleep(0.02)\nexit(3)"
    assert record("--", sys.executable, "-c", program) == 3
    assert "hangs" not in capsys.readouterr().err


@pytest.mark.parametrize("send", ["killpg", "kill"], ids=["to the group, as a terminal does", "to us alone"])
def test_an_interrupt_ends_the_program_and_keeps_the_trace_so_far(install, tmp_path, send):
    install()
    # The line comes through `record` only once that is waiting for nsys.
    program = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    ours = f"""
import signal, sys, threading
from traceoverlap.cli import main
from traceoverlap.record import relay, watch
signal.signal(2, signal.default_int_handler)  # a test runner in the background ignores interrupts
watch.PATIENCE_S, waiting, wait, write = 600, threading.Event(), watch.Watch.wait, relay.Relay._write
watch.Watch.wait = lambda *arguments, **options: waiting.set() or wait(*arguments, **options)
relay.Relay._write = lambda *arguments: waiting.wait() and write(*arguments)
sys.exit(main(["record", "--", sys.executable, "-c", {program!r}]))
"""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ours], text=True, start_new_session=True, **pipes) as process:
        pid = int(process.stdout.readline())
        getattr(os, send)(process.pid, signal.SIGINT)
        error = process.communicate()[1]
    assert process.returncode == 130 and "was interrupted" in error
    assert written(tmp_path) == {"trace.sqlite": b"exported"}
    wait_until_ended(pid)
