"""Going through every row of a long run, for something that no sample can rule out."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from traceoverlap.core.outline import Outline
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study, study_trace

PIECE_OPS = 400_000
_MARGIN_OPS = 2_000  # by which pieces overlap, so that nothing hides at a cut


def every_stretch(run: Run, may_have_it: Callable[[Outline, slice], bool]) -> Iterator[Study]:
    """Models of all parts of the run's window whose operations may have what is sought, one in memory at a time."""
    outline, window = run.divided.outline, run.window
    first, last = np.searchsorted(outline.start, [window.start_ns, window.end_ns]).tolist()
    for begin in range(first, last, PIECE_OPS):
        stop = min(begin + PIECE_OPS + _MARGIN_OPS, last)
        if may_have_it(outline, slice(begin, stop)):
            start_ns = int(outline.start[begin]) if begin > first else window.start_ns
            end_ns = int(outline.start[stop]) if stop < last else window.end_ns
            rows = run.more_rows.cut(replace(run.divided.selection, start_ns=start_ns, end_ns=end_ns))
            yield study_trace(rows, run.framework, run.overrides)
