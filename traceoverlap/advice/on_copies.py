"""Advice on the copies themselves: pin them, make them async, or batch them."""

import numpy as np

from traceoverlap.advice.situation import COPIES, Advice, Situation, advice
from traceoverlap.core.host_work import has_loader
from traceoverlap.core.schema import TINY_BYTES, OpKind
from traceoverlap.core.trace import column
from traceoverlap.core.units import format_bytes, format_time
from traceoverlap.diagnose.cause import typical
from traceoverlap.graph.dataflow import is_bulk
from traceoverlap.graph.program import DOWN, PAGEABLE, STAGED, UP

_PINNING_NS_PER_BYTE = 0.7  # the slower of two machines; see docs/advice.md
_FEW = 3  # copies, whose buffers are then hardly reused
_POOLED = ("pytorch", "cupy")  # they hand a dropped pinned buffer out again
_PIN_A_LOADER = {True: "Give the DataLoader pin_memory=True.", False: "A loader does so with pin_memory=True."}
_KEPT_RESULTS = "If you keep the results, as frames in a list, give each its own part of one large pinned array."
_USED_ONCE = "Pinning can take longer than one copy saves, so this pays only if the buffers are used again."
_OWN_BUFFERS = "Each thread needs buffers of its own."
_RETURNS_EARLY = "An async copy then returns early, so wait for it before you read or refill its buffer."
_MAPPED = "This GPU shares the host's memory, so kernels can also use a mapped buffer without a copy."
_BUFFERS = {"upload": "the uploads' buffers", "download": "the downloads' buffers"}


def _pinning(size: float) -> str:
    return f"{format_bytes(size)} takes up to {format_time(size * _PINNING_NS_PER_BYTE)}"


def _are_few(case: Situation) -> bool:
    lanes = case.program.lane[case.actions]
    return bool(max((lanes == UP).sum(), (lanes == DOWN).sum()) < _FEW)


def _cost_of_pinning(case: Situation) -> str:
    sizes, lanes = case.program.bytes[case.actions], case.program.lane[case.actions]
    if sizes.max() <= TINY_BYTES:
        return "Copies this small gain only the staging; the wait for each value stays."
    cost = f"Cost: pinning a buffer of {_pinning(sizes.max())}"
    if _are_few(case):
        return f"{cost}."
    if case.direction != "upload" and (lanes == DOWN).sum() >= _FEW:
        return f"{cost}; if you keep every result pinned, {_pinning(sizes[lanes == DOWN].sum())}."
    if has_loader(case.study.trace):
        return f"{cost}, and locks that memory; a DataLoader pins one for each batch that it prefetches."
    return f"{cost}, and locks that memory."


def _pin_snippet(case: Situation) -> str:
    uploads: tuple[str, ...] = ()
    if case.direction != "download":
        uploads = ("pin-loader", "pin-upload") if has_loader(case.study.trace) else ("pin-upload",)
    downloads = ("pin-download",) if case.direction != "upload" else ()
    return (case.snippet("pin-both") if uploads and downloads else "") or case.snippet(*uploads, *downloads)


def pin(case: Situation) -> Advice:
    if case.framework == "jax":
        return advice(
            "XLA stages these copies itself. Keep the arrays on the GPU, or between steps in a sharding with "
            "memory_kind='pinned_host'.",
            _cost_of_pinning(case),
        )
    if writer := case.mostly_within("output"):
        return advice(
            f"{writer} makes these downloads itself. Copy what you save into pinned buffers that you keep, and save "
            "those.",
            _cost_of_pinning(case),
        )
    uploads = ""
    if case.program.has(STAGED)[case.actions].any():
        uploads = "CuPy copies each input into a pinned buffer, so make the data there in the first place."
    elif case.direction != "download":
        uploads = case.in_framework(
            pytorch=f"{_PIN_A_LOADER[has_loader(case.study.trace)]} A pin_memory() before each upload gains nothing.",
            rest="Make the input in that memory: copying it in at each step gains little.",
        )
    is_data = is_bulk(case.program)[case.actions]
    downloads_data = case.direction != "upload" and (is_data & (case.program.lane[case.actions] == DOWN)).any()
    # PyTorch and CuPy wait for their own async calls. Elsewhere, pageable memory may be all that makes one wait.
    may_stop_waiting = case.framework in ("tensorrt", "other") or (
        case.framework not in _POOLED and downloads_data and case.mostly_calls("Async")
    )
    shares_memory = column(case.study.trace.devices, "integrated").any()
    return advice(
        f"Pin {_BUFFERS.get(case.direction or '', 'the host buffers of both directions')}, once.",
        uploads,
        _USED_ONCE if _are_few(case) and is_data.any() else "",
        _KEPT_RESULTS if downloads_data and not _are_few(case) else "",
        _OWN_BUFFERS if len(np.unique(case.program.thread[case.actions[is_data]])) > 1 else "",
        _RETURNS_EARLY if may_stop_waiting else "",
        _MAPPED if shares_memory else "",
        _cost_of_pinning(case),
        snippet=_pin_snippet(case),
    )


def keep_on_the_gpu(case: Situation) -> Advice:
    return advice(
        case.in_framework(
            numba="numba copies each NumPy array that a kernel gets up and down again. Pass device arrays: "
            "cuda.to_device once before the loop, and copy_to_host only where the host reads one.",
            rest="Keep the arrays on the GPU: upload once before the loop, and download only where the host reads one.",
        ),
        "Upload an array again wherever the host changes it.",
        "Cost: the arrays keep their GPU memory.",
    )


def async_snippet(case: Situation, direction: str | None) -> str:
    """JAX's uploads never hold the host."""
    only_downloads = case.framework == "jax" and direction == "both"
    return case.snippet("async-download" if only_downloads else f"async-{direction}")


def cost_of_async(case: Situation, direction: str | None) -> str:
    if direction not in ("download", "both"):
        return ""
    if case.framework in (*_POOLED, "jax"):
        return "Cost: each result comes a step late."
    return "Cost: a pinned buffer for each result that is under way."


def make_async(case: Situation) -> Advice:
    kinds, direction = case.program.kind[case.actions], case.direction
    if direction is None and (kinds == OpKind.OTHER_COPY).any():
        return advice(
            "These copies go from host to host, yet wait for the GPU, as their async form does too. Copy without "
            "CUDA, and wait only for the async copies that use either buffer.",
            snippet=case.snippet("host-copy"),
        )
    if direction is None:
        return advice("Make these copies async, in the stream of the kernels that use their data.")
    if case.data_direction == "both":  # the call may be all that guards the other direction's buffer
        direction = "both"
    some_are_pageable = case.program.has(PAGEABLE)[case.actions].any()
    return advice(
        f"Make the {COPIES[direction]} async, in the stream of their kernels, and wait before the host touches "
        "a buffer.",
        "That frees the host only where their memory is pinned." if some_are_pageable else "",
        cost_of_async(case, direction),
        snippet=async_snippet(case, direction),
    )


def batch(case: Situation) -> Advice:
    direction = case.direction or case.data_direction
    of_size = f" of {format_bytes(typical(case.program.bytes[case.actions]))}" if len(case.actions) else ""
    scattered = "For rows with a pitch there is cudaMemcpy2DAsync"
    scattered += ", and for scattered pieces cudaMemcpyBatchAsync (CUDA 12.8)." if case.driver_has(12, 8) else "."
    shown = "upload" if direction == "both" else direction  # the two snippets use one name for different buffers
    return advice(
        f"Batch the {COPIES[direction]}{of_size}: keep the pieces in one buffer, and copy it with one call.",
        "Do so in both directions." if direction == "both" else "",
        case.in_framework(cuda=scattered),
        "Cost: packing scattered pieces, which the prediction leaves out.",
        snippet=case.snippet(f"batch-{shown}"),
    )
