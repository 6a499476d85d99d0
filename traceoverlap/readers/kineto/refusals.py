"""Whole JSON files with trace events that cannot be analysed, each with the reason."""

import re

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.readers.kineto.events import Events
from traceoverlap.readers.kineto.json_file import PIECE_BYTES, RECORD_AGAIN, RECORD_WITH_NSYS, JsonFile
from traceoverlap.readers.rows import NULL, occurring, size

_ONLY_KINETOS = {"cpu_op", "Operator", "user_annotation", "python_function", "cuda_runtime", "gpu_memcpy"}
_XLAS_TRACKS = re.compile(rb"/(?:device:[CGT]PU|host:CPU|job:localhost)")
_OTHER_RUNTIMES = {"xpu_runtime": "an Intel GPU", "mtia_runtime": "MTIA", "privateuse1_runtime": "another accelerator"}


def _is_kinetos(file: JsonFile, events: Events) -> bool:
    """Other tools, ONNX Runtime for one, also call their events kernels, but give them no stream."""
    has_streams = (events.tables["ops"]["stream"] != NULL) & (events.tables["ops"]["correlation"] != NULL)
    return bool(events.spellings & _ONLY_KINETOS or has_streams.any() or file.fact("schemaVersion") is not None)


def _is_amds(file: JsonFile, events: Events) -> bool:
    texts = events.texts.values
    called = (texts[code] for code in occurring(events.tables["calls"]["name"], len(texts)))
    return file.fact("roctracer_version") is not None or any(name.startswith("hip") for name in called)


def _other_tool(file: JsonFile) -> str:
    """Name the tool, as far as the first events give it away."""
    first_events = file.read((file.first, min(file.stop - file.first, PIECE_BYTES)))
    if b'"CPU functions"' in first_events:
        return f"was written by the old torch.autograd.profiler, which records no kernels or copies. {RECORD_AGAIN}"
    if _XLAS_TRACKS.search(first_events):
        return f"was written by the profiler of JAX or TensorFlow, whose traces are not read. {RECORD_WITH_NSYS}."
    return f"is a Chrome trace of another tool, not of the PyTorch profiler. {RECORD_AGAIN}"


def _problem(file: JsonFile, events: Events) -> str | None:
    if not events.spellings and file.fact("schemaVersion") is None and file.first == file.stop:
        return f"is a Chrome trace without any events. {RECORD_AGAIN}"
    if not _is_kinetos(file, events):
        return _other_tool(file)
    if "cuda_profiler_range" in events.spellings:
        return (
            "was recorded in CUPTI's counter mode, which runs kernels one at a time to measure them and records no "
            "timeline of the GPU. Record again without profiler_metrics in experimental_config."
        )
    if _is_amds(file, events):
        return (
            "was recorded on an AMD GPU. ROCm's traces do not tell pinned from pageable memory, so a diagnosis could "
            "be wrong. Record on an NVIDIA GPU, or view this trace at https://ui.perfetto.dev."
        )
    if other := next((what for category, what in _OTHER_RUNTIMES.items() if category in events.spellings), None):
        return f"was recorded on {other}, and only CUDA's rules are modelled. Record on an NVIDIA GPU."
    if size(events.tables["ops"]):
        return None
    if size(events.tables["calls"]):
        return (
            "has CUDA API calls but no GPU events. Record with activities=[ProfilerActivity.CPU, "
            "ProfilerActivity.CUDA]. If you did, the profiled steps gave the GPU no work, or CUPTI could not trace it: "
            "look for a warning of Kineto's in the program's output."
        )
    return (
        "has no GPU events: only the CPU was profiled, or the program did not use CUDA then. "
        "Record with activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]."
    )


def check_events(file: JsonFile, events: Events) -> None:
    if problem := _problem(file, events):
        raise TraceOverlapError(f"{file.name} {problem}")
