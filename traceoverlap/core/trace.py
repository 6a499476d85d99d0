"""A trace in memory: Arrow tables, the window that was asked for, and what had to be repaired."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import LINES, SAMPLES, TABLES
from traceoverlap.core.source_files import SourceFiles

if TYPE_CHECKING:
    import pandas as pd

Array: TypeAlias = NDArray[Any]  # for values that are none of the three below
Mask: TypeAlias = NDArray[np.bool_]  # true or false for each row of a table
Rows: TypeAlias = NDArray[np.signedinteger[Any]]  # row numbers; -1 stands for no row
Times: TypeAlias = NDArray[np.int64]  # instants or durations, in nanoseconds
Platform: TypeAlias = Literal["linux", "wsl", "windows"]


@dataclass(frozen=True)
class Selection:
    """The part of a trace to look at. The default is all of its GPU work."""

    nvtx: str | None = None
    start_ns: int | None = None
    end_ns: int | None = None
    device: int | None = None
    steady: bool = False  # the steady part of what the other fields select

    @property
    def is_chosen(self) -> bool:
        """Whether the user has named a stretch of time."""
        return (self.nvtx, self.start_ns, self.end_ns) != (None, None, None)


@dataclass(frozen=True)
class Counter:
    """How many rows were unmatched, dropped or repaired for one reason."""

    id: str
    count: int
    meaning: str  # what happened to the rows, and which figures that affects


class Calibration(NamedTuple):
    """What the profiler added to a call of each kind, as `record` measured it on the recording's machine."""

    launch_ns: int
    copy_ns: int
    mark_ns: int  # to an event record


@dataclass(frozen=True)
class Profiler:
    """What recorded a trace, and how to make it record more. The advice is in whole sentences."""

    name: str = "Nsight Systems"
    version: str | None = None  # of the program that wrote the file
    to_name_waits: str = "Record with --cuda-event-trace=true."
    to_get_lines: str | None = None  # unless that depends on the program's language
    calibration: Calibration | None = None


@dataclass(frozen=True, repr=False)
class Trace:
    """The rows of an export that bear on one window. `traceoverlap.core.schema` describes the columns."""

    ops: pa.Table
    calls: pa.Table
    syncs: pa.Table
    ranges: pa.Table
    overheads: pa.Table
    threads: pa.Table
    streams: pa.Table
    devices: pa.Table
    stacks: pa.Table
    start_ns: int
    end_ns: int
    selection: Selection = Selection()
    platform: Platform = "linux"
    counters: tuple[Counter, ...] = ()
    warnings: tuple[str, ...] = ()
    ran_before: frozenset[str] = frozenset()  # the operations that are known to have run before the window
    samples: pa.Table = field(default_factory=lambda: make_table(SAMPLES))
    lines: pa.Table = field(default_factory=lambda: make_table(LINES))
    recorded_at_ns: int | None = None  # since 1970; only a trace with lines has it, to notice a later edit
    source_files: SourceFiles = field(default_factory=SourceFiles)  # whose lines may be quoted
    cuda_version: tuple[int, int] | None = None  # the newest CUDA that the driver supports, if the export says
    marked_end_ns: int | None = None  # when the last of the ranges that `selection.nvtx` names closed
    profiler: Profiler = Profiler()
    operators: frozenset[str] = frozenset()  # the labels of ranges that are known to be a framework's operators
    doubts: tuple[str, ...] = ()  # why the rows themselves cannot be trusted; each makes the confidence low

    def frame(self, table: str) -> pd.DataFrame:
        """Return one of the tables, by name, as a pandas frame."""
        if table not in TABLES:
            raise TraceOverlapError(f"A trace has no table '{table}'. Choose from: {', '.join(TABLES)}.")
        frame: pd.DataFrame = getattr(self, table).to_pandas()
        return frame

    def __repr__(self) -> str:
        return f"<Trace of {self.ops.num_rows:,} GPU operations and {self.calls.num_rows:,} API calls>"


# `pa.array` and `to_numpy` import pandas, which takes longer than the whole analysis of a small trace.
# So the helpers below read through DLPack, and build arrays from their buffers.


def _dtype(kind: pa.DataType) -> np.dtype[Any]:
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.bit_width // 8}")


def _whole(table: pa.Table, name: str) -> pa.Array:
    chunks = table.column(name).chunks
    if len(chunks) == 1:
        return chunks[0]
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, table.schema.field(name).type)


def column(table: pa.Table, name: str) -> Array:
    """Return a numeric column, or the codes of a name column, as a read-only numpy array."""
    array = _whole(table, name)
    if pa.types.is_dictionary(array.type):
        array = array.indices
    if pa.types.is_boolean(array.type):
        bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
        values: Array = bits.view(np.bool_)[array.offset : array.offset + len(array)]
    else:
        values = np.from_dlpack(array)
    values.flags.writeable = False
    return values


def labels(table: pa.Table, name: str = "name") -> list[str]:
    """Return the texts that the codes of a name column stand for."""
    texts: list[str] = _whole(table, name).dictionary.to_pylist()
    return texts


def _offsets(lengths: Sequence[int]) -> pa.Buffer:
    return pa.py_buffer(np.cumsum([0, *lengths]).astype(np.int32))


def _to_arrow(values: Any, kind: pa.DataType) -> pa.Array:
    if pa.types.is_dictionary(kind):
        codes, texts = values
        return pa.DictionaryArray.from_arrays(_to_arrow(codes, kind.index_type), _to_arrow(texts, pa.string()))
    if pa.types.is_string(kind):
        encoded = [text.encode(errors="replace") for text in values]
        buffers = [None, _offsets([len(text) for text in encoded]), pa.py_buffer(b"".join(encoded))]
        return pa.Array.from_buffers(kind, len(encoded), buffers)
    if pa.types.is_list(kind):
        items = _to_arrow([item for row in values for item in row], kind.value_type)
        return pa.Array.from_buffers(
            kind, len(values), [None, _offsets([len(row) for row in values])], children=[items]
        )
    if pa.types.is_boolean(kind):
        data = np.packbits(np.asarray(values, np.bool_), bitorder="little")
    else:
        data = np.ascontiguousarray(values, _dtype(kind))
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(data)])


def make_table(schema: pa.Schema, columns: Mapping[str, Any] | None = None) -> pa.Table:
    """Build a table from arrays or lists, or an empty one. A name column is given as ``(codes, texts)``."""
    if columns is None:
        columns = {field.name: ([], []) if pa.types.is_dictionary(field.type) else [] for field in schema}
    return pa.Table.from_arrays([_to_arrow(columns[field.name], field.type) for field in schema], schema=schema)
