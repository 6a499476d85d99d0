"""`tune` from beginning to end: record, learn the facts, search, and say what came of it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment.loops import diagnosed_line
from traceoverlap.experiment.outcome import Trial
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.running import environment, watch
from traceoverlap.experiment.steps import time_step
from traceoverlap.experiment.trial import check, run_trial
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts, facts_of
from traceoverlap.experiment.tuning.losses import losses_of
from traceoverlap.experiment.tuning.own_files import find_own_file, read_draft
from traceoverlap.experiment.tuning.remaining import remaining
from traceoverlap.experiment.tuning.search import Bench, Search
from traceoverlap.experiment.tuning.tuned import Tuning
from traceoverlap.record.capture import Capture
from traceoverlap.record.gpu import require_gpu
from traceoverlap.record.job import INTERRUPTED, record_capture
from traceoverlap.result.types import Result

_RUNS_IN_A_TRIAL = 12  # at the least
_SHORTEST_LIMIT_S = 60.0  # for a recorded run, however small the budget
_FACT_KINDS = ("array", "waits", "host-arguments")


@dataclass(frozen=True)
class Diagnosed:
    result: Result
    files: Iterable[str]  # that the trace's lines name
    step_ns: int | None = None  # the measured step that it is fitted to


@dataclass(frozen=True)
class Session:
    command: list[str]
    diagnose: Callable[[Path, int | None], Diagnosed]  # of a trace, with a measured step if there is one
    options: Options  # of each trial
    budget_s: float
    trace: Path | None  # a recording of the unchanged program
    nsys: Path | None
    progress: Callable[[str], None]

    def tune(self) -> Tuning:
        program, deadline = Program(self.command), time.monotonic() + self.budget_s
        check(program, program, self.options)
        first = self._diagnose(program, self.trace) if self.trace else self._record(program)
        warnings: list[str] = []
        draft, facts = self._learn(program, first.files, warnings)
        losses = losses_of(first.result, draft)
        bench = Bench(self._compare, self._record_draft, lambda: deadline - time.monotonic())
        search = Search(draft, losses, facts, bench)
        search.run()
        confirmed = tuple(idea.fix for idea in losses.result.ideas if facts.bear_out(idea.fix))
        return Tuning(
            command=program.text,
            folder=str(draft.folder),
            patch=search.draft.diff(),
            trial=search.whole,
            edits=tuple(search.proposals.values()),
            apart_patch=search.with_apart.diff(since=search.draft),
            facts=(*facts.arrays, *facts.waits),
            plan=tuple(dict.fromkeys([*confirmed, *(step.fix for step in losses.result.plan)])),
            confirmed=confirmed,
            remaining=remaining(search.losses, search.draft, confirmed),
            warnings=(*warnings, *search.warnings),
            step_ns=first.step_ns,
        )

    def _learn(self, program: Program, traced: Iterable[str], warnings: list[str]) -> tuple[Draft, Facts]:
        """The user's files are those under the current folder, or beside a script that the command names."""
        self.progress("Watching the copies")
        run = watch(program, ["facts"], self.options)
        if not run.logs:
            raise TraceOverlapError(
                "No Python program ran, or Python skipped the probe, as it does under -I, -E and -S. "
                "'traceoverlap tune' edits Python only; 'traceoverlap record' diagnoses any program."
            )
        records = [record for kind in _FACT_KINDS for record in run.records(kind)]
        scripts = [word for word in self.command if word.endswith(".py") and os.path.isfile(word)]
        roots = [Path.cwd().resolve(), *(Path(script).resolve().parent for script in scripts)]
        named = {*scripts, *traced, *(record["file"] for record in records)}
        draft = read_draft((path for name in named if (path := find_own_file(name, roots))), warnings)
        if not draft.original and not warnings:
            raise TraceOverlapError("None of the program's files is under this folder. Run this from their folder.")
        return draft, facts_of(records, draft)

    def _compare(self, before: Draft, after: Draft, what: str) -> Trial:
        options = replace(self.options, budget_s=min(self.options.budget_s, self.budget_s / 20))
        old, new = (Program(self.command, draft.sources) for draft in (before, after))
        return run_trial(old, new, options, lambda stage: self.progress(f"{printable(what, 30)}: {stage}"))

    def _record_draft(self, draft: Draft) -> Result:
        return self._record(Program(self.command, draft.sources)).result

    def _record(self, program: Program) -> Diagnosed:
        """A run too long for one trial to fit the budget is ended, and refused. No capture range is used, since nsys
        can stall on a loader's workers when one ends."""
        self.progress("Recording")
        limit_s = max(_SHORTEST_LIMIT_S, self.budget_s / _RUNS_IN_A_TRIAL)
        with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder, environment(program) as variables:
            trace, capture = Path(folder) / "trace.sqlite", Capture(duration_s=limit_s, python_sampling=True)
            with open(os.devnull, "w") as nowhere:
                recording = record_capture(
                    self.command, trace, capture, nsys=self.nsys, env=variables, stdout=nowhere, rescue=False
                )
            if recording.status == INTERRUPTED:
                raise KeyboardInterrupt
            if recording.status:
                raise TraceOverlapError(f"The program failed with status {recording.status}. It must run by itself.")
            if recording.cut_short:
                raise TraceOverlapError(
                    f"The program did not end within {limit_s:.0f} s, and one trial takes {_RUNS_IN_A_TRIAL} runs. "
                    "Give it fewer steps or a smaller input, or raise --budget."
                )
            try:
                return self._diagnose(program, trace)
            except TraceOverlapError:
                _explain_a_missing_gpu()
                raise

    def _diagnose(self, program: Program, trace: Path) -> Diagnosed:
        """A step's time without the profiler settles what that cost. One that the trace cannot fit is passed over."""
        self.progress("Diagnosing")
        estimated = self.diagnose(trace, None)
        line = diagnosed_line(program, estimated.result)
        if line and (step_ns := time_step(program, line, self.options, self.progress)):
            with suppress(TraceOverlapError):
                return self.diagnose(trace, step_ns)
        return estimated


def _explain_a_missing_gpu() -> None:
    try:
        require_gpu()
    except TraceOverlapError as error:
        raise TraceOverlapError(f"{error} 'traceoverlap analyze TRACE --patch' proposes edits from a trace.") from None
