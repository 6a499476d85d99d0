"""Advice on which stream gets what, and in which order."""

from traceoverlap.advice.situation import COPIES, Advice, Situation, advice
from traceoverlap.core.units import format_bytes
from traceoverlap.diagnose.cause import typical
from traceoverlap.graph.dataflow import is_bulk
from traceoverlap.graph.program import DOWN, UP
from traceoverlap.replay.fixes.streams import DEFAULT_STREAMS

_STAGES = 3  # upload, kernels and download
_XLA_DECIDES = "XLA chooses the streams. Call jax.device_put a step ahead, and copy_to_host_async() on each result."


def _pipeline(case: Situation, name: str, **values: object) -> str:
    """A snippet that uploads and downloads each chunk fits only a program that does both."""
    return case.snippet(name, **values) if case.data_direction == "both" else ""


def _cost_of_buffers(case: Situation, count: int) -> str:
    program, bulk = case.program, is_bulk(case.program)
    chunk = sum(typical(program.bytes[bulk & (program.lane == lane)]) for lane in (UP, DOWN))
    at_least = f", at least {format_bytes(count * chunk)}" if chunk else ""
    return f"Cost: GPU memory for {count} chunks at once{at_least}."


def add_streams(case: Situation) -> Advice:
    if case.framework == "jax":
        return advice(_XLA_DECIDES)
    if case.fix.name == "streams":
        return advice(
            f"If no chunk needs another's result, deal them round-robin over {DEFAULT_STREAMS} streams, each with its "
            "own buffers.",
            case.in_framework(tensorrt="Each also needs an execution context of its own."),
            _cost_of_buffers(case, DEFAULT_STREAMS),
            snippet=_pipeline(case, "over-streams"),
        )
    direction = case.data_direction
    both = direction == "both"
    return advice(
        f"Move the {COPIES[direction]} to {'side streams' if both else 'a side stream'}, joined by events; the kernels "
        "keep their order. A buffer is reused only after its last reader.",
        _cost_of_buffers(case, _STAGES if both else 2),
        snippet=case.snippet("ring", depth=_STAGES) if both else case.snippet(f"side-{direction}"),
    )


def leave_default_stream(case: Situation) -> Advice:
    return advice(
        "Give those calls the stream of their chunk. Where one needs another stream's result, add an event: the "
        "barrier no longer orders them.",
        snippet=_pipeline(case, "over-streams"),
    )


def depth_first(case: Situation) -> Advice:
    return advice(
        "Issue each chunk's upload, kernel and download together, in one loop.", snippet=_pipeline(case, "over-streams")
    )


def add_buffers(case: Situation) -> Advice:
    return advice(
        f"Use a ring of {case.fix.value} buffers, and let each chunk wait for the one {case.fix.value} places back.",
        _cost_of_buffers(case, int(case.fix.value or 0)),
        snippet=_pipeline(case, "ring", depth=case.fix.value),
    )


def cut_into_chunks(case: Situation) -> Advice:
    return advice(
        f"If each part of the result needs only its own part of the data, cut that into {case.fix.value} chunks over "
        f"{DEFAULT_STREAMS} streams.",
        case.in_framework(jax=_XLA_DECIDES, tensorrt="Those are smaller batches, with a context for each stream."),
        snippet=_pipeline(case, "chunks", chunks=case.fix.value),
    )


def urgent_first(case: Situation) -> Advice:
    direction = case.direction or case.data_direction
    copy = direction if direction in ("upload", "download") else "copy"
    return advice(
        f"Issue the {copy} that work depends on first. If it is not ready by then, send the long one in pieces, with "
        "a pause between them.",
        "Cost: the long one ends later.",
        snippet=case.snippet("urgent-first") if direction == "upload" else "",
    )


def when_ready(case: Situation) -> Advice:
    return advice(
        "Wait on the host for a stream's kernels before you issue the copy that follows them, or raise "
        "CUDA_DEVICE_MAX_CONNECTIONS (at most 32) if the GPU has copy engines to spare.",
        "Cost: that thread issues nothing while it waits.",
    )
