"""Installations of nsys for tests: a scripted one whose failures can be chosen, and the real one where there is one."""

import json
import os
import sys

import pytest

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record.locate import find_nsys

TOO_NEW = "Report was created in Nsight Systems version (2026.1.1), newer than your current version (2024.2.1)."
NO_LIBDW = "QdstrmImporter: error while loading shared libraries: libdw.so.1: cannot open shared object file"
QUIET = [sys.executable, "-c", "pass"]
REPORT = b"NVIDIA Tegra Profiler Report 1."
STREAM = b"U3w[END]NVIDIA Nsight Systems Stream 2024.2.1.0!"

_NSYS = """
import itertools, json, lzma, os, pathlib, signal, subprocess, sys, time
words, here = sys.argv[1:], pathlib.Path(__file__).parent

def say(message):  # in one piece, as nsys does
    os.write(1, f"{message}\\n".encode())

def hang():
    (here / "hanging").touch()
    time.sleep(600)

if words[1:] == ["--help"]:
    sys.exit(print("--output" if OLD else "--output --include-json --python-sampling"))
if words[0] == "--start-agent":
    say("started")
    sys.exit(time.sleep(600))
with open(here / "calls.jsonl", "a") as log:
    print(json.dumps(words), file=log)
if words == ["--version"]:
    print("NVIDIA Nsight Systems version 2024.2.1.106")
elif words[0] == "export":
    export = pathlib.Path(EXPORT).read_bytes() if EXPORT else b"exported"
    export = lzma.decompress(export) if str(EXPORT).endswith(".xz") else export
    pathlib.Path(words[words.index("--output") + 1]).write_bytes(export)
    sys.exit(EXPORT_ERROR and "Exportation error: " + EXPORT_ERROR)
elif words[0] == "stop":
    sys.exit("Session not found")
elif REFUSE:
    sys.exit(REFUSE)
elif len(list(here.glob("agent-*"))) < FAILED_STARTS:
    command = [__file__, "--start-agent", "--session-name", f"profile-{os.getpid()}"]
    agent = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    agent.stdout.readline()
    (here / f"agent-{agent.pid}").touch()
    sys.exit("Connection reset by peer")
else:
    flags = list(itertools.takewhile(lambda word: word.startswith("-"), words[1:]))
    interrupts = []
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(1))
    program = subprocess.Popen(words[1 + len(flags):], start_new_session=True)
    while program.poll() is None:
        if interrupts:
            program.terminate()
        time.sleep(0.01)
    stem = flags[-1].removeprefix("--output=")
    stems = [stem] if CAPTURES == 1 else [f"{stem}.{number + 1}" for number in range(CAPTURES)]
    reports = [stem + (".qdstrm" if RAW else ".nsys-rep") for stem in stems]
    if HANG == "at once":
        hang()
    for report in reports:
        pathlib.Path(report).write_bytes(STREAM if RAW else REPORT)
        if any(flag.startswith("--capture-range=") for flag in flags):
            say("Capture range ended in the application.")
    if HANG == "while importing" or CRASH:
        (here / "nsys-report-1a2b.qdstrm").write_bytes(STREAM)
        say(f"Generating '{here / 'nsys-report-1a2b.qdstrm'}'")
    if CRASH:
        os.unlink(report)
        sys.exit(1)
    if HANG:
        hang()
    if reports:
        say("Collecting data...\\nGenerating '/tmp/nsys-report-1a2b.qdstrm'\\nGenerated:\\n\\t" + report)
    sys.exit(program.returncode if program.returncode >= 0 else 128 - program.returncode)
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
    failed_starts=0,
    captures=1,
    crash=False,
):
    """Install a scripted nsys in Nsight Systems' layout. `export` is a trace for it to hand out.

    An `old` one has no options for Python frames. `hang` is "at once", "while importing" or "after the report";
    the file `hanging` then appears beside nsys. The first `failed_starts` runs do not connect to their agents.
    With `crash` it dies while it turns the raw recording into a report.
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
        "FAILED_STARTS": failed_starts,
        "CAPTURES": captures,
        "CRASH": crash,
    }
    return script(folder / "target-linux-x64" / "nsys", _NSYS, REPORT=REPORT, STREAM=STREAM, **behaviour)


def calls_of(nsys):
    log = nsys.with_name("calls.jsonl")
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def written(tmp_path):
    """What is in the folder in which the `install` fixture works."""
    return {file.name: file.read_bytes() for file in (tmp_path / "user").iterdir()}


def real_nsys():
    """The installed nsys. The test is skipped without one, unless TRACEOVERLAP_NSYS promises one."""
    try:
        return find_nsys()
    except TraceOverlapError:
        if os.environ.get("TRACEOVERLAP_NSYS"):
            raise
        pytest.skip("nsys is not installed")
