"""What a note means for the verdict and the reports. A note's module says so in its `ROLE`; most need none."""

from typing import NamedTuple


class Role(NamedTuple):
    risk: str = ""  # it warns of wrong results: what the verdict adds, wherever in the run the note arises
    idle_reason: str = ""  # it is about this reason for idle time, and has that time in `figures["idle_ns"]`
    in_a_pause: bool = False  # the time passes between calls, where only stack frames can say what ran
    cost: str = "idle_ns"  # the figure by which it competes with the findings for the verdict
    stands_alone: bool = False  # if it has that cost, the notes after it would mislead, and are not looked for
    headline: str = ""  # the verdict if it leads, with its figures filled in; for a note that is not about idle time
    unsettles: bool = False  # a run that has it is not called healthy
    is_a_step: bool = False  # its fix has a place in the plan, or among the ideas
    question: str = ""  # that fix is always an idea, and this decides it
    # The next two say, each in its own way, when `figures["predicted_ns"]` would come true.
    remedy: str = ""  # it follows the idle time in the verdict
    needless_if: str = ""  # there is nothing to fix on this condition, and that gain otherwise
