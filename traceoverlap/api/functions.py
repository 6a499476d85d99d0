"""The functions that answer a question about one trace."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypedDict

from traceoverlap.analysis.prediction.predict import predict, sweep_chunks
from traceoverlap.analysis.steady.phases import diagnose_run
from traceoverlap.analysis.study import Study, check_options, steady_part, study_trace
from traceoverlap.analysis.why import explain_op
from traceoverlap.api.arguments import (
    check_kinds,
    is_relative,
    keywords_in_errors,
    read_fixes,
    read_instant,
    read_op,
    read_path,
)
from traceoverlap.api.objects import (
    Analysis,
    Explanation,
    Prediction,
    Sweep,
    as_analysis,
    as_prediction,
    as_sweep,
)
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.readers.read import read_trace
from traceoverlap.record.convert import export_report
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.report.wording.fix_list import lists_the_fixes

__all__ = ["Analysis", "Options", "analyze", "read", "sweep", "whatif", "why"]

_Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The keyword arguments of every function that analyses a trace; `analyze` describes them."""

    nvtx: str | None
    start: str | int | None
    end: str | int | None
    device: int | None
    steady: bool
    framework: str | None
    pinned_rate: float | None
    duplex: float | None
    progress: Callable[[str], None] | None


def check_before_work(options: Options) -> None:
    """Refuse a wrong option at once, for callers that do slow or repeated work before they analyse."""
    check_kinds(options)
    check_options(options.get("framework"), Overrides(options.get("pinned_rate"), options.get("duplex")))
    for time in (options.get("start"), options.get("end")):
        read_instant(time, 0)


def check_keywords(function: str, options: Options) -> None:
    """For a function that takes `Options` as ``**options``: refuse a misspelt one as Python would."""
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"{function}() got an unexpected keyword argument '{min(unknown)}'")


def _selection(path: _Path, options: Options) -> Selection:
    """A time with a plus counts from where the window starts without `start` and `end`, which takes a reading."""
    check_before_work(options)
    nvtx, device, start, end = options["nvtx"], options["device"], options["start"], options["end"]
    origin_ns = 0
    if is_relative(start) or is_relative(end):
        origin_ns = read(
            path, nvtx=nvtx, device=device, steady=options["steady"], progress=options["progress"]
        ).start_ns
    return Selection(nvtx, read_instant(start, origin_ns), read_instant(end, origin_ns), device)


@keywords_in_errors()
def read(
    path: _Path,
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Trace:
    """Read a window of a trace into Arrow tables, without analysing it. The arguments are those of `analyze`."""
    selection = _selection(
        path, Options(nvtx=nvtx, start=start, end=end, device=device, steady=steady, progress=progress)
    )
    trace = read_trace(read_path(path), selection, progress=progress, convert=export_report)
    return steady_part(trace) if steady else trace


def _study(
    path: _Path,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Study:
    window = Options(nvtx=nvtx, start=start, end=end, device=device, steady=steady, progress=progress)
    selection = _selection(path, {**window, "framework": framework, "pinned_rate": pinned_rate, "duplex": duplex})
    trace = read_trace(read_path(path), selection, progress=progress, convert=export_report)
    if progress:
        progress("Building the dependency graph")
    return study_trace(trace, framework, Overrides(pinned_rate, duplex), steady)


@keywords_in_errors()
def analyze(
    path: _Path,
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Analysis:
    """Diagnose a trace: how much copies and kernels overlap, how much they could, and what to change.

    In a notebook the result shows as the verdict, the timelines, the findings and the plan.

    Args:
        path: an Nsight Systems SQLite export or a PyTorch profiler trace, compressed or not; or a report if nsys is
            installed.
        nvtx: look only at the span of the NVTX or ``record_function`` ranges with this name or pattern.
        start, end: look only between these times. ``"1.5s"``, or nanoseconds from a table, are on the trace's clock.
            ``"+200ms"`` counts from where the window starts without them.
        device: look only at this GPU.
        steady: look only at the steps that repeat, without set-up and warm-up. Otherwise they are in ``.steady``.
        framework: ``cuda``, ``numba``, ``cupy``, ``pytorch``, ``jax``, ``tensorrt`` or ``other``, if it is not the
            one recognised.
        pinned_rate: the link's pinned rate in GB/s, instead of the measured or assumed one.
        duplex: how many times slower a pinned copy is while the other direction is active.
        progress: called with a few words at each stage of the work.

    Raises:
        TraceOverlapError: the file or an argument is unusable; the message says why and what to do.
    """
    study = _study(path, nvtx, start, end, device, steady, framework, pinned_rate, duplex, progress)
    diagnosis = diagnose_run(study, progress or (lambda stage: None))
    return as_analysis(diagnosis, Path(read_path(path)).absolute())


@keywords_in_errors()
@lists_the_fixes
def whatif(
    path: _Path,
    fixes: str | Iterable[str],
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Prediction:
    """Predict a trace's window under fixes such as ``"pin,streams=2"``. The options are those of `analyze`."""
    parsed = read_fixes(fixes)
    study = _study(path, nvtx, start, end, device, steady, framework, pinned_rate, duplex, progress)
    return as_prediction(predict(study, parsed))


@keywords_in_errors()
def sweep(
    path: _Path,
    fixes: str | Iterable[str] = (),
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Sweep:
    """Predict a trace's window for each number of chunks. The options are those of `analyze`."""
    parsed = read_fixes(fixes, required=False)
    study = _study(path, nvtx, start, end, device, steady, framework, pinned_rate, duplex, progress)
    return as_sweep(sweep_chunks(study, parsed))


@keywords_in_errors()
def why(
    path: _Path,
    op: str | int,
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    steady: bool = False,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Explanation:
    """Give the chain of rules and operations that held an operation back. The options are those of `analyze`."""
    wanted = read_op(op)
    study = _study(path, nvtx, start, end, device, steady, framework, pinned_rate, duplex, progress)
    return Explanation(**vars(explain_op(study, wanted)))
