"""Every cause and note is explained, and the manual says the same."""

import runpy

import pytest
from places import ROOT

from traceoverlap.cli import build_parser, main
from traceoverlap.core.frameworks import FRAMEWORKS
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.notes import NOTES
from traceoverlap.replay.fixes.by_name import CATALOGUE

_FIXABLE = {name: cause for name, cause in CAUSES.items() if name != "profiler"}


@pytest.mark.parametrize("cause", _FIXABLE.values(), ids=list(_FIXABLE))
def test_a_cause_explains_itself_and_each_of_its_fixes(cause):
    assert all(part in cause.explanation for part in ("**In a timeline:**", "**Fix (", "**Take care:**"))
    assert cause.fixes and all(fix in CATALOGUE and f"`{fix}" in cause.explanation for fix in cause.fixes)


def test_the_manual_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "make_causes.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_causes.py"


def test_explain_prints_the_explanation_and_lists_the_names(capsys):
    assert main(["explain", "copy-queue-blocked"]) == 0
    assert "head-of-line blocking" in " ".join(capsys.readouterr().out.split())
    assert main(["explain", "slowness"]) == 2
    message = capsys.readouterr().err
    assert all(name in message for name in (*CAUSES, *NOTES))


def test_the_help_of_whatif_names_every_fix_and_framework(capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(["whatif", "--help"])
    text = capsys.readouterr().out
    assert all(name in text for name in (*CATALOGUE, *FRAMEWORKS))
