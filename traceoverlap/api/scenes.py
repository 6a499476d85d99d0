"""Running the replays that the viewer shows, in as much detail as time and room allow."""

from traceoverlap.report.drawing.style import Spec
from traceoverlap.report.viewer.scenes import ALL_BYTES, first_fixes, recorded_scenes, replay_scene, steps_to_show
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.variants import (
    length_without,
    possible_timeline,
    sketch_without,
    timelines_are_cheap,
)


def _replays(diagnosis: Diagnosis, every_set: bool, bytes_left: int) -> dict[int, Spec]:
    """Keyed by a number with one bit for each row of the plan and the ideas. The first view gets its room first."""
    causes, steps = [change.cause for change in diagnosis.result.changes], steps_to_show(diagnosis)
    first, replays = first_fixes(diagnosis.result), {}
    others = [number for number in reversed(range(1 << len(causes))) if number != first]
    for number in [first, *others] if every_set else [first]:
        fixed = [cause for bit, cause in enumerate(causes) if number >> bit & 1]
        room = bytes_left if number == first else bytes_left // (number + 1)
        in_detail = number == first or (timelines_are_cheap(diagnosis) and room > 0)
        run = possible_timeline(diagnosis, fixed) if in_detail else sketch_without(diagnosis, fixed)
        replays[number] = replay_scene(diagnosis, fixed, run, length_without(diagnosis, fixed), steps, room)
        bytes_left -= len(replays[number]["run"])
    return replays


def diagnosis_scenes(whole: Diagnosis, *, every_set: bool = False) -> Spec:
    """The recorded run above the possible one. With `every_set`, each set of fixes has a replay to show instead."""
    scenes, result = recorded_scenes(whole), whole.leading.result
    if scenes["fixes"] or (every_set and result.changes):
        scenes["replays"] = _replays(whole.leading, every_set, ALL_BYTES - len(scenes["recorded"][0]["run"]))
    return scenes
