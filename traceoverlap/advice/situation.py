"""What the trace shows of the program around one finding, as far as the advice depends on it."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from traceoverlap.advice.snippets import snippets
from traceoverlap.core.host_work import KNOWN_WORK, Kind, codes_of, work_during
from traceoverlap.core.trace import Array, Rows, column, labels
from traceoverlap.diagnose.cause import Suspects
from traceoverlap.graph.dataflow import is_bulk
from traceoverlap.graph.program import DOWN, UP, Program
from traceoverlap.measure.describe import call_counts
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix

Direction: TypeAlias = Literal["upload", "download", "both"]
COPIES: dict[Direction | None, str] = {"upload": "uploads", "download": "downloads", "both": "copies", None: "copies"}
_MINOR = 0.1  # a direction with less than this share gets no advice of its own


class Advice(NamedTuple):
    text: str
    snippet: str  # may be empty


def advice(*sentences: str, snippet: str = "") -> Advice:
    """Empty sentences are left out."""
    return Advice(" ".join(filter(None, sentences)), snippet)


@dataclass(frozen=True)
class Situation:
    study: Study
    fix: Fix
    suspects: Suspects

    @property
    def framework(self) -> str:
        return self.study.framework

    @property
    def program(self) -> Program:
        return self.study.seen.program

    @property
    def actions(self) -> Array:
        return self.suspects.actions

    @property
    def weight(self) -> Array:
        """How much each suspect counts."""
        weight: Array = np.maximum(self.suspects.end - self.suspects.start, 1)
        return weight

    @property
    def direction(self) -> Direction | None:
        """Of the suspects; None if they are no copies over the link."""
        return self._direction(self.actions, self.weight)

    @property
    def data_direction(self) -> Direction | None:
        """Of all the data that the window moves."""
        bulk = np.flatnonzero(is_bulk(self.program))
        return self._direction(bulk, self.program.bytes[bulk])

    def _direction(self, actions: Rows, weight: Array) -> Direction | None:
        up, down = (weight[self.program.lane[actions] == lane].sum() > _MINOR * weight.sum() for lane in (UP, DOWN))
        if up and down:
            return "both"
        return "upload" if up else "download" if down else None

    def mostly_calls(self, pattern: str) -> bool:
        """Whether functions with such names take most of the suspects' time."""
        names = [name for name in call_counts(self.study, self.actions) if re.search(pattern, name)]
        if not names:
            return False
        trace, rows = self.study.trace, self.study.recording.call[self.actions]
        matches = np.isin(labels(trace.calls), names)[column(trace.calls, "name")[rows]] & (rows >= 0)
        return bool(2 * self.weight[matches].sum() > self.weight.sum())

    def mostly_within(self, kind: Kind) -> str | None:
        """The name of known work of this kind, if the suspects in it take most of their time."""
        timing, actions = self.study.seen.timing, self.actions
        work = work_during(self.study.trace, self.program.thread[actions], timing.enter[actions], timing.leave[actions])
        codes = (code for code in codes_of(kind) if 2 * self.weight[work == code].sum() > self.weight.sum())
        return next((KNOWN_WORK[code].name for code in codes), None)

    def driver_has(self, major: int, minor: int) -> bool:
        """Whether the driver supports this version of CUDA. One that the trace does not name is taken to."""
        return (self.study.trace.cuda_version or (major, minor)) >= (major, minor)

    def in_framework(self, **texts: str) -> str:
        """The text for this framework, or else the one called `rest`, or none."""
        return texts.get(self.framework, texts.get("rest", ""))

    def snippet(self, *names: str, **values: object) -> str:
        """Those of these snippets that the framework has, after a line for each of their parameters."""
        known = snippets(self.framework)
        found = [known[name] for name in names if name in known]
        form = "const int {} = {};" if self.framework == "cuda" else "{} = {}"
        return "\n".join([*(form.format(*value) for value in values.items()), *found]) if found else ""
