"""Each cause's share of the lost time, worked out by hand."""

import pytest

from traceoverlap.diagnose.attribution import apportion, shapley


def test_three_causes_share_a_gain_by_the_orders_in_which_they_could_be_fixed():
    """The run gains 60 once `a` and one of the others are fixed. Of the six orders, `a` completes the gain in four."""

    def length(fixed):
        return 40 if "a" in fixed and len(fixed) > 1 else 100

    assert shapley(["a", "b", "c"], length) == pytest.approx({"a": 40, "b": 10, "c": 10})


def test_whole_nanoseconds_add_up_exactly():
    assert apportion({"a": 1.0, "b": 1.0, "c": 1.0}, 100) == {"a": 33, "b": 34, "c": 33}
