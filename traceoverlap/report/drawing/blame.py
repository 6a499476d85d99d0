"""What a diagnosis adds to the timelines: where each cause shows, and the time that it loses."""

import textwrap
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from traceoverlap.core.intervals import Intervals
from traceoverlap.core.units import format_time
from traceoverlap.report.drawing.bars import MOST_OUTLINED, Stretch
from traceoverlap.report.drawing.panels import Panel
from traceoverlap.report.drawing.shapes import band, boxes, outline
from traceoverlap.report.drawing.style import GREY, LETTERS_ACROSS, MUTED, Scale, Spec, cause_colour, tint
from traceoverlap.report.wording.times import each
from traceoverlap.result.types import Result
from traceoverlap.whole_run.diagnosis import Diagnosis
from traceoverlap.whole_run.timeline import where_it_shows
from traceoverlap.whole_run.verdict import LIMITS

_MOST_BOXES = 400


class Title(NamedTuple):
    strong: str
    rest: str = ""

    @property
    def marked_up(self) -> str:
        return f"<b>{self.strong}</b>{self.rest}"


class Gain(NamedTuple):
    """A part of the time by which a replay ends before the recording."""

    mark: str
    title: str
    verb: str
    time_ns: int
    colour: str


def evidence_spans(diagnosis: Diagnosis) -> dict[str, Intervals]:
    return {finding.cause: where_it_shows(diagnosis, finding.cause) for finding in diagnosis.result.own_findings}


def a_step(result: Result, time_ns: int) -> str:
    return f"{each(result, time_ns)} a step" if result.step_count else each(result, time_ns)


def _overlap(result: Result, share: str) -> str:
    """Such as ``, overlap 0%``, or the span of that share over several devices."""
    shares = [getattr(one, share) for one in result.devices if one.kernel_busy_ns and one.copy_busy_ns]
    return ", overlap " + " to ".join(dict.fromkeys([f"{min(shares):.0%}", f"{max(shares):.0%}"])) if shares else ""


def recorded_title(diagnosis: Diagnosis, labelled: bool = True) -> Title:
    result = diagnosis.result
    overlap = _overlap(result, "overlap_share") if labelled else ""
    extent = ", in one stretch of a run too long to draw" if diagnosis.is_an_excerpt else ""
    own_time = each(result, result.wall_ns - result.profiler_ns)
    tells_own_time = labelled and own_time != each(result, result.wall_ns)
    unprofiled = f" ({own_time} without the profiler)" if tells_own_time else ""
    return Title(f"Recorded: {a_step(result, result.wall_ns)}", unprofiled + overlap + extent)


def compared_title(name: str, result: Result, per_step: bool) -> str:
    return f"{name}: {a_step(result, result.wall_ns) if per_step else format_time(result.wall_ns)}"


def possible_title(result: Result, causes: Collection[str], time: str) -> Title:
    fixes = dict.fromkeys(change.fix for change in result.changes if change.cause in causes)
    if not fixes:
        return Title(f"Replayed with no fix: {time}")
    limit = f"{_overlap(result, 'possible_overlap_share')}, limited by {LIMITS[result.limit]}"
    if set(causes) != {finding.cause for finding in result.own_findings}:
        limit = ""
    named = " + ".join(fixes) if len(fixes) <= 3 else f"{len(fixes)} fixes"
    doubt = " (uncertain)" if result.confidence == "low" else ""
    return Title(f"Possible{doubt}: {time}", f" with {named}{limit}")


def with_causes(run: Panel, result: Result, spans: Mapping[str, Intervals], scale: Scale, stretch: Stretch) -> Panel:
    """Add a lane for each finding above the recorded run."""
    lanes, traces = {}, []
    for rank, finding in enumerate(result.own_findings):
        lane, colour = rank - len(result.own_findings), cause_colour(rank)
        lanes[lane] = f'<span style="color:{colour}"><b>{rank + 1}. {finding.cause}</b></span>'
        shown = spans[finding.cause].intersect(Intervals(np.array([stretch.start_ns]), np.array([stretch.end_ns])))
        text = f"<b>{finding.title}</b><br>shows here; {a_step(result, finding.lost_ns)} lost"
        if len(shown.start) > MOST_OUTLINED:
            share = shown.shares(edges := stretch.edges)
            share = np.where(share > 0, np.maximum(share, 0.1), 0)
            traces.append(band(scale.at(edges), 0 * share + lane + 0.25, lane + 0.25 - share / 2, colour, text))
        elif shown.length:
            hover = {"hoveron": "fills", "hoverinfo": "text", "text": text}
            if len(shown.start) > _MOST_BOXES:
                traces.append(outline(shown, lane - 0.25, lane + 0.25, scale, colour) | hover)
            else:
                edge = {"mode": "lines", "line": {"color": colour, "width": 0.6}}  # so that the thinnest box shows
                traces.append(boxes(shown, lane - 0.25, lane + 0.25, scale, colour) | edge | hover)
    return run.plus(Panel(lanes, traces, [], []))


def gains(result: Result, causes: Collection[str], length_ns: int) -> list[Gain]:
    """In order, from the end of the replay to the end of the recording."""
    ranked = [(rank, finding) for rank, finding in enumerate(result.own_findings) if finding.cause in causes]
    gain_ns = result.replay_ns - result.profiler_ns - length_ns
    if len(causes) == len(ranked) == len(result.own_findings):
        parts = [(f"{rank + 1}", one.title, "lost", one.lost_ns, cause_colour(rank)) for rank, one in ranked]
    else:
        is_one_finding = len(causes) == len(ranked) == 1
        title, colour = (ranked[0][1].title, cause_colour(ranked[0][0])) if is_one_finding else ("These fixes", MUTED)
        parts = [("+".join(str(rank + 1) for rank, _ in ranked), title, "saved", gain_ns, colour)]
    parts.append(("", "The profiler", "added", result.profiler_ns, MUTED))
    parts.append(("?", "The replay misses this", "unexplained", result.unexplained_ns + min(gain_ns, 0), GREY))
    return [gain for part in parts if (gain := Gain(*part)).time_ns > 0]


def with_gains(run: Panel, result: Result, parts: list[Gain], end_ns: int, scale: Scale, stretch: Stretch) -> Panel:
    """Fill the time by which the possible run, which ends at `end_ns`, ends before the recording with its causes."""
    traces: list[Spec] = []
    notes: list[Spec] = []
    lane_count = len(run.lanes)
    at_ns, middle = end_ns, (lane_count - 1) / 2
    for mark, title, verb, part_ns, colour in parts:
        amount = f"{a_step(result, part_ns)} {verb}"
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": verb,
                "base": [scale.at(at_ns)],
                "x": [part_ns / scale.unit_ns],
                "y": [middle],
                "width": lane_count - 0.2,
                "marker": {"color": tint(colour, 0.13), "line": {"color": colour, "width": 1}},
                "hoverinfo": "text",
                "hovertext": [f"<b>{title}</b><br>{amount}"],
            }
        )
        left_ns, right_ns = max(at_ns, stretch.start_ns), min(at_ns + part_ns, stretch.end_ns)
        letters = int(LETTERS_ACROSS * (right_ns - left_ns) / (stretch.end_ns - stretch.start_ns))
        words = f"{mark}. {title}" if verb == "lost" else title
        lines = textwrap.wrap(words, max(letters * 7 // 8, 12))
        if letters < 12 or len(lines) > lane_count:
            lines = [mark]
        if letters < len(amount):
            amount = each(result, part_ns) if letters >= 7 else ""
        if letters > len(mark):
            text = "<br>".join([*lines, f"<b>{amount}</b>"] if amount else lines)
            place = {
                "xref": "x",
                "x": scale.at((left_ns + right_ns) // 2),
                "yref": "y",
                "y": middle,
                "showarrow": False,
            }
            notes.append(place | {"text": text, "font": {"size": 13, "color": MUTED if colour == GREY else colour}})
        at_ns += part_ns
    return run.plus(Panel({}, traces, notes, []))
