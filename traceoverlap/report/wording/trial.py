"""The report of try."""

import math
from collections.abc import Iterator

from traceoverlap.core.units import counted, format_time
from traceoverlap.experiment.outcome import Race, Speed, Trial
from traceoverlap.experiment.timing import MARGIN
from traceoverlap.report.document import Line, Report, Table, Tone

_RESULTS = {
    "equal": "The results are equal.",
    "differ": "The results differ.",
    "unknown": "Whether the results are equal is not known.",
}
_SOURCES = {"printed": "printed value", "read_back": "read-back", "files": "file"}
_RACES = {
    "refilled": "the host changes the source of this upload before it has waited for it",
    "read-early": "the host reads the target of this download before it has waited for it",
    "overwritten": "the host writes to the target of this download before it has waited for it",
}
_ROUNDING = 1e-4  # a relative difference below this may come from another order of arithmetic


def _ratio(value: float) -> str:
    return f"{value:.2f}" if 0.1 <= value < 100 else f"{value:.3g}"


def _span(low: float, high: float) -> str:
    return f"{_ratio(low)} to {_ratio(high)}"


def speed_verdict(trial: Trial) -> str:
    (low, high), what = trial.speedup_range, "a step" if trial.basis == "step" else "the whole run"
    if trial.outcome == "faster":
        return f"Faster: {what} is {_ratio(trial.speedup)}x as fast ({_span(low, high)})."
    if trial.outcome == "slower":
        return f"Slower: {what} takes {_ratio(1 / trial.speedup)}x as long ({_span(1 / high, 1 / low)})."
    if max(high, 1 / low) <= MARGIN:
        return f"No difference beyond {MARGIN - 1:.0%} in {what}."
    return f"No difference was shown: {what} is {_span(low, high)} times as fast."


def _row(name: str, speed: Speed) -> list[str]:
    times = format_time(speed.before_ns), format_time(speed.after_ns)
    return [name, *times, f"{_ratio(speed.speedup)}x", _span(*speed.speedup_range)]


def _table(trial: Trial) -> Table:
    rows = [_row("whole run", trial.run)]
    if steps := trial.steps:
        setup = ["set-up and end", format_time(steps.before_setup_ns), format_time(steps.after_setup_ns), "", ""]
        rows = [_row("a steady step", steps.speed), setup, *rows]
    return Table(["", ">before", ">after", ">speed-up", ">95% interval"], rows)


def _timing(trial: Trial) -> Iterator[Line]:
    text, steps = f"{counted(trial.pairs, 'pair')} of runs, without a profiler.", trial.steps
    if steps:
        clock = "of the optimizer" if steps.clock == "optimizer" else f"at {steps.clock}"
        text += f" A run has {counted(steps.count, 'step')} {clock}, of which {steps.timed:,} were timed."
    deciding = steps.speed if steps and trial.basis == "step" else trial.run
    if not deciding.settled:
        text += " The runs vary; a quieter machine or a larger --budget would narrow the interval."
    yield Line("Timed", text)
    if steps and steps.repaid_after:
        longer = format_time(steps.after_setup_ns - steps.before_setup_ns)
        yield Line(
            "Set-up", f"It takes about {longer} longer, which is repaid after {counted(steps.repaid_after, 'step')}."
        )


def _diagnosis(trial: Trial) -> Iterator[Line]:
    if trial.diagnosis and trial.steps:
        step = format_time(trial.steps.speed.before_ns).replace(" ", "")
        verdict = (trial.diagnosis.steady or trial.diagnosis).verdict
        yield Line("Trace", f"With BEFORE's measured step, as by --step-time {step}: {verdict}")


def agreement(trial: Trial) -> str:
    """What was compared and found equal."""
    parts = [counted(trial.compared[source], noun) for source, noun in _SOURCES.items() if trial.compared[source]]
    timings = f"; {counted(trial.timings_ignored, 'timing')} left out" if trial.timings_ignored else ""
    text = f"{', '.join(parts)}{timings}."
    if trial.noise and trial.results == "equal":
        text += f" BEFORE's own runs vary by up to {trial.noise:.0e} of a value, which is allowed for."
    return text


def _results(trial: Trial) -> Iterator[Line]:
    if first := trial.difference:
        text = f"At {first.where}, {first.before} became {first.after}."
        if first.relative and first.relative < _ROUNDING:
            allowing = 10.0 ** math.ceil(math.log10(2 * first.relative))
            text += f" That is {first.relative:.1e} of the value; --tolerance {allowing:.0e} would allow it."
        yield Line("Differs", text, "unsure")
        return
    if any(trial.compared.values()):
        yield Line("Agree", agreement(trial))
    yield from (Line("Unknown", doubt, "poor") for doubt in trial.doubts)


def _race(race: Race) -> Line:
    known = "" if race.added else " BEFORE has this race too."
    text = f"At {race.file}:{race.line}, {_RACES[race.kind]} ('{race.code}').{known}"
    return Line("Race", text, "unsure" if race.added else "poor")


def _races(trial: Trial) -> list[Line]:
    if trial.races:
        return list(map(_race, trial.races))
    if trial.copies_watched is None:
        return [Line("Races", "Not looked for: only the copies of numba.cuda, CuPy and PyTorch can be watched.")]
    if not trial.copies_watched:
        return [Line("Races", "None seen in this run, which had no asynchronous copy of pinned memory.")]
    watched = counted(trial.copies_watched, "asynchronous copy", "asynchronous copies")
    return [Line("Races", f"None seen in this run, in {watched} of pinned memory.")]


def _headline(trial: Trial) -> str:
    """The speed of a wrong program comes second."""
    if any(race.added for race in trial.races):
        return f"AFTER adds a race. {speed_verdict(trial)}"
    if trial.results == "differ":
        return f"{_RESULTS[trial.results]} {speed_verdict(trial)}"
    return f"{speed_verdict(trial)} {_RESULTS[trial.results]}"


def trial_report(trial: Trial) -> Report:
    is_a_gain = trial.outcome == "faster" and trial.results == "equal"
    tone: Tone = "unsure" if trial.failed else "good" if is_a_gain else "plain"
    commands = [Line("Before", trial.before), Line("After", trial.after)]
    warnings = [Line("Warning", warning, "poor") for warning in trial.warnings]
    findings = [*_timing(trial), *_results(trial), *_races(trial), *_diagnosis(trial)]
    return Report(_headline(trial), tone, commands, [_table(trial), *findings, *warnings])
