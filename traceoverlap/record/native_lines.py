"""File and line for the native call stacks of a fresh export, from the debug information of the binaries that ran.

nsys keeps each frame's function, binary and return address, but not where the binary was loaded. That follows from
the addresses: a binary moves by whole pages, and each address must then lie in the function that nsys names.
GNU binutils read the binary. Without them, or without debug information, a frame keeps only its function.
"""

import functools
import itertools
import os
import re
import shutil
import sqlite3
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from traceoverlap.readers.frames import LIBRARY, is_library_module, own_native_frame, plain_name
from traceoverlap.readers.nsys.calls import CALLCHAINS, CALLS
from traceoverlap.readers.nsys.reading import ID_BITS

_PAGE = 4096  # larger pages are multiples of it
_FUNCTION = re.compile(r"^([0-9a-f]+) ([0-9a-f]+) [tTwW] (.+)$", re.MULTILINE)
_ADDRESS = re.compile(r"^0x[0-9a-f]+\n", re.MULTILINE)
_PLACE = re.compile(r"(.+):([1-9]\d*)(?: \(discriminator \d+\))?")
_FRAMES = f"""
    SELECT frame.id, process, frame.rowid, symbol.value, module.value, originalIP
    FROM (SELECT callchainId, min(globalTid) >> {ID_BITS} AS process FROM {CALLS} GROUP BY 1)
    JOIN {CALLCHAINS} AS frame ON frame.id = callchainId
    JOIN StringIds AS symbol ON symbol.id = frame.symbol JOIN StringIds AS module ON module.id = frame.module
    WHERE originalIP IS NOT NULL ORDER BY frame.id, stackDepth"""


class _Frame(NamedTuple):
    process: int
    symbol: str
    module: str
    address: int


def add_native_lines(db: sqlite3.Connection, ran: Callable[[Path], bool]) -> dict[str, Path]:
    """Rename the user's frame of each stack to ``function (file:line)``. Return the binary for each of those files.

    `ran` says whether a binary is still the one that ran.
    """
    has_stacks = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [CALLCHAINS]).fetchone()
    if not (has_stacks and shutil.which("nm") and shutil.which("addr2line")):
        return {}
    rows_of_stacks: dict[tuple[_Frame, ...], list[list[int]]] = defaultdict(list)
    for _, chain in itertools.groupby(db.execute(_FRAMES), key=lambda row: row[0]):
        rows = list(chain)
        rows_of_stacks[tuple(_Frame(row[1], *row[3:]) for row in rows)].append([row[2] for row in rows])
    by_module: dict[str, set[_Frame]] = defaultdict(set)
    for frame in itertools.chain(*rows_of_stacks):
        by_module[frame.module].add(frame)
    resolved: dict[_Frame, list[str]] = {}
    for module, frames in by_module.items():
        if os.path.isabs(module) and not is_library_module(module) and ran(Path(module)):
            resolved |= _resolve(module, frames)
    return _rename(db, rows_of_stacks, resolved)


def _rename(
    db: sqlite3.Connection, rows_of_stacks: dict[tuple[_Frame, ...], list[list[int]]], resolved: dict[_Frame, list[str]]
) -> dict[str, Path]:
    @functools.cache
    def string_id(text: str) -> int:
        number: int = db.execute("SELECT max(id) + 1 FROM StringIds").fetchone()[0]
        db.execute("INSERT INTO StringIds (id, value) VALUES (?, ?)", (number, text))
        return number

    binaries = {}
    for stack, chains in rows_of_stacks.items():
        with_inlined = [
            (depth, symbol, frame.module)
            for depth, frame in enumerate(stack)
            for symbol in resolved.get(frame, [frame.symbol])
        ]
        own = own_native_frame([(symbol, module) for _, symbol, module in with_inlined])
        if not (own and own.number):
            continue
        place = f" ({own.file}:{own.number})"
        depth, symbol, module = next(one for one in with_inlined if one[1].endswith(place))
        renamed = [(string_id(symbol), rows[depth]) for rows in chains]
        db.executemany(f"UPDATE {CALLCHAINS} SET symbol = ? WHERE rowid = ?", renamed)
        # The frames further in are a library's. Of those from its headers, only the debug information says so.
        compiled_in = [inner for inner in range(depth) if stack[inner] in resolved]
        disowned = [(string_id(LIBRARY), rows[inner]) for rows in chains for inner in compiled_in]
        db.executemany(f"UPDATE {CALLCHAINS} SET module = ? WHERE rowid = ?", disowned)
        binaries[own.file] = Path(module)
    return binaries


def _resolve(binary: str, frames: Iterable[_Frame]) -> dict[_Frame, list[str]]:
    """For each frame with a known line, the functions that were inlined there and then its own, each with its place."""
    functions: dict[str, list[range]] = defaultdict(list)
    for start, size, name in _FUNCTION.findall(_output(["nm", "--demangle", "--print-size", binary])):
        functions[plain_name(name)].append(range(int(start, 16), int(start, 16) + int(size, 16)))
    addresses: dict[_Frame, int] = {}
    for _, group in itertools.groupby(sorted(frames), key=lambda frame: frame.process):
        of_the_process = list(group)
        if (shift := _shift(of_the_process, functions)) is not None:
            addresses |= {one: _in_the_call(one) - shift for one in of_the_process if _in_the_call(one) >= shift}
    command = ["addr2line", "--addresses", "--functions", "--inlines", "--demangle", "--exe", binary]
    answers = _ADDRESS.split(_output(command, "".join(f"{address:#x}\n" for address in addresses.values())))[1:]
    if len(answers) != len(addresses):
        return {}
    named = {frame: _symbols(answer) for frame, answer in zip(addresses, answers, strict=True)}
    return {frame: symbols for frame, symbols in named.items() if symbols}


def _in_the_call(frame: _Frame) -> int:
    """A return address is that of the next instruction, which may be another line's."""
    return frame.address - 1


def _shift(frames: list[_Frame], functions: dict[str, list[range]]) -> int | None:
    """By how much a process has moved a binary, if only one answer fits all of its frames."""
    fitting = []
    for frame in frames:
        address = _in_the_call(frame)
        if extents := functions.get(plain_name(frame.symbol)):
            same_place_in_a_page = (one[(address - one.start) % _PAGE :: _PAGE] for one in extents)
            fitting.append({address - unmoved for unmoved in itertools.chain(*same_place_in_a_page)})
    shifts = set.intersection(*fitting) if fitting else set()
    if 0 in shifts:  # a binary with fixed addresses
        return 0
    return shifts.pop() if len(shifts) == 1 else None


def _symbols(answer: str) -> list[str]:
    """addr2line prints each function and its place on a line of their own. Empty unless it knows all of them."""
    lines, symbols = answer.splitlines(), []
    for function, place in zip(lines[::2], lines[1::2], strict=False):
        if not (known := _PLACE.fullmatch(place)):
            return []
        file = os.path.normpath(known[1])
        if re.search(r"[()]", file):  # brackets would end the place early
            file = re.sub(r"[()]", "", os.path.basename(file))
        symbols.append(f"{function} ({file}:{known[2]})")
    return symbols


def _output(command: list[str], given: str = "") -> str:
    # Newer binutils would otherwise fetch debug information over the network.
    environment = os.environ | {"DEBUGINFOD_URLS": "", "LC_ALL": "C"}
    return subprocess.run(
        command, input=given, env=environment, capture_output=True, text=True, errors="replace"
    ).stdout
