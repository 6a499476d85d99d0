"""The streams that operations and synchronising calls refer to, and which of them is the legacy default stream."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import STREAMS, CallKind, OpKind, StreamKind
from traceoverlap.core.trace import make_table
from traceoverlap.readers.nsys.reading import ID_MASK, Reading
from traceoverlap.readers.rows import Columns, occurring, renumber, translate

Place = tuple[int, ...]  # process, device, context, stream

_FLAGS = {1: StreamKind.BLOCKING, 2: StreamKind.NON_BLOCKING, 3: StreamKind.LEGACY}
_USUAL_DEFAULT_STREAM = 7  # in a process's first context


class _Listed:
    """What the export's own tables say. They count processes by plain pid."""

    def __init__(self, reading: Reading) -> None:
        db, where = reading.db, ("processId", "contextId", "deviceId")
        contexts = db.records("TARGET_INFO_CUDA_NULL_STREAM", *where, "streamId")
        contexts += db.records("TARGET_INFO_CUDA_CONTEXT_INFO", *where, "nullStreamId")
        self.default = {(pid, context): stream for pid, context, _, stream in contexts if stream}
        self.device = {row[:2]: row[2] for row in contexts if None not in row[:3] and 0 <= row[2] < 2**31}
        self.contexts: dict[tuple[int, int], list[int]] = defaultdict(list)
        self.details: dict[tuple[int, int, int], tuple[StreamKind, int]] = {}
        streams = db.records("TARGET_INFO_CUDA_STREAM", "processId", "contextId", "streamId", "flag", "priority")
        for pid, context, stream, flag, priority in streams:
            signed = ((priority or 0) + 2**31) % 2**32 - 2**31
            self.details[pid, context, stream] = _FLAGS.get(flag, StreamKind.UNKNOWN), signed
            self.contexts[pid, stream].append(context)
        self.named = set(self.default) | {key[:2] for key, (k, _) in self.details.items() if k == StreamKind.LEGACY}

    def home(self, place: Place) -> Place:
        """A synchronisation row can name the calling thread's context rather than the stream's."""
        process, _, context, stream = place
        pid = process & ID_MASK
        contexts = self.contexts.get((pid, stream), [])
        if contexts and context not in contexts and (pid, contexts[0]) in self.device:
            return process, self.device[pid, contexts[0]], contexts[0], stream
        return place

    def describe(self, place: Place, per_thread: bool) -> tuple[StreamKind, int]:
        """A stream's kind and priority."""
        process, _, context, stream = place
        kind, priority = self.details.get((process & ID_MASK, context, stream), (StreamKind.UNKNOWN, 0))
        if self.default.get((process & ID_MASK, context)) == stream:
            return StreamKind.LEGACY, priority
        if per_thread and kind != StreamKind.NON_BLOCKING:
            return StreamKind.BLOCKING, priority
        return kind, priority


def _guess_default_streams(listed: _Listed, streams: list[Place], kinds: list[StreamKind], copied: list[int]) -> int:
    """A synchronous copy runs in the default stream. Return the number of guesses."""
    usual = [row for row, place in enumerate(streams) if place[3] == _USUAL_DEFAULT_STREAM]
    settled, guesses = set(listed.named), 0
    for row in copied + usual:
        process, _, context, _ = streams[row]
        if kinds[row] == StreamKind.UNKNOWN and (process & ID_MASK, context) not in settled:
            settled.add((process & ID_MASK, context))
            kinds[row] = StreamKind.LEGACY
            guesses += 1
    return guesses


def resolve_streams(reading: Reading, ops: Columns, syncs: Columns, calls: Columns) -> pa.Table:
    """Give operations and syncs their `device` and `stream`, and return the streams table."""
    listed, places = _Listed(reading), reading.places.values
    ops["device"] = translate(ops["place"], [place[1] for place in places])
    ops["stream"] = np.where(ops["kind"] == OpKind.MIGRATION, -1, ops["place"])
    worked = {places[code] for code in occurring(ops["stream"], len(places))}
    by_id = {(place[0], place[3]): place for place in sorted(worked, reverse=True)}
    homes = [place if place in worked else by_id.get((place[0], place[3])) or listed.home(place) for place in places]
    syncs["stream"] = np.where(syncs["has_stream"], syncs["place"], -1)
    syncs["device"] = np.where(
        syncs["has_stream"],
        translate(syncs["place"], [place[1] for place in homes]),
        translate(syncs["place"], [place[1] for place in places]),
    )
    streams: list[Place] = renumber(homes, ops["stream"], syncs["stream"])

    per_thread: set[int] = set()
    if calls["per_thread"].any():
        for rows in (ops, syncs):
            per_thread.update(
                occurring(rows["stream"][np.append(calls["per_thread"], False)[rows["call"]]], len(streams))
            )
    described = [listed.describe(place, row in per_thread) for row, place in enumerate(streams)]
    kinds = [kind for kind, _ in described]
    if StreamKind.UNKNOWN in kinds:
        copies = np.append(calls["kind"] == CallKind.COPY, False)[ops["call"]] & (ops["kind"] != OpKind.PEER)
        guesses = _guess_default_streams(listed, streams, kinds, occurring(ops["stream"][copies], len(streams)))
        reading.tally.add("guessed_default_streams", guesses)
        reading.tally.add("unknown_streams", kinds.count(StreamKind.UNKNOWN))
    columns = {name: [place[n] for place in streams] for n, name in enumerate(("pid", "device", "context", "id"))}
    columns["pid"] = [process & ID_MASK for process in columns["pid"]]
    return make_table(STREAMS, {**columns, "kind": kinds, "priority": [priority for _, priority in described]})
