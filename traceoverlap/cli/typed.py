"""Options as people type them: with units, spaces, capitals or a decimal comma."""

import argparse
import re
from collections.abc import Callable, Sequence

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import parse_number

_LONE_UNIT = re.compile(r"%|[num\u00b5]?s|GB/s|x", re.IGNORECASE)
_NUMBER = re.compile(r"(--[\w-]+=)?\+?[\d.,]+")


def with_units_joined(words: Sequence[str]) -> list[str]:
    """A shell hands ``--max-lost 10 %`` over as three words. What follows ``--`` is another program's."""
    joined: list[str] = []
    for word in words:
        after_a_number = bool(joined and _NUMBER.fullmatch(joined[-1]))
        of_an_option = any(one.startswith("--") for one in joined[-2:])
        if after_a_number and of_an_option and "--" not in joined and _LONE_UNIT.fullmatch(word):
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def number_of(unit: str) -> Callable[[str], float]:
    """The type of an option that takes a number, with or without this unit."""

    def parse(text: str) -> float:
        try:
            return parse_number(text, unit)
        except TraceOverlapError as error:
            raise argparse.ArgumentTypeError(str(error).removesuffix(".")) from None

    return parse


def device_id(text: str) -> int:
    if not (match := re.fullmatch(r"\s*(?:cuda:|gpu ?)?(-?\d+)\s*", text, re.IGNORECASE | re.ASCII)):
        raise argparse.ArgumentTypeError(f"'{text}' is not the id of one GPU, such as 0")
    return int(match[1])
