"""The native call stacks of API calls, from ``--cudabacktrace``."""

from collections import defaultdict

import numpy as np

from traceoverlap.core.trace import Array
from traceoverlap.readers.call_kinds import UNNAMED
from traceoverlap.readers.frames import Frame, own_native_frame, without_folders
from traceoverlap.readers.nsys.calls import CALLCHAINS
from traceoverlap.readers.nsys.conditions import EVERY_ROW
from traceoverlap.readers.nsys.reading import Reading
from traceoverlap.readers.rows import Columns, Index, Numbering, distinct_rows, renumber, size, sort_rows, translate


def _chains(reading: Reading, ids: list[int]) -> dict[int, list[tuple[str, str]]]:
    """By position among the ids, a chain's symbols with their modules."""
    db, wanted = reading.db, Index(np.array(ids, np.int64))

    def convert(raw: Columns) -> Columns:
        raw["chain"] = np.where(raw["chain"] < 0, -1, wanted.find(raw["chain"]))
        return {name: values[raw["chain"] >= 0] for name, values in raw.items()}

    columns = {"chain": "id", "depth": "stackDepth", "symbol": "symbol", "module": "module"}
    columns = {name: db.number(CALLCHAINS, column) for name, column in columns.items()}
    frames = db.scan(CALLCHAINS, columns, EVERY_ROW, convert, stage="Reading call stacks")
    sort_rows(frames, "chain", "depth", "symbol")
    codes, pairs = distinct_rows(frames["symbol"], frames["module"])
    strings = db.strings(number for pair in pairs for number in pair)
    named = [(strings.get(symbol, ""), strings.get(module, "")) for symbol, module in pairs]
    chains: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for chain, code in zip(frames["chain"].tolist(), codes.tolist(), strict=True):
        chains[chain].append(named[code])
    return chains


def read_stacks(reading: Reading, calls: Columns, lines: Numbering[Frame]) -> tuple[list[tuple[str, ...]], Array]:
    """Return the distinct call stacks and the user's frame in each, and make `calls["stack"]` refer to them."""
    if "stack" not in calls:
        calls["stack"] = np.full(size(calls), -1, np.int32)
        return [], np.zeros(0, np.int32)
    calls["stack"], ids = distinct_rows(calls["stack"])
    chains = _chains(reading, [chain for (chain,) in ids])
    kinds = Numbering[tuple[tuple[str, str], ...]]()
    numbers = [kinds.numbers([tuple(chains[chain])])[0] if chain in chains else -1 for chain in range(len(ids))]
    calls["stack"] = translate(calls["stack"], numbers)
    stacks = []
    for stack in kinds.values:
        own = own_native_frame(stack)
        names = tuple(without_folders(symbol or UNNAMED) for symbol, _ in stack)
        stacks.append((names, lines.numbers([own])[0] if own else -1))
    distinct = renumber(stacks, calls["stack"])
    return [names for names, _ in distinct], np.array([line for _, line in distinct], np.int32)
