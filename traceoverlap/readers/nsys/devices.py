"""The GPUs of an export."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from traceoverlap.readers.gpu_model import Gpu, compute_capability, device_table
from traceoverlap.readers.nsys.database import Database
from traceoverlap.readers.nsys.reading import ID_MASK

# Each property that is read, as TARGET_INFO_GPU spells it and as TARGET_INFO_CUDA_GPU did before 2022.
GPU_COLUMNS = {
    "copy_engines": ("asyncEngines", "numMemcpyEngines"),
    "sm_count": ("smCount", "numMultiprocessors"),
    "warps_per_sm": ("maxWarpsPerSm", "maxWarpsPerMultiprocessor"),
    "blocks_per_sm": ("maxBlocksPerSm", "maxBlocksPerMultiprocessor"),
    "registers_per_sm": ("maxRegistersPerSm", "maxRegistersPerMultiprocessor"),
    "shared_per_sm": ("maxShmemPerSm", "maxSharedMemoryPerMultiprocessor"),
    "major": ("computeMajor", "computeCapabilityMajor"),
    "minor": ("computeMinor", "computeCapabilityMinor"),
}


def _gpu(name: str, discrete: int | None, limits: Iterable[int | None]) -> Gpu:
    known: dict[str, Any] = {key: n for key, n in zip(GPU_COLUMNS, limits, strict=True) if n and 0 < n < 2**31}
    capability = compute_capability(known.pop("major", None), known.pop("minor", None))
    return Gpu(name=name, integrated=discrete == 0, compute_capability=capability, **known)


class Gpus:
    """Finds the GPU behind a device id, which is a CUDA ordinal and so depends on the process."""

    def __init__(self, db: Database) -> None:
        new, old = zip(*GPU_COLUMNS.values(), strict=True)
        self._by_id: dict[int, Gpu] = {}
        self._by_ordinal: dict[int, Gpu] = {}
        listed = db.records("TARGET_INFO_GPU", "id", "deviceId", "cuDevice", "isDiscrete", *new, texts=["name"])
        for number, old_number, ordinal, discrete, *limits, name in listed:
            gpu = self._by_id[old_number if number is None else number] = _gpu(name, discrete, limits)
            if gpu.sm_count:  # Windows lists its other display adapters with ordinal 0
                self._by_ordinal.setdefault(ordinal, gpu)
        for ordinal, *limits, name in db.records("TARGET_INFO_CUDA_GPU", "deviceId", *old, texts=["name"]):
            integrated = self._by_id.get(ordinal, Gpu()).integrated
            self._by_ordinal.setdefault(ordinal, _gpu(name, not integrated, limits))
        mapped = db.records("TARGET_INFO_CUDA_DEVICE", "pid", "cudaId", "gpuId")
        self._ids = {(pid, ordinal): number for pid, ordinal, number in mapped}

    def physical(self, process: int, device: int) -> int | None:
        """The machine's own number for the GPU, where the export has it."""
        return self._ids.get((process & ID_MASK, device))

    def find(self, process: int, device: int) -> Gpu:
        """The GPU that a process calls `device`."""
        number = self.physical(process, device)
        if number is not None and number in self._by_id:
            return self._by_id[number]
        return self._by_ordinal.get(device) or self._by_id.get(device) or Gpu()

    def table(self, used: Iterable[tuple[int, int]]) -> pa.Table:
        """The devices table for pairs of process and device."""
        gpus = {device: self.find(process, device) for process, device in sorted(used, reverse=True)}
        return device_table(gpus)
