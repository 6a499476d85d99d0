"""Every operation of a window in a few columns: enough to find its loops, and to measure busy time exactly.

An outline takes a fraction of a trace's memory, so it can be made of an export whose calls are too many to hold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import is_nccl
from traceoverlap.core.trace import Array, Mask, Times


class Marks(NamedTuple):
    """The ranges of one name that the user's code opened, in the order of time. They do not overlap."""

    name: str
    start: Times
    end: Times
    thread: int = -1  # that opened them

    def only(self, kept: Mask) -> "Marks":
        return self._replace(start=self.start[kept], end=self.end[kept])


@dataclass(frozen=True, eq=False, repr=False)
class Outline:
    """The arrays have an entry per operation, in the order of their starts. Times are not clipped to the window."""

    start_ns: int
    end_ns: int
    start: Times
    end: Times
    kind: Array
    memory: Array
    bytes: Array
    device: Array
    name: Array  # a code into `names`
    stream: Array  # a code into `owners`, or -1
    names: Sequence[str]
    owners: Array  # per stream, a number for its process and GPU
    gpu_names: Mapping[int, str]  # by device id
    marks: Sequence[Marks]
    issued: Times  # when its call was entered or, without the calls, the latest that this can have been
    # The rest is known only if the calls were read.
    thread: Array | None = None
    line: Array | None = None  # a code for the source line of the call, or -1

    @property
    def size(self) -> int:
        return len(self.start)

    @cached_property
    def nccl_names(self) -> Mask:
        """Which of `names` are NCCL's."""
        return np.array([is_nccl(name) for name in self.names])
