"""One of the two programs of an experiment, and the runs that it has had."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from traceoverlap.experiment.program import Program
from traceoverlap.experiment.results.compare import Evidence
from traceoverlap.experiment.running import Probe, Run, RunFailed, Runner
from traceoverlap.experiment.timing import Times


@dataclass
class Side:
    name: str  # BEFORE or AFTER
    program: Program
    runner: Runner
    progress: Callable[[str], None]
    clock: Probe = field(default_factory=Probe)  # how its steps are counted
    watched: list[Run] = field(default_factory=list)
    timed: list[Run] = field(default_factory=list)
    fast: Run | None = None  # its run with fast clocks

    def run(self, purpose: str, modules: Sequence[str], withhold_at: tuple[str, int] | None = None) -> Run:
        """An untimed run."""
        self.progress(f"{self.name}: {purpose}")
        return self.runner.run(self.name, self.program, replace(self.clock, modules=modules, withhold_at=withhold_at))

    def watch(self, *more_modules: str) -> Run:
        """An untimed run that notes the results, and warms the caches."""
        self.watched.append(self.run(f"noting the results, run {len(self.watched) + 1}", ["results", *more_modules]))
        return self.watched[-1]

    def run_with_fast_clocks(self) -> None:
        """A program that fails then, as by a deadline of its own, only leaves its timings unknown."""
        try:
            self.fast = self.run("telling timings from results", ["results", "fast_time"])
        except RunFailed:
            self.fast = None
        if self.watched[-1].files:
            self.run("once more, so that its files hold true times", ["results"])

    def time(self, ticks: Sequence[int], *, with_probe: bool) -> Times:
        """Time the run, and the steps between two ticks. Of several processes, the slowest sets the pace."""
        self.progress(f"{self.name}: timed run {len(self.timed) + 1}")
        run = self.runner.run(self.name, self.program, replace(self.clock, timed_ticks=ticks) if with_probe else None)
        self.timed.append(run)
        steps_ns = []
        for log in run.logs if ticks and run.ticks == ticks[-1] else ():
            marks = {record["tick"]: record["time_ns"] for record in log if record["kind"] == "mark"}
            if all(tick in marks for tick in ticks):
                steps_ns.append((marks[ticks[1]] - marks[ticks[0]]) / (ticks[1] - ticks[0]))
        return Times(run.wall_ns, max(steps_ns, default=None))

    @property
    def evidence(self) -> Evidence:
        """The first run may print what only a first run does, such as a download's progress."""
        return Evidence([*self.timed, *self.watched[1:]], self.watched)
