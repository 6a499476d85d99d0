"""Lost and idle time, added up by line."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from traceoverlap.core.neighbours import pick
from traceoverlap.core.trace import Array, Rows
from traceoverlap.measure.lines.index import line_index
from traceoverlap.measure.study import Study
from traceoverlap.result.types import Finding, LineShare, LineTotal, SourceLine

MOST_LINES = 50


def _largest(line: Array, weight: Array) -> list[tuple[int, float]]:
    totals = np.bincount(line + 1, weight)[1:]
    return [(int(code), totals[code]) for code in np.argsort(-totals, kind="stable")[:MOST_LINES] if totals[code]]


def split_by_line(study: Study, actions: Rows, weight: Array, lost_ns: int) -> tuple[LineShare, ...]:
    """A finding's lost time, shared among the lines of its actions by their weights."""
    index = line_index(study)
    line = pick(index.share, actions)
    counts, whole = np.bincount(line + 1)[1:], weight.sum()
    in_doubt = np.bincount(line + 1, weight * index.doubtful[actions])[1:]
    return tuple(
        LineShare(
            index.sources[code], int(counts[code]), int(lost_ns * (total / whole)), bool(in_doubt[code] > total / 2)
        )
        for code, total in _largest(line, weight)
    )


def line_totals(findings: Sequence[Finding], idle_by_line: Counter[SourceLine]) -> tuple[LineTotal, ...]:
    idle = {line: idle_ns for line, idle_ns in idle_by_line.most_common(MOST_LINES) if idle_ns}
    lost: dict[SourceLine, Counter[str]] = defaultdict(Counter)
    for finding in findings:
        for share in finding.by_line:
            lost[share.line][finding.cause] += share.lost_ns
    rows = [
        LineTotal(line, lost[line].total(), idle.get(line, 0), tuple(cause for cause, _ in lost[line].most_common()))
        for line in dict.fromkeys([*lost, *idle])
    ]
    return tuple(sorted(rows, key=lambda row: -max(row.lost_ns, row.idle_ns)))
