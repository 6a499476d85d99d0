"""Events that Arrow's parser refuses, one at a time.

Kineto pastes values into its JSON without escaping them, and such an event is mended. Anything else that is wrong with
the text means that some of it was lost or overwritten. That is counted as damage and never patched over, since any
number of events may have stood there.
"""

import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kineto import fields
from traceoverlap.readers.kineto.json_file import BETWEEN_EVENTS
from traceoverlap.readers.limits import LONGEST_SIGNATURE, LONGEST_TEXT

_GREATEST = 10**18  # for a time in microseconds; the columns hold no more
_LONGEST_STACK = 20 * LONGEST_TEXT
_ENVELOPE = (*fields.TEXTS, *fields.TRACKS, *fields.TIMES, "args")
# An event's name runs up to its pid, and may hold quotes and even JSON, but no part of an event. Any other text runs
# to the first quote that a key or the object's end can follow.
_PART_OF_AN_EVENT = r'(?:ph|cat|name|pid|tid|ts|dur|args)"\s*:|,\s*"p|,[ \r]*\n'
_PASTED_TEXT = re.compile(
    rf'(?<="name":)\s*+"(?![^"]*+":)((?:[^"]++|"(?!{_PART_OF_AN_EVENT}))*+)"(?=,\s*"pid"\s*:)'
    r'|(?<=":)\s*+"((?:[^"]++|"(?!\s*+[:}]|,\s*+"|,[ \r]*\n))*+)"'
)
_PASTED_WORD = re.compile(r'"([^"]++)":\s*+(?:-?[A-Za-z_][\w/ .-]*+)?\s*+(?=[,}])')  # such as N/A, or nothing at all
_SPARE_COMMA = re.compile(r"(?<=[{,])\s*+,|,(?=\s*+\})")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Kineto repeats some arguments, and the first counts. An event with two names or times is two events' remains."""
    keys = [key for key, _ in pairs]
    if "ph" in keys and any(keys.count(key) > 1 for key in _ENVELOPE):
        raise ValueError("two events have run together")
    return dict(reversed(pairs))


_DECODER = json.JSONDecoder(parse_float=str, strict=False, object_pairs_hook=_without_repeats)  # keeps every digit


def _decoded(text: str) -> list[dict[str, Any]] | None:
    """The events of a text, or None if it is not a sound run of events."""
    try:
        events: list[dict[str, Any]] = _DECODER.decode(f"[{text}]")
    except (ValueError, RecursionError):
        return None
    return events if all(isinstance(event, dict) for event in events) else None


def _escaped(text: str) -> str:
    """What Kineto should have written. A missing value is forgiven only for a key that the analysis does not read."""

    def word(match: re.Match[str]) -> str:
        is_read = match[1] in _ENVELOPE or match[1] in fields.ARGUMENTS.names
        return match[0] if is_read else f'"{match[1]}":null'

    text = _PASTED_TEXT.sub(lambda match: json.dumps(match[1] or match[2] or ""), text)
    return _SPARE_COMMA.sub("", _PASTED_WORD.sub(word, text))


def _is_whole(event: dict[str, Any]) -> bool:
    """Kineto pastes no quote into a phase or a category, so one there joins the remains of two events."""
    if any('"' in str(event.get(key)) for key in ("ph", "cat")):
        return False
    return event.get("ph") != "X" or all(key in event for key in (*fields.TEXTS, *fields.TRACKS, *fields.TIMES))


def _number(value: object, greatest: int = 2**63) -> Decimal | None:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number.copy_abs() < greatest else None


def _whole_number(value: object, greatest: int = 2**63) -> int | None:
    number = _number(value, greatest)
    return None if number is None else int(number)


def _text(value: object, longest: int = LONGEST_SIGNATURE) -> str | None:
    return value[:longest].encode(errors="replace").decode() if isinstance(value, str) else None


def _conforming(event: dict[str, Any]) -> dict[str, Any]:
    """The fields that are read, each with its proper type. A value that has no such form becomes null."""
    given = event["args"] if isinstance(event.get("args"), dict) else {}
    arguments: dict[str, Any] = {key: _whole_number(given[key]) for key in fields.WHOLE_NUMBERS if key in given}
    for key in fields.SHAPES:
        if isinstance(given.get(key), list):
            arguments[key] = [_whole_number(length) for length in given[key][:3]]
    if fields.CALL_STACK in given:
        arguments[fields.CALL_STACK] = _text(given[fields.CALL_STACK], _LONGEST_STACK)
    arguments |= {key: _text(str(given[key]), LONGEST_TEXT) for key in fields.COPY_WORDS if key in given}
    times = {key: f"{time:.6f}" for key in fields.TIMES if (time := _number(event.get(key), _GREATEST - 1)) is not None}
    tracks = {key: _whole_number(event.get(key), 2**64) for key in fields.TRACKS}
    return {key: _text(event.get(key)) for key in fields.TEXTS} | times | tracks | {"args": arguments}


def _each_event(text: bytes) -> Iterator[bytes]:
    first = 0
    for gap in BETWEEN_EVENTS.finditer(text):
        yield text[first : gap.start() + 1]
        first = gap.end()
    yield text[first:]


def _events_in(raw: bytes, tally: Tally) -> list[dict[str, Any]]:
    """Usually one. The text holds several if an event has no phase, and none if it is damaged."""
    text = raw.decode(errors="replace").strip(", \t\r\n")
    if "\0" not in text:  # no string of Kineto's can hold one
        if (events := _decoded(text)) is not None:
            return events
        if (events := _decoded(_escaped(text))) is not None and all(map(_is_whole, events)):
            tally.add("mended_events", len(events))
            return events
    tally.add("damaged_places", 1)
    return []


def rewritten(text: bytes, tally: Tally) -> Iterator[bytes]:
    """Each usable event as JSON that Arrow takes."""
    for raw in _each_event(text):
        for event in _events_in(raw, tally):
            present = {key: value for key, value in _conforming(event).items() if value is not None}
            yield json.dumps(present, ensure_ascii=False, separators=(",", ":")).encode()
