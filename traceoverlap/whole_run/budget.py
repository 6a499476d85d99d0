"""The tree of a run as the fields of a result: its loops, its budget, and the figures of its repeated ranges."""

from collections.abc import Iterator, Mapping
from typing import TypedDict

import numpy as np

from traceoverlap.core.intervals import Intervals, joined
from traceoverlap.core.trace import Times
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.idle_time import IdleTime
from traceoverlap.graph.program import OP
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.overlap import Activity
from traceoverlap.measure.run import Run
from traceoverlap.result.types import Loop, Phase, Repeats, Result, SourceLine, Step
from traceoverlap.structure.budget import Part
from traceoverlap.structure.ranges import range_places
from traceoverlap.whole_run.possible import Possible

BETWEEN_STEPS = ("output", "work", "pause")  # the one that says most comes first
_SLIGHT = 0.01  # of the window; a shorter part goes unmentioned in a sentence
_LISTED_STEPS = 1_000


class StepFields(TypedDict, total=False):
    step_count: int
    step_ns: int
    step_name: str | None
    rest: str | None


def _line_of_each_step(run: Run, ends: Times) -> SourceLine | None:
    """The line from which the main stretch issues work once in each step, give or take a tenth."""
    study, index = run.main, line_index(run.main)
    steps = int(((ends > study.trace.start_ns) & (ends <= study.trace.end_ns)).sum())
    lines = index.line[(study.seen.program.enqueues == OP) & (index.line >= 0)]
    visits = np.bincount(lines[np.diff(lines, prepend=-1) != 0])
    for code in np.argsort(np.abs(visits - steps), kind="stable").tolist():
        if abs(visits[code] - steps) <= steps // 10 and index.sources[code].number:
            return index.sources[code]
    return None


def list_loops(run: Run) -> tuple[Loop, ...]:
    found = []
    for number, loop in enumerate(run.tree.loops):
        begin, end, counted = loop.begin[loop.warm_up_count :], loop.end[loop.warm_up_count :], number == run.tree.main
        line = _line_of_each_step(run, end) if counted else None
        step_ns = round(float((end - begin).mean()))
        found.append(Loop(len(end), step_ns, loop.parent, int(begin[0]), int(end[-1]), loop.name, counted, line))
    return tuple(found)


def _line_in(idle: IdleTime, spans: Intervals) -> SourceLine | None:
    """The line at which the GPU idles for a good part of some spans."""
    idle_by_line = idle.by_line(spans)
    for line, idle_ns in idle_by_line.most_common(1):
        if 3 * idle_ns > idle_by_line.total() and 10 * idle_ns > spans.length:
            return line
    return None


def _range_around(run: Run, spans: Intervals) -> str | None:
    """The range that the thread with the most calls is in, in the middle of the longest span that was read."""
    middles = ((spans.start + spans.end) // 2)[np.argsort(spans.start - spans.end)]
    for study in (one.study for one in run.stretches):
        read = middles[(middles >= study.trace.start_ns) & (middles < study.trace.end_ns)][:1]
        if len(read):
            thread = np.bincount(study.seen.program.thread).argmax()
            code, names = range_places(study.trace, read, np.array([thread], np.int32))
            return names[code[0]] if code[0] >= 0 else None
    return None


def _placed(run: Run, idle: IdleTime) -> Iterator[tuple[Part, SourceLine | None]]:
    """The parts of the run. Those between the steps that are at one line become one."""
    at_lines: dict[tuple[bool, SourceLine], list[Part]] = {}
    for part in run.tree.parts:
        is_between_steps = part.kind in BETWEEN_STEPS and run.tree.main is not None
        if is_between_steps and (line := _line_in(idle, part.spans)):
            at_lines.setdefault((part.steady, line), []).append(part)
        else:
            yield part, None
    for (steady, line), parts in at_lines.items():
        kind = min((part.kind for part in parts), key=BETWEEN_STEPS.index)
        yield Part(kind, joined(part.spans for part in parts), steady), line


def list_phases(run: Run, idle: IdleTime, results: Mapping[int, Result]) -> list[tuple[Phase, Intervals]]:
    """The phases, which add up to the window, each with its stretches. `results` are those of other loops than the
    main one, by their number."""
    phases = []
    for (kind, spans, steady, loop, step_count), line in _placed(run, idle):
        name = run.tree.loops[loop].name if loop is not None else None
        if kind in BETWEEN_STEPS and run.tree.main is not None:
            name = _range_around(run, spans)
        phase = Phase(
            kind=kind,
            start_ns=int(spans.start[0]),
            end_ns=int(spans.end[-1]),
            wall_ns=spans.length,
            stretch_count=len(spans.start),
            name=name,
            step_count=step_count or None,
            step_ns=spans.length // step_count if step_count else None,
            result=results.get(loop) if kind == "steps" and loop is not None else None,
            steady=steady,
            shortest_ns=int((spans.end - spans.start).min()),
            longest_ns=int((spans.end - spans.start).max()),
            line=line,
            loop=loop,
        )
        phases.append((phase, spans))
    return sorted(phases, key=lambda pair: pair[0].start_ns)


def _describe_rest(steady: Run) -> str | None:
    """What a run does outside its steady part, in a sentence or three."""
    tree, window, them = steady.tree, steady.window, "them" if steady.step_count else "it"
    whole_ns = tree.end_ns - tree.start_ns
    before_ns, after_ns = window.start_ns - tree.start_ns, tree.end_ns - window.end_ns
    amid_ns = window.end_ns - window.start_ns - steady.wall_ns
    said = []
    if before_ns > _SLIGHT * whole_ns:
        most = f", which is {min(before_ns / whole_ns, 0.99):.0%} of the run" if 2 * before_ns > whole_ns else ""
        said.append(f"Before {them}: {format_time(before_ns)} of set-up{most}.")
    if amid_ns > _SLIGHT * whole_ns:
        said.append(f"Left out: {format_time(amid_ns)} that does not recur.")
    if after_ns > _SLIGHT * whole_ns:
        said.append(f"After {them}: {format_time(after_ns)}.")
    return " ".join(said) or None


def step_fields(run: Run) -> StepFields:
    fields: StepFields = {"rest": _describe_rest(run) if run.window.steady and run.loop == run.tree.main else None}
    if run.step_count and run.loop is not None:
        fields |= {
            "step_count": run.step_count,
            "step_ns": run.per_step(run.wall_ns),
            "step_name": run.tree.loops[run.loop].name,
        }
    return fields


def list_repeats(run: Run, actual: Activity, possible: Possible) -> Iterator[Repeats]:
    """The user's repeated ranges within the run. `actual` is the activity of the GPU with the most kernel time."""
    for loop in run.tree.marked:
        inside = run.spans.holds((loop.begin + loop.end) // 2)
        if inside.sum() < 3:
            continue
        begin, end, warm_up = loop.begin[inside], loop.end[inside], int(inside[: loop.warm_up_count].sum())
        busy = (lane.within(begin, end) for lane in (actual.kernels, actual.copies, actual.overlap))
        figures = np.stack([begin, end - begin, possible.lengths(begin, end, loop.helper), *busy], axis=1)
        steps = tuple(
            Step(start_ns, wall_ns, possible_ns, kernel_ns, copy_ns, overlap_ns, number < warm_up)
            for number, row in enumerate(figures[:_LISTED_STEPS].tolist())
            for start_ns, wall_ns, possible_ns, kernel_ns, copy_ns, overlap_ns in [row]
        )
        _, wall_ns, possible_ns, _, _, overlap_ns = (int(one) for one in np.median(figures[warm_up:], axis=0))
        warm_up_ns = int(figures[:warm_up, 1].sum())
        yield Repeats(loop.name or "", len(begin), warm_up, warm_up_ns, wall_ns, possible_ns, overlap_ns, steps)
