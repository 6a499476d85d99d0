"""The functions that answer a question about one trace."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from traceoverlap.api.arguments import (
    check_kinds,
    is_relative,
    keywords_in_errors,
    read_fixes,
    read_instant,
    read_op,
    read_path,
    read_step_time,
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
from traceoverlap.api.studies import Model, export_once, read_source_folder, studied
from traceoverlap.core.cache import switched_off
from traceoverlap.core.frameworks import framework_named
from traceoverlap.core.trace import Selection, Trace
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import check_options
from traceoverlap.measure.why import explain_op, is_an_id_in
from traceoverlap.readers.read import read_trace
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.report.wording.fix_list import lists_the_fixes
from traceoverlap.structure.divided import steady_rows
from traceoverlap.whole_run.diagnosis import diagnose
from traceoverlap.whole_run.predict import predict, sweep_chunks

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
    step_time: str | int | None
    source: _Path | Literal[False] | None
    in_full: bool
    cache: bool
    progress: Callable[[str], None] | None


def check_before_work(options: Options) -> None:
    """Refuse a wrong option at once, for callers that do slow or repeated work before they analyse."""
    check_kinds(options)
    check_options(options.get("framework"), Overrides(options.get("pinned_rate"), options.get("duplex")))
    read_source_folder(options.get("source"))
    read_step_time(options.get("step_time"))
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
    cache: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Trace:
    """Read a window of a trace into Arrow tables, without analysing it. The arguments are those of `analyze`."""
    with switched_off(not cache):
        selection = _selection(
            path, Options(nvtx=nvtx, start=start, end=end, device=device, steady=steady, progress=progress)
        )
        trace = read_trace(read_path(path), selection, progress=progress, convert=export_once)
    return steady_rows(trace) if steady else trace


@contextmanager
def _study(path: _Path, options: Options) -> Iterator[Run]:
    with switched_off(not options["cache"]):
        selection = _selection(path, options)
        framework = options["framework"] and framework_named(options["framework"])
        overrides = Overrides(options["pinned_rate"], options["duplex"], read_step_time(options["step_time"]))
        model = Model(framework, overrides, options["steady"])
        source = read_source_folder(options["source"])
        with studied(read_path(path), selection, model, source, options["in_full"], options["progress"]) as run:
            yield run


def _given(arguments: Mapping[str, Any]) -> Options:
    """The options among a function's `locals()`."""
    return cast(Options, {name: arguments[name] for name in Options.__optional_keys__})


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
    step_time: str | int | None = None,
    source: _Path | Literal[False] | None = None,
    in_full: bool = False,
    cache: bool = True,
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
        step_time: the time of a steady step without a profiler, such as ``"24ms"``. The profiler's cost is then fitted
            to it, and not estimated.
        source: the folder of the program's source files, to quote their lines. A trace that `record` made needs none.
            With ``False``, no line is quoted.
        in_full: replay every row of a long run, and not only the steps that stand for the others.
        cache: whether to use the cache of converted reports and read traces.
        progress: called with a few words at each stage of the work.

    Raises:
        TraceOverlapError: the file or an argument is unusable; the message says why and what to do.
    """
    with _study(path, _given(locals())) as run:
        diagnosis = diagnose(run, progress or (lambda stage: None))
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
    step_time: str | int | None = None,
    source: _Path | Literal[False] | None = None,
    in_full: bool = False,
    cache: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Prediction:
    """Predict a trace's window under fixes such as ``"pin,streams=2"``. The options are those of `analyze`."""
    parsed = read_fixes(fixes)
    with _study(path, _given(locals())) as run:
        return as_prediction(predict(run, parsed))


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
    step_time: str | int | None = None,
    source: _Path | Literal[False] | None = None,
    in_full: bool = False,
    cache: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Sweep:
    """Predict a trace's window for each number of chunks. The options are those of `analyze`."""
    parsed = read_fixes(fixes, required=False)
    with _study(path, _given(locals())) as run:
        return as_sweep(sweep_chunks(run, parsed))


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
    step_time: str | int | None = None,
    source: _Path | Literal[False] | None = None,
    in_full: bool = False,
    cache: bool = True,
    progress: Callable[[str], None] | None = None,
) -> Explanation:
    """Give the chain of rules and operations that held an operation back. The options are those of `analyze`."""
    wanted, options = read_op(op), _given(locals())
    with _study(path, options) as run:
        with_it = (one.study for one in run.stretches if is_an_id_in(one.study, wanted))
        if study := run.whole or next(with_it, None):
            return Explanation(**vars(explain_op(study, wanted)))
    return why(path, op, **(options | Options(in_full=True)))  # the operation may be anywhere in a long window
