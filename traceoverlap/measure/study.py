"""A trace with its calibrated model: what every question about it starts from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypedDict

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.frameworks import framework_named, recognise
from traceoverlap.core.second_thread import meanwhile
from traceoverlap.core.trace import Trace
from traceoverlap.graph.build import rebuild
from traceoverlap.graph.critical import walk_back
from traceoverlap.graph.dataflow import DataFlow
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import NO_LANE, OP
from traceoverlap.graph.recording import Recording
from traceoverlap.measure.fit import Fit, measure_fit
from traceoverlap.readers.narrowing import narrow
from traceoverlap.replay.alternatives import other_readings
from traceoverlap.replay.calibrate import Overrides, calibrate
from traceoverlap.replay.excerpts import Excerpts, choose_excerpts
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.replayer import Replayer
from traceoverlap.result.types import Window
from traceoverlap.structure.layout import Layout, Part, find_layout
from traceoverlap.structure.rest import describe_rest


class StepFields(TypedDict, total=False):
    step_count: int
    step_ns: int
    step_name: str | None
    rest: str | None


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    recording: Recording
    seen: Observed  # the recording, as the model sees it
    replayer: Replayer
    framework: str
    overrides: Overrides
    layout: Layout | None = None  # of a window that the user did not choose
    rest: str | None = None  # for a steady part, what the run does outside it
    by_time: bool = False  # the user named a start or an end
    steps: Part | None = None  # if the window is all steps

    @property
    def trace(self) -> Trace:
        return self.recording.trace

    @property
    def wall_ns(self) -> int:
        return self.trace.end_ns - self.trace.start_ns

    @property
    def replay_ns(self) -> int:
        return self.replayer.length()

    @property
    def window(self) -> Window:
        chosen = self.trace.selection
        return Window(self.trace.start_ns, self.trace.end_ns, chosen.nvtx, chosen.device, chosen.steady, self.by_time)

    @property
    def step_fields(self) -> StepFields:
        fields: StepFields = {"rest": self.rest}
        if self.steps:
            fields |= {"step_count": self.steps.count, "step_ns": self.per_step(self.wall_ns)}
            fields["step_name"] = self.steps.name
        return fields

    def per_step(self, time_ns: float) -> int:
        """A time that counts over the window, for one step."""
        if not self.steps:
            return round(time_ns)
        return round(time_ns / self.wall_ns * (self.steps.end_ns - self.steps.start_ns) / self.steps.count)

    @cached_property
    def steady(self) -> "Study | None":
        if self.layout is None or self.layout.steady_is_all:
            return None
        return replace(self.of_part(self.layout.main), rest=describe_rest(self.layout) or None)

    def of_part(self, part: Part) -> "Study":
        return _study_part(self.trace, part, self.framework, self.overrides)

    @cached_property
    def host_share(self) -> float:
        """How much of the recording's critical path runs through the host."""
        return float(walk_back(self.seen, most_rows=0).totals[NO_LANE] / self.wall_ns)

    @cached_property
    def excerpts(self) -> Excerpts:
        return choose_excerpts(self.replayer, self.seen.timing)

    @property
    def flow(self) -> DataFlow:
        return self.replayer.base.flow

    @cached_property
    def fit(self) -> Fit:
        return measure_fit(self.seen, self.replayer.base)

    @cached_property
    def readings(self) -> list[tuple[str, Excerpts]]:
        """The other ways to read the trace: what each leaves open, and the run as it would then be."""
        found = other_readings(self.replayer.base, self.recording)
        return [(doubt, self.excerpts.of(scenario, self.seen.timing)) for doubt, scenario in found]

    def prepare(self) -> None:
        """Work out now what every prediction needs. Meanwhile another thread may apply fixes."""
        _ = self.replay_ns, self.fit, self.readings

    def estimate(self, fixes: Iterable[Fix]) -> int:
        """The window with these fixes: replayed whole, or scaled from the excerpts of a long run."""
        return round(self.excerpts.length(fixes) / max(self.excerpts.length(), 1) * self.replay_ns)


def check_options(framework: str | None, overrides: Overrides) -> None:
    if framework is not None:
        framework_named(framework)
    if overrides.pinned_rate is not None and not 0.01 <= overrides.pinned_rate <= 10_000:
        raise TraceOverlapError("The pinned rate is in GB/s, from 0.01 to 10,000. PCIe 4.0 x16 gives about 25.")
    if overrides.duplex is not None and not 1 <= overrides.duplex <= 10:
        raise TraceOverlapError("The duplex factor is a slowdown, from 1 (none) to 10. About 1.25 is usual.")


def _model(trace: Trace, framework: str, overrides: Overrides) -> Study:
    recording = rebuild(trace, framework)
    if not (recording.program.enqueues == OP).any():
        raise TraceOverlapError(
            "The window holds migrations of managed memory, but no kernel or copy to replay. Choose a wider window."
        )
    scenario, seen = calibrate(recording, overrides)
    return Study(replace(recording, program=scenario.program), seen, Replayer(scenario), framework, overrides)


def _cut_out(trace: Trace, part: Part) -> Trace:
    selection = replace(trace.selection, start_ns=part.start_ns, end_ns=part.end_ns, steady=True)
    return narrow(trace, selection, part.start_ns, part.end_ns)


def _study_part(trace: Trace, part: Part, framework: str, overrides: Overrides) -> Study:
    return replace(_model(_cut_out(trace, part), framework, overrides), steps=part if part.step_count else None)


def steady_part(trace: Trace) -> Trace:
    layout = find_layout(trace)
    return _cut_out(trace, layout.main) if layout and not layout.steady_is_all else trace


def study_trace(
    trace: Trace, framework: str | None = None, overrides: Overrides | None = None, steady: bool = False
) -> Study:
    """With `steady`, only the steady part of the trace's window is studied."""
    framework, overrides = framework or recognise(trace), overrides or Overrides()
    by_time = trace.selection.start_ns is not None or trace.selection.end_ns is not None
    whole = replace(trace, selection=replace(trace.selection, steady=steady))
    model = meanwhile(0 if steady else trace.ops.num_rows, partial(_model, whole, framework, overrides))
    layout = find_layout(trace) if steady or not trace.selection.is_chosen else None
    if steady and layout and not layout.steady_is_all:
        part = _study_part(trace, layout.main, framework, overrides)
        return replace(part, rest=describe_rest(layout) or None, by_time=by_time)
    steps = layout.main if layout and layout.steady_is_all and layout.main.step_count else None
    return replace(model(), layout=layout, by_time=by_time, steps=steps)
