import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from runs import HOSTILE, chunked, run

from traceoverlap.core.text import printable
from traceoverlap.report.document import Report, Table
from traceoverlap.report.markdown import inert, report_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
BITS = [*"ab1 `\\*_~<>[]()!&;:@#$|'\".,\n", "www.e.example", "http://e.example", "&amp;"]


def pieces(markdown):
    return [child for token in PARSER.parse(markdown) for child in token.children or []]


def assert_inert(markdown):
    """Code hosts look for mentions, references and addresses in the text outside code spans."""
    assert {piece.type for piece in pieces(markdown)} <= {"text", "code_inline", "strong_open", "strong_close"}
    bare = "".join(piece.content for piece in pieces(markdown) if piece.type == "text")
    assert [mark for mark in ("@", "#", "://", "www.e", "$", "<", "\x1b") if mark in bare] == []


@given(st.lists(st.sampled_from(BITS)).map("".join))
@example(HOSTILE)
def test_any_text_is_shown_as_it_is(text):
    markdown = f"x {inert(text)}"
    assert_inert(markdown)
    assert {piece.type for piece in pieces(markdown)} <= {"text", "code_inline"}
    assert "".join(piece.content for piece in pieces(markdown)).split() == ["x", *printable(text).split()]


def test_ordinary_words_stay_plain():
    words = "48 calls (85%) moved 1,805 MB at 7.3 GB/s; see --verbose: range 'run', 1.729727s."
    assert inert(words) == words
    assert inert("kernel 'add_one', GH-12") == "kernel '`add_one`', `GH-12`"


def test_the_summary_has_the_verdict_the_findings_and_the_plan(tmp_path, capsys):
    status, out, _ = run(capsys, "analyze", chunked().write(tmp_path / "t.sqlite"), "--nvtx", "run", "--markdown")
    page = PARSER.render(out)
    assert status == 0
    assert page.startswith("<h3>")
    assert "<code>single-stream</code>" in page
    assert ">streams</td>" in page
    assert page.count("<table>") == 1


@pytest.mark.parametrize("command", ["analyze", "many", "compare"])
def test_names_from_a_trace_or_a_file_stay_text(tmp_path, capsys, command):
    export = chunked(name=HOSTILE, gpu=HOSTILE)
    export.tables["NVTX_EVENTS"][0]["text"] = HOSTILE
    trace, other = export.write(tmp_path / "@octocat [a](b) #1.sqlite"), chunked().write(tmp_path / "other.sqlite")
    words = {
        "analyze": ["analyze", trace, "--nvtx", HOSTILE],
        "many": ["analyze", tmp_path],
        "compare": ["compare", other, trace],
    }
    status, out, _ = run(capsys, *words[command], "--markdown")
    assert status == 0
    assert "`@octocat`" in out
    assert_inert(out.rpartition("_traceoverlap")[0])


def test_a_bar_in_a_name_does_not_shift_the_cells():
    page = PARSER.render(report_markdown(Report("", "plain", body=[Table(["name", ">time"], [[HOSTILE, "8 ms"]])])))
    assert ">8 ms</td>" in page
