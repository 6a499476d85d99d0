"""What the viewer is given: the packed runs, their titles, where to open, and where each worst instance lies."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Array, Trace, column
from traceoverlap.core.units import format_instant, format_time
from traceoverlap.diagnose.notes import role_of
from traceoverlap.graph.critical import LINKS
from traceoverlap.measure.holds import HELD_BECAUSE
from traceoverlap.measure.lines import lines_of_actions
from traceoverlap.measure.study import Study
from traceoverlap.measure.why import BECAUSE
from traceoverlap.report.drawing import blame
from traceoverlap.report.drawing.lanes import View
from traceoverlap.report.drawing.style import Spec
from traceoverlap.report.viewer.looks import looks
from traceoverlap.report.viewer.opening import causes_to_open, steps_to_open
from traceoverlap.report.viewer.runs import Lines, pack_run, pack_sketch
from traceoverlap.report.viewer.tracks import Tracks
from traceoverlap.report.wording.diagnosis import locate
from traceoverlap.report.wording.times import each
from traceoverlap.result.types import Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import Sketch, Timeline, recorded_timeline, same_places
from traceoverlap.whole_run.worst import Row, Worst, worst_instances

_RECORDED_BYTES, ALL_BYTES = 7_500_000, 9_000_000  # of packed runs
_MANY_STREAMS, _MANY_OPS = 9, 10_000
_MOST_STEPS = 100_000
_CROWDED = 2_500  # operations
_ROOM = 0.12  # on each side of a worst instance, in its own lengths


class Steps(NamedTuple):
    edges: Array  # on the trace's clock; without steps, the two ends of the window
    first_number: int | None = None  # as the report counts them; None without steps
    at_first: slice = slice(0, 1)  # the steps to open on


def _no_steps(result: Result) -> Steps:
    return Steps(np.array([result.window.start_ns, result.window.end_ns]))


def steps_to_show(diagnosis: Diagnosis) -> Steps:
    """Those that the analysis found or, in a window that the user chose, those of a repeated NVTX range."""
    result, op_count = diagnosis.result, diagnosis.study.trace.ops.num_rows
    if result.step_count:
        edges, number, warm_up = diagnosis.run.step_edges[: _MOST_STEPS + 1], 1, 1
    elif result.repeats and op_count > _CROWDED:
        steps, number, warm_up = result.repeats[0].steps, 1, result.repeats[0].warm_up_count
        edges = np.array([*(step.start_ns for step in steps), steps[-1].start_ns + steps[-1].wall_ns])
    else:
        return _no_steps(result)
    return Steps(edges, number, steps_to_open(diagnosis, edges, warm_up))


def _lines(study: Study, timeline: Timeline) -> Lines:
    return Lines(*lines_of_actions(study, timeline.recorded_action))


def _books(result: Result, length_ns: int) -> str:
    """The recorded time as a sum, because a gain counts from the replay without fixes and not from the recording."""
    gain_ns, missed_ns = result.replay_ns - result.profiler_ns - length_ns, result.unexplained_ns
    gain = f"+ {each(result, gain_ns)} saved" if gain_ns >= 0 else f"- {each(result, -gain_ns)} slower"
    if result.profiler_ns:
        gain += f" + {each(result, result.profiler_ns)} added by the profiler"
    missed = f"{'+' if missed_ns >= 0 else '-'} {each(result, abs(missed_ns))} unexplained"
    unfixed = f" (the replay without fixes takes {each(result, result.replay_ns)})"
    if each(result, result.replay_ns) == each(result, result.wall_ns):
        unfixed = ""
    return f"{blame.a_step(result, result.wall_ns)} recorded = {each(result, length_ns)} {gain} {missed}{unfixed}."


def _zoom(worst: Worst) -> tuple[int, int]:
    """The time that counts, the named operations, and a call that is the subject. Of a blocker, its end will do."""
    rows = [row for row in (worst.subject, worst.op, worst.not_awaited) if row]
    times = [*worst.spans.start, *worst.spans.end, *(time for row in rows for time in (row.start_ns, row.end_ns))]
    times = times or [worst.instance.start_ns, worst.instance.end_ns]
    if blocker := worst.blocker:
        times += [blocker.end_ns, max(blocker.start_ns, blocker.end_ns - (max(times) - min(times)) // 2)]
    room = max(int(_ROOM * (max(times) - min(times))), 1_000)
    return int(min(times)) - room, int(max(times)) + room


def _worst_scene(worst: Worst, origin_ns: int) -> Spec:
    def found_by(row: Row | None) -> Spec | None:
        return row and {
            "table": row.table,
            "start": row.start_ns - origin_ns,
            "length": row.end_ns - row.start_ns,
            "id": row.correlation,
        }

    marked = [format_instant(time) for time in worst.spans.start[:1]]
    later = (
        f" The marked time begins at {marked[0]}."
        if marked and marked[0] != format_instant(worst.instance.start_ns)
        else ""
    )
    return {
        "range": [time - origin_ns for time in _zoom(worst)],
        "spans": (np.column_stack(worst.spans) - origin_ns).tolist(),
        "label": f"worst: {format_time(worst.instance.duration_ns)}",
        "text": f"{locate(worst.instance)}.{later}",
        "subject": found_by(worst.subject),
        "others": [found_by(row) for row in (worst.call, worst.op) if row and row != worst.subject],
        "blocker": found_by(worst.blocker),
        "notAwaited": found_by(worst.not_awaited),
        "pause": {"device": worst.instance.device} if worst.is_a_pause else None,
    }


def _first_view(trace: Trace) -> View:
    """Streams show little once there are many of them, or once their operations are all summed up."""
    crowded = len(np.unique(column(trace.ops, "stream"))) > _MANY_STREAMS or trace.ops.num_rows > _MANY_OPS
    return "engines" if crowded or trace.devices.num_rows > 1 else "streams"


def _recorded(
    whole: Diagnosis, part: Diagnosis, steps: Steps, wanted: Sequence[int], most_bytes: int, blamed: bool
) -> str:
    """All of a run, with what the diagnosis of a part of it says."""
    tracks = Tracks(recorded_timeline(whole.study))
    tracks.add_budget(whole)
    tracks.add_idle(whole, part.result)
    if blamed:
        tracks.add_causes(blame.evidence_spans(part))
    wanted = [*steps.edges[steps.at_first], *wanted]
    return pack_run(tracks, _lines(whole.study, tracks.timeline), steps.edges, wanted, most_bytes)


def replay_scene(
    diagnosis: Diagnosis,
    causes: Collection[str],
    replay: Timeline | Sketch,
    length_ns: int,
    steps: Steps,
    most_bytes: int,
) -> Spec:
    """The run with these causes fixed, which takes `length_ns`."""
    result, study = diagnosis.result, diagnosis.study
    if isinstance(replay, Timeline):
        edges, remark = same_places(study, replay, steps.edges), ""
        run = pack_run(Tracks(replay), _lines(study, replay), edges, edges[steps.at_first].tolist(), most_bytes)
    else:
        source = f"Estimated from {len(replay.edges) - 1} stretches of the run" if replay.estimated else "Summed up"
        remark = (
            f"{source}: the height is each engine's busy share. The fixes that were ticked at first have the detail."
        )
        run = pack_sketch(replay)
    gains = [
        gain._asdict() | {"amount": f"{blame.a_step(result, gain.time_ns)} {gain.verb}"}
        for gain in blame.gains(result, causes, length_ns)
    ]
    title = blame.possible_title(result, causes, blame.a_step(result, length_ns))
    return {
        "run": run,
        "title": title,
        "remark": f"{_books(result, length_ns)} {remark}".strip(),
        "gains": gains,
        "time": blame.a_step(result, length_ns),
        "speedup": f"{(result.replay_ns - result.profiler_ns) / length_ns:.3g}x as fast",
    }


def _common(part: Diagnosis, steps: Steps) -> Spec:
    return {
        "view": _first_view(part.study.trace),
        "firstStep": steps.first_number,
        "opening": [steps.at_first.start, steps.at_first.stop],
        "because": {"ops": [BECAUSE[link] for link in LINKS], "calls": list(HELD_BECAUSE.values())},
        "rules": LINKS,
        "window": "--from FROM --to TO",
    }


def _worst_of_report(whole: Diagnosis) -> dict[str, Worst]:
    """A risk of stale data is reported wherever in the run it lies."""
    found = worst_instances(whole.leading)
    for note in whole.result.notes:
        if role_of(note).risk and note.id not in found:
            found[note.id] = worst_instances(whole)[note.id]
    return found


def first_fixes(result: Result) -> int:
    """The fixes that the viewer begins with, as one bit for each row of the plan and of the ideas."""
    shown = causes_to_open(result)
    return sum(1 << bit for bit, change in enumerate(result.changes) if change.cause in shown)


def recorded_scenes(whole: Diagnosis) -> Spec:
    """All that the viewer needs for a diagnosis but its replays, which the caller adds."""
    part, worst = whole.leading, _worst_of_report(whole)
    result, steps = part.result, steps_to_show(part)
    wanted = [row.start_ns for one in worst.values() for row in (one.call, one.op, one.not_awaited) if row]
    run = _recorded(whole, part, steps, wanted, _RECORDED_BYTES, bool(causes_to_open(result)))
    return _common(part, steps) | {
        "looks": looks(result),
        "recorded": [{"run": run, "title": blame.recorded_title(part)}],
        "replays": {},
        "fixes": first_fixes(result) or None,
        "worst": {key: _worst_scene(one, whole.result.window.start_ns) for key, one in worst.items()},
    }


def comparison_scenes(runs: Mapping[str, tuple[Diagnosis, Diagnosis]], per_step: bool) -> Spec:
    """Recorded runs above each other. Each is given by name, as the whole run and the part of it that is compared."""
    steps = {name: steps_to_show(part) if per_step else _no_steps(part.result) for name, (_, part) in runs.items()}
    recorded = []
    for name, (whole, part) in runs.items():
        run = _recorded(whole, part, steps[name], (), ALL_BYTES // len(runs), blamed=False)
        recorded.append({"run": run, "title": blame.Title(blame.compared_title(name, part.result, per_step))})
    first = next(iter(runs))
    scenes = {"looks": looks(), "recorded": recorded, "replays": {}, "fixes": None, "worst": {}}
    return _common(runs[first][1], steps[first]) | scenes
