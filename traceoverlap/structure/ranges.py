"""The NVTX ranges that repeat, and which range a call was made in."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.compiled import frozen, light_loop
from traceoverlap.core.frameworks import is_library_range
from traceoverlap.core.neighbours import earlier_peak, pick
from traceoverlap.core.outline import Marks
from traceoverlap.core.trace import Array, Times, Trace, column, labels
from traceoverlap.readers.range_names import PROFILER_STEP, family_name

_AT_LEAST = 3
_MOST_FAMILIES = 12
_OPERATOR = re.compile(
    r"(aten|prims|torch\w*|c10d|_c10d_functional|inductor)::|\w+Backward(\d+$|\d*, (seq|op_id) = )"
    r"|enumerate\(DataLoader\)"
)
_COPYING = re.compile(r"aten::(_to_copy|copy_|_local_scalar_dense|nonzero)(,|$)")


def _is_the_users(ranges: pa.Table, operators: Collection[str]) -> list[bool]:
    """For each label of a range, whether the user's own code opened it."""
    return [not (label in operators or is_library_range(label)) for label in labels(ranges)]


def repeated_marks(ranges: pa.Table, operators: Collection[str] = ()) -> list[Marks]:
    """The user's repeated ranges that take the most time, each from one thread. One `ProfilerStep` is enough."""
    own = [
        family_name(label) if mine else None
        for label, mine in zip(labels(ranges), _is_the_users(ranges, operators), strict=True)
    ]
    names = {name: code for code, name in enumerate(dict.fromkeys([None, *own]))}
    fewest = np.array([1 if name == PROFILER_STEP else _AT_LEAST for name in names])
    start, end, thread = (column(ranges, name) for name in ("start_ns", "end_ns", "thread"))
    family = np.array([names[name] for name in own], np.int32)[column(ranges, "name")]
    repeats = np.bincount(family, minlength=len(names)) >= fewest
    totals = np.where(repeats, np.bincount(family, end - start, len(names)), 0)
    totals[0] = 0  # the ranges of libraries
    found = []
    for one in np.argsort(-totals, kind="stable")[: min(_MOST_FAMILIES, np.count_nonzero(totals))]:
        rows = np.flatnonzero((family == one) & (thread >= 0))
        opener = int(np.bincount(thread[rows], minlength=1).argmax())
        rows = rows[thread[rows] == opener]
        earlier_end = np.append(np.iinfo(np.int64).min, np.maximum.accumulate(end[rows]))[:-1]
        outermost = (start[rows] + end[rows]) // 2 >= earlier_end  # rounding can make neighbours overlap a little
        begin, rows = np.maximum(start[rows], earlier_end)[outermost], rows[outermost]
        if (name := list(names)[one]) and len(rows) >= fewest[one]:
            found.append(Marks(name, begin, end[rows], opener))
    return found


@light_loop
def _sweep(
    count: int,
    start: Array,
    end: Array,
    owner: Array,
    instant: Times,
    asker: Array,
    top: Array,
    outer: Array,
    found: Array,
) -> None:
    """Each owner has a stack of its open ranges, so any depth of nesting takes linear time."""
    opened = 0
    for row in range(len(instant)):
        while opened < len(start) and start[opened] <= instant[row]:
            outer[opened], top[owner[opened]] = top[owner[opened]], opened
            opened += 1
        inner = top[asker[row]]
        while inner >= 0 and end[inner] <= instant[row]:
            inner = outer[inner]
        top[asker[row]] = found[row] = inner


def innermost_range(
    trace: Trace, instant: Times, thread: Array, among: Array | None = None, *, borrow: bool = True
) -> Array:
    """For calls at these instants on the trace's clock, the row in ranges, or -1. A thread without a range of its own,
    such as autograd's, gets its process's if it may `borrow`. `among` holds the only rows that count."""
    found = np.full(len(instant), -1, np.int32)
    among = np.arange(trace.ranges.num_rows, dtype=np.int32) if among is None else among
    if not len(among) or not len(instant):
        return found
    start, end, owner = (column(trace.ranges, name)[among] for name in ("start_ns", "end_ns", "thread"))
    order, threads = np.argsort(instant, kind="stable"), trace.threads.num_rows
    process = np.append(np.unique(column(trace.threads, "pid"), return_inverse=True)[1], threads)
    for group in (np.arange(threads + 1), process)[: 1 + borrow]:
        rows = order[found[order] < 0]
        inner = np.full(len(rows), -1, np.int32)
        inputs = frozen(start), frozen(end), frozen(group[owner], np.int32), frozen(instant[rows], np.int64)
        state = np.full(threads + 1, -1, np.int32), np.empty(len(start), np.int32)
        _sweep(max(len(rows), len(start)), *inputs, frozen(group[thread[rows]], np.int32), *state, inner)
        found[rows] = inner
    return pick(among, found)


def _own_ranges(trace: Trace) -> Array:
    own = np.array(_is_the_users(trace.ranges, trace.operators), np.bool_)
    return np.flatnonzero(own[column(trace.ranges, "name")]).astype(np.int32)


def range_edges(trace: Trace) -> Array:
    """The instants at which a range opens or closes."""
    return np.concatenate([column(trace.ranges, "start_ns"), column(trace.ranges, "end_ns")])


def _labelled(trace: Trace, pattern: re.Pattern[str]) -> Array:
    """The rows of the ranges whose label begins with a pattern."""
    matches = np.array([bool(pattern.match(label)) for label in labels(trace.ranges)], np.bool_)
    return np.flatnonzero(matches[column(trace.ranges, "name")]).astype(np.int32)


def operator_rows(trace: Trace) -> Array:
    """The rows of PyTorch's operators and of its loader's waits. Autograd's engine only wraps its operators."""
    is_operator = [
        bool(_OPERATOR.match(label)) or (label in trace.operators and not label.startswith("autograd::engine"))
        for label in labels(trace.ranges)
    ]
    return np.flatnonzero(np.array(is_operator, np.bool_)[column(trace.ranges, "name")]).astype(np.int32)


def _outermost(trace: Trace, rows: Array) -> Array:
    """Which of some ranges lie in no other of them."""
    start, end, thread = (column(trace.ranges, name)[rows] for name in ("start_ns", "end_ns", "thread"))
    origin = start.min(initial=0)
    return np.asarray(pick(end, earlier_peak(thread, end - origin), origin) <= start)


def _family_codes(trace: Trace, row: Array, names: dict[str, int]) -> Array:
    """For rows in ranges, or -1, the code of the name without its running number. New names are added."""
    label, texts = pick(column(trace.ranges, "name"), row), labels(trace.ranges)
    code = np.full(len(texts) + 1, -1, np.int32)
    for one in np.flatnonzero(np.bincount(label + 1)[1:]):
        code[one] = names.setdefault(family_name(texts[one]), len(names))
    return np.asarray(code[label])


def _operator_levels(trace: Trace) -> list[Array]:
    """The rows of the operators that the program called, and of the outermost ones that copy."""
    return [rows[_outermost(trace, rows)] for rows in (operator_rows(trace), _labelled(trace, _COPYING))]


def operator_edges(trace: Trace) -> tuple[Times, Array]:
    """The instants at which `operator_places` can change, each with its thread."""
    rows = np.concatenate(_operator_levels(trace))
    start, end, thread = (column(trace.ranges, name)[rows] for name in ("start_ns", "end_ns", "thread"))
    return np.concatenate([start, end]), np.tile(thread, 2)


def operator_places(trace: Trace, instant: Times, thread: Array) -> tuple[Array, list[str]]:
    """The PyTorch operator that threads were in at some instants, as codes or -1, and their names.
    A name is the operator that the program called, and any in it that copies: ``aten::to > aten::_to_copy``."""
    operators, copying = _operator_levels(trace)
    if not len(operators):
        return np.full(len(instant), -1, np.int32), []
    families, levels = dict[str, int](), []
    for rows in (operators, copying):
        around = innermost_range(trace, instant, thread, rows, borrow=False)
        levels.append(_family_codes(trace, around, families))
    inside, texts = levels[0] >= 0, list(families)
    number, first = number_groups(*(level[inside] for level in levels))
    pairs = np.stack([level[inside][first] for level in levels], axis=1)
    code = np.full(len(instant), -1, np.int32)
    code[inside] = number
    return code, [" > ".join(texts[one] for one in dict.fromkeys(pair) if one >= 0) for pair in pairs.tolist()]


def range_places(trace: Trace, instant: Times, thread: Array) -> tuple[Array, list[str]]:
    """Where threads were at some instants: in which of the user's ranges or, outside those, in which operator or other
    range of a library. Returns a code for each, or -1, and the names, without their running numbers."""
    row = innermost_range(trace, instant, thread, _own_ranges(trace))
    outside = np.flatnonzero(row < 0)
    operator, operators = operator_places(trace, instant[outside], thread[outside])
    rest = outside[operator < 0]
    row[rest] = innermost_range(trace, instant[rest], thread[rest])
    names = {name: code for code, name in enumerate(operators)}
    code = _family_codes(trace, row, names)
    code[outside[operator >= 0]] = operator[operator >= 0]
    return code, list(names)
