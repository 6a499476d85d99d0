"""What an experiment found. These types are frozen, and `Trial.to_dict` is what ``try --json`` prints."""

from dataclasses import dataclass
from typing import Literal

from traceoverlap.result.types import Document, Result

Outcome = Literal["faster", "slower", "same"]
Results = Literal["equal", "differ", "unknown"]


@dataclass(frozen=True)
class Speed:
    """One time, measured on both sides. The times are geometric means, so that their ratio is the speed-up."""

    before_ns: int
    after_ns: int
    speedup: float
    speedup_range: tuple[float, float]  # 95%, however early the runs were stopped
    outcome: Outcome
    settled: bool  # more runs would tell little. An unsettled `same` means that the noise hides the answer.


@dataclass(frozen=True)
class Steps:
    """The steady steps, and what the run takes beside them."""

    clock: str  # FILE:LINE of the loop, or "optimizer"
    count: int  # in a run
    timed: int  # of those, after the warm-up
    speed: Speed  # of one step
    before_setup_ns: int  # the run, less `count` steady steps: start, warm-up and end
    after_setup_ns: int
    repaid_after: int | None  # how many faster steps make up for a longer set-up


@dataclass(frozen=True)
class Difference:
    """The first value that is not the same."""

    where: str  # a line of the output, the source line of a read-back, or a file
    before: str
    after: str
    relative: float | None = None  # for two finite numbers


@dataclass(frozen=True)
class Race:
    """A copy whose host memory the program used before it had waited for the copy."""

    file: str
    line: int
    code: str
    kind: Literal["refilled", "read-early", "overwritten"]  # an upload's source; a download's target, twice
    added: bool  # BEFORE does not have it


@dataclass(frozen=True)
class Trial(Document):
    """Whether AFTER is faster than BEFORE, gives the same results, and has a race."""

    before: str  # the commands
    after: str
    outcome: Outcome
    speedup: float
    speedup_range: tuple[float, float]
    basis: Literal["step", "run"]  # which time the three fields above are about
    run: Speed  # of the whole process
    steps: Steps | None
    pairs: int  # of timed runs
    results: Results
    difference: Difference | None
    doubts: tuple[str, ...]  # why the results are unknown
    compared: dict[str, int]  # how many `printed` values, `read_back` arrays and `files` agree
    timings_ignored: int  # printed values
    noise: float  # the most that the last digits of a compared value vary between BEFORE's runs, relative to it
    races: tuple[Race, ...]
    copies_watched: int | None  # asynchronous copies of pinned memory; None if no library's copies could be watched
    warnings: tuple[str, ...]
    diagnosis: Result | None = None  # of a trace of BEFORE, fitted to the step time that was measured here

    @property
    def failed(self) -> bool:
        """Whether AFTER is slower, gives other results or adds a race."""
        return self.outcome == "slower" or self.results == "differ" or any(race.added for race in self.races)
