"""Many traces of one job: a result for each, the causes over all of them, and the ones that stand out."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from statistics import median_high, median_low

from traceoverlap.core.units import counted, format_time
from traceoverlap.result.totals import communication_ns, lost_ns
from traceoverlap.result.types import Document, Finding, Result
from traceoverlap.whole_run.verdict import is_sound

_STANDS_OUT = 0.10  # of the typical window
_DEVIATIONS = 4  # median absolute deviations; among ranks that all differ, none stands out


@dataclass(frozen=True)
class Rank:
    """One trace, with either its result or the reason why there is none."""

    name: str  # its path from the folder that all share
    file: str
    result: Result | None
    error: str | None

    @property
    def leading(self) -> Result | None:
        """The steady part, or else the whole result."""
        return self.result and (self.result.steady or self.result)


@dataclass(frozen=True)
class SharedCause:
    """A cause over all the ranks that have it. The advice is that of the rank which loses most."""

    cause: str
    title: str
    fix: str
    advice: str
    rank_count: int
    lost_ns: int  # summed over the ranks
    lost_share: float  # of all ranks' summed windows
    worst_rank: str
    worst_lost_ns: int


@dataclass(frozen=True)
class Outlier:
    """A rank that is far from the median. `measure` is `wall`, `lost` or `communication`."""

    rank: str
    measure: str
    value_ns: int
    median_ns: int
    text: str


@dataclass(frozen=True, repr=False)
class Ranks(Document):
    """Several traces, each analysed on its own."""

    verdict: str
    ranks: tuple[Rank, ...]
    causes: tuple[SharedCause, ...]
    outliers: tuple[Outlier, ...]
    assumptions: tuple[str, ...]
    _: KW_ONLY
    steady: "Ranks | None" = None  # the same for each trace's steady part; null if none has one


def _causes(results: dict[str, Result]) -> tuple[SharedCause, ...]:
    found: dict[str, dict[str, Finding]] = defaultdict(dict)
    for name, result in results.items():
        for finding in result.own_findings:
            found[finding.cause][name] = finding
    whole_ns, causes = sum(result.wall_ns for result in results.values()), []
    for cause, by_rank in found.items():
        name, worst = max(by_rank.items(), key=lambda item: item[1].lost_ns)
        lost = sum(finding.lost_ns for finding in by_rank.values())
        causes.append(
            SharedCause(
                cause, worst.title, worst.fix, worst.advice, len(by_rank), lost, lost / whole_ns, name, worst.lost_ns
            )
        )
    return tuple(sorted(causes, key=lambda cause: -cause.lost_ns))


def all_in_steps(results: Iterable[Result]) -> bool:
    """Steady parts hold different numbers of steps, so they are compared by the step."""
    results = list(results)
    return all(result.step_count for result in results) and any(result.window.steady for result in results)


def _times(results: dict[str, Result], measure: Callable[[Result], int]) -> dict[str, int]:
    by_step = all_in_steps(results.values())
    return {name: one.per_step(measure(one)) if by_step else measure(one) for name, one in results.items()}


def _far(values: dict[str, int], middle: int, least_ns: float) -> dict[str, int]:
    spread = median_low(abs(value - middle) for value in values.values())
    farthest = sorted(values.items(), key=lambda item: -abs(item[1] - middle))
    return {name: value for name, value in farthest if abs(value - middle) > max(least_ns, _DEVIATIONS * spread)}


def _outliers(results: dict[str, Result]) -> Iterator[Outlier]:
    """Of two ranks, the better one is taken as the median."""
    walls = _times(results, lambda result: result.wall_ns)
    middle = median_low(walls.values())
    least_ns = _STANDS_OUT * middle
    for name, value in _far(walls, middle, least_ns).items():
        text = f"takes {format_time(value)}; the median is {format_time(middle)}."
        yield Outlier(name, "wall", value, middle, text)

    lost = _times(results, lost_ns)
    middle = median_low(lost.values())
    for name, value in _far(lost, middle, least_ns).items():
        if value > middle and results[name].worth_fixing:
            cause = results[name].own_findings[0].cause
            text = f"loses {format_time(value)}, most of all to {cause}; the median is {format_time(middle)}."
            yield Outlier(name, "lost", value, middle, text)

    talking = {name: ns for name, ns in _times(results, communication_ns).items() if ns}
    if talking:
        middle = median_high(talking.values())
        for name, value in _far(talking, middle, least_ns).items():
            hint = "The others probably wait for it." if value < middle else "It probably waits for the others."
            text = f"spends {format_time(value)} in NCCL kernels; the median is {format_time(middle)}. {hint}"
            yield Outlier(name, "communication", value, middle, text)


def _verdict(results: dict[str, Result], total: int) -> str:
    read = counted(total, "trace") if len(results) == total else f"{len(results):,} of {total:,} traces analysed"
    if not results:
        return f"{read}."
    worth = sum(result.worth_fixing for result in results.values())
    longest = format_time(max(_times(results, lambda result: result.wall_ns).values()))
    if all_in_steps(results.values()):
        longest += " a step"
    doubtful = sum(result.confidence == "low" for result in results.values())
    doubt = f" Confidence is low for {doubtful:,}." if doubtful else ""
    if not worth and (idling := sum(not is_sound(result) for result in results.values())):
        return f"{read}: in {idling:,}, the GPU waits for the host. The longest takes {longest}.{doubt}"
    if not worth:
        return f"{read}: nothing worth fixing. The longest takes {longest}.{doubt}"
    possible = format_time(max(_times(results, lambda result: result.possible_ns).values()))
    return f"{read}: {worth:,} worth fixing. The longest takes {longest}; with every fix, {possible}.{doubt}"


def summarise(ranks: Sequence[Rank]) -> Ranks:
    results = {rank.name: rank.result for rank in ranks if rank.result}
    assumptions = ["Each trace is replayed on its own, so time in which it waits for another stays as recorded."]
    if any(map(communication_ns, results.values())):
        assumptions.append("NCCL kernels are communication. Predictions hold their durations fixed.")
    outliers = tuple(_outliers(results)) if results else ()
    has_steady = any(result.steady for result in results.values())
    steady = summarise([replace(rank, result=rank.leading) for rank in ranks]) if has_steady else None
    verdict = _verdict(results, len(ranks))
    return Ranks(verdict, tuple(ranks), _causes(results), outliers, tuple(assumptions), steady=steady)
