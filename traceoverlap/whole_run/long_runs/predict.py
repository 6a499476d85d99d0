"""What if, for a long run: each phase changes as its stretch does."""

from collections.abc import Sequence
from dataclasses import replace

from traceoverlap.diagnose.certainty import LEVELS, forecast
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.result.types import Prediction
from traceoverlap.whole_run.long_runs.study import LongStudy
from traceoverlap.whole_run.predict import predict


def lowest(levels: list[str]) -> str:
    return max(levels, key=LEVELS.index)


def estimate(study: LongStudy, own_fixes: Sequence[Sequence[Fix]]) -> tuple[int, tuple[int, int], str]:
    """The window with some fixes for each stretch, its range and the confidence."""
    times, forecasts = [], []
    for part, fixes in zip(study.parts, own_fixes, strict=True):
        applied = part.study.replayer.apply(fixes)[1]
        times.append(part.study.replayer.length(applied))
        forecasts.append(forecast(part.study, applied, times[-1]))
    low, high = (study.total([one.range_ns[end] for one in forecasts]) for end in (0, 1))
    levels = [one.trust.level for part, one in zip(study.parts, forecasts, strict=True) if study.matters(part)]
    return study.total(times), (low, high), lowest(levels)


def predict_long_run(study: LongStudy, fixes: Sequence[Fix]) -> Prediction:
    each = [predict(part.study, fixes) for part in study.parts]
    large = [one for part, one in zip(study.parts, each, strict=True) if study.matters(part)]
    low, high = (study.total([one.predicted_range_ns[end] for one in each]) for end in (0, 1))
    unchanged = {fix: why for fix, why in each[0].unchanged.items() if all(fix in one.unchanged for one in each)}
    only_here = {f"{fix} found nothing" for one in large for fix in one.unchanged.keys() - unchanged.keys()}
    stated = (text for one in large for text in one.assumptions if not text.startswith(tuple(only_here)))
    return replace(
        each[0],
        window=study.window,
        wall_ns=study.wall_ns,
        replay_ns=study.total([one.replay_ns for one in each]),
        predicted_ns=study.total([one.predicted_ns for one in each]),
        predicted_range_ns=(low, high),
        confidence=lowest([one.confidence for one in large]),
        unchanged=unchanged,
        assumptions=tuple(dict.fromkeys(stated)),
        warnings=tuple(dict.fromkeys(text for one in large for text in one.warnings)),
        steady=predict(study.steady, fixes) if study.steady else None,
    )
