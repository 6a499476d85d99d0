"""The plan: the fixes in the order in which to make them, with the time after each."""

from collections.abc import Mapping

from traceoverlap.diagnose.attribution import Suspicion, plan_order
from traceoverlap.diagnose.certainty import forecast
from traceoverlap.measure.run import Run
from traceoverlap.result.types import PlanStep
from traceoverlap.whole_run.findings import public_fix


def write_plan(run: Run, suspicion: Suspicion, shares: Mapping[str, float]) -> tuple[PlanStep, ...]:
    changes, done = [], []
    for cause, needs in plan_order(suspicion, shares).items():
        done.append(suspicion.fixes[cause])
        predicted_ns = run.length(done)
        reach, trust = forecast(run, done, predicted_ns)
        names = [str(public_fix(suspicion.fixes[one])) for one in (cause, *needs)]
        changes.append(PlanStep(cause, names[0], predicted_ns, reach, tuple(names[1:]), trust.level))
    return tuple(changes)
