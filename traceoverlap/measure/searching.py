"""Going through every row of a long run, for something that no sample can rule out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from traceoverlap.core.intervals import Intervals, between
from traceoverlap.core.outline import Outline
from traceoverlap.core.schema import OpKind
from traceoverlap.measure.run import Run, Stretch
from traceoverlap.measure.study import study_trace

PIECE_OPS = 200_000
MARGIN_OPS = 10_000  # by which a piece reaches back into the one before, so that nothing hides at a cut

MayHaveIt = Callable[[Outline, slice], bool]


def _pieces(run: Run, start_ns: int, end_ns: int, may_have_it: MayHaveIt) -> Iterator[Stretch]:
    outline = run.divided.outline
    first, last = np.searchsorted(outline.start, [start_ns, end_ns]).tolist()

    def instant(row: int) -> int:
        return start_ns if row <= first else end_ns if row >= last else int(outline.start[row])

    for begin in range(first, last, PIECE_OPS):
        rows = slice(max(begin - MARGIN_OPS, first), min(begin + PIECE_OPS, last))
        own = between(instant(begin), instant(rows.stop))
        if own.length and (outline.kind[rows] != OpKind.MIGRATION).any() and may_have_it(outline, rows):
            part = replace(run.divided.selection, start_ns=instant(rows.start), end_ns=instant(rows.stop))
            study = study_trace(run.more_rows.cut(part), run.framework, run.overrides, run.main.work)
            yield Stretch(study.without_profiler(run.removal), own, run.window.steady)


def every_stretch(run: Run, spans: Intervals, may_have_it: MayHaveIt = lambda outline, rows: True) -> Iterator[Stretch]:
    """Models of all parts of some spans whose operations may have what is sought, one in memory at a time. Each stands
    for itself, without its margin."""
    for start_ns, end_ns in spans.pairs():
        modelled = (
            one
            for one in run.stretches
            if (one.study.trace.start_ns, one.study.wall_ns) == (start_ns, end_ns - start_ns)
        )
        if stretch := next(modelled, None):
            yield stretch
        else:
            yield from _pieces(run, start_ns, end_ns, may_have_it)
