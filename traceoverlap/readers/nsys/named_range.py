"""Where the NVTX ranges lie that the user has named."""

from typing import NamedTuple

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.readers.limits import LATEST_NS, LONGEST_CAPTURE_NS, LONGEST_TEXT
from traceoverlap.readers.nsys.annotations import NVTX, is_range
from traceoverlap.readers.nsys.database import Database, as_integer, as_text
from traceoverlap.readers.nsys.reading import ID_BITS
from traceoverlap.readers.range_names import matching_ranges, unknown_range
from traceoverlap.readers.window import Span

DOMAIN_CREATED = 75  # the event type of the row that names a domain


class _Ranges(NamedTuple):
    """The ranges of one label, domain and process. The times are None if those of all of them are damaged."""

    label: str
    domain: str
    first_ns: int | None
    last_ns: int | None


def _domain_key(db: Database) -> str:
    """SQL for a row's process and domain id, since each process counts its domains for itself."""
    return f"{as_integer(db.number(NVTX, 'globalTid'))} >> {ID_BITS}, {as_integer(db.number(NVTX, 'domainId'))}"


def _domain_names(db: Database) -> dict[tuple[int, int], str]:
    text, string = db.text(NVTX, "text"), as_integer(db.number(NVTX, "textId"))
    created = f"{db.number(NVTX, 'eventType')} = {DOMAIN_CREATED}"
    rows = db.query(f"SELECT DISTINCT {_domain_key(db)}, {text}, {string} FROM {NVTX} WHERE {created}")
    strings = db.strings(string for *_, string in rows if string is not None)
    return {(process, domain): text or strings.get(string, "") for process, domain, text, string in rows}


def _span_columns(db: Database) -> str:
    """SQL for the first start and the last end of the ranges whose times can be used."""
    start, end = db.number(NVTX, "start"), db.number(NVTX, "end")
    usable = f"{start} BETWEEN {-LATEST_NS} AND {LATEST_NS}"
    usable += f" AND ifnull({end} - {start}, 0) BETWEEN 0 AND {LONGEST_CAPTURE_NS}"
    first, last = f"min({start})", f"max(ifnull({end}, {LATEST_NS}))"
    return ", ".join(f"CAST({edge} FILTER (WHERE {usable}) AS INTEGER)" for edge in (first, last))


def _with_exact_label(db: Database, name: str) -> list[_Ranges]:
    """The usual case, which needs no list of all labels. PyTorch can write as many labels as ranges."""
    text, label = db.text(NVTX, "text"), name.encode(errors="replace").decode()[:LONGEST_TEXT]
    named = f"{text} = ?1"
    if db.has("StringIds", "id", "value"):
        ids = f"SELECT {db.number('StringIds', 'id')} FROM StringIds WHERE {as_text('value')} = ?1"
        named = f"CASE {text} WHEN ?1 THEN 1 WHEN '' THEN {db.number(NVTX, 'textId')} IN ({ids}) END"
    ((count, first, last),) = db.query(
        f"SELECT count(*), {_span_columns(db)} FROM {NVTX} WHERE {is_range(db)} AND {named}", [label]
    )
    return [_Ranges(label, "", first, last)] if count and label else []


def _all_ranges(db: Database) -> list[_Ranges]:
    """Those that take the most time come first."""
    text, string = db.text(NVTX, "text"), as_integer(db.number(NVTX, "textId"))
    longest = f"total({db.number(NVTX, 'end')} - {db.number(NVTX, 'start')}) DESC, 1, 2"
    rows = db.query(
        f"SELECT {text}, {string}, {_domain_key(db)}, {_span_columns(db)} FROM {NVTX} WHERE {is_range(db)} "
        f"GROUP BY 1, 2, 3, 4 ORDER BY {longest}"
    )
    strings, domains = db.strings(row[1] for row in rows if row[1] is not None), _domain_names(db)
    return [
        _Ranges(text or strings.get(string, ""), domains.get((process, domain), ""), first, last)
        for text, string, process, domain, first, last in rows
    ]


def _named(db: Database, name: str) -> list[_Ranges]:
    has_ranges = db.has(NVTX, "start", "end")
    if has_ranges and (exact := _with_exact_label(db, name)):
        return exact
    ranges = _all_ranges(db) if has_ranges else []
    labels, domains = [one.label for one in ranges], [one.domain for one in ranges]
    if not any(labels):
        raise TraceOverlapError(
            f"{db.name} has no NVTX ranges, so none is named '{printable(name, 80)}'. "
            "Leave out --nvtx, or mark the range in the program and record with 'nsys profile --trace=cuda,nvtx'."
        )
    if not (places := matching_ranges(name, labels, domains)):
        raise unknown_range(db.name, name, labels, domains)
    return [ranges[place] for place in places]


def range_span(db: Database, name: str) -> Span:
    """From the start of the first range that `name` means to the end of the last; open if one was never closed."""
    named = _named(db, name)
    starts = [one.first_ns for one in named if one.first_ns is not None]
    ends = [one.last_ns for one in named if one.last_ns is not None]
    if not starts:
        raise TraceOverlapError(
            f"The NVTX range '{printable(name, 80)}' in {db.name} has a damaged start or end. "
            "Choose the window with --from and --to, or leave out --nvtx."
        )
    return Span(min(starts), min(max(ends), LATEST_NS))
