"""Turning Nsight Systems' own formats (.nsys-rep, .qdrep, .qdstrm) into a SQLite export, through nsys."""

import re
import shutil
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record.locate import (
    VARIABLE,
    find_importer,
    find_nsys,
    has_option,
    last_words,
    run_tool,
    tool_version,
)

_REPORT = b"NVIDIA Tegra Profiler Report"
_STREAM = re.compile(rb"NVIDIA Nsight Systems Stream (\d+\.\d+\.\d+)")
_KEEP_FRAMES = "--include-json"  # Python frames are JSON, which an export leaves out unless asked
# What nsys says of a report with a newer version, and of one with values that it does not know yet.
_TOO_NEW = ("newer than your current version", "because it is missing required fields")


def export_report(report: Path, folder: Path, *, nsys: Path | None = None) -> Path:
    """Export `report` into `folder`, a temporary folder of the caller's, and return the export's path."""
    try:
        with report.open("rb") as file:
            head = file.read(128)
    except OSError as error:
        raise TraceOverlapError(f"Cannot read {report}: {error.strerror or error}. Check the path.") from error
    try:
        tool = find_nsys(nsys)
    except TraceOverlapError as error:
        raise TraceOverlapError(f"Reading {report} needs nsys. {error}") from error
    folder = folder.absolute()
    raw = _STREAM.search(head) or (report.suffix.lower() == ".qdstrm" and not head.startswith(_REPORT))
    source = _import_stream(report, head, folder, tool) if raw else report.absolute()
    # The output's name is relative, because nsys expands the % patterns in it.
    flags = ["--type", "sqlite", "--force-overwrite", "true", "--output", "export.sqlite"]
    if has_option(tool, "export", _KEEP_FRAMES):
        flags += [_KEEP_FRAMES, "true"]
    done = run_tool([tool, "export", *flags, source], folder)
    export = folder / "export.sqlite"
    # An nsys that is too old still leaves a valid, nearly empty database behind.
    if done.returncode or "Exportation error" in done.stdout or not export.is_file():
        export.unlink(missing_ok=True)
        raise _export_error(report, tool, done.stdout)
    return export


def _import_stream(stream: Path, head: bytes, folder: Path, nsys: Path) -> Path:
    importer = find_importer(nsys)
    copy, report = folder / "stream.qdstrm", folder / "imported.nsys-rep"
    try:
        shutil.copyfile(stream, copy)  # keeps the importer away from the user's file and folder
    except OSError as error:
        raise TraceOverlapError(
            f"Cannot copy {stream} to {folder}: {error.strerror or error}. Set TMPDIR to a folder with more room."
        ) from error
    done = run_tool([importer, "--force-overwrite", "--input-file", copy, "--output-file", report], folder)
    copy.unlink(missing_ok=True)
    for made in folder.glob("imported.*"):  # before 2021.4 it is named .qdrep; lesser errors still leave a report
        return made
    recorder, version = _STREAM.search(head), tool_version(nsys)
    if recorder and recorder[1].decode() != version:
        raise TraceOverlapError(
            f"{stream} was recorded by Nsight Systems {recorder[1].decode()}, and this nsys is {version}. "
            f"A .qdstrm needs the version that recorded it: install that, and set {VARIABLE} to its nsys."
        )
    raise TraceOverlapError(f"Cannot import {stream} ({last_words(done.stdout)}). Copy or record it again.")


def _export_error(report: Path, nsys: Path, log: str) -> TraceOverlapError:
    version = tool_version(nsys)
    elsewhere = f"run 'nsys export --type sqlite {report.name}' where it was recorded and use the .sqlite file"
    elsewhere += f" (add '{_KEEP_FRAMES} true' to keep Python's source lines)"
    if any(phrase in log for phrase in _TOO_NEW):
        return TraceOverlapError(
            f"{report} was recorded by a newer Nsight Systems than this nsys ({version}), which cannot read it. "
            f"Install a newer one and set {VARIABLE} to it, or {elsewhere}."
        )
    return TraceOverlapError(
        f"nsys {version} cannot export {report} ({last_words(log)}). If the file is damaged or cut short, copy or "
        f"record it again. If a newer Nsight Systems recorded it, {elsewhere}."
    )
