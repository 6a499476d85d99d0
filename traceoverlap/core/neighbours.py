"""Finding a row's neighbours within its group, in one pass and without sorting.

A `group` gives each row a number, such as that of its thread or stream. A row with a negative one is in no group.
With threads ``[0, 1, 0, 1]``, `previous` gives ``[-1, -1, 0, 1]``. `pick` then looks up a value of each neighbour.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from traceoverlap.core.compiled import frozen, light_loop
from traceoverlap.core.trace import Array, Mask, Rows

_Value = TypeVar("_Value", bound=np.generic)


@light_loop
def _scan(count: int, backwards: bool, group: Array, wanted: Mask, latest: Rows, found: Array) -> None:
    for position in range(count):
        row = count - 1 - position if backwards else position
        key = group[row]
        if key >= 0:
            found[row] = latest[key]
            if wanted[row]:
                latest[key] = row


def _nearest(group: Array, wanted: Mask | None, backwards: bool) -> Rows:
    found = np.full(len(group), -1, np.int32)
    latest = np.full(int(group.max(initial=0)) + 1, -1, np.int32)
    wanted = np.ones(len(group), np.bool_) if wanted is None else wanted
    _scan(len(group), backwards, frozen(group, np.int32), frozen(wanted), latest, found)
    return found


def previous(group: Array, wanted: Mask | None = None) -> Rows:
    """For each row, the nearest earlier wanted row of its group, or -1."""
    return _nearest(group, wanted, False)


def following(group: Array, wanted: Mask | None = None) -> Rows:
    """For each row, the nearest later wanted row of its group, or -1."""
    return _nearest(group, wanted, True)


@light_loop
def _scan_peaks(count: int, group: Array, values: Array, best: Rows, found: Array) -> None:
    for row in range(count):
        key = group[row]
        if key >= 0:
            found[row] = best[key]
            if values[row] >= 0 and (best[key] < 0 or values[row] >= values[best[key]]):
                best[key] = row


def earlier_peak(group: Array, values: Array) -> Rows:
    """For each row, the earlier row of its group with the largest value, or -1. Negative values do not count."""
    found = np.full(len(group), -1, np.int32)
    best = np.full(int(group.max(initial=0)) + 1, -1, np.int32)
    _scan_peaks(len(group), frozen(group, np.int32), frozen(values, np.int64), best, found)
    return found


@light_loop
def _scan_counts(count: int, group: Array, wanted: Mask, totals: Array, found: Array) -> None:
    for row in range(count):
        key = group[row]
        if key >= 0:
            found[row] = totals[key]
            totals[key] += wanted[row]


def count_earlier(group: Array, wanted: Mask | None = None) -> Array:
    """For each row, the number of earlier wanted rows in its group."""
    found = np.zeros(len(group), np.int32)
    totals = np.zeros(int(group.max(initial=0)) + 1, np.int32)
    wanted = np.ones(len(group), np.bool_) if wanted is None else wanted
    _scan_counts(len(group), frozen(group, np.int32), frozen(wanted), totals, found)
    return found


def runs(group: Array, opens: Mask) -> Rows:
    """For each row, the row that opened its run: the latest row of its group, itself included, that `opens` one."""
    opens = (group >= 0) & (opens | (previous(group) < 0))
    return np.where(opens, np.arange(len(group), dtype=np.int32), previous(group, opens))


def pick(values: NDArray[_Value], rows: Rows, otherwise: int | float | Array = -1) -> NDArray[_Value]:
    """``values[rows]``, with `otherwise` where a row is -1."""
    if not len(values):
        return np.full(len(rows), otherwise, values.dtype)
    picked = values.take(rows)
    np.putmask(picked, rows < 0, np.asarray(otherwise).astype(values.dtype, copy=False))
    return picked
