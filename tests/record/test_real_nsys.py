"""Recording and converting with the real nsys, which needs no GPU to trace NVTX ranges.

Whatever depends on when nsys does something, such as durations, hangs and interrupts, is in test_endings.py.
"""

import io
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing

import pytest
from nsys_tools import real_nsys

import traceoverlap
from traceoverlap.cli import main
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import profile as profiling
from traceoverlap.record import watch
from traceoverlap.record.convert import export_report
from traceoverlap.record.job import record

MARKED = "import nvtx; nvtx.push_range('marked'); nvtx.pop_range()"


@pytest.fixture(scope="module", autouse=True)
def sound_recordings():
    """nsys has races of its own, in which it hangs, or ends with status 1, which no program here does.

    test_endings.py covers how those are handled. Here such a run is made again, and a machine on which nsys never
    gets through skips the test. An option that nsys refuses fails every time, and so still fails the test.
    """
    once = profiling._profile_once

    def until_sound(nsys, words, flags, program, environment, out):
        for _ in range(6):
            printed = io.StringIO()
            run = once(nsys, ["--force-overwrite=true", *words], flags, program, environment, printed)
            if not run.hung and run.status != 1:
                break
        if run.hung or not run.connected:
            pytest.skip("this machine is too busy for nsys")
        out.write(printed.getvalue())
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(watch, "PATIENCE_S", 60)
        patch.setattr(profiling, "_profile_once", until_sound)
        yield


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
        words = ["--trace=nvtx", "--sample=none", f"--output={folder / f'by-{tool == nsys}'}"]
        run = profiling.profile(tool, words, {}, [sys.executable, "-c", MARKED], os.environ, io.StringIO())
        assert run.status == 0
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
    printed, export = io.StringIO(), tmp_path / "50% done.sqlite"
    program = f"{MARKED}; import sys; print(sys.argv[1:]); sys.exit(5)"
    assert record([sys.executable, "-c", program, "-o", "--help"], export, stdout=printed) == 5
    assert "['-o', '--help']" in printed.getvalue()
    assert (list(tmp_path.iterdir()), ranges(export)) == ([export], ["marked"])


def test_the_export_holds_the_python_frames_of_the_users_line(nsys, tmp_path):
    (tmp_path / "app.py").write_text("import time\nfor _ in range(1000): time.sleep(0.001)")
    command = [sys.executable, str(tmp_path / "app.py")]
    assert main(["record", "--no-analyze", "-o", str(tmp_path / "trace.sqlite"), "--", *command]) == 0
    with closing(sqlite3.connect(tmp_path / "trace.sqlite")) as db:
        strings = dict(db.execute("SELECT id, value FROM StringIds"))
        stacks = [json.loads(text) for (text,) in db.execute("SELECT jsonText FROM NVTX_EVENTS WHERE jsonText != ''")]
    frames = [frame for stack in stacks for frame in stack["Python Periodic Sampling"].get("Frames", [])]
    places = {(strings[int(frame["File"])], int(frame["Line"])) for frame in frames}
    assert (str(tmp_path / "app.py"), 2) in places


def test_doctor_passes_the_installation_and_a_report(reports, capsys):
    main(["doctor", str(reports / "run.nsys-rep")])
    verdicts = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[:4]]
    assert verdicts == [["ok", "nsys"], ["ok", "importer"], ["ok", "recording"], ["ok", "report"]]
