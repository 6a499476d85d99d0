"""GPU operations: kernels, graph launches, copies and memsets."""

from collections.abc import Callable
from functools import partial

import numpy as np

from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.core.trace import Array
from traceoverlap.readers.call_kinds import UNNAMED
from traceoverlap.readers.limits import LONGEST_SIGNATURE
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.devices import Gpus
from traceoverlap.readers.nsys.reading import Reading
from traceoverlap.readers.rows import (
    NULL,
    Columns,
    concat,
    distinct_rows,
    keep,
    recode,
    renumber,
    size,
    sort_rows,
    translate,
)
from traceoverlap.readers.values import LARGEST_COPY, NO_ID, OP_WORDS, correlations, is_time, within

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
GRAPHS = "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
COPIES = "CUPTI_ACTIVITY_KIND_MEMCPY"
MEMSETS = "CUPTI_ACTIVITY_KIND_MEMSET"
OP_TABLES = {KERNELS: "kernels", GRAPHS: "graph launches", COPIES: "copies", MEMSETS: "memsets"}

_COPY_KINDS = (  # by CUPTI's copyKind
    OpKind.OTHER_COPY,
    *(OpKind.UPLOAD, OpKind.DOWNLOAD) * 2,
    *(OpKind.DEVICE_COPY,) * 4,
    OpKind.OTHER_COPY,
    OpKind.PEER,
    *(OpKind.MIGRATION,) * 3,
)
_MEMORY_KINDS = {0: Memory.PAGEABLE, 1: Memory.PINNED, 4: Memory.MANAGED, 6: Memory.MANAGED}
_ASKED_FOR = 1  # the migrationCause of a prefetch by the program


def kernel_name_id(db: Database) -> str:
    """SQL for the id of the fullest name that a kernel has."""
    return f"ifnull({db.number(KERNELS, 'demangledName')}, {db.number(KERNELS, 'shortName')})"


def op_columns(reading: Reading, table: str) -> dict[str, str]:
    number = partial(reading.db.number, table)
    columns = {"start_ns": number("start"), "end_ns": number("end"), **reading.place_columns(table)}
    if table == KERNELS:
        columns |= {
            "name": kernel_name_id(reading.db),
            "blocks": " * ".join(number(f"grid{axis}") for axis in "XYZ"),
            "threads": " * ".join(number(f"block{axis}") for axis in "XYZ"),
            "registers": number("registersPerThread"),
            "shared": f"{number('staticSharedMemory', 0)} + {number('dynamicSharedMemory', 0)}",
        }
    if table == COPIES:
        kind = number("copyKind")
        columns["copy"] = kind
        columns["memory"] = (
            f"CASE WHEN {kind} IN (1, 3) THEN {number('srcKind')} WHEN {kind} IN (2, 4) THEN {number('dstKind')} "
            f"ELSE {number('migrationCause')} END"
        )
    if table in (COPIES, MEMSETS):
        columns["bytes"] = number("bytes")
    return columns


def _fill(reading: Reading, gpus: Gpus, raw: Columns, places: Array) -> Array:
    codes, found = distinct_rows(places)
    owners = [gpus.find(*reading.places.values[place][:2]) for (place,) in found]
    fill = np.empty(len(places), np.float32)
    for gpu in set(owners):
        rows = translate(codes, [owner == gpu for owner in owners], np.bool_) if len(set(owners)) > 1 else slice(None)
        fill[rows] = gpu.fill(*(raw[name][rows] for name in ("blocks", "threads", "registers", "shared")))
    return fill


def copy_details(reading: Reading, raw: Columns) -> Columns:
    copy = within(raw["copy"], 0, len(_COPY_KINDS) - 1, 0)
    kind = translate(copy, _COPY_KINDS, np.int8)
    hosted = (kind == OpKind.UPLOAD) | (kind == OpKind.DOWNLOAD)
    side = translate(within(raw["memory"], 0, 7, 7), [_MEMORY_KINDS.get(n, Memory.UNKNOWN) for n in range(8)], np.int8)
    cause = np.where(raw["memory"] == _ASKED_FOR, Memory.PREFETCHED, Memory.FAULTED)
    memory = np.select([hosted, kind == OpKind.MIGRATION], [side, cause], Memory.NONE).astype(np.int8)
    reading.tally.add("unknown_copy_kinds", copy == 0)
    reading.tally.add("unknown_memory_kinds", memory == Memory.UNKNOWN)
    return {"kind": kind, "memory": memory}


def _convert(reading: Reading, gpus: Gpus, table: str, raw: Columns) -> Columns:
    usable = is_time(raw["start_ns"]) & is_time(raw["end_ns"]) & (raw["start_ns"] <= raw["end_ns"])
    usable &= (raw["device"] >= 0) & (raw["device"] < 2**31)
    reading.tally.add("unusable_ops", ~usable)
    keep(raw, usable)
    count = size(raw)
    ops = {
        "start_ns": raw["start_ns"],
        "end_ns": raw["end_ns"],
        "place": reading.encode_places(raw),
        "correlation": correlations(raw["correlation"]),
        "kind": np.full(count, {KERNELS: OpKind.KERNEL, GRAPHS: OpKind.GRAPH}.get(table, OpKind.MEMSET), np.int8),
        "name": reading.string_ids.encode(raw["name"]) if table == KERNELS else np.full(count, -1, np.int32),
        "bytes": np.zeros(count, np.int64),
        "memory": np.zeros(count, np.int8),
        "fill": np.full(count, table == GRAPHS, np.float32),
    }
    if table == KERNELS:
        ops["fill"] = _fill(reading, gpus, raw, ops["place"])
    if table == COPIES:
        ops |= copy_details(reading, raw)
    missing = (raw["process"] == NULL) | (raw["stream"] < 0) | (raw["stream"] >= NO_ID)
    missing &= ops["kind"] != OpKind.MIGRATION
    if "bytes" in raw:
        ops["bytes"][:] = within(raw["bytes"], 0, LARGEST_COPY, 0)
        missing |= ops["bytes"] != raw["bytes"]
    reading.tally.add("missing_values", missing)
    return ops


def require_op_columns(db: Database, table: str) -> None:
    db.require(table, "start", "end", "deviceId", "streamId")
    if table == COPIES:
        db.require(table, "copyKind")


def scan_ops(reading: Reading, gpus: Gpus, device: int | None, where: Callable[[str], Condition]) -> Columns:
    """Read the operations that meet a condition, which is given for each table."""
    db, parts = reading.db, []
    for table, what in OP_TABLES.items():
        require_op_columns(db, table)
        condition = where(table)
        if device is not None:
            condition &= Condition(f"{db.number(table, 'deviceId')} = {device}")
        convert = partial(_convert, reading, gpus, table)
        parts.append(db.scan(table, op_columns(reading, table), condition, convert, stage=f"Reading {what}"))
    return concat(parts, sum(map(size, parts)))


def tidy_ops(reading: Reading, ops: Columns) -> tuple[list[str], list[tuple[int, ...]]]:
    """Give the operations full names and sort them. Return what the codes in `name` and `place` now stand for."""
    ids = [string for (string,) in reading.string_ids.values]
    strings = reading.db.strings(ids, LONGEST_SIGNATURE)
    texts = [strings.get(string) or UNNAMED for string in ids]
    reading.tally.add("missing_names", translate(ops["name"], [t == UNNAMED for t in texts], np.bool_, False))
    ops["name"] = np.where(ops["name"] < 0, ops["kind"].astype(np.int32) + len(texts), ops["name"])
    names = renumber(texts + [OP_WORDS[kind] for kind in OpKind], ops["name"])
    places = renumber(reading.places.values, ops["place"])
    ties = ("end_ns", "place", "correlation", "kind", "name", "bytes", "memory", "fill")
    reading.tally.add("duplicate_rows", sort_rows(ops, "start_ns", *ties))
    recode(reading.places.numbers(places), ops["place"])
    return names, places
