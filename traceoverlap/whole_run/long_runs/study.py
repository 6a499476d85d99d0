"""The model of a long run: that of each stretch."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from traceoverlap.core.frameworks import recognise
from traceoverlap.core.intervals import Intervals
from traceoverlap.core.trace import Trace
from traceoverlap.core.units import counted, format_instant, format_time
from traceoverlap.measure.study import Study, study_trace
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.result.types import Window
from traceoverlap.whole_run.long_runs.stretches import LongTrace

MATTERS = 0.05  # of the window; a smaller phase counts in the sums, but has no say in the confidence or the notes


class Part(NamedTuple):
    study: Study  # of the stretch
    phase: Intervals

    @property
    def scale(self) -> float:
        """From a time in the stretch to that in its phase."""
        return self.phase.length / self.study.wall_ns


@dataclass(frozen=True, eq=False)
class LongStudy:
    run: LongTrace
    parts: tuple[Part, ...]
    steps: Study  # the steady part of the first stretch
    warnings: tuple[str, ...]

    @property
    def wall_ns(self) -> int:
        return self.run.end_ns - self.run.start_ns

    @property
    def window(self) -> Window:
        chosen = self.run.selection
        by_time = (chosen.start_ns, chosen.end_ns) != (None, None)
        return Window(self.run.start_ns, self.run.end_ns, chosen.nvtx, chosen.device, False, by_time)

    @property
    def steady(self) -> Study | None:
        return None if self.run.selection.is_chosen else self.steps

    def matters(self, part: Part) -> bool:
        return part is self.parts[0] or part.phase.length >= MATTERS * self.wall_ns

    def total(self, times: list[int]) -> int:
        """For a time in each stretch, that in the window."""
        return round(sum(part.scale * time_ns for part, time_ns in zip(self.parts, times, strict=True)))


def _statement(run: LongTrace) -> str:
    first, wall_ns = run.stretches[0].trace, run.end_ns - run.start_ns
    share = sum(stretch.trace.end_ns - stretch.trace.start_ns for stretch in run.stretches) / wall_ns
    return (
        f"The window has about {run.rows / 1e6:.3g} million rows. Its busy, overlap and idle times are exact. The rest "
        f"is estimated from {counted(len(run.stretches), 'stretch', 'stretches')}, one for each phase, "
        f"with {share:.1%} of its time; a rare fault can lie outside them. Pictures, tables and sweeps are those of "
        f"--from {format_instant(first.start_ns)} --to {format_instant(first.end_ns)}. --in-full analyses every row."
    )


def _rest(run: LongTrace) -> str:
    wall_ns = run.end_ns - run.start_ns
    gpu = max(run.survey.devices, key=lambda device: device.kernel_busy_ns)
    times = (format_time(ns) for ns in (gpu.kernel_busy_ns, gpu.copy_busy_ns, gpu.overlap_ns))
    return (
        f"This stretch stands for {run.stretches[0].phase.length / wall_ns:.0%} of a run of {format_time(wall_ns)}. "
        + "In all of that, GPU {} has kernels for {}, copies for {} and overlap for {}, ".format(gpu.id, *times)
        + f"and idles {gpu.idle_ns / wall_ns:.0%}."
    )


def study_long_run(run: LongTrace, framework: str | None, overrides: Overrides) -> LongStudy:
    damage = f"{counted(run.unusable_ops, 'damaged GPU operation')} had to be dropped, so the figures can be off."
    warnings = (_statement(run), *[damage] * bool(run.unusable_ops))
    framework = framework or recognise(run.stretches[0].trace)

    def study(trace: Trace, steady: bool = False) -> Study:
        return study_trace(replace(trace, warnings=(*warnings, *trace.warnings)), framework, overrides, steady)

    parts = tuple(Part(study(stretch.trace), stretch.phase) for stretch in run.stretches)
    steps = replace(study(run.stretches[0].trace, steady=True), rest=_rest(run), by_time=False)
    return LongStudy(run, parts, steps, warnings)
