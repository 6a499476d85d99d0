"""What a window did, in the few figures by which another run is matched with it, also years later from its JSON."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelWork:
    """The launches of one kernel. All graphs that were traced as a whole count as one kernel."""

    name: str
    count: int
    total_ns: int  # the sum of their durations
    fill: float  # the mean size of a launch: its blocks over those that the GPU holds at once; 0 if unknown
    count_in_run: int  # with those outside a steady part
    graph: bool


@dataclass(frozen=True)
class Work:
    """What `compare` and `check --baseline` match two runs by."""

    kernels: tuple[KernelWork, ...]  # the hundred that take longest, without NCCL's, which mostly wait
    migrations: bool  # managed memory moved, so some kernel time may be page faults
    steps_in_run: int | None  # with the warm-up and any others outside a steady part
    elapsed_ns: tuple[int, ...]  # the time that has passed after none, and after evenly more, of the steps
