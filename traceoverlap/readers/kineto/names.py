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
_HOST_TO_HOST = "9"  # the monitor has no word for this kind, and writes CUPTI's number
_MEMORIES = {
    "Pageable": Memory.PAGEABLE,
    "Pinned": Memory.PINNED,
    "Managed": Memory.MANAGED,
    "Managed Static": Memory.MANAGED,
}
_UNKNOWN_CALL = re.compile(r"INVALID|cbid_\d+")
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


def copy_name(direction: str, source: str, target: str) -> str:
    """The name that Kineto gives a copy, from the words that PyTorch's CUPTI monitor puts in its arguments."""
    source, target = (memory.replace("_", " ").title() for memory in (source, target))
    return f"Memcpy {'HtoH' if direction == _HOST_TO_HOST else direction} ({source} -> {target})"


def plain_copy_name(name: str) -> str:
    """A name with nothing but what `copy_kind` reads from this one."""
    kind, memory = copy_kind(name)
    direction = next((word for word, its_kind in _COPY_KINDS.items() if its_kind == kind), "<unknown>")
    host = memory.name.title()
    sides = {OpKind.UPLOAD: f" ({host} -> Device)", OpKind.DOWNLOAD: f" (Device -> {host})"}
    return f"Memcpy {direction}{sides.get(kind or OpKind.OTHER_COPY, '')}"


def call_name(name: str, callback_id: int) -> str:
    if not _UNKNOWN_CALL.fullmatch(name) or callback_id < 0:
        return name
    per_thread = _NEWER_CALLS.get(callback_id - 1)  # that variant of a call has the next id
    return _NEWER_CALLS.get(callback_id) or (f"{per_thread}_ptsz" if per_thread else f"cudaCall{callback_id}")
