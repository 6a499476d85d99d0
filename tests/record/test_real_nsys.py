"""Recording and converting with the real nsys, which needs no GPU to trace NVTX ranges."""

import io
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from nsys_tools import real_nsys

import traceoverlap
from traceoverlap.cli import main
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import watch
from traceoverlap.record.convert import export_report
from traceoverlap.record.job import record

MARKED = "import nvtx; nvtx.push_range('marked'); nvtx.pop_range()"


def ranges(export):
    query = "SELECT ifnull(text, value) FROM NVTX_EVENTS LEFT JOIN StringIds ON id = textId WHERE eventType = 59"
    with closing(sqlite3.connect(export)) as db:
        return [name for (name,) in db.execute(query)]


@pytest.fixture(scope="module")
def nsys():
    return real_nsys()


@pytest.fixture(scope="module")
def reports(nsys, tmp_path_factory):
    """One run in each of nsys's formats. An nsys that is parted from its importer leaves the raw stream."""
    folder = tmp_path_factory.mktemp("reports")
    alone = tmp_path_factory.mktemp("alone") / nsys.resolve().parent.name
    alone.mkdir()
    for file in nsys.resolve().parent.iterdir():
        if file.name == "nsys":
            shutil.copy(file, alone)
        else:
            (alone / file.name).symlink_to(file)
    for tool in (nsys, alone / "nsys"):
        command = [tool, "profile", "-t", "nvtx", "-s", "none", "-o", folder / f"by-{tool == nsys}"]
        subprocess.run([*command, sys.executable, "-c", MARKED], check=True, capture_output=True)
    (folder / "by-False.qdstrm").rename(folder / "run.qdstrm")
    shutil.copy((folder / "by-True.nsys-rep").rename(folder / "run.nsys-rep"), folder / "run.qdrep")
    return folder


@pytest.mark.parametrize("name", ["run.nsys-rep", "run.qdrep", "run.qdstrm"])
def test_each_format_is_exported_and_left_untouched(reports, tmp_path, name):
    before = {file.name: file.read_bytes() for file in reports.iterdir()}
    assert ranges(export_report(reports / name, tmp_path)) == ["marked"]
    assert {file.name: file.read_bytes() for file in reports.iterdir()} == before


@pytest.mark.parametrize("name", ["run.nsys-rep", "run.qdrep", "run.qdstrm"])
def test_the_reader_converts_each_format_and_then_finds_no_gpu_work(reports, name):
    with pytest.raises(TraceOverlapError, match=rf"{name} .*no (CUDA|GPU)"):
        traceoverlap.read(reports / name)


@pytest.mark.parametrize(("name", "message"), [("run.nsys-rep", "cut short"), ("run.qdstrm", "record it again")])
def test_a_file_cut_short_is_refused(reports, tmp_path, name, message):
    (tmp_path / name).write_bytes((reports / name).read_bytes()[:2000])
    with pytest.raises(TraceOverlapError, match=message):
        export_report(tmp_path / name, tmp_path)


def test_record_gives_the_programs_output_status_and_trace(nsys, tmp_path):
    printed, export = io.StringIO(), tmp_path / "50%p done.sqlite"
    program = f"{MARKED}; import sys; print(sys.argv[1:]); sys.exit(5)"
    assert record([sys.executable, "-c", program, "-o", "--help"], export, stdout=printed) == 5
    assert printed.getvalue() == "['-o', '--help']\n"
    assert (list(tmp_path.iterdir()), ranges(export)) == ([export], ["marked"])


def record_script(tmp_path, text, *words):
    """The exit status of 'traceoverlap record' for a Python script, whose trace is trace.sqlite."""
    (tmp_path / "app.py").write_text(f"import nvtx, os, signal, subprocess, sys, time\n{text}")
    command = [sys.executable, "-u", str(tmp_path / "app.py")]
    return main(["record", "--no-analyze", "-o", str(tmp_path / "trace.sqlite"), *words, "--", *command])


def test_the_export_holds_the_python_frames_of_the_users_line(nsys, tmp_path):
    assert record_script(tmp_path, "time.sleep(1)") == 0
    with closing(sqlite3.connect(tmp_path / "trace.sqlite")) as db:
        strings = dict(db.execute("SELECT id, value FROM StringIds"))
        stacks = [json.loads(text) for (text,) in db.execute("SELECT jsonText FROM NVTX_EVENTS WHERE jsonText != ''")]
    frames = [frame for stack in stacks for frame in stack["Python Periodic Sampling"].get("Frames", [])]
    places = {(strings[int(frame["File"])], int(frame["Line"])) for frame in frames}
    assert (str(tmp_path / "app.py"), 2) in places


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "lambda *_: sys.exit(1)"])
def test_the_end_of_the_duration_is_no_failure_however_the_program_takes_it(nsys, tmp_path, capsys, handler):
    assert record_script(tmp_path, f"signal.signal(signal.SIGTERM, {handler}); time.sleep(600)", "--duration=2") == 0
    assert "nsys ended the program" in capsys.readouterr().out


def test_a_program_that_is_terminated_within_the_duration_has_failed(nsys, tmp_path):
    assert record_script(tmp_path, "os.kill(os.getpid(), signal.SIGTERM)", "--duration=600") == 143


def test_every_capture_of_a_repeated_range_is_kept_and_the_output_between_them(nsys, tmp_path, capsys):
    steps = """
for number in range(600):
    with nvtx.annotate("step"):
        time.sleep(0.2)
        with nvtx.annotate(f"inner {number}"):
            print("step", number)
    time.sleep(0.2)
"""
    assert record_script(tmp_path, steps, "--capture-range=step", "--repeat=3") == 0
    for number, name in enumerate(["trace.sqlite", "trace.2.sqlite", "trace.3.sqlite"]):
        assert f"inner {number}" in ranges(tmp_path / name)
    printed = capsys.readouterr().out
    assert printed.startswith("step 0\nstep 1\nstep 2\n") and "Generat" not in printed and "%" not in printed


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--delay=600", "ended within the delay of 600 s"),
        ("--capture-range=step", "no NVTX range named 'step'"),
        ("--capture-range=cudaProfilerApi", "never called cudaProfilerStart"),
    ],
)
def test_a_recording_that_never_began_says_why(nsys, tmp_path, capsys, option, message):
    assert record_script(tmp_path, "", option) == 2
    assert message in capsys.readouterr().err


def test_a_process_that_is_left_behind_does_not_hold_back_the_trace(nsys, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(watch, "PATIENCE_S", 8)
    leaves = "print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid); time.sleep(1)"
    status = record_script(tmp_path, f"{MARKED}; {leaves}")
    printed, error = capsys.readouterr()
    os.kill(int(printed.split()[0]), signal.SIGTERM)  # fails if recording has ended it
    assert status == 0 and "left behind (sleep)" in error
    assert ranges(tmp_path / "trace.sqlite") == ["marked"]


@pytest.mark.parametrize("send", ["killpg", "kill"], ids=["to the group, as a terminal does", "to us alone"])
def test_an_interrupt_ends_the_program_and_keeps_the_trace_so_far(nsys, tmp_path, send):
    program = f"{MARKED}; import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    # A test runner in the background ignores interrupts, and its children would inherit that.
    ours = "import signal, sys; signal.signal(2, signal.default_int_handler); from traceoverlap.cli import main; "
    command = [sys.executable, "-c", f"{ours}sys.exit(main())", "record", "--", sys.executable, "-c", program]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, text=True, start_new_session=True, **pipes) as process:
        pid = int(process.stdout.readline())
        getattr(os, send)(process.pid, signal.SIGINT)
        error = process.communicate()[1]
    assert process.returncode == 130 and "was interrupted" in error
    assert (tmp_path / "trace.sqlite").read_bytes().startswith(b"SQLite")
    assert not any(p.pid == pid and p.status() != psutil.STATUS_ZOMBIE for p in psutil.process_iter())


def test_doctor_passes_the_installation_and_a_report(reports, capsys):
    main(["doctor", str(reports / "run.nsys-rep")])
    verdicts = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[:4]]
    assert verdicts == [["ok", "nsys"], ["ok", "importer"], ["ok", "recording"], ["ok", "report"]]
