"""The line that accounts for a run outside its steady part."""

from traceoverlap.core.units import counted, format_time
from traceoverlap.structure.layout import Layout

_SLIGHT = 0.01  # of the window; a shorter phase goes unmentioned


def _besides(layout: Layout) -> list[str]:
    main, found = layout.main, []
    if more_ns := main.spans.length - (main.end_ns - main.start_ns):
        found.append(f"{counted(main.step_count - main.count, 'more such step')} ({format_time(more_ns)})")
    for part in layout.parts[1:]:
        found.append(f"{counted(part.step_count, 'step')} of another kind ({format_time(part.spans.length)})")
    if layout.pauses.length > _SLIGHT * (layout.end_ns - layout.start_ns):
        found.append(f"{counted(len(layout.pauses.start), 'pause')} ({format_time(layout.pauses.length)})")
    return found


def describe_rest(layout: Layout) -> str:
    whole_ns, them = layout.end_ns - layout.start_ns, "them" if layout.main.step_count else "it"
    set_up_ns, tear_down_ns, said = layout.set_up.length, layout.tear_down.length, []
    if set_up_ns > _SLIGHT * whole_ns:
        most = f", which is {min(set_up_ns / whole_ns, 0.99):.0%} of the run" if 2 * set_up_ns > whole_ns else ""
        said.append(f"Before {them}: {format_time(set_up_ns)} of set-up{most}.")
    if besides := _besides(layout):
        said.append(f"Also: {', '.join(besides)}.")
    if tear_down_ns > _SLIGHT * whole_ns:
        said.append(f"After {them}: {format_time(tear_down_ns)}.")
    return " ".join(said)
