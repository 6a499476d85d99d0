"""The shareable copy of a trace of the PyTorch profiler. Nothing is copied unless the reader reads it, and every text
is written anew."""

import json
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any

from traceoverlap.readers.aliases import Aliases, shareable_call, shareable_gpu, shareable_overhead
from traceoverlap.readers.counters import Tally
from traceoverlap.readers.frames import Frame, without_folders
from traceoverlap.readers.kineto import fields
from traceoverlap.readers.kineto.annotations import UNSORTED_OPERATOR
from traceoverlap.readers.kineto.devices import GPU_KEYS, described_gpus
from traceoverlap.readers.kineto.events import Events, read_events
from traceoverlap.readers.kineto.fields import Category, category_of
from traceoverlap.readers.kineto.json_file import JsonFile, open_json
from traceoverlap.readers.kineto.names import copy_name, plain_copy_name
from traceoverlap.readers.kineto.parsing import parse_events
from traceoverlap.readers.kineto.platform import PLATFORM, platform
from traceoverlap.readers.kineto.python_frames import AUTOGRAD, BACKWARD, innermost_own_frame, own_frame
from traceoverlap.readers.kineto.refusals import check_events
from traceoverlap.readers.rows import size

_DAMAGED_PLACE = '{"ph":"X"}'  # no whole event, so the copy is known to lack events as the original is
_A_DATE_US = 10**15  # a later time counts from 1970
_BASE_US = 7_889_238 * 10**6  # newer traces count from the last multiple of this


class _Copy:
    def __init__(self, aliases: Aliases, keeps_call_stacks: bool) -> None:
        self._aliases, self._keeps_call_stacks = aliases, keeps_call_stacks
        self._origin_us: Decimal | None = None

    def _frame(self, frame: Frame | None) -> str | None:
        if frame is None:
            return None
        function = self._aliases.function(without_folders(frame.function))
        return f"./{self._aliases.file(frame.file)}({frame.number}): {function}"  # no library's file starts like this

    def _name(self, category: Category, name: str) -> str | None:
        """None if the event is not needed."""
        if category == Category.KERNEL:
            return self._aliases.kernel(name)
        if category == Category.PYTHON_FUNCTION:
            return BACKWARD if name.startswith(BACKWARD) else self._frame(own_frame(name))
        if category in (Category.CPU_OP, Category.USER_ANNOTATION):
            return AUTOGRAD if self._aliases.rename and name.startswith(AUTOGRAD) else self._aliases.range(name)
        if category == Category.GPU_MEMCPY:
            return plain_copy_name(name)
        if category == Category.CUDA_RUNTIME:
            return shareable_call(name)
        return shareable_overhead(name) if category == Category.OVERHEAD else category.name.lower()

    def _start(self, time_us: Decimal) -> Decimal:
        """An anonymous copy does not tell the day on which it was recorded."""
        if not self._aliases.rename or time_us < _A_DATE_US:
            return time_us
        if self._origin_us is None:
            self._origin_us = (time_us // _BASE_US - 1) * _BASE_US
        return time_us - self._origin_us

    def text(self, event: dict[str, Any]) -> str | None:
        category = category_of(event["cat"] or "")
        is_read = event["ph"] == "X" and category != Category.OTHER
        arguments = event["args"] or {}
        direction, source, target = (arguments.pop(key, None) for key in fields.COPY_WORDS)
        given_name = event["name"] if direction is None else copy_name(direction, source or "", target or "")
        if not is_read or (name := self._name(category, given_name or "")) is None:
            return None
        stack = arguments.get(fields.CALL_STACK) if self._keeps_call_stacks else None
        arguments[fields.CALL_STACK] = stack and self._frame(innermost_own_frame(stack))
        kept = {
            "ph": "X",
            "cat": UNSORTED_OPERATOR if event["cat"] == UNSORTED_OPERATOR else category.name.lower(),
            "name": name,
            **{track: int(event[track]) for track in fields.TRACKS if event[track] is not None},
            "args": {key: value for key, value in arguments.items() if value is not None},
        }
        # The times are written by hand, since a float would lose their last digits.
        timed = None not in (event["ts"], event["dur"])
        times = f',"ts":{self._start(event["ts"]):.3f},"dur":{event["dur"]:.3f}' if timed else ""
        return json.dumps(kept, separators=(",", ":")).removesuffix("}") + times + "}"


def _header(file: JsonFile, events: Events) -> dict[str, Any]:
    def numbers(described: object, keys: list[str]) -> dict[str, int]:
        given = described if isinstance(described, dict) else {}
        return {key: given[key] for key in keys if isinstance(given.get(key), int)}

    gpu_keys = ["id", *(key for keys in GPU_KEYS.values() for key in keys)]
    gpus = [numbers(gpu, gpu_keys) | {"name": shareable_gpu(gpu.get("name"))} for gpu in described_gpus(file)]
    return {
        "schemaVersion": 1,
        PLATFORM: platform(file, events),
        "deviceProperties": gpus,
        "distributedInfo": numbers(file.fact("distributedInfo"), ["rank", "world_size"]),
        **{key: value for key in ("cuda_driver_version", "with_stack") if isinstance(value := file.fact(key), int)},
    }


def _events(file: JsonFile, copy: _Copy) -> Iterator[str]:
    for piece in file.pieces():
        yield from filter(None, map(copy.text, filter(None, parse_events(file.read(piece), Tally()).to_pylist())))


def copy_events(plain: Path, name: str, target: Path, aliases: Aliases) -> None:
    file = open_json(plain, name)
    events = read_events(file)
    check_events(file, events)
    copy = _Copy(aliases, keeps_call_stacks=not size(events.tables["functions"]))
    header, damage = _header(file, events), [_DAMAGED_PLACE] * events.tally["damaged_places"]
    del events
    with target.open("w", encoding="utf-8") as out:
        out.write(json.dumps(header).removesuffix("}") + ', "traceEvents": [')
        for number, text in enumerate(chain(_events(file, copy), damage)):
            out.write(f",\n{text}" if number else f"\n{text}")
        out.write("\n]}\n")
