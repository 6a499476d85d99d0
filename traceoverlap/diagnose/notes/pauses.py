"""The places at which the host's pauses keep the GPU idle, each with what the trace shows of the work there."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from traceoverlap.core.host_work import KNOWN_WORK, UNKNOWN, known_spans, work_during
from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array
from traceoverlap.diagnose.idle_time import Books
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.graph.infer.blocking_calls import module_loads
from traceoverlap.graph.program import LOADING
from traceoverlap.graph.results import bytes_just_downloaded
from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Idle

# What the order of calls says of a pause whose work has no known name. The codes follow those of the known work.
_ENDS_IN_LOADING, _AFTER_RESULTS = len(KNOWN_WORK), len(KNOWN_WORK) + 1
_UNNAMED = {UNKNOWN: "unknown", _ENDS_IN_LOADING: "compile", _AFTER_RESULTS: "results"}
_RESULT_BYTES = 1 << 16  # the host is through a smaller download at once
_MOST_PLACES = 3
_SLIGHT = 0.05  # of the window; after the first, a place that costs less goes unmentioned
_COUNTS = 0.2  # of the longest pause at a place; a shorter one is not counted as one of them


class Place(NamedTuple):
    row: Idle
    kind: str  # that of some known work, `results` just after a large download, or `unknown`
    name: str | None  # of known work
    took_ns: int  # for known work, all of its time, with the copies in it; otherwise the idle time
    pauses: int  # the long ones
    shortest_ns: int  # of those


def _work_of_pieces(books: Books, rows: Array) -> Array:
    study, pieces, program = books.study, books.pieces, books.study.seen.program
    action = pieces.action[rows]
    known = work_during(study.trace, pick(program.thread, action), pieces.start[rows], pieces.end[rows])
    loads = pick(program.has(LOADING) | module_loads(study.recording), action, False)
    after_results = pick(bytes_just_downloaded(program), action, 0) >= _RESULT_BYTES
    return np.select([known != UNKNOWN, loads, after_results], [known, _ENDS_IN_LOADING, _AFTER_RESULTS], UNKNOWN)


def _time_in(study: Study, code: int) -> int:
    """That of the thread which is longest at this work."""
    start, end = np.array([study.trace.start_ns]), np.array([study.trace.end_ns])
    times = (int(spans.within(start, end)[0]) for (work, _), spans in known_spans(study.trace).items() if work == code)
    return max(times, default=0)


def places_of(clues: Clues, reason: Reason) -> list[Place]:
    """The costliest first."""
    largest = sorted(clues.idle.of(reason), key=lambda row: -row.idle_ns)[:_MOST_PLACES]
    rows = [largest[0], *(row for row in largest[1:] if row.idle_ns >= _SLIGHT * clues.run.wall_ns)]
    work_ns = defaultdict[str, Counter[int]](Counter)
    counts, lengths = defaultdict[str, float](float), defaultdict[str, list[int]](list)
    for books, weight in clues.idle.books:
        for place in {row.place for row in rows}:
            numbers = [number for number, row in enumerate(books.rows) if (row.reason, row.place) == (reason.id, place)]
            if len(mine := np.flatnonzero(np.isin(books.row_of_piece, numbers))):
                work, length = _work_of_pieces(books, mine), books.pieces.length[mine]
                work_ns[place].update(
                    {int(code): round(weight * length[work == code].sum()) for code in np.unique(work)}
                )
                pauses = np.bincount(books.pieces.action[mine] + 1, length)
                long = pauses[pauses > _COUNTS * pauses.max()]
                counts[place] += weight * len(long)
                lengths[place] += long.astype(np.int64).tolist()

    def described(row: Idle) -> Place:
        times, count = work_ns[row.place], round(counts[row.place])
        shortest_ns = min(lengths[row.place], default=0)
        code = next((code for code, time_ns in times.items() if 2 * time_ns > times.total()), UNKNOWN)
        if code in _UNNAMED:
            sleeps = row.line and "sleep(" in (row.line.text or "")  # a built-in function has no frame to sample
            return Place(row, "sleep" if sleeps else _UNNAMED[code], None, row.idle_ns, count, shortest_ns)
        took_ns = max(clues.run.total(lambda study: _time_in(study, code)), row.idle_ns)
        return Place(row, KNOWN_WORK[code].kind, KNOWN_WORK[code].name, took_ns, count, shortest_ns)

    return [described(row) for row in rows]
