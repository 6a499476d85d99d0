"""The Python interface: the same answers as the command line, as objects."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, TypedDict, Unpack

from traceoverlap.analysis.diagnose import Diagnosis, diagnose
from traceoverlap.analysis.predict import predict, sweep_chunks
from traceoverlap.analysis.result import Explanation, Prediction, Result, Sweep
from traceoverlap.analysis.study import Study, check_options, study_trace
from traceoverlap.analysis.why import critical_path, explain_op
from traceoverlap.nsys.read import read_trace
from traceoverlap.replay.calibrate import Overrides
from traceoverlap.replay.catalogue import Fix, parse_fixes
from traceoverlap.trace import Selection, Trace
from traceoverlap.units import parse_time

if TYPE_CHECKING:
    import pyarrow as pa

_Path = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The keyword arguments of every function that analyses a trace; `analyze` describes them."""

    nvtx: str | None
    start: str | int | None
    end: str | int | None
    device: int | None
    framework: str | None
    pinned_rate: float | None
    duplex: float | None
    progress: Callable[[str], None] | None


def read(
    path: _Path,
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Trace:
    """Read a window of a trace into Arrow tables, without analysing it. The arguments are those of `analyze`."""
    start_ns, end_ns = (None if time is None else parse_time(time) for time in (start, end))
    return read_trace(path, Selection(nvtx, start_ns, end_ns, device), progress=progress)


def _study(
    path: _Path,
    *,
    nvtx: str | None = None,
    start: str | int | None = None,
    end: str | int | None = None,
    device: int | None = None,
    framework: str | None = None,
    pinned_rate: float | None = None,
    duplex: float | None = None,
    progress: Callable[[str], None] | None = None,
) -> Study:
    overrides = Overrides(pinned_rate, duplex)
    check_options(framework, overrides)
    trace = read(path, nvtx=nvtx, start=start, end=end, device=device, progress=progress)
    if progress:
        progress("Building the dependency graph")
    return study_trace(trace, framework, overrides)


def _fixes(fixes: str | Iterable[str], required: bool = True) -> tuple[Fix, ...]:
    texts = [fixes] if isinstance(fixes, str) else list(fixes)
    return parse_fixes(texts) if required or any(texts) else ()


@dataclass(frozen=True, repr=False)
class Analysis(Result):
    """The diagnosis of a trace. Its fields are those of the JSON; its methods ask further questions of the same run."""

    _diagnosis: Diagnosis = field(compare=False)

    @property
    def trace(self) -> Trace:
        """The window's rows as Arrow tables."""
        return self._diagnosis.study.trace

    def whatif(self, fixes: str | Iterable[str]) -> Prediction:
        """Predict the window under fixes such as ``"pin,streams=2"``."""
        return predict(self._diagnosis.study, _fixes(fixes))

    def sweep(self, fixes: str | Iterable[str] = ()) -> Sweep:
        """Predict the window for each number of chunks, on top of any other fixes."""
        return sweep_chunks(self._diagnosis.study, _fixes(fixes, required=False))

    def why(self, op: str | int) -> Explanation:
        """Explain when an operation started. Name it by correlation id, by a part of its name, or as ``"last"``."""
        return explain_op(self._diagnosis.study, str(op))

    def critical_path(self) -> pa.Table:
        """Return the operations and calls that the recorded window's length hangs on, in the order of time."""
        return critical_path(self._diagnosis.study)

    def __repr__(self) -> str:
        return f"<Analysis: {self.verdict}>"


def analyze(path: _Path, **options: Unpack[Options]) -> Analysis:
    """Diagnose a trace: how much copies and kernels overlap, how much they could, and what to change.

    Args:
        path: an Nsight Systems SQLite export, compressed or not, or a report if nsys is installed.
        nvtx: look only at the span of the NVTX ranges with this name.
        start, end: look only between these times on the trace's clock: ``"1.5s"``, ``"200ms"``, or nanoseconds.
        device: look only at this GPU.
        framework: ``cuda``, ``numba``, ``cupy``, ``pytorch`` or ``tensorrt``, if it is not the one recognised.
        pinned_rate: the link's pinned rate in GB/s, instead of the measured or assumed one.
        duplex: how many times slower a pinned copy is while the other direction is active.
        progress: called with a few words at each stage of the work.

    Raises:
        TraceOverlapError: the file or an argument is unusable; the message says why and what to do.
    """
    diagnosis = diagnose(_study(path, **options), options.get("progress") or (lambda stage: None))
    return Analysis(**{one.name: getattr(diagnosis.result, one.name) for one in fields(Result)}, _diagnosis=diagnosis)


def whatif(path: _Path, fixes: str | Iterable[str], **options: Unpack[Options]) -> Prediction:
    """Predict a trace's window under fixes such as ``"pin,streams=2"``. The options are those of `analyze`."""
    parsed = _fixes(fixes)
    return predict(_study(path, **options), parsed)


def sweep(path: _Path, fixes: str | Iterable[str] = (), **options: Unpack[Options]) -> Sweep:
    """Predict a trace's window for each number of chunks. The options are those of `analyze`."""
    parsed = _fixes(fixes, required=False)
    return sweep_chunks(_study(path, **options), parsed)


def why(path: _Path, op: str | int, **options: Unpack[Options]) -> Explanation:
    """Give the chain of rules and operations that held an operation back. The options are those of `analyze`."""
    return explain_op(_study(path, **options), str(op))
