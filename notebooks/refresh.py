"""Run the notebooks, and store their outputs with a small PNG in place of each figure, and each answer folded.

A code host shows the PNGs, and running a notebook brings the figures back. Needs the dev extra and Chromium.

example:
  python notebooks/refresh.py             all of them
  python notebooks/refresh.py notebooks/template.ipynb
"""

import argparse
import base64
import io
import os
import sys
from pathlib import Path
from typing import Any

import nbformat
from folds import ask_for_answers, fold_answers
from nbclient import NotebookClient
from PIL import Image
from plotly.graph_objects import Figure

from traceoverlap.report.viewer.element import MARK

FOLDER = Path(__file__).resolve().parent
PLOTLY = "application/vnd.plotly.v1+json"

_WIDTH = 980  # about what a code host and JupyterLab give an output
_COLOURS = 256
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(path: Path) -> Any:
    """Return a notebook with fresh outputs, its answers included. A cell that fails raises an error."""
    notebook = nbformat.read(path, as_version=4)
    ask_for_answers(notebook)
    client = NotebookClient(notebook, timeout=600, record_timing=False, resources={"metadata": {"path": FOLDER}})
    # The plain renderer, whichever editor's terminal this runs in.
    client.execute(env={**os.environ, "PLOTLY_RENDERER": "plotly_mimetype"})
    return notebook


def outputs(notebook: Any) -> list[Any]:
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def is_picture(output: Any) -> bool:
    """Whether an output is a plotly figure, or the timeline of an analysis or a comparison."""
    data = output.get("data", {})
    return PLOTLY in data or MARK in data.get("text/html", "")


def _shoot(found: list[Any]) -> list[bytes]:
    from snapshot import pictures

    parts = [Figure(one.data[PLOTLY]) if PLOTLY in one.data else one.data["text/html"] for one in found]
    return pictures(parts, width=_WIDTH)


def _packed(png: bytes) -> str:
    small = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(small, "PNG")
    return base64.b64encode(small.getvalue()).decode()


def refresh(path: Path) -> int:
    """Rewrite a notebook, and return the number of its pictures."""
    notebook = execute(path)
    notebook.metadata = nbformat.from_dict(_METADATA)
    figures = [output for output in outputs(notebook) if is_picture(output)]
    for output, png in zip(figures, _shoot(figures), strict=True):
        output.data = {"image/png": _packed(png), "text/plain": "[A picture; run the cell to explore it.]"}
        output.metadata = {}
    fold_answers(notebook)
    nbformat.write(nbformat.from_dict(notebook), path)
    return len(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")), metavar="NOTEBOOK")
    sys.path.append(str(FOLDER.parent / "docs"))  # for snapshot.py
    for path in parser.parse_args().notebooks:
        pictures = refresh(path)
        print(f"{path.name}: {pictures} pictures, {path.stat().st_size // 1000} kB", flush=True)


if __name__ == "__main__":
    main()
