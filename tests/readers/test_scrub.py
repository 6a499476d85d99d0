"""A scrubbed copy gives the same trace and holds nothing private."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from exports import CALLS, KERNELS, PID, content, edit, global_id, pipeline, rows
from loops import Program
from runs import run

import traceoverlap
from traceoverlap.cli import main
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Selection
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub


@pytest.fixture
def source(tmp_path):
    """An export with SECRET wherever private data can be, and MINE in the program's own names."""
    export = pipeline()
    export.string("TOKEN=SECRET")
    export.launch(3860, 3900, 4000, name="MINE_kernel", demangledName=export.string("MINE::MINE_kernel()"))
    export.launch(3880, 4000, 4100, name="NcclKernel_MINE")
    export.call("cudaGetDevice", 3895, 3899, callchainId=1)
    symbol, module = export.string("MINE_main (/home/SECRET/a.cu:1)"), export.string("/home/SECRET/app")
    export.row("CUDA_CALLCHAINS", id=1, stackDepth=0, symbol=symbol, module=module)
    export.range("MINE_run", 1500, 4000, registered=True)
    export.range("SECRET mark", 2000, None, kind=34)
    export.row("NVTX_EVENTS", start=2000, end=2100, eventType=59, globalTid=1, text="step", jsonText="SECRET")
    loading = export.string("dlopen(libSECRET.so)")
    export.row("PROFILER_OVERHEAD", start=1000, end=1100, globalTid=global_id(PID, 1), nameId=loading)
    export.row("TARGET_INFO_SYSTEM_ENV", name="DeviceEnvironment", value="WSL_DISTRO_NAME=SECRET")
    export.row("TARGET_INFO_SYSTEM_ENV", name="Hostname", value="SECRET")
    export.row("META_DATA_CAPTURE", name="PROCESS_0:COMMAND", value="SECRET")
    export.row("META_DATA_EXPORT", name="EXPORT_USER", value="SECRET")
    export.row("META_DATA_EXPORT", name="EXPORT_PRODUCT_VERSION", value="2025.3.1")
    export.row("META_DATA_EXPORT", name="EXPORT_SCHEMA_VERSION", value="3.SECRET")
    export.row("DIAGNOSTIC_EVENT", severity=2, text="Not all CUDA events might have been collected in /SECRET")
    export.row("SECRET_TABLE", value="SECRET")
    export.gpu(1, "Other GPU", uuid="SECRET")
    script = (
        f"ALTER TABLE {KERNELS} ADD SECRET_column; UPDATE {KERNELS} SET registersPerThread = 'SECRET' WHERE rowid=1"
    )
    return edit(export.write(tmp_path / "SECRET.sqlite"), script)


def without_folders(trace):
    lines = [row | {"file": row["file"].rpartition("/")[2]} for row in trace.lines.to_pylist()]
    return replace(trace, lines=trace.lines.from_pylist(lines, trace.lines.schema))


@pytest.mark.parametrize("name", ["out.sqlite", "o?#%.sqlite.xz", "out.gz", "out.zst"])
def test_the_copy_gives_the_same_trace(source, name):
    target = source.with_name(name)
    scrub(source, target)
    assert target.read_bytes().startswith(b"SQLite") == (name == "out.sqlite")
    for selection in (Selection(), Selection(nvtx="MINE_run"), Selection(start_ns=2050, device=0)):
        assert read_trace(target, selection) == without_folders(read_trace(source, selection))
    assert read_trace(target).platform == "wsl"
    assert sorted(source.parent.iterdir()) == sorted([source, target])


@pytest.mark.parametrize("rename", [False, True])
def test_no_secret_is_in_the_bytes(source, rename):
    target = source.with_name("out.sqlite")
    scrub(source, target, rename=rename)
    data = target.read_bytes()
    assert b"SECRET" not in data
    assert b"PATH=" not in data
    assert (b"MINE" in data) != rename
    assert b"2025.3.1" in data


def test_a_call_whose_name_is_no_function_leaks_nothing(source):
    edit(source, f"UPDATE {CALLS} SET nameId = (SELECT id FROM StringIds WHERE value = 'TOKEN=SECRET') WHERE rowid = 1")
    scrub(source, source.with_name("out.sqlite"))
    assert b"SECRET" not in source.with_name("out.sqlite").read_bytes()


def test_renaming_is_consistent_and_changes_only_names(source):
    target = source.with_name("out.sqlite")
    scrub(source, target, rename=True)
    before, after = read_trace(source, Selection(nvtx="MINE_run")), read_trace(target, Selection(nvtx="range_2"))
    assert set(zip(rows(before.ops, "name"), rows(after.ops, "name"), strict=True)) == {
        ("upload", "upload"),
        ("download", "download"),
        ("work", "kernel_1"),
        ("MINE_kernel", "kernel_2"),
        ("NcclKernel_MINE", "nccl_kernel_3"),
    }
    assert rows(after.stacks, "frames") == [["function_1"]]
    assert after.ops.drop_columns(["name", "full_name"]) == before.ops.drop_columns(["name", "full_name"])
    assert after.ranges.drop_columns("name") == before.ranges.drop_columns("name")
    assert rows(after.lines, "function") == ["function_1"]
    named = ("ops", "ranges", "stacks", "lines")
    assert all(content(after)[key] == value for key, value in content(before).items() if key not in named)


def test_scrubbing_twice_changes_nothing(source):
    once, twice = source.with_name("once.sqlite"), source.with_name("twice.sqlite")
    scrub(source, once)
    scrub(once, twice)
    with closing(sqlite3.connect(once)) as first, closing(sqlite3.connect(twice)) as second:
        assert list(first.iterdump()) == list(second.iterdump())


def test_invalid_utf8_in_names_survives(source):
    edit(source, "UPDATE NVTX_EVENTS SET text = CAST(x'72ff' AS TEXT) WHERE rowid = 1")
    scrub(source, source.with_name("out.sqlite"))
    assert read_trace(source.with_name("out.sqlite")) == without_folders(read_trace(source))


def test_nothing_is_overwritten_or_left_behind(source):
    target = source.with_name("out.sqlite")
    target.write_text("mine")
    with pytest.raises(TraceOverlapError, match="--force"):
        scrub(source, target)
    with pytest.raises(TraceOverlapError, match="is an input"):
        scrub(source, source, force=True)
    source.write_bytes(source.read_bytes()[:5000])
    with pytest.raises(TraceOverlapError, match="truncated"):
        scrub(source, target, force=True)
    assert target.read_text() == "mine"
    assert len(list(source.parent.iterdir())) == 2


def test_the_command(source, capsys):
    target = source.with_name("out.sqlite")
    assert main(["scrub", str(source), str(target)]) == 0
    assert "keeps the names" in capsys.readouterr().out
    assert main(["scrub", str(source), str(target), "--rename"]) == 2
    assert main(["scrub", str(source), str(target), "--rename", "--force"]) == 0
    assert b"MINE" not in target.read_bytes()


def test_renaming_keeps_the_steps_and_their_figures(tmp_path):
    program = Program(tmp_path)
    program.set_up()
    for name in ("load", "tune", "plan", "cuDNN:init", "cuDNN:init", "cuDNN:init"):
        program.export.range(name, program.host * 1_000, (program.host + 50_000) * 1_000)
        program.launch("fill"), program.work(50_000)
    expected = program.train(8, label="step {}").analyze()
    scrub(program.path, tmp_path / "copy.sqlite", rename=True)
    found = traceoverlap.analyze(tmp_path / "copy.sqlite")
    assert (expected.steady.step_name, found.steady.step_name) == ("step", "range_5")
    assert [replace(one, name="step") for one in found.repeats] == list(expected.repeats)
    assert found.steady.step_ns == expected.steady.step_ns


def test_the_report_shows_the_exporters_version_also_for_a_scrubbed_copy(capsys):
    path = traceoverlap.samples.path("pageable-faulty")
    assert traceoverlap.analyze(path).recorded_with.version.startswith("2025.3.")
    assert "with Nsight Systems; exported by version 2025.3." in run(capsys, "analyze", path, "-v")[1]
