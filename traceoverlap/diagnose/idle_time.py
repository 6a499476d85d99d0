"""A GPU's idle time by reason and place. What the fixes would remove goes to the findings, and to nothing else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from traceoverlap.core.arrays import number_groups
from traceoverlap.core.intervals import Intervals
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Array, Rows, column, labels
from traceoverlap.diagnose.attribution import apportion
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.measure.idle_pieces import AFTER_CALL, BEFORE_CALL, IN_CALL, STAGES, Pieces, idle_pieces
from traceoverlap.measure.idle_reasons import Reason, reasons
from traceoverlap.measure.lines import line_index
from traceoverlap.measure.lines.over_time import Stretches, line_changes, lines_of_stretches
from traceoverlap.measure.outcome import Outcome, Placed
from traceoverlap.measure.overlap import Spans, recorded_spans
from traceoverlap.measure.study import Study
from traceoverlap.result.types import PROFILER, Device, Finding, Idle, SourceLine
from traceoverlap.structure.ranges import range_edges, range_places

_MOST_PLACES = 5  # per reason
_LONGEST_NAME = 80
_LONGEST_TEXT = 50
_HAS_A_SPOT = (Reason.INPUT, Reason.HOST_WORK, Reason.READ_BACK, Reason.OTHER_GPU, Reason.UNEXPLAINED)
_HAS_A_LINE = (Reason.INPUT, Reason.HOST_WORK, Reason.READ_BACK)
_WITHOUT_SPOT = {
    Reason.LAUNCH_GAPS: "between launches",
    Reason.SET_UP: "before the work",
    Reason.TEAR_DOWN: "after the work",
}


class Remaining(NamedTuple):
    """The idle time of the possible run."""

    key: Array  # the recorded action and the stage of each piece, as one number
    length: Array


@dataclass(frozen=True, eq=False)
class Books:
    """One GPU's idle time in one stretch, before any finding has claimed its part. The arrays are per piece."""

    study: Study
    rows: tuple[Idle, ...]  # one for every reason and place
    row_of_piece: Rows
    pieces: Pieces
    reason: Array
    line: Array  # where the host was, as a code of the study's line index, or -1

    def time_ns(self, reason: Reason) -> int:
        return int(np.sum(self.pieces.length, where=self.reason == reason))


@dataclass(frozen=True, eq=False)
class IdleTime:
    """One GPU's idle time over a run. Its rows add up to the time that was measured."""

    rows: tuple[Idle, ...]
    books: tuple[tuple[Books, float], ...]  # of the stretches in which the GPU works, each with its weight

    def of(self, reason: Reason) -> list[Idle]:
        return [row for row in self.rows if row.reason == reason.id]

    def total_ns(self, reason: Reason) -> int:
        return sum(row.idle_ns for row in self.of(reason))

    def with_most(self, reason: Reason) -> Books:
        """The books of the stretch that stands for the most idle time with this reason."""
        return max(self.books, key=lambda one: one[1] * one[0].time_ns(reason))[0]

    def by_line(self, spans: Intervals | None = None) -> Counter[SourceLine]:
        """How long the GPU idled while the host was at each line, in all of the run or in some spans of it."""
        found = Counter[SourceLine]()
        for books, weight in self.books:
            origin, sources = books.study.trace.start_ns, line_index(books.study).sources
            start, end = books.pieces.start + origin, books.pieces.end + origin
            totals = np.bincount(books.line + 1, spans.within(start, end) if spans else end - start)[1:]
            found.update({sources[code]: round(weight * totals[code]) for code in np.flatnonzero(totals).tolist()})
        return found


def _keys(action: Rows, stage: Array) -> Array:
    return np.asarray((action + 1) * STAGES + stage)


def remaining_idle(outcome: Outcome, placed: Placed, here: Array) -> Remaining:
    """`here` marks the placed operations of one GPU."""
    program, origin = outcome.scenario.program, outcome.study.trace.start_ns
    ops = placed.start[here] - origin, placed.end[here] - origin, placed.action[here]
    pieces = idle_pieces(program, outcome.replay.timing, *ops, outcome.replay.length)
    return Remaining(_keys(pick(program.origin, pieces.action), pieces.stage), pieces.length)


def _recorded_pieces(study: Study, spans: Spans, device: int) -> Pieces:
    here, origin = spans.device == device, study.trace.start_ns
    ops = spans.start[here] - origin, spans.end[here] - origin, study.recording.action_of_op[here]
    pieces = idle_pieces(study.seen.program, study.seen.timing, *ops, study.wall_ns)
    edges = [range_edges(study.trace), *(study.work or ())]
    return pieces.split(np.unique(np.concatenate(edges)) - origin)


def _stretches(pieces: Pieces) -> Stretches:
    """Once an operation has been issued, the GPU no longer waits for the host, wherever that is."""
    action = np.where(pieces.stage == AFTER_CALL, -1, pieces.action)
    return Stretches(pieces.start, pieces.end, action, pieces.stage == IN_CALL)


def _cut_by_line(study: Study, pieces: Pieces, reason: Array) -> tuple[Pieces, Array, Array]:
    """The pieces cut so that each has one line, with the reason and the line of each."""
    if line_index(study).basis is None:
        return pieces, reason, np.full(len(reason), -1, np.int8)
    cut = pieces.split(line_changes(study, _stretches(pieces)))
    reason = reason[np.searchsorted(pieces.start, cut.start, "right") - 1]
    return cut, reason, lines_of_stretches(study, _stretches(cut))


def _removable(pieces: Pieces, remaining: Remaining) -> Array:
    """Per piece, how much of it the possible run does not have at the same action."""
    key = _keys(pieces.action, pieces.stage)
    recorded = np.bincount(key, pieces.length)
    left = np.bincount(remaining.key, remaining.length, len(recorded))
    return np.asarray(pieces.length * np.maximum(1 - left[key] / recorded[key], 0))


def _call_names(study: Study) -> tuple[Array, list[str]]:
    """Per action a code, or -1, for its call's name in a place: ``cudaMemcpy`` or ``cudaMemcpy (train.py:7)``."""
    name, index = pick(column(study.trace.calls, "name"), study.recording.call), line_index(study)
    texts = [printable(text, _LONGEST_NAME) for text in labels(study.trace.calls)]
    if index.whereabouts:
        return name, texts
    located = (name >= 0) & (index.line >= 0)
    pairs, code = np.unique(np.stack([name, index.line], axis=1)[located], axis=0, return_inverse=True)
    name[located] = len(texts) + code.ravel()
    return name, texts + [f"{texts[call]} ({index.sources[line].name})" for call, line in pairs.tolist()]


def _neighbouring_calls(study: Study, pieces: Pieces, reason: Array, name: Array) -> tuple[Array, Array]:
    """Per piece, codes for the call before it and for its own; -1 where there is none, or where it does not matter."""
    program = study.seen.program
    action = np.where(np.isin(reason, _HAS_A_SPOT), pieces.action, -1)
    action = np.where(reason == Reason.HELD_STREAM, pick(study.seen.blockers.gpu, pieces.action), action)
    before = np.maximum(previous(program.thread), program.follows)
    return pick(name, pick(before, np.where(pieces.stage == BEFORE_CALL, action, -1))), pick(name, action)


def _spot(reason: Reason, stage: int, earlier: str | None, own: str | None) -> str:
    if reason in _WITHOUT_SPOT:
        return _WITHOUT_SPOT[reason]
    if stage == BEFORE_CALL and earlier:
        return f"between {earlier} and {own}" if own else f"after {earlier}"
    if own:
        return f"{'before' if stage == BEFORE_CALL else 'in' if stage == IN_CALL else 'after'} {own}"
    return "after its last operation" if reason == Reason.OTHER_GPU else "at no recorded call"


def _place(nvtx: str | None, line: SourceLine | None, spot: str, at: str = "at") -> str:
    """A line says more than the calls around it."""
    if line and line.name != nvtx:
        spot = f"{at} {line.name}" + (f" ({printable(line.text, _LONGEST_TEXT)})" if line.text else "")
    is_in_the_spot = bool(line and nvtx and line.name.endswith(f" > {nvtx}"))
    return f"in '{printable(nvtx, _LONGEST_NAME)}', {spot}" if nvtx and not is_in_the_spot else spot


def _group(study: Study, device: int, pieces: Pieces, reason: Array, line: Array) -> tuple[list[Idle], Array]:
    """A row for each reason and place, and the row of each piece."""
    trace, index = study.trace, line_index(study)
    thread = pick(study.seen.program.thread, pieces.action, trace.threads.num_rows)
    nvtx, range_names = range_places(trace, pieces.start + trace.start_ns, thread)
    nvtx[(reason == Reason.SET_UP) | (reason == Reason.TEAR_DOWN)] = -1
    call, call_names = _call_names(study)
    earlier, own = _neighbouring_calls(study, pieces, reason, call)
    # Launch gaps are spread over the whole step, and outside the user's ranges an operator is the range already.
    code_of_range = {name: code for code, name in enumerate(range_names)}
    as_a_range = np.array([code_of_range.get(name, -2) for name in index.sources.names], np.int32)
    line = np.where(np.isin(reason, _HAS_A_LINE) & (pick(as_a_range, line, -2) != nvtx), line, -1)
    earlier[line >= 0] = own[line >= 0] = -1
    stage = np.where(own >= 0, pieces.stage, BEFORE_CALL)
    names: list[str | None] = [*call_names, None]
    shape = len(Reason), STAGES, len(range_names) + 1, len(names), len(names), len(index.sources.names) + 1
    key = np.ravel_multi_index((reason, stage, nvtx, earlier, own, line), shape, mode="wrap")
    row, first = number_groups(key)
    totals, counts = np.bincount(row, pieces.length).astype(np.int64), np.bincount(row)
    rows = []
    for one, idle_ns, count in zip(first, totals.tolist(), counts.tolist(), strict=True):
        why, name = Reason(reason[one]), range_names[nvtx[one]] if nvtx[one] >= 0 else None
        source = index.sources.get(int(line[one]))
        place = _place(name, source, _spot(why, stage[one], names[earlier[one]], names[own[one]]))
        rows.append(Idle(device, why.id, place, idle_ns, count, name, line=source))
    return rows, row


def _finding_row(device: int, finding: Finding, idle_ns: int) -> Idle:
    mostly_in_one_range = bool(finding.by_range) and finding.by_range[0].lost_ns >= finding.lost_ns / 2
    nvtx = finding.by_range[0].name if mostly_in_one_range else None
    call = next((name for name in finding.evidence[0].calls if name != "unrecorded"), "an unrecorded call")
    line = finding.by_line[0].line if finding.by_line else None
    spot = "in and between the calls" if finding.cause == PROFILER else f"around {printable(call, _LONGEST_NAME)}"
    place = _place(nvtx, line, spot, "caused at")
    return Idle(device, "finding", place, idle_ns, finding.evidence[0].count, nvtx, finding.cause, line)


def _largest_places(rows: list[Idle]) -> tuple[Idle, ...]:
    """Each reason keeps its largest places, and has the others in one row."""
    kept, rest, seen = [], dict[str, Idle](), Counter[str]()
    for row in sorted((row for row in rows if row.idle_ns), key=lambda row: -row.idle_ns):
        seen[row.reason] += 1
        if seen[row.reason] <= _MOST_PLACES or row.cause:
            kept.append(row)
        else:
            so_far = rest.get(row.reason, Idle(row.device, row.reason, "elsewhere", 0, 0))
            rest[row.reason] = replace(so_far, idle_ns=so_far.idle_ns + row.idle_ns, count=so_far.count + row.count)
    return (*kept, *rest.values())


def books_of(study: Study, device: int) -> Books:
    """They are kept with the stretch, which the whole run and its steady part share."""
    if (Books, device) not in study.kept:
        study.kept[Books, device] = _open_books(study, device)
    books: Books = study.kept[Books, device]
    return books


def _open_books(study: Study, device: int) -> Books:
    pieces = _recorded_pieces(study, recorded_spans(study.trace), device)
    pieces, reason, line = _cut_by_line(study, pieces, reasons(study, pieces))
    rows, row_of_piece = _group(study, device, pieces, reason, line) if len(reason) else ([], reason)
    return Books(study, tuple(rows), row_of_piece, pieces, reason, line)


def closed_rows(books: Books, remaining: Remaining, findings: Sequence[Finding], lost: Mapping[str, int]) -> list[Idle]:
    """Book the idle time that the possible run does not have to the findings. `lost` is theirs in this stretch."""
    study, rows, pieces = books.study, list(books.rows), books.pieces
    if not (findings and rows):
        return rows
    claimable = books.reason != Reason.UNEXPLAINED
    top = next((finding.cause for finding in findings if finding.cause != PROFILER), None)
    if top and CAUSES[top].last_resort:  # it may hide a slow loader too, which is much simpler to mend
        claimable &= books.reason != Reason.INPUT
    removable = np.floor(np.bincount(books.row_of_piece, _removable(pieces, remaining) * claimable))
    gone_ns = int(pieces.length.sum() - remaining.length.sum()) - max(study.wall_ns - study.replay_ns, 0)
    claimed_ns = min(gone_ns, sum(lost.values()), int(removable.sum()))
    if claimed_ns <= 0:
        return rows
    taken = np.floor(removable * (claimed_ns / removable.sum())).astype(np.int64).tolist()
    rows = [replace(row, idle_ns=row.idle_ns - ns) for row, ns in zip(rows, taken, strict=True)]
    shares = apportion(lost, sum(taken))
    return rows + [_finding_row(rows[0].device, finding, shares[finding.cause]) for finding in findings]


def added_up(stretches: Iterable[tuple[Sequence[Idle], float]], device: Device) -> tuple[Idle, ...]:
    """The rows of some stretches, each by its weight, in whole nanoseconds that add up to the GPU's idle time."""
    times, counts = defaultdict[Idle, float](float), defaultdict[Idle, float](float)
    for rows, weight in stretches:
        for row in rows:
            key = replace(row, idle_ns=0, count=row.count if row.cause else 0)  # a finding's count is the run's already
            times[key] += weight * row.idle_ns
            counts[key] += weight * row.count
    if not sum(times.values()):
        times[Idle(device.id, Reason.UNEXPLAINED.id, "outside the stretches that were replayed", 0, 1)] = 1
    exact = apportion(times, device.idle_ns)
    return _largest_places(
        [replace(key, idle_ns=ns, count=key.count or round(counts[key])) for key, ns in exact.items()]
    )
