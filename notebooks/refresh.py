"""Run the lessons, and store their outputs with a small PNG in place of each figure, and each answer folded.

A code host shows the PNGs, and running a lesson brings the figures back. The template is stored without outputs, so
that nobody takes a sample's results for their own. Needs the dev extra and Chromium.

example:
  python notebooks/refresh.py             all of them
  python notebooks/refresh.py notebooks/8-a-starving-gpu.ipynb
"""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nbformat
from folds import ask_for_answers, fold_answers
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from pictures import caption, is_picture, photograph

FOLDER = Path(__file__).resolve().parent
TEMPLATE = FOLDER / "template.ipynb"
LESSONS = sorted(FOLDER.glob("[0-9]*.ipynb"))

# With nbclient's own limits, a busy machine loses outputs after four seconds.
_PATIENCE_S = {"timeout": 600, "startup_timeout": 600, "iopub_timeout": 600}
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def read(path: Path) -> Any:
    return nbformat.read(path, as_version=4)


def code_cells(notebook: Any) -> list[Any]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook: Any) -> list[Any]:
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def _number_cells(notebook: Any) -> None:
    for number, cell in enumerate(code_cells(notebook), 1):
        for numbered in (cell, *cell.outputs):
            if "execution_count" in numbered:
                numbered.execution_count = number


def join_printed_text(pieces: list[Any]) -> list[Any]:
    """A kernel cuts printed text wherever a timer fires. nbclient's own remedy also moves it past other outputs."""
    joined: list[Any] = []
    for piece in pieces:
        if joined and piece.output_type == "stream" and joined[-1].get("name") == piece.name:
            joined[-1].text += piece.text
        else:
            joined.append(piece)
    return joined


def execute(notebooks: Sequence[Any]) -> None:
    """Give notebooks fresh outputs, their answers included. A cell that fails raises an error.

    They share a kernel, because starting one takes longer than a lesson does, but no variables.
    """
    together = new_notebook()
    for notebook in notebooks:
        ask_for_answers(notebook)
        together.cells += [new_code_cell("%reset -f"), *notebook.cells]
    client = NotebookClient(together, **_PATIENCE_S, record_timing=False, resources={"metadata": {"path": FOLDER}})
    # The plain renderer, whichever editor's terminal this runs in.
    client.execute(env={**os.environ, "PLOTLY_RENDERER": "plotly_mimetype"})
    # IPython carries on after an error that arises while it displays a result.
    if errors := [output for output in outputs(together) if output.output_type == "error"]:
        raise RuntimeError("\n".join(["A result could not be shown:", *errors[0].traceback]))
    for notebook in notebooks:
        _number_cells(notebook)
        for cell in code_cells(notebook):
            cell.outputs = join_printed_text(cell.outputs)


def make_still(lessons: Sequence[Any], draw: Callable[[list[Any]], list[str]] = photograph) -> None:
    """Bring lessons that have run into the form in which they are stored. `draw` gives the PNGs of the pictures."""
    pictures = [output for lesson in lessons for output in outputs(lesson) if is_picture(output)]
    for picture, png in zip(pictures, draw(pictures), strict=True):
        picture.data, picture.metadata = {"image/png": png, "text/plain": caption(picture)}, {}
    for lesson in lessons:
        fold_answers(lesson)


def _clear(notebook: Any) -> None:
    for cell in code_cells(notebook):
        cell.outputs, cell.execution_count = [], None


def refresh(paths: Sequence[Path]) -> None:
    notebooks = {path: read(path) for path in paths}
    lessons = [notebook for path, notebook in notebooks.items() if path.name != TEMPLATE.name]
    if lessons:
        execute(lessons)
        make_still(lessons)
    for path, notebook in notebooks.items():
        if path.name == TEMPLATE.name:
            _clear(notebook)
        notebook.metadata = _METADATA
        nbformat.write(nbformat.from_dict(notebook), path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notebooks", nargs="*", type=Path, default=[*LESSONS, TEMPLATE], metavar="NOTEBOOK")
    sys.path.append(str(FOLDER.parent / "docs"))  # for snapshot.py
    refresh(parser.parse_args().notebooks)


if __name__ == "__main__":
    main()
