"""For a run that launches bound: where the host's time goes, what forbids a capture, and what each recipe gives."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from traceoverlap.advice.on_launches import other_recipe
from traceoverlap.core.trace import Array
from traceoverlap.diagnose.captures import obstacles
from traceoverlap.diagnose.causes.launch_overhead import are_many_short
from traceoverlap.diagnose.certainty import forecast
from traceoverlap.diagnose.notes.clues import WORTH_A_MENTION
from traceoverlap.graph.program import FINISH, OP
from traceoverlap.graph.step_parts import Part
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.graphs import FIXED_SHAPES
from traceoverlap.result.types import Finding, HostPart, Launches, Recipe, SourceLine

_NAMES = {Part.DATA: "data", Part.FORWARD: "forward", Part.BACKWARD: "backward", Part.OPTIMIZER: "optimizer"}
_OTHER = "other"
_MOST_LINES = 4
_GRAPH, _PADDED = Fix("graph"), Fix("graph", FIXED_SHAPES)
_TWICE_THE_BATCH = Fix("larger-batch", 2.0)


def _host_ns(study: Study) -> Array:
    """Per action, its call and the pause before it, without the profiler and without any wait for the GPU."""
    program = study.replayer.base.program
    return np.asarray((program.gap + program.cost) * ~program.has(FINISH))


def _host_parts(run: Run) -> Iterator[HostPart]:
    """The parts of a training step, each with its main line. Any other program is divided by its lines."""
    times, counts = Counter[tuple[str, SourceLine | None]](), Counter[tuple[str, SourceLine | None]]()
    for stretch in run.stretches:
        study, index = stretch.study, line_index(stretch.study)
        scenario = study.replayer.base
        keys, group = np.unique((index.share.astype(np.int64) + 1) * len(Part) + scenario.part, return_inverse=True)
        sums = zip(
            np.bincount(group, _host_ns(study)), np.bincount(group, scenario.program.enqueues == OP), strict=True
        )
        for key, (time_ns, count) in zip(keys.tolist(), sums, strict=True):
            place = _NAMES.get(Part(key % len(Part)), _OTHER), index.sources.get(key // len(Part) - 1)
            times[place] += round(stretch.weight * time_ns)
            counts[place] += round(stretch.weight * count)
    trains = any(name == _NAMES[Part.BACKWARD] for name, _ in times)
    own_lines = [place for place, _ in times.most_common() if place[0] == _OTHER and place[1]]
    for place in [] if trains else own_lines[:_MOST_LINES]:
        yield HostPart(_OTHER, times.pop(place), counts.pop(place), place[1])
    for name in (*_NAMES.values(), _OTHER):
        if places := [place for place, _ in times.most_common() if place[0] == name]:
            time_ns = sum(times[place] for place in places)
            line = places[0][1] if 2 * times[places[0]] > time_ns and (trains or name != _OTHER) else None
            yield HostPart(name, time_ns, sum(counts[place] for place in places), line)


def _recipes(run: Run, found: Finding | None) -> Iterator[Recipe]:
    """The cheapest to make comes first. What the program does already, and what cannot change it, is left out."""
    scenario = run.main.replayer.base
    makeup, takes_batches = scenario.makeup, bool((scenario.part == Part.DATA).any())
    fixes = [Fix("fused-optimizer")]
    if makeup and makeup.is_pytorch and (makeup.trains or takes_batches):
        fixes.append(_TWICE_THE_BATCH)
    if makeup and not makeup.is_compiled:
        fixes.append(Fix("compile"))
    fixes.append(_GRAPH)
    if run.length([_GRAPH]) - run.length([_PADDED]) > WORTH_A_MENTION * run.length(()):
        fixes.append(_PADDED)
    for fix in fixes:
        if found and found.fix == str(fix):
            yield Recipe(found.fix, found.predicted_ns, found.predicted_range_ns, found.advice, found.snippet)
        elif fix != _GRAPH and run.applied([fix]):
            predicted_ns = run.length([fix])
            yield Recipe(
                str(fix), predicted_ns, forecast(run, [fix], predicted_ns).range_ns, *other_recipe(run.main, fix)
            )


def launches_of(run: Run, findings: Sequence[Finding]) -> Launches | None:
    """None unless fewer launches would gain something."""
    found = next((finding for finding in findings if finding.cause == "launch-overhead"), None)
    if found and found.fix.startswith("chunk"):
        return None
    if not found:
        if not are_many_short(run.main.replayer.base):
            return None
        if run.length([_PADDED]) > (1 - WORTH_A_MENTION) * run.length(()):
            return None
    makeup = run.main.replayer.base.makeup
    return Launches(
        host_time=tuple(sorted(_host_parts(run), key=lambda part: -part.time_ns)),
        obstacles=tuple(obstacles(run.main)),
        recipes=tuple(_recipes(run, found)),
        has_loader=bool(makeup and makeup.has_loader),
    )
