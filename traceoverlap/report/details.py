"""The parts of the terminal report that only --verbose shows."""

from collections.abc import Iterator

from rich.console import RenderableType

from traceoverlap.analysis.result import Device, Repeats, Result
from traceoverlap.report.terminal import labelled, plain_table, text
from traceoverlap.units import counted, format_bytes, format_instant, format_time

_MOST_STEPS = 12
_MOST_SHARES = 5


def _device(device: Device) -> RenderableType:
    rows = [
        ("  kernels", f"{device.kernel_count:,}, busy {format_time(device.kernel_busy_ns)}"),
        *[("  NCCL", f"{format_time(device.communication_ns)} of that is communication")]
        * bool(device.communication_ns),
    ]
    for one in device.directions:
        if one.busy_ns:
            rates = "".join(
                f"; {counted(rate.count, f'{rate.memory} copy', f'{rate.memory} copies')}, "
                f"{format_bytes(rate.bytes)} at {rate.gb_per_s:.1f} GB/s"
                for rate in device.bandwidth
                if rate.direction == one.direction
            )
            rows.append(
                (
                    f"  {one.direction}",
                    f"busy {format_time(one.busy_ns)}, {format_time(one.overlap_ns)} beside kernels{rates}",
                )
            )
    rows.append(("  model", ", ".join(f"{c.name} {c.value:,g} {c.unit} ({c.source})" for c in device.constants)))
    return labelled(rows)


def _steps(repeats: Repeats) -> RenderableType:
    table = plain_table(">", "at", ">wall", ">possible", ">kernels", ">copies", ">overlap", "")
    for number, step in enumerate(repeats.steps[:_MOST_STEPS]):
        times = (step.wall_ns, step.possible_ns, step.kernel_busy_ns, step.copy_busy_ns, step.overlap_ns)
        table.add_row(f"  {number}", format_instant(step.start_ns), *map(format_time, times), "warm-up" * step.warm_up)
    return table


def details(result: Result) -> Iterator[RenderableType]:
    yield text(f"Window {format_instant(result.window.start_ns)} to {format_instant(result.window.end_ns)}", "bold")
    for device in result.devices:
        yield text(f"GPU {device.id} {device.name}", "bold")
        yield _device(device)
    for finding in result.findings:
        yield text(f"{finding.cause}, fixed by {finding.fix}", "bold")
        rows = [("  assumes", assumption) for assumption in finding.assumptions]
        for label, shares in (("  in range", finding.by_range), ("  from", finding.by_stack)):
            rows += [
                (label, f"{share.name}: {format_time(share.lost_ns)} in {counted(share.count, 'call')}")
                for share in shares[:_MOST_SHARES]
            ]
        yield labelled(rows)
    for repeats in result.repeats:
        yield text(f"'{repeats.name}', {min(repeats.count, _MOST_STEPS)} of {repeats.count:,}", "bold")
        yield _steps(repeats)
    if result.counters:
        yield text("Rows that were unmatched, dropped or repaired", "bold")
        yield labelled((f"  {counter.count:,}", counter.meaning) for counter in result.counters)
