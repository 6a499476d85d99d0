"""The report on many traces: a row per rank, the causes over all of them, and the outliers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType

from traceoverlap.analysis.ranks import Ranks
from traceoverlap.analysis.result import Result
from traceoverlap.analysis.totals import communication_ns, lost_ns, overlap_share
from traceoverlap.report.cell import GOOD, POOR, as_text, html_banner, html_block, html_line, html_table
from traceoverlap.report.terminal import labelled, plain_table, show, text
from traceoverlap.units import format_time

if TYPE_CHECKING:
    import pandas as pd

Rows = tuple[list[str], list[list[str]]]  # the headers, of which '>' marks those aligned right, and the cells

_MOST_REMARKS = 6  # of one kind


def _figures(result: Result) -> dict[str, str]:
    share, mark = overlap_share(result), "?" * (result.confidence == "low")
    return {
        ">wall": format_time(result.wall_ns),
        ">possible": format_time(result.possible_ns) + mark,
        ">lost": f"{lost_ns(result) / result.wall_ns:.0%}",
        ">overlap": "-" if share is None else f"{share:.0%}",
        ">NCCL": format_time(communication_ns(result)) if communication_ns(result) else "-",
        "limit": result.limit,
        "main cause": result.findings[0].cause if result.worth_fixing else "-",
    }


def rank_rows(ranks: Ranks) -> Rows:
    rows = [
        {"trace": rank.name} | (_figures(rank.result) if rank.result else {">wall": "failed"}) for rank in ranks.ranks
    ]
    talking = any(rank.result and communication_ns(rank.result) for rank in ranks.ranks)
    headers = [header for header in max(rows, key=len) if talking or header != ">NCCL"]
    return headers, [[row.get(header, "") for header in headers] for row in rows]


def cause_rows(ranks: Ranks) -> Rows:
    analysed = sum(rank.result is not None for rank in ranks.ranks)
    return ["cause", ">traces", ">lost", "fix", "worst"], [
        [
            one.cause,
            f"{one.rank_count:,} of {analysed:,}",
            f"{one.lost_share:.1%}",
            one.fix,
            f"{one.worst_rank} ({format_time(one.worst_lost_ns)})",
        ]
        for one in ranks.causes
    ]


def _first_few(label: str, remarks: list[str]) -> list[tuple[str, str]]:
    if len(remarks) > _MOST_REMARKS:
        remarks = [*remarks[: _MOST_REMARKS - 1], f"{len(remarks) - _MOST_REMARKS + 1:,} more are in the JSON."]
    return [(label, remark) for remark in remarks]


def _warnings(ranks: Ranks) -> Iterator[str]:
    """Ranks tend to share their warnings, so each is given once."""
    names = defaultdict(list)
    for rank in ranks.ranks:
        if rank.result:
            racing = [note.text for note in rank.result.notes if note.id == "unordered-download"]
            for warning in (*racing, *rank.result.warnings):
                names[warning].append(rank.name)
    for warning, where in names.items():
        yield f"{where[0]}{f' and {len(where) - 1:,} more' if where[1:] else ''}: {warning}"


def remarks(ranks: Ranks) -> list[tuple[str, str]]:
    results = [rank.result for rank in ranks.ranks if rank.result]
    rows = _first_few("Outlier", [f"{one.rank} {one.text}" for one in ranks.outliers])
    rows += _first_few("Failed", [rank.error for rank in ranks.ranks if rank.error])
    rows += _first_few("Warning", list(_warnings(ranks)))
    if any(result.confidence == "low" for result in results):
        rows.append(("Warning", "A '?' marks low confidence: the replay misses that run by more than 10%."))
    if any(result.worth_fixing for result in results):
        first = ranks.causes[0]
        rows.append(("Next", f"{first.advice} For the evidence, analyse {first.worst_rank} alone."))
    return rows + [("Assumes", " ".join(ranks.assumptions))] * bool(results)


def _worth_fixing(ranks: Ranks) -> bool:
    return any(rank.result is None or rank.result.worth_fixing for rank in ranks.ranks)


def _parts(ranks: Ranks) -> Iterator[RenderableType]:
    yield text(ranks.verdict, "bold yellow" if _worth_fixing(ranks) else "bold green")
    for headers, rows in (rank_rows(ranks), cause_rows(ranks)):
        if rows:
            table = plain_table(*headers)
            for header, place in zip(headers, table.columns, strict=True):
                place.no_wrap = header not in ("trace", "worst")  # on a narrow terminal only the names fold
            for row in rows:
                table.add_row(*map(text, row))
            yield from ("", table)
    yield from ("", labelled(remarks(ranks)))


def print_ranks(ranks: Ranks) -> None:
    show(*_parts(ranks))


def ranks_text(ranks: Ranks) -> str:
    return as_text(_parts(ranks))


def ranks_html(ranks: Ranks) -> str:
    tables = (html_table(headers, rows) for headers, rows in (rank_rows(ranks), cause_rows(ranks)) if rows)
    banner = html_banner(POOR if _worth_fixing(ranks) else GOOD, ranks.verdict)
    return html_block(banner, *tables, *(html_line(label, words) for label, words in remarks(ranks)))


def ranks_frame(ranks: Ranks) -> "pd.DataFrame":
    import pandas as pd

    def figures(result: Result) -> dict[str, object]:
        return {
            "wall_ns": result.wall_ns,
            "possible_ns": result.possible_ns,
            "lost_ns": lost_ns(result),
            "communication_ns": communication_ns(result),
            "overlap_share": overlap_share(result),
            "limit": result.limit,
            "confidence": result.confidence,
            "main_cause": result.findings[0].cause if result.worth_fixing else None,
        }

    rows = [
        {"name": one.name, **(figures(one.result) if one.result else {}), "error": one.error} for one in ranks.ranks
    ]
    frame = pd.DataFrame(rows, columns=max(map(list, rows), key=len)).set_index("name")
    return frame.astype({name: "Int64" for name in frame.columns if name.endswith("_ns")})
