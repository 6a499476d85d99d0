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
MARKED = re.compile(r"^ *(?:#|//) snippet: (?P<name>[\w-]+)\n(?P<code>.*?)^ *(?:#|//) end$", re.MULTILINE | re.DOTALL)
_FOR_THE_CLOCK = re.compile(r"^ *start_clock\(\);?\n|^.*# not shown\n", re.MULTILINE)


def source(framework: str) -> str:
    return (files("traceoverlap") / "examples" / PROGRAMS[framework]).read_text(encoding="utf-8")


@cache
def snippets(framework: str) -> dict[str, str]:
    """A framework's snippets by name. One without a program has none."""
    if framework not in PROGRAMS:
        return {}
    marked = MARKED.finditer(source(framework))
    return {one["name"]: textwrap.dedent(_FOR_THE_CLOCK.sub("", one["code"])).strip() for one in marked}
