"""The kernels that take the most time, and the Nsight Compute command that looks inside one."""

import re
import shlex
from collections import Counter
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import PYTHON_FRAMEWORKS
from traceoverlap.core.intervals import fair_shares
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Rows, column, labels
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Kernel, SourceLine

_SLAB_OPS = 1 << 16
_MOST_KERNELS = 5
_MOST_WORDS = 3  # of a name, in a pattern
_LONGEST_WORD = 200
_PROFILED_LAUNCHES = 3


def ncu_command(name: str, full_name: str, skipped: int, program: str) -> str | None:
    """Only letters, digits and underscores of the name reach the command. None if it has none."""
    words = re.findall(rf"\w{{1,{_LONGEST_WORD}}}", re.sub(r" \[\w+\]|#\d+", "", name), re.ASCII)[:_MOST_WORDS]
    if not words:
        return None
    is_the_function = words == [name] and re.search(rf"(^|[ :]){name}($|\()", full_name)
    choice = ["-k", name] if is_the_function else ["--kernel-name-base", "demangled", "-k", f"regex:{'.*'.join(words)}"]
    skip = ["-s", str(skipped)] if skipped else []
    return f"{shlex.join(['ncu', '--set', 'full', *choice, *skip, '-c', str(_PROFILED_LAUNCHES)])} {program}"


def _launches(study: Study, name: str) -> Rows:
    """The rows of a stretch's operations with this name."""
    names = labels(study.trace.ops)
    return np.flatnonzero(column(study.trace.ops, "name") == (names.index(name) if name in names else -1))


def _main_line(run: Run, name: str) -> SourceLine | None:
    """The line that launches most of a kernel's time."""
    totals = Counter[SourceLine]()
    for stretch in run.stretches:
        study, index = stretch.study, line_index(stretch.study)
        ops = _launches(study, name)
        took = column(study.trace.ops, "end_ns")[ops] - column(study.trace.ops, "start_ns")[ops]
        by_line = np.bincount(pick(index.line, study.recording.action_of_op[ops]) + 1, took)[1:]
        for code in np.flatnonzero(by_line).tolist():
            totals[index.sources[code]] += round(stretch.weight * by_line[code])
    return totals.most_common(1)[0][0] if totals else None


def _full_name(run: Run, name: str) -> str:
    for stretch in run.stretches:
        if len(ops := _launches(stretch.study, name)):
            return str(stretch.study.trace.ops.column("full_name")[int(ops[0])].as_py())
    return name


class _Tally(NamedTuple):
    """The arrays are by a kernel's code in the outline."""

    time_ns: Array
    launches: Array
    earlier_launches: Array  # before the run's first, as in a warm-up
    all_ns: float  # with that of whole graphs


def _tally(run: Run, device: int) -> _Tally:
    """It goes over a slab of operations at a time, so that a long run needs no more memory than a short one."""
    outline, codes = run.divided.outline, len(run.divided.outline.names)
    computes = ~outline.nccl_names
    time_ns, launches, earlier, all_ns = np.zeros(codes), np.zeros(codes, np.int64), np.zeros(codes, np.int64), 0.0
    for first in range(0, outline.size, _SLAB_OPS):
        slab = slice(first, first + _SLAB_OPS)
        wanted = (outline.device[slab] == device) & (outline.kind[slab] <= OpKind.GRAPH) & computes[outline.name[slab]]
        rows = first + np.flatnonzero(wanted)
        start, end, code = outline.start[rows], outline.end[rows], outline.name[rows]
        in_the_run = run.spans.within(start, end) / np.maximum(end - start, 1)
        took = in_the_run * fair_shares(start, end, np.ones(len(rows), np.float32))
        time_ns += np.bincount(code, took * (outline.kind[rows] == OpKind.KERNEL), codes)
        launches += np.bincount(code[took > 0], minlength=codes)
        earlier += np.bincount(code[end <= run.window.start_ns], minlength=codes)
        all_ns += took.sum()
    return _Tally(time_ns, launches, earlier, all_ns)


def top_kernels(run: Run, device: int) -> tuple[Kernel, ...]:
    """Those of one GPU, the longest first. Kernels that run together share that time equally.

    NCCL's are communication, and are left out. A graph that was traced as a whole counts in the total, but has no
    kernels to name.
    """
    outline = run.divided.outline
    totals, counts, before, all_ns = _tally(run, device)
    program = "python YOUR_SCRIPT" if run.framework in (*PYTHON_FRAMEWORKS, "jax") else "YOUR_PROGRAM"
    found = []
    for one in np.argsort(-totals, kind="stable")[:_MOST_KERNELS].tolist():
        if not totals[one]:
            break
        name = outline.names[one]
        found.append(
            Kernel(
                name=name,
                count=int(counts[one]),
                busy_ns=int(totals[one]),
                share=float(totals[one] / all_ns),
                line=_main_line(run, name),
                ncu=ncu_command(name, _full_name(run, name), int(before[one]), program),
            )
        )
    return tuple(found)
