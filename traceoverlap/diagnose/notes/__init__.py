"""The notes, most urgent first. Each module's docstring is its explanation, and its `find` looks for it."""

from traceoverlap.diagnose.notes import (
    chunks_too_small,
    communication,
    held_stream,
    host_stall,
    input_wait,
    one_engine,
    read_backs,
    round_trip,
    staged_peer_copies,
    unordered_download,
    wait_in_copy,
)
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.result.types import Note

NOTES = {
    "unordered-download": unordered_download,
    "round-trip": round_trip,
    "input-wait": input_wait,
    "host-stall": host_stall,
    "held-stream": held_stream,
    "wait-in-copy": wait_in_copy,
    "chunks-too-small": chunks_too_small,
    "read-backs": read_backs,
    "staged-peer-copies": staged_peer_copies,
    "one-engine": one_engine,
    "communication": communication,
}


def role_of(note: Note) -> Role:
    return getattr(NOTES.get(note.id), "ROLE", Role())
