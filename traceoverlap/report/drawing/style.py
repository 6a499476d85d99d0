"""The colours, the type and the text rules that all figures share."""

from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

from traceoverlap.core.text import printable

Spec: TypeAlias = dict[str, Any]  # a part of a plotly figure

# A notebook does not tell a figure its theme. So figures have no paper, and their words and lines are of middling
# brightness, which shows on white and on black. `INK` is for words on a light bar.
INK, MUTED, RULE, NO_PAPER = "#1d2733", "#737d89", "rgba(128,138,150,0.25)", "rgba(0,0,0,0)"
OVERLAP = "rgba(240,228,66,0.38)"
GREY = "#9aa4af"
FONT = {"family": "system-ui, 'Segoe UI', Helvetica, Arial, sans-serif", "size": 12, "color": MUTED}
LETTERS_ACROSS = 125  # that fit on the time axis of a narrow figure
_CAUSES = ("#dc3558", "#9160d0", "#a9691a", "#cc4fa3", "#5672d8", "#7f7f0a", "#12868c")
_UPLOADING_BUTTONS = ["sendChartToCloud", "sendDataToCloud", "editInChartStudio"]  # they send a figure to plotly
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "%": "&#37;"})


class Style(IntEnum):
    """What a bar stands for, in the order of the legend."""

    UPLOAD = 0
    PAGEABLE_UPLOAD = 1
    KERNEL = 2
    DOWNLOAD = 3
    PAGEABLE_DOWNLOAD = 4
    PEER = 5
    COMMUNICATION = 6
    MIGRATION = 7
    LOCAL = 8
    CALL = 9
    WAIT = 10
    RANGE = 11


class Look(NamedTuple):
    name: str
    fill: str
    edge: str
    text: str = "white"
    hatched: bool = False


# The operations have Okabe and Ito's colours, which stay apart under every common colour blindness.
LOOKS = {
    Style.UPLOAD: Look("upload", "#0072b2", "#004368"),
    Style.PAGEABLE_UPLOAD: Look("pageable upload", "#0072b2", "#004368", hatched=True),
    Style.KERNEL: Look("kernel", "#009e73", "#005c43"),
    Style.DOWNLOAD: Look("download", "#e69f00", "#8f6300", INK),
    Style.PAGEABLE_DOWNLOAD: Look("pageable download", "#e69f00", "#8f6300", INK, hatched=True),
    Style.PEER: Look("peer copy", "#cc79a7", "#85466a", INK),
    Style.COMMUNICATION: Look("communication (NCCL)", "#56b4e9", "#2a7099", INK),
    Style.MIGRATION: Look("migration", "#d55e00", "#873b00"),
    Style.LOCAL: Look("memset or local copy", "#555555", "#555555"),
    Style.CALL: Look("CUDA call", "#c3cad2", "#7d8894", INK),
    Style.WAIT: Look("synchronize or poll", "#5c6875", "#39424c"),
    Style.RANGE: Look("NVTX range", "#ece6d9", "#b3a98f", INK),
}


def hatching(look: Look) -> Spec:
    return {"shape": "/", "bgcolor": look.fill, "fgcolor": "white", "fgopacity": 0.85, "size": 6, "solidity": 0.35}


def marker(look: Look) -> Spec:
    plain = {"color": look.fill, "line": {"color": look.edge, "width": 0.6}}
    return plain | {"pattern": hatching(look)} if look.hatched else plain


def cause_colour(rank: int) -> str:
    """The colour of a finding, by its place in the result from 0."""
    return _CAUSES[rank % len(_CAUSES)]


def tint(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def literal(text: str, longest: int = 80) -> str:
    """Keep plotly from reading tags, links, templates or TeX into a text."""
    return printable(text, longest).translate(_ENTITIES)


class Scale(NamedTuple):
    """An axis that counts from an instant, in a unit that suits its length."""

    origin_ns: int
    unit: str
    unit_ns: int

    @staticmethod
    def fitting(length_ns: int, origin_ns: int = 0) -> "Scale":
        unit, unit_ns = ("s", 10**9) if length_ns >= 10**9 else ("ms", 10**6) if length_ns >= 10**6 else ("us", 10**3)
        return Scale(origin_ns, unit, unit_ns)

    def at(self, ns: Any) -> Any:
        """The place on the axis of an instant, or of an array of them."""
        return (ns - self.origin_ns) / self.unit_ns


def base_layout(height: int) -> Spec:
    return {
        "height": height,
        "font": FONT,
        "paper_bgcolor": NO_PAPER,
        "plot_bgcolor": NO_PAPER,
        "modebar": {"remove": _UPLOADING_BUTTONS, "bgcolor": NO_PAPER, "color": GREY, "activecolor": MUTED},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "bordercolor": MUTED, "font": FONT | {"color": INK}, "align": "left"},
    }
