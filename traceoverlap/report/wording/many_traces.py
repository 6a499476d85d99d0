"""The report on many traces: a row per rank, the causes over all of them, and the outliers."""

from collections import defaultdict
from collections.abc import Iterator

from traceoverlap.comparison.ranks import Ranks, all_in_steps
from traceoverlap.core.units import format_time
from traceoverlap.diagnose.notes import role_of
from traceoverlap.report.document import Block, Line, Report, Table
from traceoverlap.result.own import without_profiler
from traceoverlap.result.totals import busiest, communication_ns, lost_ns, overlap_share
from traceoverlap.result.types import Result
from traceoverlap.whole_run.verdict import is_sound, leading_note

_MOST_REMARKS = 6  # of one kind


def _figures(recorded: Result, by_step: bool) -> dict[str, str]:
    result = without_profiler(recorded)

    def time(time_ns: int) -> str:
        return format_time(result.per_step(time_ns) if by_step else time_ns)

    share, note = overlap_share(result), leading_note(result)
    return {
        ">step" if by_step else ">wall": time(result.wall_ns),
        ">possible": time(result.possible_ns) + ("?" if result.confidence == "low" else ""),
        ">lost": f"{lost_ns(result) / result.wall_ns:.0%}",
        ">idle": f"{busiest(result.devices).idle_ns / result.wall_ns:.0%}",
        ">overlap": "-" if share is None else f"{share:.0%}",
        ">NCCL": time(communication_ns(result)) if communication_ns(result) else "-",
        "limit": result.limit,
        "main cause": note.id if note else result.findings[0].cause if result.worth_fixing else "-",
    }


def _rank_table(ranks: Ranks) -> Table:
    by_step = all_in_steps(rank.result for rank in ranks.ranks if rank.result)
    failed = {">step" if by_step else ">wall": "failed"}
    rows = [{"trace": rank.name} | (_figures(rank.result, by_step) if rank.result else failed) for rank in ranks.ranks]
    talking = any(rank.result and communication_ns(rank.result) for rank in ranks.ranks)
    headers = [header for header in max(rows, key=len) if talking or header != ">NCCL"]
    return Table(headers, [[row.get(header, "") for header in headers] for row in rows])


def _cause_table(ranks: Ranks) -> Table:
    analysed = sum(rank.result is not None for rank in ranks.ranks)
    rows = [
        [
            one.cause,
            f"{one.rank_count:,} of {analysed:,}",
            f"{one.lost_share:.1%}",
            one.fix,
            f"{one.worst_rank} ({format_time(one.worst_lost_ns)})",
        ]
        for one in ranks.causes
    ]
    return Table(["cause", ">traces", ">lost", "fix", "worst"], rows)


def _first_few(label: str, remarks: list[str]) -> list[tuple[str, str]]:
    if len(remarks) > _MOST_REMARKS:
        remarks = [*remarks[: _MOST_REMARKS - 1], f"{len(remarks) - _MOST_REMARKS + 1:,} more are in the JSON."]
    return [(label, remark) for remark in remarks]


def _warnings(ranks: Ranks) -> Iterator[str]:
    """Ranks tend to share their warnings, so each is given once."""
    names = defaultdict(list)
    for rank in ranks.ranks:
        if rank.result:
            racing = [note.text for note in rank.result.notes if role_of(note).risk]
            for warning in (*racing, *rank.result.warnings):
                names[warning].append(rank.name)
    for warning, where in names.items():
        yield f"{where[0]}{f' and {len(where) - 1:,} more' if where[1:] else ''}: {warning}"


def _remarks(ranks: Ranks) -> list[tuple[str, str]]:
    results = [rank.result for rank in ranks.ranks if rank.result]
    rows = _first_few("Outlier", [f"{one.rank} {one.text}" for one in ranks.outliers])
    rows += _first_few("Failed", [rank.error for rank in ranks.ranks if rank.error])
    rows += _first_few("Warning", list(_warnings(ranks)))
    if any(result.confidence == "low" for result in results):
        rows.append(("Warning", "A '?' marks low confidence; analyse that trace alone for the reason."))
    if any(result.worth_fixing for result in results):
        first = ranks.causes[0]
        rows.append(("Next", f"{first.advice} For the evidence, analyse {first.worst_rank} alone."))
    if results:
        rows.append(("Assumes", " ".join(ranks.assumptions)))
    return rows


def ranks_report(whole: Ranks) -> Report:
    ranks = whole.steady or whole
    sound = all(rank.result and is_sound(rank.result) for rank in ranks.ranks)
    summary = [Line("", "These are the steady parts, without set-up and warm-up.")] if whole.steady else []
    body: list[Block] = [table for table in (_rank_table(ranks), _cause_table(ranks)) if table.rows]
    body += [Line(label, words) for label, words in _remarks(ranks)]
    return Report(ranks.verdict, "good" if sound else "poor", summary, body)
