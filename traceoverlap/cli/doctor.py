"""Check that this machine can record traces and read Nsight Systems reports.

Looks for nsys, its importer, a GPU and the workloads' packages, and makes a
trial recording. With REPORT, also checks that this nsys is new enough for it.
Exits with 1 if a check fails. Analysing a SQLite export needs none of these.

example:
  traceoverlap doctor report.nsys-rep
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", metavar="REPORT", type=Path, nargs="?", help="a .nsys-rep, .qdrep or .qdstrm file")
    parser.add_argument("--nsys", metavar="PATH", type=Path, help="the nsys to check (default: search for one)")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.record.locate import find_nsys

    if args.report and not args.report.is_file():
        raise TraceOverlapError(f"{args.report} is not a file. Name a report, or leave it out.")
    passed = [_check("nsys", lambda: _nsys(args.nsys))]
    if passed[0]:
        nsys = find_nsys(args.nsys)
        passed += [_check("importer", lambda: _importer(nsys)), _check("recording", lambda: _recording(nsys))]
        if args.report:
            passed.append(_check("report", lambda: _report(args.report, nsys)))
    passed.append(_check("GPU", _gpu))
    _check("workloads", _workloads, failure="absent")  # an extra, so its absence is no failure
    if all(passed):
        print("\nReady. Next: traceoverlap record -- COMMAND")
        return 0
    print("\nAnalysing a SQLite export needs none of these. Try: traceoverlap demo")
    return 1


def _check(name: str, check: Callable[[], str], failure: str = "FAILED") -> bool:
    try:
        verdict, detail = "ok", check()
    except TraceOverlapError as error:
        verdict, detail = failure, str(error)
    print(f"{verdict:7}{name:10} {printable(detail)}", flush=True)
    return verdict == "ok"


def _nsys(named: Path | None) -> str:
    from traceoverlap.record.locate import find_nsys, tool_version

    nsys = find_nsys(named)
    return f"{tool_version(nsys)} at {nsys}"


def _importer(nsys: Path) -> str:
    from traceoverlap.record.locate import find_importer, last_words, run_tool

    importer = find_importer(nsys)
    done = run_tool([importer, "--version"])
    if done.returncode:
        raise TraceOverlapError(f"{importer} does not run ({last_words(done.stdout)}). Install Nsight Systems again.")
    return str(importer)


def _recording(nsys: Path) -> str:
    import io
    import tempfile

    from traceoverlap.record.job import NotSaved, record

    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
        trial = [sys.executable, "-c", "pass"]
        try:
            status = record(trial, Path(folder, "trial.sqlite"), nsys=nsys, stdout=io.StringIO())
        except NotSaved as error:
            raise TraceOverlapError(error.reason) from error  # the trial's recording goes with the folder
    if status:
        raise TraceOverlapError(f"Python ends with status {status} under this nsys. Install a newer Nsight Systems.")
    return "a trial program was recorded and exported"


def _report(report: Path, nsys: Path) -> str:
    import tempfile

    from traceoverlap.record.convert import export_report

    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
        export_report(report, Path(folder), nsys=nsys)
    return f"this nsys reads {report}"


def _gpu() -> str:
    from traceoverlap.record.gpu import find_driver

    driver = find_driver()
    return f"{', '.join(driver.gpus)}; driver {driver.version or 'of unknown version'}, CUDA {driver.cuda}"


def _workloads() -> str:
    from traceoverlap.cli.workloads import package_versions

    try:
        return ", ".join(f"{name} {version}" for name, version in package_versions().items())
    except TraceOverlapError as error:
        raise TraceOverlapError(f"Only for 'traceoverlap workloads run', not for your own program. {error}") from None
