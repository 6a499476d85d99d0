"""What the Python interface is given: paths, times, fixes and ids, and its words for a mistake in them."""

import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Integral, Real
from typing import Any

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.units import parse_time, refuse_comma
from traceoverlap.replay.fixes.by_name import Fix, parse_fixes
from traceoverlap.report.document import in_keywords

_TIME = (str, Real), 'a time such as "1.5s" or "+200ms", or nanoseconds'
_KINDS: dict[str, tuple[Any, str]] = {
    "nvtx": (str, 'the name of a range, such as "step"'),
    "start": _TIME,
    "end": _TIME,
    "device": (Integral, "a GPU's id, such as 0"),
    "framework": (str, 'a name, such as "pytorch"'),
    "pinned_rate": (Real, "a number of GB/s, such as 25"),
    "duplex": (Real, "a number, such as 1.25"),
    "step_time": ((str, Real), 'a time such as "24ms", or nanoseconds'),
    "steps": (Integral, "a whole number, such as 50"),
    "tolerance": (Real, "a number, such as 1e-6"),
    "budget": (Real, "a number of seconds, such as 60"),
    "timeout": (Real, "a number of seconds, such as 600"),
    "jobs": (Integral, "a whole number, such as 4"),
}


@contextmanager
def keywords_in_errors() -> Iterator[None]:
    """Decorates what a user calls from Python, where advice to pass ``--from`` has to read ``start=``."""
    try:
        yield
    except TraceOverlapError as error:
        error.reword(in_keywords(str(error)))
        raise


def check_kinds(options: Mapping[str, object]) -> None:
    """Refuse an option of the wrong type, which would otherwise fail deep in the work."""
    for name, (kind, wanted) in _KINDS.items():
        if (value := options.get(name)) is not None and not isinstance(value, kind):
            raise TraceOverlapError(f"{name} takes {wanted}, not {reprlib.repr(value)}.")


def read_path(path: object) -> str:
    """With ``~`` expanded, as a shell would have done."""
    if not isinstance(path, str | os.PathLike):
        several = " For several traces, use analyze_many." if isinstance(path, list | tuple) else ""
        raise TraceOverlapError(f"Expected the path of a file, not {reprlib.repr(path)}.{several}")
    return str(os.path.expanduser(path))


def is_relative(time: object) -> bool:
    return isinstance(time, str) and time.lstrip().startswith("+")


def read_instant(time: str | int | None, origin_ns: int) -> int | None:
    """A time on the trace's clock. One that is written with a plus counts from `origin_ns`."""
    if time is None:
        return None
    return origin_ns + parse_time(str(time).lstrip()[1:]) if is_relative(time) else parse_time(time)


def read_step_time(time: str | int | None) -> int | None:
    """Also as progress bars write it: ``24ms/step``, ``1.2s/it`` or ``41.7it/s``."""
    if time is None:
        return None
    text = str(time).strip()
    rate = re.fullmatch(r"(\d+\.?\d*)\s*(?:it|steps?)/s", text, re.IGNORECASE | re.ASCII)
    if rate and float(rate[1]):
        return max(round(1e9 / float(rate[1])), 1)
    refuse_comma(text)
    with suppress(TraceOverlapError):
        plain = re.sub(r"(?i)\s*/\s*(step|it|iter)$", "", time) if isinstance(time, str) else time
        if (step_ns := parse_time(plain)) > 0:
            return step_ns
    raise TraceOverlapError(
        f"'{printable(text, 40)}' is not the time of a step. Give --step-time a number and a unit, such as 24ms."
    )


def read_fixes(fixes: str | Iterable[str], *, required: bool = True) -> tuple[Fix, ...]:
    texts = [str(one) for one in fixes] if isinstance(fixes, Iterable) and not isinstance(fixes, str) else [str(fixes)]
    return parse_fixes(texts) if required or any(texts) else ()


def read_op(op: object) -> str:
    """A table's empty cell is None, NaN or NA. As text, those would match a kernel such as ``nan_to_num``."""
    if isinstance(op, str | Integral):
        return str(op)
    if isinstance(op, float) and op.is_integer():
        return str(int(op))
    if op is None or str(op) in ("nan", "<NA>"):
        raise TraceOverlapError(
            "That cell of the table is empty, so there is no operation to explain. A finding has no worst_op when its "
            "worst call neither issued an operation nor waited for one; its evidence names that call and its time."
        )
    raise TraceOverlapError(f"Name one operation, by its id, a part of its name or 'last', not {reprlib.repr(op)}.")
