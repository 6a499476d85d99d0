"""Looking for races in one side, with the runs that `probe.races` needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from traceoverlap.experiment.loops import shown, source_of
from traceoverlap.experiment.outcome import Race
from traceoverlap.experiment.program import Options
from traceoverlap.experiment.results.compare import Evidence, compare_results
from traceoverlap.experiment.running import Run, RunFailed
from traceoverlap.experiment.sides import Side

_Place = tuple[str, int]
_NOWHERE = ("", -1)
_MODULES = ("results", "races")  # in this order, so that a download is noted before it is withheld


@dataclass(frozen=True)
class Search:
    races: tuple[Race, ...] = ()
    copies: int | None = None
    doubt: str | None = None


def find_races(side: Side, options: Options) -> Search:
    """The races are all marked as added."""
    if not side.watched[-1].records("library"):
        return Search()
    if not side.watched[-1].records("in_flight"):
        return Search(copies=0)
    run, ended_well = _run(side, None)
    found = [(kind, _place(record)) for kind in ("refilled", "overwritten") for record in run.records(kind)]
    withheld, doubt = list(dict.fromkeys(map(_place, run.records("withheld")))), None
    if not ended_well or (withheld and _gives_other_results(side, run, options)):
        is_changed_anyway = _is_changed_by(side, _NOWHERE, options)
        read_early = [place for place in withheld if not is_changed_anyway and _is_changed_by(side, place, options)]
        found += [("read-early", place) for place in read_early]
        if not read_early:
            doubt = f"{side.name} failed or gave other results in the search for races, but no one copy was the cause."
        side.run("once more, so that its files are not from a lost race", ["results"])
    races = tuple(_race(side, kind, place) for kind, place in dict.fromkeys(found))
    return Search(races, sum(record["count"] for record in run.records("watched")) or len(withheld), doubt)


def _place(record: dict[str, Any]) -> _Place:
    return record["file"], record["line"]


def _run(side: Side, withhold_at: _Place | None) -> tuple[Run, bool]:
    """A program that reads a download too early may well fail."""
    try:
        return side.run("looking for races", _MODULES, withhold_at), True
    except RunFailed as error:
        if error.run is None:
            raise
        return error.run, False


def _gives_other_results(side: Side, run: Run, options: Options) -> bool:
    def differs() -> bool:
        tally = compare_results(side.evidence, Evidence([run], [run]), side.fast, side.runner.store, options)
        return tally.results == "differ"

    if side.fast is None and differs():
        side.run_with_fast_clocks()
    return differs()


def _is_changed_by(side: Side, place: _Place, options: Options) -> bool:
    """Whether withholding the downloads of this line alone changes what the program does."""
    run, ended_well = _run(side, place)
    return not ended_well or _gives_other_results(side, run, options)


def _race(side: Side, kind: Any, place: _Place) -> Race:
    file, line = Path(place[0]).resolve(), place[1]
    code = "".join(source_of(side.program, file).split("\n")[line - 1 : line]).strip()
    return Race(shown(file), line, code, kind, added=True)
