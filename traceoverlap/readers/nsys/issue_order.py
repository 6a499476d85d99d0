"""When operations were issued, as far as that shows without reading their calls.

Correlation ids count a process's calls. So an operation was issued before any with a later id began, and a range
issued the operations whose ids lie between those of the first calls after its two edges.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.outline import Marks
from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.readers.nsys.calls import CALLS
from traceoverlap.readers.nsys.conditions import Condition
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.reading import ID_BITS
from traceoverlap.readers.rows import Columns
from traceoverlap.readers.values import NO_ID


class Issued(NamedTuple):
    """Per operation."""

    latest_ns: Times  # at least a nanosecond apart within a process, which keeps their order
    process: Array
    correlation: Array


def _by_id(process: Array, correlation: Array, one: int) -> Rows:
    rows = np.flatnonzero(process == one)
    return np.asarray(rows[np.argsort(correlation[rows], kind="stable")])


def latest_issue(start: Times, process: Array, correlation: Array) -> Issued:
    """Where the ids are in order, or some are missing, an operation's own start has to do."""
    if not correlation.all() or (correlation[1:] >= correlation[:-1]).all():
        return Issued(start, process, correlation)
    latest = np.empty_like(start)
    for one in np.flatnonzero(np.bincount(process)).tolist():
        last_first = _by_id(process, correlation, one)[::-1]
        calls_after = np.arange(len(last_first))
        latest[last_first] = np.minimum.accumulate(start[last_first] + calls_after) - calls_after
    return Issued(latest, process, correlation)


def _first_ids_after(db: Database, process_id: int, instants: Times) -> Array:
    """For sorted instants, the least id among a process's calls from then on."""

    def least_after_each(raw: Columns) -> Columns:
        least = np.full(len(instants) + 1, NO_ID, np.int64)
        np.minimum.at(least, np.searchsorted(instants, raw["start"], "right"), raw["id"])
        found = np.flatnonzero(least < NO_ID)
        return {"passed": found, "id": least[found]}

    columns = {"start": db.number(CALLS, "start"), "id": db.number(CALLS, "correlationId")}
    own = Condition(f"{db.number(CALLS, 'globalTid')} >> {ID_BITS} = {process_id} AND {columns['id']} > 0")
    rows = db.scan(CALLS, columns, own, least_after_each, stage="Matching ranges and operations")
    least = np.full(len(instants) + 1, NO_ID, np.int64)
    np.minimum.at(least, rows["passed"], rows["id"])
    return np.asarray(np.minimum.accumulate(least[::-1])[::-1][1:])


def marks_as_issued(db: Database, marks: Sequence[Marks], issued: Issued, process: int, process_id: int) -> list[Marks]:
    """One process's marks, with each edge put off until the operations before it count as issued. Otherwise the ranges
    of a host that runs ahead of the GPU would seem to hold the operations of earlier ones."""
    rows = _by_id(issued.process, issued.correlation, process)
    edges = np.unique(np.concatenate([times for one in marks for times in (one.start, one.end)]))
    issued_before = np.searchsorted(issued.correlation[rows], _first_ids_after(db, process_id, edges))
    just_after = np.where(issued_before > 0, issued.latest_ns[rows[issued_before - 1]] + 1, edges)
    moved = np.maximum.accumulate(np.maximum(edges, just_after))
    return [
        one._replace(start=moved[np.searchsorted(edges, one.start)], end=moved[np.searchsorted(edges, one.end)])
        for one in marks
    ]
