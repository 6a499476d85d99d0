"""A trace with its calibrated model: what every question about it starts from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from traceoverlap.analysis.result import Window
from traceoverlap.errors import TraceOverlapError
from traceoverlap.frameworks import FRAMEWORKS, PYTHON_FRAMEWORKS, recognise
from traceoverlap.graph.build import rebuild
from traceoverlap.graph.observed import Observed
from traceoverlap.graph.program import OP
from traceoverlap.graph.steps import Recording
from traceoverlap.replay.calibrate import Overrides, calibrate
from traceoverlap.replay.catalogue import Fix
from traceoverlap.replay.excerpts import Excerpts, choose_excerpts
from traceoverlap.replay.replayer import Replayer
from traceoverlap.trace import Trace


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    recording: Recording
    seen: Observed  # the recording, as the model sees it
    replayer: Replayer
    framework: str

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
        return Window(self.trace.start_ns, self.trace.end_ns, self.trace.selection.nvtx, self.trace.selection.device)

    @cached_property
    def excerpts(self) -> Excerpts:
        return choose_excerpts(self.replayer, self.seen.timing)

    def estimate(self, fixes: Iterable[Fix]) -> int:
        """The window with these fixes: replayed whole, or scaled from the excerpts of a long run."""
        return round(self.excerpts.length(fixes) / max(self.excerpts.length(), 1) * self.replay_ns)


def check_options(framework: str | None, overrides: Overrides) -> None:
    if framework is not None and framework not in FRAMEWORKS:
        raise TraceOverlapError(f"There is no advice for '{framework}'. Choose from: {', '.join(FRAMEWORKS)}.")
    if overrides.pinned_rate is not None and not 0.01 <= overrides.pinned_rate <= 10_000:
        raise TraceOverlapError("The pinned rate is in GB/s, from 0.01 to 10,000. PCIe 4.0 x16 gives about 25.")
    if overrides.duplex is not None and not 1 <= overrides.duplex <= 10:
        raise TraceOverlapError("The duplex factor is a slowdown, from 1 (none) to 10. About 1.25 is usual.")


def study_trace(trace: Trace, framework: str | None = None, overrides: Overrides | None = None) -> Study:
    framework = framework or recognise(trace)
    recording = rebuild(trace)
    if not (recording.program.action == OP).any():
        raise TraceOverlapError(
            "The window holds migrations of managed memory, but no kernel or copy to replay. Choose a wider window."
        )
    scenario, seen = calibrate(recording, overrides or Overrides(), framework in PYTHON_FRAMEWORKS)
    return Study(replace(recording, program=scenario.program), seen, Replayer(scenario), framework)
