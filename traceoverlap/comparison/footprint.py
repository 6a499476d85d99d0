"""What one window did and how long it took. It comes from a result's JSON, so a stored run is like a new one."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from traceoverlap.result.types import Result
from traceoverlap.result.work import KernelWork

_T = TypeVar("_T")


@dataclass(frozen=True)
class Footprint:
    wall_ns: int
    gpus: tuple[str, ...]
    kernel_count: int
    kernel_busy_ns: int  # over all GPUs, without communication
    moved: Mapping[str, int]  # bytes, by direction
    steady: bool  # it is the steady part of a longer window
    steps: float  # 0 if the window has none
    step_name: str | None
    left_out_ns: int  # the pauses amid a steady part that came too seldom to belong to it
    tail_ns: int  # what a steady part holds after its last step, such as the last of three checkpoints
    step_with_pauses_ns: float  # the mean time from the end of one step to that of the next, with those pauses
    kernels: Mapping[str, KernelWork] | None  # by name; None in a result of the first release
    migrations: bool = False
    steps_in_run: int | None = None
    elapsed_ns: tuple[int, ...] = ()
    idle_ns: int = 0  # of the GPU that idles least
    copies_recur: bool = True  # most bytes are those of the steady part, and not weights that go up once

    @property
    def bytes(self) -> int:
        return sum(self.moved.values())

    @property
    def kernel_ns(self) -> int:
        """The sum of the kernels' durations."""
        return sum(one.total_ns for one in (self.kernels or {}).values())

    @property
    def has_graphs(self) -> bool:
        """Whether kernels and copies are hidden inside graph launches."""
        return any(one.graph for one in (self.kernels or {}).values())

    @property
    def share_without_kernels(self) -> float:
        return 1 - self.kernel_busy_ns / self.wall_ns / max(len(self.gpus), 1)

    def time_of_first(self, steps: float) -> float:
        return float(np.interp(steps, np.linspace(0, self.steps, len(self.elapsed_ns)), self.elapsed_ns))


def typed(value: Any, kind: type[_T]) -> _T:
    """Raise TypeError for anything else. A tool that rewrote the JSON may have turned 1500 into 1.5e3."""
    if kind is int and type(value) is float and math.isfinite(value):
        value = round(value)
    elif kind is float and type(value) is int:
        value = float(typed(value, int))
    if type(value) is not kind or (isinstance(value, int | float) and not abs(value) < 2**63):
        raise TypeError(value)
    return value


def _amount(value: Any, least: int = 0) -> int:
    if (amount := typed(value, int)) < least:
        raise ValueError(value)
    return amount


def _kernel(stored: Any) -> KernelWork:
    return KernelWork(
        name=typed(stored["name"], str),
        count=_amount(stored["count"], 1),
        total_ns=max(_amount(stored["total_ns"]), 1),
        fill=max(typed(stored["fill"], float), 0),
        count_in_run=_amount(stored["count_in_run"], 1),
        graph=typed(stored["graph"], bool),
    )


def _counted_loop(stored: Any) -> tuple[float, int]:
    """The mean time from one step's end to the next one's, and the time in the window after the last."""
    for loop in stored.get("loops", ()):
        if loop["counted"]:
            step_ns = _amount(loop["end_ns"] - loop["start_ns"]) / _amount(loop["step_count"], 1)
            return step_ns, max(typed(stored["window"]["end_ns"] - loop["end_ns"], int), 0)
    return 0, 0


def _moved(stored: Any) -> Counter[str]:
    moved = Counter[str]()
    for row in (row for device in stored["devices"] for row in device.get("bandwidth", ())):
        moved[typed(row["direction"], str)] += _amount(row["bytes"])
    return moved


def read_footprint(stored: Any) -> Footprint:
    """Of a result as JSON. Raises AttributeError, KeyError, TypeError or ValueError if it is none."""
    devices, window, work = typed(stored["devices"], list), stored["window"], stored.get("work") or {}
    wall_ns, moved, steady = _amount(stored["wall_ns"], 1), _moved(stored), stored.get("steady") or stored
    steps = 0.0
    if stored.get("step_ns"):
        steps = _amount(stored["step_count"], 1) if work else wall_ns / _amount(stored["step_ns"], 1)
    step_with_pauses_ns, tail_ns = _counted_loop(stored)
    return Footprint(
        wall_ns=wall_ns,
        gpus=tuple(typed(one["name"], str) for one in devices),
        kernel_count=sum(_amount(one.get("kernel_count", 0)) for one in devices),
        kernel_busy_ns=sum(_amount(one["kernel_busy_ns"] - one.get("communication_ns", 0)) for one in devices),
        moved=moved,
        steady=typed(window.get("steady", False), bool),
        steps=steps,
        step_name=typed(stored.get("step_name") or "", str) or None,
        left_out_ns=max(typed(window["end_ns"] - window["start_ns"], int) - wall_ns, 0),
        tail_ns=tail_ns,
        step_with_pauses_ns=step_with_pauses_ns,
        kernels={one.name: one for one in map(_kernel, work["kernels"])} if work else None,
        migrations=typed(work.get("migrations", False), bool),
        steps_in_run=_amount(work.get("steps_in_run") or 0) or None,
        elapsed_ns=tuple(map(_amount, work.get("elapsed_ns") or (0, wall_ns))),
        idle_ns=min(_amount(one.get("idle_ns", 0)) for one in devices),
        copies_recur=2 * _moved(steady).total() > moved.total(),
    )


def footprint_of(result: Result) -> Footprint:
    return read_footprint(result.to_dict())
