"""Operations whose recorded length cannot be true, because their stream went on with later work in the meantime."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.text import LONGEST_KERNEL_NAME, printable
from traceoverlap.core.trace import Array
from traceoverlap.core.units import counted, format_time
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.rows import Columns, row_codes

# With programmatic dependent launch, a kernel may start and even end before its predecessor has ended. So an operation
# is held to be wrong only if it outlasts this many successors, and by more than clocks can disagree.
_SUCCESSORS = 2
_LEEWAY_NS = 100_000
_MUCH = 0.1  # of the time from the first operation to the last


class Overruns(NamedTuple):
    """What to tell the user. Both are empty if nothing was cut."""

    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


def _overrunning(ops: Columns, streams: Array) -> tuple[Array, Array]:
    """The rows of those operations, and of the next operation in the stream of each."""
    order = np.argsort(streams, kind="stable")
    end = ops["end_ns"][order]
    places = np.flatnonzero(end[:-_SUCCESSORS] - _LEEWAY_NS > end[_SUCCESSORS:])
    own = order[places]
    is_wrong = (ops["kind"][own] != OpKind.MIGRATION) & (ops["correlation"][own] > 0)
    # Work that was issued earlier or by the same call, as the nodes of a graph are, proves nothing.
    issued = ops["correlation"][own]
    for step in range(1, _SUCCESSORS + 1):
        later = order[places + step]
        is_wrong &= (streams[later] == streams[own]) & (ops["correlation"][later] > issued)
        is_wrong &= ops["end_ns"][later] < ops["end_ns"][own]
    return own[is_wrong], order[places[is_wrong] + 1]


def cut_overruns(ops: Columns, stream_keys: Sequence[Array], names: Sequence[str], tally: Tally) -> Overruns:
    """End each such operation, in place, where the next in its stream starts. `ops` are sorted by their starts.

    The columns in `stream_keys` tell the streams apart, and `names` are the operations' full names.
    """
    streams, count = row_codes(*stream_keys)
    rows, successors = _overrunning(ops, streams.astype(np.min_scalar_type(count)))  # narrow numbers sort faster
    if not len(rows):
        return Overruns()
    start, recorded_end, cut_end = ops["start_ns"][rows], ops["end_ns"][rows], ops["start_ns"][successors]
    ops["end_ns"][rows] = cut_end
    tally.add("overrunning_ops", len(rows))
    worst = int((recorded_end - cut_end).argmax())
    name = printable(short_kernel_name(names[ops["name"][rows[worst]]]), LONGEST_KERNEL_NAME)
    others = f" So {'was' if len(rows) == 2 else 'were'} {counted(len(rows) - 1, 'other')}." if len(rows) > 1 else ""
    warning = (
        f"The profiler gives '{name}' (op {ops['correlation'][rows[worst]]}) a length of "
        f"{format_time(recorded_end[worst] - start[worst])}, but its stream went on after "
        f"{format_time(cut_end[worst] - start[worst])}, so it was cut there.{others} Record again to be sure."
    )
    is_much = (recorded_end - cut_end).sum() > _MUCH * (ops["end_ns"].max() - ops["start_ns"][0])
    return Overruns((warning,), ("Some of the profiler's times are far off.",) if is_much else ())
