"""The calibration that `record` makes, with a stand-in for the CUDA driver."""

import json
import sys
from pathlib import Path

import pytest
from nsys_tools import QUIET, calls_of

import traceoverlap
from traceoverlap import samples
from traceoverlap.cli import main
from traceoverlap.core.trace import Calibration
from traceoverlap.readers.nsys.additions import CALIBRATION, write_addition
from traceoverlap.record import calibration, call_timer

SAMPLE = samples.path("small_copies")
BARE = {"launch_ns": 3_000, "copy_ns": 2_500, "mark_ns": 900}
TRACED = {"launch_ns": 5_400, "copy_ns": 4_500, "mark_ns": 850}


class Driver:
    """Each call moves a clock on by its own time. The first of each kind is slow, as it is on a GPU."""

    def __init__(self, failing=None):
        self.now, self.failing, self.called = 0, failing, []

    def __getattr__(self, name):
        times = {"cuLaunchKernel": 3_000, "cuMemcpyHtoDAsync_v2": 2_500, "cuEventRecord": 900}

        def call(*arguments):
            self.now += times.get(name, 70_000) if name in self.called[-2:] else 5_000_000 * (name not in self.called)
            self.called.append(name)
            return 2 if name == self.failing else 0

        return call


def timer(monkeypatch, bare=BARE, traced=TRACED):
    """A timer that writes these times, or fails where it is given none."""
    times = json.dumps({"bare": bare, "traced": traced})
    code = f"import json, pathlib, sys; f = pathlib.Path(sys.argv[1]); t = json.loads({times!r})[f.stem]\n"
    monkeypatch.setattr(calibration, "TIMER", [sys.executable, "-c", code + "f.write_text(json.dumps({**t}))"])


def record(*options):
    assert main(["record", "--no-analyze", *options, "--", *QUIET]) == 0
    return traceoverlap.read(next(Path().glob("trace*.sqlite"))).profiler.calibration


def profiles(nsys):
    return [words for words in calls_of(nsys) if words[0] == "profile"]


def test_the_timer_gives_each_calls_usual_time_without_the_waits():
    driver = Driver()
    assert call_timer.time_calls(driver, lambda: driver.now) == BARE


@pytest.mark.parametrize("failing", ["cuInit", "cuModuleLoadData", "cuLaunchKernel", "cuStreamSynchronize"])
def test_the_timer_gives_no_time_for_calls_that_fail(failing):
    with pytest.raises(OSError, match="CUDA error 2"):
        call_timer.time_calls(Driver(failing))


def test_the_difference_is_kept_in_the_export_and_its_scrubbed_copy(install, monkeypatch, tmp_path):
    nsys = install(export=SAMPLE)
    timer(monkeypatch)
    assert record("--call-stacks", "--duration", "5") == Calibration(2_400, 2_000, 0)
    options = profiles(nsys)[1]
    assert "--cudabacktrace=all:0" in options and "--duration=5" not in options
    assert not list((tmp_path / "temporary").iterdir())
    assert main(["scrub", "trace.sqlite", "shared.sqlite", "--rename"]) == 0
    assert traceoverlap.analyze("shared.sqlite").unprofiled.source == "calibration"


@pytest.mark.parametrize(("bare", "traced"), [(None, TRACED), (BARE, None), (TRACED, BARE)])
def test_a_calibration_that_fails_or_makes_no_sense_leaves_the_recording_whole(install, monkeypatch, bare, traced):
    install(export=SAMPLE)
    timer(monkeypatch, bare, traced)
    assert record() is None


def test_ctrl_c_during_the_calibration_still_saves_the_recording(install, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    install(export=SAMPLE)
    monkeypatch.setattr(calibration, "_measure", interrupted)
    assert record() is None


@pytest.mark.parametrize("as_a_rank", [False, True])
def test_it_is_left_out_when_asked_and_for_ranks(install, monkeypatch, as_a_rank):
    nsys = install(export=SAMPLE)
    timer(monkeypatch)
    if as_a_rank:
        monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "0")
    assert (record() if as_a_rank else record("--no-calibration")) is None
    assert len(profiles(nsys)) == 1


@pytest.mark.parametrize("launch_ns", ["fast", None, -1, 1e30, [3]])
def test_a_damaged_calibration_is_ignored(install, launch_ns):
    install(export=SAMPLE)
    record()
    write_addition(Path("trace.sqlite"), CALIBRATION, {**BARE, "launch_ns": launch_ns})
    assert traceoverlap.read("trace.sqlite").profiler.calibration is None
