"""Replaying one scenario under many sets of fixes, without doing the same work twice."""

from collections.abc import Iterable
from dataclasses import astuple, replace

import numpy as np

from traceoverlap.core.trace import Times
from traceoverlap.graph.program import DOWN, PAGEABLE, UP, Program
from traceoverlap.replay.fixes.by_name import REORDERINGS, Fix, apply_fix, in_order
from traceoverlap.replay.scenario import CallCosts, Scenario

_REMEMBERED_ACTIONS = 1_500_000  # over all the scenarios that are kept for reuse
# A run that the host bounds differs by up to a quarter between repeats, and is faster without the profiler.
_HOST_SLOWDOWN = {False: 0.75, True: 1.15}
# The link is shared with the host's memory traffic, so its rate wanders within a run, and more so between runs.
_LARGE_BYTES, _SLOW_COPIES, _MOST_LINK_SLOWDOWN = 1 << 20, 0.9, 1.15
_TIE = 1.002


def _with_slow_copies(program: Program) -> Times:
    """Each action's work, with the large pinned copies all as slow as the slower ones among them were."""
    work = program.work.copy()
    for lane in (UP, DOWN):
        rows = np.flatnonzero((program.lane == lane) & (program.bytes >= _LARGE_BYTES) & ~program.has(PAGEABLE))
        if len(rows):
            slow_ns = program.bytes[rows] * np.quantile(work[rows] / program.bytes[rows], _SLOW_COPIES)
            work[rows] = np.clip(slow_ns, work[rows], _MOST_LINK_SLOWDOWN * work[rows])
    return work


class Replayer:
    def __init__(self, base: Scenario) -> None:
        self.base = base
        self._scenarios: dict[tuple[Fix, ...], Scenario] = {}
        self._no_effect: set[tuple[Fix, ...]] = set()  # the last fix changes nothing after the others
        self._lengths: dict[tuple[Fix, ...], int] = {}
        self._extremes: dict[bool, Replayer] = {}

    def _remember(self, fixes: tuple[Fix, ...], scenario: Scenario) -> None:
        self._scenarios[fixes] = scenario
        while sum(kept.program.size for kept in self._scenarios.values()) > _REMEMBERED_ACTIONS:
            del self._scenarios[next(iter(self._scenarios))]

    def apply(self, fixes: Iterable[Fix]) -> tuple[Scenario, tuple[Fix, ...]]:
        """Return the fixed scenario, and those of the fixes that changed something."""
        scenario, done = self.base, tuple[Fix, ...]()
        ordered = self._settle_reorder(in_order(fixes))
        chunked = any(fix.name == "chunk" for fix in ordered)
        for fix in ordered:
            key = (*done, fix)
            counts_anyway = chunked and fix.name == "streams" and fix.value is not None
            if key in self._scenarios:
                scenario, done = self._scenarios[key], key
            elif key not in self._no_effect or counts_anyway:
                fixed = apply_fix(scenario, fix, done)
                if fixed is not scenario:
                    self._remember(key, fixed)
                else:
                    self._no_effect.add(key)
                scenario, done = fixed, key if fixed is not scenario or counts_anyway else done
        return scenario, done

    def _settle_reorder(self, fixes: tuple[Fix, ...]) -> tuple[Fix, ...]:
        """A plain reorder stands for those of its parts that make the run shorter."""
        if Fix("reorder") not in fixes:
            return fixes
        chosen = tuple(fix for fix in fixes if fix != Fix("reorder"))
        for part in REORDERINGS:
            trial = in_order((*chosen, Fix("reorder", part)))
            if self.length(trial) * _TIE < self.length(chosen):
                chosen = trial
        return chosen

    def length(self, fixes: Iterable[Fix] = ()) -> int:
        """The window's length with these fixes."""
        asked = in_order(fixes)
        if asked not in self._lengths:
            scenario, done = self.apply(asked)
            if done not in self._lengths:
                self._lengths[done] = scenario.replay().length
            self._lengths[asked] = self._lengths[done]
        return self._lengths[asked]

    def note_length(self, done: tuple[Fix, ...], length: int) -> None:
        """Remember the result of a replay that the caller made of what `apply` returned."""
        self._lengths[done] = length

    def extreme(self, slow: bool) -> "Replayer":
        """The same run with the host and every assumed constant at their slow or their fast ends.

        At the slow end, so is the link.
        """
        if slow not in self._extremes:
            base, factor = self.base, _HOST_SLOWDOWN[slow]
            program = base.program
            times = {name: np.rint(getattr(program, name) * factor) for name in ("gap", "copy_gap", "due", "cost")}
            if slow:
                times["work"] = _with_slow_copies(program)
            call_costs = CallCosts(*(round(time_ns * factor) for time_ns in astuple(base.call_costs)))
            changed = replace(base, hardware=base.hardware.extreme(slow), call_costs=call_costs)
            self._extremes[slow] = Replayer(changed.with_program(program.replace(**times)))
        return self._extremes[slow]
