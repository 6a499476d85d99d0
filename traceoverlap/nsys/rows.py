"""Tables as plain dictionaries of numpy columns, and the sorts and joins that the reader needs on them."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from traceoverlap.trace import Array

Rows: TypeAlias = dict[str, Array]
NULL = -(2**63)  # stands for NULL, and for anything else that is not a number
_DENSE = 1 << 18  # up to this many possible values, a lookup table is faster than a sort

Key = TypeVar("Key", bound=Hashable)


def size(rows: Rows) -> int:
    """The number of rows."""
    return len(next(iter(rows.values())))


def keep(rows: Rows, which: Array) -> None:
    """Select rows in place by a mask or by row numbers, one column at a time to spare memory."""
    if which.dtype != np.bool_ or not which.all():
        for name in rows:
            rows[name] = rows[name][which]


def concat(parts: Sequence[Rows]) -> Rows:
    """Append tables to each other, emptying them on the way."""
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _dense(values: Array) -> tuple[Array, int]:
    distinct, codes = np.unique(values, return_inverse=True)
    return codes, len(distinct)


def distinct_rows(*columns: Array) -> tuple[Array, list[tuple[int, ...]]]:
    """Return a code for each row, and the sorted distinct rows that the codes stand for."""
    count = len(columns[0])
    if not count:
        return np.zeros(0, np.int32), []
    codes, span = np.zeros(count, np.int64), 1
    for values in columns:
        low, high = int(values.min()), int(values.max())
        if low < high:
            digits, base = (values - low, high - low + 1) if high - low < _DENSE else _dense(values)
            codes, span = codes * base + digits, span * base
            if span > _DENSE:
                codes, span = _dense(codes)
    example = np.full(span, -1, np.int32)
    example[codes] = np.arange(count, dtype=np.int32)
    used = np.flatnonzero(example >= 0)
    found = list(zip(*(values[example[used]].tolist() for values in columns), strict=True))
    example[used] = np.arange(len(used))
    return example[codes], found


def occurring(codes: Array, count: int) -> list[int]:
    """Which of the codes below `count` occur. -1 is ignored."""
    seen = np.zeros(count + 1, np.bool_)
    seen[codes] = True
    found: list[int] = np.flatnonzero(seen[:-1]).tolist()
    return found


def translate(codes: Array, values: Sequence[Any], dtype: Any = np.int32, none: Any = -1) -> Array:
    """Look each code up in a list; -1 gives `none`."""
    result: Array = np.array([*values, none], dtype)[codes]
    return result


def renumber(values: Sequence[Any], *columns: Array) -> list[Any]:
    """Return the sorted distinct values that the columns refer to, and make the columns, in place, refer to those."""
    found = sorted({values[code] for codes in columns for code in occurring(codes, len(values))})
    position = {value: number for number, value in enumerate(found)}
    for codes in columns:
        codes[:] = translate(codes, [position.get(value, -1) for value in values])
    return found


class Numbering(Generic[Key]):
    """Gives each distinct value a small number. Threads may share one, so the order of the numbers means nothing."""

    def __init__(self) -> None:
        self.values: list[Key] = []
        self._numbers: dict[Key, int] = {}
        self._lock = threading.Lock()

    def numbers(self, values: Sequence[Key]) -> list[int]:
        """The number of each value."""
        with self._lock:
            for value in values:
                if value not in self._numbers:
                    self._numbers[value] = len(self.values)
                    self.values.append(value)
            return [self._numbers[value] for value in values]

    def encode(self: "Numbering[tuple[int, ...]]", *columns: Array) -> Array:
        """The number of each row of the columns, taken as a tuple."""
        codes, found = distinct_rows(*columns)
        return translate(codes, self.numbers(found))


def sort_rows(rows: Rows, first: str, *ties: str) -> int:
    """Sort in place, drop rows that repeat another in all of the named columns, and return how many did.

    A name in `ties` that begins with a minus sign sorts downwards. Ties are rare, so only they pay for those columns.
    """
    values = rows[first]
    if (values[1:] > values[:-1]).all():
        return 0
    order = np.argsort(values, kind="stable")
    values = values[order]
    equal = values[1:] == values[:-1]
    tied = np.flatnonzero(np.append(equal, False) | np.append(False, equal))
    keys = [-rows[name[1:]][order[tied]] if name[0] == "-" else rows[name][order[tied]] for name in (first, *ties)]
    del values, equal
    among_ties = np.lexsort(keys[::-1])
    order[tied] = order[tied][among_ties]
    repeats = tied[1:][np.logical_and.reduce([key[among_ties][1:] == key[among_ties][:-1] for key in keys])]
    keep(rows, np.delete(order, repeats) if len(repeats) else order)
    return len(repeats)


class Index:
    """Finds rows by an integer key."""

    def __init__(self, keys: Array) -> None:
        self.rows = np.argsort(keys, kind="stable").astype(np.int32)
        self.keys = keys[self.rows]

    def find(self, wanted: Array) -> Array:
        """The first row with each wanted key, or -1."""
        if not len(self.keys):
            return np.full(len(wanted), -1, np.int32)
        at = np.searchsorted(self.keys, wanted)
        np.minimum(at, len(self.keys) - 1, out=at)
        found: Array = self.rows[at]
        found[self.keys[at] != wanted] = -1
        return found

    def repeated(self) -> Array:
        """The rows whose key another row has too, grouped by key."""
        equal = self.keys[1:] == self.keys[:-1]
        return self.rows[np.append(equal, False) | np.append(False, equal)] if equal.any() else self.rows[:0]


def latest(groups: Array, times: Array, wanted_groups: Array, wanted_times: Array) -> Array:
    """For each wanted group and time, the row of that group with the greatest time that is not later; or -1."""
    count = len(groups)
    if not count or not len(wanted_groups):
        return np.full(len(wanted_groups), -1, np.int32)
    order = np.lexsort((np.concatenate([times, wanted_times]), np.concatenate([groups, wanted_groups])))
    offered = order < count
    before = np.maximum.accumulate(np.where(offered, np.arange(len(order)), -1))[~offered]
    found = np.empty(len(wanted_groups), np.int32)
    found[order[~offered] - count] = np.where(before >= 0, order[before], -1)
    found[groups[found] != wanted_groups] = -1
    return found
