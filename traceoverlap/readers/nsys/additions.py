"""What `record` adds to an export: facts about the run that nsys does not keep, each a JSON object under a name."""

import json
import math
import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from traceoverlap.core.source_files import SourceFiles
from traceoverlap.core.trace import Calibration
from traceoverlap.readers.nsys.database import Database

ADDITIONS = "TRACEOVERLAP_ADDITIONS"
DIGESTS = "source-digests"  # the addition that has the digest of each source file, by its path
INSTALLED = "installed-packages"  # its keys are the paths of packages that are installed outside site-packages
CALIBRATION = "calibration"
DECLARATION = f"{ADDITIONS} (name TEXT PRIMARY KEY, value TEXT)"
# By the name of an addition, the fields that a scrubbed copy keeps if they are numbers. It keeps nothing else.
SHAREABLE: dict[str, tuple[str, ...]] = {CALIBRATION: Calibration._fields}
_MOST_ADDED_NS = 10_000_000  # no profiler adds more to a call
_LONGEST_JSON = 20_000_000  # characters


def write_addition(export: Path, name: str, value: Mapping[str, Any]) -> None:
    """Store `value` in an export that `record` has just made."""
    with closing(sqlite3.connect(export)) as connection, connection:
        connection.execute(f"CREATE TABLE IF NOT EXISTS {DECLARATION}")
        connection.execute(f"INSERT OR REPLACE INTO {ADDITIONS} VALUES (?, ?)", (name, json.dumps(value)))


def read_addition(db: Database, name: str) -> dict[str, Any]:
    """The object stored under `name`; empty if it is absent or damaged. The caller checks the types of its values."""
    if not db.has(ADDITIONS, "name", "value"):
        return {}
    text = f"substr({db.text(ADDITIONS, 'value')}, 1, {_LONGEST_JSON})"
    rows = db.query(f"SELECT {text} FROM {ADDITIONS} WHERE name = ? LIMIT 1", [name])
    try:
        value = json.loads(rows[0][0]) if rows else {}
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def source_files(db: Database) -> SourceFiles:
    return SourceFiles({file: text for file, text in read_addition(db, DIGESTS).items() if isinstance(text, str)})


def _is_number(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))


def calibration(db: Database) -> Calibration | None:
    stored = read_addition(db, CALIBRATION)
    times = [stored.get(name, -1) for name in Calibration._fields]
    is_whole = all(_is_number(time_ns) and 0 <= time_ns <= _MOST_ADDED_NS for time_ns in times)
    return Calibration(*map(round, times)) if is_whole else None


def shareable_rows(db: Database) -> list[tuple[str, str]]:
    """The rows of the table in a scrubbed copy."""
    rows = []
    for name, fields in SHAREABLE.items():
        stored = read_addition(db, name)
        if kept := {field: stored[field] for field in fields if _is_number(stored.get(field))}:
            rows.append((name, json.dumps(kept)))
    return rows
