"""A run as flat arrays, with a row for each *action*: a call that issues work, marks a stream or may wait.

Actions stand in the order of issue, and every reference points to an earlier one, so no program can deadlock.
Times count from the start of the window. docs/architecture.md explains the words.
"""

from __future__ import annotations

from typing import Any, Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Mask, Rows, Times

# Program.enqueues: what an action puts into its stream.
NOTHING: Final = 0  # it concerns only the host, as a synchronize or an allocation does
MARK: Final = 1  # an event record or a stream wait; if it has `work`, the stream stands still for that long
OP: Final = 2  # a GPU operation

# Program.wait: the earlier work that the host waits for in this action, besides the action that it `awaits`.
NO_WAIT: Final = 0
WAIT_STREAM: Final = 1
WAIT_DEVICE: Final = 2

# Program.hold: whether the call waits for the very operation that it issues, as cudaMemcpy does, and until when.
NO_HOLD: Final = 0
UNTIL_START: Final = 1
UNTIL_END: Final = 2

# Program.flags: why an action behaves as it does, which tells each fix what to change.
PAGEABLE: Final = 1 << 0
BLOCKING_COPY: Final = 1 << 1
SYNC: Final = 1 << 2  # an explicit wait or a poll
POLL: Final = 1 << 3
ON_EVENT: Final = 1 << 4  # an event synchronize or a stream wait
ALLOC: Final = 1 << 5
FREE: Final = 1 << 6
BLOCKING_LAUNCH: Final = 1 << 7
LOADING: Final = 1 << 8
QUEUE_FULL: Final = 1 << 9
GRAPHED: Final = 1 << 10  # a node of a graph that a fix has made, other than the first
RIGID: Final = 1 << 11  # no fix may move it: its call is unknown, or it communicates with other GPUs
FINISH: Final = 1 << 12  # the host reaches the end of the window
FAULTING: Final = 1 << 13  # a kernel that stalled on managed memory
UNDER_WAY: Final = 1 << 14  # an operation that was running when the window began
STAGED: Final = 1 << 15  # an upload of pageable data that a library copied into a pinned buffer of its own
UNDIVIDED: Final = 1 << 16  # one of several copies that a single call made: a batch, or a peer copy through the host
IN_STREAM_ORDER: Final = 1 << 17  # an allocation or free from a pool, which never waits for the device
COLD: Final = 1 << 18  # a call that is slow because it comes just after a long blocking one
ROUND_TRIP: Final = 1 << 24  # a copy of an array that goes up before each kernel and comes down after it
NO_INPUT: Final = 1 << 25  # it leads up to an upload, but the pause before it is not spent on getting that data
AFTER_UPDATE: Final = 1 << 26  # a read-back between an optimizer's step and the next forward pass, so it only logs

# Lanes: operations that share their latencies. The first four are also the engines of a GPU.
UP: Final = 0
DOWN: Final = 1
PEER: Final = 2
SM: Final = 3
GRAPH: Final = 4
NO_LANE: Final = 5
ENGINES: Final = 4
LANES: Final = 6

_OWN_LANES = {OpKind.UPLOAD: UP, OpKind.DOWNLOAD: DOWN, OpKind.PEER: PEER, OpKind.GRAPH: GRAPH}
_LANE_OF_KIND = np.array([_OWN_LANES.get(kind, SM) for kind in OpKind], np.int8)


class Program(NamedTuple):
    """The actions, column by column.

    The host *enters* an action's call `gap` after it left the one before. Let *waited* be when the work that the
    action waits for has ended. An action without an operation leaves at ``max(enter + cost, waited + tail)``. One with
    an operation issues it at ``max(enter, waited) + cost``, and leaves then, or `tail` after its `hold` is over.
    """

    enqueues: Array
    wait: Array
    hold: Array
    flags: Array
    kind: Array  # an OpKind, or -1
    lane: Array  # follows from the kind
    thread: Rows
    stream: Rows  # in Streams
    gap: Times  # host time since the thread's previous action
    copy_gap: Times  # the part of that which stages or frees a pageable buffer
    due: Times  # if not 0, the gap is a wait for input that comes at this time
    cost: Times  # the call's own work on the host
    tail: Times  # how long the host takes to wake up after a wait
    work: Times  # how long the operation takes with the GPU and the link to itself
    bytes: Array
    fill: Array  # see schema.OPS
    needs: Rows  # an action that must end before this one starts on the GPU
    awaits: Rows  # an action whose end the host waits for
    follows: Rows  # an action of another thread that hands work to this one
    origin: Rows  # the recorded action that this one stems from
    inferred: Array  # the number of the inference that the action's wait rests on, or 0

    @property
    def size(self) -> int:
        return len(self.enqueues)

    @property
    def blocks(self) -> Mask:
        """The actions in which the host may wait for the GPU."""
        mask: Mask = (self.wait != NO_WAIT) | (self.hold != NO_HOLD) | (self.awaits >= 0)
        return mask

    def has(self, flags: int) -> Mask:
        mask: Mask = self.flags & flags != 0
        return mask

    def replace(self, **columns: Any) -> Program:
        if "kind" in columns:
            columns["lane"] = pick(_LANE_OF_KIND, np.asarray(columns["kind"]), NO_LANE)
        return self._replace(**{name: frozen(values, _TYPES[name]) for name, values in columns.items()})

    def edit(self, rows: Rows | Mask, **values: Any) -> Program:
        """Return a program with new values in the given rows. Columns that stay the same are shared."""
        columns = {}
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        for name, value in values.items():
            if (getattr(self, name)[rows] != value).any():
                columns[name] = getattr(self, name).copy()
                columns[name][rows] = value
        return self.replace(**columns)

    def take(self, rows: Rows, stand_in: Rows | None = None) -> Program:
        """Return a program of the given rows, in the given order. A row may be left out, or taken several times.

        A reference follows its target to its new place; to the last one, if there are several. `stand_in` names, per
        action, the action that takes over the references to it. A reference is dropped if its target is gone, or now
        comes later.
        """
        position = np.arange(len(rows), dtype=np.int32)
        new_place = np.full(self.size, -1, np.int32)
        new_place[rows] = position
        if stand_in is not None:
            new_place = pick(new_place, stand_in)
        columns = {name: values[rows] for name, values in self._asdict().items()}
        for name in REFERENCES:
            target = pick(new_place, columns[name])
            columns[name] = np.where(target < position, target, -1)
        return self.replace(**columns)


REFERENCES = ("needs", "awaits", "follows")
_TYPES: dict[str, Any] = {
    **dict.fromkeys(("enqueues", "wait", "hold", "kind", "lane", "inferred"), np.int8),
    **dict.fromkeys(("thread", "stream", "origin", *REFERENCES), np.int32),
    **dict.fromkeys(("gap", "copy_gap", "due", "cost", "tail", "work", "bytes"), np.int64),
    "flags": np.int32,
    "fill": np.float32,
}


def make_program(size: int, **columns: Any) -> Program:
    """Build a program; a column that is left out is zero, or -1 where that means none."""
    none = np.full(size, -1, np.int32)
    columns = (
        dict.fromkeys(("kind", "stream", *REFERENCES), none) | {"origin": np.arange(size, dtype=np.int32)} | columns
    )
    return Program(*(frozen(np.zeros(size, _TYPES[name])) for name in Program._fields)).replace(**columns)


class Streams(NamedTuple):
    """The trace's streams, then those that fixes have added. Devices, contexts and processes count from 0."""

    device: Array
    context: Array
    process: Array
    kind: Array  # a StreamKind
    priority: Array
    queue: Array  # streams with the same number put their copies through one queue, in the order of issue; or -1

    @property
    def size(self) -> int:
        return len(self.device)

    def replace(self, **columns: Any) -> Streams:
        return self._replace(**{name: frozen(values, np.int32) for name, values in columns.items()})


def make_streams(**columns: Any) -> Streams:
    """Build streams; a column that is left out is zero, and no queue is shared."""
    size = len(columns["kind"])
    columns.setdefault("queue", np.full(size, -1))
    return Streams(*(frozen(columns.get(name, np.zeros(size)), np.int32) for name in Streams._fields))


class Timing(NamedTuple):
    """When each action happened, in a recording or in a replay."""

    enter: Times  # the host began the call
    leave: Times  # the call returned
    start: Times  # the operation began on the GPU
    end: Times  # it ended; for a mark, the stream passed it

    def freeze(self) -> Timing:
        return Timing(*(frozen(values, np.int64) for values in self))
