"""A whole run as a user brings it: its own diagnosis, that of its steady part, and an account of the rest."""

from collections.abc import Callable
from dataclasses import replace

from traceoverlap.core.intervals import Intervals
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.notes.input_wait import RESTARTS
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.study import Study
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import Phase, Result
from traceoverlap.structure.layout import Layout, Part
from traceoverlap.whole_run.diagnosis import Diagnosis, diagnose

_NOTICEABLE = 0.05  # of the steps' time


def _phase(kind: str, spans: Intervals) -> Phase:
    return Phase(kind, int(spans.start[0]), int(spans.end[-1]), spans.length, len(spans.start))


def _work_phase(part: Part, result: Result | None) -> Phase:
    phase = replace(_phase("steps" if part.step_count else "work", part.spans), result=result)
    if not part.step_count:
        return phase
    return replace(phase, name=part.name, step_count=part.step_count, step_ns=part.spans.length // part.step_count)


def list_phases(layout: Layout, results: dict[int, Result]) -> tuple[Phase, ...]:
    """The phases add up to the window. `results` are those of the layout's parts, by their number."""
    phases = [_work_phase(part, results.get(number)) for number, part in enumerate(layout.parts)]
    others = {"set-up": layout.set_up, "pause": layout.pauses, "tear-down": layout.tear_down}
    phases += [_phase(kind, spans) for kind, spans in others.items() if spans.length]
    return tuple(sorted(phases, key=lambda phase: phase.start_ns))


def _input_in_pauses(whole: Diagnosis, layout: Layout) -> str:
    origin = layout.start_ns
    books = whole.idle[busiest(whole.result.devices).id]
    waiting_ns = books.recorded_within(Reason.INPUT, Intervals(*(edge - origin for edge in layout.pauses)))
    if waiting_ns < max(layout.pauses.length / 3, _NOTICEABLE * layout.work.length):
        return ""
    restarts = f" {RESTARTS}" if whole.study.framework == "pytorch" else ""
    return f" In the pauses, the GPU waits {format_time(waiting_ns)} for input.{restarts}"


def diagnose_run(study: Study, progress: Callable[[str], None] = lambda stage: None) -> Diagnosis:
    whole, layout = diagnose(study, progress), study.layout
    if layout is None or study.steady is None:
        return whole
    progress("Diagnosing the steady part")
    steady = diagnose(study.steady)
    rest = (study.steady.rest or "") + _input_in_pauses(whole, layout)
    steady = replace(steady, result=replace(steady.result, rest=rest or None))
    others = {number: diagnose(study.of_part(part)).result for number, part in enumerate(layout.parts) if number}
    result = replace(whole.result, steady=steady.result, phases=list_phases(layout, others))
    return replace(whole, result=result, steady=steady)
