"""Reading a stored result. Only the few fields that a gate needs are read, so any release's result will do."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.frameworks import FRAMEWORKS
from traceoverlap.result.types import SCHEMA_VERSION

_T = TypeVar("_T")
_MAKE_ONE = "Make one with: traceoverlap analyze FILE --json > baseline.json"
_LARGEST = 64 * 10**6  # bytes


@dataclass(frozen=True)
class Baseline:
    nvtx: str | None
    device: int | None
    wall_ns: int
    lost_ns: Mapping[str, int]  # by cause
    gpus: tuple[str, ...]
    confidence: str
    steady: bool
    by_time: bool
    step_ns: int | None
    kernel_count: int
    framework: str | None
    given: Mapping[str, float]  # the model's constants that were overridden, by the name of their option


def _typed(value: Any, kind: type[_T]) -> _T:
    if type(value) is not kind or (isinstance(value, int) and abs(value) >= 2**63):
        raise TypeError(value)
    return value


def _load(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST)
    except OSError as error:
        raise TraceOverlapError(f"Cannot read the baseline {path}: {error.strerror}. {_MAKE_ONE}") from error
    try:
        return json.loads(content)  # from bytes, so that the UTF-16 of a PowerShell redirection works too
    except (ValueError, RecursionError) as error:
        raise TraceOverlapError(f"The baseline {path} is not JSON, or is cut short. {_MAKE_ONE}") from error


def given_options(stored: Any) -> dict[str, float]:
    """The overrides that a result, as JSON, was made with."""
    constants = (constant for device in stored["devices"] for constant in device.get("constants", ()))
    options = {"pinned-upload": "pinned_rate", "duplex-upload": "duplex"}
    return {
        options[one["name"]]: float(one["value"])
        for one in constants
        if one["source"] == "given" and one["name"] in options
    }


def read_baseline(path: Path, steady: bool = False) -> Baseline:
    """With `steady`, the stored result's steady part is the baseline, if it has one."""
    stored = _load(path)
    try:
        if _typed(stored["schema_version"], int) > SCHEMA_VERSION:
            raise TraceOverlapError(
                f"The baseline {path} has schema version {stored['schema_version']}, and this release reads up to "
                f"{SCHEMA_VERSION}. Upgrade traceoverlap, or make the baseline again."
            )
        stored = (steady and stored.get("steady")) or stored
        nvtx, device = (_typed(stored["window"], dict).get(name) for name in ("nvtx", "device"))
        baseline = Baseline(
            nvtx=None if nvtx is None else _typed(nvtx, str),
            device=None if device is None else _typed(device, int),
            wall_ns=_typed(stored["wall_ns"], int),
            lost_ns={_typed(one["cause"], str): _typed(one["lost_ns"], int) for one in stored["findings"]},
            gpus=tuple(_typed(one["name"], str) for one in stored["devices"]),
            confidence=_typed(stored["confidence"], str),
            steady=_typed(stored["window"].get("steady", False), bool),
            by_time=_typed(stored["window"].get("by_time", False), bool),
            step_ns=None if stored.get("step_ns") is None else max(_typed(stored["step_ns"], int), 1),
            kernel_count=sum(_typed(one.get("kernel_count", 0), int) for one in stored["devices"]),
            framework=stored.get("framework") if stored.get("framework") in FRAMEWORKS else None,
            given=given_options(stored),
        )
        if baseline.wall_ns <= 0:
            raise TypeError(baseline.wall_ns)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise TraceOverlapError(f"The baseline {path} is not the analysis of one trace. {_MAKE_ONE}") from error
    return baseline
