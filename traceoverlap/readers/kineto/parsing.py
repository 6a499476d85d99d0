"""From the text of some events to Arrow arrays of the fields that the analysis needs.

Arrow's parser makes no Python object for an event, and reads times as decimals, so no digit is lost. It refuses a whole
piece for one fault. Such a piece is halved until the fault is cornered, and only there does Python go event by event.
"""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kineto.fields import EVENT
from traceoverlap.readers.kineto.json_file import BETWEEN_EVENTS, PIECE_BYTES
from traceoverlap.readers.kineto.mending import rewritten

_OPTIONS = pyarrow.json.ParseOptions(
    explicit_schema=pa.schema([("events", pa.list_(EVENT))]),
    newlines_in_values=True,
    unexpected_field_behavior="ignore",
)
_CORNERED_BYTES = 1 << 16
_NAMED_TRACK = r'"([pt]id)"\s*:\s*"(?:[^"0-9\\-][^"\\]*)?"'  # such as "tid": "stream 7"
_ESCAPE_OR_BACKSLASH = r'(\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})|(\\)'


def _parsed(text: bytes) -> pa.StructArray | None:
    document = b'{"events":[%b]}' % text
    whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(document) + 1)
    try:
        table = pyarrow.json.read_json(pa.BufferReader(document), whole, _OPTIONS)
        table.validate(full=True)  # older releases let invalid UTF-8 through
    except MemoryError:
        raise  # Arrow's is one of its exceptions too
    except pa.ArrowException:
        return None
    return table.column(0).chunk(0).flatten() if table.num_rows == 1 else None


def _without_common_faults(text: bytes) -> bytes:
    """Some traces have these in most events, so they are mended in bulk: named tracks, and Windows' backslashes."""
    offsets = pa.py_buffer(b"\0\0\0\0" + len(text).to_bytes(4, "little"))
    one_value = pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(text)])
    numbered = pc.replace_substring_regex(one_value, _NAMED_TRACK, r'"\1":null')
    changed: bytes = pc.replace_substring_regex(numbered, _ESCAPE_OR_BACKSLASH, r"\1\2\2")[0].as_py()
    return changed


def _around_faults(text: bytes, tally: Tally) -> list[pa.StructArray]:
    if (events := _parsed(text)) is not None:
        return [events]
    if len(text) > _CORNERED_BYTES and (gap := BETWEEN_EVENTS.search(text, min(len(text) // 2, PIECE_BYTES))):
        return [*_around_faults(text[: gap.start() + 1], tally), *_around_faults(text[gap.end() :], tally)]
    return [_parsed(b",".join(rewritten(text, tally)))]


def parse_events(text: bytes, tally: Tally) -> pa.StructArray:
    """`text` is a run of events with commas between them. Mended events and damage are counted."""
    events = _parsed(text)
    return pa.concat_arrays(_around_faults(_without_common_faults(text), tally)) if events is None else events
