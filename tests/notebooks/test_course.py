"""The lessons run, and what is stored of them is what they show today."""

import base64
import difflib
import html
import re

import course
import folds
import nbformat
import pandas as pd
import pytest
import refresh
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from pictures import PLOTLY

from traceoverlap import samples


def words(lesson):
    """The lines that a reader sees. A picture counts by its titles, and the markup and styles of HTML do not count."""
    pieces = []
    for cell in lesson.cells:
        pieces.append(cell.source)
        for output in cell.get("outputs", ()):
            data = output.get("data") or {"text/plain": output.text}
            pieces.append(data.get("text/markdown") or data.get("text/html") or data["text/plain"])
    text = re.sub(r"(?s)<style.*?</style>", "", "\n".join(pieces))
    text = re.sub(r"</?[a-z][^<>]*>", " ", re.sub(r"</(p|tr|summary)>", "\n", text))
    return [" ".join(line.split()) for line in html.unescape(text).splitlines() if line.strip()]


def without_a_browser(pictures):
    return [""] * len(pictures)


def test_the_index_lists_every_notebook():
    index = (refresh.FOLDER / "README.md").read_text(encoding="utf-8")
    notebooks = {path.name for path in refresh.FOLDER.glob("*.ipynb")}
    assert set(re.findall(r"\(([\w-]+\.ipynb)\)", index)) == notebooks > {"template.ipynb"}


def test_the_stored_outputs_and_folded_answers_are_those_of_a_fresh_run():
    """One test runs every lesson, so that they share a kernel however the tests are dealt out."""
    lessons = [refresh.read(path) for path in refresh.LESSONS]
    refresh.execute(lessons)
    assert not [one.text for lesson in lessons for one in refresh.outputs(lesson) if one.get("name") == "stderr"]
    refresh.make_still(lessons, without_a_browser)
    changes = []
    for path, lesson in zip(refresh.LESSONS, lessons, strict=True):
        live = words(lesson)
        assert sum("A picture. " in line for line in live) >= 3, path.name
        changes += difflib.unified_diff(words(refresh.read(path)), live, path.name, "a fresh run", n=0, lineterm="")
    if changes:
        pytest.fail("\n".join(["Run python notebooks/refresh.py. It would change:", *changes[:60]]), pytrace=False)


def test_a_changed_figure_in_a_folded_table_or_in_a_pictures_title_is_noticed_and_a_style_is_not():
    def stored(time="8 ms", title="9 ms", style="margin:0"):
        fold = new_markdown_cell(metadata={"tags": ["answer"]})
        guess = new_code_cell('answer("0", guess_ms=None, show=True)')
        guess.outputs = [
            new_output("display_data", {"text/html": f'<table style="{style}"><tr><td>{time}</td></tr></table>'}),
            new_output("display_data", {PLOTLY: {"layout": {"annotations": [{"text": f"<b>Recorded: {title}</b>"}]}}}),
        ]
        lesson = new_notebook(cells=[guess, fold])
        refresh.make_still([lesson], without_a_browser)
        return words(lesson)

    assert stored()[-2:] == ["8 ms", "![A picture. Recorded: 9 ms.](attachment:picture-1.png)"]
    assert stored(time="7 ms") != stored() == stored(style="margin:1em") != stored(title="7 ms")


def test_printed_text_is_joined_wherever_the_kernel_cut_it_and_keeps_its_place():
    first, second, third = (new_output("stream", text=text) for text in ("1 ", "2\n", "3\n"))
    joined = refresh.join_printed_text([first, second, new_output("display_data", {"text/plain": "a table"}), third])
    assert [output.get("text") for output in joined] == ["1 2\n", None, "3\n"]


@pytest.mark.parametrize("path", refresh.LESSONS, ids=lambda path: path.stem)
def test_a_stored_lesson_is_small_and_holds_no_script_warning_or_path(path):
    notebook = refresh.read(path)
    nbformat.validate(notebook)
    assert path.stat().st_size < 600_000
    texts = [fold.source for _, fold in folds.stops(notebook)]
    for output in refresh.outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = dict(output.get("data", {"text/plain": output.get("text")}))
        if "image/png" in data:
            assert base64.b64decode(data.pop("image/png")).startswith(b"\x89PNG")
        assert data.keys() <= {"text/plain", "text/html", "text/markdown"}
        texts += data.values()
    assert not any(word in text for text in texts for word in ("<script", "site-packages", " at 0x"))
    assert not any(re.search(r"/[\w./-]+\.(py|sqlite)", text) for text in texts)


@pytest.mark.parametrize("name", samples.names())
def test_a_lessons_program_is_python_that_does_not_name_its_fault(name):
    program = course.program(name)
    compile(program, name, "exec")
    assert "measure(" in program
    assert not any(word in program.lower().replace("default", "") for word in ("fault", "fix", "if true", "if false"))


def test_a_lessons_program_is_the_variant_that_was_recorded():
    assert "stream.synchronize()" in course.program("sync_in_loop-faulty")
    assert "stream.synchronize()" not in course.program("sync_in_loop-fixed")
    assert "CUDA_LAUNCH_BLOCKING=1" in course.program("launch_blocking-faulty")
    assert "on_one_stream" not in course.program("video_large-faulty")
    changed = course.change("video_large-faulty", "video_large-fixed").data.splitlines()
    assert [line for line in changed if line[:1] in "+-"] == ["-buffers = 1", "+buffers = 3"]


def test_milliseconds_count_from_the_origin_only_for_instants():
    frame = pd.DataFrame({"op": ["7"], "start_ns": [5_500_000], "waited_ns": [250_000]})
    assert course.in_ms(frame, 4_000_000).to_dict("records") == [{"op": "7", "start_ms": 1.5, "waited_ms": 0.25}]
