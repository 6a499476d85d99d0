"""Where compute is the limit: the kernels to work on, and how to look inside the first."""

from collections.abc import Iterator

from traceoverlap.core.text import printable
from traceoverlap.report.document import Block, Code, Line, Table
from traceoverlap.report.wording.times import each
from traceoverlap.result.totals import busiest
from traceoverlap.result.types import Result

_SHOWN = 3  # where room is short
_MOSTLY = 0.5
_SLIGHT = 0.01
_LONGEST_NAME = 60


def kernel_blocks(result: Result) -> Iterator[Block]:
    """They are only for the details if something else limits the run, or if a plan comes first and none stands out."""
    kernels = result.top_kernels
    if not kernels:
        return
    mostly_computes = 2 * busiest(result.devices).possible_kernel_busy_ns > result.possible_ns
    is_the_limit = result.limit == "compute" and mostly_computes
    is_next = is_the_limit and not result.worth_fixing
    stands_out = len(kernels) > 1 and kernels[0].share > _MOSTLY
    is_shown = is_next or (is_the_limit and stands_out)
    named: list[str] = []
    for kernel in kernels[:_SHOWN]:
        if named and kernel.share < _SLIGHT:
            break
        place = f" at {kernel.line.name}" if kernel.line and (kernel is kernels[0] or is_next) else ""
        named.append(f"{printable(kernel.name, _LONGEST_NAME)} {kernel.share:.0%}{place}")
    look_inside = " To see what limits the first:" if kernels[0].ncu else ""
    yield Line("Kernels", f"Of the kernel time: {', '.join(named)}.{look_inside}", minor=not is_shown)
    if kernels[0].ncu:
        yield Code(kernels[0].ncu, minor=not is_shown)
    rows = [
        [one.name, f"{one.share:.0%}", each(result, one.busy_ns), f"{one.count:,}", one.line.name if one.line else ""]
        for one in kernels
    ]
    time = ">a step" if result.step_count else ">time"
    yield Table(["Kernel", ">share", time, ">launches", "launched at"], rows, minor=True)
