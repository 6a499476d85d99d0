"""The viewer's opening view as a PNG, for where its script may not run: an untrusted notebook, a code host, a PDF.

It is drawn from the scenes that the viewer is given, so the two agree. Like the figures, it has no paper.
"""

import io
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from traceoverlap.core.intervals import union
from traceoverlap.core.trace import Array
from traceoverlap.core.units import format_instant, format_time
from traceoverlap.report.drawing.style import INK, MUTED, Spec
from traceoverlap.report.viewer.packing import unpack
from traceoverlap.report.viewer.tracks import BUDGET_LANE

WIDTH = 980  # as it is shown; the PNG has twice the pixels, for sharp screens
_SHARP = 2
_NAMES, _LANE, _TITLE, _KEY = 150, 20, 30, 18  # the width of the lanes' names, and the height of each kind of row
_PLOT = WIDTH - _NAMES - 10
_CLEAR, _RULE, _OVERLAP = (128, 128, 128, 0), (128, 138, 150, 90), (240, 228, 66, 90)
_LEAST_SHARE = 0.25  # a pixel with any work in it is filled at least this high


class _Shown(NamedTuple):
    """A run, and the stretch of its own time that is drawn."""

    scene: Spec
    run: Spec
    start: int
    end: int

    @property
    def budget(self) -> list[int]:
        """The tracks of the run's phases."""
        return next((row["tracks"] for row in self.run.get("strip", ()) if "shares" in row), [])

    @property
    def strip_height(self) -> int:
        return _LANE + 4 if self.budget else 0

    def x(self, time_ns: int) -> float:
        return _NAMES + _PLOT * min(max((time_ns - self.start) / (self.end - self.start), 0), 1)

    def shares(self, number: int) -> Array:
        """How much of each pixel a track covers."""
        rows = self.run[self.run["tracks"][number]["table"]]
        start, length = (rows[name][rows["track"] == number] for name in ("start", "length"))
        edges = np.linspace(self.start, self.end, _PLOT * _SHARP + 1).astype(np.int64)
        return union(start, start + length).shares(edges)


class _Canvas:
    """It counts in the pixels that are shown."""

    def __init__(self, height: int) -> None:
        self.image = Image.new("RGBA", (WIDTH * _SHARP, height * _SHARP), _CLEAR)
        self._pen = ImageDraw.Draw(self.image)
        self._fonts = {size: ImageFont.load_default(size * _SHARP) for size in (12, 15)}

    def width_of(self, text: str) -> float:
        return self._fonts[12].getlength(text) / _SHARP

    def write(self, text: str, x: float, y: float, anchor: str = "lm", colour: str = MUTED, size: int = 12) -> None:
        self._pen.text((x * _SHARP, y * _SHARP), text, colour, self._fonts[size], anchor)

    def box(self, left: float, top: float, right: float, bottom: float, fill: tuple[int, ...]) -> None:
        self._pen.rectangle([side * _SHARP for side in (left, top, right, bottom)], fill)

    def paint(self, covered: Array, left: int, top: int, fill: tuple[int, ...], hatched: bool = False) -> None:
        """`covered` is a mask of the PNG's own pixels."""
        at = left * _SHARP, top * _SHARP
        self._pen.bitmap(at, Image.fromarray(covered), fill)
        if hatched:
            stripes = np.indices(covered.shape).sum(axis=0) % (6 * _SHARP) < 3
            self._pen.bitmap(at, Image.fromarray(covered & stripes), "white")


def _opening(scenes: Spec) -> list[_Shown]:
    """Each run from the same step on, for as long as the slowest takes over the opening steps."""
    replay = scenes["replays"].get(scenes["fixes"])
    shown = [*scenes["recorded"], replay] if replay else scenes["recorded"]
    runs, (first, stop) = [unpack(scene["run"]) for scene in shown], scenes["opening"]
    stretches = [run["edges"]["start"].take([first, stop], mode="clip").tolist() for run in runs]
    span = max(1, *(end - start for start, end in stretches))
    starts = [start for start, _ in stretches]
    return [_Shown(scene, run, start, start + span) for scene, run, start in zip(shown, runs, starts, strict=True)]


def _draw_tracks(canvas: _Canvas, shown: _Shown, scenes: Spec, tops: dict[float, int]) -> set[str]:
    """Each pixel of a lane is filled from the bottom, by each track to its share. Returns the looks that show."""
    view, tracks, used = scenes["view"], shown.run["tracks"], set()
    rows = (_LANE - 4) * _SHARP
    heights = (np.arange(rows)[::-1, None] + 0.5) / rows
    filled = {place: np.zeros(_PLOT * _SHARP) for place in tops}
    numbers = [number for number, track in enumerate(tracks) if track["table"] != "parts"]
    for number in sorted(numbers, key=lambda one: "lastLane" not in tracks[one]):  # overlap lies lowest
        track, shares = tracks[number], shown.shares(number)
        look, place = scenes["looks"][track["look"]], track["lane"][view]
        if shares.any():
            used.add(track["look"])
        if "lastLane" in track:
            tall = (tops[track["lastLane"][view]] + _LANE - tops[place]) * _SHARP
            canvas.paint(np.tile(shares > 0.5, (tall, 1)), _NAMES, tops[place], _OVERLAP)
        else:
            share = np.where(shares > 0, np.maximum(shares, _LEAST_SHARE), 0)
            filled[place] = np.minimum(filled[place] + share, 1)
            covered = (heights < filled[place]) & (heights >= filled[place] - share)
            canvas.paint(covered, _NAMES, tops[place] + 2, ImageColor.getrgb(look["fill"]), look.get("hatched", False))
    return used


def _draw_parts(canvas: _Canvas, shown: _Shown, looks: Spec, top: int) -> None:
    """The phases of the run's budget, each with its name where that fits."""
    rows = shown.run["parts"]
    for number in shown.budget:
        track, mine = shown.run["tracks"][number], rows["track"] == number
        for start, length in zip(rows["start"][mine].tolist(), rows["length"][mine].tolist(), strict=True):
            left, right = shown.x(start), shown.x(start + length)
            if right > left:
                canvas.box(left, top + 2, right, top + _LANE - 3, ImageColor.getrgb(looks[track["look"]]["fill"]))
            names = [track["caption"], track["caption"].split()[0]]
            name = next((one for one in names if canvas.width_of(one) + 4 < right - left), "")
            canvas.write(name, (left + right) / 2, top + _LANE / 2, "mm", INK)


def _draw_strip(canvas: _Canvas, shown: _Shown, looks: Spec, top: int) -> None:
    """The budget of the whole run, with a line under the stretch that the picture shows."""
    whole = shown._replace(start=0, end=shown.run["length"])
    canvas.write(f"whole run, {format_time(whole.end)}", _NAMES - 8, top + _LANE / 2, "rm")
    _draw_parts(canvas, whole, looks, top)
    left, right = whole.x(shown.start), whole.x(shown.end)
    canvas.box(left, top + _LANE - 1, max(right, left + 3), top + _LANE + 2, ImageColor.getrgb(MUTED))


def _draw_gains(canvas: _Canvas, shown: _Shown, top: int, bottom: int) -> None:
    gains = shown.scene.get("gains", ())
    starts = accumulate((gain["time_ns"] for gain in gains), initial=shown.run["length"])
    for gain, start in zip(gains, starts, strict=False):
        left, right, middle = shown.x(start), shown.x(start + gain["time_ns"]), (top + bottom) / 2
        if right > left:
            canvas.box(left, top + 2, right, bottom - 2, (*ImageColor.getrgb(gain["colour"]), 40))
        titles = [f"{gain['mark']}. {gain['title']}".removeprefix(". "), gain["mark"]]
        for choices, y in ((titles, middle - 8), ([gain["amount"]], middle + 8)):
            text = next((one for one in choices if canvas.width_of(one) < right - left), "")
            canvas.write(text, (left + right) / 2, y, "mm", gain["colour"])


def _draw_run(canvas: _Canvas, shown: _Shown, scenes: Spec, top: int) -> set[str]:
    canvas.write("".join(shown.scene["title"]), 4, top + _TITLE - 12, size=15)
    if shown.budget:
        _draw_strip(canvas, shown, scenes["looks"], top + _TITLE)
    top += shown.strip_height
    lanes = sorted(shown.run["lanes"][scenes["view"]], key=lambda lane: lane["place"])
    tops = {lane["place"]: top + _TITLE + row * _LANE for row, lane in enumerate(lanes)}
    bottom = top + _TITLE + len(lanes) * _LANE
    for lane in lanes:
        colour = scenes["looks"][lane["look"]]["fill"] if "look" in lane else MUTED
        canvas.write(lane["name"], _NAMES - 8, tops[lane["place"]] + _LANE / 2, "rm", colour)
    edges = shown.run["edges"]["start"]
    for edge in edges[(edges >= shown.start) & (edges <= shown.end)].tolist():
        canvas.box(shown.x(edge), top + _TITLE, shown.x(edge), bottom, _RULE)
    canvas.box(_NAMES, bottom, _NAMES + _PLOT, bottom, _RULE)
    if BUDGET_LANE in tops:
        _draw_parts(canvas, shown, scenes["looks"], tops[BUDGET_LANE])
    _draw_gains(canvas, shown, top + _TITLE, bottom)
    return _draw_tracks(canvas, shown, scenes, tops)


def _draw_legend(canvas: _Canvas, looks: Spec, top: int) -> int:
    """Returns where it ends."""
    x = 4
    for name, look in looks.items():
        if x + 16 + canvas.width_of(name) > WIDTH:
            x, top = 4, top + _KEY
        fill = ImageColor.getrgb(look["fill"]) if look["fill"].startswith("#") else _OVERLAP
        canvas.paint(np.ones((12 * _SHARP, 12 * _SHARP), bool), x, top + 3, fill, look.get("hatched", False))
        canvas.write(name, x + 16, top + _KEY / 2)
        x += 28 + int(canvas.width_of(name))
    return top + _KEY


def still_picture(scenes: Spec) -> bytes:
    runs = _opening(scenes)
    heights = (_TITLE + one.strip_height + _LANE * len(one.run["lanes"][scenes["view"]]) for one in runs)
    *tops, bottom = accumulate(heights, initial=0)
    canvas, used = _Canvas(bottom + _KEY * (2 + len(scenes["looks"]))), set()
    for shown, top in zip(runs, tops, strict=True):
        used |= _draw_run(canvas, shown, scenes, top)
    first = runs[0]
    stretch = f"{format_time(first.end - first.start)}, from {format_instant(first.run['origin'] + first.start)}"
    canvas.write(f"A still picture of {stretch}. To zoom in, run the cell or trust the notebook.", _NAMES, bottom + 12)
    keys = {name: look for name, look in scenes["looks"].items() if name in used and "unlisted" not in look}
    height = _draw_legend(canvas, keys, bottom + _KEY + 6)
    png = io.BytesIO()
    canvas.image.crop((0, 0, WIDTH * _SHARP, height * _SHARP)).save(png, "PNG")
    return png.getvalue()
