"""docs/python.md: its examples run, and it leaves nothing out."""

import re
import runpy
from dataclasses import fields

import pytest
from places import ROOT

import traceoverlap
from traceoverlap.api.functions import Options
from traceoverlap.cli import magic

PAGE = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def analysis():
    names = {}
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example, names)
    return names["analysis"]


def test_every_member_of_an_analysis_is_described(analysis):
    members = {name for name in dir(analysis) if not name.startswith("_")} - {one.name for one in fields(analysis)}
    assert [name for name in members if not re.search(rf"`{name}[`(]", PAGE)] == []
    assert all(getattr(traceoverlap.Analysis, name).__doc__ for name in members)


def test_every_keyword_is_described():
    described = re.findall(r"`(\w+)`", PAGE.partition("| Argument |")[2].partition("\n\n")[0])
    assert Options.__optional_keys__ <= set(described)


def test_the_tables_are_described_as_they_are():
    script = runpy.run_path(str(ROOT / "docs" / "make_tables.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_tables.py"


def test_every_option_of_the_magic_is_described():
    options = set(re.findall(r"^  (?:-\w(?: \w+)?, )?(--[\w-]+)", magic._parser().format_help(), re.MULTILINE))
    assert options == set(re.findall(r"`(--[\w-]+)", PAGE.partition("## Recording a cell")[2]))
