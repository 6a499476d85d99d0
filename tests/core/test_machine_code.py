"""The compiled loops: those that ship, and what happens after an edit."""

import os
import subprocess
import sys

from places import ROOT

from traceoverlap.core.machine_code import SHIPPED

SCAN = """
import sys
from traceoverlap.core.neighbours import np, previous
print(previous(np.zeros(10**6, int))[-1], "numba" in sys.modules)
"""
SHIFT = """
from typing import NamedTuple
import numpy as np
from constants import STEP
from traceoverlap.core.compiled import loop

class Pair(NamedTuple):
    source: np.ndarray
    target: np.ndarray

@loop
def shift(count: int, pair: Pair) -> int:
    for row in range(count):
        pair.target[row] = pair.source[row - 1] + STEP
    return len(pair.target)

pair = Pair(np.arange(10_000), np.zeros(10_001, np.int32))
print(shift(10_000, pair), pair.target[0])
"""


def start(script, cache):
    environment = os.environ | {"TRACEOVERLAP_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.Popen([sys.executable, *script], stdout=subprocess.PIPE, env=environment, text=True)


def answers(*runs):
    return [run.communicate()[0].strip() for run in runs]


def test_every_loop_ships_compiled_from_its_present_source(tmp_path):
    """In a process of its own, because a loop asks for its machine code only once."""
    listing = "import runpy, sys; print(*runpy.run_path(sys.argv[1])['loops_in_use']())"
    in_use = answers(start(["-c", listing, str(ROOT / "docs" / "compile_loops.py")], tmp_path))[0].split()
    sources = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "traceoverlap").rglob("*.py"))
    assert len(in_use) == sources.count("\n@loop\n") + sources.count("\n@light_loop\n")
    assert {file.name for file in SHIPPED.glob("*.bc")} == set(in_use), "run: python docs/compile_loops.py"


def test_first_runs_need_no_numba_share_a_cache_and_mend_a_damaged_one(tmp_path):
    assert answers(start(["-c", SCAN], tmp_path), start(["-c", SCAN], tmp_path)) == ["999998 False"] * 2
    (entry,) = tmp_path.rglob("*.entry")
    entry.write_bytes(b"damaged")
    assert answers(start(["-c", SCAN], tmp_path)) == ["999998 False"]
    assert entry.read_bytes() != b"damaged"


def test_a_loop_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert answers(start(["-c", SCAN], tmp_path / "file" / "cache")) == ["999998 False"]


def test_a_constant_that_changes_in_another_file_is_not_frozen_into_the_cache(tmp_path):
    (tmp_path / "shift.py").write_text(SHIFT)
    for step in (1, 2):
        (tmp_path / "constants.py").write_text(f"STEP = {step}")
        assert answers(start([tmp_path / "shift.py"], tmp_path)) == [f"10001 {9_999 + step}"]
