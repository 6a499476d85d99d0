"""Two things that array code needs again and again, under names of their own."""

import numpy as np

from traceoverlap.core.trace import Array, Rows


def expand(counts: Array) -> tuple[Rows, Rows]:
    """Make `counts[i]` rows of item i. Returns each row's item, and its place among that item's rows.

    Counts of ``[2, 0, 3]`` give the items ``[0, 0, 2, 2, 2]`` and the places ``[0, 1, 0, 1, 2]``.
    """
    item = np.repeat(np.arange(len(counts)), counts)
    first_row = np.cumsum(counts) - counts
    return item, np.arange(len(item)) - first_row[item]


def number_groups(*keys: Array) -> tuple[Rows, Rows]:
    """Number the distinct combinations of some integer keys, in their sorted order.

    Returns each row's number, and each number's first row.
    """
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        lowest, highest = int(key.min(initial=0)), int(key.max(initial=0))
        combined = combined * (highest - lowest + 1) + (key.astype(np.int64) - lowest)
    # Sorting the values alone is many times faster than sorting the rows by them.
    ordered = np.sort(combined)
    distinct = ordered[np.diff(ordered, prepend=-1) != 0]
    number, first = np.searchsorted(distinct, combined), np.empty(len(distinct), np.int64)
    first[number[::-1]] = np.arange(len(number))[::-1]
    return number, first
