"""Finding nsys, and converting reports with a scripted one."""

import sys
from pathlib import Path

import pytest
from nsys_tools import REPORT, STREAM, TOO_NEW, calls_of, fake_nsys, script
from runs import run

from traceoverlap import samples
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import locate
from traceoverlap.record.convert import export_report
from traceoverlap.record.locate import find_nsys


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """A machine on which nothing is installed outside the test's folder."""
    for name in ("TRACEOVERLAP_NSYS", "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX", "PROGRAMFILES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "python"))
    monkeypatch.setattr(locate, "_SYSTEM_PREFIXES", (str(tmp_path / "system"),))
    monkeypatch.setattr(locate, "_MACOS", str(tmp_path / "Applications"))


@pytest.fixture
def convert(tmp_path):
    def run(name, content, nsys):
        for folder in ("user", "scratch"):
            (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / "user" / name).write_bytes(content)
        return export_report(tmp_path / "user" / name, tmp_path / "scratch", nsys=nsys)

    return run


@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("PATH", "nsys"),
        ("CUDA_HOME", "bin/nsys"),
        ("CUDA_PATH", "nsight-systems-2024.5.1/target-linux-x64/nsys"),
        ("CONDA_PREFIX", "nsight-compute-2025.3.1/host/target-linux-x64/nsys"),
        ("CUDA_HOME", "nsight-compute/2025.3.1/host/target-linux-x64/nsys"),
        ("PROGRAMFILES", "NVIDIA Corporation/Nsight Systems 2025.1.1/target-windows-x64/nsys"),
        ("TRACEOVERLAP_NSYS", "nsys"),
    ],
)
def test_nsys_is_found_where_installers_put_it(bare_machine, tmp_path, monkeypatch, variable, place):
    nsys = script(tmp_path / "odd [name]" / place, "")
    monkeypatch.setenv(variable, str(tmp_path / "odd [name]"))
    assert find_nsys() == nsys


def test_an_nsys_in_the_current_folder_can_be_named(bare_machine, tmp_path, monkeypatch):
    nsys = script(tmp_path / "nsys", "")
    monkeypatch.chdir(tmp_path)
    assert find_nsys(Path("./nsys")) == nsys


def test_the_newest_nsight_systems_wins_over_older_ones_and_nsight_compute(bare_machine, tmp_path):
    script(tmp_path / "system/nsight-compute/2026.1.0/host/target-linux-x64/nsys", "")
    script(tmp_path / "system/nsight-systems/2025.9.1/bin/nsys", "")
    newest = script(tmp_path / "system/nsight-systems/2025.10.1/bin/nsys", "")
    assert find_nsys() == newest


def test_the_option_wins_over_the_variable_and_that_over_the_path(bare_machine, tmp_path, monkeypatch):
    _, variable, option = (script(tmp_path / name / "nsys", "") for name in ("path", "variable", "option"))
    monkeypatch.setenv("TRACEOVERLAP_NSYS", str(variable))
    assert (find_nsys(), find_nsys(option)) == (variable, option)


def test_a_wrongly_named_nsys_is_not_silently_replaced(bare_machine, tmp_path, monkeypatch):
    script(tmp_path / "path" / "nsys", "")
    monkeypatch.setenv("TRACEOVERLAP_NSYS", str(tmp_path / "gone"))
    with pytest.raises(TraceOverlapError, match=r"TRACEOVERLAP_NSYS names .*gone, which is not a program"):
        find_nsys()


def test_without_nsys_a_report_gets_both_ways_out(bare_machine, convert):
    with pytest.raises(TraceOverlapError, match=r"a\.nsys-rep needs nsys.*Install Nsight Systems.*nsys export"):
        convert("a.nsys-rep", REPORT, None)


@pytest.mark.parametrize(("name", "content"), [("a.nsys-rep", REPORT), ("-a b.qdrep", REPORT), ("a.qdstrm", STREAM)])
def test_the_export_lands_in_the_given_folder_and_nothing_beside_the_report(tmp_path, convert, name, content):
    export = convert(name, content, fake_nsys(tmp_path))
    assert (export.parent, export.read_bytes()) == (tmp_path / "scratch", b"exported")
    assert [(file.name, file.read_bytes()) for file in (tmp_path / "user").iterdir()] == [(name, content)]


def test_the_export_keeps_python_frames(tmp_path, convert):
    nsys = fake_nsys(tmp_path)
    convert("a.nsys-rep", REPORT, nsys)
    assert calls_of(nsys)[0][-3:-1] == ["--include-json", "true"]


def test_a_raw_stream_is_imported_first_whatever_its_name(tmp_path, convert):
    nsys = fake_nsys(tmp_path)
    convert("a.nsys-rep", STREAM, nsys)
    assert calls_of(nsys)[0][-1] == str(tmp_path / "scratch" / "imported.nsys-rep")


def test_an_nsys_older_than_the_report_says_so_and_leaves_no_empty_export(tmp_path, convert):
    with pytest.raises(TraceOverlapError, match=r"newer Nsight Systems than this nsys \(2024\.2\.1\).*Install a newer"):
        convert("a.nsys-rep", REPORT, fake_nsys(tmp_path, export_error=TOO_NEW))
    assert not list((tmp_path / "scratch").iterdir())


def test_a_stream_of_another_version_names_both_versions(tmp_path, convert):
    nsys = fake_nsys(tmp_path, importer_error="Qdstrm version is not supported")
    with pytest.raises(TraceOverlapError, match=r"recorded by Nsight Systems 2023\.4\.1, and this nsys is 2024\.2\.1"):
        convert("a.qdstrm", STREAM.replace(b"2024.2", b"2023.4"), nsys)


def test_a_missing_importer_library_names_the_package(tmp_path, convert):
    failure = "QdstrmImporter: error while loading shared libraries: libdw.so.1: cannot open shared object file"
    with pytest.raises(TraceOverlapError, match=r"libdw\.so\.1 is missing.*apt install libdw1"):
        convert("a.qdstrm", STREAM, fake_nsys(tmp_path, importer_error=failure))


def test_an_nsys_without_an_importer_says_so(bare_machine, tmp_path, convert):
    with pytest.raises(TraceOverlapError, match="has no QdstrmImporter"):
        convert("a.qdstrm", STREAM, fake_nsys(tmp_path, importer=False))


def test_an_nsys_for_another_machine_says_so(tmp_path, convert):
    nsys = script(tmp_path / "nsys", "")
    nsys.write_bytes(b"\0not a program")
    with pytest.raises(TraceOverlapError, match=r"Cannot start .*built for this machine"):
        convert("a.nsys-rep", REPORT, nsys)


def test_a_report_with_values_that_nsys_does_not_know_is_too_new_and_no_dump_is_shown(tmp_path, convert):
    dump = '[libprotobuf ERROR message_lite.cc:133] Can\'t parse message of type "SessionState" because it is '
    with pytest.raises(TraceOverlapError, match="recorded by a newer Nsight Systems") as refused:
        convert("run.nsys-rep", REPORT, fake_nsys(tmp_path / "a", export_error=f"{dump}missing required fields: Type"))
    with pytest.raises(TraceOverlapError, match="cannot export") as damaged:
        convert("run.nsys-rep", REPORT, fake_nsys(tmp_path / "b", export_error=f"Bad stream\n{dump}cut"))
    assert "protobuf" not in f"{refused.value}{damaged.value}"


def test_a_report_is_converted_once_for_all_commands_and_again_when_it_changes(tmp_path, monkeypatch, capsys):
    nsys, report = fake_nsys(tmp_path / "tool", export=samples.path("pageable-faulty")), tmp_path / "run.nsys-rep"
    monkeypatch.setenv("TRACEOVERLAP_NSYS", str(nsys))

    def conversions_after(*words):
        assert run(capsys, words[0], report, *words[1:])[0] == 0
        return [call[0] for call in calls_of(nsys)].count("export")

    report.write_bytes(REPORT)
    commands = [["analyze"], ["whatif", "--fix", "pin", "--nvtx", "run"], ["scrub", tmp_path / "copy.sqlite"]]
    assert [conversions_after(*words) for words in commands] == [1, 1, 1]
    assert conversions_after("analyze", "--no-cache") == 2
    report.write_bytes(REPORT + b"more")
    assert conversions_after("analyze") == 3
