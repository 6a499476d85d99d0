"""Both timelines as one table, with a row for each operation, in Parquet or CSV."""

import json
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import NAME
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, column, labels
from traceoverlap.report.tables import documented_schema, named_column, op_columns, range_column
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Timeline

# A stored format: columns may be added at the end, and nothing else may change.
EXPORTED = documented_schema(
    timeline=(NAME, "recorded, or possible: the replay with every fix"),
    row=(pa.int64(), "the operation's number within its timeline, from 0, in the order of their starts"),
    kind=(NAME, "kernel, graph, upload, download, peer, device-copy, memset, migration or other-copy"),
    name=(NAME, "the kernel's short name, or a word for the kind of operation"),
    process=(pa.int32(), "the process id; empty for a migration"),
    device=(pa.int32(), "the export's device id"),
    stream=(pa.int64(), "the stream id; streams that a fix adds come after the trace's own; empty for a migration"),
    correlation=(pa.int64(), "the correlation id; a possible operation has that of the recorded one it comes from"),
    bytes=(pa.int64(), "bytes moved or set; 0 for kernels"),
    memory=(NAME, "a copy's host side: pageable, pinned, managed or unknown; for a migration, faulted or prefetched"),
    issued_ns=(pa.int64(), "when its call was entered, on the trace's clock; both timelines begin at the same time"),
    start_ns=(pa.int64(), "when it began on the GPU"),
    end_ns=(pa.int64(), "when it ended"),
    waited_ns=(pa.int64(), "from its call until its start"),
    duration_ns=(pa.int64(), "from its start until its end"),
    rule=(NAME, "what decided its start: stream-order, event, default-stream, copy-queue, engine, issue or start"),
    blocker_row=(pa.int64(), "the row, in the same timeline, of the operation that it waited for last"),
    nvtx=(NAME, "the innermost NVTX range around its call; empty in the possible timeline"),
    full_name=(NAME, "the kernel's whole name, with its template arguments and parameters; otherwise as `name`"),
)


def _or_null(values: Array) -> pa.Array:
    return pa.array(values, mask=values < 0)


def _rows(title: str, timeline: Timeline, ranges: pa.Array) -> pa.Table:
    ops, waits, streams = timeline.trace.ops, timeline.waits, timeline.trace.streams
    stream = column(ops, "stream")
    columns = op_columns(timeline) | {
        "timeline": named_column(np.zeros(ops.num_rows, np.int8), [title]),
        "row": np.arange(ops.num_rows),
        "process": _or_null(pick(column(streams, "pid"), stream)),
        "stream": _or_null(pick(column(streams, "id"), stream)),
        "correlation": column(ops, "correlation"),
        "rule": named_column(column(waits, "rule"), labels(waits, "rule")),
        "blocker_row": _or_null(column(waits, "blocker")),
        "nvtx": ranges,
    }
    return pa.table(columns, schema=EXPORTED)


def _tables(diagnosis: Diagnosis, timelines: Iterator[Timeline]) -> Iterator[pa.Table]:
    """`timelines` gives the recorded run, then the possible one. Only one table is in memory at a time."""
    timeline = next(timelines)
    yield _rows("recorded", timeline, range_column(diagnosis.study, column(timeline.waits, "issued_ns")))
    timeline = next(timelines)
    yield _rows("possible", timeline, named_column(np.full(timeline.trace.ops.num_rows, -1), []))


def write_parquet(diagnosis: Diagnosis, timelines: Iterator[Timeline], file: BinaryIO) -> None:
    """The file's metadata holds the result's JSON under the key `traceoverlap`."""
    import pyarrow.parquet as pq

    schema = EXPORTED.with_metadata({"traceoverlap": json.dumps(diagnosis.result.to_dict())})
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for table in _tables(diagnosis, timelines):
            writer.write_table(table)


def spreadsheet_text(name: str) -> str:
    """A spreadsheet makes a formula, number or date of a cell even if it is quoted, but not after an apostrophe."""
    name = printable(name)
    name = name.replace(";", r"\x3b")  # where lists are split at semicolons, quotes within a line do not count
    return name if not name or name[0].isalpha() or name[0] == "_" else f"'{name}"


def write_csv(diagnosis: Diagnosis, timelines: Iterator[Timeline], file: BinaryIO) -> None:
    from pyarrow import csv

    with csv.CSVWriter(file, EXPORTED) as writer:
        for table in _tables(diagnosis, timelines):
            for name in ("name", "nvtx", "full_name"):
                names = table.column(name).combine_chunks()
                texts = pa.array([spreadsheet_text(one) for one in names.dictionary.to_pylist()], pa.string())
                safe = pa.DictionaryArray.from_arrays(names.indices, texts)
                table = table.set_column(EXPORTED.get_field_index(name), EXPORTED.field(name), safe)
            writer.write_table(table)
