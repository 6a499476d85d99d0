"""Comparing what several runs of each side printed, value by value."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from traceoverlap.core.text import printable
from traceoverlap.experiment.outcome import Difference
from traceoverlap.experiment.probe.fast_time import TIMES_AS_FAST
from traceoverlap.experiment.results.lines import Key, Line, Value
from traceoverlap.experiment.results.tally import NOISE_FACTOR, Tally

_FEW_DIGITS = 3  # a timing with so few can repeat exactly, and a random value too
_SCALED = TIMES_AS_FAST / 10
_HASH = re.compile(r"\b[\da-f]{8,}\b", re.IGNORECASE)

Lines = dict[Key, Line]


@dataclass(frozen=True)
class Texts:
    """One text, such as the output, as each run left it."""

    name: str
    before: Sequence[Lines]
    after: Sequence[Lines]
    fast: Lines | None = None  # from a run of BEFORE whose clocks ran fast
    is_partial: bool = False  # the runs were ended early

    def where(self, line: Line) -> str:
        return f"line {line.number} of {self.name} ({_quoted(line)})"


def _quoted(line: Line) -> str:
    return f"'{printable(line.text, 100)}'"


def compare_texts(texts: Texts, tally: Tally) -> int:
    """Return how many values agree. Lines are matched by their wording, so an added one does not shift the rest."""
    everywhere, agreed = [*texts.before, *texts.after], 0
    for key, line in texts.before[0].items():
        if all(key in lines for lines in everywhere):
            agreed += len(_HASH.findall(key[0]))
            agreed += sum(_compare_value(texts, key, index, tally) for index in range(len(line.values)))
    _compare_wording(texts, tally)
    return agreed


def _compare_wording(texts: Texts, tally: Tally) -> None:
    before, after = texts.before[0], texts.after[0]
    if unsteady := _first_unsteady(texts.before):
        tally.varies(f"The unchanged program does not print the same each time, as at {texts.where(unsteady)}.")
    elif unsteady := _first_unsteady(texts.after):
        tally.doubt("unsteady", f"AFTER does not print the same each time, as at {texts.where(unsteady)}.")
    missing, extra = _only_in(texts.before, texts.after), _only_in(texts.after, texts.before)
    results = [line for line in missing if not line.values or not all(value.looks_timed for value in line.values)]
    if results and not texts.is_partial:
        instead = next((line for line in extra if line.number >= results[0].number), None)
        found = _quoted(instead) if instead else "no such line"
        where = f"line {results[0].number} of {texts.name}"
        tally.differs(Difference(where, _quoted(results[0]), found), could_be_chance=not extra)
    elif missing:
        tally.doubt("missing", f"AFTER does not print {texts.where(missing[0])}.")
    elif extra:
        tally.doubt("extra", f"Only AFTER prints {texts.where(extra[0])}.")
    elif list(before) != list(after) and before.keys() == after.keys():
        tally.doubt("order", f"The lines of {texts.name} are the same, but come in another order.")


def _first_unsteady(runs: Sequence[Lines]) -> Line | None:
    return next((line for lines in runs for key, line in lines.items() if not all(key in one for one in runs)), None)


def _only_in(ours: Sequence[Lines], theirs: Sequence[Lines]) -> list[Line]:
    """The lines that all of our runs print, and none of theirs."""
    steady = ((key, line) for key, line in ours[0].items() if all(key in lines for lines in ours))
    return [line for key, line in steady if not any(key in lines for lines in theirs)]


def _follows_the_clock(texts: Texts, key: Key, index: int, before: Sequence[Value]) -> bool:
    if not texts.fast or key not in texts.fast:
        return False
    fast, sizes = abs(texts.fast[key].values[index].number), [abs(value.number) for value in before]
    return math.isfinite(fast) and (fast > _SCALED * max(sizes) or fast < min(sizes) / _SCALED)


def _compare_value(texts: Texts, key: Key, index: int, tally: Tally) -> bool:
    """Return whether the value is a result on which both sides agree."""
    before, after = ([lines[key].values[index] for lines in side] for side in (texts.before, texts.after))
    first, is_steady = before[0], len({value.text for value in before}) == 1
    if _follows_the_clock(texts, key, index, before) or (first.looks_timed and not is_steady):
        tally.timings += 1
        return False
    if all(value.text == first.text for value in (*before, *after)) and not math.isnan(first.number):
        return not first.looks_timed
    where = texts.where(texts.before[0][key])
    if first.looks_timed and (first.digits <= _FEW_DIGITS or len({value.text for value in after}) > 1):
        _judge_coarse_timing(texts, where, before, after, tally)
    elif not all(math.isfinite(value.number) for value in (*before, *after)):
        _judge_not_finite(where, before, after, tally)
    else:
        return _judge_number(where, before, after, tally)
    return False


def _judge_coarse_timing(texts: Texts, where: str, before: list[Value], after: list[Value], tally: Tally) -> None:
    """It reads like a timing, but BEFORE repeats it. If fast clocks left it alone, it may be a simulated time."""
    if texts.fast is None:
        tally.timings += 1
        tally.guessed_a_timing = True
    else:
        tally.doubt("timing", f"At {where}, {before[0].text} became {after[0].text}, which may not be a timing.")


def _judge_not_finite(where: str, before: list[Value], after: list[Value], tally: Tally) -> None:
    ours, theirs = (
        {"finite" if math.isfinite(one.number) else str(one.number) for one in side} for side in (before, after)
    )
    if ours.isdisjoint(theirs):
        tally.differs(Difference(where, before[0].text, after[0].text), could_be_chance=False)
    else:
        tally.doubt("nan", f"A value at {where} is NaN or infinite in some runs, which proves nothing.")


def _judge_number(where: str, before: list[Value], after: list[Value], tally: Tally) -> bool:
    low, high = min(value.number for value in before), max(value.number for value in before)
    spread, size = high - low, max(abs(low), abs(high))
    is_integer = all(isinstance(value.number, int) for value in (*before, *after))
    if spread and (is_integer or spread > tally.most_noise * size):
        tally.varies(f"The unchanged program prints from {low} to {high} at {where}; AFTER prints {after[0].text}.")
        return False
    allowed = 0 if is_integer else NOISE_FACTOR * spread + tally.tolerance * size
    tally.noisy(spread / size if spread else 0, where)
    outside = [value for value in after if not low - allowed <= value.number <= high + allowed]
    if len(outside) == len(after):
        old, new = before[0], after[0]
        relative = None if is_integer else abs(new.number - old.number) / max(abs(new.number), abs(old.number))
        tally.differs(Difference(where, old.text, new.text, relative), could_be_chance=old.digits <= _FEW_DIGITS)
    elif outside:
        tally.doubt("sometimes", f"At {where}, {before[0].text} became {outside[0].text} in some runs of AFTER.")
    return not outside
