"""Which of the user's functions each thread was in, from the events of ``with_stack=True``.

An event names a function by the line at which it begins, not by the line that was running. So only the function is
kept. Traces of 2021 have no such events, but a call stack with exact lines on each operator.
"""

import re

import numpy as np

from traceoverlap.core.host_work import UNKNOWN, work_of_frame
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Rows
from traceoverlap.readers.frames import Frame
from traceoverlap.readers.kineto.events import Events
from traceoverlap.readers.kineto.libraries import is_library
from traceoverlap.readers.rows import NULL, Columns, Numbering, concat, keep, latest, size, sort_rows, translate

BACKWARD = "<built-in method run_backward of torch._C._EngineBase object"  # an address follows
AUTOGRAD = "autograd::engine::evaluate_function"

# Kineto does not escape a Windows path, so JSON reads the \t in tools\train.py as a tab.
_BACKSLASHES = str.maketrans({"\b": r"\b", "\f": r"\f", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
_FRAME = re.compile(r"(.+)\((\d{1,9})\): (.*)", re.DOTALL)


def own_frame(name: str) -> Frame | None:
    """For a name such as ``train.py(12): main``, if it is the user's."""
    match = _FRAME.fullmatch(name.translate(_BACKSLASHES))
    return Frame(match[1], int(match[2]), match[3]) if match and not is_library(match[1]) else None


def innermost_own_frame(stack: str) -> Frame | None:
    return next(filter(None, map(own_frame, stack.split(";"))), None)


def _with_lines(rows: Columns, codes: Array, frames: dict[int, Frame | None], lines: Numbering[Frame]) -> Columns:
    """The usable rows whose code stands for a frame, with its number as their `line`."""
    numbers = np.full(int(codes.max(initial=0)) + 2, -1, np.int32)
    for code, frame in frames.items():
        numbers[code] = lines.numbers([frame])[0] if frame else -1
    spans = {name: rows[name] for name in ("start_ns", "end_ns", "thread")} | {"line": numbers[codes]}
    keep(spans, (spans["line"] >= 0) & (rows["start_ns"] != NULL) & (rows["start_ns"] < rows["end_ns"]))
    return spans


def _parents(spans: Columns) -> Rows:
    """For one thread's sorted spans, which nest, the innermost one around each."""
    row = np.arange(size(spans))
    depth = row - np.searchsorted(np.sort(spans["end_ns"]), spans["start_ns"], "right")
    return latest(depth, row, depth - 1, row)


def _changes(spans: Columns, thread: int) -> Columns:
    """The instants at which a thread's innermost span changes, each with the line from then on, or -1."""
    own = {name: values[spans["thread"] == thread] for name, values in spans.items()}
    sort_rows(own, "start_ns", "-end_ns", "line")
    # Of several changes at one instant the last counts: inner spans close first, then outer ones, then new ones open.
    time = np.concatenate([own["end_ns"][::-1], own["start_ns"]])
    line = np.concatenate([np.append(own["line"], np.int32(-1))[_parents(own)][::-1], own["line"]])
    order = np.argsort(time, kind="stable")
    changes = {"time_ns": time[order], "line": line[order], "thread": np.full(len(time), thread, np.int32)}
    keep(changes, np.diff(changes["time_ns"], append=np.iinfo(np.int64).max) > 0)
    keep(changes, np.diff(changes["line"], prepend=-1) != 0)
    return changes


def _all_changes(spans: Columns, threads: list[int]) -> Columns:
    return concat(_changes(spans, thread) for thread in threads or [-1])


def _named(rows: Columns, texts: list[str], prefix: str) -> Array:
    return translate(rows["name"], [text.startswith(prefix) for text in texts], np.bool_, False)


def _lent_to_autograd(events: Events, changes: Columns) -> Columns:
    """The backward pass runs on a thread without Python. It gets the function that called ``backward``."""
    functions, ranges, texts = events.tables["functions"], events.tables["ranges"], events.texts.values
    passes = {name: values[_named(functions, texts, BACKWARD)] for name, values in functions.items()}
    caller = latest(changes["thread"], changes["time_ns"], passes["thread"], passes["start_ns"])
    passes["line"] = np.append(changes["line"], np.int32(-1))[caller]
    keep(passes, (passes["line"] >= 0) & (passes["start_ns"] < passes["end_ns"]))
    workers = np.setdiff1d(ranges["thread"][_named(ranges, texts, AUTOGRAD)], passes["thread"])
    lent = {name: np.tile(passes[name], len(workers)) for name in ("start_ns", "end_ns", "line")}
    return lent | {"thread": np.repeat(workers, size(passes))}


def _work(name: str) -> int:
    if own_frame(name):
        return UNKNOWN
    match = _FRAME.fullmatch(name.translate(_BACKSLASHES))
    return work_of_frame(match[1], match[3]) if match else work_of_frame("", name)


def _with_work(changes: Columns, events: Events, threads: list[int]) -> Columns:
    """The changes of line, and among them those of the known work, each row with both."""
    functions, texts = events.tables["functions"], events.texts.values
    codes = np.full(len(texts) + 1, UNKNOWN, np.int32)
    for name in np.unique(functions["name"][functions["name"] >= 0]).tolist():
        codes[name] = _work(texts[name])
    spans = {name: functions[name] for name in ("start_ns", "end_ns", "thread")} | {"line": codes[functions["name"]]}
    keep(spans, (spans["line"] != UNKNOWN) & (spans["start_ns"] != NULL) & (spans["start_ns"] < spans["end_ns"]))
    work = _all_changes(spans, threads)
    if not size(work):
        return changes | {"work": np.full(size(changes), UNKNOWN, np.int8)}
    both = {name: np.concatenate([changes[name], work[name]]) for name in ("time_ns", "thread")}

    def holding(rows: Columns) -> Array:
        row = latest(rows["thread"], rows["time_ns"], both["thread"], both["time_ns"])
        return np.asarray(np.append(rows["line"], np.int32(-1))[row])

    return both | {"line": holding(changes), "work": holding(work).astype(np.int8)}


def read_functions(events: Events, threads: list[int], lines: Numbering[Frame]) -> Columns:
    """The columns of the table `samples`, for some threads. `line` refers to `lines`."""
    functions, ranges, texts = events.tables["functions"], events.tables["ranges"], events.texts.values
    frames = {code: own_frame(texts[code]) for code in np.unique(functions["name"]).tolist() if code >= 0}
    frames = {code: frame._replace(number=0) for code, frame in frames.items() if frame}
    # Where a trace has both, an operator's call stack only repeats the functions, with their first lines.
    with_stacks = [] if size(functions) else np.unique(ranges["stack"]).tolist()
    stacks = {code: innermost_own_frame(texts[code]) for code in with_stacks if code >= 0}
    spans = concat(
        [_with_lines(functions, functions["name"], frames, lines), _with_lines(ranges, ranges["stack"], stacks, lines)]
    )
    with_python = np.unique(spans["thread"]).tolist()
    samples = _all_changes(concat([_lent_to_autograd(events, _all_changes(spans, with_python)), spans]), threads)
    samples = _with_work(samples, events, threads)
    return samples | {"kind": np.full(size(samples), SampleKind.FROM_HERE, np.int8)}
