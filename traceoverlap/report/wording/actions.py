"""What follows the verdict at once, so that the first screen is enough to act on: the plan, the ideas, and the places
at which the host's own work keeps the GPU waiting."""

from collections.abc import Iterator, Sequence

from traceoverlap.report.document import Code, Line, Section, Table
from traceoverlap.report.wording.source_lines import quoted
from traceoverlap.report.wording.times import amount, each, per_step_range
from traceoverlap.result.types import Idea, Note, PlanStep, Result, Stall
from traceoverlap.whole_run.verdict import is_sound

_COST = " Cost: "
_LONGEST_QUOTE = 60
_WORTH_A_STEP = 0.05  # of the window, where no finding is worth fixing


def what_to_do(advice: str) -> str:
    return advice.partition(_COST)[0]


def cost_of(advice: str) -> str:
    """As a sentence, or empty."""
    cost = advice.partition(_COST)[2]
    return cost[:1].upper() + cost[1:]


def _where(result: Result, change: PlanStep) -> str:
    if not change.line:
        return ""
    shares = [share for finding in result.findings if finding.cause == change.cause for share in finding.by_line]
    return f"{'near' if shares and shares[0].approximate else 'at'} {quoted(change.line, _LONGEST_QUOTE)}"


def _remarks(change: PlanStep, before: PlanStep | None) -> list[str]:
    """The question, unless the row before has asked it, and what to do."""
    action = what_to_do(change.advice)
    if before and before.number == change.number:
        action += f" It gains only together with {before.fix}."
    if not isinstance(change, Idea):
        return [action]
    was_asked = isinstance(before, Idea) and before.question == change.question
    return ["", action] if was_asked else [change.question, f"If yes: {action}"]


def _table(result: Result, title: str, changes: Sequence[PlanStep], minor: bool) -> Table | None:
    rows = [
        [
            "+" if before and before.number == change.number else f"{change.number}.",
            change.fix,
            each(result, change.predicted_ns),
            per_step_range(result, change.predicted_range_ns),
            change.confidence,
            _where(result, change),
            *_remarks(change, before),
        ]
        for before, change in zip([None, *changes], changes, strict=False)
    ]
    if not rows:
        return None
    headers = [title, "fix", ">then, a step" if result.step_count else ">then", "range", "confidence"]
    headers += [""] * (len(rows[0]) - len(headers))
    return Table(headers, rows, [change.cause for change in changes], minor)


def _matters(result: Result, changes: Sequence[PlanStep], before_ns: int) -> bool:
    gain_ns = before_ns - changes[-1].predicted_ns if changes else 0
    return result.worth_fixing or (not is_sound(result) and gain_ns >= _WORTH_A_STEP * result.wall_ns)


def _ideas_matter(result: Result) -> bool:
    is_from_a_note = any(idea.cause == note.id for idea in result.ideas for note in result.notes)
    return bool(result.ideas) and (is_from_a_note or _matters(result, result.ideas, result.planned_ns))


def plan_table(result: Result) -> Table | None:
    """It is shown with the ideas, whose numbers and times go on from it."""
    is_shown = _matters(result, result.plan, result.replay_ns) or _ideas_matter(result)
    return _table(result, "Plan", result.plan, minor=not is_shown)


def ideas_table(result: Result) -> Table | None:
    return _table(result, "Ideas", result.ideas, minor=not _ideas_matter(result))


def is_in_the_actions(cause: str, result: Result) -> bool:
    """Whether the first screen has the advice for a cause or a note."""
    return any(cause in table.keys for table in (plan_table(result), ideas_table(result)) if table and not table.minor)


def _first_place(result: Result, stall: Stall) -> str:
    """Its figures are not repeated if the verdict has them."""
    if stall.text in result.verdict:
        return f"The GPU waits for {stall.work}{f' at {stall.line.name}' if stall.line else ''}."
    return stall.text


def _further_place(result: Result, stall: Stall, first: Stall) -> str:
    is_alike = (stall.kind, stall.work) == (first.kind, first.work)
    return (
        f"So too at {stall.line.name}, for {amount(result, stall.idle_ns)}." if is_alike and stall.line else stall.text
    )


def stall_lines(result: Result, note: Note) -> Iterator[Line]:
    """Places with the same advice share a line. The first can be zoomed to."""
    for number, advice in enumerate(dict.fromkeys(stall.advice for stall in note.stalls)):
        first, *others = (stall for stall in note.stalls if stall.advice == advice)
        places = [_first_place(result, first), *(_further_place(result, stall, first) for stall in others)]
        yield Line("Host", " ".join([*places, what_to_do(advice)]), key=None if number else note.id)


def stall_recipes(note: Note) -> Iterator[Section]:
    """Each recipe once, for the costliest place that it fits."""
    for snippet in dict.fromkeys(stall.snippet for stall in note.stalls if stall.snippet):
        stall = next(stall for stall in note.stalls if stall.snippet == snippet)
        costs = [Line("Cost", cost)] if (cost := cost_of(stall.advice)) else []
        where = f" at {stall.line.name}" if stall.line else ""
        yield Section(f"A recipe for {stall.work or 'the work of the host'}{where}", [*costs, Code(snippet)])
