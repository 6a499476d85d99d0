"""What the names of events say."""

import re

from traceoverlap.core.schema import Memory, OpKind

_COPY = re.compile(r"Memcpy (\S+)(?: \((.*) -> (.*)\))?")
_COPY_KINDS = {
    **dict.fromkeys(("HtoD", "HtoA"), OpKind.UPLOAD),
    **dict.fromkeys(("DtoH", "AtoH"), OpKind.DOWNLOAD),
    **dict.fromkeys(("DtoD", "AtoA", "AtoD", "DtoA"), OpKind.DEVICE_COPY),
    "PtoP": OpKind.PEER,
    "HtoH": OpKind.OTHER_COPY,
}
_MEMORIES = {
    "Pageable": Memory.PAGEABLE,
    "Pinned": Memory.PINNED,
    "Managed": Memory.MANAGED,
    "Managed Static": Memory.MANAGED,
}
_UNKNOWN_CALL = "INVALID"
# The calls that matter and that some release of Kineto has no name for, by their id in CUPTI's cupti_runtime_cbid.h.
_NEWER_CALLS = {
    284: "cudaLaunchHostFunc",
    311: "cudaGraphLaunch",
    370: "cudaEventRecordWithFlags",
    373: "cudaMallocAsync",
    375: "cudaFreeAsync",
    391: "cudaMallocFromPoolAsync",
    430: "cudaLaunchKernelExC",
    482: "cudaMemcpyBatchAsync",
    484: "cudaMemcpy3DBatchAsync",
}


def copy_kind(name: str) -> tuple[OpKind | None, Memory]:
    """For a name such as ``Memcpy HtoD (Pageable -> Device)``. The kind is None if it is unknown."""
    match = _COPY.match(name)
    kind = _COPY_KINDS.get(match[1]) if match else None
    if not match or kind not in (OpKind.UPLOAD, OpKind.DOWNLOAD):
        return kind, Memory.NONE
    return kind, _MEMORIES.get(match[2] if kind == OpKind.UPLOAD else match[3], Memory.UNKNOWN)


def call_name(name: str, callback_id: int) -> str:
    if name != _UNKNOWN_CALL or callback_id < 0:
        return name
    per_thread = _NEWER_CALLS.get(callback_id - 1)  # that variant of a call has the next id
    return _NEWER_CALLS.get(callback_id) or (f"{per_thread}_ptsz" if per_thread else f"cudaCall{callback_id}")
