"""Spreading slices over tracks. Perfetto drops a slice that straddles the end of another on its track."""

import numpy as np

from traceoverlap.core.trace import Array


def _first_fit(starts: list[int], ends: list[int], nested: bool) -> list[int]:
    lanes: list[list[int]] = []  # the ends of each lane's open slices, innermost last
    chosen = []
    for start, end in zip(starts, ends, strict=True):
        for number, open_ends in enumerate(lanes):  # noqa: B007
            while open_ends and open_ends[-1] <= start:
                open_ends.pop()
            if not open_ends or (nested and end <= open_ends[-1]):
                break
        else:
            number = len(lanes)
            lanes.append([])
        lanes[number].append(end)
        chosen.append(number)
    return chosen


def spread(owner: Array, start: Array, end: Array, *, nested: bool = False) -> tuple[Array, list[tuple[int, int]]]:
    """Return each slice's track, and each track's owner and lane. An owner gets more lanes only where slices overlap.

    The slices are sorted by their start. With `nested`, one that lies wholly within another stays on its track.
    """
    order = np.argsort(owner, kind="stable")
    owners = owner[order]
    clash = (owners[1:] == owners[:-1]) & (start[order[1:]] < end[order[:-1]])
    lane = np.zeros(len(owner), np.int64)
    for one in np.unique(owners[1:][clash]):
        rows = order[np.searchsorted(owners, one) : np.searchsorted(owners, one, "right")]
        lane[rows] = _first_fit(start[rows].tolist(), end[rows].tolist(), nested)
    width = int(lane.max(initial=0)) + 1
    keys, track = np.unique(owner.astype(np.int64) * width + lane, return_inverse=True)
    return track, [divmod(key, width) for key in keys.tolist()]
