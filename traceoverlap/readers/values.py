"""The values of a row: telling usable times, ids and sizes from damaged ones, and naming operations."""

import numpy as np

from traceoverlap.core.schema import OpKind
from traceoverlap.core.trace import Array
from traceoverlap.readers.limits import LATEST_NS

NO_ID = 0xFFFFFFFF  # CUPTI's placeholder for a stream, an event or a correlation
LARGEST_COPY = 2**44  # bytes
# The names of the operations that have none of their own.
OP_WORDS = {kind: kind.name.lower().replace("_", " ") for kind in OpKind}
OP_WORDS |= {OpKind.PEER: "peer copy", OpKind.OTHER_COPY: "copy"}


def within(values: Array, low: int, high: int, otherwise: int) -> Array:
    """Replace the values outside a range, NULL among them."""
    if not len(values) or (low <= values.min() and values.max() <= high):
        return values
    return np.where((values >= low) & (values <= high), values, otherwise)


def correlations(values: Array) -> Array:
    """Ids that CUPTI counts from 1, with 0 for none."""
    return within(values, 0, NO_ID - 1, 0).astype(np.uint32)


def is_time(values: Array) -> Array:
    """Which values can be times."""
    return (values >= -LATEST_NS) & (values <= LATEST_NS)
