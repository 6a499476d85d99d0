"""What the parts of one read share: the export, the counters, and small numbers for its long identifiers."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.limits import LATEST_NS
from traceoverlap.readers.nsys.conditions import EVERY_ROW, Condition
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.rows import NULL, Columns, Numbering, translate
from traceoverlap.readers.values import NO_ID, within
from traceoverlap.readers.window import Span

ID_BITS = 24  # a global id is a machine, a process and a thread; the last two have this many bits
ID_MASK = (1 << ID_BITS) - 1
_MOST_SQL_TERMS = 64

IdRanges: TypeAlias = dict[int | None, tuple[int, int]]  # by process, or under None for all processes together


@dataclass(frozen=True)
class Reading:
    """A process is its global id without the thread bits. A key is a process and a correlation id in one integer."""

    db: Database
    tally: Tally = field(default_factory=Tally)
    threads: Numbering[tuple[int, ...]] = field(default_factory=Numbering)  # (global thread id,)
    places: Numbering[tuple[int, ...]] = field(default_factory=Numbering)  # (process, device, context, stream)
    processes: Numbering[int] = field(default_factory=Numbering)
    string_ids: Numbering[tuple[int, ...]] = field(default_factory=Numbering)  # (id in StringIds,)

    def keys(self, rows: Columns, column: str = "correlation") -> Array:
        """Join each row's process with a 32-bit id, because every process counts ids for itself."""
        if "thread" in rows:
            codes, processes = rows["thread"], [thread >> ID_BITS for (thread,) in self.threads.values[:]]
        else:
            codes, processes = rows["place"], [place[0] for place in self.places.values[:]]
        numbers = [number << 32 for number in self.processes.numbers(processes)]
        keys = np.full(len(codes), numbers[0]) if len(set(numbers)) == 1 else translate(codes, numbers, np.int64)
        keys |= rows[column]
        return keys

    def place_columns(self, table: str) -> dict[str, str]:
        """The columns that say where a row of a GPU activity table ran, and which call caused it."""
        return {
            "process": self.db.number(table, "globalPid"),
            "device": self.db.number(table, "deviceId"),
            "context": self.db.number(table, "contextId", 0),
            "stream": self.db.number(table, "streamId"),
            "correlation": self.db.number(table, "correlationId", 0),
        }

    def encode_places(self, raw: Columns) -> Array:
        """Number the places of scanned rows. What is missing or out of range becomes -1."""
        device, context = within(raw["device"], 0, 2**31 - 1, -1), within(raw["context"], 0, NO_ID - 1, -1)
        process = np.where(raw["process"] == NULL, 0, raw["process"] >> ID_BITS)
        return self.places.encode(process, device, context, within(raw["stream"], 0, NO_ID - 1, -1))

    def touching(self, table: str, span: Span) -> Condition:
        """The rows that touch a span, and those whose start is unusable, so that they get counted."""
        if span.whole:
            return EVERY_ROW
        start, end = self.db.number(table, "start"), self.db.number(table, "end")
        inside = f"{start} <= {span.end} AND ({start} >= {span.start} OR {end} >= {span.start})"
        sql = f"(ifnull({inside}, {start} IS NULL) OR {start} > {LATEST_NS})"
        return Condition(sql, lambda piece: piece.may_touch(span.start, span.end))

    def starting(self, table: str, after: int, until: int = LATEST_NS) -> Condition:
        """The rows that start in a stretch of time."""
        sql = f"{self.db.number(table, 'start')} BETWEEN {after + 1} AND {until}"
        return Condition(sql, lambda piece: piece.may_start_in(after + 1, until))

    def id_ranges(self, keys: Array) -> IdRanges:
        """The least and the greatest correlation id of each process."""
        if not len(keys):
            return {}
        if len(self.processes.values) > _MOST_SQL_TERMS:
            return {None: (int((keys & NO_ID).min()), int((keys & NO_ID).max()))}
        ranges: IdRanges = {}
        for number, process in enumerate(self.processes.values):
            own = keys[keys >> 32 == number] if len(self.processes.values) > 1 else keys
            if len(own) and (high := int(own.max()) & NO_ID):
                ranges[process] = int(own.min(where=own != number << 32, initial=own.max())) & NO_ID, high
        return ranges

    def around(self, table: str, owner: str, ranges: IdRanges, look_back: int = 0) -> Condition:
        """The rows whose correlation id lies in the range for their process, which the column `owner` names."""
        terms = []
        for process, (low, high) in ranges.items():
            terms.append(f"{self.db.number(table, 'correlationId')} BETWEEN {low - look_back} AND {high}")
            if process is not None:
                terms[-1] += f" AND ifnull({self.db.number(table, owner)}, 0) >> {ID_BITS} = {process}"
        return Condition(
            f"({' OR '.join(terms) or 0})",
            lambda piece: any(piece.may_have_ids(low - look_back, high) for low, high in ranges.values()),
        )
