"""Splitting printed text into its wording and its values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNIT = r"(?:[num\u00b5\u03bc]?s|(?:milli|micro|nano|m)?sec(?:ond)?s?|min(?:ute)?s?|fps|[kmgt]?flop/?s|\w*/s(?:ec)?)"
_VALUE = re.compile(
    rf"""(?<![\w.])(?:
        (?P<clock>(?:\d{{4}}-\d\d-\d\d[ T])?\d+:\d\d:\d\d(?:[.,]\d+)?)
      | (?P<timed>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?|{_NUMBER})\ ?{_UNIT}(?!\w|\ ?[=:]\ ?[-+.\d])
      | (?P<number>{_NUMBER}|[-+]?(?:nan|inf(?:inity)?)\b)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_TIMING_LABEL = re.compile(
    r"(?<![a-z])(?:time|runtime|took|elapsed|duration|wall|latency|throughput|speed-?up|eta|fps|[mu]s|sec(?:ond)?s?)"
    r"(?:[ _/]?(?:taken|per[ _]\w+|step|s|\(\w+\)))*[\"']?[\s:=]*$",
    re.IGNORECASE,
)
_COLOUR = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")
_PLACEHOLDER = "\0"

Key = tuple[str, int]  # a line's wording, and how many lines had that wording before it


@dataclass(frozen=True)
class Value:
    text: str
    number: int | float
    looks_timed: bool  # by its unit or its label

    @property
    def digits(self) -> int:
        return len(re.sub(r"\D", "", self.text.lower().partition("e")[0]).strip("0"))


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    values: tuple[Value, ...]


def _number(text: str) -> int | float:
    """A long integer, such as a checksum, keeps all its digits."""
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 300 else float(text)


def _split(text: str) -> tuple[str, tuple[Value, ...]]:
    words, values, done = [], [], 0
    for match in _VALUE.finditer(text):
        label, done = text[done : match.start()], match.end()
        words.append(label)
        if match["clock"]:
            values.append(Value(match[0], _number(re.sub(r"\D", "", match[0])), True))
        elif match["timed"]:
            values.append(Value(match[0], float(match["timed"].replace(",", "")), True))
        else:
            values.append(Value(match[0], _number(match[0]), bool(_TIMING_LABEL.search(label[-40:]))))
    parts = (" ".join(part.split()) for part in (*words, text[done:]))  # columns are padded to the width of a value
    return _PLACEHOLDER.join(parts), tuple(values)


def read_lines(text: str, ignore: Sequence[re.Pattern[str]]) -> dict[Key, Line]:
    """The lines as a terminal leaves them, without the text that the user wants ignored."""
    lines: dict[Key, Line] = {}
    seen: Counter[str] = Counter()
    for number, printed in enumerate(text.split("\n"), start=1):
        kept = line = _COLOUR.sub("", printed).rstrip().rpartition("\r")[2].strip()
        for pattern in ignore:
            kept = pattern.sub("", kept)
        if kept.strip():
            wording, values = _split(kept)
            lines[wording, seen[wording]] = Line(number, line, values)
            seen[wording] += 1
    return lines
