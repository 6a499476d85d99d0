"""Each rank gets a file of its own, and no recording is lost."""

import os
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from nsys_tools import NO_LIBDW, QUIET, REPORT, STREAM, TOO_NEW, calls_of, written

from traceoverlap.cli import main
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import job
from traceoverlap.record.destination import Destination
from traceoverlap.record.names import default_output, expand


def record(*words):
    return main(["record", "--no-analyze", *map(str, words)])


def left_in_temporary(tmp_path):
    return {file: file.read_bytes() for file in (tmp_path / "temporary").rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("variables", "name"),
    [
        ({}, "trace.sqlite"),
        ({"RANK": "3", "WORLD_SIZE": "4", "SLURM_PROCID": "0"}, "trace.rank3.sqlite"),
        ({"RANK": "0", "WORLD_SIZE": "1"}, "trace.sqlite"),
        ({"RANK": "captain"}, "trace.sqlite"),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}, "trace.rank0.sqlite"),
        ({"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1", "PMIX_RANK": "0"}, "trace.sqlite"),
        ({"PMI_RANK": "12"}, "trace.rank12.sqlite"),
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "5"}, "trace.rank5.sqlite"),
        ({"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}, "trace.sqlite"),  # the batch script itself
    ],
)
def test_the_default_name_has_the_rank_if_there_are_several(variables, name):
    assert default_output(variables) == Path(name)


def test_nsys_patterns_are_expanded(tmp_path):
    (tmp_path / "run1.sqlite").touch()
    names = {
        "r%q{RANK}-%q{JOB}.sqlite": "r3-%p.sqlite",
        "%h.%p.sqlite": f"{socket.gethostname()}.{os.getpid()}.sqlite",
        "run%n.sqlite": "run2.sqlite",
        "50%%n 50% %q.sqlite": "50%n 50% %q.sqlite",
    }
    assert {name: expand(tmp_path / name, {"RANK": "3", "JOB": "%p"}).name for name in names} == names


def test_ranks_write_their_own_files_and_only_the_first_prints_a_diagnosis(install, tmp_path, monkeypatch, capsys):
    install()
    for rank, status in (("0", 2), ("1", 0)):  # the scripted export cannot be analysed
        monkeypatch.setenv("RANK", rank)
        assert main(["record", "--", *QUIET]) == status
        assert record("-o", "r%q{RANK}.sqlite", "--", *QUIET) == 0
    assert sorted(written(tmp_path)) == ["r0.sqlite", "r1.sqlite", "trace.rank0.sqlite", "trace.rank1.sqlite"]
    assert list((tmp_path / "temporary").iterdir()) == []


def test_a_pattern_whose_variable_is_not_set_is_refused_before_the_program_runs(install, capsys):
    nsys = install()
    assert record("-o", "r%q{RANK}.sqlite", "--", *QUIET) == 2
    assert "%q{RANK}, but that variable is not set" in capsys.readouterr().err and calls_of(nsys) == []


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_a_file_that_another_rank_writes_during_the_run_is_kept_and_so_is_ours(
    install, tmp_path, monkeypatch, capsys, force
):
    install()
    monkeypatch.setenv("RANK", "3")
    if force:
        Path("a.sqlite").write_text("old")
    assert record(*force, "-o", "a.sqlite", "--", sys.executable, "-c", "open('a.sqlite', 'w').write('rank 0')") == 0
    assert written(tmp_path) == {"a.sqlite": b"rank 0", "a.rank3.sqlite": b"exported"}
    assert "Wrote a.rank3.sqlite" in capsys.readouterr().out


def test_recordings_that_are_saved_at_once_under_one_name_all_survive(tmp_path):
    (tmp_path / "user").mkdir()
    output = tmp_path / "user" / "a.sqlite"
    output.write_text("old")
    destinations = [Destination(output, None, force=True, is_numbered=False) for _ in range(16)]

    def save(number):
        (tmp_path / str(number)).write_text(str(number))
        return destinations[number].move(tmp_path / str(number), output)

    with ThreadPoolExecutor(16) as pool:
        assert [int(path.read_text()) for path in pool.map(save, range(16))] == list(range(16))
    assert len(written(tmp_path)) == 16


def test_a_recording_that_cannot_be_imported_is_kept_and_overwrites_nothing(install, tmp_path, capsys):
    install(raw=True, importer_error=NO_LIBDW)
    Path("trace.qdstrm").write_bytes(b"precious")
    assert record("--force", "--", *QUIET) == 2
    error = capsys.readouterr().err
    assert "apt install libdw1" in error and "kept as trace-2.qdstrm" in error
    assert written(tmp_path) == {"trace.qdstrm": b"precious", "trace-2.qdstrm": STREAM}
    assert left_in_temporary(tmp_path) == {}


def test_the_raw_recording_of_an_nsys_that_dies_is_exported(install, tmp_path):
    install(crash=True)
    record("--", *QUIET)
    assert written(tmp_path) == {"trace.sqlite": b"exported"}


@pytest.mark.parametrize("trouble", [KeyboardInterrupt, MemoryError])
def test_a_recording_outlives_an_interrupt_or_a_crash_in_the_export(install, tmp_path, monkeypatch, capsys, trouble):
    def export(*arguments, **options):
        raise trouble

    install(captures=2)
    monkeypatch.setattr(job, "export_report", export)
    with pytest.raises(trouble):
        job.record(QUIET, Path("a.sqlite"))
    assert written(tmp_path) == {"a.nsys-rep": REPORT, "a.2.nsys-rep": REPORT}
    assert "kept as a.nsys-rep, a.2.nsys-rep" in capsys.readouterr().err


def test_a_recording_stays_in_the_temporary_folder_if_the_disk_is_full(install, tmp_path, monkeypatch, capsys):
    def full(source, target):
        Path(target).write_bytes(b"half")
        raise OSError(28, "No space left on device")

    install()
    monkeypatch.setattr(shutil, "move", full)
    monkeypatch.setattr(shutil, "copyfile", full)
    assert record("--", *QUIET) == 2
    ((file, content),) = left_in_temporary(tmp_path).items()
    assert f"No space left on device. The recording is kept as {file}." in capsys.readouterr().err
    assert (content, written(tmp_path)) == (REPORT, {})


def test_without_rescue_a_recording_stays_in_the_temporary_folder(install, tmp_path):
    install(export_error=TOO_NEW)
    with pytest.raises(TraceOverlapError, match=r"kept as .*temporary"):
        job.record(QUIET, Path("a.sqlite"), rescue=False)
    assert (list(left_in_temporary(tmp_path).values()), written(tmp_path)) == ([REPORT], {})
