"""What a GPU can hold, and how much of it a kernel fills."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from traceoverlap.core.schema import DEVICES
from traceoverlap.core.trace import Array, make_table

_ASSUMED_SMS = 80
_WARP = 32
_REGISTER_UNIT = 256  # a warp's registers are allocated in multiples of this


@dataclass(frozen=True)
class Gpu:
    """A GPU's model and limits. The defaults stand in for what a trace does not say."""

    name: str = ""
    integrated: bool = False
    compute_capability: int = 0
    copy_engines: int = 0
    sm_count: int = 0
    warps_per_sm: int = 64
    blocks_per_sm: int = 32
    registers_per_sm: int = 65_536
    shared_per_sm: int = 98_304

    def fill(self, blocks: Array, threads: Array, registers: Array, shared: Array) -> Array:
        """Each kernel's blocks over the number of its blocks that the GPU holds at once."""
        warps = np.ceil(np.maximum(threads, 1) / _WARP)
        block_registers = warps * _REGISTER_UNIT * np.ceil(np.maximum(registers, 1) * (_WARP / _REGISTER_UNIT))
        resident = np.minimum(self.warps_per_sm / warps, self.registers_per_sm / block_registers)
        resident = np.floor(np.minimum(resident, self.shared_per_sm / np.maximum(shared, 1)))
        fill = blocks / (np.clip(resident, 1, self.blocks_per_sm) * (self.sm_count or _ASSUMED_SMS))
        return np.where(blocks > 0, fill, 1.0)  # a kernel of unknown size is taken to fill the GPU


def compute_capability(major: int | None, minor: int | None) -> int:
    """90 for 9.0, or 0 if the trace has no credible one."""
    return 10 * major + (minor or 0) if major and 0 < major < 100 and 0 <= (minor or 0) < 10 else 0


def device_table(gpus: Mapping[int, Gpu]) -> pa.Table:
    """The table `devices`, for GPUs by their ids."""
    columns = {field.name: [getattr(gpus[d], field.name) for d in sorted(gpus)] for field in fields(Gpu)}
    return make_table(DEVICES, {"id": sorted(gpus), **columns})
