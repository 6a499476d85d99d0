"""docs/traces.md describes the tables and counters that the code has. Run this file to rewrite those parts."""

import re

import pyarrow as pa
from places import ROOT

from traceoverlap.core import schema
from traceoverlap.readers.counters import MEANINGS

PAGE = ROOT / "docs" / "traces.md"


def tables():
    for name, table in schema.TABLES.items():
        yield from (f"### `{name}`", "", "| Column | Type | Meaning |", "|---|---|---|")
        for field in table:
            kind = (
                "name" if pa.types.is_dictionary(field.type) else re.sub(r"<item: (\w+)>", r" of \1", str(field.type))
            )
            yield f"| `{field.name}` | {kind} | {field.metadata[b'doc'].decode()} |"
        yield ""
    yield from ("### Codes", "", "| Enum | Values |", "|---|---|")
    for enum in (schema.OpKind, schema.Memory, schema.CallKind, schema.StreamKind, schema.SampleKind):
        yield f"| `{enum.__name__}` | {', '.join(f'{member.value} `{member.name}`' for member in enum)} |"


def counters():
    yield from ("| Counter | Meaning |", "|---|---|")
    yield from (f"| `{name}` | {meaning} |" for name, meaning in MEANINGS.items())


def updated(text):
    for part in (tables, counters):
        before, opening, rest = text.partition(f"<!-- generated: {part.__name__} -->\n")
        _, closing, after = rest.partition("<!-- end -->")
        assert closing, f"the markers of '{part.__name__}' are gone"
        text = before + opening + "\n".join(part()) + "\n" + closing + after
    return text


def test_the_page_is_in_step_with_the_code():
    text = PAGE.read_text(encoding="utf-8")
    assert text == updated(text), "run: python tests/docs/test_docs_traces.py"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
