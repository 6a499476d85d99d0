"""Installations of nsys for tests: a scripted one whose failures can be chosen, and the real one where there is one."""

import json
import os
import sys

import pytest

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record.locate import find_nsys

TOO_NEW = "Report was created in Nsight Systems version (2026.1.1), newer than your current version (2024.2.1)."
REPORT = b"NVIDIA Tegra Profiler Report 1."
STREAM = b"U3w[END]NVIDIA Nsight Systems Stream 2024.2.1.0!"

_NSYS = """
import itertools, json, lzma, pathlib, subprocess, sys, time
words = sys.argv[1:]
if words[1:] == ["--help"]:
    sys.exit(print("--output" if OLD else "--output --include-json --python-sampling"))
with open(pathlib.Path(__file__).with_name("calls.jsonl"), "a") as log:
    print(json.dumps(words), file=log)
if words == ["--version"]:
    print("NVIDIA Nsight Systems version 2024.2.1.106")
elif words[0] == "export":
    pathlib.Path(words[words.index("--output") + 1]).write_bytes(
        lzma.decompress(pathlib.Path(EXPORT).read_bytes()) if EXPORT else b"exported")
    sys.exit(EXPORT_ERROR and "Exportation error: " + EXPORT_ERROR)
elif words[0] == "stop":
    sys.exit("Session not found")
elif REFUSE:
    sys.exit(REFUSE)
else:
    flags = list(itertools.takewhile(lambda word: word.startswith("-"), words[1:]))
    status = subprocess.run(words[1 + len(flags):]).returncode
    report = flags[-1].removeprefix("--output=") + (".qdstrm" if RAW else ".nsys-rep")
    if HANG == "at once":
        time.sleep(600)
    pathlib.Path(report).write_bytes(STREAM if RAW else REPORT)
    if HANG == "while importing":
        stream = pathlib.Path(__file__).with_name("nsys-report-1a2b.qdstrm")
        stream.write_bytes(STREAM)
        print(f"Generating '{stream}'", flush=True)
    if HANG:
        time.sleep(600)
    print("Collecting data...\\nGenerating '/tmp/nsys-report-1a2b.qdstrm'\\nGenerated:\\n\\t" + report)
    sys.exit(status)
"""
_IMPORTER = """
import pathlib, sys
if FAILURE:
    sys.exit(FAILURE)
if "--output-file" in sys.argv:
    pathlib.Path(sys.argv[-1]).write_bytes(REPORT)
"""


def script(path, body, **constants):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{sys.executable}\n" + "".join(f"{k} = {v!r}\n" for k, v in constants.items()) + body)
    path.chmod(0o755)
    return path


def fake_nsys(
    folder,
    *,
    export=None,
    export_error=None,
    refuse=None,
    raw=False,
    importer=True,
    importer_error=None,
    old=False,
    hang=None,
):
    """Install a scripted nsys in Nsight Systems' layout. `export` is a compressed trace for it to hand out.

    An `old` one has no options for Python frames. `hang` is "at once", "while importing" or "after the report".
    """
    if importer:
        script(folder / "host-linux-x64" / "QdstrmImporter", _IMPORTER, FAILURE=importer_error, REPORT=REPORT)
    behaviour = {
        "EXPORT": export and str(export),
        "EXPORT_ERROR": export_error,
        "REFUSE": refuse,
        "RAW": raw,
        "OLD": old,
        "HANG": hang,
    }
    return script(folder / "target-linux-x64" / "nsys", _NSYS, REPORT=REPORT, STREAM=STREAM, **behaviour)


def calls_of(nsys):
    log = nsys.with_name("calls.jsonl")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def real_nsys():
    """The installed nsys. The test is skipped without one, unless TRACEOVERLAP_NSYS promises one."""
    try:
        return find_nsys()
    except TraceOverlapError:
        if os.environ.get("TRACEOVERLAP_NSYS"):
            raise
        pytest.skip("nsys is not installed")
