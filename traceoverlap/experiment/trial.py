"""The experiment: run two programs, and say whether the second is faster, gives the same results and adds a race."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted
from traceoverlap.experiment.outcome import Trial
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.races import Search, find_races
from traceoverlap.experiment.results.compare import compare_results, compare_watched
from traceoverlap.experiment.results.tally import Tally
from traceoverlap.experiment.running import open_runner
from traceoverlap.experiment.sides import Side
from traceoverlap.experiment.steps import FEWEST_STEPS, Counted, count_steps
from traceoverlap.experiment.timing import Pair, basis_of, measure, speeds_of, steps_of
from traceoverlap.experiment.written import is_named

_CONFIRMING_RUNS = 2  # of each side, before a file or a read-back is said to differ
_MOST_WARNINGS = 5


def run_trial(
    before: Program, after: Program, options: Options | None = None, progress: Callable[[str], None] | None = None
) -> Trial:
    """Run each program six times or more, in the current folder. `progress` is told of each run."""
    options = options or Options()
    check(before, after, options)
    with open_runner(options) as runner:
        old = Side("BEFORE", before, runner, progress or _say_nothing)
        new = Side("AFTER", after, runner, progress or _say_nothing)
        steps = count_steps(old, new, options)
        _check_files(old, options)
        with_probe = bool(steps.ticks or before.sources or after.sources)
        pairs = measure(
            lambda: old.time(steps.ticks, with_probe=with_probe),
            lambda: new.time(steps.ticks, with_probe=with_probe),
            options.budget_s,
        )
        tally = _compare(old, new, options)
        search = _added_races(old, new, options)
        _add_doubts(tally, old, new, steps, search)
        return _trial(old, new, steps, pairs, tally, search)


def _say_nothing(stage: str) -> None:
    pass


def check(before: Program, after: Program, options: Options) -> None:
    """Refuse what is wrong before anything runs."""
    if not before.words or not after.words:
        raise TraceOverlapError("A command is empty. Give both, as in 'python before.py' 'python after.py'.")
    if options.steps is not None and options.steps < FEWEST_STEPS:
        raise TraceOverlapError(f"--steps must be {FEWEST_STEPS} or more, since the first steps only warm up.")
    if options.after_line and not options.line:
        raise TraceOverlapError("--after-line names the loop in AFTER. Name that of BEFORE too, with --line.")
    if not 0 <= options.tolerance < 1:
        raise TraceOverlapError("--tolerance is a share of each value, from 0 to under 1, such as 1e-6.")
    if not options.budget_s >= 0 or not (options.timeout_s is None or 0 < options.timeout_s < math.inf):
        raise TraceOverlapError("--budget cannot be negative, and --timeout must be above 0. Give seconds, such as 60.")
    for pattern in options.ignore:
        try:
            re.compile(pattern)
        except re.error as error:
            raise TraceOverlapError(f"--ignore '{printable(pattern)}' is no regular expression: {error}.") from None


def _check_files(before: Side, options: Options) -> None:
    for named in options.files:
        if not any(is_named(file, [named]) for file in before.watched[-1].files):
            raise TraceOverlapError(f"BEFORE does not write {printable(str(named))}. Check the name after --file.")


def _compare(before: Side, after: Side, options: Options) -> Tally:
    """What does not agree at once gets the runs that can tell a timing or chance from a difference."""
    store = before.runner.store
    tally = compare_results(before.evidence, after.evidence, None, store, options)
    if tally.is_clean:
        return tally
    if before.watched[-1].logs:
        before.run_with_fast_clocks()
    watched = Tally(options.tolerance)
    compare_watched(before.evidence, after.evidence, before.fast, store, options, watched)
    for _ in range(_CONFIRMING_RUNS if watched.has_differences else 0):
        before.watch()
        after.watch()
    return compare_results(before.evidence, after.evidence, before.fast, store, options)


def _added_races(before: Side, after: Side, options: Options) -> Search:
    search = find_races(after, options)
    if not search.races:
        return search
    known = {(race.kind, race.code) for race in find_races(before, options).races}
    return replace(
        search, races=tuple(replace(race, added=(race.kind, race.code) not in known) for race in search.races)
    )


def _add_doubts(tally: Tally, before: Side, after: Side, steps: Counted, search: Search) -> None:
    if any(race.added for race in search.races):
        tally.doubt("race", "AFTER has a race, so its results can change from run to run.")
    if search.doubt:
        tally.doubt("race", search.doubt)
    if steps.stopped_early:
        tally.doubt("steps", f"Only the first {counted(steps.count, 'step')} ran. Try it once without --steps.")
    if faults := [record for run in (*before.watched, *after.watched) for record in run.records("fault")]:
        reason = printable(faults[0]["text"].strip().rpartition("\n")[2], 120)
        tally.doubt("fault", f"The probe could not follow a call to the GPU's library ({reason}).")


def _trial(before: Side, after: Side, steps: Counted, pairs: list[Pair], tally: Tally, search: Search) -> Trial:
    run, step = speeds_of(pairs)
    basis = basis_of(run, step, stopped_early=steps.stopped_early)
    deciding = step if step and basis == "step" else run
    warnings = [*steps.warnings, *tally.warnings]
    if steps.ticks and not step:
        warnings.insert(0, "The number of steps changes from run to run, so the runs were timed whole.")
    return Trial(
        before=before.program.text,
        after=after.program.text,
        outcome=deciding.outcome,
        speedup=deciding.speedup,
        speedup_range=deciding.speedup_range,
        basis=basis,
        run=run,
        steps=steps_of(steps.clock, steps.count, steps.ticks[1] - steps.ticks[0], pairs) if step else None,
        pairs=len(pairs),
        results=tally.results,
        difference=tally.difference,
        doubts=tuple(tally.doubts),
        compared={source: tally.agreed[source] for source in ("printed", "read_back", "files")},
        timings_ignored=tally.timings,
        noise=tally.noise,
        races=search.races,
        copies_watched=search.copies,
        warnings=tuple(warnings[:_MOST_WARNINGS]),
    )
