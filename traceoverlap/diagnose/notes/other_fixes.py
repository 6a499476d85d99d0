"""`whatif` predicts a gain of over 5% for a fix that no finding and no other note names. Either the findings' own fixes
gain the same in a simpler way, or the fix needs something of the program that the trace gives reason to doubt. In both
cases it is not counted in the possible time. The steps of a training loop are never offered to run side by side.

**What to do:** if you know that the condition holds, run `whatif --fix` with that fix for its prediction and all that
it assumes.

**Take care:** if the condition does not hold, the fix changes the program's results.
"""

from typing import NamedTuple

from traceoverlap.diagnose.chunking import shape_of
from traceoverlap.diagnose.notes.clues import WORTH_A_MENTION, Clues
from traceoverlap.replay.fixes.by_name import CATALOGUE, Fix
from traceoverlap.replay.fixes.streams import DEFAULT_STREAMS
from traceoverlap.result.types import Note

_RECIPES = ("compile", "fused-optimizer")  # the table of recipes lists them
_CHUNK_COUNTS = (4, 16)
_MOST_NEW_ACTIONS = 100_000
_CONDITIONS = {
    "input": "the input can be made ahead",
    "resident": "each download is only the next upload",
    "async": "the host needs no result at once",
    "no-sync": "the host needs no result at once",
    "buffers": "the event waits only guard buffers",
    "streams": "no step needs another's result",
    "chunk": "each part of the result needs only its own part of the data",
    "copy-stream": "no upload needs the kernels before it",
    "graph": "the launches can be captured",
}


class _Gain(NamedTuple):
    fix: Fix
    alone_ns: int
    further_ns: int  # after the findings' fixes


def _candidates(clues: Clues) -> list[Fix]:
    """Every change to the program that nothing names yet. Other hardware and faster code always gain."""
    fixes = [Fix(name) for name, entry in CATALOGUE.items() if entry.optional and name not in _RECIPES]
    fixes.append(Fix("buffers", DEFAULT_STREAMS))
    shapes = [shape for one in clues.run.stretches if (shape := shape_of(one.study.replayer.base))]
    if any(shape.simple for shape in shapes):  # batches, requests and the steps of a solver are no chunks
        width = max(shape.actions_per_count for shape in shapes)
        fixes += [Fix("chunk", count) for count in _CHUNK_COUNTS if count * width <= _MOST_NEW_ACTIONS]
    named = {fix.name for fix in clues.fixes} | {note.fix.partition("=")[0] for note in clues.earlier if note.fix}
    if (makeup := clues.run.main.replayer.base.makeup) and makeup.trains:
        named |= {"streams", "chunk"}  # each step needs the weights of the one before
    # A finding may remove only some of the waits, and then the others are still a fix of their own.
    if Fix("no-sync") not in clues.fixes and not any(note.fix == "no-sync" for note in clues.earlier):
        named.discard("no-sync")
    return [fix for fix in fixes if fix.name not in named]


def _gain(clues: Clues, fix: Fix) -> _Gain:
    run, others = clues.run, [other for other in clues.fixes if other.name != fix.name]
    widens_a_finding = len(others) < len(clues.fixes)
    alone_ns = 0 if widens_a_finding else run.length(()) - run.length([fix])
    return _Gain(fix, alone_ns, clues.possible_ns - run.length([*others, fix]))


def _best_of_each(gains: list[_Gain]) -> list[_Gain]:
    """One for each fix's name, the largest first."""
    best: dict[str, _Gain] = {}
    for gain in sorted(gains, key=lambda gain: -max(gain.alone_ns, gain.further_ns)):
        best.setdefault(gain.fix.name, gain)
    return list(best.values())


def find(clues: Clues) -> Note | None:
    whole_ns = max(clues.run.length(()), 1)
    least_ns = WORTH_A_MENTION * whole_ns
    gains = [_gain(clues, fix) for fix in _candidates(clues)]
    further = _best_of_each([gain for gain in gains if gain.further_ns > least_ns])
    adding = {gain.fix.name for gain in further}
    needless = _best_of_each([gain for gain in gains if gain.alone_ns > least_ns and gain.fix.name not in adding])
    sentences = []
    for gain in further:
        more = " more" if clues.fixes else ""
        condition = f", but only if {_CONDITIONS[gain.fix.name]}" if gain.fix.name in _CONDITIONS else ""
        sentences.append(f"{gain.fix} would gain {gain.further_ns / whole_ns:.0%}{more}{condition}.")
    if sentences:
        sentences[0] = f"Not counted: {sentences[0]}"
    if needless:
        listed = ", ".join(f"{gain.fix} ({gain.alone_ns / whole_ns:.0%})" for gain in needless)
        sentences.append(f"If the data allows, these gain alone but add little to the above: {listed}.")
    figures = {f"{gain.fix}_gain_ns": gain.alone_ns for gain in needless}
    figures |= {f"{gain.fix}_further_gain_ns": gain.further_ns for gain in further}
    return Note("other-fixes", " ".join(sentences), figures) if sentences else None
