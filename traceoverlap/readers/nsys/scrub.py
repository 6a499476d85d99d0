"""The shareable copy of an export.

Nothing is copied unless it is listed here. Listed columns pass as integers only, and every text is written anew.
"""

import sqlite3
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from traceoverlap.readers.aliases import Aliases, shareable_call, shareable_gpu, shareable_overhead
from traceoverlap.readers.frames import without_folders
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.limits import LONGEST_SIGNATURE, LONGEST_TEXT
from traceoverlap.readers.nsys.additions import DECLARATION, shareable_rows
from traceoverlap.readers.nsys.annotations import NVTX, OVERHEAD_TABLES, is_range
from traceoverlap.readers.nsys.calls import CALLCHAINS, CALLS, not_the_profilers
from traceoverlap.readers.nsys.database import Database, as_integer, decode, opened_database
from traceoverlap.readers.nsys.devices import GPU_COLUMNS
from traceoverlap.readers.nsys.diagnostics import (
    CUDA_VERSION,
    DIAGNOSTICS,
    ENVIRONMENT,
    check_export,
    cuda_version,
    diagnostics,
    platform,
    versions,
)
from traceoverlap.readers.nsys.no_frames import refusal_to_sample
from traceoverlap.readers.nsys.ops import COPIES, GRAPHS, KERNELS, MEMSETS, kernel_name_id
from traceoverlap.readers.nsys.scrub_frames import FrameCopy
from traceoverlap.readers.nsys.syncs import RECORDS, WAITS
from traceoverlap.readers.sqlite_file import file_uri

_PLACE = "deviceId contextId streamId correlationId globalPid"
NUMBERS = {
    KERNELS: f"start end {_PLACE} gridX gridY gridZ blockX blockY blockZ registersPerThread staticSharedMemory "
    "dynamicSharedMemory graphNodeId",
    GRAPHS: f"start end {_PLACE} graphId graphExecId",
    COPIES: f"start end {_PLACE} bytes copyKind srcKind dstKind srcDeviceId dstDeviceId migrationCause graphNodeId",
    MEMSETS: f"start end {_PLACE} bytes memKind graphNodeId",
    CALLS: "start end eventClass globalTid correlationId returnValue callchainId",
    WAITS: f"start end {_PLACE} syncType eventId eventSyncId",
    RECORDS: f"{_PLACE} eventId eventSyncId",
    NVTX: "start end eventType globalTid",
    **dict.fromkeys(OVERHEAD_TABLES, "start end globalTid"),
    CALLCHAINS: "id stackDepth",
    "ANALYSIS_DETAILS": "duration",
    "TARGET_INFO_GPU": "id deviceId cuDevice isDiscrete " + " ".join(new for new, _ in GPU_COLUMNS.values()),
    "TARGET_INFO_CUDA_GPU": "deviceId " + " ".join(old for _, old in GPU_COLUMNS.values()),
    "TARGET_INFO_CUDA_DEVICE": "gpuId cudaId pid",
    "TARGET_INFO_CUDA_NULL_STREAM": "streamId processId deviceId contextId",
    "TARGET_INFO_CUDA_CONTEXT_INFO": "nullStreamId processId deviceId contextId",
    "TARGET_INFO_CUDA_STREAM": "streamId processId contextId priority flag",
}
_PLATFORM_ROWS = {
    "linux": [],
    "windows": [("SoftwarePlatform", "Windows")],
    "wsl": [("SoftwareReleaseVersion", "microsoft-standard-WSL2")],
}
_WRITE_ERRORS = ("SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC")


def _environment_rows(db: Database) -> list[tuple[str, str]]:
    """What the advice needs to know of the machine."""
    version = cuda_version(db)
    driver = [(CUDA_VERSION, str(1000 * version[0] + 10 * version[1]))] if version else []
    return [*_PLATFORM_ROWS[platform(db)], *driver]


def copy_export(plain: Path, name: str, target: Path, aliases: Aliases) -> None:
    with opened_database(plain, name) as db:
        check_export(db)
        _Copy(db, aliases).write(target)


class _Copy:
    """Rows go from one database to the other inside SQLite. Only the distinct names pass through Python."""

    def __init__(self, db: Database, aliases: Aliases) -> None:
        self.db, self.aliases = db, aliases
        self.strings: dict[str, int] = {}
        self._lookups = count()
        self.frames = FrameCopy(db, self._string_id, aliases)

    def write(self, path: Path) -> None:
        connection = self.db.connection
        try:
            connection.execute("ATTACH ? AS copy", [f"{file_uri(path)}?mode=rwc"])
            connection.executescript("PRAGMA copy.journal_mode = OFF; PRAGMA temp_store = MEMORY")
            for table in filter(self.db.count, NUMBERS):
                self._copy_table(table)
            self.frames.write_python_marks()
            self._write_texts()
            connection.commit()
            connection.execute("DETACH copy")
        except sqlite3.OperationalError as error:
            if getattr(error, "sqlite_errorname", "").startswith(_WRITE_ERRORS):
                raise OSError(str(error)) from error
            raise

    def _looked_up(self, table: str, where: str, string_id: str, change: Callable[[str], str | int | None]) -> str:
        """SQL for what `change` makes of a row's name, which is in its `text` column or else behind `string_id`."""
        db = self.db
        text, string = db.text(table, "text"), f"ifnull({as_integer(string_id)}, -1)"
        first = f"min({db.number(table, 'start')}), 2, 1"
        pairs = db.query(
            f"SELECT CAST({text} AS BLOB), {string}, {text} FROM {table} WHERE {where} GROUP BY 1, 2 ORDER BY {first}"
        )
        strings = db.strings((pair[1] for pair in pairs), LONGEST_SIGNATURE if table == KERNELS else LONGEST_TEXT)
        lookup = f"temp.names_{next(self._lookups)}"
        db.query(f"CREATE TABLE {lookup} (old_text, old_id, new, PRIMARY KEY (old_text, old_id)) WITHOUT ROWID")
        changed = [(raw, number, change(name or strings.get(number, ""))) for raw, number, name in pairs]
        db.connection.executemany(f"INSERT INTO {lookup} VALUES (?, ?, ?)", changed)
        return f"(SELECT new FROM {lookup} WHERE old_text = CAST({text} AS BLOB) AND old_id = {string})"

    def _kernel_names(self) -> Mapping[str, str]:
        def full(name: str) -> int | None:
            return self._string_id(self.aliases.kernel(name))

        def short(name: str) -> int | None:
            return self._string_id(short_kernel_name(self.aliases.kernel(name)))

        name_id = kernel_name_id(self.db)
        return {
            "shortName INTEGER": self._looked_up(KERNELS, "1", name_id, short),
            "demangledName INTEGER": self._looked_up(KERNELS, "1", name_id, full),
        }

    def _name_columns(self, table: str, where: str) -> Mapping[str, str]:
        """The declaration of a table's column of names, and SQL for its values."""
        if table in ("TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU"):
            self.db.connection.create_function("shareable_gpu", 1, lambda name: shareable_gpu(decode(name)))
            return {"name TEXT": f"shareable_gpu(CAST({self.db.text(table, 'name')} AS BLOB))"}
        if table == NVTX:
            text_id = self.db.number(table, "textId")
            label = self._looked_up(table, where, text_id, lambda name: self.aliases.range(name) or None)
            return {"text TEXT": label, "textId INTEGER": "NULL"}
        if table == KERNELS:
            return self._kernel_names()
        rules: dict[str, tuple[str, Callable[[str], str]]] = {
            CALLS: ("nameId", shareable_call),
            CALLCHAINS: ("symbol", lambda name: self.aliases.function(without_folders(name))),
            **dict.fromkeys(OVERHEAD_TABLES, ("nameId", shareable_overhead)),
        }
        if table not in rules or not self.db.has(table, rules[table][0]):
            return {}
        column, rule = rules[table]
        name_id = self.db.number(table, column)
        return {f"{column} INTEGER": self._looked_up(table, where, name_id, lambda name: self._string_id(rule(name)))}

    def _string_id(self, text: str) -> int | None:
        return self.strings.setdefault(text, len(self.strings)) if text else None

    def _copy_table(self, table: str) -> None:
        db = self.db
        where = not_the_profilers(db) if table == CALLS else is_range(db) if table == NVTX else "1"
        listed = [column for column in NUMBERS[table].split() if db.has(table, column)]
        columns = {f'"{column}" INTEGER': as_integer(f'"{column}"') for column in listed}
        columns |= self._name_columns(table, where)
        if table == CALLCHAINS and db.has(table, "module"):
            columns["module INTEGER"] = self.frames.module_column()
        if columns:
            db.query(f"CREATE TABLE copy.{table} ({', '.join(columns)})")
            db.query(f"INSERT INTO copy.{table} SELECT {', '.join(columns.values())} FROM main.{table} WHERE {where}")

    def _write_texts(self) -> None:
        db = self.db
        phrases = [*diagnostics(db), refusal_to_sample(db)]
        tables: dict[str, list[Any]] = {
            "StringIds (id INTEGER PRIMARY KEY, value TEXT)": [(n, text) for text, n in self.strings.items()],
            f"{ENVIRONMENT} (name TEXT, value TEXT)": _environment_rows(db),
            f"{DIAGNOSTICS} (severity INTEGER, text TEXT)": [(2, phrase) for phrase in phrases if phrase],
            "META_DATA_EXPORT (name TEXT, value TEXT)": list(versions(db).items()),
        }
        if additions := shareable_rows(db):
            tables[DECLARATION] = additions
        for declaration, rows in tables.items():
            db.query(f"CREATE TABLE copy.{declaration}")
            db.connection.executemany(f"INSERT INTO copy.{declaration.split()[0]} VALUES (?, ?)", rows)
