"""What the Python examples share: their data, their clock, and the comparison of a loop before and after its fix.

python with_cupy.py check|time [CASE ...] prints one line of JSON for each case.
"""

import json
import statistics
import sys
import time
from types import SimpleNamespace

import numpy as np

steps, shape, dtype = 16, (4096, 2048), np.float32  # 34 MB a step
size = shape[0] * shape[1]
state = SimpleNamespace(effort=1, started=0.0, seen=[])  # `effort` scales the work of the host and of each kernel

_HOST_WORK_S = 250e-6
_SAMPLED = slice(None, None, -4099)  # from the end, where a lost remainder would be
_REPEATS = 3
_cases = []


def improves(*befores, tolerance=0.0):
    """Declare that a function does what each of these does, and faster."""

    def register(after):
        _cases.extend((before, after, tolerance) for before in befores)
        return after

    return register


def start_clock():
    """What came before is paid once, and is reported apart."""
    state.started = time.perf_counter()


def host_work(elements):
    """The time that a program needs to prepare a launch."""
    until = time.perf_counter() + _HOST_WORK_S * min(state.effort, 1) * elements / size
    while time.perf_counter() < until:
        pass


def fill(host, value):
    """Write the elements that `use` looks at."""
    np.asarray(host).reshape(-1)[_SAMPLED] = value


def use(host):
    """Read a result at this moment, whether it has arrived or not."""
    state.seen.append(np.asarray(host).reshape(-1)[_SAMPLED].copy())


def refilled(host):
    """Batches that all live in one buffer, so that an upload which is still under way gets the wrong one."""
    for i in range(steps):
        fill(host, i + 1)
        yield host


def numbered(host):
    """Give each chunk values of its own."""
    for i in range(steps):
        np.asarray(host)[i] = np.arange(shape[1]) + i
    return host


def small_pieces():
    return [np.full(1024, i, dtype) for i in range(1000)]


def _run(function, effort, reset, finish):
    state.effort, state.seen = effort, []
    reset()
    entered = state.started = time.perf_counter()
    function()
    ended = finish()
    return np.concatenate(state.seen), 1e3 * (state.started - entered), 1e3 * (ended - state.started)


def main(reset, finish):
    """`reset` clears all results. `finish` waits for the GPU, uses what stayed there, and says when the wait ended."""
    mode, *names = sys.argv[1:] or ["time"]
    # With kernels that take no time the copies fall behind, and with long ones they run ahead.
    efforts = [0, 4, 0] if mode == "check" else [1] * (1 + _REPEATS)
    for before, after, tolerance in _cases:
        if names and after.__name__ not in names:
            continue
        row = {"before": before.__name__, "after": after.__name__}
        try:
            old = [_run(before, effort, reset, finish) for effort in (efforts[:1] if mode == "check" else efforts)]
            new = [_run(after, effort, reset, finish) for effort in efforts]
        except Exception as error:
            print(json.dumps(row | {"error": repr(error)}), flush=True)
            continue
        right = old[0][0]
        row["equal"] = all(got.shape == right.shape and np.allclose(got, right, tolerance, 0) for got, _, _ in new)
        if mode == "time":
            row["once_ms"] = new[0][1]
            row["before_ms"], row["after_ms"] = (statistics.median(run[2] for run in runs[1:]) for runs in (old, new))
        print(json.dumps(row), flush=True)
