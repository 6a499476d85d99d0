"""What a report adds for a run that launches bound."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from traceoverlap.report.document import Block, Code, Line, Section, Table
from traceoverlap.report.wording.actions import cost_of, is_in_the_actions, what_to_do
from traceoverlap.report.wording.times import each, per_step_range
from traceoverlap.result.types import HostPart, Launches, Recipe, Result

_MATTERS = 0.1  # of the window
_NO_GAIN = 0.01
_SLIGHT = 0.02  # of the host's time


def _part(part: HostPart, total_ns: int) -> str:
    share = f"{part.time_ns / total_ns:.0%}"
    if part.name == "other":
        return f"{part.line.name if part.line else 'the rest'} {share}"
    return f"{part.name} {share} ({part.line.name})" if part.line else f"{part.name} {share}"


def _host_time(result: Result, launches: Launches) -> Iterator[Line]:
    total_ns = sum(part.time_ns for part in launches.host_time)
    parts = [part for part in launches.host_time if part.time_ns > _SLIGHT * total_ns]
    parts.sort(key=lambda part: part.name == "other" and not part.line)
    if len(parts) > 1:
        time = f"{each(result, total_ns)} a step" if result.step_count else each(result, total_ns)
        yield Line("Calls", f"The host needs {time}: {', '.join(_part(part, total_ns) for part in parts)}.")


def _table(result: Result, recipes: Sequence[Recipe], advised: set[str], minor: bool) -> Table:
    rows = [
        [
            recipe.fix,
            each(result, recipe.predicted_ns),
            per_step_range(result, recipe.predicted_range_ns),
            "As above." if recipe.fix in advised else what_to_do(recipe.advice),
        ]
        for recipe in recipes
    ]
    return Table(["Recipe", ">alone, a step" if result.step_count else ">alone", "range", ""], rows, minor=minor)


def _in_full(recipe: Recipe) -> Section:
    code = [Code(recipe.snippet)] if recipe.snippet else []
    return Section(f"The recipe {recipe.fix}", [Line("Cost", cost_of(recipe.advice)), *code], minor=True)


def launch_blocks(result: Result) -> Iterator[Block]:
    """`result` has the program's own times. What a finding has said already is not repeated."""
    launches = result.launches
    if launches is None:
        return
    advised = {one.fix for one in result.findings if result.worth_fixing or is_in_the_actions(one.cause, result)}
    said = " ".join(finding.advice for finding in result.findings if finding.fix in advised)
    best_ns = min((recipe.predicted_ns for recipe in launches.recipes), default=result.replay_ns)
    minor = result.replay_ns - best_ns < _MATTERS * result.wall_ns
    lines = [*_host_time(result, launches)]
    lines += [Line("Capture", obstacle.text) for obstacle in launches.obstacles if obstacle.text not in said]
    if launches.has_loader and result.step_count:
        text = (
            f"The best recipe needs a batch every {each(result, best_ns)}, and the trace shows only that the loader "
            "keeps up with the present pace. Time it alone: no step will be faster than that."
        )
        lines.append(Line("Loader", text))
    yield from (replace(line, minor=minor) for line in lines)
    gaining = [one for one in launches.recipes if one.predicted_ns < (1 - _NO_GAIN) * result.replay_ns]
    if others := [recipe for recipe in gaining if recipe.fix not in advised]:
        yield _table(result, gaining, advised, minor)
        yield from map(_in_full, others)
