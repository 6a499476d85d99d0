import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from traceoverlap.core.intervals import fair_shares, union

seeded = settings(derandomize=True, deadline=None, database=None)
pairs = st.lists(st.tuples(st.integers(-20, 60), st.integers(-20, 60)), max_size=12)


def merged(intervals, bridge_ns=0):
    return union(*np.array(intervals, np.int64).reshape(-1, 2).T, bridge_ns)


def instants(intervals):
    return {instant for start, end in intervals for instant in range(start, end)}


def listed(intervals):
    return list(zip(intervals.start.tolist(), intervals.end.tolist(), strict=True))


def test_touching_intervals_merge_and_empty_ones_vanish():
    assert listed(merged([(5, 9), (0, 2), (2, 3), (4, 4), (6, 7)])) == [(0, 3), (5, 9)]


def test_touching_intervals_do_not_overlap():
    assert merged([(0, 5)]).intersect(merged([(5, 9)])).length == 0


def test_a_bridge_fills_short_gaps_only():
    assert listed(merged([(0, 1), (3, 4), (7, 8)], bridge_ns=2)) == [(0, 4), (7, 8)]


def test_times_beyond_a_floats_precision_stay_exact():
    far = 2**60
    assert merged([(far, far + 3)]).intersect(merged([(far + 2, far + 9)])).length == 1


@seeded
@given(pairs)
def test_a_union_covers_the_same_instants_in_separate_sorted_pieces(intervals):
    result = merged(intervals)
    assert instants(listed(result)) == instants(intervals)
    assert result.length == len(instants(intervals))
    assert (result.start[1:] > result.end[:-1]).all()


@seeded
@given(pairs, pairs)
def test_an_intersection_covers_the_common_instants(one, other):
    common = merged(one).intersect(merged(other))
    assert instants(listed(common)) == instants(one) & instants(other)
    assert common.length == merged(one).length + merged(other).length - merged(one + other).length


@seeded
@given(pairs, st.integers(-30, 70), st.integers(0, 50))
def test_within_counts_the_instants_of_a_stretch(intervals, start, length):
    found = merged(intervals).within(np.array([start]), np.array([start + length]))
    assert found.tolist() == [len(instants(intervals) & set(range(start, start + length)))]


def test_two_full_demands_split_the_time_that_they_share():
    assert fair_shares(np.array([0, 60]), np.array([100, 200]), np.array([1.0, 1.0])).tolist() == [80, 120]


def test_demands_that_fit_together_lose_nothing():
    assert fair_shares(np.array([0, 60]), np.array([100, 200]), np.array([0.5, 0.5])).tolist() == [100, 140]


@seeded
@given(pairs)
def test_the_shares_of_full_demands_add_up_to_the_union(intervals):
    start, end = 1000 * np.sort(np.array(intervals, np.int64).reshape(-1, 2), axis=1).T
    assert abs(fair_shares(start, end, np.ones(len(start))).sum() - union(start, end).length) <= len(start)
