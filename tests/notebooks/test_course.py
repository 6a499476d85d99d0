"""The notebooks run, the stored ones show their pictures, and the template fits the trace that it is given."""

import base64
import re

import course
import folds
import nbformat
import pandas as pd
import pytest
import refresh
from exports import Export
from places import ROOT

from traceoverlap import samples

FOLDER = ROOT / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
every_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def pictures_per_cell(notebook, kind):
    return [sum(kind in output.get("data", ()) for output in cell.get("outputs", ())) for cell in notebook.cells]


def test_the_index_lists_every_notebook():
    index = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert len(NOTEBOOKS) == 9
    assert all(f"({path.name})" in index for path in NOTEBOOKS)


@every_notebook
def test_a_notebook_runs_and_has_a_stored_picture_for_each_figure(path):
    ran, stored = refresh.execute(path), nbformat.read(path, as_version=4)
    figures = [sum(map(refresh.is_picture, cell.get("outputs", ()))) for cell in ran.cells]
    assert sum(figures) >= 3
    assert not [output.text for output in refresh.outputs(ran) if output.get("name") == "stderr"]
    for guess, fold in folds.stops(stored):
        guess.outputs = [{"data": picture} for picture in fold.attachments.values()]
    assert pictures_per_cell(stored, "image/png") == figures, "run notebooks/refresh.py"


@every_notebook
def test_a_stored_notebook_is_small_and_holds_no_script_warning_or_path(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert path.stat().st_size < 600_000
    texts = [fold.source for _, fold in folds.stops(notebook)]
    for output in refresh.outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr"
        data = dict(output.get("data", {"text/plain": output.get("text")}))
        if picture := data.pop("image/png", None):
            assert base64.b64decode(picture).startswith(b"\x89PNG")
        assert data.keys() <= {"text/plain", "text/html", "text/markdown"}
        texts += data.values()
    assert not any(word in text for text in texts for word in ("<script", ".sqlite", ".py", " at 0x"))


def run_template(tmp_path, **settings):
    notebook = nbformat.read(FOLDER / "template.ipynb", as_version=4)
    first = next(cell for cell in notebook.cells if cell.cell_type == "code")
    for name, value in settings.items():
        first.source = first.source.replace(f"{name} = None", f"{name} = {str(value)!r}")
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    return refresh.outputs(refresh.execute(tmp_path / "mine.ipynb"))


def sections(outputs):
    return re.findall(r"(?m)^## (.*)", "\n".join(output.get("data", {}).get("text/markdown", "") for output in outputs))


def test_the_template_has_no_empty_section_for_a_trace_with_nothing_to_fix_and_no_copies(tmp_path):
    export = Export()
    export.launch(1_000, 3_000, 900_000, name="lonely")
    shown = run_template(tmp_path, TRACE=export.write(tmp_path / "trace.sqlite"))
    assert "Nothing worth fixing" in str(shown) and "lonely" in str(shown)
    assert set(sections(shown)) <= {"Where the GPU idles"} and "Empty DataFrame" not in str(shown)


def test_the_template_compares_when_asked_and_replaces_its_page_when_run_again(tmp_path):
    before, after, page = samples.path("pageable-faulty"), samples.path("pageable-fixed"), tmp_path / "report.html"
    page.write_text("from the last run")
    shown = run_template(tmp_path, TRACE=before, NVTX="run", AFTER=after, FIX="pin", PAGE=page)
    assert {"Where the time goes", "The copies", "Step by step", "Did the fix work?"} <= set(sections(shown))
    assert "lost before" in str(shown) and "with pin (" in str(shown)
    assert "pageable-memory" in page.read_text(encoding="utf-8")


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
