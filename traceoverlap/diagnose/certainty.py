"""How far to trust the model of a run, and each prediction that is made with it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import communicating
from traceoverlap.core.neighbours import pick
from traceoverlap.core.schema import OpKind
from traceoverlap.core.units import counted, format_time
from traceoverlap.graph.dataflow import is_bulk, is_kernel
from traceoverlap.graph.infer.timing import spread
from traceoverlap.graph.infer.unnamed_waits import unnamed_stream_waits
from traceoverlap.graph.program import DOWN, FAULTING, OP, RIGID, ROUND_TRIP, UP
from traceoverlap.measure.describe import several_processes
from traceoverlap.measure.fit import Fit
from traceoverlap.measure.run import Run
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import CATALOGUE, Fix
from traceoverlap.replay.hardware import Constant

RUN_TO_RUN = 0.03  # two recordings of one program differ by about this much
LEVELS = ("high", "medium", "low")
_MISFIT = (0.03, 0.10)  # of the window; from these on the confidence is medium, and low
_UNEXPLAINED_WAITS = (0.05, 0.20)
WHY_THE_RANGE_IS_WIDE = "The time hangs on the host's speed, or on a rate that had to be assumed."
_WIDE = (0.12, 0.50)  # how far a range reaches from its prediction
_FROM_SHORT_KERNELS = 0.3  # a short kernel says little about the time of another size
_SAMPLE = 100_000
_ROUNDS = 10
_SHORT_OP_NS = 30_000


class Doubt(NamedTuple):
    level: str
    text: str


class Trust(NamedTuple):
    """The gravest reason comes first."""

    level: str
    reasons: tuple[str, ...]


class Forecast(NamedTuple):
    range_ns: tuple[int, int]
    trust: Trust


def _judged(share: float, limits: tuple[float, float], text: str) -> Iterator[Doubt]:
    if share > limits[0]:
        yield Doubt("low" if share > limits[1] else "medium", text)


def _trust(doubts: Sequence[Doubt]) -> Trust:
    ranked = sorted(doubts, key=lambda doubt: -LEVELS.index(doubt.level))
    return Trust(ranked[0].level if ranked else "high", tuple(dict.fromkeys(doubt.text for doubt in ranked)))


def _fit_doubts(run: Run) -> Iterator[Doubt]:
    wall_ns, missed = run.wall_ns, run.wall_ns - run.replay_ns
    fit = Fit(run.total(lambda study: study.fit.late_ns), run.total(lambda study: study.fit.absorbed_ns))
    held = ": something that the trace or the model lacks held the GPU." if missed > 0 else "."
    yield from _judged(
        abs(missed) / wall_ns,
        _MISFIT,
        f"The replay is {abs(missed) / wall_ns:.0%} {'shorter' if missed > 0 else 'longer'} than the recording, so "
        f"{format_time(abs(missed))} is unexplained{held}",
    )
    if fit.late_ns > 2 * missed:  # or else it is the same time
        late = f"For {fit.late_ns / wall_ns:.0%} of the time, an operation that no rule holds back did not start."
        yield from _judged(fit.late_ns / wall_ns, _UNEXPLAINED_WAITS, late)
    absorbed = f"For {fit.absorbed_ns / wall_ns:.0%} of the time, the host was held in calls for no known reason."
    yield from _judged(fit.absorbed_ns / wall_ns, _UNEXPLAINED_WAITS, absorbed)


def pace_ns(study: Study) -> int:
    """The period of a loop whose long pauses vary so as to keep it, or 0."""
    program, enter = study.seen.program, study.seen.timing.enter
    longest = int(program.gap.argmax())
    pauses = np.flatnonzero((program.gap > program.gap[longest] / 3) & (program.thread == program.thread[longest]))[1:]
    if len(pauses) < _ROUNDS or program.gap[pauses].sum() < study.wall_ns / 5:
        return 0
    periods, gaps = np.diff(enter[pauses]), program.gap[pauses[1:]]
    return int(np.median(periods)) if spread(periods) < spread(gaps) / 4 else 0


def _blind_spots(run: Run) -> Iterator[str]:
    study, program = run.main, run.main.seen.program
    if study.trace.platform != "linux":
        yield "Windows and WSL2 batch and reorder GPU work in ways that a trace does not show."
    ops = program.enqueues == OP
    if (unknown := int((program.has(RIGID) & (study.recording.call < 0)).sum())) > 0.1 * ops.sum():
        yield f"The calls of {counted(unknown, 'operation')} are not in the trace, so no fix moves them."
    if (unnamed := int(unnamed_stream_waits(program).sum())) > 2 and np.ptp(program.stream[ops]):
        yield (
            f"The trace does not say which events {unnamed:,} stream waits were for, so that is inferred from timing. "
            + study.trace.profiler.to_name_waits
        )
    if period_ns := pace_ns(study):
        yield (
            f"The loop starts every {format_time(period_ns)}, however long its work takes. If a camera or a timer sets "
            "that pace, a fix shortens each round, but not the run."
        )
    if any(one.seen.program.has(FAULTING).any() for one in run.large):
        yield "Kernels stall on managed memory, and the trace does not show how long they take without."
    if several_processes(study.trace):
        yield "The trace does not show where its processes wait for each other."


def _past_set_up(study: Study) -> int:
    """How many operations show that the work had begun: kernels, and downloads of data."""
    program = study.seen.program
    return int((is_kernel(program) | (is_bulk(program) & (program.lane == DOWN))).sum())


def _model_doubts(run: Run) -> list[Doubt]:
    doubts = [Doubt("low", text) for one in run.stretches for text in one.study.trace.doubts]
    doubts += [*_fit_doubts(run), *(Doubt("medium", text) for text in _blind_spots(run))]
    if run.step_count and run.tree.doubt:
        doubts.append(Doubt("medium", run.tree.doubt))
    if not (run.total(_past_set_up) or run.divided.selection.is_chosen):
        doubts.insert(0, Doubt("low", "The program may have ended, or the capture stopped, before its work began."))
    return doubts


def confidence(run: Run) -> Trust:
    """In the model of the recorded run."""
    return _trust(_model_doubts(run))


def _kernels_are_short(study: Study) -> bool:
    program = study.seen.program
    work = program.work[:_SAMPLE][program.kind[:_SAMPLE] == OpKind.KERNEL]
    return bool(len(work) and np.median(work) < _SHORT_OP_NS)


def _margin(study: Study, fixes: Sequence[Fix]) -> float:
    from_short_kernels = any(fix.name == "chunk" for fix in fixes) and _kernels_are_short(study)
    return max(RUN_TO_RUN, _FROM_SHORT_KERNELS * from_short_kernels, *(CATALOGUE[fix.name].rough for fix in fixes))


def _nccl_ns(study: Study) -> int:
    return int(study.seen.program.work[pick(communicating(study.trace), study.recording.op, False)].sum())


def doubt_on_the_data(fix_name: str) -> str:
    return f"The trace does not show whether the data allows {fix_name}."


def _fix_doubts(run: Run, fixes: Sequence[Fix]) -> Iterator[str]:
    if run.total(_nccl_ns) > 0.05 * run.wall_ns:
        yield "NCCL kernels wait for other ranks, so this one may only wait longer in them."
    trips_were_seen = any(one.seen.program.has(ROUND_TRIP).any() for one in run.large)
    for fix in fixes:
        if CATALOGUE[fix.name].guesses_the_data and not (fix.name == "resident" and trips_were_seen):
            yield doubt_on_the_data(fix.name)
    if Fix("no-sync") in fixes and any((one.flow.decisions & one.seen.program.blocks).any() for one in run.large):
        yield "Some of the waits that go look like decisions, which the host needs."


def forecast(run: Run, fixes: Sequence[Fix], predicted_ns: int) -> Forecast:
    """The range spans replays with the host and every assumed constant at their fast and their slow ends, and under
    each other reading of the trace. It is widened by noise and by the replay's miss."""
    doubts, lengths = _model_doubts(run), run.replays
    ratios, open_ratios = [1.0], [1.0]
    if fixes:
        chosen_ns = max(lengths.length(fixes), 1)
        ratios += [lengths.extreme(slow).length(fixes) / chosen_ns for slow in (False, True)]
        doubts += [Doubt("medium", text) for text in _fix_doubts(run, fixes)]
        for doubt, other in run.readings.items():
            open_ratios.append(other.length(fixes) / other.length() * lengths.length() / chosen_ns)
            doubts += _judged(abs(open_ratios[-1] - 1), (2 * RUN_TO_RUN, np.inf), doubt)
    margin, missed = _margin(run.main, fixes), run.wall_ns - run.replay_ns
    low = predicted_ns * min(*ratios, *open_ratios) * (1 - margin) * min(run.wall_ns / max(run.replay_ns, 1), 1)
    high = predicted_ns * max(*ratios, *open_ratios) * (1 + margin) + max(missed, 0)
    reach = max(high - predicted_ns, predicted_ns - low) / max(predicted_ns, 1)
    if reach > _WIDE[0] and not doubts:
        doubts += _judged(reach, _WIDE, WHY_THE_RANGE_IS_WIDE)
    return Forecast((round(low), round(high)), _trust(doubts))


def _about(constants: list[Constant], unit: str, digits: int) -> str:
    values = " and ".join(dict.fromkeys(f"{constant.value:.{digits}f}" for constant in constants))
    return f"{values}{unit} ({' and '.join(dict.fromkeys(constant.source for constant in constants))})"


def assumptions(run: Run, fixes: Sequence[Fix]) -> tuple[str, ...]:
    """What the fixes assume of the data, and which of the hardware's numbers they rest on."""
    found = [CATALOGUE[fix.name].assumes for fix in fixes]
    study, _ = run.most(lambda study: study.seen.program.bytes.sum())
    program, names = study.seen.program, {fix.name for fix in fixes}
    lanes = [lane for lane in (UP, DOWN) if (is_bulk(program) & (program.lane == lane)).any()]
    device = study.replayer.base.hardware.devices[study.seen.streams.device[program.stream[program.bytes.argmax()]]]
    if lanes and names & {"pin", "batch-copies", "chunk", "prefetch"} and "link" not in names:
        rates = [device.rate[lane] for lane in lanes]
        hint = "; --pinned-rate sets it" if any(rate.source == "assumed" for rate in rates) else ""
        found.append(f"Pinned copies run at {_about(rates, ' GB/s', 0)}{hint}.")
    if len(lanes) == 2 and names - {"warm-up", "kernels", "prefetch", "graph", "input", "host", "resident"}:
        hint = "; --duplex sets it" if any(factor.source == "assumed" for factor in device.duplex) else ""
        found.append(f"Uploads and downloads slow each other by {_about(list(device.duplex), 'x', 2)}{hint}.")
    if fixes and UP in lanes and study.framework == "pytorch" and "input" not in names and not program.due.any():
        found.append("The input keeps up with the new pace; the trace shows only that it keeps up with the old one.")
    if fixes and run.total(_nccl_ns):
        found.append("NCCL kernels keep their recorded durations, which include waiting for other ranks.")
    if fixes and several_processes(study.trace):
        found.append("Time in which a process waits for another on the host, as in MPI, stays as recorded.")
    return tuple(dict.fromkeys(found))
