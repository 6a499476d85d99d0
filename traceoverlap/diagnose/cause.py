"""What a cause is made of. Each has a file in `causes`, whose docstring is its explanation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.core.units import counted, format_time
from traceoverlap.measure.describe import call_counts
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.scenario import Scenario

_SLIGHT = 0.01  # of the window


class Suspects(NamedTuple):
    """The recorded actions behind a cause, each with the stretch of the window in which it showed."""

    actions: Rows
    start: Times
    end: Times
    text: str
    blocker: Rows | None = None  # per action, what it waited for, where that is not simply the last thing to end


@dataclass(frozen=True)
class Cause:
    id: str
    family: str
    title: str
    explanation: str | None
    # The fixes worth trying, simplest first, on a scenario that the earlier causes' fixes have been applied to.
    propose: Callable[[Scenario], Sequence[Fix]]
    suspects: Callable[[Study, Fix], Suspects]
    fixes: tuple[str, ...]  # the names of those that it may propose; `analysis.advice` words them
    conditions: Mapping[str, str] = field(default_factory=dict)  # by the fix's name: what the verdict hangs on
    last_resort: bool = False  # its fix is costly and would stand in for others, so it gets only what they leave
    assumes_most: bool = False  # of the data, so it gives way to any cause whose fix does as much
    paid_once: bool = False  # per process, so that a longer run does not lose more
    usual_in_set_up: bool = False  # a warm-up does this in a healthy program too
    keeps_its_calls: bool = False  # its fix leaves them in place, so only its loss shows whether it has gone
    least_share: float = 0.01  # of the window; a smaller loss is within the model's noise


def always(*fixes: Fix) -> Callable[[Scenario], Sequence[Fix]]:
    """For a cause that is present whenever its fix finds something to change."""
    return lambda scenario: fixes


def calls_as_suspects(study: Study, actions: Rows, text: str) -> Suspects:
    """Actions that show as time in their calls."""
    return Suspects(actions, study.seen.timing.enter[actions], study.seen.timing.leave[actions], text)


def ops_as_suspects(study: Study, actions: Rows, text: str) -> Suspects:
    """Actions that show as time in their operations."""
    return Suspects(actions, study.seen.timing.start[actions], study.seen.timing.end[actions], text)


def host_ns(study: Study, actions: Rows) -> int:
    return int((study.seen.timing.leave[actions] - study.seen.timing.enter[actions]).sum())


def gpu_ns(study: Study, actions: Rows) -> int:
    return int((study.seen.timing.end[actions] - study.seen.timing.start[actions]).sum())


def held_others(study: Study, shares: Array, meanwhile: str) -> str:
    """A sentence on what other threads' calls lost, given the share of each call's cost; empty if next to nothing."""
    lost_ns = int((study.seen.program.cost * shares).sum())
    if lost_ns < _SLIGHT * study.wall_ns:
        return ""
    return f" {meanwhile}, the driver kept other threads' calls waiting for {format_time(lost_ns)}."


def name_calls(study: Study, actions: Rows) -> str:
    """Such as ``24 cudaFree and 24 cudaMalloc calls``."""
    counts = list(call_counts(study, actions).items())
    if len(counts) > 2:
        counts = [counts[0], ("other", sum(count for _, count in counts[1:]))]
    if len(counts) == 1:
        return counted(counts[0][1], f"{counts[0][0]} call")
    return " and ".join(f"{count:,} {name}" for name, count in counts) + " calls" if counts else "No calls"


def typical(values: Array) -> float:
    return float(np.median(values)) if len(values) else 0.0
