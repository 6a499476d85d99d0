"""Odd and damaged files give the right trace, or one message with the true cause."""

import _thread
import gzip
import lzma
import os
import shutil
import sqlite3
import tempfile
import threading
from contextlib import closing
from types import SimpleNamespace

import pyarrow as pa
import pytest
from exports import CALLS, COPIES, KERNELS, Export, check_sane, content, counts, edit, pipeline, rows

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Selection
from traceoverlap.readers import limits
from traceoverlap.readers.nsys import database
from traceoverlap.readers.read import read_trace

PACKERS = {"xz": lzma.compress, "gz": gzip.compress, "zst": lambda data: pa.compress(data, "zstd", asbytes=True)}


@pytest.fixture
def path(tmp_path):
    return pipeline().write(tmp_path / "report.sqlite")


@pytest.fixture
def sound(path):
    return read_trace(path)


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """No test may leave a temporary file behind."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def refused(path, cause):
    with pytest.raises(TraceOverlapError, match=cause) as caught:
        read_trace(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("name", ["a b.sqlite", "50%25.db", "été 日本.qdrep", "x#y.sqlite.xz", "it's", "a?mode=rw&b"])
def test_any_file_name_will_do(path, sound, name):
    if os.name == "nt" and "?" in name:
        pytest.skip("Windows has no such names")
    assert read_trace(str(path.rename(path.with_name(name)))) == sound


@pytest.mark.parametrize("journal", ["DELETE", "WAL", "PERSIST"])
def test_reading_changes_and_creates_nothing(path, sound, journal):
    edit(path, f"PRAGMA journal_mode = {journal}; CREATE TABLE more (a)")
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    assert read_trace(path) == sound
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before
    path.chmod(0o444)
    path.parent.chmod(0o555)
    try:
        assert read_trace(path) == sound
    finally:
        path.parent.chmod(0o755)


@pytest.mark.parametrize("pack", PACKERS.values(), ids=PACKERS)
def test_compression_is_recognised_by_content(path, sound, pack):
    data, stages = path.read_bytes(), []
    path.write_bytes(pack(data[:5000]) + pack(data[5000:]))  # as parallel compressors write it
    assert read_trace(path, progress=stages.append) == sound
    assert stages[0] == "Unpacking: 100%"
    path.write_bytes(pack(data)[:-30])
    refused(path, "truncated or damaged")
    path.write_bytes(pack(b"some text"))
    refused(path, "once unpacked, is neither")
    path.write_bytes(pack(pack(data)))
    refused(path, "still compressed")
    path.write_bytes(pack(b""))
    refused(path, "is empty")


def test_unpacking_has_limits(path, monkeypatch):
    path.write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=limits.DISK_RESERVE + 2000))
    refused(path, r"more than the 2\.00 kB free.*TMPDIR")
    monkeypatch.setattr(limits, "LARGEST_UNPACKED", 1000)
    refused(path, r"more than the limit of 1\.00 kB.*choose a window")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("report.bin", b"NVIDIA Tegra Profiler Report 1"),
        ("report.xz", lzma.compress(b"NVIDIA Tegra Profiler Report 1")),
        ("report.qdstrm", b"\1\2\3"),
        ("report.qdstrm.gz", gzip.compress(b"\1\2\3")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_report_is_exported_first(path, sound, name, data):
    given = []

    def export_report(report, folder):
        given.append((report.suffix == ".qdstrm", report.read_bytes()[:3]))
        return pipeline().write(folder / "export.sqlite")

    path.with_name(name).write_bytes(data)
    assert read_trace(path.with_name(name), convert=export_report) == sound
    assert given == [(True, b"\1\2\3") if "qdstrm" in name else (False, b"NVI")]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:10], "truncated within its first bytes"),
        (lambda data: data[:60], "truncated: it has only 60 bytes"),
        (lambda data: data[:-100], r"truncated: it has [\d,]+ of"),
        (lambda data: data + data, "still being written"),
        (lambda data: bytes(4096) + data[4096:], "blank at its start"),
        (lambda data: data[:100] + b"\xff" * 3996 + data[4096:], "is damaged"),
        (lambda data: data[:4096] + bytes(len(data) - 4096), "is damaged"),
        (lambda data: b"hello", "neither a SQLite export nor a report"),
        (lambda data: b'{"traceEvents": []}', "without any events"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_damaged_bytes(path, change, cause):
    path.write_bytes(change(path.read_bytes()))
    refused(path, cause)


def test_what_is_no_file(tmp_path):
    refused(tmp_path / "missing.sqlite", "does not exist")
    refused(tmp_path, "is a folder")
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        refused(tmp_path / "pipe", "is a pipe")


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE a (b); DROP TABLE a", "without tables"),
        ("CREATE TABLE customers (name)", "not an export of Nsight Systems"),
        (f"CREATE TABLE StringTable (a); CREATE TABLE {COPIES} (a)", "written by nvprof"),
        ("CREATE TABLE StringIds (id, value); CREATE TABLE ProcessStreams (a)", "failed export"),
        (f"CREATE TABLE StringIds (id, value); CREATE TABLE {KERNELS} (start)", "no CUDA activity"),
    ],
)
def test_other_databases(tmp_path, script, cause):
    refused(edit(tmp_path / "other.sqlite", script), cause)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"DROP TABLE {KERNELS}; DELETE FROM {COPIES}", "API calls but no kernels"),
        ("DROP TABLE StringIds", "lacks the names of its API calls"),
        (f"ALTER TABLE {COPIES} DROP COLUMN copyKind", "no column 'copyKind'"),
        (f"ALTER TABLE {CALLS} RENAME start TO began", "no column 'start'"),
        (f"UPDATE {KERNELS} SET end = NULL; UPDATE {COPIES} SET deviceId = 'x'", "none of its GPU operations"),
        (
            f"DROP TABLE {KERNELS}; DROP TABLE {COPIES}; CREATE VIEW {KERNELS} AS "
            "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start + 1 FROM n) SELECT * FROM n",
            "API calls but no kernels",
        ),
    ],
)
def test_exports_that_lack_too_much(path, script, cause):
    refused(edit(path, script), cause)


@pytest.mark.parametrize("journal", ["DELETE", "WAL", "OFF"])
def test_an_export_that_is_still_being_written(path, journal):
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.executescript(f"PRAGMA journal_mode = {journal}; UPDATE {KERNELS} SET gridX = 1")
        writer.executescript(f"BEGIN EXCLUSIVE; DELETE FROM {KERNELS}")
        refused(path, "still being written")


def test_a_file_that_changes_while_it_is_read(path):
    def append(_):
        with path.open("ab") as file:
            file.write(b"more")

    with pytest.raises(TraceOverlapError, match="changed while it was read"):
        read_trace(path, progress=append)


def test_an_interrupt_stops_the_threads_and_removes_the_unpacked_copy(path, monkeypatch):
    monkeypatch.setattr(database, "PIECE_ROWS", 2)
    path.write_bytes(gzip.compress(path.read_bytes()))
    before = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        read_trace(path, progress=lambda stage: stage.startswith("Reading") and _thread.interrupt_main())
    assert threading.active_count() == before


def test_an_interrupt_stops_a_long_query(path):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    with pytest.raises(KeyboardInterrupt), database.opened_database(path, "report") as db:
        threading.Timer(0.05, _thread.interrupt_main).start()
        db.query(endless)


def rebuilt(table, columns, ending=""):
    return (
        f"ALTER TABLE {table} RENAME TO old; CREATE TABLE {table} ({columns}) {ending}; "
        f"INSERT INTO {table} SELECT * FROM old ORDER BY start DESC"
    )


CALL_COLUMNS = "start {0}, end {0}, correlationId {0}, globalTid {0}, nameId {0}, returnValue {0}"


@pytest.mark.parametrize("selection", [Selection(), Selection(start_ns=900, end_ns=2500)])
@pytest.mark.parametrize(
    "script",
    [
        rebuilt(CALLS, CALL_COLUMNS.format("INTEGER")),
        rebuilt(CALLS, CALL_COLUMNS.format("TEXT")),
        rebuilt(CALLS, CALL_COLUMNS.format("REAL")),
        rebuilt(CALLS, CALL_COLUMNS.format("").upper()),
        rebuilt(CALLS, CALL_COLUMNS.format("INTEGER") + ", PRIMARY KEY (start)", "WITHOUT ROWID"),
        f"UPDATE {KERNELS} SET rowid = (rowid - 2) * 4000000000000000000",
        f'ALTER TABLE {KERNELS} ADD "new; --" TEXT DEFAULT "x"; CREATE TABLE "odd""name" (a)',
        f"ALTER TABLE {CALLS} DROP COLUMN returnValue",
        f"UPDATE {CALLS} SET returnValue = NULL WHERE rowid < 9",
        "INSERT INTO StringIds VALUES (900, CAST(x'fffe' AS TEXT))",
    ],
)
def test_layouts_that_change_nothing(path, monkeypatch, script, selection):
    sound = read_trace(path, selection)
    monkeypatch.setattr(database, "PIECE_ROWS", 4)
    assert read_trace(edit(path, script), selection) == sound


def test_duplicated_rows_are_dropped_and_counted(path, sound):
    tables = (CALLS, KERNELS, COPIES, "NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_CUDA_EVENT")
    trace = read_trace(edit(path, "".join(f"INSERT INTO {table} SELECT * FROM {table};" for table in tables)))
    assert content(trace) == content(sound)
    assert counts(trace) == {"duplicate_rows": 18 + 3 + 6 + 3 + 3}


@pytest.mark.parametrize("selection", [Selection(), Selection(nvtx="step")])
@pytest.mark.parametrize(
    "change",
    ["start = NULL", "start = 'soon'", "end = x'00'", "end = 1e300", "end = 1 << 62", "end = 1 << 60", "end = 0"],
)
def test_an_operation_with_an_unusable_time_is_dropped_with_a_warning(path, change, selection):
    trace = read_trace(edit(path, f"UPDATE {KERNELS} SET {change} WHERE rowid = 1"), selection)
    check_sane(trace)
    assert (trace.ops.num_rows, counts(trace)["unusable_ops"]) == (8, 1)
    assert trace.end_ns <= 3900
    assert "damaged values in 1 row" in trace.warnings[0]


@pytest.mark.parametrize(
    ("table", "change", "counted"),
    [
        (CALLS, "end = start - 5", {"reversed_calls": 1}),
        (CALLS, "start = -(1 << 60)", {"unusable_calls": 1, "ops_without_call": 1}),
        (CALLS, "globalTid = NULL", {"unusable_calls": 1, "ops_without_call": 1}),
        (CALLS, "nameId = 999", {"missing_names": 1}),
        (KERNELS, "shortName = NULL", {"missing_names": 1}),
        (KERNELS, "gridX = 1 << 62, gridY = 1 << 62", {}),
        (KERNELS, "streamId = NULL", {"missing_values": 1, "unknown_streams": 1}),
        (KERNELS, "deviceId = 1 << 40", {"unusable_ops": 1, "calls_without_op": 1}),
        (KERNELS, "correlationId = correlationId + (1 << 32)", {"ops_without_call": 1, "calls_without_op": 1}),
        (KERNELS, "start = 1050", {"ops_before_call": 1}),
        (COPIES, "bytes = -1", {"missing_values": 1}),
        (COPIES, "srcKind = 99", {"unknown_memory_kinds": 1}),
        (COPIES, "copyKind = 99", {"unknown_copy_kinds": 1}),
        ("NVTX_EVENTS", "end = start - 1", {"unusable_ranges": 1}),
    ],
)
def test_each_repair_is_counted(path, table, change, counted):
    trace = read_trace(edit(path, f"UPDATE {table} SET {change} WHERE rowid = 1"))
    check_sane(trace)
    assert counts(trace) == counted
    assert (trace.start_ns >= 1000, trace.end_ns) == (True, 3800)


def test_a_missing_table_is_not_mistaken_for_an_idle_engine(path):
    trace = read_trace(edit(path, f"DROP TABLE {COPIES}"))
    assert rows(trace.ops, "kind") == [OpKind.KERNEL] * 3
    assert "no GPU work for" in trace.warnings[0]


def test_times_since_the_epoch_are_read_exactly(tmp_path):
    export, epoch = Export(), 1_790_000_000_000_000_001
    export.launch(epoch, epoch + 100, epoch + 203)
    trace = read_trace(export.write(tmp_path / "report.sqlite"))
    assert (trace.start_ns, trace.end_ns) == (epoch, epoch + 203)


def test_names_may_hold_anything(path):
    edit(
        path,
        "UPDATE StringIds SET value = CAST(x'6bff1b5b324a' AS TEXT) WHERE value = 'work';"
        "UPDATE NVTX_EVENTS SET text = CAST(x'72c3' AS TEXT) WHERE rowid = 1;"
        "UPDATE NVTX_EVENTS SET text = hex(zeroblob(100000)) WHERE rowid = 2;"
        "UPDATE NVTX_EVENTS SET text = 'it''s' || char(27) WHERE rowid = 3",
    )
    trace = read_trace(path)
    assert rows(trace.ops, "name")[1] == "k\ufffd\x1b[2J"
    assert rows(trace.ranges, "name") == ["r\ufffd", "0" * limits.LONGEST_TEXT, "it's\x1b"]
    assert read_trace(path, Selection(nvtx="it's\x1b")).start_ns == 3000
    with pytest.raises(TraceOverlapError, match=r"'it's\\x1b'"):
        read_trace(path, Selection(nvtx="other"))
