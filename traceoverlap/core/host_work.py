"""Work of the host that is known by name, from a library's stack frames or from the label of a range."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from traceoverlap.core.intervals import Intervals, union
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Array, Rows, Times, Trace, column, labels

Kind: TypeAlias = Literal["loader", "output", "compile", "sleep", "random"]


class KnownWork(NamedTuple):
    name: str
    kind: Kind
    frame: str = ""  # matches a library's ``file.py:function``; a scrubbed trace has no folders
    label: str = ""  # matches the label of a range


_RANDOM_OPERATORS = ("randn", "rand", "randint", "randperm", "randn_like", "rand_like", "normal_", "uniform_")

# Where one runs inside another, the first in this list counts. A code is a place in it, so add to its end.
KNOWN_WORK = (
    KnownWork("DataLoader", "loader", r"dataloader\.py:__(next|iter)__", r"enumerate\(DataLoader\).*"),
    KnownWork("save_pretrained", "output", r"\w+\.py:save_pretrained"),
    KnownWork("torch.save", "output", r"serialization\.py:save"),
    KnownWork("safetensors' save_file", "output", r"(torch|numpy|flax)\.py:save_file"),
    *(
        KnownWork(f"numpy.{name}", "output", rf"_?npyio(_impl)?\.py:{name}")
        for name in ("savez_compressed", "savez", "savetxt", "save")
    ),
    KnownWork("savefig", "output", r"figure\.py:savefig"),
    KnownWork("Image.save", "output", r"Image\.py:save"),
    KnownWork("pandas' output", "output", r"(generic|frame)\.py:to_(csv|parquet|hdf|pickle)"),
    KnownWork("torch.compile", "compile", r"convert_frame\.py:_compile", r".* \(dynamo_timed\)"),
    KnownWork("numba's compiler", "compile", r"dispatcher\.py:(_compile_for_args|compile)"),
    KnownWork("CuPy's compiler", "compile", r"compiler\.py:_compile_(module_)?with_cache"),
    KnownWork("XLA's compiler", "compile", r"compiler\.py:compile_or_get_cached", r"(TSL:)?XlaCompile.*"),
    KnownWork("Triton's compiler", "compile", r"jit\.py:_do_compile|autotuner\.py:_bench"),
    KnownWork("time.sleep", "sleep", r"<built-in function sleep>"),
    *(KnownWork(f"aten::{name}", "random", label=rf"aten::{name}(,.*)?") for name in _RANDOM_OPERATORS),
)
UNKNOWN = -1


def codes_of(*kinds: Kind) -> list[int]:
    return [code for code, work in enumerate(KNOWN_WORK) if work.kind in kinds]


def _one_of(patterns: Iterable[str]) -> re.Pattern[str]:
    """The name of the group that matches holds the code."""
    return re.compile("|".join(f"(?P<_{code}>{pattern})" for code, pattern in enumerate(patterns) if pattern))


_FRAMES, _LABELS = _one_of(work.frame for work in KNOWN_WORK), _one_of(work.label for work in KNOWN_WORK)


def _code(match: re.Match[str] | None) -> int:
    return int(match.lastgroup[1:]) if match and match.lastgroup else UNKNOWN


@lru_cache(maxsize=4096)
def work_of_frame(file: str, function: str) -> int:
    """The code for a library's frame. A built-in function has no file."""
    base = re.split(r"[/\\]", file)[-1]
    return _code(_FRAMES.fullmatch(f"{base}:{function}" if base else function))


def _work_of_ranges(trace: Trace) -> Array:
    codes = np.array([_code(_LABELS.fullmatch(label)) for label in labels(trace.ranges)], np.int8)
    return codes[column(trace.ranges, "name")]


def has_loader(trace: Trace) -> bool:
    """Whether PyTorch's DataLoader was seen at work."""
    return any(
        np.isin(work, codes_of("loader")).any() for work in (column(trace.samples, "work"), _work_of_ranges(trace))
    )


def _sampled_spans(trace: Trace) -> tuple[Times, Times, Rows, Array]:
    """The start, end, thread and code of known work in Python's stacks. A stack holds until its thread's next one."""
    time, thread, kind, work = (column(trace.samples, name) for name in ("time_ns", "thread", "kind", "work"))
    rows = np.flatnonzero(kind != SampleKind.BACKTRACE)
    rows = rows[np.argsort(thread[rows], kind="stable")]
    known = (work[rows[:-1]] != UNKNOWN) & (thread[rows[:-1]] == thread[rows[1:]])
    own, after = rows[:-1][known], rows[1:][known]
    return time[own], time[after], thread[own], work[own]


def known_spans(trace: Trace) -> dict[tuple[int, int], Intervals]:
    """By code and thread, and in that order, when the thread was at that work, on the trace's clock."""
    work = _work_of_ranges(trace)
    ranges = [column(trace.ranges, name)[work != UNKNOWN] for name in ("start_ns", "end_ns", "thread")]
    both = zip(_sampled_spans(trace), (*ranges, work[work != UNKNOWN]), strict=True)
    start, end, thread, code = map(np.concatenate, both)
    found = {}
    for key in sorted(set(zip(code.tolist(), thread.tolist(), strict=True))):
        mine = (code == key[0]) & (thread == key[1])
        found[key] = union(start[mine], end[mine])
    return found


def work_during(trace: Trace, thread: Rows, start: Times, end: Times) -> Array:
    """For some spans of some threads, which count from the window's start, the work that fills most of each."""
    found = np.full(len(thread), UNKNOWN, np.int8)
    for (code, owner), spans in known_spans(trace).items():
        rows = np.flatnonzero((thread == owner) & (found == UNKNOWN))
        filled_ns = spans.within(start[rows] + trace.start_ns, end[rows] + trace.start_ns)
        found[rows[2 * filled_ns > end[rows] - start[rows]]] = code
    return found
