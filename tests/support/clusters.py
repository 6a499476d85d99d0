"""A real `dask scheduler` and workers, which listen on loopback only."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from faults import hook_folder

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def end(process):
    with suppress(psutil.NoSuchProcess):
        for one in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                one.kill()
    process.wait()


@contextmanager
def dask_cluster(tmp_path_factory, workers):
    """Yield the address and the scheduler's process."""
    pytest.importorskip("distributed")
    folder, started = tmp_path_factory.mktemp("dask"), []
    env = os.environ | {
        "PYTHONPATH": str(hook_folder(tmp_path_factory)),
        "DASK_TEMPORARY_DIRECTORY": str(folder),
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "300s",  # a busy machine is not a lost worker
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "300s",
    }

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
        started.append(psutil.Popen(command, env=env, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        address = None
        while not address:
            assert started[0].poll() is None
            time.sleep(0.1)
            with suppress(OSError, ValueError):
                address = json.loads((folder / "scheduler.json").read_text())["address"]
        assert address.startswith("tcp://127.0.0.1:")
        if workers:
            start("worker", address, "--nworkers", str(workers), "--nthreads", "2", "--memory-limit", "0")
        yield address, started[0]
    finally:
        for process in reversed(started):
            end(process)
