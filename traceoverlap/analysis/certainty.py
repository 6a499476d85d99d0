"""How far to trust a prediction: its range, what it assumes, and the confidence in the model."""

from collections.abc import Sequence

import numpy as np

from traceoverlap.analysis.describe import several_processes
from traceoverlap.analysis.study import Study
from traceoverlap.frameworks import communicating
from traceoverlap.graph.gaps import spread
from traceoverlap.graph.neighbours import pick
from traceoverlap.graph.program import DOWN, FAULTING, MARK, ON_EVENT, OP, POLL, UP
from traceoverlap.replay.catalogue import CATALOGUE, Fix
from traceoverlap.replay.fixes.chains import is_kernel
from traceoverlap.replay.hardware import Constant
from traceoverlap.schema import OpKind
from traceoverlap.units import counted, format_time

RUN_TO_RUN = 0.03  # two recordings of one program differ by about this much
_ROUGH = {"prefetch": 0.5, "native-driver": 0.2, "mps": 0.2, "graph": 0.2}
_LAUNCH_BOUND = 0.2
_FROM_SHORT_KERNELS = 0.3  # a short kernel says little about the time of another size
_SAMPLE = 100_000
_ROUNDS = 10
_SHORT_OP_NS = 30_000


def _mean_op_ns(study: Study, fixes: Sequence[Fix], predicted_ns: int) -> float:
    """Roughly how much of the predicted window there is per operation."""
    for name, value in fixes:
        if name == "chunk" and isinstance(value, int):
            return predicted_ns / (3 * value)
    return predicted_ns / int((study.seen.program.action == OP).sum())


def _kernels_are_short(study: Study) -> bool:
    program = study.seen.program
    work = program.work[:_SAMPLE][program.kind[:_SAMPLE] == OpKind.KERNEL]
    return bool(len(work) and np.median(work) < _SHORT_OP_NS)


def predicted_range(study: Study, fixes: Sequence[Fix], predicted_ns: int) -> tuple[int, int]:
    """From replays with every assumed constant at its fast and its slow end, widened by noise and the replay's miss."""
    lengths, ends = study.excerpts, [1.0]
    if fixes:
        ends += [lengths.leaning(slow).length(fixes) / max(lengths.length(fixes), 1) for slow in (False, True)]
    short = bool(fixes) and _mean_op_ns(study, fixes, predicted_ns) < _SHORT_OP_NS
    margin = max([_LAUNCH_BOUND if short else RUN_TO_RUN, *(_ROUGH.get(fix.name, 0) for fix in fixes)])
    if any(fix.name == "chunk" for fix in fixes) and _kernels_are_short(study):
        margin = max(margin, _FROM_SHORT_KERNELS)
    missed = study.wall_ns - study.replay_ns
    low = predicted_ns * min(ends) * (1 - margin) * min(study.wall_ns / max(study.replay_ns, 1), 1)
    return round(low), round(predicted_ns * max(ends) * (1 + margin) + max(missed, 0))


def _about(constants: list[Constant], unit: str, digits: int) -> str:
    values = " and ".join(dict.fromkeys(f"{constant.value:.{digits}f}" for constant in constants))
    return f"{values}{unit} ({' and '.join(dict.fromkeys(constant.source for constant in constants))})"


def assumptions(study: Study, fixes: Sequence[Fix]) -> tuple[str, ...]:
    """What the fixes assume of the data, and which of the hardware's numbers they rest on."""
    found = [CATALOGUE[fix.name].assumes for fix in fixes]
    program, names = study.seen.program, {fix.name for fix in fixes}
    lanes = [lane for lane in (UP, DOWN) if (program.lane == lane).any()]
    device = study.replayer.base.hardware.devices[study.seen.streams.device[program.stream[program.bytes.argmax()]]]
    if lanes and names & {"pin", "batch-copies", "chunk", "prefetch"} and "link" not in names:
        rates = [device.rate[lane] for lane in lanes]
        hint = "; --pinned-rate sets it" if any(rate.source == "assumed" for rate in rates) else ""
        found.append(f"Pinned copies run at {_about(rates, ' GB/s', 0)}{hint}.")
    if len(lanes) == 2 and names - {"warm-up", "kernels", "prefetch", "graph"}:
        hint = "; --duplex sets it" if any(factor.source == "assumed" for factor in device.duplex) else ""
        found.append(f"Uploads and downloads slow each other by {_about(list(device.duplex), 'x', 2)}{hint}.")
    if fixes and communicating(study.trace).any():
        found.append("NCCL kernels keep their recorded durations, which include waiting for other ranks.")
    if fixes and several_processes(study.trace):
        found.append("Time in which a process waits for another on the host, as in MPI, stays as recorded.")
    return tuple(dict.fromkeys(found))


def _pace_ns(study: Study) -> int:
    """The period of a loop whose long pauses vary so as to keep it, or 0."""
    program, enter = study.seen.program, study.seen.timing.enter
    longest = int(program.gap.argmax())
    pauses = np.flatnonzero((program.gap > program.gap[longest] / 3) & (program.thread == program.thread[longest]))[1:]
    if len(pauses) < _ROUNDS or program.gap[pauses].sum() < study.wall_ns / 5:
        return 0
    periods, gaps = np.diff(enter[pauses]), program.gap[pauses[1:]]
    return int(np.median(periods)) if spread(periods) < spread(gaps) / 4 else 0


def confidence(study: Study) -> tuple[str, tuple[str, ...]]:
    program, missed = study.seen.program, study.wall_ns - study.replay_ns
    error, doubts = abs(missed) / study.wall_ns, []
    died = not (is_kernel(program).any() or study.trace.selection.is_chosen)
    if died:
        doubts.append("The program may have ended, or the capture stopped, before its work began.")
    if error > 0.03:
        doubts.append(
            f"The replay is {error:.0%} {'shorter' if missed > 0 else 'longer'} than the recording, so "
            f"{format_time(abs(missed))} is unexplained"
            + (": something that the trace or the model lacks held the GPU." if missed > 0 else ".")
        )
    if study.trace.platform != "linux":
        doubts.append("Windows and WSL2 batch and reorder GPU work in ways that a trace does not show.")
    ops = program.action == OP
    if (unknown := int((ops & (study.recording.call < 0)).sum())) > 0.1 * ops.sum():
        doubts.append(f"The calls of {counted(unknown, 'operation')} are not in the trace, so no fix moves them.")
    waits = (program.action == MARK) & program.has(ON_EVENT)
    if (guessed := int((pick(program.action, program.needs[waits]) != MARK).sum())) > max(2, waits.sum() / 2):
        doubts.append(
            f"The trace does not say which events {guessed:,} stream waits were for, so their timing decided. "
            "Record with --cuda-event-trace=true."
        )
    if (program.has(POLL) & (study.recording.call < 0)).any():
        doubts.append("The polling is inferred from timing; host work as long as the GPU's would look the same.")
    if period_ns := _pace_ns(study):
        doubts.append(
            f"The loop starts every {format_time(period_ns)}, however long its work takes. If a camera or a timer sets "
            "that pace, a fix shortens each round, but not the run."
        )
    if program.has(FAULTING).any():
        doubts.append("Kernels stall on managed memory, and the trace does not show how long they take without.")
    if several_processes(study.trace):
        doubts.append("The trace does not show where its processes wait for each other.")
    return "low" if error > 0.10 or died else "medium" if doubts else "high", tuple(doubts)
