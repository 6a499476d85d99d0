"""Comparing one array, as several runs of each side have it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traceoverlap.experiment.outcome import Difference
from traceoverlap.experiment.results.tally import NOISE_FACTOR, Tally

Array = NDArray[Any]


def is_all_nan(array: Array) -> bool:
    return array.dtype.kind in "fc" and array.size > 0 and bool(np.isnan(array).all())


def _unlike(one: Array, other: Array, allowed: Array | float) -> Array:
    """Where two arrays differ by more than is allowed. NaN is like NaN, and like nothing else."""
    unlike: Array = np.asarray(one != other)
    if one.dtype.kind in "fc" and other.dtype.kind in "fc":
        unlike &= ~(np.isnan(one) & np.isnan(other)) & ~(np.isfinite(one) & (np.abs(one - other) <= allowed))
    return unlike


def _largest(array: Array) -> float:
    return float(np.max(np.abs(array), initial=0, where=np.isfinite(array)))


@np.errstate(invalid="ignore", over="ignore")
def compare_arrays(where: str, before: Sequence[Array], after: Sequence[Array], tally: Tally) -> bool:
    """Return whether every element agrees, within the noise between the runs of BEFORE."""
    first, is_float = before[0], before[0].dtype.kind in "fc"
    if any(array.shape != first.shape for array in before):
        tally.varies(f"The unchanged program does not give the same shape each time at {where}.")
        return False
    if other := [array.shape for array in after if array.shape != first.shape]:
        tally.differs(Difference(where, f"shape {first.shape}", f"shape {other[0]}"), could_be_chance=True)
        return False
    size = _largest(first) if is_float else 0.0
    if any(_unlike(first, array, tally.most_noise * size).any() for array in before[1:]):
        tally.varies(f"The unchanged program does not give the same values each time at {where}.")
        _look_for_new_nan(where, before, after, tally)
        return False
    noise = max(_largest(array - first) for array in before) if is_float else 0.0
    tally.noisy(noise / size if noise else 0, where)
    allowed = NOISE_FACTOR * noise + tally.tolerance * np.abs(first) if is_float else 0.0
    unlike = [_unlike(first, array, allowed) for array in after]
    if all(places.any() for places in unlike):
        _note_first(where, first, after[0], unlike[0], tally)
    elif any(places.any() for places in unlike):
        tally.doubt("sometimes", f"The values at {where} differ in some runs of AFTER.")
    return not any(places.any() for places in unlike)


def _look_for_new_nan(where: str, before: Sequence[Array], after: Sequence[Array], tally: Tally) -> None:
    if all(array.dtype.kind in "fc" for array in (*before, *after)):
        had_none = not any(np.isnan(array).any() for array in before)
        if had_none and all(np.isnan(array).any() for array in after):
            _note_first(where, before[0], after[0], np.isnan(after[0]), tally)


def _note_first(where: str, before: Array, after: Array, unlike: Array, tally: Tally) -> None:
    """The difference's relative size is that of the largest, which is what a tolerance would have to allow."""
    index = np.unravel_index(np.argmax(unlike), unlike.shape)
    place = f"element {list(map(int, index))} of {where}" if before.size > 1 else where
    old, new, relative = before[unlike], after[unlike], None
    is_float = before.dtype.kind in "fc" and after.dtype.kind in "fc"
    if is_float and np.isfinite(old).all() and np.isfinite(new).all():
        relative = float(np.max(np.abs(old - new) / np.maximum(np.abs(old), np.abs(new))))
        relative = min(relative, 2.0)  # the subtraction may have overflowed
    difference = Difference(place, str(before[index]), str(after[index]), relative)
    tally.differs(difference, could_be_chance=before.size == 1 and not is_float)
