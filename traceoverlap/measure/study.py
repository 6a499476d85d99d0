"""One stretch of a trace with its calibrated model. It is always replayed whole."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.frameworks import framework_named, recognise
from traceoverlap.core.intervals import Intervals
from traceoverlap.core.trace import Trace
from traceoverlap.graph.build import rebuild
from traceoverlap.graph.critical import walk_back
from traceoverlap.graph.dataflow import DataFlow
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import NO_LANE, OP
from traceoverlap.graph.recording import Recording
from traceoverlap.measure.fit import Fit, measure_fit
from traceoverlap.replay.alternatives import other_readings
from traceoverlap.replay.calibrate import Overrides, calibrate
from traceoverlap.replay.profiler_cost import Added, Removal, added_by_profiler, without_profiler
from traceoverlap.replay.replayer import Replayer


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    recording: Recording
    seen: Observed  # the recording, as the model sees it
    replayer: Replayer  # of the program alone, once the profiler has been taken out
    profiled: Replayer  # of the run as it was recorded
    framework: str
    work: Intervals | None = None  # the run between its set-up and its tear-down, unless the user chose the window
    kept: dict[Hashable, Any] = field(default_factory=dict)  # what later stages have worked out about it

    @property
    def trace(self) -> Trace:
        return self.recording.trace

    @property
    def wall_ns(self) -> int:
        return self.trace.end_ns - self.trace.start_ns

    @property
    def replay_ns(self) -> int:
        return self.profiled.length()

    @property
    def added(self) -> Added:
        if Added not in self.kept:
            self.kept[Added] = added_by_profiler(self.recording, self.profiled.base)
        added: Added = self.kept[Added]
        return added

    def without_profiler(self, removal: Removal) -> "Study":
        """The same stretch with so much of the profiler's cost taken out of its replays. Its `kept` is shared."""
        if not removal.strength:
            return self if self.replayer is self.profiled else replace(self, replayer=self.profiled)
        return replace(self, replayer=Replayer(without_profiler(self.profiled.base, self.added, removal)))

    @cached_property
    def host_ns(self) -> int:
        """How much of the recording's critical path runs through the host."""
        return int(walk_back(self.seen, most_rows=0).totals[NO_LANE])

    @property
    def flow(self) -> DataFlow:
        return self.replayer.base.flow

    @cached_property
    def fit(self) -> Fit:
        return measure_fit(self.seen, self.profiled.base)

    @cached_property
    def readings(self) -> dict[str, Replayer]:
        """The other ways to read the trace: what each leaves open, and the stretch as it would then be."""
        return {doubt: Replayer(scenario) for doubt, scenario in other_readings(self.replayer.base, self.recording)}


def check_options(framework: str | None, overrides: Overrides) -> None:
    if framework is not None:
        framework_named(framework)
    if overrides.pinned_rate is not None and not 0.01 <= overrides.pinned_rate <= 10_000:
        raise TraceOverlapError("The pinned rate is in GB/s, from 0.01 to 10,000. PCIe 4.0 x16 gives about 25.")
    if overrides.duplex is not None and not 1 <= overrides.duplex <= 10:
        raise TraceOverlapError("The duplex factor is a slowdown, from 1 (none) to 10. About 1.25 is usual.")


def study_trace(
    trace: Trace,
    framework: str | None = None,
    overrides: Overrides | None = None,
    work: Intervals | None = None,
    weight: float = 1,
) -> Study:
    framework, overrides = framework or recognise(trace), overrides or Overrides()
    recording = rebuild(trace, framework)
    if not (recording.program.enqueues == OP).any():
        raise TraceOverlapError(
            "The window holds migrations of managed memory, but no kernel or copy to replay. Choose a wider window."
        )
    scenario, seen = calibrate(recording, overrides)
    replayer = Replayer(replace(scenario, weight=weight))
    return Study(replace(recording, program=scenario.program), seen, replayer, replayer, framework, work)
