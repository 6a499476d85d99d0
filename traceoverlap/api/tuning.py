"""The Python interface to `tune`, and to a patch that a trace alone supports."""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from traceoverlap.api.arguments import keywords_in_errors, read_path
from traceoverlap.api.functions import analyze
from traceoverlap.api.objects import Analysis
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import atomic_output
from traceoverlap.experiment.program import Options
from traceoverlap.experiment.tuning import BUDGET_S, tuned
from traceoverlap.experiment.tuning.session import Diagnosed, Session
from traceoverlap.experiment.tuning.untried import propose_patch
from traceoverlap.report.document import Report, Section, for_python
from traceoverlap.report.wording.tuning import diff_block, tuning_report

_Path = str | os.PathLike[str]
_SHELL_OPERATORS = {"&&", "||", "|", ";", "<", ">", ">>", "&"}


@dataclass(frozen=True, repr=False)
class Tuning(tuned.Tuning):
    """A patch with its reasons. Its fields are those of the JSON. `print` and a notebook show the report."""

    def save(self, path: _Path, *, apart: bool = False, force: bool = False) -> None:
        """Write the patch, or with `apart` the edits that are offered apart, for ``git apply``."""
        with atomic_output(Path(read_path(path)), force=force) as partial:
            partial.write_bytes((self.apart_patch if apart else self.patch).encode(errors="surrogateescape"))

    def report_with_patch(self, saved_as: Path | None = None) -> Report:
        report = tuning_report(self, saved_as)
        patch = [Section("The patch", [diff_block(self.patch)])] if self.patch else []
        return replace(report, body=[*report.body, *patch])

    def __repr__(self) -> str:
        return f"<Tuning: {tuning_report(self).headline}>"

    def __str__(self) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(self.report_with_patch()))

    def _ipython_display_(self) -> None:
        from traceoverlap.report.notebook import show_report

        show_report(for_python(self.report_with_patch()), str(self), None)


def _files_of(analysis: Analysis) -> list[str]:
    return [file for file in analysis.trace.lines["file"].to_pylist() if file]


def untried_patch(analysis: Analysis) -> Tuning:
    """The edits that a diagnosis and the source under the current folder support. Nothing is run."""
    return Tuning(**vars(propose_patch(analysis, _files_of(analysis))))


def _diagnose(trace: Path, step_ns: int | None) -> Diagnosed:
    analysis = analyze(trace, cache=False, step_time=step_ns)
    return Diagnosed(analysis, _files_of(analysis), step_ns)


def _words(command: str | Sequence[_Path]) -> list[str]:
    try:
        words = shlex.split(command) if isinstance(command, str) else list(map(str, command))
    except ValueError as error:
        raise TraceOverlapError(f"The command cannot be read: {error}.") from None
    if not words:
        raise TraceOverlapError("Name the program to tune, as in: traceoverlap tune -- python simulate.py")
    if isinstance(command, str) and not _SHELL_OPERATORS.isdisjoint(words):
        raise TraceOverlapError("No shell runs the command. Name one, as in: sh -c 'python a.py < input.txt'")
    return words


@keywords_in_errors()
def tune(
    command: str | Sequence[_Path],
    *,
    budget: float = BUDGET_S,
    trace: _Path | None = None,
    files: _Path | Iterable[_Path] = (),
    ignore: str | Iterable[str] = (),
    tolerance: float = 0.0,
    timeout: float | None = None,
    nsys: _Path | None = None,
    progress: Callable[[str], None] | None = None,
) -> Tuning:
    """Record a Python program, try edits to its code, and return a patch of those that made it faster.

    No file is changed. **The program runs a dozen times for each edit, with all its side effects.** `budget` is in
    seconds, and `trace` is a recording of the unchanged program to start from. The rest is as for `try_change`.
    """
    if not budget > 0:
        raise TraceOverlapError("--budget must be above 0. Give seconds, such as 600.")
    options = Options(
        files=[Path(read_path(file)) for file in ([files] if isinstance(files, str | os.PathLike) else files)],
        ignore=[ignore] if isinstance(ignore, str) else list(ignore),
        tolerance=tolerance,
        timeout_s=timeout,
    )
    trace_path, nsys_path = (None if path is None else Path(read_path(path)) for path in (trace, nsys))
    session = Session(_words(command), _diagnose, options, budget, trace_path, nsys_path, progress or (lambda _: None))
    return Tuning(**vars(session.tune()))
