"""What if: the window under some fixes, or for each number of chunks."""

from collections.abc import Sequence

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.diagnose.certainty import assumptions, forecast
from traceoverlap.diagnose.chunking import best_count, shape_of
from traceoverlap.graph.dataflow import is_bulk, is_kernel, uses_several_engines
from traceoverlap.graph.program import DOWN
from traceoverlap.measure.outcome import replay_with
from traceoverlap.measure.run import Run
from traceoverlap.measure.unprofiled import unprofiled
from traceoverlap.replay.fixes.by_name import CATALOGUE, Fix
from traceoverlap.replay.scenario import Scenario
from traceoverlap.result.types import Prediction, Sweep, SweepPoint, UnprofiledPrediction
from traceoverlap.whole_run.budget import step_fields
from traceoverlap.whole_run.possible import main_limit

_SWEEP_ACTIONS = 200_000  # the most that a count above the present one may give the program
_SMALLEST_CHUNK_BYTES = 4_096
_PAST_THE_DIP = 2  # the sweep ends once more chunks are this much slower than one


def _limit(run: Run, fixes: Sequence[Fix]) -> str:
    outcomes = ((replay_with(one.study, fixes), one.weight) for one in run.stretches)
    return main_limit((outcome.limit, weight * outcome.replay.length) for outcome, weight in outcomes)


def predict(run: Run, fixes: Sequence[Fix]) -> Prediction:
    steady = predict(run.steady, fixes) if run.steady else None
    if any(fix.name == "chunk" for fix in fixes):  # a number of chunks counts over a batch, which no cut may divide
        run = run.in_one_stretch()
    limit, profiled = _limit(run, fixes), run.as_profiled()
    names, predicted_ns = {fix.name for fix in run.applied(fixes)}, run.length(fixes)
    applied = [fix for fix in fixes if fix.name in names]
    unchanged = {str(fix): CATALOGUE[fix.name].nothing for fix in fixes if fix.name not in names}
    reach, (level, doubts) = forecast(run, applied, predicted_ns)
    stated = assumptions(run, applied) + tuple(
        f"{fix} found nothing to change: {why}." for fix, why in unchanged.items()
    )
    own = UnprofiledPrediction(
        **vars(unprofiled(run, fixes)),
        replay_ns=run.length(()),
        predicted_ns=predicted_ns,
        predicted_range_ns=reach,
        limit=limit,
    )
    if profiled is not run:
        limit, predicted_ns = _limit(profiled, fixes), profiled.length(fixes)
        reach = forecast(profiled, applied, predicted_ns).range_ns
    return Prediction(
        window=run.window,
        fixes=tuple(map(str, fixes)),
        wall_ns=run.wall_ns,
        replay_ns=run.replay_ns,
        predicted_ns=predicted_ns,
        predicted_range_ns=reach,
        limit=limit,
        confidence=level,
        unchanged=unchanged,
        assumptions=stated,
        warnings=(*doubts, *run.warnings),
        steady=steady,
        unprofiled=own,
        **step_fields(run),
    )


def _break_even(run: Run, others: Sequence[Fix], pays: int, loses: int) -> int:
    """The count between the two, to within a tenth, from which chunks are slower than none."""
    whole_ns = run.length([*others, Fix("chunk", 1)])
    while loses - pays > max(1, pays // 10):
        middle = (pays + loses) // 2
        pays, loses = (pays, middle) if run.length([*others, Fix("chunk", middle)]) > whole_ns else (middle, loses)
    return loses


def _why_no_chunks(scenario: Scenario) -> str:
    program, chain = scenario.program, scenario.flow.thread_chain
    large_copies = (program.lane <= DOWN) & (program.bytes > TINY_BYTES)
    if not large_copies.any():
        return "this window has no upload or download of over 4 kB"
    if not is_bulk(program).any():
        return "the calls that made its copies are not in the trace"
    if not uses_several_engines(program, chain).any():
        if is_kernel(program).any():
            return "the copies and the kernels are issued by different threads, or lie in different chains"
        return "no kernel runs, and no download follows an upload"
    return (
        "each chain of copies and kernels spans several threads or GPUs, as a training step does, or holds work that "
        "cannot be moved, such as NCCL's"
    )


def sweep_chunks(run: Run, others: Sequence[Fix]) -> Sweep:
    if any(fix.name == "chunk" for fix in others):
        raise TraceOverlapError("A sweep chooses the number of chunks itself. Leave chunk=N out of the fixes.")
    steady, run = run.steady, run.in_one_stretch()
    shape = shape_of(run.main.replayer.apply(others)[0])
    if shape is None:
        raise TraceOverlapError(
            f"There is nothing to cut into chunks: {_why_no_chunks(run.main.replayer.apply(others)[0])}. "
            "Run 'traceoverlap analyze' to see what limits it."
        )
    times = {shape.chunks: run.length([*others, Fix("chunk", shape.chunks)])}
    count = 1
    while count <= shape.chunks or (
        count * shape.actions_per_count <= _SWEEP_ACTIONS and shape.bytes // count >= _SMALLEST_CHUNK_BYTES
    ):
        times[count] = run.length([*others, Fix("chunk", count)])
        if count >= shape.chunks and times[count] > _PAST_THE_DIP * times[1]:
            break
        count *= 2
    counts = sorted(times)
    best, current_ns = best_count(run.replays, others, counts), run.length(others)
    losing = next((one for one in counts if one > best and times[one] > times[1]), None)
    if losing:
        losing = _break_even(run, others, counts[counts.index(losing) - 1], losing)
    if times[best] >= min(current_ns, times[shape.chunks]):
        best = shape.chunks
    best_fixes = [*others, Fix("chunk", best)] if times[best] < current_ns else others
    level, doubts = forecast(run, best_fixes, run.length(best_fixes)).trust
    return Sweep(
        window=run.window,
        fixes=tuple(map(str, others)),
        wall_ns=run.wall_ns,
        replay_ns=run.replay_ns,
        predicted_ns=run.length(best_fixes),
        current_ns=current_ns,
        current_count=shape.chunks,
        best_count=best,
        break_even_bytes=shape.bytes // losing if losing else None,
        points=tuple(
            SweepPoint(
                one, shape.bytes // one, times[one], forecast(run, [*others, Fix("chunk", one)], times[one]).range_ns
            )
            for one in counts
        ),
        confidence=level,
        assumptions=assumptions(run, best_fixes),
        warnings=(*doubts, *run.warnings),
        unprofiled=unprofiled(run, best_fixes),
        steady=sweep_chunks(steady, others) if steady and shape_of(steady.main.replayer.apply(others)[0]) else None,
        **step_fields(run),
    )
