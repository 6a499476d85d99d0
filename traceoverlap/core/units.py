"""Times, sizes and counts as people write and read them."""

import re
from decimal import Decimal

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable

_NS_PER_UNIT = {"ns": 1, "us": 10**3, "\u00b5s": 10**3, "\u03bcs": 10**3, "ms": 10**6, "s": 10**9}
_LONGEST_NS = 2**62


def refuse_comma(text: str) -> None:
    """1,024 is about one in half of the world, and about a thousand in the other half."""
    if number := re.search(r"\d+,\d+", text):
        as_decimal, as_whole = number[0].replace(",", "."), number[0].replace(",", "")
        raise TraceOverlapError(
            f"The comma in '{printable(text, 40)}' can mean two things. Write {as_decimal} or {as_whole}."
        )


def parse_number(text: str, unit: str) -> float:
    """A number, which `unit` may follow in any letter case."""
    refuse_comma(text)
    try:
        return float(text.strip().lower().removesuffix(unit.lower()))
    except ValueError:
        raise TraceOverlapError(f"'{printable(text, 40)}' is not a number, such as 2.5 or 2.5{unit}.") from None


def parse_share(text: str) -> float:
    """0.1 for ``10%``. A bare number is refused: 1 could be 1% or all."""
    plain = "".join(text.split())
    if not re.fullmatch(r"0|(\d+[.,]?\d*|\.\d+)%", plain, re.ASCII) or parse_number(plain, "%") > 100:
        raise TraceOverlapError(f"'{printable(text, 40)}' is not a share from 0% to 100%; write it as in 10%.")
    return float(plain.rstrip("%") + "e-2")


def parse_time(value: str | int) -> int:
    """Return nanoseconds for a text such as ``1.5s`` or ``200ms``. An integer is nanoseconds already."""
    if not isinstance(value, str):
        is_seconds = isinstance(value, float) and 0 < value < 1000  # no trace has work in its first microsecond
        if is_seconds or not abs(value) <= _LONGEST_NS:
            raise TraceOverlapError(
                f"{value} is not a time in a trace: a number counts nanoseconds. Write a unit, as in '1.5s' or '200ms'."
            )
        return int(value)
    refuse_comma(value)
    plain = re.sub(r"(?<![a-z])(m?s)ec(?:ond)?s?", r"\1", value.lower())
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(\w*)\s*", plain, re.ASCII if plain.isascii() else 0)
    if match and Decimal(match[1]) == 0 and not match[2]:
        return 0
    if not match or match[2] not in _NS_PER_UNIT or Decimal(match[1]) * _NS_PER_UNIT[match[2]] > _LONGEST_NS:
        raise TraceOverlapError(
            f"'{printable(value)}' is not a time in a trace. Write a number and a unit (ns, us, ms or s), "
            "such as 1.5s or 200ms."
        )
    return int(Decimal(match[1]) * _NS_PER_UNIT[match[2]])


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units:
        if abs(value) < 999.5 or unit == units[-1]:
            break
        value /= 1000
    digits = 0 if unit == units[0] or abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{digits}f} {unit}"


def format_time(ns: float) -> str:
    """Three significant digits, such as ``11.6 ms``."""
    return _scaled(ns, ("ns", "us", "ms", "s"))


def format_range(low_high: tuple[int, int]) -> str:
    """Such as ``21.8 to 23.2 ms``."""
    low, high = (format_time(ns) for ns in low_high)
    return f"{low.split()[0] if low.split()[1] == high.split()[1] else low} to {high}"


def format_instant(ns: int) -> str:
    """A point on the trace's clock, to the microsecond, in a form that ``--from`` accepts."""
    return f"{Decimal(int(ns)).scaleb(-9):.6f}s"


def format_bytes(count: float) -> str:
    """Decimal units, as link rates use them, such as ``16.8 MB``."""
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def counted(count: int, noun: str, plural: str = "") -> str:
    """``1 copy``, ``2,048 copies``."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
