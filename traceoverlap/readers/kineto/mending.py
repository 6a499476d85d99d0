"""Events that Arrow's parser refuses, one at a time: those that the replay needs are mended, and the others skipped."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation
from typing import Any

from traceoverlap.readers.counters import Tally
from traceoverlap.readers.kineto import fields
from traceoverlap.readers.kineto.fields import Category, category_of
from traceoverlap.readers.kineto.json_file import BETWEEN_EVENTS
from traceoverlap.readers.limits import LONGEST_SIGNATURE, LONGEST_TEXT

_NOT_NEEDED = (Category.OTHER, Category.CPU_OP, Category.PYTHON_FUNCTION)
_DECODER = json.JSONDecoder(parse_float=str)  # keeps every digit
_GREATEST = 10**18  # for a time in microseconds; the columns hold no more
_LONGEST_STACK = 20 * LONGEST_TEXT
_NUMBER = re.compile(r'"([\w ]+)"\s*:\s*"?(-?\d[\d.eE+-]*)')
_SHAPE = re.compile(r'"(grid|block)"\s*:\s*\[([\d\s,]*)\]')
_WORD = re.compile(r'"(ph|cat)"\s*:\s*"(\w*)"')
_NAME = re.compile(r'"name"\s*:\s*"(.*?)"\s*(?:,\s*"(?:ph|cat|pid|tid|ts|dur|args)"\s*:|\}\s*$)', re.DOTALL)


def _salvaged(text: str) -> dict[str, Any]:
    """What can be found in an event that is no valid JSON. Of two values for a key, the first counts."""
    found: dict[str, Any] = dict(reversed(_NUMBER.findall(text) + _WORD.findall(text)))
    found |= {key: numbers.split(",") for key, numbers in _SHAPE.findall(text)}
    name = _NAME.search(text)
    return {**found, "name": name and name[1], "args": found}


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
    times = {key: f"{time:.6f}" for key in fields.TIMES if (time := _number(event.get(key), _GREATEST - 1)) is not None}
    tracks = {key: _whole_number(event.get(key), 2**64) for key in fields.TRACKS}
    return {key: _text(event.get(key)) for key in fields.TEXTS} | times | tracks | {"args": arguments}


def _each_event(text: bytes) -> Iterator[bytes]:
    first = 0
    for gap in BETWEEN_EVENTS.finditer(text):
        yield text[first : gap.start() + 1]
        first = gap.end()
    yield text[first:]


def rewritten(text: bytes, tally: Tally) -> Iterator[bytes]:
    """Each usable event as JSON that Arrow takes."""
    for raw in _each_event(text):
        try:
            event = _DECODER.decode(raw.decode().strip(", \t\r\n"))
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            event = _salvaged(raw.decode(errors="replace"))
            is_needed = category_of(str(event.get("cat"))) not in _NOT_NEEDED
            tally.add("mended_events" if is_needed else "skipped_events", 1)
            if not is_needed:
                continue
        present = {key: value for key, value in _conforming(event).items() if value is not None}
        yield json.dumps(present, ensure_ascii=False, separators=(",", ":")).encode()
