"""The notes, most urgent first. Each module's docstring is its explanation, and its `find` looks for it."""

from dataclasses import replace

from traceoverlap.diagnose.notes import (
    above_bound,
    chunks_too_small,
    communication,
    held_stream,
    host_stall,
    input_wait,
    one_engine,
    other_fixes,
    read_backs,
    round_trip,
    staged_peer_copies,
    unordered_download,
    variants,
    wait_in_copy,
)
from traceoverlap.diagnose.notes.clues import Clues
from traceoverlap.diagnose.notes.role import Role
from traceoverlap.result.types import Note

NOTES = {
    "unordered-download": unordered_download,
    "variants": variants,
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
    # These two look for what the notes above leave out.
    "above-bound": above_bound,
    "other-fixes": other_fixes,
}


def role_of(note: Note) -> Role:
    return getattr(NOTES.get(note.id), "ROLE", Role())


def find_notes(clues: Clues) -> tuple[Note, ...]:
    for module in NOTES.values():
        if note := module.find(clues):
            reasons = clues.noted_reasons | {role_of(note).idle_reason}
            clues = replace(clues, earlier=(*clues.earlier, note), noted_reasons=reasons)
            if role_of(note).stands_alone and note.figures[role_of(note).cost]:
                break
    return clues.earlier
