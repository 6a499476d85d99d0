"""The sections of a diagnosis that are folded away, or shown only with --verbose."""

from collections.abc import Iterator

from traceoverlap.core.units import counted, format_bytes, format_instant, format_time
from traceoverlap.report.document import Line, Section, Table
from traceoverlap.result.types import Device, Loop, Phase, Repeats, Result

_MOST_STEPS = 12


def _device(device: Device) -> Iterator[Line]:
    nccl = f"; {format_time(device.communication_ns)} of that is NCCL" if device.communication_ns else ""
    yield Line("Kernels", f"{device.kernel_count:,}, busy {format_time(device.kernel_busy_ns)}{nccl}")
    for one in device.directions:
        if one.busy_ns:
            rates = "".join(
                f"; {counted(rate.count, f'{rate.memory} copy', f'{rate.memory} copies')}, "
                f"{format_bytes(rate.bytes)} at {rate.gb_per_s:.1f} GB/s"
                for rate in device.bandwidth
                if rate.direction == one.direction
            )
            busy = f"busy {format_time(one.busy_ns)}, {format_time(one.overlap_ns)} beside kernels"
            yield Line(one.direction.capitalize(), busy + rates)
    yield Line("Model", ", ".join(f"{one.name} {one.value:,g} {one.unit} ({one.source})" for one in device.constants))


def _steps(repeats: Repeats) -> Table:
    rows = []
    for number, step in enumerate(repeats.steps[:_MOST_STEPS]):
        times = step.wall_ns, step.possible_ns, step.kernel_busy_ns, step.copy_busy_ns, step.overlap_ns
        remark = "warm-up" if step.warm_up else ""
        rows.append([str(number), format_instant(step.start_ns), *map(format_time, times), remark])
    return Table([">", "at", ">wall", ">possible", ">kernels", ">copies", ">overlap", ""], rows)


def _phase(phase: Phase) -> list[str]:
    steps = f"{phase.step_count:,} of {format_time(phase.step_ns or 0)}" if phase.step_count else ""
    span = format_instant(phase.start_ns), format_instant(phase.end_ns)
    return [phase.kind, format_time(phase.wall_ns), *span, f"{phase.stretch_count:,}", steps, phase.name or ""]


def _loop(number: int, loop: Loop) -> list[str]:
    inside = "" if loop.parent is None else str(loop.parent)
    name = f"{number} (the steps)" if loop.counted else str(number)
    return [name, inside, f"{loop.step_count:,}", format_time(loop.step_ns), loop.name or ""]


def details(whole: Result) -> Iterator[Section]:
    result = whole.steady or whole
    window = f"{format_instant(result.window.start_ns)} to {format_instant(result.window.end_ns)}"
    blocks: list[Line | Table] = [Line("Window", window)]
    if profiler := whole.recorded_with:
        exporter = f"; exported by version {profiler.version}" if profiler.version else ""
        blocks.append(Line("Recorded", f"with {profiler.name}{exporter}"))
    if len(whole.phases) > 1:
        headers = ["phase", ">time", "from", "to", ">stretches", "steps", "range"]
        blocks += [Line("Whole run", whole.verdict), Table(headers, [_phase(phase) for phase in whole.phases])]
    yield Section("The window and the run", blocks, minor=True)
    if whole.loops:
        headers = ["loop", "inside", ">steps", ">each", "range"]
        yield Section("Loops", [Table(headers, [_loop(*one) for one in enumerate(whole.loops)])], minor=True)
    for device in result.devices:
        yield Section(f"GPU {device.id} {device.name}", list(_device(device)), minor=True)
    for repeats in result.repeats:
        title = f"'{repeats.name}', {min(repeats.count, _MOST_STEPS)} of {repeats.count:,}"
        yield Section(title, [_steps(repeats)], minor=True)
    if result.counters:
        rows = [[f"{counter.count:,}", counter.meaning] for counter in result.counters]
        yield Section("Rows that were unmatched, dropped or repaired", [Table([">rows", "meaning"], rows)], minor=True)
