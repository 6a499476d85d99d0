"""The reader's sorts and joins agree with plain Python."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from traceoverlap.readers.rows import NULL, Index, concat, distinct_rows, latest, sort_rows

seeded = settings(derandomize=True, deadline=None)
CLOSE = st.integers(-3, 6)
ANY = CLOSE | st.sampled_from([2**32, 2**40 + 1, 2**61, -(2**61)])


def columns(rows, width):
    return list(np.array(rows, np.int64).reshape(-1, width).T)


@seeded
@given(st.lists(st.tuples(ANY | st.just(NULL), CLOSE, ANY)))
def test_distinct_rows(rows):
    codes, found = distinct_rows(*columns(rows, 3))
    assert found == sorted(set(rows))
    assert [found[code] for code in codes] == rows


@seeded
@given(st.lists(st.tuples(CLOSE, CLOSE)))
def test_sorting_drops_repeats(rows):
    table = dict(zip("ab", columns(rows, 2), strict=True))
    assert sort_rows(table, "a", "-b") == len(rows) - len(set(rows))
    assert list(zip(table["a"], table["b"], strict=True)) == sorted(set(rows), key=lambda row: (row[0], -row[1]))


@seeded
@given(st.lists(CLOSE) | st.lists(ANY), st.lists(ANY))
def test_an_index_finds_the_first_row_with_a_key(keys, wanted):
    index = Index(np.array(keys, np.int64))
    assert index.find(np.array(wanted, np.int64)).tolist() == [keys.index(k) if k in keys else -1 for k in wanted]
    assert sorted(index.repeated()) == [row for row, key in enumerate(keys) if keys.count(key) > 1]


@seeded
@given(st.lists(st.tuples(CLOSE, CLOSE), unique=True), st.lists(st.tuples(CLOSE, CLOSE)))
def test_latest(offered, wanted):
    best = [max((row for row in offered if row[0] == group and row[1] <= time), default=None) for group, time in wanted]
    assert latest(*columns(offered, 2), *columns(wanted, 2)).tolist() == [offered.index(b) if b else -1 for b in best]


@seeded
@given(st.lists(st.lists(CLOSE), min_size=1))
def test_concat_does_not_mix_columns_that_share_an_array(parts):
    whole = concat(dict.fromkeys("ab", np.array(part, np.int64)) for part in parts)
    assert whole["a"].tolist() == whole["b"].tolist() == [value for part in parts for value in part]
    assert not np.shares_memory(whole["a"], whole["b"])
