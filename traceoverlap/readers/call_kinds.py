"""What an API call does, told from its name."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Array
from traceoverlap.readers.rows import translate

PROFILER_CALL = "cuKernelGetName"  # the profiler makes one next to each launch
UNNAMED = "(unnamed)"

ON_STREAM = (CallKind.STREAM_SYNC, CallKind.STREAM_QUERY, CallKind.EVENT_RECORD, CallKind.STREAM_WAIT)
ON_RECORD = (CallKind.EVENT_SYNC, CallKind.EVENT_QUERY, CallKind.STREAM_WAIT)
ON_EVENT = (*ON_RECORD, CallKind.EVENT_RECORD)
QUERIES = (CallKind.STREAM_QUERY, CallKind.EVENT_QUERY)

_SUFFIXES = re.compile(r"(_v\d+|_ptsz|_ptds)+$")
# Matched against the whole name after its "cuda" or "cu". The first match wins.
_KINDS = {
    CallKind.HOST_FUNCTION: r"LaunchHostFunc|StreamAddCallback",
    CallKind.GRAPH_LAUNCH: r"GraphLaunch",
    CallKind.LAUNCH: r"Launch(Kernel\w*|CooperativeKernel\w*|Grid\w*)?",
    CallKind.COPY_ASYNC: r"Memcpy\w*Async",
    CallKind.COPY: r"Memcpy\w*",
    CallKind.MEMSET: r"Memset\w*",
    CallKind.PREFETCH: r"Mem(DiscardAnd)?Prefetch\w*",
    CallKind.DEVICE_SYNC: r"(Device|Ctx|Thread|ExecutionCtx)Synchronize",
    CallKind.STREAM_SYNC: r"StreamSynchronize",
    CallKind.EVENT_SYNC: r"EventSynchronize",
    CallKind.STREAM_QUERY: r"StreamQuery",
    CallKind.EVENT_QUERY: r"EventQuery",
    CallKind.EVENT_RECORD: r"EventRecord(WithFlags)?",
    CallKind.STREAM_WAIT: r"StreamWaitEvent",
    CallKind.VALUE_WAIT: r"StreamWaitValue(32|64)|StreamBatchMemOp|WaitExternalSemaphoresAsync",
    CallKind.ALLOC: r"(Malloc|MemAlloc)(Host|Managed|Pitch|3D|3DArray|Array|MipmappedArray)?"
    r"|(Mem)?Host(Alloc|Register)|(Mipmapped)?Array(3D)?Create",
    CallKind.FREE: r"(Mem)?Free(Host|Array|MipmappedArray)?|(Mem)?HostUnregister|(Mipmapped)?ArrayDestroy",
    CallKind.POOL_ALLOC: r"(Malloc|MemAlloc)(FromPool)?Async|Mem(Create|Map|SetAccess|AddressReserve)",
    CallKind.POOL_FREE: r"(Mem)?FreeAsync|Mem(Unmap|Release|AddressFree|PoolTrimTo)",
    CallKind.MODULE_LOAD: r"(Module|Library)Load\w*",
}
_PATTERN = re.compile("cu(?:da)?(?:" + "|".join(f"(?P<{kind.name}>{rule})" for kind, rule in _KINDS.items()) + ")")


class Function(NamedTuple):
    """A function of the runtime or driver API."""

    name: str
    kind: CallKind
    driver: bool
    per_thread: bool  # compiled for the per-thread default stream


@lru_cache(maxsize=4096)
def function(exported: str) -> Function:
    """Describe a name as an export spells it, such as ``cudaMemcpyAsync_ptsz_v7000``."""
    name = _SUFFIXES.sub("", exported)
    match = _PATTERN.fullmatch(name)
    return Function(
        name=name or UNNAMED,
        kind=CallKind[match.lastgroup] if match and match.lastgroup else CallKind.OTHER,
        driver=name.startswith("cu") and not name.startswith("cuda"),
        per_thread="_pt" in exported[len(name) :],
    )


def one_of(kinds: Array, wanted: tuple[CallKind, ...]) -> Array:
    """Which calls are of one of those kinds."""
    return translate(kinds, [kind in wanted for kind in CallKind], np.bool_, False)
