"""The Python interface to the gate."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, Unpack, cast

from traceoverlap.api.arguments import keywords_in_errors, read_path
from traceoverlap.api.functions import Options, analyze, check_keywords
from traceoverlap.api.objects import Analysis
from traceoverlap.comparison import gate as plain
from traceoverlap.comparison.allowed import read_allowed
from traceoverlap.comparison.baseline import Baseline, as_baseline, read_baseline
from traceoverlap.comparison.forbidding import RACE
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import as_id
from traceoverlap.core.units import parse_share
from traceoverlap.report.check_lines import gate_text
from traceoverlap.report.document import in_keywords

_Run = str | os.PathLike[str] | Analysis
_Share = str | float | None
_USUAL_MAX_LOST = 0.1


@dataclass(frozen=True, repr=False)
class Gate(plain.Gate):
    """A trace held against limits. Its fields are those of the JSON. It is true if it has passed, and shows as the
    command's lines, so ``assert gate`` gives the reasons."""

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return in_keywords(gate_text(self))


def _share(name: str, value: object) -> float | None:
    if isinstance(value, str):
        return parse_share(value)
    if value is None:
        return None
    if isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1:
        return float(value)
    raise TraceOverlapError(f'{name} takes a share, such as "10%" or 0.1, not {reprlib.repr(value)}.')


def _texts(name: str, value: object) -> list[str]:
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(one, str) for one in values):
        raise TraceOverlapError(f"{name} takes a text or a list of them, not {reprlib.repr(value)}.")
    return cast(list[str], values)


def _baseline(baseline: _Run, steady: bool) -> Baseline:
    if isinstance(baseline, Analysis):
        return as_baseline(baseline.to_dict(), "The baseline", steady)
    return read_baseline(Path(read_path(baseline)), steady)


def _has_a_window(options: Options) -> bool:
    return any(options.get(name) is not None for name in ("nvtx", "start", "end"))


def _as_the_baseline(options: Options, baseline: Baseline) -> Options:
    """Analyse the trace as the baseline was analysed, wherever the user has not said otherwise."""
    if baseline.by_time and options.get("start") is None and options.get("end") is None:
        raise TraceOverlapError(
            "The baseline was made with --from or --to, and such times do not carry over to another run. Give them for "
            "the same part of this trace, or make the baseline again with --steady or --nvtx."
        )
    stored: dict[str, Any] = {"framework": baseline.framework, **baseline.given}
    if not _has_a_window(options) and options.get("device") is None:
        stored |= {"nvtx": baseline.nvtx, "device": baseline.device}
    given = {name: value for name, value in options.items() if value is not None}
    return cast(Options, stored | given | {"steady": baseline.steady or options.get("steady", False)})


def gate_of(
    trace: _Run,
    options: Options,
    *,
    max_lost: _Share,
    max_idle: _Share,
    min_overlap: _Share,
    forbid: str | Iterable[str],
    baseline: _Run | None,
    tolerance: _Share,
    allow: str | Iterable[str],
) -> plain.Gate:
    """What `check` does, with options named as in a terminal."""
    if tolerance is not None and baseline is None:
        raise TraceOverlapError("--tolerance applies to a baseline. Give one, or leave the tolerance out.")
    steady = trace.window.steady if isinstance(trace, Analysis) else options.get("steady", False)
    limits = plain.Limits(
        max_lost=_share("max_lost", max_lost),
        max_idle=_share("max_idle", max_idle),
        min_overlap=_share("min_overlap", min_overlap),
        forbid=tuple(as_id(name) for names in _texts("forbid", forbid) for name in names.split(",")),
        baseline=None if baseline is None else _baseline(baseline, steady),
    )
    only_steady = limits.baseline is not None and limits.baseline.steady
    if limits == plain.Limits():
        limits, only_steady = plain.Limits(max_lost=_USUAL_MAX_LOST, forbid=(RACE,)), not _has_a_window(options)
    limits = replace(limits, allowed=read_allowed(_texts("allow", allow)))
    if (share := _share("tolerance", tolerance)) is not None:
        limits = replace(limits, tolerance=share)
    if isinstance(trace, Analysis):
        return plain.apply_limits(trace._diagnosis.leading if only_steady else trace._diagnosis, limits)
    options = _as_the_baseline(options, limits.baseline) if limits.baseline else options
    return plain.apply_limits(analyze(trace, **(options | Options(steady=steady or only_steady)))._diagnosis, limits)


@keywords_in_errors()
def check(
    trace: _Run,
    *,
    max_lost: _Share = None,
    max_idle: _Share = None,
    min_overlap: _Share = None,
    forbid: str | Iterable[str] = (),
    baseline: _Run | None = None,
    tolerance: _Share = None,
    allow: str | Iterable[str] = (),
    **options: Unpack[Options],
) -> Gate:
    """Hold a trace against limits, as ``traceoverlap check`` does. Shares are written as ``"10%"`` or ``0.1``.

    Without a limit, the steady part may lose 10%, and no download may be unordered.

    Args:
        trace: a trace's path, or what `analyze` returned for it.
        max_lost, max_idle: the most of the time that may be lost, or that each GPU may idle.
        min_overlap: the least overlap on each GPU.
        forbid: causes, families or notes that must be absent.
        baseline: an analysis, or the path of one's JSON. The run may be no slower and lose no more.
        tolerance: how much of the baseline's time the run may take more; 5% by default.
        allow: accepted lines, such as ``"train.py:39"``. What is lost or risked there fails no check.
        options: those of `analyze`, if the trace is given as a path.

    Raises:
        TraceOverlapError: an argument is unusable, or the run cannot be matched with the baseline.
    """
    check_keywords("check", options)
    given = [name for name, value in options.items() if value is not None and value is not False]
    if isinstance(trace, Analysis) and (chosen := [name for name in given if name not in ("progress", "cache")]):
        raise TraceOverlapError(f"The trace is analysed already, so {chosen[0]} has no effect. Pass it to analyze.")
    gate = gate_of(
        trace,
        options,
        max_lost=max_lost,
        max_idle=max_idle,
        min_overlap=min_overlap,
        forbid=forbid,
        baseline=baseline,
        tolerance=tolerance,
        allow=allow,
    )
    return Gate(**vars(gate))
