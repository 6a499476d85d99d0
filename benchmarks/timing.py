"""Timing whole processes. Needs Linux."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mb: float  # resident

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


def ours(*words: object) -> list[str]:
    return [sys.executable, "-m", "traceoverlap", *map(str, words)]


def _run(command: list[str], cache: str) -> Cost:
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"TRACEOVERLAP_CACHE": cache})
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)


def _typical(costs: Iterable[Cost]) -> Cost:
    seconds, peaks = zip(*costs, strict=True)
    return Cost(statistics.median(seconds), max(peaks))


def in_turns(commands: Sequence[list[str]], runs: int) -> list[Cost]:
    """Each command's median time and largest memory. They take turns, so that a machine whose speed drifts slows them
    alike. Each round starts with an empty cache, which its commands share."""
    rounds = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as cache:
            rounds.append([_run(command, cache) for command in commands])
    return [_typical(costs) for costs in zip(*rounds, strict=True)]
