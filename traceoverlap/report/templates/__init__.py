"""The HTML templates. Every value that they print is spelt out and escaped, unless it is marked as HTML already."""

from functools import cache
from itertools import groupby
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from traceoverlap.core.text import printable
from traceoverlap.report.document import Block, Code, Line, Section, Table


def _spelt_out(value: object) -> object:
    return value if hasattr(value, "__html__") else printable(str(value))


def _runs(blocks: list[Block]) -> list[tuple[bool, list[Block]]]:
    """The blocks in runs: lines and code, which share a list, and then those that stand alone."""
    return [(listed, list(run)) for listed, run in groupby(blocks, lambda block: isinstance(block, Line | Code))]


@cache
def environment() -> Environment:
    found = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        finalize=_spelt_out,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for kind in (Line, Code, Table, Section):
        found.tests[kind.__name__.lower()] = lambda block, kind=kind: isinstance(block, kind)
    found.filters["runs"] = _runs
    return found


def macros(template: str, **values: object) -> Any:
    """The macros of a template, as functions that return HTML."""
    return environment().get_template(template).make_module(values)
