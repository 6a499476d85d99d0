"""Storing each answer in a fold: a Markdown cell that holds one ``<details>`` element.

JupyterLab's own ways to hide a cell mean nothing to a code host, and running a notebook would replace a folded output.
A Markdown cell is folded in both places, trusted or not, and stays folded when all cells are run.
"""

import re
from collections.abc import Iterator
from html import escape
from itertools import pairwise
from typing import Any

_ASKS = re.compile(r'answer\("(\w+)", guess_ms=None\)')


def stops(notebook: Any) -> Iterator[tuple[Any, Any]]:
    """Each cell that takes a guess, with the fold under it."""
    return ((guess, fold) for guess, fold in pairwise(notebook.cells) if "answer" in fold.metadata.get("tags", ()))


def ask_for_answers(notebook: Any) -> None:
    """Make the cells that take a guess show their answers when they run."""
    for guess, _ in stops(notebook):
        guess.source, found = _ASKS.subn(r'answer("\1", guess_ms=None, show=True)', guess.source)
        if not found:
            raise ValueError(f'The cell above a fold must call answer("NAME", guess_ms=None), not: {guess.source}')


def _one_line(html: str) -> str:
    """Markdown takes a blank line for the end of a piece of HTML, and shows a style sheet as text."""
    html = re.sub(r"(?s)<style.*?</style>", "", html).replace('border="1" class="dataframe"', 'style="margin-left:0"')
    return re.sub(r">\s*\n\s*<", "><", html.strip()).replace("\n", "&#10;")


def _as_markdown(output: Any, attachments: dict[str, Any]) -> str:
    data = output.get("data") or {"text/plain": output.text}
    if "image/png" in data:
        name = f"picture-{len(attachments) + 1}.png"
        attachments[name] = {"image/png": data["image/png"]}
        return f"![{data['text/plain']}](attachment:{name})"
    if "text/markdown" in data:
        return data["text/markdown"]
    return _one_line(data.get("text/html") or f"<pre>{escape(data['text/plain'].rstrip())}</pre>")


def fold_answers(notebook: Any) -> None:
    """Move what `ask_for_answers` brought out into the folds, and put the cells back as they were."""
    for guess, fold in stops(notebook):
        attachments: dict[str, Any] = {}
        body = "\n\n".join(_as_markdown(output, attachments) for output in guess.outputs)
        fold.source = f"<details>\n<summary><b>Show the answer</b></summary>\n\n{body}\n\n</details>"
        fold.attachments = attachments
        guess.source, guess.outputs = guess.source.replace(", show=True)", ")"), []
