"""Why an export has no Python frames although they were asked for, and what to do about it."""

import re

from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.diagnostics import DIAGNOSTICS

_UNSUPPORTED = "Unsupported Python version detected: "


def refusal_to_sample(db: Database) -> str | None:
    """The start of nsys's message that it does not sample this Python, up to the version. It holds nothing private."""
    if not db.has(DIAGNOSTICS, "text"):
        return None
    text = db.text(DIAGNOSTICS, "text")
    rows = db.query(f"SELECT {text} FROM {DIAGNOSTICS} WHERE instr({text}, ?) LIMIT 1", [_UNSUPPORTED])
    found = re.search(rf"{_UNSUPPORTED}\d\.\d\d?", rows[0][0]) if rows else None
    return found[0] if found else None


def how_to_get_frames(db: Database) -> str | None:
    """None if recording again with the usual options would give them."""
    if refusal := refusal_to_sample(db):
        return (
            f"The nsys that recorded this cannot sample Python {refusal.removeprefix(_UNSUPPORTED)}. To see your "
            "lines, record the program on Python 3.9 to 3.13. nsys 2025.3 and 2026.1 sample no later one."
        )
    return None
