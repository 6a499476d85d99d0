"""Running a program under nsys, and leaving a SQLite export of what it did."""

import os
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Calibration
from traceoverlap.readers.nsys.additions import CALIBRATION, write_addition
from traceoverlap.record.calibration import calibrate
from traceoverlap.record.capture import ANY_NVTX_STRING, Capture, limit_reached, repeats, why_nothing_was_captured
from traceoverlap.record.convert import export_report
from traceoverlap.record.destination import Destination
from traceoverlap.record.locate import find_nsys, has_option, last_words
from traceoverlap.record.names import expand, numbered, rank_of
from traceoverlap.record.profile import INTERRUPTED, Run, profile, say
from traceoverlap.record.provenance import add_provenance
from traceoverlap.record.reports import Reports

__all__ = ["INTERRUPTED", "NotSaved", "Recording", "record", "record_capture"]

# CPU sampling and context switches slow the host, often need privileges, and tell the analysis nothing.
_DEFAULTS = {"--trace": "cuda,nvtx", "--sample": "none", "--cpuctxsw": "none"}
_PYTHON_SAMPLING = "--python-sampling"
_SHORT = {
    "-c": "--capture-range",
    "-d": "--duration",
    "-o": "--output",
    "-p": "--nvtx-capture",
    "-s": "--sample",
    "-t": "--trace",
    "-y": "--delay",
}


class NotSaved(TraceOverlapError):
    """A recording could not be exported or written. The message adds to `reason` where its raw form is."""

    def __init__(self, reason: str, whereabouts: str = "") -> None:
        super().__init__(f"{reason} {whereabouts}".strip())
        self.reason = reason


@dataclass(frozen=True)
class Recording:
    status: int  # the program's; 0 if nsys ended it as asked
    traces: tuple[Path, ...]  # one for each capture range
    cut_short: bool  # nsys ended the program, because the duration or the last capture range was over


def record(
    command: Sequence[str],
    output: Path,
    *,
    nsys: Path | None = None,
    force: bool = False,
    env: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    stdout: TextIO | None = None,
    rescue: bool = True,
) -> int:
    """Run `command` under nsys, write the export to `output`, and return the program's exit status.

    `env` is added to the environment. `options` go to ``nsys profile`` and replace our defaults of the same name.
    What the program prints goes to `stdout`, by default ours. After Ctrl-C the export holds the run so far, and the
    status is 130. A recording that cannot be exported is kept in its own format: with `rescue` beside `output`, else
    in the temporary folder. `output` may hold nsys's patterns, such as ``%q{RANK}``. Further captures of a repeated
    range are numbered, as in ``trace.2.sqlite``.
    """
    return record_capture(
        command, output, Capture(), nsys=nsys, force=force, env=env, options=options, stdout=stdout, rescue=rescue
    ).status


def record_capture(
    command: Sequence[str],
    output: Path,
    capture: Capture,
    *,
    nsys: Path | None = None,
    force: bool = False,
    env: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    stdout: TextIO | None = None,
    rescue: bool = True,
) -> Recording:
    """`record` a part of the run, and say what was written and how the program ended."""
    words = _words(capture, options)
    flags = dict(map(_name_and_value, words))
    environment = {**(ANY_NVTX_STRING if "--nvtx-capture" in flags else {}), **os.environ, **(env or {})}
    output = expand(output, environment)
    destination = Destination(output, rank_of(environment), force=force, is_numbered=repeats(flags))
    _check_command(command, environment)
    tool = find_nsys(nsys)
    # nsys samples only the processes that turn out to be Python, so this also finds one behind a launcher or a script.
    if capture.python_sampling and _PYTHON_SAMPLING not in flags and has_option(tool, "profile", _PYTHON_SAMPLING):
        words.append(f"{_PYTHON_SAMPLING}=true")
    reports = Reports()
    try:
        words.append(f"--output={reports.folder / 'report'}".replace("%", "%%"))
        run = profile(tool, words, flags, command, environment, stdout or sys.stdout)
        # Ranks would time each other, and take memory on a GPU that another one still uses.
        may_calibrate = capture.calibration and rank_of(environment) is None
        ended_well = run.captures and run.status != INTERRUPTED and not run.hung
        added = calibrate(tool, flags, environment) if may_calibrate and ended_well else None
        traces, failures = _save(reports, run, tool, destination, added)
    except BaseException:
        if kept := reports.close(destination if rescue else None):
            say(printable(_kept_as(kept)))
        raise
    kept = reports.close(destination if rescue else None)
    if failures:
        written = f" Wrote {', '.join(map(str, traces))}." if traces else ""
        raise NotSaved("\n".join(dict.fromkeys(failures)), _kept_as(kept) + written)
    if not traces:
        raise _no_report(run, flags)
    cut_short = run.status != INTERRUPTED and limit_reached(flags, run.log, traces[-1])
    return Recording(0 if cut_short else run.status, tuple(traces), cut_short)


def _words(capture: Capture, options: Sequence[str]) -> list[str]:
    """Our options for nsys, less those that the user gives, and then the user's as they were written."""
    given = dict(map(_name_and_value, options))
    if "--output" in given or not all(option.startswith("-") for option in options):
        raise TraceOverlapError(
            "Write each option for nsys as one word, such as --cuda-graph-trace=node, and leave out its --output."
        )
    ours = _DEFAULTS | capture.flags()
    return [f"{name}={value}" for name, value in ours.items() if name not in given] + list(options)


def _name_and_value(option: str) -> tuple[str, str]:
    if option[:2] in _SHORT:
        return _SHORT[option[:2]], option[2:].removeprefix("=")
    name, _, value = option.partition("=")
    return name, value


def _check_command(command: Sequence[str], environment: Mapping[str, str]) -> None:
    if isinstance(command, str) or not command:
        raise TraceOverlapError("Name the program to record and its arguments as a list, such as ['python', 'app.py'].")
    program = command[0]
    if not program.startswith("-") and shutil.which(program, path=environment.get("PATH")):
        return
    if os.path.isfile(program):
        raise TraceOverlapError(
            f"{program} cannot be run as a program. Name its interpreter, as in 'python {program}', "
            "or make it executable and give its path, as in ./app."
        )
    raise TraceOverlapError(f"The program {program} was not found. Check its name, or give its full path.")


def _no_report(run: Run, flags: Mapping[str, str]) -> BaseException:
    if run.status == INTERRUPTED:
        return KeyboardInterrupt()
    if not run.connected:
        return TraceOverlapError(
            "nsys could not connect to its own agent, so the program has not run. Record again when the machine is "
            "less busy, or run 'traceoverlap doctor'."
        )
    if run.hung:
        return TraceOverlapError(
            "nsys hung before it had saved anything. Record again with --duration, so that nsys stops before the "
            "program does, and without --call-stacks or further --trace options."
        )
    if not run.status and (reason := why_nothing_was_captured(flags)):
        return TraceOverlapError(f"Nothing was recorded. {reason}")
    said = f" ({last_words(run.log)})" if run.log.strip() else ""
    waits_to_start = flags.keys() & {"--delay", "--capture-range"}
    advice = "The program may have failed before recording began" if waits_to_start else "Run 'traceoverlap doctor'"
    return TraceOverlapError(
        f"nsys ended with status {run.status} and wrote no report{said}. {advice}, and see the messages above."
    )


def _save(
    reports: Reports, run: Run, nsys: Path, destination: Destination, added: Calibration | None
) -> tuple[list[Path], list[str]]:
    """Export each capture. Return the files that were written, and why the others were not."""
    traces, failures = [], []
    for number, report in enumerate(reports.collect(run), start=1):
        wanted = numbered(destination.output, number)
        try:
            with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
                traces.append(destination.move(_export(report, Path(folder), run, nsys, added), wanted))
        except TraceOverlapError as error:
            failures.append(str(error))
            continue
        reports.discard(report)
        if traces[-1] != wanted:
            say(printable(f"Something else wrote {wanted} during the run, so this trace is {traces[-1]}."))
    return traces, failures


def _export(report: Path, folder: Path, run: Run, nsys: Path, added: Calibration | None) -> Path:
    if run.hung and report in run.unfinished:  # importing it is what hung
        raise TraceOverlapError("nsys hung while it made its report. Try 'traceoverlap analyze' on the raw recording.")
    export = export_report(report, folder, nsys=nsys)
    with suppress(sqlite3.DatabaseError, OSError):  # without these additions it is still a whole trace
        if added:
            write_addition(export, CALIBRATION, added._asdict())
        add_provenance(export, run.began_ns)
    return export


def _kept_as(files: Sequence[Path]) -> str:
    return f"The recording is kept as {', '.join(map(str, files))}."
