"""Which part of a run is recorded: the options of ``nsys profile`` for it, and whether they ended the program."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError

PROFILER_API = "cudaProfilerApi"
RANGE_ENDED = "Capture range ended in the application."
# Without this, nsys looks for a capture range only among registered NVTX strings, which few programs use.
ANY_NVTX_STRING = {"NSYS_NVTX_PROFILER_REGISTER_ONLY": "0"}


@dataclass(frozen=True)
class Capture:
    """What to record. The default is the whole run, without call stacks of any kind."""

    delay_s: float | None = None
    duration_s: float | None = None
    range: str | None = None  # `PROFILER_API`, or the name of an NVTX range
    repeat: int | None = None  # how many of those ranges
    python_sampling: bool = False
    calibration: bool = True  # afterwards, measure what nsys adds to a call

    def __post_init__(self) -> None:
        if self.repeat is not None and not self.range:
            raise TraceOverlapError("--repeat counts capture ranges. Name them with --capture-range.")
        if self.repeat is not None and self.repeat < 1:
            raise TraceOverlapError("--repeat needs a whole number above 0.")
        if self.duration_s == 0:
            raise TraceOverlapError("--duration needs a time above 0. Leave it out to record until the program ends.")
        if self.range and (self.delay_s or self.duration_s):
            raise TraceOverlapError(
                "--capture-range says when recording starts and ends. Leave out --delay and --duration, or the range."
            )

    def flags(self) -> dict[str, str]:
        # nsys rounds a duration to tenths of a second, and takes 0 for no limit.
        duration_s = self.duration_s and max(round(self.duration_s, 1), 0.1)
        times = {"--delay": self.delay_s, "--duration": duration_s}
        flags = {name: f"{seconds:f}".rstrip("0").rstrip(".") for name, seconds in times.items() if seconds}
        if self.range == PROFILER_API:
            flags["--capture-range"] = PROFILER_API
        elif self.range:
            in_any_domain = self.range.replace("@", r"\@") + "@*"
            flags |= {"--capture-range": "nvtx", "--nvtx-capture": in_any_domain}
        if self.repeat and self.repeat > 1:
            flags["--capture-range-end"] = f"repeat-shutdown:{self.repeat}"
        return flags


def repeats(flags: Mapping[str, str]) -> bool:
    """Whether nsys may write several reports."""
    return flags.get("--capture-range-end", "").startswith("repeat")


def limit_reached(flags: Mapping[str, str], log: str, export: Path) -> bool:
    """Whether nsys itself ended the program, at the end of the duration or of the last capture range.

    The exit status cannot tell: a program may answer the signal with any status, and others can send it too.
    """
    ends_in_its_own_time = flags.get("--kill") == "none" or flags.get("--stop-on-exit") == "false"
    if ends_in_its_own_time:
        return False
    duration_s = float(flags.get("--duration") or 0)
    if duration_s and _recorded_ns(export) >= duration_s * 1e9:
        return True
    ending, _, count = flags.get("--capture-range-end", "stop-shutdown").partition(":")
    return ending.endswith("shutdown") and log.count(RANGE_ENDED) >= int(count or 1)


def _recorded_ns(export: Path) -> int:
    try:
        with closing(sqlite3.connect(export)) as db:
            return int(db.execute("SELECT total(duration) FROM ANALYSIS_DETAILS").fetchone()[0])
    except sqlite3.DatabaseError:
        return 0


def why_nothing_was_captured(flags: Mapping[str, str]) -> str:
    """For a program that ended well and left no report. Empty if the options do not explain that."""
    trigger = flags.get("--capture-range")
    if trigger == PROFILER_API:
        return (
            "The program never called cudaProfilerStart. Call it, as in torch.cuda.profiler.start(), or record it all."
        )
    if trigger == "nvtx":
        name = flags.get("--nvtx-capture", "").removesuffix("@*").replace(r"\@", "@")
        return f"The program opened no NVTX range named '{name}'. Check the name, or record it all."
    if float(flags.get("--delay") or 0):
        return f"The program ended within the delay of {flags['--delay']} s. Shorten --delay, or leave it out."
    return ""
