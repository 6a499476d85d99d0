"""The tables of a trace: each column's type, unit and meaning.

Times are integer nanoseconds on the trace's own clock, and intervals are half-open. A column that is named after
another table holds a row number in it, or -1 for none. No column holds nulls.
"""

from enum import IntEnum

import pyarrow as pa


class OpKind(IntEnum):
    """What a GPU operation is."""

    KERNEL = 0
    GRAPH = 1  # a graph launch traced as one span
    UPLOAD = 2  # host to device or array
    DOWNLOAD = 3  # device or array to host
    PEER = 4  # one GPU to another
    DEVICE_COPY = 5  # within one GPU
    MEMSET = 6
    MIGRATION = 7  # managed memory moving
    OTHER_COPY = 8  # host to host, or of a kind that this release does not know


KERNEL_KINDS = (OpKind.KERNEL, OpKind.GRAPH)
LINK_KINDS = (OpKind.UPLOAD, OpKind.DOWNLOAD, OpKind.PEER)
TINY_BYTES = 4_096  # a copy of up to this size carries parameters or a verdict, not a chain's data
NOUNS = {  # what reports call the operations that move or set bytes
    OpKind.UPLOAD: "upload",
    OpKind.DOWNLOAD: "download",
    OpKind.PEER: "peer copy",
    OpKind.DEVICE_COPY: "same-device copy",
    OpKind.MEMSET: "memset",
    OpKind.MIGRATION: "migration",
    OpKind.OTHER_COPY: "copy",
}


class Memory(IntEnum):
    """The host side of an upload or download; for a migration, why the pages moved."""

    NONE = 0
    PAGEABLE = 1
    PINNED = 2
    MANAGED = 3
    UNKNOWN = 4
    FAULTED = 5  # a migration that the program did not ask for
    PREFETCHED = 6  # a migration that it asked for


class CallKind(IntEnum):
    """What an API call does, whether it came through the runtime or the driver."""

    OTHER = 0
    LAUNCH = 1
    GRAPH_LAUNCH = 2
    COPY = 3  # without Async in its name
    COPY_ASYNC = 4
    MEMSET = 5  # with or without Async
    PREFETCH = 6
    DEVICE_SYNC = 7  # or context synchronize
    STREAM_SYNC = 8
    EVENT_SYNC = 9
    STREAM_QUERY = 10
    EVENT_QUERY = 11
    EVENT_RECORD = 12
    STREAM_WAIT = 13  # cudaStreamWaitEvent
    ALLOC = 14  # device, managed, array or pinned memory, and cudaHostRegister; not the stream-ordered allocator
    FREE = 15  # their counterparts
    MODULE_LOAD = 16  # loading a module or library
    HOST_FUNCTION = 17  # cudaLaunchHostFunc, cudaStreamAddCallback
    VALUE_WAIT = 18  # cuStreamWaitValue32 and its like, which hold a stream until a word in memory changes
    POOL_ALLOC = 19  # cudaMallocAsync, and the cuMemCreate and cuMemMap with which a pool grows
    POOL_FREE = 20  # their counterparts


class StreamKind(IntEnum):
    """How a stream relates to the legacy default stream."""

    UNKNOWN = 0
    BLOCKING = 1  # the per-thread default stream too
    NON_BLOCKING = 2
    LEGACY = 3


class SampleKind(IntEnum):
    """Why a Python stack was recorded."""

    SAMPLE = 0  # periodically
    IN_BACKWARD = 1  # the same, while the thread waited for PyTorch's autograd thread
    BACKTRACE = 2  # for the call that starts then
    FROM_HERE = 3  # the thread moved to this line, and stays there until its next row


NAME = pa.dictionary(pa.int32(), pa.string())


def _table(**columns: tuple[pa.DataType, str]) -> pa.Schema:
    return pa.schema(
        pa.field(name, kind, nullable=False, metadata={"doc": meaning}) for name, (kind, meaning) in columns.items()
    )


OPS = _table(
    start_ns=(pa.int64(), "when the operation began on the GPU; rows are sorted by it"),
    end_ns=(pa.int64(), "when it ended"),
    kind=(pa.int8(), "an OpKind"),
    name=(NAME, "the kernel's short name, or a word for the kind of operation"),
    device=(pa.int32(), "the export's device id"),
    stream=(pa.int32(), "row in streams; -1 for a migration"),
    call=(pa.int32(), "row in calls of the call that issued it; the nodes of a graph share one"),
    correlation=(pa.uint32(), "the correlation id that Nsight Systems shows; counted per process"),
    bytes=(pa.int64(), "bytes moved or set; 0 for kernels"),
    memory=(pa.int8(), "a Memory"),
    fill=(pa.float32(), "a kernel's blocks over the blocks that the GPU holds at once; above 1 it runs in waves"),
    full_name=(NAME, "the kernel's whole name, with its template arguments and parameters; otherwise as `name`"),
)
CALLS = _table(
    start_ns=(pa.int64(), "when the call was entered; rows are sorted by it"),
    end_ns=(pa.int64(), "when it returned"),
    kind=(pa.int8(), "a CallKind"),
    name=(NAME, "the function, without version or per-thread suffix"),
    thread=(pa.int32(), "row in threads"),
    correlation=(pa.uint32(), "the correlation id that Nsight Systems shows; counted per process"),
    failed=(pa.bool_(), "it returned an error or, for a query, 'not ready'"),
    stack=(pa.int32(), "row in stacks"),
)
SYNCS = _table(
    call=(pa.int32(), "row in calls of a synchronize, query, event record or stream wait; rows are sorted by it"),
    device=(pa.int32(), "the export's id of the device that it addresses; -1 if the export does not say"),
    stream=(pa.int32(), "row in streams of the stream that is waited for, recorded in or made to wait"),
    event=(pa.int32(), "a number for the event, unique over all processes"),
    record=(pa.int32(), "for a wait on or query of an event, the row in calls of the record that it is bound to"),
)
RANGES = _table(
    start_ns=(pa.int64(), "when the NVTX range opened; rows are sorted by it, outer ranges first"),
    end_ns=(pa.int64(), "when it closed; the end of the capture if it never did"),
    name=(NAME, "its label"),
    thread=(pa.int32(), "row in threads"),
)
OVERHEADS = _table(
    start_ns=(pa.int64(), "when the profiler or the driver began work of its own; rows are sorted by it"),
    end_ns=(pa.int64(), "when that ended"),
    name=(NAME, "what it was, such as a buffer flush or lazy function loading"),
    thread=(pa.int32(), "row in threads"),
)
THREADS = _table(
    pid=(pa.int32(), "process id"),
    tid=(pa.int32(), "thread id"),
)
STREAMS = _table(
    pid=(pa.int32(), "process id"),
    device=(pa.int32(), "the export's device id"),
    context=(pa.int64(), "context id, counted per process"),
    id=(pa.int64(), "the stream id that Nsight Systems shows, counted per process"),
    kind=(pa.int8(), "a StreamKind"),
    priority=(pa.int32(), "a lower number wins"),
)
DEVICES = _table(
    id=(pa.int32(), "the export's device id; only devices with operations are listed"),
    name=(pa.string(), "the GPU's model; empty if the export does not say"),
    copy_engines=(pa.int32(), "asynchronous engines that the GPU reports; 0 if the export does not say"),
    sm_count=(pa.int32(), "multiprocessors; 0 if the export does not say"),
    integrated=(pa.bool_(), "it shares its memory with the host, as on Jetson"),
    compute_capability=(pa.int32(), "such as 90 for 9.0; 0 if the export does not say"),
)
STACKS = _table(
    frames=(pa.list_(pa.string()), "the function names of a call stack, innermost first, without file paths"),
    line=(pa.int32(), "row in lines of the first frame of the user's own binary"),
)
SAMPLES = _table(
    time_ns=(pa.int64(), "when the Python stack of a thread that makes API calls was recorded; rows are sorted by it"),
    thread=(pa.int32(), "row in threads"),
    kind=(pa.int8(), "a SampleKind"),
    line=(pa.int32(), "row in lines of the innermost frame that is not a library's"),
    work=(pa.int8(), "known work that the stack is in, such as a DataLoader: a place in host_work.KNOWN_WORK, or -1"),
)
LINES = _table(
    file=(pa.string(), "the path of the user's source file; empty if only the function is known"),
    number=(pa.int32(), "the line, counted from 1; 0 if it is not known"),
    function=(pa.string(), "the function's name"),
)

# Tables that an analysis derives.
WAITS = _table(
    issued_ns=(pa.int64(), "when the operation's call was entered"),
    engine=(NAME, "upload, download, peer or compute"),
    rule=(NAME, "what decided its start: stream-order, event, default-stream, copy-queue, engine or issue"),
    blocker=(pa.int32(), "row in ops of the operation that it waited for last"),
)
CRITICAL_PATH = _table(
    start_ns=(pa.int64(), "when the previous row let this one go on"),
    end_ns=(pa.int64(), "when this one let the next go on"),
    where=(NAME, "upload, download, peer, compute or host"),
    name=(NAME, "the operation, the call, or 'host work' for the time between two calls"),
    correlation=(pa.uint32(), "the correlation id that Nsight Systems shows"),
    stream=(pa.int64(), "the operation's stream id; -1 for the host"),
    rule=(NAME, "what ties it to the previous row"),
)

TABLES = {
    "ops": OPS,
    "calls": CALLS,
    "syncs": SYNCS,
    "ranges": RANGES,
    "overheads": OVERHEADS,
    "threads": THREADS,
    "streams": STREAMS,
    "devices": DEVICES,
    "stacks": STACKS,
    "samples": SAMPLES,
    "lines": LINES,
}
