"""Tables of integers as a short text. `unpack` reads it, here and in run.js.

The text is base64 of a zlib stream: a line of JSON, then each column as planes of bytes, the least significant first.
The high planes are nearly all zeros, and take next to no room.
"""

import base64
import json
import zlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from traceoverlap.core.trace import Array

Columns: TypeAlias = dict[str, Array]

_AS_DIFFERENCES = ("start", "id", "call", "blocker")  # these grow from row to row


def _planes(values: Array) -> Array:
    """The sign goes into the lowest bit, so that a small negative number is short too."""
    folded = ((values << 1) ^ (values >> 63)).astype("<u8")
    needed = (int(folded.max(initial=0)).bit_length() + 7) // 8
    return folded.view(np.uint8).reshape(-1, 8).T[:needed]


def pack(header: Mapping[str, Any], tables: Mapping[str, Columns]) -> str:
    layout, data = [], []
    for table, columns in tables.items():
        for name, values in columns.items():
            summed = name in _AS_DIFFERENCES
            planes = _planes(np.diff(values.astype(np.int64), prepend=0) if summed else values.astype(np.int64))
            layout.append({"table": table, "name": name, "rows": len(values), "planes": len(planes), "summed": summed})
            data.append(planes.tobytes())
    line = json.dumps({**header, "columns": layout}, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return base64.b64encode(zlib.compress(b"".join([line.encode(), b"\n", *data]))).decode()


def unpack(text: str) -> dict[str, Any]:
    """The header, with each table as one more entry."""
    line, _, data = zlib.decompress(base64.b64decode(text)).partition(b"\n")
    contents: dict[str, Any] = json.loads(line)
    at = 0
    for one in contents.pop("columns"):
        rows, planes = one["rows"], one["planes"]
        padded = np.zeros((rows, 8), np.uint8)
        padded[:, :planes] = np.frombuffer(data, np.uint8, rows * planes, at).reshape(planes, rows).T
        folded = padded.view("<i8")[:, 0]
        values = (folded >> 1) ^ -(folded & 1)
        contents.setdefault(one["table"], {})[one["name"]] = np.cumsum(values) if one["summed"] else values
        at += rows * planes
    return contents
