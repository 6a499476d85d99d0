"""What all checks share: their outcome, and the losses that count against a program."""

from dataclasses import dataclass
from typing import NamedTuple

from traceoverlap.comparison.allowed import Allowed
from traceoverlap.result.types import Finding, Result


@dataclass(frozen=True)
class Check:
    """`limit` is `max-lost`, `max-idle`, `min-overlap`, `forbid` or `baseline`. `status` is `passed`, `failed` or
    `skipped`."""

    limit: str
    status: str
    reason: str


def judged(limit: str, passed: bool, reason: str) -> Check:
    return Check(limit, "passed" if passed else "failed", reason)


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def name_of(result: Result) -> str:
    return "the steady part" if result.window.steady else "the run"


class Loss(NamedTuple):
    finding: Finding
    lost_ns: int  # without the part at accepted lines
    place: str  # such as " at train.py:39", or empty


def losses(result: Result, allowed: Allowed) -> list[Loss]:
    """The largest first. What the profiler added is not the program's doing."""
    found = []
    for finding in result.own_findings:
        lines = [share.line.name for share in finding.by_line if share.line not in allowed]
        lost_ns = finding.lost_ns - allowed.lost_ns(finding.by_line)
        found.append(Loss(finding, lost_ns, f" at {lines[0]}" if lines else ""))
    return sorted(found, key=lambda loss: -loss.lost_ns)
