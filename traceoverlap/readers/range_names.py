"""Which ranges a user means by ``--nvtx NAME``, in any format of trace.

The first of these readings that matches a range wins:

1. its exact label;
2. a name that a report prints for it: ``step`` for ``step 17``, or a label that was cut short or made printable;
3. a pattern such as ``step*``, or else a regular expression such as ``step [1-5]|eval``;
4. any of those, followed by ``@domain`` as nsys takes it, or after ``domain:`` as nsys prints it;
5. a label or printed name in another letter case, or with spaces around it.
"""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Rows, Trace, column
from traceoverlap.core.trace import labels as labels_of

PROFILER_STEP = "ProfilerStep"  # the range that PyTorch's profiler opens for each step

_RUNNING_NUMBER = re.compile(r"[\s#:_=\[(-]*\d+[\])]?$")
_OPERATOR_IDS = re.compile(r", (seq|op_id|sizes|input_op_ids) = .*")
_LOADERS_CLASS = re.compile(r"^enumerate\(DataLoader\)#\w+")  # ``DataLoader.__next__`` says as much
_ALIAS = re.compile(r"(range_\d+)(?: \[\w+\])*(?: #\d+)?")  # as scrub --rename writes it
_CUT_SHORT = "..."
_INNER_OPERATOR = " > "  # as in ``aten::to > aten::_to_copy``
_PATTERN_SIGNS = re.compile(r"[*?\[+|\\]")
_NAMES_LISTED = 12
_MANY_NUMBERS = 3  # so many labels that differ only in their number are listed as one name


def family_name(label: str) -> str:
    """A label without the number that tells its instances apart, as in ``step 17`` or ``aten::to, op_id = 5``."""
    if alias := _ALIAS.fullmatch(label):
        return alias[1]
    plain = _LOADERS_CLASS.sub("DataLoader", _OPERATOR_IDS.sub("", label))
    return plain if plain != label else _RUNNING_NUMBER.sub("", label) or label


def _printed_names(label: str) -> set[str]:
    family = family_name(label)
    return {label, family, printable(label), printable(family)}


def _readings(wanted: str) -> Iterator[Callable[[str], object]]:
    """Tests of a label, from the most literal to the least."""
    yield lambda label: label == wanted
    yield lambda label: wanted in _printed_names(label)
    if wanted.endswith(_CUT_SHORT) and (beginning := wanted.removesuffix(_CUT_SHORT)):
        yield lambda label: printable(label).startswith(beginning)
    if _INNER_OPERATOR in wanted:
        yield lambda label: wanted.partition(_INNER_OPERATOR)[0] in _printed_names(label)
    if _PATTERN_SIGNS.search(wanted):
        yield re.compile(fnmatch.translate(wanted)).match
        try:
            expression = re.compile(wanted)
        except (re.error, OverflowError, RecursionError):
            return
        yield expression.fullmatch


def _first_matches(wanted: str, labels: Sequence[str], among: Sequence[int]) -> list[int]:
    for matches in _readings(wanted):
        if found := [place for place in among if matches(labels[place])]:
            return found
    return []


def _with_domain(wanted: str) -> Iterator[tuple[str, str]]:
    """The ways to split a text into a name and a domain. nsys writes ``\\@`` for an at sign within either."""
    parts = [part.replace(r"\@", "@") for part in re.split(r"(?<!\\)@", wanted)]
    if len(parts) > 1:
        yield "@".join(parts[:-1]), parts[-1]
    elif parts[0] != wanted:
        yield parts[0], "*"
    domain, colon, name = wanted.partition(":")
    if colon:
        yield name, domain


def _is_domain(wanted: str, domain: str) -> bool:
    return wanted.casefold() in ("*", domain.casefold(), domain.casefold() or "default")


def matching_ranges(wanted: str, labels: Sequence[str], domains: Sequence[str] | None = None) -> list[int]:
    """The places in `labels` that `wanted` names.

    `domains` has each label's domain, with an empty text for the default one. Without it, any domain is accepted.
    """
    named = [place for place, label in enumerate(labels) if label]
    if found := _first_matches(wanted, labels, named):
        return found
    for name, domain in _with_domain(wanted):
        in_domain = named if domains is None else [place for place in named if _is_domain(domain, domains[place])]
        if found := _first_matches(name, labels, in_domain):
            return found
    loose = wanted.strip().casefold()
    alike = {name for place in named for name in _printed_names(labels[place]) if name.strip().casefold() == loose}
    return _first_matches(alike.pop(), labels, named) if len(alike) == 1 else []


def chosen_ranges(trace: Trace) -> Rows:
    """The rows in `trace.ranges` that its selection names. One that closes after them all is of another domain."""
    if trace.selection.nvtx is None:
        return np.empty(0, np.int64)
    chosen = np.isin(column(trace.ranges, "name"), matching_ranges(trace.selection.nvtx, labels_of(trace.ranges)))
    if trace.marked_end_ns is not None:
        chosen &= column(trace.ranges, "end_ns") <= trace.marked_end_ns
    return np.flatnonzero(chosen)


def names_to_choose_from(wanted: str, labels: Sequence[str], domains: Sequence[str] | None = None) -> str:
    """A few names in the order of `labels`, but those like `wanted` first. Domains are shown if it has one."""
    numbers = Counter(map(family_name, set(labels)))
    names = [family_name(label) if numbers[family_name(label)] >= _MANY_NUMBERS else label for label in labels]
    if domains is not None and "@" in wanted:
        names = [f"{name}@{domain}" if name and domain else name for name, domain in zip(names, domains, strict=True)]
    like = wanted.partition("@")[0].strip().casefold()
    names = sorted(filter(None, dict.fromkeys(names)), key=lambda name: like not in name.casefold())
    listed = ", ".join(f"'{printable(name, 60)}'" for name in names[:_NAMES_LISTED])
    return listed + (f" and {len(names) - _NAMES_LISTED:,} more" if len(names) > _NAMES_LISTED else "")


def unknown_range(
    file: str, wanted: str, labels: Sequence[str], domains: Sequence[str] | None = None, noun: str = "NVTX range"
) -> TraceOverlapError:
    """The error for a file that has ranges, but none that `wanted` names."""
    choices = names_to_choose_from(wanted, labels, domains)
    return TraceOverlapError(f"{file} has no {noun} named '{printable(wanted, 80)}'. Choose from: {choices}.")
