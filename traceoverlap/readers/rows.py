"""Tables as plain dictionaries of numpy columns, and the sorts and joins that the reader needs on them."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from traceoverlap.core.trace import Array

Columns: TypeAlias = dict[str, Array]
NULL = -(2**63)  # stands for NULL, and for anything else that is not a number
_DENSE = 1 << 18  # up to this many possible values, a lookup table is faster than a sort

Key = TypeVar("Key", bound=Hashable)


def size(rows: Columns) -> int:
    """The number of rows."""
    return len(next(iter(rows.values())))


def keep(rows: Columns, which: Array) -> None:
    """Select rows in place by a mask or by row numbers, one column at a time to spare memory."""
    if which.dtype != np.bool_ or not which.all():
        for name in rows:
            rows[name] = rows[name][which]


class Growing:
    """A table that grows in place. Were its parts kept and joined at the end, the allocator would hold their memory."""

    def __init__(self, expected: int = 0) -> None:
        """Room for `expected` rows takes no memory until it is used."""
        self._whole: Columns = {}
        self._count, self._expected = 0, expected

    def append(self, part: Columns) -> None:
        """Take a part's rows, and leave it empty."""
        whole, count, added = self._whole, self._count, size(part)
        for name in list(part):
            values = part.pop(name)
            if name not in whole:
                whole[name] = np.empty(max(self._expected, added), values.dtype)
            if len(whole[name]) < count + added:
                whole[name].resize(max(count + added, count + count // 8), refcheck=False)
            whole[name][count : count + added] = values
        self._count += added

    def finish(self) -> Columns:
        for values in self._whole.values():
            values.resize(self._count, refcheck=False)
        return self._whole


def concat(parts: Iterable[Columns], expected: int = 0) -> Columns:
    """Append tables to each other, emptying them on the way."""
    whole = Growing(expected)
    for part in parts:
        whole.append(part)
    return whole.finish()


def _ranks(values: Array, low: int, high: int) -> tuple[Array, int]:
    """Number the distinct values in their order."""
    if high - low < max(_DENSE, 4 * len(values)):
        seen = np.zeros(high - low + 1, np.bool_)
        seen[values - low] = True
        ranks = np.cumsum(seen, dtype=np.int32) - 1
        return ranks.take(values - low), int(ranks[-1]) + 1
    distinct, codes = np.unique(values, return_inverse=True)
    return codes.astype(np.int32), len(distinct)


def row_codes(*columns: Array) -> tuple[Array, int]:
    """Number the distinct rows in their order. Return each row's number, and how many there are."""
    codes, count = np.zeros(len(columns[0]), np.int32), min(len(columns[0]), 1)
    for values in columns if count else ():
        low, high = int(values.min()), int(values.max())
        if low < high:
            digits, base = _ranks(values, low, high)
            if count > 1:
                digits, base = _ranks(codes.astype(np.int64) * base + digits, 0, count * base - 1)
            codes, count = digits, base
    return codes, count


def distinct_rows(*columns: Array) -> tuple[Array, list[tuple[int, ...]]]:
    """Return a code for each row, and the sorted distinct rows that the codes stand for."""
    codes, count = row_codes(*columns)
    example = np.zeros(count, np.int32)
    if count > 1:
        example[codes] = np.arange(len(codes), dtype=np.int32)
    return codes, list(zip(*(values[example].tolist() for values in columns), strict=True))


def occurring(codes: Array, count: int) -> list[int]:
    """Which of the codes below `count` occur. -1 is ignored."""
    if count == 1:
        return [0] if codes.max(initial=-1) == 0 else []
    seen = np.zeros(count + 1, np.bool_)
    seen[codes] = True
    found: list[int] = np.flatnonzero(seen[:-1]).tolist()
    return found


def translate(codes: Array, values: Sequence[Any], dtype: Any = np.int32, none: Any = -1) -> Array:
    """Look each code up in a list; -1 gives `none`."""
    result: Array = np.array([*values, none], dtype).take(codes)
    return result


def renumber(values: Sequence[Any], *columns: Array) -> list[Any]:
    """Return the sorted distinct values that the columns refer to, and make the columns, in place, refer to those."""
    used = sorted({code for codes in columns for code in occurring(codes, len(values))})
    found: list[Any] = []
    numbers = [-1] * len(values)
    for code in sorted(used, key=values.__getitem__):
        if not found or values[code] != found[-1]:
            found.append(values[code])
        numbers[code] = len(found) - 1
    recode(numbers, *columns)
    return found


def recode(numbers: list[int], *columns: Array) -> None:
    """Replace each code, in place, by its entry in a list."""
    if numbers != list(range(len(numbers))):
        for codes in columns:
            codes[:] = translate(codes, numbers)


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


def sort_rows(rows: Columns, first: str, *ties: str) -> int:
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
    """Finds rows by an integer key: in a table if the keys are as close as correlation ids are, else by bisection."""

    def __init__(self, keys: Array) -> None:
        self._keys = keys
        self._low, high = (int(keys.min()), int(keys.max())) if len(keys) else (0, 0)
        self._direct = high - self._low < 4 * len(keys) + 64
        if self._direct:
            self._rows = np.full(high - self._low + 3, -1, np.int32)  # with an empty slot at either end
            self._rows[keys[::-1] - (self._low - 1)] = np.arange(len(keys) - 1, -1, -1, dtype=np.int32)
        else:
            self._rows = np.argsort(keys, kind="stable").astype(np.int32)
            self._sorted = keys[self._rows]

    def find(self, wanted: Array) -> Array:
        """The first row with each wanted key, or -1."""
        if self._direct:
            return self._rows.take(wanted - (self._low - 1), mode="clip")
        at = np.searchsorted(self._sorted, wanted)
        return np.where(self._sorted.take(at, mode="clip") == wanted, self._rows.take(at, mode="clip"), np.int32(-1))

    def repeated(self) -> Array:
        """The rows whose key another row has too, grouped by key."""
        if self._direct:
            unique = np.count_nonzero(self._rows >= 0) == len(self._keys)
        else:
            unique = bool((self._sorted[1:] != self._sorted[:-1]).all())
        if unique:
            return self._rows[:0]
        order = np.argsort(self._keys, kind="stable").astype(np.int32)
        equal = np.diff(self._keys[order]) == 0
        rows: Array = order[np.append(equal, False) | np.append(False, equal)]
        return rows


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
