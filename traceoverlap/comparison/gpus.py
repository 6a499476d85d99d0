"""Whether two runs had the same kind of GPU."""

from collections import Counter
from collections.abc import Iterable, Sequence

from traceoverlap.core.text import as_key, printable


def name_gpus(names: Iterable[str]) -> str:
    """Such as ``4 x Tesla V100``."""
    counts = sorted(Counter(printable(name, 80) or "an unnamed GPU" for name in names).items())
    return " and ".join(name if count == 1 else f"{count} x {name}" for name, count in counts)


def _model(name: str) -> str:
    """Drivers differ in whether a name begins with its maker and brand. A wrong encoding turns a space into letters."""
    return (
        as_key(name)
        .encode("ascii", "ignore")
        .decode()
        .removeprefix("nvidia")
        .removeprefix("tesla")
        .removeprefix("geforce")
    )


def other_gpus(before: Sequence[str], after: Sequence[str]) -> bool:
    """How many of them a program uses is its own doing. A trace that does not name them is taken to have the same."""
    old, new = set(map(_model, before)), set(map(_model, after))
    return old != new and "" not in old | new
