"""Reading a stored result. Only the few fields that a gate needs are read, so any release's result will do."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from traceoverlap.comparison.footprint import Footprint, read_footprint, typed
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.frameworks import FRAMEWORKS
from traceoverlap.core.text import as_id
from traceoverlap.result.types import SCHEMA_VERSION, LineShare, SourceLine

MAKE_ONE = "Make one with: traceoverlap analyze FILE --steady --json > baseline.json"
_LARGEST = 64 * 10**6  # bytes


class StoredLoss(NamedTuple):
    lost_ns: int
    by_line: tuple[LineShare, ...]


class Stored(NamedTuple):
    """One window of a stored result."""

    footprint: Footprint
    losses: Mapping[str, StoredLoss]  # by cause
    confidence: str


@dataclass(frozen=True)
class Baseline:
    window: Stored
    steady_part: Stored | None
    nvtx: str | None
    device: int | None
    steady: bool  # the window itself is a steady part
    by_time: bool
    framework: str | None
    given: Mapping[str, float]  # the model's constants that were overridden, by the name of their option


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST)
    except OSError as error:
        raise TraceOverlapError(f"Cannot read the baseline {path}: {error.strerror}. {MAKE_ONE}") from error
    try:
        return json.loads(content)  # from bytes, so that the UTF-16 of a PowerShell redirection works too
    except (ValueError, RecursionError) as error:
        raise TraceOverlapError(f"The baseline {path} is not JSON, or is cut short. {MAKE_ONE}") from error


def given_options(stored: Any) -> dict[str, float]:
    """The overrides that a result, as JSON, was made with."""
    constants = (constant for device in stored["devices"] for constant in device.get("constants", ()))
    options = {"pinned-upload": "pinned_rate", "duplex-upload": "duplex"}
    return {
        options[as_id(one["name"])]: float(one["value"])
        for one in constants
        if as_id(one["source"]) == "given" and as_id(one["name"]) in options
    }


def _optional(value: Any, kind: type) -> Any:
    return None if value is None else typed(value, kind)


def _line_share(stored: Any) -> LineShare:
    line = stored["line"]
    place = SourceLine(typed(line["name"], str), _optional(line["file"], str), _optional(line["number"], int))
    return LineShare(place, typed(stored["count"], int), typed(stored["lost_ns"], int))


def _stored(stored: Any) -> Stored:
    losses = {
        as_id(one["cause"]): StoredLoss(typed(one["lost_ns"], int), tuple(map(_line_share, one.get("by_line", ()))))
        for one in stored["findings"]
    }
    return Stored(read_footprint(stored), losses, as_id(stored["confidence"]))


def as_baseline(stored: Any, name: str, steady: bool) -> Baseline:
    """Of a result as JSON. With `steady`, its steady part is the baseline, if it has one."""
    try:
        if typed(stored["schema_version"], int) > SCHEMA_VERSION:
            raise TraceOverlapError(
                f"{name} has schema version {stored['schema_version']}, and this release reads up to "
                f"{SCHEMA_VERSION}. Upgrade traceoverlap, or make the baseline again."
            )
        stored = (steady and stored.get("steady")) or stored
        window, framework = typed(stored["window"], dict), as_id(stored.get("framework") or "")
        return Baseline(
            window=_stored(stored),
            steady_part=_stored(stored["steady"]) if stored.get("steady") else None,
            nvtx=_optional(window.get("nvtx"), str),
            device=_optional(window.get("device"), int),
            steady=typed(window.get("steady", False), bool),
            by_time=typed(window.get("by_time", False), bool),
            framework=framework if framework in FRAMEWORKS else None,
            given=given_options(stored),
        )
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise TraceOverlapError(f"{name} is not the analysis of one trace. {MAKE_ONE}") from error


def read_baseline(path: Path, steady: bool = False) -> Baseline:
    return as_baseline(_load(path), f"The baseline {path}", steady)
