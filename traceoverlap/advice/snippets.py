"""The snippets, read from the programs in `traceoverlap/examples`, so that what is printed is what was run."""

import re
import textwrap
from functools import cache
from importlib.resources import files

PROGRAMS = {
    "cuda": "with_cuda.cu",
    "numba": "with_numba.py",
    "cupy": "with_cupy.py",
    "pytorch": "with_pytorch.py",
    "jax": "with_jax.py",
}
NOT_RUN = "# This snippet has not been run on a GPU. Check it with 'traceoverlap try'."
MARKED = re.compile(r"^ *(?:#|//) snippet: (?P<name>[\w-]+)\n(?P<code>.*?)^ *(?:#|//) end$", re.MULTILINE | re.DOTALL)
_FOR_THE_CLOCK = re.compile(r"^ *start_clock\(\);?\n|^.*# not shown\n", re.MULTILINE)


def source(framework: str) -> str:
    return (files("traceoverlap") / "examples" / PROGRAMS[framework]).read_text(encoding="utf-8")


def _marked(text: str) -> dict[str, str]:
    return {one["name"]: textwrap.dedent(_FOR_THE_CLOCK.sub("", one["code"])).strip() for one in MARKED.finditer(text)}


@cache
def unmeasured_snippets() -> dict[str, str]:
    """PyTorch's snippets that have not run on a GPU. Each says so in its first line."""
    text = (files("traceoverlap") / "examples" / "training_recipes.py").read_text(encoding="utf-8")
    return {name: f"{NOT_RUN}\n{code}" for name, code in _marked(text).items()}


@cache
def snippets(framework: str) -> dict[str, str]:
    """A framework's snippets by name. One without a program has none."""
    if framework not in PROGRAMS:
        return {}
    return _marked(source(framework))
