"""The GPUs that a trace's header describes."""

from collections.abc import Mapping
from typing import Any

from traceoverlap.readers.gpu_model import Gpu, compute_capability
from traceoverlap.readers.kineto.json_file import JsonFile

_WARP = 32
# Each property that is read, as today's traces spell it and as those of early 2021 did.
GPU_KEYS = {
    "sm_count": ("numSms", "multiProcessorCount"),
    "threads_per_sm": ("maxThreadsPerMultiprocessor", "maxThreadsPerMultiProcessor"),
    "registers_per_sm": ("regsPerMultiprocessor",),
    "shared_per_sm": ("sharedMemPerMultiprocessor",),
    "major": ("computeMajor", "major"),
    "minor": ("computeMinor", "minor"),
}
_INTEGRATED = ("Tegra", "Xavier", "Orin", "Thor", "GB10")
_FEWEST_THREADS_PER_SM = 1024
# By compute capability, the threads and the KiB of shared memory of a multiprocessor, for headers that lack them.
_SM_LIMITS = {
    70: (2048, 96),
    75: (1024, 64),
    80: (2048, 164),
    86: (1536, 100),
    87: (1536, 164),
    89: (1536, 100),
    90: (2048, 228),
    100: (2048, 228),
    120: (1536, 100),
}


def _gpu(properties: Mapping[str, Any]) -> Gpu:
    given: dict[str, Any] = {
        name: value
        for name, keys in GPU_KEYS.items()
        for value in map(properties.get, keys)
        if isinstance(value, int) and 0 < value < 2**31
    }
    # PyTorch's exporter in Python writes the number of multiprocessors under the key for their threads.
    if given.get("threads_per_sm", _FEWEST_THREADS_PER_SM) < _FEWEST_THREADS_PER_SM:
        given.setdefault("sm_count", given.pop("threads_per_sm"))
    capability = compute_capability(given.pop("major", None), given.pop("minor", None))
    if capability in _SM_LIMITS:
        threads, shared_kib = _SM_LIMITS[capability]
        given = {"threads_per_sm": threads, "shared_per_sm": 1024 * shared_kib} | given
    if "threads_per_sm" in given:
        given["warps_per_sm"] = given.pop("threads_per_sm") // _WARP
    name = properties["name"] if isinstance(properties.get("name"), str) else ""
    integrated = any(word in name for word in _INTEGRATED)
    return Gpu(name=name, integrated=integrated, compute_capability=capability, **given)


def described_gpus(file: JsonFile) -> list[dict[str, Any]]:
    """The properties of each GPU, as the header has them."""
    listed = file.fact("deviceProperties") or file.fact("computeProperties")
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def read_gpus(file: JsonFile) -> dict[int, Gpu]:
    """The GPUs by their ids."""
    described = enumerate(described_gpus(file))
    return {one["id"] if isinstance(one.get("id"), int) else place: _gpu(one) for place, one in described}
