"""Stack frames for a scrubbed copy. Folders tell a library's frames from the user's, so a tag takes their place."""

import html
import json
from collections.abc import Callable
from pathlib import PureWindowsPath

from traceoverlap.readers.aliases import Aliases
from traceoverlap.readers.frames import (
    LIBRARY,
    Frame,
    is_library_module,
    is_library_symbol,
    own_frames,
    waits_for_autograd,
    without_folders,
)
from traceoverlap.readers.nsys.annotations import NVTX
from traceoverlap.readers.nsys.calls import CALLCHAINS, CALLS
from traceoverlap.readers.nsys.database import Database, as_integer
from traceoverlap.readers.nsys.python_frames import (
    BACKTRACES,
    DOMAIN,
    MARK,
    SAMPLING,
    Mark,
    Stack,
    installed_packages,
    read_marks,
)
from traceoverlap.readers.nsys.reading import ID_BITS
from traceoverlap.readers.window import Span

_PROGRAM = "program"  # stands for the name of the user's binary
_DAMAGED = "{}"


class FrameCopy:
    """`string_id` adds a text to the copy."""

    def __init__(self, db: Database, string_id: Callable[[str], int | None], aliases: Aliases) -> None:
        self._db, self._string_id, self._aliases = db, string_id, aliases
        self._installed = installed_packages(db)

    def module_column(self) -> str:
        """SQL for the module of a native frame, which says only whether the frame is the user's."""
        own = []
        for column, is_library in (("module", is_library_module), ("symbol", is_library_symbol)):
            names = self._db.strings(number for (number,) in self._db.records(CALLCHAINS, column) if number is not None)
            listed = ", ".join(str(number) for number, name in names.items() if not is_library(name))
            own.append(f"{as_integer(self._db.number(CALLCHAINS, column))} IN ({listed})")
        return f"CASE WHEN {' AND '.join(own)} THEN {self._string_id(_PROGRAM)} ELSE {self._string_id(LIBRARY)} END"

    def _frame(self, frame: Frame, own: bool) -> Frame:
        function = without_folders(frame.function)
        if own:
            return Frame(self._aliases.file(frame.file), frame.number, self._aliases.function(function))
        if self._aliases.rename:
            return Frame(LIBRARY, 0, function if waits_for_autograd([frame]) else LIBRARY)
        return Frame(f"{LIBRARY}/{PureWindowsPath(frame.file).name}", frame.number, function)

    def _id(self, text: str) -> int | None:
        return self._string_id(html.escape(text, quote=False) or "?")

    def _json(self, stack: Stack, exact: bool) -> str:
        cut = map(self._frame, stack, own_frames(stack, self._installed))
        frames = [{"Function": self._id(one.function), "File": self._id(one.file), "Line": one.number} for one in cut]
        return json.dumps({BACKTRACES if exact else SAMPLING: {"Frames": frames}}, separators=(",", ":"))

    def _write_marks(self, marks: list[Mark], insert: str) -> None:
        stacks = dict.fromkeys((mark.stack, mark.exact) for mark in marks)
        texts = {(stack, exact): _DAMAGED if stack is None else self._json(stack, exact) for stack, exact in stacks}
        rows = [
            (one.time_ns, MARK, one.thread, 1 + one.exact, None, texts[one.stack, one.exact] if one.has_json else None)
            for one in marks
        ]
        self._db.connection.executemany(insert, rows)

    def write_python_marks(self) -> None:
        """Add the marks of the threads that make API calls to the copy's table of NVTX ranges."""
        db, domains = self._db, dict[tuple[int, bool], int]()
        insert = (
            f"INSERT INTO copy.{NVTX} (start, eventType, globalTid, domainId, text, jsonText) VALUES (?, ?, ?, ?, ?, ?)"
        )
        threads = [thread for (thread,) in db.records(CALLS, "globalTid") if thread is not None]
        for marks in filter(None, read_marks(db, Span(), threads)):
            for column in () if domains else ("domainId INTEGER", "jsonText TEXT"):
                db.query(f"ALTER TABLE copy.{NVTX} ADD COLUMN {column}")
            self._write_marks(marks, insert)
            domains |= {(mark.thread >> ID_BITS, mark.exact): mark.thread for mark in marks}
        for (_, exact), thread in domains.items():
            db.query(insert, [0, DOMAIN, thread, 1 + exact, BACKTRACES if exact else SAMPLING, None])
