"""The GPU operations and the API calls among the events."""

from collections.abc import Mapping

import numpy as np

from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.readers.call_index import Calls
from traceoverlap.readers.call_kinds import UNNAMED, function
from traceoverlap.readers.gpu_model import Gpu
from traceoverlap.readers.kineto.events import Events
from traceoverlap.readers.kineto.fields import Category
from traceoverlap.readers.kineto.names import call_name, copy_kind
from traceoverlap.readers.rows import NULL, Columns, distinct_rows, keep, renumber, size, sort_rows, translate
from traceoverlap.readers.values import LARGEST_COPY, NO_ID, OP_WORDS, correlations, within

_BEFORE_THE_CAPTURE_NS = 10**9


def _drop_unusable_ops(events: Events, raw: Columns) -> None:
    usable = (raw["start_ns"] != NULL) & (raw["start_ns"] <= raw["end_ns"])
    usable &= (raw["device"] >= 0) & (raw["device"] < 2**31)
    # Kineto writes 0 for a time that it has lost.
    others = np.concatenate([raw["start_ns"], events.tables["calls"]["start_ns"]])
    if not ((others > 0) & (others < _BEFORE_THE_CAPTURE_NS)).any() and (others > 0).any():
        usable &= raw["start_ns"] != 0
    events.tally.add("unusable_ops", ~usable)
    keep(raw, usable)


def _describe(category: int, name: str) -> tuple[OpKind | None, Memory, str]:
    """The kind of an operation, or None for an unknown copy, its memory, and its full name."""
    if category == Category.KERNEL:
        return OpKind.KERNEL, Memory.NONE, name or UNNAMED
    kind, memory = copy_kind(name) if category == Category.GPU_MEMCPY else (OpKind.MEMSET, Memory.NONE)
    return kind, memory, OP_WORDS[OpKind.OTHER_COPY if kind is None else kind]


def read_ops(events: Events, gpus: Mapping[int, Gpu]) -> tuple[Columns, list[str]]:
    """The sorted operations, and what the codes in `name` stand for. `stream` is still the stream's id, or -1."""
    raw, texts, tally = events.tables.pop("ops"), [*events.texts.values, ""], events.tally
    raw["device"] = np.where(raw["device"] == NULL, raw["inDevice"], raw["device"])  # as a peer copy names it
    # PyTorch's CUPTI monitor can show a graph's nodes on lanes of its own, whose numbers are no streams.
    raw["stream"] = np.where(raw["original_stream"] == NULL, raw["stream"], raw["original_stream"])
    _drop_unusable_ops(events, raw)
    sort, sorts = distinct_rows(raw["category"].astype(np.int32), raw["name"])
    kinds, memories, names = (
        zip(*(_describe(category, texts[name]) for category, name in sorts), strict=True) if sorts else ((), (), ())
    )
    ops = {
        "start_ns": raw["start_ns"],
        "end_ns": raw["end_ns"],
        "kind": translate(sort, [OpKind.OTHER_COPY if kind is None else kind for kind in kinds], np.int8),
        "memory": translate(sort, memories, np.int8),
        "name": sort.copy(),
        "device": raw["device"].astype(np.int32),
        "context": within(raw["context"], 0, NO_ID - 1, 0),
        "stream": within(raw["stream"], 0, NO_ID - 1, -1),
        "priority": within(raw["priority"], -(2**31), 2**31 - 1, 0).astype(np.int32),
        "correlation": correlations(raw["correlation"]),
        "bytes": within(raw["bytes"], 0, LARGEST_COPY, 0),
        "fill": np.zeros(size(raw), np.float32),
    }
    is_kernel = ops["kind"] == OpKind.KERNEL
    for device in np.unique(ops["device"]).tolist():
        rows = is_kernel & (ops["device"] == device)
        launch = (raw[name][rows] for name in ("grid", "block", "registers per thread", "shared memory"))
        ops["fill"][rows] = gpus.get(device, Gpu()).fill(*launch)
    tally.add("unknown_kernel_sizes", is_kernel & (raw["grid"] == 0))
    tally.add("unknown_copy_kinds", translate(sort, [kind is None for kind in kinds], np.bool_, False))
    tally.add("unknown_memory_kinds", ops["memory"] == Memory.UNKNOWN)
    tally.add("missing_names", translate(sort, [name == UNNAMED for name in names], np.bool_, False))
    tally.add("missing_values", (ops["stream"] < 0) | (~is_kernel & (ops["bytes"] != raw["bytes"])))
    distinct = renumber(names, ops["name"])
    ties = ("end_ns", "device", "stream", "correlation", "kind", "name", "bytes")
    tally.add("duplicate_rows", sort_rows(ops, "start_ns", *ties))
    return ops, distinct


def usable_calls(events: Events) -> Columns:
    raw = events.tables.pop("calls")
    usable = raw["start_ns"] != NULL
    events.tally.add("unusable_calls", ~usable)
    keep(raw, usable)
    events.tally.add("reversed_calls", raw["end_ns"] < raw["start_ns"])
    raw["end_ns"] = np.maximum(raw["start_ns"], raw["end_ns"])
    return raw


def index_calls(events: Events, raw: Columns) -> Calls:
    """Name and sort the calls. A trace has no return values, so none has failed."""
    texts = [*events.texts.values, ""]
    name, spellings = distinct_rows(raw["name"], within(raw["cbid"], 0, 2**16, -1))
    functions = renumber([function(call_name(texts[text], number)) for text, number in spellings], name)
    rows = {
        **{key: raw[key] for key in ("start_ns", "end_ns", "thread")},
        "name": name,
        "correlation": correlations(raw["correlation"]),
        "failed": np.zeros(len(name), np.bool_),
    }
    # Old traces count whole microseconds, so calls that begin together are told apart by their ids.
    events.tally.add("duplicate_rows", sort_rows(rows, "start_ns", "correlation", "thread", "-end_ns", "name"))
    return Calls(rows, functions, rows["correlation"].astype(np.int64), events.tally)
