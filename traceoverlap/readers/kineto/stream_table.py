"""The streams of a trace, and the targets of its synchronising calls as far as it names them."""

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import STREAMS, CallKind, StreamKind
from traceoverlap.core.trace import Array, Mask, Times, make_table
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import ON_EVENT, ON_RECORD, ON_STREAM, QUERIES, one_of
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kineto.fields import RECORD, Category
from traceoverlap.readers.rows import Columns, Index, distinct_rows, row_codes, size
from traceoverlap.readers.values import NO_ID, within

_DEFAULT_STREAM = 7  # in every trace of an NVIDIA GPU that has been seen to use it
_HELD_NS = (
    20_000  # an operation that starts this long after its call, and this soon after another's end, was held by it
)
_OFTEN = 3


def _ids(values: Array) -> Array:
    return within(values, 0, NO_ID - 1, -1)


def join_syncs(calls: Calls, found: Columns) -> Columns:
    """One row for each synchronising call, filled in from the events of `enable_cuda_sync_events`, if there are any.

    `stream` is still the stream's id. Few traces have an event for a record, but a wait names its record's stream.
    """
    kinds = calls.rows["kind"]
    call = np.flatnonzero(one_of(kinds, (CallKind.DEVICE_SYNC, *ON_STREAM, *ON_EVENT))).astype(np.int32)
    syncs = {name: np.full(len(call), -1, np.int64) for name in ("device", "stream", "event", "record")}
    row_of_call = np.full(size(calls.rows) + 1, -1, np.int32)
    row_of_call[call] = np.arange(len(call))
    owner, record = calls.find(_ids(found["correlation"]).clip(0)), calls.find(_ids(found[RECORD]).clip(0))
    row, kind = row_of_call[owner], np.append(kinds, CallKind.OTHER)[owner]
    is_record = found["category"] == Category.CUDA_EVENT
    event = _ids(np.where(is_record, found["event_id"], found["wait_on_cuda_event_id"]))
    device = within(found["device"], 0, 2**31 - 1, -1)

    bound = one_of(kind, ON_RECORD) & (np.append(kinds, CallKind.OTHER)[record] == CallKind.EVENT_RECORD)
    bound &= record < owner
    syncs["record"][row[bound]] = record[bound]
    for name, values in (("device", device), ("stream", _ids(found["wait_on_stream"])), ("event", event)):
        syncs[name][row_of_call[record[bound]]] = values[bound]
    fits = (row >= 0) & ((kind == CallKind.EVENT_RECORD) == is_record)
    own_stream = np.where(one_of(kind, ON_STREAM), _ids(found["stream"]), -1)
    for name, values in (("device", device), ("stream", own_stream), ("event", event)):
        syncs[name][row[fits]] = values[fits]
    syncs["event"][syncs["event"] >= 0] = row_codes(syncs["event"][syncs["event"] >= 0])[0]
    return {"call": call, **syncs}


def count_unnamed(syncs: Columns, calls: Columns, tally: Tally) -> None:
    """A record that nothing waits for needs no stream, and a query is no wait."""
    kind = calls["kind"][syncs["call"]]
    waits = ~one_of(kind, (*QUERIES, CallKind.EVENT_RECORD, CallKind.DEVICE_SYNC))
    lacks_stream = one_of(kind, ON_STREAM) & (syncs["stream"] < 0)
    lacks_record = one_of(kind, ON_RECORD) & (syncs["record"] < 0)
    tally.add("inferred_sync_targets", waits & (lacks_stream | lacks_record))


def _after_the_other(ops: Columns, issued: Times, mine: Mask, other: Mask) -> tuple[int, int]:
    """Of my operations, how many began before the other stream's earlier ones had ended, and how many just after."""
    order = np.argsort(issued[other], kind="stable")
    ended = np.append(0, np.maximum.accumulate(ops["end_ns"][other][order]))
    barrier = ended[np.searchsorted(issued[other][order], issued[mine])]
    start, own_turn = ops["start_ns"][mine], np.append(0, ops["end_ns"][mine][:-1])
    held = (barrier > np.maximum(issued[mine], own_turn) + _HELD_NS) & (barrier <= start) & (start < barrier + _HELD_NS)
    return int((start < barrier).sum()), int(held.sum())


def _is_blocking(ops: Columns, issued: Times, stream: Mask, default: Mask, stream_waits: int) -> bool:
    """PyTorch's own streams are non-blocking. Another library's is blocking if it always takes turns with the default
    stream, and is held up by that more often than the program's waits for events can explain."""
    early, held = np.add(_after_the_other(ops, issued, stream, default), _after_the_other(ops, issued, default, stream))
    return bool(not early and held >= stream_waits + _OFTEN)


def resolve_streams(ops: Columns, syncs: Columns, calls: Columns, pid: int, tally: Tally) -> pa.Table:
    """Make `stream` in operations and syncs a row of the table of streams, and return that table."""
    # A process counts its streams over all devices, and a wait may name another device than its stream's.
    known = Index(ops["stream"]).find(syncs["stream"])
    has_work = (syncs["stream"] >= 0) & (known >= 0)
    syncs["device"][has_work] = ops["device"][known[has_work]]
    named = (syncs["stream"] >= 0) & (syncs["device"] >= 0)
    row, places = distinct_rows(*(np.concatenate([ops[key], syncs[key][named]]) for key in ("device", "stream")))
    ops["stream"], syncs["stream"] = row[: size(ops)], np.full(len(named), -1, np.int32)
    syncs["stream"][named] = row[size(ops) :]

    context, priority = np.zeros(len(places), np.int64), np.zeros(len(places), np.int32)
    priority[ops["stream"]] = ops["priority"]
    context_of = {row[0]: row[1] for row in distinct_rows(ops["device"], ops["context"])[1]}  # PyTorch has one a device
    context[:] = [context_of.get(device, 0) for device, _ in places]
    kinds = [StreamKind.LEGACY if stream == _DEFAULT_STREAM else StreamKind.NON_BLOCKING for _, stream in places]
    issued, has_call = np.append(calls["start_ns"], 0)[ops["call"]], ops["call"] >= 0
    stream_waits = int((calls["kind"] == CallKind.STREAM_WAIT).sum())
    worked_often = np.flatnonzero(np.bincount(ops["stream"][has_call]) >= max(stream_waits // 2, _OFTEN)).tolist()
    for default in (one for one, kind in enumerate(kinds[:]) if kind == StreamKind.LEGACY):
        for one in worked_often:
            if one != default and places[one][0] == places[default][0]:
                in_stream, in_default = has_call & (ops["stream"] == one), has_call & (ops["stream"] == default)
                if _is_blocking(ops, issued, in_stream, in_default, stream_waits):
                    kinds[one] = StreamKind.BLOCKING
    tally.add("inferred_stream_kinds", len(places) if len(places) > 1 else 0)
    devices, ids = [device for device, _ in places], [stream for _, stream in places]
    columns = {"pid": [pid] * len(places), "device": devices, "context": context, "id": ids}
    return make_table(STREAMS, {**columns, "kind": kinds, "priority": priority})
