"""The host reads a small result back and waits for it before it launches the next kernel, as a solver does to test for
convergence. That is taken to be a decision which the host needs, so no fix in `possible` removes it. But the GPU stands
idle from each read-back until the next launch.

**What to do:** read the value less often, test the previous iteration's value while this one runs, or decide on the
GPU. If the host does not need it at once, `whatif --fix no-sync` predicts the run without the waits.
"""

import numpy as np

from traceoverlap.core.units import counted
from traceoverlap.diagnose.captures import at, inner_waits, main_lines
from traceoverlap.diagnose.notes.clues import NOTICEABLE, Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.diagnose.questions import VALUE_CAN_WAIT
from traceoverlap.graph.program import DOWN
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Note

_ADVICE = "Read the value less often or one iteration late, or decide on the GPU."
ROLE = Role(
    idle_reason="read-back",
    needless_if="the host needs each value that it reads back",
    is_a_step=True,
    question=VALUE_CAN_WAIT,
)


def _decisive_reads(study: Study) -> int:
    program, decisions = study.seen.program, study.flow.decisions
    return int(np.count_nonzero(decisions & (program.lane == DOWN))) if (decisions & program.blocks).any() else 0


def find(clues: Clues) -> Note | None:
    run, idle_ns = clues.run, clues.idle.total_ns(Reason.READ_BACK)
    if (count := run.total(_decisive_reads)) < 3:
        return None
    # What the waits cost beyond the findings' own fixes.
    predicted_ns = run.length([*(fix for fix in clues.fixes if fix.name != "no-sync"), Fix("no-sync")])
    costs_much = max(idle_ns, clues.possible_ns - predicted_ns) >= NOTICEABLE * run.own_wall_ns
    forbids_a_capture = Fix("graph") in clues.fixes and len(inner_waits(run.main)) > 0
    if not (costs_much or forbids_a_capture):
        return None
    where = at(main_lines(run.main, np.flatnonzero(run.main.flow.decisions & run.main.seen.program.blocks)))
    changes = "the plan and no-sync" if clues.fixes else "no-sync"
    text = (
        f"Around {counted(count, 'small read-back')}{where} the GPU stood idle for {clues.amount(idle_ns)}. "
        "They look like decisions that the host needs, so no gain is counted. If it does not need them at once, "
        f"{changes} would give {clues.length(predicted_ns)}."
    )
    if forbids_a_capture:
        text += " They also keep the step from being captured as one graph."
    figures = {"count": count, "idle_ns": idle_ns, "predicted_ns": predicted_ns}
    return Note("read-backs", text, figures, clues.longest(Reason.READ_BACK), _ADVICE, "no-sync")
