"""Which rows of a table are wanted: as SQL, and as a test that rules out whole pieces of the table unread.

An export has no index. But its rows stand roughly in the order of time, so the least and greatest values of each piece
are as good as one: a stretch of a long export lies in one or two pieces.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from traceoverlap.core.trace import Array
from traceoverlap.readers.limits import LATEST_NS
from traceoverlap.readers.rows import NULL


class Extremes(NamedTuple):
    """Of one piece of a table. `NULL` stands where no row has a value."""

    first_start: int
    last_start: int
    last_end: int
    rows_without_start: int
    least_id: int  # of the correlation ids, without 0
    greatest_id: int

    def may_start_in(self, first_ns: int, last_ns: int) -> bool:
        return self.first_start <= last_ns and self.last_start >= first_ns

    def may_touch(self, first_ns: int, last_ns: int) -> bool:
        """A row with an unusable start touches every span, so that it gets counted."""
        if self.rows_without_start or self.last_start > LATEST_NS:
            return True
        return self.first_start <= last_ns and max(self.last_start, self.last_end) >= first_ns

    def may_have_ids(self, low: int, high: int) -> bool:
        return low <= 0 or (self.least_id != NULL and self.least_id <= high and self.greatest_id >= low)


def extremes_sql(start: str, end: str, correlation: str) -> str:
    """The fields of `Extremes`, from the SQL for three columns."""
    times = f"min({start}), max({start}), max({end}), count(*) - count({start})"
    return f"{times}, min(nullif({correlation}, 0)), max({correlation})"


def extremes_of(start: Array, end: Array, correlation: Array) -> Extremes:
    """The same from columns that were read."""
    starts, ids = start[start != NULL], correlation[(correlation != NULL) & (correlation != 0)]
    return Extremes(
        first_start=int(starts.min()) if len(starts) else NULL,
        last_start=int(start.max(initial=NULL)),
        last_end=int(end.max(initial=NULL)),
        rows_without_start=len(start) - len(starts),
        least_id=int(ids.min()) if len(ids) else NULL,
        greatest_id=int(correlation.max(initial=NULL)),
    )


@dataclass(frozen=True)
class Condition:
    sql: str
    may_hold: Callable[[Extremes], bool] | None = None  # False only if no row of such a piece meets it

    def __and__(self, other: "Condition") -> "Condition":
        tests = [one.may_hold for one in (self, other) if one.may_hold]
        both = (lambda piece: all(test(piece) for test in tests)) if tests else None
        return Condition(f"({self.sql} AND {other.sql})", both)

    def __or__(self, other: "Condition") -> "Condition":
        first, second = self.may_hold, other.may_hold
        either = (lambda piece: first(piece) or second(piece)) if first and second else None
        return Condition(f"({self.sql} OR {other.sql})", either)

    def __invert__(self) -> "Condition":
        return Condition(f"NOT ifnull({self.sql}, 0)")


EVERY_ROW = Condition("1")
