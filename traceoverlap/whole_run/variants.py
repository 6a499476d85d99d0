"""The runs between the recorded and the possible one: each set of fixes, cheaply enough to have them all."""

from collections.abc import Collection, Iterator
from itertools import pairwise

import numpy as np

from traceoverlap.core.intervals import union
from traceoverlap.core.trace import Array, column
from traceoverlap.diagnose.chunking import shape_of
from traceoverlap.graph.program import OP, PAGEABLE, SM
from traceoverlap.measure.outcome import replay_with
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Sweep
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.plan import fix_of_note
from traceoverlap.whole_run.predict import sweep_chunks
from traceoverlap.whole_run.timeline import ENGINE_NAMES, Sketch, Timeline, outcome_timeline, recorded_timeline

_BINS = 160
_MOST_ACTIONS = 1_000_000  # over the replays of all sets


def _fixes_for(diagnosis: Diagnosis, causes: Collection[str]) -> list[Fix]:
    """A step of the plan, or an idea, may be for a note."""
    of_notes = [fix_of_note(note) for note in diagnosis.result.notes if note.id in causes]
    return [*(fix for cause, fix in diagnosis.fixes.items() if cause in causes), *of_notes]


def possible_timeline(diagnosis: Diagnosis, causes: Collection[str] | None = None) -> Timeline:
    """The replay with these causes fixed; by default, all of them."""
    fixes = _fixes_for(diagnosis, diagnosis.fixes if causes is None else causes)
    return outcome_timeline(replay_with(diagnosis.study, fixes))


def length_without(diagnosis: Diagnosis, causes: Collection[str]) -> int:
    """The window with these causes fixed."""
    return diagnosis.run.length(_fixes_for(diagnosis, causes))


def both_timelines(diagnosis: Diagnosis) -> Iterator[Timeline]:
    """The recorded run, then the possible one. Each is made when it is asked for, to save memory."""
    yield recorded_timeline(diagnosis.study)
    yield possible_timeline(diagnosis)


def timelines_are_cheap(diagnosis: Diagnosis) -> bool:
    """Whether a full timeline for every set of fixes takes little time."""
    return (
        diagnosis.run.examined_share == 1
        and diagnosis.study.seen.program.size << len(diagnosis.result.changes) <= _MOST_ACTIONS
    )


def sketch_without(diagnosis: Diagnosis, causes: Collection[str]) -> Sketch:
    """The run with these causes fixed, from the replays that their shares of the lost time came from."""
    run = diagnosis.run
    is_estimate = run.examined_share < 1
    stretches, bins = sorted(run.stretches, key=lambda one: one.stands_for.start[0]), 1 if is_estimate else _BINS
    busy: dict[tuple[int, str], Array] = {}
    widths, pageable = [], set()
    for number, stretch in enumerate(stretches):
        part, ids = stretch.study.replayer, np.sort(column(stretch.study.trace.devices, "id")).tolist()
        scenario = part.apply(_fixes_for(diagnosis, causes))[0]
        replay, program = scenario.replay(), scenario.program
        ops, edges = np.flatnonzero(program.enqueues == OP), np.linspace(0, replay.length, bins + 1).astype(np.int64)
        place = scenario.streams.device[program.stream[ops]].astype(np.int64) * len(ENGINE_NAMES)
        place += np.minimum(program.lane[ops], SM)
        for one in np.unique(place).tolist():
            (device, engine), mine = divmod(one, len(ENGINE_NAMES)), ops[place == one]
            covered = union(replay.timing.start[mine], replay.timing.end[mine])
            key, took = (ids[device], ENGINE_NAMES[engine]), replay.timing.end[mine] - replay.timing.start[mine]
            if 2 * took[program.has(PAGEABLE)[mine]].sum() > took.sum():
                pageable.add(key)
            shares = busy.setdefault(key, np.zeros(bins * len(stretches)))
            shares[number * bins : (number + 1) * bins] = covered.shares(edges)
        widths += [stretch.weight * max(end - begin, 1) for begin, end in pairwise(edges.tolist())]
    reached = np.cumsum([0.0, *widths])
    offsets = np.rint(reached / reached[-1] * length_without(diagnosis, causes)).astype(np.int64)
    return Sketch(run.window.start_ns + offsets, busy, pageable, is_estimate)


def relevant_sweep(diagnosis: Diagnosis) -> Sweep | None:
    """The chunk sweep on top of the other fixes, if the number of chunks is at issue and the run is not long."""
    run, others = diagnosis.run, [fix for fix in diagnosis.fixes.values() if fix.name != "chunk"]
    at_issue = len(others) < len(diagnosis.fixes) or any(one.id == "chunks-too-small" for one in diagnosis.result.notes)
    others = [fix for fix in others if fix.name not in ("graph", "batch-copies")]  # these would hide a chunk's cost
    if not (at_issue and run.examined_share == 1) or shape_of(run.main.replayer.apply(others)[0]) is None:
        return None
    return sweep_chunks(run, others)
