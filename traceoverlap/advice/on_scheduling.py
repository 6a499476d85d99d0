"""Advice on which stream gets what, and in which order."""

import numpy as np

from traceoverlap.advice.situation import COPIES, Advice, Situation, advice
from traceoverlap.core.units import format_bytes
from traceoverlap.diagnose.cause import typical
from traceoverlap.diagnose.recipes import recipe
from traceoverlap.graph.dataflow import is_bulk, is_kernel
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


def _threads_share_a_stream(case: Situation) -> bool:
    """Whether several threads each bring their own data and kernels to one stream. Autograd's thread brings no data."""
    program = case.program
    pair = program.stream.astype(np.int64) << 32 | program.thread
    pairs = np.intersect1d(pair[is_bulk(program)], pair[is_kernel(program)])
    return len(np.unique(pairs >> 32)) < len(pairs)


def _stream_per_thread(case: Situation) -> Advice:
    return advice(
        "Several threads share one stream. Give each a stream and buffers of its own, and let it wait only for that "
        "stream. Where one thread needs another's result, add an event.",
        case.in_framework(cuda="nvcc --default-stream per-thread gives each its own default stream."),
        snippet=recipe("stream-per-thread", case.framework),
    )


def add_streams(case: Situation) -> Advice:
    if case.framework == "jax":
        return advice(_XLA_DECIDES)
    if _threads_share_a_stream(case):
        return _stream_per_thread(case)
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
    if _threads_share_a_stream(case):
        return _stream_per_thread(case)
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
        f"Cut the data into {case.fix.value} chunks, and deal them over {DEFAULT_STREAMS} streams. A chunk's kernels "
        "must need only that chunk.",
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
