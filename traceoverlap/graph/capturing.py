"""What a trace shows of how its steps are made, as far as that decides whether a CUDA graph can hold them."""

import re
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from traceoverlap.core.frameworks import updating
from traceoverlap.core.host_work import has_loader
from traceoverlap.core.neighbours import pick, previous, runs
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Mask, Rows, column, labels
from traceoverlap.graph.dataflow import DataFlow, is_bulk
from traceoverlap.graph.program import NO_HOLD, PAGEABLE, SYNC, UP
from traceoverlap.graph.recording import Recording
from traceoverlap.graph.step_parts import Part, parts_of_steps

_ROUNDS = 4  # fewer do not show whether shapes repeat
_FEW_SHAPES = 4  # of a training step; a graph for each is within reach, and a GAN has several backward passes anyway
_NEARLY_ALL = 0.9
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FUSED_OPTIMIZER = r"multi_tensor_apply.*(Fused|Adam\w*Functor|SGDFunctor|LAMB)"  # PyTorch's, Apex's or DeepSpeed's
_COMPILED = r"^triton_(poi|red|per|tem)_"
_MATH_LIBRARY = (
    r"^(?!cupy_).*(cublas|cusparse|cusolver|gem[mv]|splitKreduce|csrmv|trs[mv]|getrf|potrf)"
    r"|^nvjet|^(dot|nrm2|axpy|scal|asum|reduce_1Block)_kernel"
)


class Obstacle(IntEnum):
    """Why an operation cannot be captured. A wait of the host is no operation, and simply ends a sequence."""

    NONE = 0
    LIBRARY = 1  # CuPy refuses cuBLAS, cuSPARSE and cuSOLVER during a capture
    SHAPES = 2  # the grids keep changing, and a graph replays the same ones


class Makeup(NamedTuple):
    """The arrays are per recorded action."""

    part: Array  # a Part
    obstacle: Array  # an Obstacle
    fusable: Mask  # the optimizer's kernels, unless it is fused already
    is_pytorch: bool
    is_compiled: bool  # the model, by torch.compile
    has_loader: bool

    @property
    def trains(self) -> bool:
        return bool((self.part == Part.BACKWARD).any())


def _named(recording: Recording, pattern: str, names: str = "name") -> Mask:
    """The actions whose operations have such a name."""
    ops = recording.trace.ops
    matches = np.array([bool(re.search(pattern, name)) for name in labels(ops, names)], np.bool_)
    return pick(matches[column(ops, names)], recording.op, False)


def _shapes(recording: Recording, kernels: Rows, piece: Rows) -> tuple[Rows, Array]:
    """The pieces that some kernels lie in, and for each a number that stands for its set of kernels and grids."""
    name, grid = recording.names()[kernels].astype(np.uint64), recording.program.fill[kernels].view(np.uint32)
    kinds, kind = np.unique(name << np.uint64(32) | grid, return_inverse=True)
    owner, kind = np.divmod(np.unique(piece.astype(np.int64) * len(kinds) + kind), len(kinds))
    mixed = kinds[kind] * _MIXER
    pieces, first = np.unique(owner, return_index=True)
    return pieces, np.add.reduceat((mixed ^ mixed >> np.uint64(29)) * _MIXER, first)


def _changing_passes(recording: Recording, flow: DataFlow, part: Array) -> Mask:
    """The forward and backward passes, if no few shapes cover nearly all of them."""
    backward = part == Part.BACKWARD
    one_pass = runs(flow.strand, backward & ~pick(backward, previous(flow.strand), False))
    kernels = np.flatnonzero(backward & (recording.program.kind == OpKind.KERNEL))
    if not len(kernels):
        return np.zeros(len(part), np.bool_)
    shapes = _shapes(recording, kernels, one_pass[kernels])[1][1:-1]  # the window may cut the first and the last
    counts = np.sort(np.unique(shapes, return_counts=True)[1])[::-1]
    never_repeat = len(shapes) >= _ROUNDS and counts[0] == 1
    are_many = counts[:_FEW_SHAPES].sum() < _NEARLY_ALL * len(shapes)
    return np.asarray((backward | (part == Part.FORWARD)) & (never_repeat or are_many))


def _changing_pieces(recording: Recording, flow: DataFlow) -> Mask:
    """The work between two waits of the host, where most of the pieces that begin alike have shapes of their own."""
    program = recording.program
    piece = runs(flow.strand, program.has(SYNC) | (program.hold != NO_HOLD))
    kernels = np.flatnonzero(program.kind == OpKind.KERNEL)
    if not len(kernels):
        return np.zeros(program.size, np.bool_)
    pieces, shapes = _shapes(recording, kernels, piece[kernels])
    _, shape, count = np.unique(shapes, return_inverse=True, return_counts=True)
    _, first_kernel, kernel_count = np.unique(piece[kernels], return_index=True, return_counts=True)
    alike = np.unique(recording.names()[kernels[first_kernel]], return_inverse=True)[1]
    has_its_own = (count[shape] < 3) & (kernel_count > 1)
    changes = (np.bincount(alike) >= _ROUNDS) & (2 * np.bincount(alike, has_its_own) > np.bincount(alike))
    return np.isin(piece, pieces[changes[alike]])


def _fusable(recording: Recording, part: Array) -> Mask:
    if _named(recording, _FUSED_OPTIMIZER, "full_name").any():
        return np.zeros(len(part), np.bool_)
    updates = pick(updating(recording.trace), recording.op, False)
    kernels = updates if updates.any() else recording.program.kind == OpKind.KERNEL
    return np.asarray(kernels & (part == Part.OPTIMIZER))


def makeup_of(recording: Recording, flow: DataFlow) -> Makeup:
    program, is_pytorch = recording.program, recording.framework == "pytorch"
    part = parts_of_steps(recording, flow)
    trains = (part == Part.BACKWARD).any()
    changing = _changing_passes(recording, flow, part) if trains else _changing_pieces(recording, flow)
    obstacle = np.where(changing & (program.kind == OpKind.KERNEL), np.int8(Obstacle.SHAPES), np.int8(Obstacle.NONE))
    if recording.framework == "cupy":
        obstacle[_named(recording, _MATH_LIBRARY)] = Obstacle.LIBRARY
    pinned_batches = is_bulk(program) & (program.lane == UP) & ~program.has(PAGEABLE)
    return Makeup(
        part,
        obstacle,
        _fusable(recording, part),
        is_pytorch,
        is_compiled=bool(_named(recording, _COMPILED).any()),
        has_loader=is_pytorch and (has_loader(recording.trace) or bool(trains and pinned_batches.sum() >= _ROUNDS)),
    )
