"""The lessons keep each answer back until it is asked for."""

import base64
import re

import course
import folds
import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from refresh import LESSONS

from traceoverlap import TraceOverlapError

every_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def answer_of(guess):
    return course.ANSWERS / (re.match(r'answer\("(\w+)", guess_ms=None\)', guess.source)[1] + ".md")


@every_lesson
def test_every_question_ends_in_a_closed_fold_that_holds_its_pictures(path):
    notebook = nbformat.read(path, as_version=4)
    stops = list(folds.stops(notebook))
    assert len(stops) == sum("# Your turn" in cell.source for cell in notebook.cells) > 0
    for guess, fold in stops:
        assert guess.outputs == []
        assert fold.source.startswith("<details>\n<summary>") and fold.source.endswith("\n\n</details>")
        assert fold.source.count("<details") == fold.source.count("</details>")
        text = answer_of(guess).read_text(encoding="utf-8")
        assert not re.search(r"(?m)^#+ ", re.sub(r"(?s)```.*?```", "", text)), "a table of contents would show it"
        assert re.findall(r"attachment:([\w.-]+)", fold.source) == sorted(fold.attachments, key=lambda n: (len(n), n))
        assert all(base64.b64decode(one["image/png"]).startswith(b"\x89PNG") for one in fold.attachments.values())


@every_lesson
def test_no_diagnosis_stands_outside_a_fold(path):
    notebook = nbformat.read(path, as_version=4)
    in_the_open = str([cell for cell in notebook.cells if "<details>\n<summary>" not in cell.source])
    in_folds = str([fold.source for _, fold in folds.stops(notebook)])
    for words in ("mathjax_ignore", "<th>error</th>"):  # of a report, and of a score
        assert words in in_folds and words not in in_the_open
    for words in ("Possible:", "without the profiler)", "What to remember"):
        assert words not in in_the_open


def test_every_answer_belongs_to_one_question():
    asked = [answer_of(guess) for path in LESSONS for guess, _ in folds.stops(nbformat.read(path, as_version=4))]
    assert asked == sorted(course.ANSWERS.glob("*.md"))


@pytest.fixture
def shown(tmp_path, monkeypatch):
    (tmp_path / "0.md").write_text("Because.\n\n```python\ntwice = 2 * (guess_ms or 0)\ntwice\n```\n\nSo there.\n")
    values = []
    monkeypatch.setattr(course, "ANSWERS", tmp_path)
    monkeypatch.setattr(course, "display", lambda value: values.append(getattr(value, "data", value)))
    return values


def test_an_answer_shows_nothing_until_there_is_a_guess(shown):
    course.answer("0", guess_ms=None)
    assert shown == []
    course.answer("0", guess_ms=21)
    assert shown == ["Because.", "> ```python\n> twice = 2 * (guess_ms or 0)\n> twice\n> ```", 42, "So there."]
    with pytest.raises(TraceOverlapError, match="number of milliseconds"):
        course.answer("0", guess_ms="21ms")


def test_a_guess_is_scored_for_one_step_of_a_real_program():
    before, after = course.load("starved"), course.load("starved_pinned")
    table = course.score(before, "pin", after, 2 * after.step_ns / 1e6)
    assert table.error["your guess"] == "+100.0%"
    assert table["ms a step"]["recorded before"] == round(before.step_ns / 1e6, 1)


def test_html_and_printed_text_keep_their_lines_inside_a_fold():
    guess, fold = new_code_cell('answer("0", guess_ms=None)'), new_markdown_cell(metadata={"tags": ["answer"]})
    notebook = new_notebook(cells=[guess, fold])
    guess, fold = notebook.cells
    folds.ask_for_answers(notebook)
    guess.outputs = [
        new_output("display_data", {"text/html": "<div>\n<style>b {}\n\n</style>\n<pre>a\n\nb</pre>\n</div>"}),
        new_output("stream", text="1 < 2\n\n3\n"),
    ]
    folds.fold_answers(notebook)
    assert "\n\n<div><pre>a&#10;&#10;b</pre></div>\n\n<pre>1 &lt; 2&#10;&#10;3</pre>\n\n" in fold.source
    assert (guess.source, guess.outputs) == ('answer("0", guess_ms=None)', [])
