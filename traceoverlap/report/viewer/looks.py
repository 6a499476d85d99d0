"""The colours and names of what the viewer draws, beside those that it shares with the figures."""

from traceoverlap.measure.idle_reasons import Reason
from traceoverlap.report.drawing.style import INK, LOOKS, MUTED, OVERLAP, Spec, Style, cause_colour
from traceoverlap.result.types import Result

OVERLAPPING = "copy and kernel overlap"
_IDLE = {  # a name, a colour, and what the hover says
    Reason.LAUNCH_GAPS: ("launch gaps", "#b9a6dc", "the next operation was being launched"),
    Reason.INPUT: ("waiting for input", "#ff7a66", "the host made no CUDA call before an upload"),
    Reason.HOST_WORK: ("host work", "#c65fc9", "the host was busy, in its own code or in a call"),
    Reason.READ_BACK: ("read-backs", "#b5651d", "the host read a result back before it went on"),
    Reason.SET_UP: ("set-up", "#a9b1ba", "the run was setting up"),
    Reason.TEAR_DOWN: ("tear-down", "#8b949e", "the run's work was over"),
    Reason.OTHER_GPU: ("another GPU", "#f08fb4", "it waited for another GPU"),
    Reason.HELD_STREAM: ("held stream", "#9a9a1e", "a host function or a wait for a value held its stream"),
    Reason.UNEXPLAINED: ("unexplained", "#6e5a5a", "nothing in the trace accounts for it"),
}
_IDLE_ON_DARK = {Reason.SET_UP: "#434b55", Reason.TEAR_DOWN: "#59626d"}
_ON_DARK = {Style.LOCAL: "#8d8d8d", Style.CALL: "#566270", Style.WAIT: "#76828f", Style.RANGE: "#4d4738"}
_PHASES = {  # pale, so that they are not taken for operations: on light paper, and on dark
    "set-up": ("#d9dde2", "#39414b"),
    "warm-up": ("#ebe5c9", "#57502c"),
    "steps": ("#bfe5d7", "#1f5545"),
    "other loop": ("#c5daf4", "#294970"),
    "output": ("#f8d9a4", "#705019"),
    "pause": ("#f8c6bf", "#74342c"),
    "work": ("#dfd2f0", "#4e3c6b"),
    "tear-down": ("#c2c8cf", "#4b545f"),
}


def phase_look(kind: str) -> str:
    return f"phase: {kind}"


def turn_look(kind: str) -> str:
    return f"turn: {kind}"


def idle_look(reason: Reason) -> str:
    return f"idle: {_IDLE[reason][0]}"


def looks(result: Result | None = None) -> Spec:
    """By name, in the order of the legend. That leaves out what is `unlisted`, since it has its name beside it."""
    found: Spec = {look.name: look._asdict() | {"dark": _ON_DARK.get(style)} for style, look in LOOKS.items()}
    found[OVERLAPPING] = {"fill": OVERLAP, "dark": "rgba(240,228,66,0.22)"}
    found |= {
        idle_look(reason): {"fill": fill, "dark": _IDLE_ON_DARK.get(reason), "why": why}
        for reason, (_, fill, why) in _IDLE.items()
    }
    for kind, (fill, dark) in _PHASES.items():
        found[phase_look(kind)] = {"fill": fill, "dark": dark, "text": INK, "unlisted": True}
        found[turn_look(kind)] = {"fill": fill, "dark": dark, "edge": MUTED, "unlisted": True}
    for rank, finding in enumerate(result.own_findings if result else ()):
        found[finding.cause] = {"fill": cause_colour(rank), "cause": f"{rank + 1}. {finding.title}", "unlisted": True}
    return found
