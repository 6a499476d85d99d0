"""Run the notebooks, and store their outputs with a small PNG in place of each interactive figure.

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
from nbclient import NotebookClient
from PIL import Image
from plotly.graph_objects import Figure

from traceoverlap.report.html import page_shell

FOLDER = Path(__file__).resolve().parent
PLOTLY = "application/vnd.plotly.v1+json"

_WIDTH = 980  # about what a code host and JupyterLab give an output
_COLOURS = 256
_METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(path: Path) -> Any:
    """Return a notebook with fresh outputs. A cell that fails raises an error."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, resources={"metadata": {"path": FOLDER}})
    # The plain renderer, whichever editor's terminal this runs in.
    client.execute(env={**os.environ, "PLOTLY_RENDERER": "plotly_mimetype"})
    return notebook


def outputs(notebook: Any) -> list[Any]:
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def _shoot(specs: list[dict[str, Any]]) -> list[bytes]:
    """All of a notebook's figures share a page, because starting the browser takes longer than drawing them."""
    from snapshot import chromium

    stills = [Figure(spec["data"], spec["layout"] | {"width": _WIDTH, "updatemenus": []}) for spec in specs]
    with chromium() as browser:
        page = browser.new_page(viewport={"width": _WIDTH + 100, "height": 900})
        page.set_content(page_shell("figures", stills))
        page.wait_for_selector("body[data-ready]", timeout=120_000)
        drawn = page.locator(".figure .svg-container").all()
        return [figure.screenshot(style=".modebar { display: none }") for figure in drawn]


def _packed(png: bytes) -> str:
    small = io.BytesIO()
    Image.open(io.BytesIO(png)).convert("RGB").quantize(_COLOURS, Image.Quantize.FASTOCTREE).save(small, "PNG")
    return base64.b64encode(small.getvalue()).decode()


def refresh(path: Path) -> int:
    """Rewrite a notebook, and return the number of its pictures."""
    notebook = execute(path)
    notebook.metadata = nbformat.from_dict(_METADATA)
    figures = [output for output in outputs(notebook) if PLOTLY in output.get("data", ())]
    for output, png in zip(figures, _shoot([output.data[PLOTLY] for output in figures]), strict=True):
        output.data = {"image/png": _packed(png), "text/plain": "[A picture; run the cell to explore it.]"}
        output.metadata = {}
    nbformat.write(notebook, path)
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
