"""Finding the line of a call that is too short to hold a sample, from the same place in other repetitions.

A place is a call together with the sequence of calls around it. Everything here is about the actions of one thread.

A short call gets the line of the samples inside the calls at its place, if three quarters agree. If there are none, it
gets that of the closest samples before and after, if both show one line; or else that of a call within 3 us of it, as
a copy is of its wait. nsys reads a stack a little after it takes the sample's time, so such a line can be the next one.
"""

from typing import NamedTuple

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Times
from traceoverlap.measure.lines.thread_samples import Samples

UNKNOWN = -2  # nothing tells the line; -1 is a stack that has no frame of the user's

_WIDE, _NARROW = 7, 3  # a place spans 2 to the power of this many calls
_REPEATS = 3  # a wide place that is rarer tells less than its narrow one
_OFTEN = 8
_AGREEMENT = 0.75
_SAME_LINE_NS = 3_000  # in less host time than this, Python does not get from one line's call to another's
_SURELY_INSIDE_NS = 200_000
_LATE_NS = 100_000
_REACH = 2  # sampling periods
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Pooled(NamedTuple):
    """Per action."""

    line: Array  # or UNKNOWN
    share: Array  # the same, but where several lines make the calls of one place, each gets its share of them
    place: Array
    doubtful: Array  # the call may be an earlier line's


def _places(token: Array, doublings: int) -> Array:
    """A number for each distinct run of tokens around an action."""
    half = 1 << (doublings - 1)
    hashed = np.pad(token.astype(np.uint64) + np.uint64(1), (half, half - 1))
    for doubling in range(doublings):
        left = hashed[: -(1 << doubling)] * _MIXER
        hashed = (left ^ (left >> np.uint64(29))) * _MIXER + hashed[1 << doubling :]
    return np.asarray(np.unique(hashed, return_inverse=True)[1])


def dealt_out(place: Array, vote_place: Array, vote_line: Array) -> Array:
    """A line for each of some things at places, in proportion to the votes of its place; UNKNOWN without votes."""
    size = int(max(place.max(initial=0), vote_place.max(initial=0))) + 1
    votes, things = np.bincount(vote_place, minlength=size), np.bincount(place, minlength=size)
    rank = np.empty(len(place), np.int64)
    rank[np.argsort(place, kind="stable")] = np.arange(len(place))
    position = (rank - (np.cumsum(things) - things)[place] + 0.5) / things[place]
    chosen = (np.cumsum(votes) - votes)[place] + (position * votes[place]).astype(np.int64)
    in_order = np.append(vote_line[np.lexsort((vote_line, vote_place))], UNKNOWN)
    return np.asarray(np.where(votes[place] > 0, in_order[chosen], UNKNOWN))


def _least_of_each(place: Array, value: Array) -> Array:
    """Per place, its row with the least value."""
    order = np.lexsort((value, place))
    return np.asarray(order[np.append(True, np.diff(place[order]) > 0)])


def _agreed(place: Array, own: Array) -> Array:
    """Per action, the line that nearly all the votes of its place name."""
    voted, agreed = own != UNKNOWN, np.full(place.max() + 1, UNKNOWN)
    (where, line), counts = np.unique(np.stack([place[voted], own[voted]]), axis=1, return_counts=True)
    wins = counts >= _AGREEMENT * np.bincount(place[voted])[where]
    agreed[where[wins]] = line[wins]
    return np.asarray(agreed[place])


def _between_samples(place: Array, enter: Times, leave: Times, samples: Samples) -> Array:
    """Per action, the line of the samples that came closest before and after its place, if they agree.
    Only the time outside calls counts, since Python does not move on within one."""
    in_calls = np.cumsum(leave - enter)
    at_action = leave - in_calls
    call = np.searchsorted(enter, samples.time, "right") - 1
    at_sample = np.where(call >= 0, np.maximum(samples.time, leave[call]) - in_calls[call], samples.time)
    at_sample = np.concatenate([[-np.inf], at_sample, [np.inf]])
    line = np.concatenate([[UNKNOWN], samples.line, [UNKNOWN]])
    before = np.searchsorted(samples.time, enter)
    since, until = at_action - at_sample[before], at_sample[before + 1] - at_action
    last, first = _least_of_each(place, since), _least_of_each(place, until)
    since, until, earlier, later = since[last], until[first], line[before[last]], line[before[first] + 1]
    enclosed = (earlier == later) & (since + until <= _REACH * samples.period_ns)
    return np.asarray(np.where(enclosed, earlier, UNKNOWN)[place])


def _contradicted(token: Array, own: Array, guess: Array) -> Array:
    """The actions whose kind of call has been seen at other lines, but never at the guessed one."""
    voted, base = own != UNKNOWN, int(max(own.max(), guess.max())) - UNKNOWN + 1
    seen_there = np.isin(token * base + guess, token[voted] * base + own[voted])
    return np.asarray(np.isin(token, token[voted]) & ~seen_there)


def _from_adjacent_calls(line: Array, open_rows: Array, enter: Times, leave: Times) -> Array:
    """Calls that follow each other at once, as a copy and its wait do, are made by one line."""
    group = np.cumsum(np.append(False, enter[1:] - leave[:-1] > _SAME_LINE_NS))
    return np.asarray(np.where(open_rows, _agreed(group, line), line))


def _doubtful(line: Array, enter: Times, leave: Times) -> Array:
    """A late sample shows the next line, so the first short calls that a line is given may belong before it."""
    begins = np.append(True, line[1:] != line[:-1])
    return np.asarray(leave - enter[begins][np.cumsum(begins) - 1] < _LATE_NS)


def pool(token: Array, enter: Times, leave: Times, exact: Array, samples: Samples | None) -> Pooled:
    """`token` tells calls apart, and `exact` is the line that a call's backtrace names. A sample near the end of a
    call may show the next line already, so it is only a vote for its place."""
    own, line = exact, exact.copy()
    if samples is not None:
        first, count = samples.within(enter, leave)
        first = np.where((count > 0) & (exact == UNKNOWN), first, -1)
        own = pick(samples.line, first, exact)
        line = np.where(leave - pick(samples.time, first, leave) > _SURELY_INSIDE_NS, own, exact)
    share = line.copy()
    wide, narrow = _places(token, _WIDE), _places(token, _NARROW)
    repeats, voted = np.bincount(wide)[wide] >= _REPEATS, own != UNKNOWN
    for place, counts in ((wide, repeats), (narrow, np.ones_like(repeats))):
        dealt = dealt_out(place, place[voted], own[voted])
        found = _agreed(place, own)
        if samples is not None:
            guess = _between_samples(place, enter, leave, samples)
            # The samples around a rare place are far apart, and a quick loop can go round between them.
            guess[(np.bincount(place)[place] < _OFTEN) & _contradicted(token, own, guess)] = UNKNOWN
            found = np.where(dealt == UNKNOWN, guess, found)
        open_rows = counts & (share == UNKNOWN)
        line[open_rows] = found[open_rows]
        share[open_rows] = np.where(found == UNKNOWN, dealt, found)[open_rows]
    open_rows = share == UNKNOWN
    line, share = (_from_adjacent_calls(one, open_rows, enter, leave) for one in (line, share))
    doubtful = _doubtful(share, enter, leave) & (exact == UNKNOWN) & (samples is not None)
    return Pooled(line, share, np.where(repeats, wide, wide.max() + 1 + narrow), doubtful)
