"""Recording and converting with the real nsys, which needs no GPU to trace NVTX ranges."""

import io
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

from traceoverlap.cli import main
from traceoverlap.errors import TraceOverlapError
from traceoverlap.nsys.convert import export_report
from traceoverlap.nsys.read import read_trace
from traceoverlap.nsys.record import record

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
        read_trace(reports / name)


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
