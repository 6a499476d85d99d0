"""One row for each call that the program made, and the way from a correlation id to it."""

import numpy as np

from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array
from traceoverlap.readers.call_kinds import UNNAMED, Function
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.rows import NULL, Columns, Index, keep, latest, size, translate

_BEGIN_CAPTURE = ("BeginCapture", "BeginCaptureToGraph")


class Calls:
    """Sorted calls without duplicates. `rows["name"]` refers to `functions`."""

    def __init__(self, rows: Columns, functions: list[Function], keys: Array, tally: Tally) -> None:
        """`rows` are sorted by their start. `keys` are their correlation ids, made unique over processes."""
        self.rows, self.functions = rows, functions
        rows["kind"] = self.each("kind", np.int8)

        keys[rows["correlation"] == 0] = -1 - np.arange(np.count_nonzero(rows["correlation"] == 0))  # match nothing
        self._index = Index(keys)
        owner = np.arange(size(rows), dtype=np.int32)
        self._merge_wrappers(keys, owner)
        loads = self._merge_driver_calls(owner)
        # A module that is loaded inside another call is lazy loading, which is worth keeping as overhead.
        self.inner_loads = {name: rows[name][loads] for name in ("start_ns", "end_ns", "name", "thread")}
        kept = owner == np.arange(size(rows), dtype=np.int32)
        tally.add("nested_calls", ~kept)
        reused = self._index.repeated()
        reused = reused[kept[reused]]
        reused = reused[Index(keys[reused]).repeated()]
        tally.add("reused_correlations", len(reused))
        position = np.cumsum(kept, dtype=np.int32) - 1
        self._reused = keys[reused], rows["start_ns"][reused], position[reused]
        self._moved = None if kept.all() else position[owner[owner]]
        keep(rows, kept)
        tally.add("missing_names", translate(rows["name"], [f.name == UNNAMED for f in self.functions], bool))

    def each(self, attribute: str, dtype: type = np.bool_) -> Array:
        """An attribute of each call's function."""
        return translate(self.rows["name"], [getattr(f, attribute) for f in self.functions], dtype)

    def _merge_wrappers(self, keys: Array, owner: Array) -> None:
        """Of overlapping rows with one correlation id, the innermost runtime row is the call."""
        rows = self._index.repeated()
        if not len(rows):
            return
        start, end, thread = (self.rows[name][rows] for name in ("start_ns", "end_ns", "thread"))
        same = (keys[rows][1:] == keys[rows][:-1]) & (thread[1:] == thread[:-1]) & (start[1:] <= end[:-1])
        group = np.cumsum(np.append(False, ~same))
        order = np.lexsort((~self.each("driver")[rows], group))
        owner[rows] = rows[order[np.append(~same, True)]][group]
        if "stack" in self.rows:  # nsys puts the call stack on the outer row
            np.maximum.at(self.rows["stack"], owner[rows], self.rows["stack"][rows])

    def _merge_driver_calls(self, owner: Array) -> Array:
        """A driver call inside a runtime call is part of it. Return those of them that load a module."""
        driver = self.each("driver")
        own = owner == np.arange(len(owner), dtype=np.int32)
        inner, outer = np.flatnonzero(driver & own), np.flatnonzero(~driver & own)
        if not len(inner) or not len(outer):
            return inner[:0]
        start, end, thread = self.rows["start_ns"], self.rows["end_ns"], self.rows["thread"]
        # Most driver calls begin when every earlier runtime call has ended, which is cheap to see.
        busy_until = np.maximum.accumulate(np.where(driver, NULL, end))
        inner = inner[busy_until[inner] >= end[inner]]
        around = latest(thread[outer], outer, thread[inner], inner)
        nested = (around >= 0) & (end[outer[around]] >= end[inner]) & (end[outer[around]] > start[inner])
        inner = inner[nested]
        owner[inner] = outer[around[nested]]
        loads: Array = inner[self.rows["kind"][inner] == CallKind.MODULE_LOAD]
        return loads

    def capturing(self, rows: Array) -> Array:
        """Which of some calls a thread made between beginning and ending a stream capture."""
        begins, ends = ([f.name.endswith(edge) for f in self.functions] for edge in (_BEGIN_CAPTURE, "EndCapture"))
        if not any(begins):
            return np.zeros(len(rows), np.bool_)
        begin = translate(self.rows["name"], begins, np.bool_)
        edges, thread = np.flatnonzero(begin | translate(self.rows["name"], ends, np.bool_)), self.rows["thread"]
        last_edge = latest(thread[edges], edges, thread[rows], rows)
        return (last_edge >= 0) & begin[edges[last_edge]]

    def find(self, keys: Array, times: Array | None = None) -> Array:
        """The call with each key, or -1. Where calls share a key, the latest that began by the given time."""
        found = self._index.find(keys)
        if self._moved is not None:
            found = np.where(found >= 0, self._moved[found], found)
        shared_keys, starts, rows = self._reused
        if times is not None and len(rows):
            unsure = np.flatnonzero(Index(shared_keys).find(keys) >= 0)
            better = latest(shared_keys, starts, keys[unsure], times[unsure])
            found[unsure[better >= 0]] = rows[better[better >= 0]]
        return found
