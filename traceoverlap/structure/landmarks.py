"""Where steps may begin: at operations that keep coming back after about the same number of others."""

from collections.abc import Iterator
from typing import Final

import numpy as np

from traceoverlap.core.compiled import frozen, light_loop
from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array, Rows, Times
from traceoverlap.structure.sequence import Sequence

FEWEST_STEPS = 3
SAME_LEVEL = 0.7  # steps whose sizes are within this factor of each other are not one inside the other
_OCTAVES: Final = 32
_MEASURES: Final = 4  # how often a code returns, and the operations, the time and the kernel time that it spans
_CONTEXTS = 4_093  # contexts are hashed into this many codes; two that collide are at worst no landmark
_WORTH_TRYING = 0.03  # of what the best landmark spans


@light_loop
def _add_up_returns(count: int, codes: Array, done: Times, kernel_ns: Times, latest: Array, table: Array) -> None:
    for place in range(count):
        code = codes[place]
        before = latest[code]
        latest[code] = place
        if before >= 0:
            octave, distance = 0, place - before
            while distance >> (octave + 1):
                octave += 1
            cell = (code * _OCTAVES + octave) * _MEASURES
            table[cell] += 1
            table[cell + 1] += distance
            table[cell + 2] += done[place] - done[before]
            table[cell + 3] += kernel_ns[place] - kernel_ns[before]


def _contexts(sequence: Sequence) -> Array:
    """A code for each operation with its size, its source line and the operation before it. These tell apart the
    places in a step at which one kernel runs."""
    codes = np.roll(sequence.symbol, 1).astype(np.uint32) * np.uint32(7_919) + sequence.symbol.astype(np.uint32)
    codes[sequence.copies] += np.frexp(sequence.bytes[sequence.copies])[1].astype(np.uint32) * np.uint32(104_729)
    if sequence.line is not None:
        codes += sequence.line.astype(np.uint32) * np.uint32(611_953)
    return np.asarray(frozen(codes % _CONTEXTS, np.int32))


def _best_returns(sequence: Sequence, codes: Array) -> set[tuple[int, float]]:
    """For each class of distances, the codes that span the most by returning at such a distance, with that distance."""
    code_count = int(codes.max()) + 1
    flat, latest = np.zeros(code_count * _OCTAVES * _MEASURES, np.int64), np.full(code_count, -1, np.int64)
    _add_up_returns(sequence.size, codes, sequence.done, sequence.kernel_ns_before, latest, flat)
    table = flat.reshape(code_count, _OCTAVES, _MEASURES)
    in_use = np.flatnonzero(latest >= 0)
    table = table[in_use, : sequence.size.bit_length() + 1]
    table = table[:, :-1] + table[:, 1:]  # two octaves at a time, so that no loop falls between two classes
    returns, ops = table[:, :, 0], table[:, :, 1]
    found = set()
    for measure in range(1, _MEASURES):
        spanned = table[:, :, measure] * (returns >= FEWEST_STEPS - 1)
        enough = _WORTH_TRYING * spanned.max()
        for octave, row in enumerate(spanned.argmax(axis=0).tolist()):
            if spanned[row, octave] > enough:
                found.add((int(in_use[row]), ops[row, octave] / returns[row, octave]))
    return found


def _natural_start(sequence: Sequence, first: int, stop: int) -> int:
    """How many operations into the step `first:stop` the program's own loop probably begins: with the largest upload
    that feeds no inner loop, or else after a download, or else after the host's longest pause."""
    upload = sequence.kind[first:stop] == OpKind.UPLOAD
    opens, kernels = np.flatnonzero(upload & ~np.roll(upload, 1)), np.flatnonzero(sequence.is_kernel[first:stop])
    if len(opens) and len(kernels):
        symbols = sequence.symbol[first:stop]
        fed = kernels[np.searchsorted(kernels, opens) % len(kernels)]
        return int(opens[np.lexsort((-sequence.bytes[first + opens], np.bincount(symbols)[symbols[fed]]))[0]])
    download = sequence.kind[first:stop] == OpKind.DOWNLOAD
    after_download = np.roll(download, 1) & ~download
    pause = np.diff(sequence.issued[first - 1 : stop])
    return int(np.where(after_download | ~after_download.any(), pause, -1).argmax())


def _moved_to_natural_start(sequence: Sequence, places: Rows) -> Rows:
    """A landmark can stand anywhere in its step. Move each to where the program's own loop begins, provided that
    the same operation stands there in most steps."""
    sizes = np.diff(places)
    typical = np.flatnonzero(sizes == np.quantile(sizes, 0.5, method="lower"))
    example = typical[len(typical) // 2]
    if places[example] == 0:
        return places
    offset = _natural_start(sequence, int(places[example]), int(places[example + 1]))
    moved = np.append(places[0] - sizes[example], places) + offset
    if 2 * offset > sizes[example]:  # the shorter way crosses less that varies from step to step
        moved = places - sizes[example] + offset
    moved = moved[(moved >= 0) & (moved < sequence.size)]
    still_alike = sequence.symbol[moved] == sequence.symbol[places[example] + offset]
    return moved if still_alike.mean() > 0.5 else places


def candidate_starts(sequence: Sequence) -> Iterator[Rows]:
    """For each promising landmark, the operations with which its steps would begin."""
    seen = set()
    for codes in (sequence.symbol, _contexts(sequence)):
        found = sorted(_best_returns(sequence, codes))
        for code in dict.fromkeys(code for code, _ in found):
            places = np.flatnonzero(codes == code)
            ahead = np.diff(places, append=2 * sequence.size)
            for distance in (distance for one, distance in found if one == code):
                starts = places[ahead >= SAME_LEVEL * distance]  # a landmark that returns sooner is within its step
                if len(starts) >= FEWEST_STEPS:
                    starts = _moved_to_natural_start(sequence, starts)
                    key = len(starts), int(starts.sum())
                    if len(starts) >= FEWEST_STEPS and key not in seen:
                        seen.add(key)
                        yield starts
