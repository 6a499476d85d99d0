"""Rewrite the generated parts of docs/tables.md from the tables' schemas and the counters' meanings."""

import re
from pathlib import Path

import pyarrow as pa

import traceoverlap
from traceoverlap.core import schema
from traceoverlap.readers.counters import MEANINGS
from traceoverlap.report.export.table import EXPORTED

PAGE = Path(__file__).with_name("tables.md")


def _type_of(field):
    return "name" if pa.types.is_dictionary(field.type) else re.sub(r"<item: (\w+)>", r" of \1", str(field.type))


def analysis_tables():
    tables = traceoverlap.analyze(traceoverlap.samples.path("pageable-faulty"), nvtx="run").tables
    for name in (name for name in dir(tables) if not name.startswith("_")):
        yield from (f"### `{name}`", "", "| Column | Meaning |", "|---|---|")
        yield from (f"| `{field.name}` | {field.metadata[b'doc'].decode()} |" for field in getattr(tables, name).schema)
        yield ""


def trace_tables():
    for name, table in schema.TABLES.items():
        yield from (f"### `trace.{name}`", "", "| Column | Type | Meaning |", "|---|---|---|")
        yield from (f"| `{field.name}` | {_type_of(field)} | {field.metadata[b'doc'].decode()} |" for field in table)
        yield ""
    yield from ("### Codes", "", "| Enum | Values |", "|---|---|")
    for enum in (schema.OpKind, schema.Memory, schema.CallKind, schema.StreamKind, schema.SampleKind):
        yield f"| `{enum.__name__}` | {', '.join(f'{member.value} `{member.name}`' for member in enum)} |"


def counters():
    yield from ("| Counter | Meaning |", "|---|---|")
    yield from (f"| `{name}` | {meaning} |" for name, meaning in MEANINGS.items())


def exported_columns():
    yield from ("| Column | Type | Meaning |", "|---|---|---|")
    yield from (f"| `{field.name}` | {_type_of(field)} | {field.metadata[b'doc'].decode()} |" for field in EXPORTED)


def page():
    text = PAGE.read_text(encoding="utf-8")
    for part in (analysis_tables, trace_tables, counters, exported_columns):
        before, rest = text.split(opening := f"<!-- generated: {part.__name__} -->\n")
        _, after = rest.split(closing := "<!-- end -->", 1)
        text = before + opening + "\n".join(part()) + "\n" + closing + after
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
