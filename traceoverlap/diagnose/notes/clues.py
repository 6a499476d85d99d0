"""What a note is looked for in."""

from dataclasses import dataclass, replace

import numpy as np

from traceoverlap.core.units import format_time
from traceoverlap.diagnose.idle_time import IdleTime
from traceoverlap.measure.describe import call_name, instance
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.lines.over_time import main_line
from traceoverlap.measure.run import Run
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Instance, Note

NOTICEABLE = 0.1  # of the window
WORTH_A_MENTION = 0.05  # of the window, for a gain


@dataclass(frozen=True)
class Clues:
    """Amounts count over the `run`. An instance, and whatever hangs on the order of actions, comes from one stretch."""

    run: Run
    idle: IdleTime  # of the GPU with the most kernel time
    fixes: tuple[Fix, ...]  # those of the findings
    possible_ns: int
    limit: str  # of the possible run
    gpu: int  # the id of the GPU with the most kernel time
    worth_fixing: bool  # the findings are
    earlier: tuple[Note, ...] = ()  # the notes that were found before this one
    noted_reasons: frozenset[str] = frozenset()  # for idle time, which those are about

    def amount(self, time_ns: int) -> str:
        """Such as ``12.0 ms a step (31%)``."""
        return f"{self.length(time_ns)} ({time_ns / self.run.own_wall_ns:.0%})"

    def length(self, window_ns: int) -> str:
        """A length of the window, as the verdict would give it."""
        return format_time(self.run.per_step(window_ns)) + (" a step" if self.run.step_count else "")

    def places(self, reason: Reason) -> str:
        """Where most of the idle time with this reason lies."""
        first, total_ns = self.idle.of(reason)[0], self.idle.total_ns(reason)
        share = first.idle_ns / total_ns
        return first.place if share > 0.95 else f"{share:.0%} of it {first.place}"

    def longest(self, reason: Reason) -> Instance | None:
        """The call that ended the longest idle time with this reason, from the start of that time."""
        books = self.idle.with_most(reason)
        pieces, study = books.pieces, books.study
        mine = np.flatnonzero((books.reason == reason) & (pieces.action >= 0))
        if not len(mine):
            return None
        totals = np.bincount(pieces.action[mine], pieces.length[mine])
        action = int(totals.argmax())
        found = instance(study, action, int(totals[action]), -1)
        its_own = mine[pieces.action[mine] == action]
        start_ns = study.trace.start_ns + int(pieces.start[its_own].min())
        line = line_index(study).sources.get(main_line(books.line[its_own], pieces.length[its_own]))
        what = (
            call_name(study, action) if start_ns >= found.start_ns else f"the pause before {call_name(study, action)}"
        )
        return replace(found, call=what, start_ns=min(start_ns, found.start_ns), line=line)
