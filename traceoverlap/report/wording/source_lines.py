"""The user's source lines in a report: under a finding, as a table, and how to get them if the trace has none."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from traceoverlap.core.frameworks import PYTHON_FRAMEWORKS
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted
from traceoverlap.diagnose.notes import role_of
from traceoverlap.report.document import Block, Line, Section, Table
from traceoverlap.report.wording.times import a_step, each
from traceoverlap.result.types import Finding, LineTotal, Result, SourceLine

_MAJOR_SHARES = 3
_MOST_SHARES = 10
_MAJOR_ROWS = 5
_SMALL = 0.05  # of a finding
_NOTICEABLE = 0.02  # of the window
_TEXT_IN_A_TABLE = 50
_LAST_NSYS_WITHOUT_FRAMES = (2024, 3)


def quoted(line: SourceLine, longest: int = 0) -> str:
    """Such as ``train.py:119  loss.item()``."""
    return f"{line.name}  {printable(line.text, longest)}" if line.text else line.name


def _calls(result: Result, count: int) -> str:
    if not result.step_count:
        return counted(count, "call")
    if count < 0.9 * result.step_count:
        return f"{counted(count, 'call')} in {result.step_count:,} steps"
    return counted(round(count / result.step_count), "call")


def finding_lines(finding: Finding, result: Result) -> Iterator[Line]:
    """A finding's lost time by line. The largest part is shown whenever the finding loses more than a little."""
    for rank, share in enumerate(finding.by_line[:_MOST_SHARES]):
        small = rank >= _MAJOR_SHARES or (rank > 0 and share.lost_ns < _SMALL * finding.lost_ns)
        leads_a_gain = rank == 0 and finding.lost_ns > _SMALL * result.wall_ns
        text = f"{quoted(share.line)}  {each(result, share.lost_ns)}{a_step(result)}, {_calls(result, share.count)}"
        yield Line(
            "Near" if share.approximate else "At", text, minor=small or not (result.worth_fixing or leads_a_gain)
        )
    unknown_ns = finding.lost_ns - sum(share.lost_ns for share in finding.by_line)
    if finding.by_line and unknown_ns >= _SMALL * finding.lost_ns:
        text = f"no known line  {each(result, unknown_ns)}{a_step(result)}"
        yield Line("At", text, minor=not result.worth_fixing or unknown_ns < finding.by_line[0].lost_ns)


def _table(result: Result, rows: Sequence[LineTotal]) -> Table:
    def time(time_ns: int) -> str:
        return each(result, time_ns) if time_ns else ""

    cells = [
        [quoted(row.line, _TEXT_IN_A_TABLE), time(row.lost_ns), time(row.idle_ns), ", ".join(row.causes)]
        for row in rows
    ]
    what = {"operators": "Operator", "functions": "Function"}.get(result.lines_from or "", "Line")
    return Table([what, f">lost{a_step(result)}", ">GPU idle meanwhile", "causes"], cells)


def _hint(result: Result) -> str:
    if result.recorded_with and result.recorded_with.to_get_lines:
        return result.recorded_with.to_get_lines
    has_empty_samples = any(counter.id == "samples_without_frames" for counter in result.counters)
    version = (result.recorded_with and result.recorded_with.version) or ""
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    is_too_old = bool(release) and release <= _LAST_NSYS_WITHOUT_FRAMES
    if is_too_old and (has_empty_samples or result.framework in PYTHON_FRAMEWORKS):
        return f"nsys {version} exports no Python frames. To see your lines, record with a newer one, such as 2025.3."
    if has_empty_samples:
        return "This export lacks Python's frames. Analyse the report, or export with --include-json=true."
    if result.framework in PYTHON_FRAMEWORKS:
        return "To see your lines, use 'traceoverlap record', or 'nsys profile --python-sampling=true'."
    return "To see your lines, use 'traceoverlap record'; for C++, with --call-stacks on a -g build."


def line_blocks(result: Result) -> Iterator[Block]:
    """The table of the lines that matter, and of all in the details."""
    largest = [row for row in result.lines if max(row.lost_ns, row.idle_ns) >= _NOTICEABLE * result.wall_ns]
    largest = [] if result.lines_from == "operators" else largest[:_MAJOR_ROWS]  # the findings name those
    if largest:
        actions_name_them = bool(result.changes) or any(note.stalls for note in result.notes)
        yield replace(_table(result, largest), minor=actions_name_them)
    if len(result.lines) > len(largest):
        yield Section("All lines", [_table(result, result.lines)], minor=True)


def line_remarks(result: Result) -> Iterator[Line]:
    """A warning about edited files, or the hint, where there is something to locate."""
    lines = [row.line for row in result.lines if row.line.file and row.line.number]
    if edited := sorted({str(line.file) for line in lines if line.edited}):
        is_quoted = any(line.edited and line.text for line in lines)
        effect = "the text may be another line's" if is_quoted else "not quoted"
        yield Line("Lines", f"Changed since the recording, so {effect}: {', '.join(edited)}.")
    elif lines and not any(line.text for line in lines):
        yield Line(
            "Lines", "To see their text, name the program's folder with --source.", minor=not result.worth_fixing
        )
    if result.lines_from in (None, "operators"):
        stalls = any(role_of(note).in_a_pause for note in result.notes)
        yield Line("Lines", _hint(result), minor=not (result.worth_fixing or stalls))
