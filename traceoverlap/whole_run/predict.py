"""What if: the window under some fixes, or for each number of chunks."""

from collections.abc import Sequence

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.second_thread import meanwhile
from traceoverlap.diagnose.certainty import assumptions, forecast
from traceoverlap.diagnose.chunking import best_count, shape_of
from traceoverlap.measure.outcome import replay_with
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import CATALOGUE, Fix
from traceoverlap.result.types import Prediction, Sweep, SweepPoint

_SWEEP_ACTIONS = 200_000  # the most that a count above the present one may give the program
_SMALLEST_CHUNK_BYTES = 4_096
_PAST_THE_DIP = 2  # the sweep ends once more chunks are this much slower than one


def predict(study: Study, fixes: Sequence[Fix]) -> Prediction:
    prepared = meanwhile(study.seen.program.size, study.prepare)
    outcome = replay_with(study, fixes)
    prepared()
    names = {fix.name for fix in outcome.applied}
    applied = [fix for fix in fixes if fix.name in names]
    unchanged = {str(fix): CATALOGUE[fix.name].nothing for fix in fixes if fix.name not in names}
    reach, (level, doubts) = forecast(study, applied, outcome.replay.length)
    stated = assumptions(study, applied) + tuple(
        f"{fix} found nothing to change: {why}." for fix, why in unchanged.items()
    )
    if outcome.limit == "host" and applied:
        stated += ("The profiler slows the host's calls as it did in the recording.",)
    return Prediction(
        window=study.window,
        fixes=tuple(map(str, fixes)),
        wall_ns=study.wall_ns,
        replay_ns=study.replay_ns,
        predicted_ns=outcome.replay.length,
        predicted_range_ns=reach,
        limit=outcome.limit,
        confidence=level,
        unchanged=unchanged,
        assumptions=stated,
        warnings=(*doubts, *study.trace.warnings),
        steady=predict(study.steady, fixes) if study.steady else None,
        **study.step_fields,
    )


def _break_even(study: Study, others: Sequence[Fix], pays: int, loses: int) -> int:
    """The count between the two, to within a tenth, from which chunks are slower than none."""
    whole_ns = study.replayer.length([*others, Fix("chunk", 1)])
    while loses - pays > max(1, pays // 10):
        middle = (pays + loses) // 2
        pays, loses = (
            (pays, middle) if study.replayer.length([*others, Fix("chunk", middle)]) > whole_ns else (middle, loses)
        )
    return loses


def sweep_chunks(study: Study, others: Sequence[Fix]) -> Sweep:
    if any(fix.name == "chunk" for fix in others):
        raise TraceOverlapError("A sweep chooses the number of chunks itself. Leave chunk=N out of the fixes.")
    shape = shape_of(study.replayer.apply(others)[0])
    if shape is None:
        raise TraceOverlapError(
            "There is nothing to cut into chunks: no copy of over 4 kB feeds or drains a kernel in this window. "
            "Run 'traceoverlap analyze' to see what limits it."
        )
    times = {shape.chunks: study.replayer.length([*others, Fix("chunk", shape.chunks)])}
    count = 1
    while count <= shape.chunks or (
        count * shape.actions_per_count <= _SWEEP_ACTIONS and shape.bytes // count >= _SMALLEST_CHUNK_BYTES
    ):
        times[count] = study.replayer.length([*others, Fix("chunk", count)])
        if count >= shape.chunks and times[count] > _PAST_THE_DIP * times[1]:
            break
        count *= 2
    counts = sorted(times)
    best = best_count(study.replayer, others, counts)
    losing = next((one for one in counts if one > best and times[one] > times[1]), None)
    if losing:
        losing = _break_even(study, others, counts[counts.index(losing) - 1], losing)
    level, doubts = forecast(study, [*others, Fix("chunk", best)], times[best]).trust
    steady = study.steady
    return Sweep(
        window=study.window,
        fixes=tuple(map(str, others)),
        wall_ns=study.wall_ns,
        replay_ns=study.replay_ns,
        predicted_ns=times[best],
        current_count=shape.chunks,
        best_count=best,
        break_even_bytes=shape.bytes // losing if losing else None,
        points=tuple(
            SweepPoint(
                one, shape.bytes // one, times[one], forecast(study, [*others, Fix("chunk", one)], times[one]).range_ns
            )
            for one in counts
        ),
        confidence=level,
        assumptions=assumptions(study, [*others, Fix("chunk", best)]),
        warnings=(*doubts, *study.trace.warnings),
        steady=sweep_chunks(steady, others) if steady and shape_of(steady.replayer.apply(others)[0]) else None,
        **study.step_fields,
    )
