"""The probe in programs on numba's simulator, and on stand-ins for CuPy and PyTorch.

In each program, a comment marks the lines that the probe must name. Every other line is a near miss.
"""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from places import ROOT
from trials import script, times

from traceoverlap import try_change
from traceoverlap.experiment.loops import main_loop
from traceoverlap.experiment.probe import driver, fast_time
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.running import Probe, open_runner

__all__ = ["times"]  # a fixture

NUMBA = """
import numpy as np
from numba import cuda

@cuda.jit
def double(x):
    x[0] *= 2

host, out, plain = cuda.pinned_array(2), cuda.pinned_array(2), np.ones(2)
x, one, two, event = cuda.to_device(plain), cuda.stream(), cuda.stream(), cuda.event()
def refill(buffer=host):
    buffer[:] = next(values)
values = iter(range(1, 99))
refill()

x.copy_to_device(host, stream=one)  # refilled
refill(); one.synchronize()
cuda.to_device(host, stream=one)  # refilled
two.synchronize(); refill(); cuda.synchronize()
event.record(one)
x.copy_to_device(host, stream=one)  # refilled
event.synchronize(); refill(); cuda.synchronize()
x.copy_to_device(host, stream=one)
event.record(one); event.wait(two); two.synchronize(); refill()
x.copy_to_device(host, stream=one)
x.copy_to_host(); refill()
x.copy_to_device(host, stream=one)
x[0]; refill()
with one.auto_synchronize():
    x.copy_to_device(host, stream=one)
refill()
x.copy_to_device(host); refill()
x.copy_to_device(plain, stream=one); refill(plain)
x.copy_to_host(out, stream=one)  # overwritten
refill(out); one.synchronize()
default_of_numba_cuda = type("Stream", (), {"handle": 0, "__cuda_stream__": None})()
double[1, 1, default_of_numba_cuda](host); refill()
double[1, 1, default_of_numba_cuda](cuda.In(host))  # refilled
refill(); cuda.synchronize()

x.copy_to_device(np.full(2, 3.0))
x.copy_to_host(out, stream=one)
print(out[0]); one.synchronize(); print(out[0])
x.copy_to_host(out, stream=one); x.copy_to_device(out, stream=one); print(x[0])
for step in range(4):
    double[1, 1, one](out)
print(out[0]); cuda.synchronize(); print(out[0])
"""
CUPY = """
import cupy, numpy as np
host, out, side = cupy.zeros_pinned(2), cupy.zeros_pinned(2), cupy.cuda.Stream(non_blocking=True)
main = cupy.cuda.get_current_stream()
x = cupy.asarray(host)  # refilled
host += 1; main.synchronize()
x.set(host, stream=side)  # refilled
x.get(); host += 1; side.synchronize()
x.set(host, stream=side)
main.wait_event(side.record()); x.get(); host += 1
cupy.asarray(host, blocking=True); host += 1
cupy.asarray(host, dtype=np.float32); host += 1
x.set(host); x.device.synchronize(); host += 1
x.set(host); main.record().done; host += 1
x.set(np.full(2, 3.0))
x.get(out=out, blocking=False)
print(out[0]); cupy.cuda.Device().synchronize(); print(out[0])
"""
TORCH = """
import warnings, torch
warnings.simplefilter("ignore")
host, plain, main, side = torch.Tensor([3], pinned=True), torch.Tensor([3]), torch.cuda.current, torch.cuda.Stream()
x = host.to("cuda:0", non_blocking=True)  # refilled
host.values += 1; torch.cuda.synchronize()
host.to("cuda"); host.values += 1
plain.to("cuda", non_blocking=True); plain.values += 1
host.to("cuda", True); x.item(); host.values += 1
host.to("cuda", True); x.nonzero(); host.values += 1
torch.cuda.current = side
host.to("cuda", True)  # refilled
main.synchronize(); host.values += 1; side.synchronize()
host.to("cuda", True)
main.wait_stream(side); main.synchronize(); host.values += 1
out = x.to("cpu", non_blocking=True)
print(out.item()); side.record_event().synchronize(); print(out.item())
host.copy_(x, non_blocking=True)  # overwritten
host.values[:] = 0
"""


@pytest.fixture(autouse=True)
def libraries(times, monkeypatch):
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "support" / "stand_ins"))


@pytest.mark.parametrize(
    ("text", "printed", "loop"),
    [(NUMBA, "nan 3.0 3.0 nan 48.0", "app.py:44"), (CUPY, "nan 3.0", "None"), (TORCH, "nan 3.0", "None")],
    ids=["numba", "cupy", "pytorch"],
)
def test_a_copy_is_under_way_until_a_wait_that_is_ordered_after_it(text, printed, loop):
    program = Program(script("app.py", text))
    with open_runner(Options()) as runner:
        run = runner.run("AFTER", program, Probe(["results", "races", "callers"]))
        assert (run.stdout.read_text().split(), run.records("fault")) == (printed.split(), [])
    lines = enumerate(Path("app.py").read_text().splitlines(), start=1)
    marked = {(mark[1], number) for number, line in lines if (mark := re.search(r"# (\w+)", line))}
    assert {(one["kind"], one["line"]) for one in run.records("refilled") + run.records("overwritten")} == marked
    assert run.records("read_back") and str(main_loop(program, run.records("caller"))) == loop


PIPELINE = """
import cupy
host, out, last = (cupy.zeros_pinned(2) for _ in range(3))
for step in range(5):
    host[:] = step
    x = cupy.asarray(host, blocking=True)
    x.get(out=out, blocking=False)
    x.device.synchronize()
    print(out.sum())
x.get(out=last, blocking=False)
x.device.synchronize()
"""


def test_a_deleted_wait_is_an_added_race_though_the_output_is_right():
    racy = PIPELINE.replace("    x.device.synchronize()\n", "")
    trial = try_change(script("old.py", PIPELINE), script("new.py", racy))
    assert [(race.file, race.line, race.kind, race.added) for race in trial.races] == [
        ("new.py", 6, "read-early", True)
    ]
    assert (trial.failed, trial.results, trial.copies_watched, trial.steps.clock) == (True, "unknown", 6, "old.py:3")
    assert "AFTER adds a race" in str(trial)


def test_a_race_that_was_there_before_is_named_and_fails_nothing():
    racy = "import cupy\nhost = cupy.zeros_pinned(2)\ncupy.asarray(host)\nhost += 1\nprint(1)\n"
    trial = try_change(script("old.py", racy), script("new.py", f"import os\n{racy}"))
    assert [(race.line, race.kind, race.added) for race in trial.races] == [(4, "refilled", False)] and not trial.failed


@pytest.mark.parametrize(("change", "results"), [("step", "unknown"), ("step * (step < 3)", "differ")])
def test_steps_needs_no_line_for_a_gpu_loop_and_hides_no_difference(change, results):
    text = "import cupy\nfor step in range(50):\n    x = cupy.asarray([0, step])\n    x.get()\n"
    trial = try_change(script("old.py", text), script("new.py", text.replace(", step", f", {change}")), steps=5)
    assert (trial.steps.clock, trial.steps.count, trial.results) == ("old.py:2", 5, results)


def test_an_optimizers_steps_need_no_line():
    train = script("app.py", "from torch.optim.optimizer import Optimizer\nwhile True:\n    Optimizer().step()\n")
    trial = try_change(train, train, steps=10)
    assert (trial.steps.clock, trial.steps.count, trial.steps.timed, trial.copies_watched) == ("optimizer", 10, 8, 0)
    assert "None seen in this run" in str(trial)


def test_fast_clocks_are_for_the_users_code_alone(monkeypatch):
    clock = fast_time._FastClock(iter([5.0, 5.25, 5.5]).__next__)
    assert clock() == 255
    monkeypatch.setattr(fast_time.places, "is_users", lambda frame: False)
    assert clock() == 5.5


def test_the_clock_waits_only_for_the_gpus_that_are_in_use(monkeypatch):
    calls = []

    def set_to(pointer, value):
        ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int))[0] = value

    cuda = SimpleNamespace(
        cuDeviceGetCount=lambda count: set_to(count, 3),
        cuDeviceGet=set_to,
        cuDevicePrimaryCtxGetState=lambda device, flags, is_active: set_to(is_active, device.value == 1),
        cuDevicePrimaryCtxRetain=lambda context, device: calls.append(f"retain {device.value}"),
        cuCtxPushCurrent_v2=lambda context: calls.append("push"),
        cuCtxSynchronize=lambda: calls.append("wait"),
        cuCtxPopCurrent_v2=lambda context: calls.append("pop"),
        cuDevicePrimaryCtxRelease_v2=lambda device: calls.append("release"),
    )
    monkeypatch.setattr(driver, "_loaded", lambda: cuda)
    driver.wait_for_gpu()
    assert calls == ["retain 1", "push", "wait", "pop", "release"]
