"""Summaries to paste into a pull request or a forum post.

A backslash does not stop a code host from linking an @name, a #number or an address. A code span does, so every word
that could be more than text goes into one.
"""

import re
from collections.abc import Iterable, Iterator

from traceoverlap._version import __version__
from traceoverlap.analysis.compare import Comparison
from traceoverlap.analysis.ranks import Ranks
from traceoverlap.analysis.result import Finding, Result
from traceoverlap.report import comparison as compared
from traceoverlap.report import ranks as ranked
from traceoverlap.report.terminal import console, format_range
from traceoverlap.report.text import locate, trust_rows
from traceoverlap.units import format_time, printable

_ACTIVE = re.compile(
    r"""[\\`*_~|<>\[\]{}&$@#^!]  # markup, entities, mathematics and mentions
    | \w\.[^\W\d] | (\d+\.){3}\d | :\S | //  # addresses and emoji
    | [A-Z]{2}-\d | [0-9a-f]{7}  # tickets and commits""",
    re.VERBOSE,
)
_SENTENCE = re.compile(r"""([('"]*)(.*?)([)'",.;:]*)""")


def _code(words: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", words)), default=0))
    pad = " " * ("`" in words)
    return f"{fence}{pad}{words}{pad}{fence}"


def _word(word: str) -> str:
    if not _ACTIVE.search(word):
        return word
    parts = _SENTENCE.fullmatch(word)
    return (
        f"{parts[1]}{_code(parts[2])}{parts[3]}" if parts and parts[2] and not _ACTIVE.search(parts[3]) else _code(word)
    )


def inert(words: str) -> str:
    """Text that stays text anywhere but at the start of a line."""
    return " ".join(map(_word, printable(words).split()))


def _table(headers: list[str], rows: list[list[str]]) -> str:
    """A bar ends a cell even inside a code span, so it is spelt out as a control character is."""
    lines = [
        [header.lstrip(">") for header in headers],
        ["--:" if header.startswith(">") else ":--" for header in headers],
        *([inert(cell.replace("|", r"\x7c")) for cell in row] for row in rows),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _list(rows: Iterable[tuple[str, object]]) -> str:
    return "\n".join(f"- **{label}:** {inert(str(words))}" for label, words in rows)


def _document(verdict: str, *blocks: str) -> str:
    return "\n\n".join(filter(None, (f"### {inert(verdict)}", *blocks, f"_traceoverlap {__version__}_"))) + "\n"


def _devices(result: Result) -> str:
    rows = []
    for one in result.devices:
        actual = f"{format_time(one.overlap_ns)} ({one.overlap_share:.0%})"
        possible = f"{format_time(one.possible_overlap_ns)} ({one.possible_overlap_share:.0%})"
        overlaps = [actual, possible] if one.kernel_busy_ns and one.copy_busy_ns else ["-", "-"]
        busy = format_time(one.kernel_busy_ns), format_time(one.copy_busy_ns)
        rows.append([f"{one.id} {one.name}", *busy, *overlaps])
    return _table(["GPU", ">kernels", ">copies", ">overlap", ">possible overlap"], rows)


def _finding(rank: int, finding: Finding, result: Result) -> Iterator[str]:
    lost = f"{format_time(finding.lost_ns)} lost ({finding.lost_ns / result.wall_ns:.0%})"
    yield f"**{rank}. {inert(finding.title)}**: {lost}, `{finding.cause}`"
    if result.worth_fixing:
        rows = []
        for evidence in finding.evidence:
            rows += [("Seen", evidence.text), *([("Worst", locate(evidence.worst))] if evidence.worst else [])]
        yield _list([*rows, ("Fix", f"{finding.advice} Alone: {format_time(finding.predicted_ns)}.")])
        if finding.snippet:
            yield f"```\n{finding.snippet}\n```"


def _plan(result: Result) -> str:
    rows = [
        [
            f"{number}. {step.fix}" + f" (gains nothing without {' and '.join(step.needs)})" * bool(step.needs),
            format_time(step.predicted_ns),
            format_range(step.predicted_range_ns),
        ]
        for number, step in enumerate(result.plan, 1)
    ]
    return _table(["plan", ">then", "range"], rows * result.worth_fixing)


def result_markdown(result: Result) -> str:
    findings = (block for rank, one in enumerate(result.findings, 1) for block in _finding(rank, one, result))
    remarks: list[tuple[str, object]] = [*trust_rows(result)]
    if result.window.nvtx:
        remarks.append(("Window", f"NVTX range '{result.window.nvtx}'"))
    if result.worth_fixing:
        assumed = dict.fromkeys(words for finding in result.findings for words in finding.assumptions)
        remarks += [("Assumes", " ".join(assumed))] * bool(assumed)
    return _document(result.verdict, _devices(result), *findings, _plan(result), _list(remarks))


def comparison_markdown(comparison: Comparison) -> str:
    tables = _table(*compared.comparison_rows(comparison)), _table(*compared.change_rows(comparison))
    return _document(comparison.verdict, *tables, _list(compared.remarks(comparison)))


def ranks_markdown(ranks: Ranks) -> str:
    tables = _table(*ranked.rank_rows(ranks)), _table(*ranked.cause_rows(ranks))
    return _document(ranks.verdict, *tables, _list(ranked.remarks(ranks)))


def print_markdown(document: str) -> None:
    console().file.write(document)  # which spells out what the output's encoding lacks
