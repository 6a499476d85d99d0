"""Experiments whose programs really run, but whose times are given, so that no test depends on the machine's load."""

import sys
import textwrap
from pathlib import Path

import pytest

from traceoverlap.experiment.sides import Side
from traceoverlap.experiment.timing import Times

MS = 1_000_000


def script(name, text):
    """Write a program into the current folder, and return its command."""
    Path(name).write_text(textwrap.dedent(text).lstrip("\n"))
    return [sys.executable, name]


@pytest.fixture
def times(tmp_path, monkeypatch):
    """Work in an empty folder. Each side's milliseconds for a run and for a step are in the returned dictionary."""
    given, really_time = {"BEFORE": (1000, 10), "AFTER": (1000, 10)}, Side.time

    def time(side, ticks, *, with_probe):
        measured, (run_ms, step_ms) = really_time(side, ticks, with_probe=with_probe), given[side.name]
        return Times(run_ms * MS, measured.step_ns and step_ms * MS)

    monkeypatch.setattr(Side, "time", time)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    return given
