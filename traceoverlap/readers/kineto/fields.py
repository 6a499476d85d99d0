"""The categories of events and the fields of an event that are read. Kineto has renamed most categories once."""

from enum import IntEnum

import pyarrow as pa


class Category(IntEnum):
    """Each is spelt here as today's Kineto spells it."""

    OTHER = 0
    KERNEL = 1
    GPU_MEMCPY = 2
    GPU_MEMSET = 3
    CUDA_RUNTIME = 4
    CUDA_SYNC = 5
    CUDA_EVENT = 6
    USER_ANNOTATION = 7
    CPU_OP = 8
    PYTHON_FUNCTION = 9
    OVERHEAD = 10


ON_THE_GPU = (Category.KERNEL, Category.GPU_MEMCPY, Category.GPU_MEMSET)
_SPELLINGS = {category.name.lower(): category for category in Category} | {
    "memcpy": Category.GPU_MEMCPY,
    "memset": Category.GPU_MEMSET,
    "runtime": Category.CUDA_RUNTIME,
    "cuda_driver": Category.CUDA_RUNTIME,
    "operator": Category.CPU_OP,
}

RECORD = "wait_on_cuda_event_record_corr_id"
CALL_STACK = "Call stack"
WHOLE_NUMBERS = (
    *("device", "inDevice", "context", "stream", "original_stream", "priority", "correlation", "cbid"),
    *("bytes", "registers per thread", "shared memory"),
    *("wait_on_stream", "wait_on_cuda_event_id", RECORD, "event_id"),
)
COPY_WORDS = ("copy kind", "src kind", "dst kind")  # of the backend that names every copy just Memcpy
SHAPES = ("grid", "block")
TEXTS = ("ph", "cat", "name")
TRACKS = ("pid", "tid")
TIMES = ("ts", "dur")

# Arrow reads a decimal from a number or from a string, and old traces have their thread ids in strings.
MICROSECONDS = pa.decimal128(38, 20)
ARGUMENTS = pa.struct(
    {
        **dict.fromkeys(WHOLE_NUMBERS, pa.int64()),
        **dict.fromkeys(SHAPES, pa.list_(pa.int64())),
        **dict.fromkeys((CALL_STACK, *COPY_WORDS), pa.string()),
    }
)
EVENT = pa.struct(
    {
        **dict.fromkeys(TEXTS, pa.string()),
        **dict.fromkeys(TRACKS, pa.decimal128(38, 0)),
        **dict.fromkeys(TIMES, MICROSECONDS),
        "args": ARGUMENTS,
    }
)


def category_of(text: str) -> Category:
    return _SPELLINGS.get(text.lower(), Category.OTHER)
