"""The run moves the same data through the same kernels several times, each time with another schedule, as a program
does that times a plain version against one with streams. The findings then mix versions of which you will keep one, and
the pauses between them are checks and set-up that nobody times.

**What to do:** compare the times in the note, and analyse one version with the `--from` and `--to` that it gives. An
NVTX range around each version lets you choose it with `--nvtx`.
"""

from traceoverlap.core.units import counted, format_time
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.measure.variants import Schedule, Variant, find_variants
from traceoverlap.result.types import Note

_LOOP = 3  # passes
ROLE = Role(
    headline="The run does the same work in {count:.0f} ways, and the fastest is {ratio:.1f}x as fast as the slowest.",
    cost="mixed_ns",
    stands_alone=True,
)


def _described(schedule: Schedule) -> str:
    uploads = counted(schedule.uploads, "pageable upload" if schedule.pageable else "upload")
    order = ", stage by stage" if schedule.stage_by_stage else ""
    return f"{uploads} in {counted(schedule.streams, 'stream')}{order}"


def _window(variant: Variant) -> str:
    return f"--from {variant.start_ns / 1e9:.9f}s --to {variant.end_ns / 1e9:.9f}s"


def find(clues: Clues) -> Note | None:
    if not (variants := find_variants(clues.run.divided.outline)):
        return None
    fastest, slowest = min(variants, key=lambda one: one.time_ns), max(variants, key=lambda one: one.time_ns)
    times = "; ".join(f"{format_time(one.time_ns)} as {_described(one.schedule)}" for one in variants)
    advice = f"For what still holds the fastest back, add {_window(fastest)}. For the slowest, add {_window(slowest)}."
    # A loop is diagnosed by itself. Without one, every figure mixes the versions.
    has_a_loop = clues.run.step_count or any(one.passes >= _LOOP for one in variants)
    figures = {
        "count": len(variants),
        "ratio": slowest.time_ns / max(fastest.time_ns, 1),
        "mixed_ns": 0 if has_a_loop else clues.run.wall_ns,
        "fastest_ns": fastest.time_ns,
        "slowest_ns": slowest.time_ns,
    }
    return Note("variants", f"One after another, the same data takes {times}.", figures, advice=advice)
