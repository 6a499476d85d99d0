"""CUDA's ordering and blocking rules, one function each. Every edge names the rule that made it."""

from typing import Final, NamedTuple

import numpy as np

from traceoverlap.core.compiled import frozen, inlined, loop
from traceoverlap.core.schema import StreamKind
from traceoverlap.core.trace import Array, Rows
from traceoverlap.graph.program import (
    ENGINES,
    NO_WAIT,
    NOTHING,
    OP,
    SM,
    WAIT_DEVICE,
    WAIT_STREAM,
    Program,
    Streams,
)

# What holds back an operation.
STREAM_ORDER: Final = 0
EVENT: Final = 1
LEGACY_BARRIER: Final = 2
COPY_QUEUE: Final = 3
# What holds back the host.
STREAM_DRAIN: Final = 4
DEVICE_DRAIN: Final = 5
AWAITED: Final = 6

_UNLISTED: Final = -2  # in a _Busy list, where -1 is the end
_LEGACY: Final = int(StreamKind.LEGACY)
_NON_BLOCKING: Final = int(StreamKind.NON_BLOCKING)


class Graph(NamedTuple):
    """The edges into action i: the host's are ``first[i]:middle[i]``, and the GPU's ``middle[i]:first[i + 1]``."""

    first: Rows
    middle: Rows
    source: Rows  # per edge, the action that is waited for
    rule: Array


class _Busy(NamedTuple):
    """For each context, a list of the streams that got work since the list was last taken."""

    head: Rows  # per context, the first stream of its list
    link: Rows  # per stream, the next one, or _UNLISTED


class _State(NamedTuple):
    edges: Array  # one number: how many there are so far
    last: Rows  # per stream, its latest action
    last_legacy: Rows  # per context, the latest action in the legacy stream
    last_drain: Rows  # per context, the latest wait for the whole device
    last_legacy_drain: Rows  # per context, the latest wait for the legacy stream
    last_queued: Rows  # per queue and engine, the latest copy
    since_legacy: _Busy
    since_drain: _Busy


@inlined
def _add(graph: Graph, state: _State, source: int, rule: int) -> None:
    if source >= 0:
        edge = state.edges[0]
        graph.source[edge] = source
        graph.rule[edge] = rule
        state.edges[0] = edge + 1


@inlined
def _enlist(busy: _Busy, context: int, stream: int) -> None:
    if busy.link[stream] == _UNLISTED:
        busy.link[stream] = busy.head[context]
        busy.head[context] = stream


@inlined
def _add_all(graph: Graph, state: _State, busy: _Busy, context: int, rule: int) -> None:
    """Each stream is listed once per piece of work, so thousands of streams still give a linear number of edges."""
    stream = busy.head[context]
    busy.head[context] = -1
    while stream >= 0:
        _add(graph, state, state.last[stream], rule)
        later = busy.link[stream]
        busy.link[stream] = _UNLISTED
        stream = later


@inlined
def _stream_drain(graph: Graph, state: _State, streams: Streams, stream: int, action: int) -> None:
    """Waiting for a stream waits for its last work; the legacy stream stands for the blocking streams too."""
    _add(graph, state, state.last[stream], STREAM_DRAIN)
    if streams.kind[stream] == _LEGACY:
        context = streams.context[stream]
        _add(graph, state, state.last_legacy_drain[context], STREAM_DRAIN)
        if state.since_legacy.head[context] >= 0:  # this wait now stands for those streams
            state.last_legacy_drain[context] = action
        _add_all(graph, state, state.since_legacy, context, STREAM_DRAIN)


@inlined
def _device_drain(graph: Graph, state: _State, context: int, action: int) -> None:
    """Waiting for the device waits for every stream. The previous such wait stands for the work before it."""
    _add(graph, state, state.last_drain[context], DEVICE_DRAIN)
    _add_all(graph, state, state.since_drain, context, DEVICE_DRAIN)
    state.last_drain[context] = action


@inlined
def _stream_order(graph: Graph, state: _State, stream: int) -> None:
    """A stream runs in the order of issue, whichever threads feed it."""
    _add(graph, state, state.last[stream], STREAM_ORDER)


@inlined
def _legacy_barrier(graph: Graph, state: _State, streams: Streams, stream: int, action: int) -> None:
    """Work in the legacy stream waits for the blocking streams of its context, and they wait for it."""
    context = streams.context[stream]
    if streams.kind[stream] == _LEGACY:
        _add_all(graph, state, state.since_legacy, context, LEGACY_BARRIER)
        if state.last_legacy_drain[context] < action:
            _add(graph, state, state.last_legacy_drain[context], LEGACY_BARRIER)
        state.last_legacy[context], state.last_legacy_drain[context] = action, -1
    elif streams.kind[stream] != _NON_BLOCKING:
        if state.last_legacy[context] > state.last[stream]:
            _add(graph, state, state.last_legacy[context], LEGACY_BARRIER)
        _enlist(state.since_legacy, context, stream)


@inlined
def _copy_queue(graph: Graph, state: _State, queue: int, engine: int, action: int) -> None:
    """Copies that go through one hardware queue run in the order of issue, ready or not."""
    slot = queue * ENGINES + engine
    _add(graph, state, state.last_queued[slot], COPY_QUEUE)
    state.last_queued[slot] = action


@loop
def _connect(count: int, program: Program, streams: Streams, engine: Array, graph: Graph, state: _State) -> None:
    enqueues, waits, stream_of = program.enqueues, program.wait, program.stream
    awaits, needs = program.awaits, program.needs
    for action in range(count):
        stream = stream_of[action]
        if awaits[action] >= 0:
            _add(graph, state, awaits[action], AWAITED)
        if waits[action] != NO_WAIT and stream >= 0:
            if waits[action] == WAIT_STREAM:
                _stream_drain(graph, state, streams, stream, action)
            elif waits[action] == WAIT_DEVICE:
                _device_drain(graph, state, streams.context[stream], action)
        graph.middle[action] = state.edges[0]
        if enqueues[action] != NOTHING:
            _stream_order(graph, state, stream)
            _legacy_barrier(graph, state, streams, stream, action)
            if needs[action] >= 0:
                _add(graph, state, needs[action], EVENT)
            is_a_copy = enqueues[action] == OP and engine[action] % ENGINES != SM
            if is_a_copy and streams.queue[stream] >= 0:
                _copy_queue(graph, state, streams.queue[stream], engine[action] % ENGINES, action)
            _enlist(state.since_drain, streams.context[stream], stream)
            state.last[stream] = action
        graph.first[action + 1] = state.edges[0]


def build_graph(program: Program, streams: Streams, engine: Array) -> Graph:
    """Apply the rules to a program. `engine` says which engine serves each action."""
    most = 9 * program.size  # an action adds at most seven edges, and enters two lists
    graph = Graph(
        np.zeros(program.size + 1, np.int32),
        np.empty(program.size, np.int32),
        np.empty(most, np.int32),
        np.empty(most, np.int8),
    )

    def none(size: int) -> Rows:
        return np.full(size, -1, np.int32)

    state = _State(
        edges=np.zeros(1, np.int32),
        last=none(streams.size),
        last_legacy=none(streams.size),
        last_drain=none(streams.size),
        last_legacy_drain=none(streams.size),
        last_queued=none(streams.size * ENGINES),
        since_legacy=_Busy(none(streams.size), np.full(streams.size, _UNLISTED, np.int32)),
        since_drain=_Busy(none(streams.size), np.full(streams.size, _UNLISTED, np.int32)),
    )
    _connect(program.size, program, streams, frozen(engine, np.int16), graph, state)
    used = state.edges[0]
    return Graph(frozen(graph.first), frozen(graph.middle), frozen(graph.source[:used]), frozen(graph.rule[:used]))
