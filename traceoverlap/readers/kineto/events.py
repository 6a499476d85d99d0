"""All the events of a file that have a length, as numpy columns, in a table for each sort of event."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from traceoverlap.core.trace import Array, Mask
from traceoverlap.readers.bulk_reading import in_parallel, integers, is_present
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kineto import fields
from traceoverlap.readers.kineto.fields import Category, category_of
from traceoverlap.readers.kineto.json_file import JsonFile
from traceoverlap.readers.kineto.names import copy_name
from traceoverlap.readers.kineto.parsing import parse_events
from traceoverlap.readers.limits import LONGEST_SIGNATURE, LONGEST_TEXT, RowBudget
from traceoverlap.readers.rows import NULL, Columns, Growing, Numbering, distinct_rows, occurring, size, translate
from traceoverlap.readers.values import is_time

_TIMED = ("start_ns", "end_ns", "name")
_PLACED = ("device", "context", "stream", "correlation")
_LAUNCH = (*fields.SHAPES, "registers per thread", "shared memory")
# For each table, the categories that go into it and the columns that it keeps.
TABLES = {
    "ops": (
        fields.ON_THE_GPU,
        (*_TIMED, *_PLACED, *_LAUNCH, "category", "inDevice", "original_stream", "priority", "bytes"),
    ),
    "calls": ((Category.CUDA_RUNTIME,), (*_TIMED, "thread", "correlation", "cbid")),
    "syncs": (
        (Category.CUDA_SYNC, Category.CUDA_EVENT),
        (*_TIMED, *_PLACED, "category", "wait_on_stream", "wait_on_cuda_event_id", fields.RECORD, "event_id"),
    ),
    "ranges": ((Category.USER_ANNOTATION, Category.CPU_OP), (*_TIMED, "thread", "category", "stack")),
    "functions": ((Category.PYTHON_FUNCTION,), (*_TIMED, "thread")),
    "overheads": ((Category.OVERHEAD,), _TIMED),
}


@dataclass(frozen=True)
class Events:
    """A number that an event lacks is `NULL`, and so are its times if they are unusable. A shape is its product."""

    tally: Tally = field(default_factory=Tally)
    tables: dict[str, Columns] = field(default_factory=dict)
    texts: Numbering[str] = field(default_factory=Numbering)  # what `name` and `stack` refer to; -1 is none
    threads: Numbering[tuple[int, ...]] = field(default_factory=Numbering)  # (pid, tid)
    spellings: set[str] = field(default_factory=set)  # of all the categories that occur


def _decimals(array: pa.Array) -> Array:
    """Decimals as integers of their last place. One of over 64 bits is NULL."""
    low, high = np.frombuffer(array.buffers()[1] or b"", np.int64, 2 * len(array)).reshape(-1, 2).T
    return np.where(is_present(array) & (high == low >> 63), low, NULL)


def _nanoseconds(microseconds: pa.Array) -> Array:
    """Cut after the fourth place first: rounding all twenty could overflow."""
    tenths = microseconds.cast(pa.decimal128(38, 4), safe=False)
    return _decimals(pc.round(tenths, 3).cast(pa.decimal128(38, 3)))


def _encoded(array: pa.Array) -> tuple[Array, list[str]]:
    """A code for each text, or -1, and the distinct texts."""
    encoded = array.dictionary_encode()
    return np.maximum(integers(encoded.indices.cast(pa.int64())), -1), encoded.dictionary.to_pylist()


def _text_codes(array: pa.Array, texts: Numbering[str]) -> Array:
    codes, distinct = _encoded(array)
    return translate(codes, texts.numbers(distinct))


def _name_codes(array: pa.Array, is_kernel: Mask, texts: Numbering[str]) -> Array:
    """Names are cut off at their limit, which is higher for kernels."""
    codes, distinct = _encoded(array)
    of_kernels = set(occurring(codes[is_kernel], len(distinct)))
    cut = [text[: LONGEST_SIGNATURE if code in of_kernels else LONGEST_TEXT] for code, text in enumerate(distinct)]
    return translate(codes, texts.numbers(cut))


def _products(shapes: pa.ListArray) -> Array:
    """The product of each list, as a float, or 0 for none."""
    lengths, offsets = np.maximum(integers(shapes.values), 0), np.from_dlpack(shapes.offsets).astype(np.int64)
    products, given = np.zeros(len(shapes), np.float32), offsets[1:] > offsets[:-1]
    products[given] = np.minimum(np.multiply.reduceat(lengths.astype(float), offsets[:-1][given]), 2.0**63)
    return products


def _name_copies(names: Array, arguments: pa.StructArray, texts: Numbering[str]) -> None:
    """Give the copies that have their kind in their arguments the names that would have told it."""
    described = is_present(arguments.field(fields.COPY_WORDS[0]))
    if described.any():
        codes, words = zip(*(_encoded(arguments.field(key)) for key in fields.COPY_WORDS), strict=True)
        sort, sorts = distinct_rows(*(column[described] for column in codes))
        spelt = [copy_name(*([*known, ""][code] for known, code in zip(words, one, strict=True))) for one in sorts]
        names[described] = translate(sort, texts.numbers(spelt))


def _spliced(parsed: pa.StructArray, is_complete_event: Mask, has_a_phase: Mask) -> Mask:
    """Where text is lost, one event's start and another's end can make valid JSON, but seldom a whole event."""
    has_length, has_id = is_present(parsed.field("dur")), is_present(parsed.field("args").field("correlation"))
    lacks_a_key = ~is_present(parsed.field("name")) | (has_id & ~is_present(parsed.field("cat")))
    lacks_a_key |= ~has_id & ~(has_length & is_present(parsed.field("ts")))  # with an id, it is counted as unusable
    spliced: Mask = np.where(is_complete_event, lacks_a_key, has_length & (has_id | ~has_a_phase))
    return spliced


def _columns(parsed: pa.StructArray, events: Events) -> Columns:
    arguments = parsed.field("args")
    codes, spellings = _encoded(parsed.field("cat"))
    events.spellings.update(spellings)
    category = translate(codes, [category_of(text) for text in spellings], np.int8, Category.OTHER)
    codes, phases = _encoded(parsed.field("ph"))
    has_a_length = translate(codes, [phase == "X" for phase in phases], np.bool_, False)
    has_a_phase = translate(codes, [len(phase) == 1 for phase in phases], np.bool_, False)
    events.tally.add("damaged_places", _spliced(parsed, has_a_length, has_a_phase))
    names = _name_codes(parsed.field("name"), category == Category.KERNEL, events.texts)
    _name_copies(names, arguments, events.texts)
    start, length = _nanoseconds(parsed.field("ts")), _nanoseconds(parsed.field("dur"))
    timed = is_time(start) & is_time(length)
    pid, tid = (_decimals(parsed.field(name)).astype(np.int32) for name in fields.TRACKS)  # a huge id wraps around
    return {
        "category": np.where(has_a_length, category, np.int8(Category.OTHER)),
        "start_ns": np.where(timed, start, NULL),
        "end_ns": np.where(timed, start + length, NULL),
        "name": names,
        "stack": _text_codes(arguments.field(fields.CALL_STACK), events.texts),
        "thread": events.threads.encode(pid.astype(np.int64), tid.astype(np.int64)),
        **{name: integers(arguments.field(name)) for name in fields.WHOLE_NUMBERS},
        **{name: _products(arguments.field(name)) for name in fields.SHAPES},
    }


def _read_piece(file: JsonFile, events: Events, piece: tuple[int, int]) -> dict[str, Columns]:
    columns, tables = _columns(parse_events(file.read(piece), events.tally), events), {}
    for table, (categories, names) in TABLES.items():
        rows: Mask = translate(columns["category"], [one in categories for one in Category], np.bool_, False)
        tables[table] = {name: columns[name][rows] for name in names}
    return tables


def _parts(file: JsonFile, events: Events, progress: Callable[[str], None]) -> Iterator[dict[str, Columns]]:
    pieces = list(file.pieces()) or [(0, 0)]
    with closing(in_parallel(partial(_read_piece, file, events), pieces)) as parts:
        for done, part in enumerate(parts, 1):
            progress(f"Reading events: {100 * done // len(pieces)}%")
            yield part


def read_events(file: JsonFile, progress: Callable[[str], None] = lambda stage: None) -> Events:
    events, budget = Events(), RowBudget(file.name, "Record fewer steps, with the profiler's schedule.")
    events.tally.add("damaged_headers", int(file.has_a_damaged_header))
    growing = {table: Growing() for table in TABLES}
    for part in _parts(file, events, progress):
        budget.spend(size(part["ops"]) + size(part["calls"]))
        for table, rows in part.items():
            growing[table].append(rows)
    events.tables.update({table: rows.finish() for table, rows in growing.items()})
    return events
