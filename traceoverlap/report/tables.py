"""A diagnosis as Arrow tables that need no joins: names in place of codes, and ids as Nsight Systems shows them."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from traceoverlap.comparison.ranks import Ranks
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import NAME, Memory, OpKind
from traceoverlap.core.trace import Array, column, labels
from traceoverlap.measure.describe import several_processes
from traceoverlap.measure.study import Study
from traceoverlap.result.totals import communication_ns, lost_ns, overlap_share
from traceoverlap.result.types import Finding, PlanStep, Result
from traceoverlap.structure.ranges import innermost_range
from traceoverlap.whole_run.timeline import Timeline, recorded_timeline

if TYPE_CHECKING:
    import pandas as pd

KINDS = [kind.name.lower().replace("_", "-") for kind in OpKind]
MEMORIES = [memory.name.lower() for memory in Memory]
_PER_STEP = "_ms_per_step"


def documented_schema(**columns: tuple[pa.DataType, str]) -> pa.Schema:
    """Unlike a trace's own tables, these have a null where there is nothing to say."""
    return pa.schema(pa.field(name, kind, metadata={"doc": meaning}) for name, (kind, meaning) in columns.items())


def _per_step(*names: str) -> dict[str, tuple[pa.DataType, str]]:
    meaning = "`{}_ns` as the report gives it: in milliseconds, for one step if the window is made of steps"
    return {name + _PER_STEP: (pa.float64(), meaning.format(name)) for name in names}


FINDINGS = documented_schema(
    cause=(pa.string(), "the cause's id, as `traceoverlap explain` takes it"),
    title=(pa.string(), "the cause in words"),
    lost_ns=(pa.int64(), "its share of the time between the replay and the possible run; rows are sorted by it"),
    lost_share=(pa.float64(), "that time over the recorded window"),
    fix=(pa.string(), "the fix, as `whatif` takes it"),
    predicted_ns=(pa.int64(), "the window with this fix alone"),
    low_ns=(pa.int64(), "the lower end of that prediction's range"),
    high_ns=(pa.int64(), "its upper end"),
    worst_op=(pa.string(), "the operation of the worst instance, as `why` takes it"),
    family=(pa.string(), "pageable, copy-engine, serialized or other"),
    advice=(pa.string(), "what to change"),
    **_per_step("lost", "predicted"),
)
PLAN = documented_schema(
    fix=(pa.string(), "the fix; rows are in the order in which to make them"),
    cause=(pa.string(), "the cause that it removes, or the id of a note"),
    predicted_ns=(pa.int64(), "the window with this step and all before it"),
    low_ns=(pa.int64(), "the lower end of that prediction's range"),
    high_ns=(pa.int64(), "its upper end"),
    needs=(pa.list_(pa.string()), "the fixes without which this one gains nothing"),
    **_per_step("predicted", "low", "high"),
)
IDEAS = pa.schema([*PLAN, *documented_schema(question=(pa.string(), "the fix is safe only if the answer is yes"))])
OPERATIONS = documented_schema(
    op=(pa.string(), "the id that `why` takes: the correlation id, as `PID:ID` if there are several processes"),
    kind=(NAME, ", ".join(KINDS)),
    name=(NAME, "the kernel's short name, or a word for the kind of operation"),
    device=(pa.int32(), "the export's device id"),
    stream=(pa.int64(), "the stream id that Nsight Systems shows; -1 for a migration"),
    bytes=(pa.int64(), "bytes moved or set; 0 for kernels"),
    memory=(NAME, "a copy's host side: pageable, pinned, managed or unknown; for a migration, faulted or prefetched"),
    issued_ns=(pa.int64(), "when its call was entered"),
    start_ns=(pa.int64(), "when it began on the GPU; rows are sorted by it"),
    end_ns=(pa.int64(), "when it ended"),
    waited_ns=(pa.int64(), "from its call until its start"),
    duration_ns=(pa.int64(), "from its start until its end"),
    rule=(NAME, "what decided its start: stream-order, event, default-stream, copy-queue, engine or issue"),
    blocker=(pa.string(), "the id of the operation that it waited for last"),
    nvtx=(NAME, "the innermost NVTX range around its call"),
    full_name=(NAME, "the kernel's whole name, with its template arguments and parameters; otherwise as `name`"),
)
STEPS = documented_schema(
    nvtx=(pa.string(), "the label of the repeated range"),
    step=(pa.int64(), "which instance of it, from 0; the first thousand are listed"),
    start_ns=(pa.int64(), "when the range opened, or when the previous step's work ended if that is later"),
    wall_ns=(pa.int64(), "from then until its own work ended"),
    possible_ns=(pa.int64(), "the same with every fix"),
    kernel_busy_ns=(pa.int64(), "the time in which a kernel ran"),
    copy_busy_ns=(pa.int64(), "the time in which a copy crossed the link"),
    overlap_ns=(pa.int64(), "the time in which both happened"),
    warm_up=(pa.bool_(), "it is set apart as warm-up"),
)
IDLE = documented_schema(
    device=(pa.int32(), "the export's device id"),
    reason=(
        pa.string(),
        "why the GPU idled, such as finding, input, host-work or launch-gaps",
    ),
    cause=(pa.string(), "the finding whose fix would remove this time"),
    place=(pa.string(), "the NVTX range, and the source line or the calls before and after"),
    idle_ns=(pa.int64(), "the time; a GPU's rows add up to its idle time"),
    count=(pa.int64(), "how many pieces it is made of"),
    nvtx=(pa.string(), "the range alone"),
    **_per_step("idle"),
)
LINES = documented_schema(
    line=(pa.string(), "such as train.py:119; a C++ function or a PyTorch operator where the trace has no lines"),
    text=(pa.string(), "the line's text, if the file is at hand"),
    lost_ns=(pa.int64(), "its part of all findings; rows are sorted by the larger of the two times"),
    idle_ns=(pa.int64(), "how long the GPU with the most kernel time idled while the host was at this line"),
    causes=(pa.list_(pa.string()), "the causes of the lost time, the largest first"),
    file=(pa.string(), "the file alone"),
    number=(pa.int64(), "the line's number alone"),
    function=(pa.string(), "the function that the line is in"),
    **_per_step("lost", "idle"),
)


def _from_rows(result: Result, schema: pa.Schema, rows: Iterable[Mapping[str, Any]]) -> pa.Table:
    """The schema's columns for one step are worked out from those for the window."""
    sources = {name: name.removesuffix(_PER_STEP) + "_ns" for name in schema.names if name.endswith(_PER_STEP)}
    completed = [{**row, **{name: result.per_step(row[ns]) / 1e6 for name, ns in sources.items()}} for row in rows]
    return pa.Table.from_pylist(completed, schema=schema)


def _with_range(one: Finding | PlanStep) -> dict[str, Any]:
    low_ns, high_ns = one.predicted_range_ns
    return {**vars(one), "low_ns": low_ns, "high_ns": high_ns}


def _worst_op(finding: Finding) -> str | None:
    return next((one.worst.op for one in finding.evidence if one.worst and one.worst.op), None)


def findings_table(result: Result) -> pa.Table:
    rows = (
        {**_with_range(finding), "lost_share": finding.lost_ns / result.wall_ns, "worst_op": _worst_op(finding)}
        for finding in result.findings
    )
    return _from_rows(result, FINDINGS, rows)


def plan_table(result: Result) -> pa.Table:
    return _from_rows(result, PLAN, map(_with_range, result.plan))


def ideas_table(result: Result) -> pa.Table:
    return _from_rows(result, IDEAS, map(_with_range, result.ideas))


def idle_table(result: Result) -> pa.Table:
    return _from_rows(result, IDLE, map(vars, result.idle))


def lines_table(result: Result) -> pa.Table:
    return _from_rows(result, LINES, ({**vars(row), **vars(row.line), "line": row.line.name} for row in result.lines))


def steps_table(result: Result) -> pa.Table:
    rows = (
        {"nvtx": repeats.name, "step": number, **vars(step)}
        for repeats in result.repeats
        for number, step in enumerate(repeats.steps)
    )
    return _from_rows(result, STEPS, rows)


def named_column(codes: Array, names: list[str]) -> pa.Array:
    """A negative code is a null. Only the names in use are kept, so that pandas counts no empty categories."""
    used = np.unique(codes[codes >= 0])
    indices = pa.array(np.searchsorted(used, codes), pa.int32(), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, pa.array([names[code] for code in used], pa.string()))


def _op_ids(study: Study) -> pa.Array:
    ops = study.trace.ops
    correlation = column(ops, "correlation")
    ids = pa.array(correlation, mask=(correlation == 0) | (study.recording.action_of_op < 0)).cast(pa.string())
    if not several_processes(study.trace):
        return ids
    pids = pa.array(pick(column(study.trace.streams, "pid"), column(ops, "stream"))).cast(pa.string())
    return pc.binary_join_element_wise(pids, ids, ":")


def range_column(study: Study, issued: Array) -> pa.Array:
    trace, action = study.trace, study.recording.action_of_op
    known, row = action >= 0, np.full(len(action), -1, np.int32)
    row[known] = innermost_range(trace, issued[known], study.seen.program.thread[action[known]])
    return named_column(pick(column(trace.ranges, "name"), row), labels(trace.ranges))


def op_columns(timeline: Timeline) -> dict[str, Any]:
    """The columns that a notebook's table of operations and an exported one have in common."""
    ops = timeline.trace.ops
    issued, start, end = column(timeline.waits, "issued_ns"), column(ops, "start_ns"), column(ops, "end_ns")
    memory = column(ops, "memory")
    return {
        "kind": named_column(column(ops, "kind"), KINDS),
        "name": named_column(column(ops, "name"), labels(ops)),
        "full_name": named_column(column(ops, "full_name"), labels(ops, "full_name")),
        "device": column(ops, "device"),
        "bytes": column(ops, "bytes"),
        "memory": named_column(np.where(memory == Memory.NONE, -1, memory), MEMORIES),
        "issued_ns": issued,
        "start_ns": start,
        "end_ns": end,
        "waited_ns": start - issued,
        "duration_ns": end - start,
    }


def operations_table(study: Study) -> pa.Table:
    timeline, ids = recorded_timeline(study), _op_ids(study)
    waits, known = timeline.waits, study.recording.action_of_op >= 0
    blocker = column(waits, "blocker")
    columns = op_columns(timeline) | {
        "op": ids,
        "stream": pick(column(study.trace.streams, "id"), column(study.trace.ops, "stream")),
        "rule": named_column(np.where(known, column(waits, "rule"), -1), labels(waits, "rule")),
        "blocker": ids.take(pa.array(blocker, mask=blocker < 0)),
        "nvtx": range_column(study, column(waits, "issued_ns")),
    }
    return pa.table(columns, schema=OPERATIONS)


def ranks_frame(ranks: Ranks) -> "pd.DataFrame":
    import pandas as pd

    def figures(result: Result) -> dict[str, object]:
        return {
            "wall_ns": result.wall_ns,
            "possible_ns": result.possible_ns,
            "lost_ns": lost_ns(result),
            "communication_ns": communication_ns(result),
            "overlap_share": overlap_share(result),
            "limit": result.limit,
            "confidence": result.confidence,
            "main_cause": result.own_findings[0].cause if result.worth_fixing else None,
        }

    rows = [
        {"name": one.name, **(figures(one.result) if one.result else {}), "error": one.error} for one in ranks.ranks
    ]
    frame = pd.DataFrame(rows, columns=max(map(list, rows), key=len)).set_index("name")
    return frame.astype({name: "Int64" for name in frame.columns if name.endswith("_ns")})
