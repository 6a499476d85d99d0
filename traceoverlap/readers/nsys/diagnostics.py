"""What an export says about itself: whether it is usable, where it was recorded, and what went wrong there."""

import re
from collections import defaultdict
from collections.abc import Iterable

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Platform
from traceoverlap.readers.counters import Tally, counter_warnings
from traceoverlap.readers.nsys.calls import CALLS
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.ops import OP_TABLES

ENVIRONMENT = "TARGET_INFO_SYSTEM_ENV"
CUDA_VERSION = "CudaDriverVersion"
EXPORTER_VERSION = "EXPORT_PRODUCT_VERSION"
DIAGNOSTICS = "DIAGNOSTIC_EVENT"
_FAILED_EXPORT_TABLES = {"stringids", "analysis_file", "processstreams"}
_NO_MIGRATIONS = "Unified Memory cannot be traced"
_MAYBE_LOST = "Not all CUDA events might have been collected"  # nsys says so whenever a capture is stopped early
_SOME = 0.01  # of the operations


# The profiler's own text can hold paths, so a phrase of it selects a message of ours.
KNOWN_DIAGNOSTICS = {
    _MAYBE_LOST: "The profiler may have lost CUDA events, so the GPU can look "
    "idle where it was not. Let the program synchronise and exit normally, or call cudaProfilerStop, and record again.",
    "is not supported by this build of Nsight Systems": "The CUDA driver is newer than the Nsight Systems that "
    "recorded this trace, so events can be missing. If the result looks wrong, record with a newer Nsight Systems.",
    _NO_MIGRATIONS: "The program uses managed memory, which the profiler cannot trace on this system, so migrations "
    "are hidden in kernel time. Record on native Linux to see them.",
}


def platform(db: Database) -> Platform:
    """Where the trace was recorded."""
    if db.has(ENVIRONMENT, "name", "value"):
        rules: dict[Platform, str] = {
            "windows": "name = 'SoftwarePlatform' AND value LIKE 'Windows%'",
            "wsl": "name = 'SoftwareReleaseVersion' AND (value LIKE '%microsoft%' OR value LIKE '%WSL%') "
            "OR name = 'DeviceEnvironment' AND instr(value, 'WSL_DISTRO_NAME')",
        }
        for name, rule in rules.items():
            if db.query(f"SELECT 1 FROM {ENVIRONMENT} WHERE {rule} LIMIT 1"):
                return name
    return "linux"


def cuda_version(db: Database) -> tuple[int, int] | None:
    """The newest CUDA that the driver supports. An export writes 12.4 as 12040."""
    if not db.has(ENVIRONMENT, "name", "value"):
        return None
    named = f"SELECT CAST(value AS INTEGER) AS number FROM {ENVIRONMENT} WHERE name = '{CUDA_VERSION}'"
    rows = db.query(f"SELECT number FROM ({named}) WHERE number BETWEEN 1000 AND 99999 LIMIT 1")
    return (rows[0][0] // 1000, rows[0][0] % 1000 // 10) if rows else None


def versions(db: Database) -> dict[str, str]:
    """Those of the exporter and of its tables, as far as the export has them."""
    rows = [
        row for table in ("META_DATA_EXPORT", "EXPORT_META_DATA") for row in db.records(table, texts=["name", "value"])
    ]
    wanted = (EXPORTER_VERSION, "EXPORT_SCHEMA_VERSION")
    return {name: value for name, value in rows if name in wanted and re.fullmatch(r"[\d.]{1,40}", value)}


def diagnostics(db: Database) -> list[str]:
    """Which of the known phrases the profiler reported."""
    if not db.has(DIAGNOSTICS, "text"):
        return []
    sql = f"SELECT 1 FROM {DIAGNOSTICS} WHERE instr(text, ?) LIMIT 1"
    return [phrase for phrase in KNOWN_DIAGNOSTICS if db.query(sql, [phrase])]


def _allocates_managed_memory(db: Database) -> bool:
    if not db.has(CALLS, "nameId") or not db.has("StringIds", "id", "value"):
        return False
    names = "SELECT id FROM StringIds WHERE value GLOB 'cudaMallocManaged*' OR value GLOB 'cuMemAllocManaged*'"
    return bool(db.query(f"{names} LIMIT 1") and db.query(f"SELECT 1 FROM {CALLS} WHERE nameId IN ({names}) LIMIT 1"))


def check_export(db: Database) -> None:
    """Refuse a database that is no export of Nsight Systems, or that holds no GPU work."""
    if db.has("StringTable") and not db.has("StringIds"):
        raise TraceOverlapError(
            f"{db.name} was written by nvprof or the Visual Profiler, not by Nsight Systems. "
            "Record the program again with 'traceoverlap record -- COMMAND' or 'nsys profile'."
        )
    if not db.tables:
        raise TraceOverlapError(
            f"{db.name} is a SQLite database without tables: the export failed or has only just begun. "
            "Let it finish, or export again with 'nsys export --type sqlite REPORT'."
        )
    if not db.has("StringIds") and not any(map(db.has, (CALLS, *OP_TABLES))):
        raise TraceOverlapError(
            f"{db.name} is a SQLite database, but not an export of Nsight Systems. "
            "Make one with 'nsys export --type sqlite REPORT'."
        )
    if db.tables <= _FAILED_EXPORT_TABLES:
        raise TraceOverlapError(
            f"{db.name} is what a failed export leaves behind: it holds no events at all. That happens when nsys is "
            "older than the report. Export again with the release that recorded it, or a newer one."
        )
    if any(map(db.count, OP_TABLES)):
        if db.count(CALLS) and not (db.has("StringIds", "id", "value") and db.count("StringIds")):
            raise TraceOverlapError(
                f"{db.name} lacks the names of its API calls (the table StringIds), so it was trimmed or its export "
                "did not finish. Export it again with 'nsys export --type sqlite REPORT'."
            )
        return
    if not db.count(CALLS):
        raise TraceOverlapError(
            f"{db.name} holds no CUDA activity: the program did not use CUDA during the capture, or CUDA was not "
            "traced. Record with 'traceoverlap record -- COMMAND' or 'nsys profile --trace=cuda,nvtx'."
        )
    if platform(db) == "wsl":
        advice = (
            "It was recorded under WSL2, where the profiler can fail to trace the GPU without saying so. "
            "Update the Windows driver and Nsight Systems, or record on native Linux."
        )
    else:
        advice = (
            "Either the program gave the GPU no work, or the profiler could not trace it. Check that the program "
            "synchronises before it exits and that Nsight Systems is as new as the driver, and record again."
        )
    raise TraceOverlapError(f"{db.name} has CUDA API calls but no kernels or copies on the GPU. {advice}")


def warnings(
    db: Database, tally: Tally, gpus: Gpus, used: Iterable[tuple[int, int]], ops: int, missing: list[str]
) -> tuple[str, ...]:
    """What to know before trusting the result, given the pairs of process and device, and the calls without work."""
    phrases = diagnostics(db)
    rows_are_missing = tally["calls_without_op"] + tally["ops_without_call"] > _SOME * ops
    harmless = (_NO_MIGRATIONS,) if rows_are_missing else (_NO_MIGRATIONS, _MAYBE_LOST)
    found = [KNOWN_DIAGNOSTICS[phrase] for phrase in phrases if phrase not in harmless]
    if (_NO_MIGRATIONS in phrases or platform(db) == "windows") and _allocates_managed_memory(db):
        found.append(KNOWN_DIAGNOSTICS[_NO_MIGRATIONS])
    again = "Export the report again with 'nsys export --type sqlite REPORT'."
    found += counter_warnings(tally, ops, missing, "export", again)
    physical = defaultdict(set)
    for process, device in used:
        physical[device].add(gpus.physical(process, device))
    found += [
        f"Device {device} is a different GPU in different processes, as with CUDA_VISIBLE_DEVICES, but is analysed as "
        "one. Record one report per process."
        for device in sorted(physical)
        if len(physical[device] - {None}) > 1
    ]
    return tuple(found)
