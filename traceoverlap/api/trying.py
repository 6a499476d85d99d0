"""The Python interface to an experiment."""

import os
import reprlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from traceoverlap.api.arguments import check_kinds, keywords_in_errors, read_path
from traceoverlap.api.functions import analyze
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.experiment import outcome
from traceoverlap.experiment.loops import diagnosed_line
from traceoverlap.experiment.patches import patched_sources
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.trial import run_trial
from traceoverlap.report.document import for_python
from traceoverlap.report.wording.trial import trial_report

_Path = str | os.PathLike[str]
_Command = str | Sequence[_Path]


@dataclass(frozen=True, repr=False)
class Trial(outcome.Trial):
    """What trying a change showed. Its fields are those of the JSON. `print` and a notebook show the report."""

    def __repr__(self) -> str:
        return f"<Trial: {self.outcome}, {self.speedup:.2f}x, results {self.results}>"

    def __str__(self) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(trial_report(self)))

    def _ipython_display_(self) -> None:
        from traceoverlap.report.notebook import show_report

        show_report(for_python(trial_report(self)), str(self), None)


def _program(command: _Command) -> Program:
    if isinstance(command, str):
        return Program(command)
    if not isinstance(command, Sequence):
        raise TraceOverlapError(f"A command is a string or a list, such as 'python a.py', not {reprlib.repr(command)}.")
    return Program(list(map(str, command)))


@keywords_in_errors()
def try_change(
    before: _Command,
    after: _Command | None = None,
    *,
    patch: _Path | None = None,
    trace: _Path | None = None,
    line: str | None = None,
    after_line: str | None = None,
    steps: int | None = None,
    files: _Path | Iterable[_Path] = (),
    ignore: str | Iterable[str] = (),
    tolerance: float = 0.0,
    budget: float = Options.budget_s,
    timeout: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Trial:
    """Run two programs in turns, and say whether the second is faster, gives the same results and adds a race.

    Give two commands, or one and a `patch`, which is applied as the files are loaded. The shell runs a command that is
    a string. **Each program runs six times or more, with all its side effects.**

    `trace` is a recording of BEFORE: its loop is timed, and it is diagnosed again with that time as `step_time`.
    `line` is the main loop's, as ``"train.py:42"``, and `steps` ends each run after so many steps. `files` are results
    to compare, and `ignore` has regular expressions for printed text that is none. `tolerance` is a relative
    difference to allow. `budget` is the seconds for all timed runs, and `timeout` those for any one run.
    """
    if (after is None) == (patch is None):
        raise TraceOverlapError("Give two commands, or one command and a patch.")
    check_kinds({"steps": steps, "tolerance": tolerance, "budget": budget, "timeout": timeout})
    old = _program(before)
    new = replace(old, sources=patched_sources(Path(read_path(patch)))) if after is None else _program(after)
    if trace is not None:
        recorded = analyze(trace)
        line = line or diagnosed_line(old, recorded)
    options = Options(
        line=None if line is None else str(line),
        after_line=None if after_line is None else str(after_line),
        steps=steps,
        files=[Path(read_path(file)) for file in ([files] if isinstance(files, str | os.PathLike) else files)],
        ignore=[ignore] if isinstance(ignore, str) else list(ignore),
        tolerance=tolerance,
        budget_s=budget,
        timeout_s=timeout,
    )
    trial = Trial(**vars(run_trial(old, new, options, progress)))
    if patch:
        trial = replace(trial, after=f"the same, with {patch}")
    return trial if trace is None else _with_diagnosis(trial, trace)


def _with_diagnosis(trial: Trial, trace: _Path) -> Trial:
    """A trace that does not fit the step takes nothing from the trial."""
    reason = "No step was timed."
    if trial.steps:
        try:
            return replace(trial, diagnosis=analyze(trace, step_time=trial.steps.speed.before_ns))
        except TraceOverlapError as error:
            reason = str(error)
    return replace(trial, warnings=(*trial.warnings, f"{trace} was not diagnosed again. {reason}"))
