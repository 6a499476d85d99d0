"""Measuring what nsys adds to a CUDA call on this machine, by timing the same calls with and without it."""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Calibration
from traceoverlap.record.profile import profile

TIMER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("call_timer.py"))]
# The options that decide what tracing a call costs. The others say when to record, or where to write.
_HOW_TO_TRACE = ("--trace", "--sample", "--cpuctxsw", "--backtrace", "--cudabacktrace", "--cuda-")


def _times(file: Path) -> list[float]:
    written = json.loads(file.read_text(encoding="utf-8"))
    return [float(written[name]) for name in Calibration._fields]


def _measure(nsys: Path, flags: Mapping[str, str], environment: Mapping[str, str], folder: Path) -> Calibration | None:
    bare, traced, silent = folder / "bare.json", folder / "traced.json", subprocess.DEVNULL
    subprocess.run([*TIMER, bare], env=environment, stdin=silent, stdout=silent, stderr=silent, check=True)
    kept = {name: value for name, value in flags.items() if name.startswith(_HOW_TO_TRACE)}
    words = [
        *(f"{name}={value}" for name, value in kept.items()),
        f"--output={folder / 'calibration'}".replace("%", "%%"),
    ]
    profile(nsys, words, kept, [*TIMER, str(traced)], environment, io.StringIO())
    added = Calibration(*(max(round(slow - fast), 0) for fast, slow in zip(_times(bare), _times(traced), strict=True)))
    return added if added.launch_ns else None  # tracing is never free, so something else disturbed the first run


def calibrate(nsys: Path, flags: Mapping[str, str], environment: Mapping[str, str]) -> Calibration | None:
    """None if that cannot be done, as without a GPU, or after Ctrl-C. The recording is then saved without."""
    try:
        with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
            return _measure(nsys, flags, environment, Path(folder))
    except (OSError, ValueError, subprocess.CalledProcessError, TraceOverlapError, KeyboardInterrupt):
        return None
