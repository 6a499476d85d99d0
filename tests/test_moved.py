"""The import paths of earlier releases."""

import importlib
import pickle
import subprocess
import sys

import pytest

import traceoverlap
from traceoverlap._moved import NEW_PLACES


@pytest.mark.parametrize(("old", "new"), NEW_PLACES.items())
def test_an_old_path_gives_the_very_module(old, new):
    module = importlib.import_module(f"traceoverlap.{old}")
    assert module is importlib.import_module(f"traceoverlap.{new}")
    assert module.__spec__.name == f"traceoverlap.{new}"


@pytest.mark.parametrize(
    "program",
    [
        "from traceoverlap.nsys.record import record; record.__call__",
        "import traceoverlap.nsys.record; traceoverlap.nsys.record.record.__call__",
        "from traceoverlap.nsys import record; record.record.__call__",
        "import traceoverlap; traceoverlap.errors.TraceOverlapError",
        "from traceoverlap import schema; schema.OPS",
        "from traceoverlap.api import Analysis, Options, analyze, read, sweep, whatif, why",
        "from traceoverlap.batch import Ranks, analyze_many",
        "from traceoverlap.results import Explanation, Prediction, Sweep",
        "from traceoverlap.catalogue import WORKLOADS, find_workload",
    ],
)
def test_each_way_to_import_works_in_a_new_process(program):
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_pickle_that_names_an_old_path_opens():
    assert pickle.loads(b"ctraceoverlap.errors\nTraceOverlapError\n.") is traceoverlap.TraceOverlapError
