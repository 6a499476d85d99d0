"""Time made-up traces of awkward shapes at one size and at ten times that, to see that the cost stays linear.

python benchmarks/shapes.py --rows 400000
"""

import argparse
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from timing import in_turns, ours

import traceoverlap

_PROCESS = 1 << 48 | 100 << 24
_PLACE = "start, end, deviceId, contextId, streamId, correlationId, globalPid"
_TABLES = {
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId, returnValue",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_PLACE}, shortName, gridX, gridY, gridZ, blockX, blockY, blockZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_PLACE}, bytes, copyKind, srcKind, dstKind",
    "NVTX_EVENTS": "start, end, eventType, globalTid, textId",
}
US = 1_000


class Serial:
    """A program in which nothing overlaps, so that each time follows from the one before."""

    def __init__(self) -> None:
        self.rows: dict[str, list[tuple[int, ...]]] = {table: [] for table in _TABLES}
        self.strings: dict[str, int] = {}
        self.host = self.gpu = US

    def __len__(self) -> int:
        return sum(map(len, self.rows.values()))

    def string(self, text: str) -> int:
        return self.strings.setdefault(text, len(self.strings))

    def call(self, name: str, cost: int, until: int = 0) -> None:
        calls, end = self.rows["CUPTI_ACTIVITY_KIND_RUNTIME"], max(self.host + cost, until)
        calls.append((self.host, end, _PROCESS | 1, len(calls) + 1, self.string(name), 0))
        self.host = end + US

    def issue(self, name: str, table: str, stream: int, work: int, blocks: bool, *details: int) -> None:
        start = max(self.host + 6 * US, self.gpu + 2 * US)
        self.gpu = start + work
        self.call(name, 5 * US, self.gpu + 3 * US if blocks else 0)
        correlation = len(self.rows["CUPTI_ACTIVITY_KIND_RUNTIME"])
        self.rows[f"CUPTI_ACTIVITY_KIND_{table}"].append(
            (start, self.gpu, 0, 1, stream, correlation, _PROCESS, *details)
        )

    def chunk(self, stream: int, faulty: bool = False) -> None:
        """Faulty copies are pageable and synchronous, and faulty launches block."""
        copy, host, took = ("cudaMemcpy", 0, 900 * US) if faulty else ("cudaMemcpyAsync", 1, 330 * US)
        self.issue(copy, "MEMCPY", stream, took, faulty, 4_000_000, 1, host, 2)
        self.issue("cudaLaunchKernel", "KERNEL", stream, 400 * US, faulty, self.string("work"), 4096, 1, 1, 256, 1, 1)
        self.issue(copy, "MEMCPY", stream, took, faulty, 4_000_000, 2, 2, host)
        self.call("cudaDeviceSynchronize", 2 * US, self.gpu + 4 * US)

    def write(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT)")
            db.executemany("INSERT INTO StringIds VALUES (?, ?)", [(n, text) for text, n in self.strings.items()])
            for table, columns in _TABLES.items():
                db.execute(f"CREATE TABLE {table} ({columns.replace(',', ' INTEGER,')} INTEGER)")
                db.executemany(f"INSERT INTO {table} VALUES (?{', ?' * columns.count(',')})", self.rows[table])


def many_streams(run: Serial, rows: int) -> None:
    """The number of streams grows with the trace."""
    while len(run) < rows:
        run.chunk(20 + len(run) // 7 % (rows // 400))


def deep_ranges(run: Serial, rows: int) -> None:
    """A range opens at every chunk, and they all close at the end."""
    opened = []
    while len(run) + len(opened) < rows:
        opened.append(run.host)
        run.chunk(20 + len(opened) % 4)
    for depth, start in enumerate(opened):
        closes = run.host + len(opened) - depth
        run.rows["NVTX_EVENTS"].append((start, closes, 59, _PROCESS | 1, run.string(f"level {depth % 100}")))


def six_causes(run: Serial, rows: int) -> None:
    while len(run) < rows:
        run.call("cudaMalloc", 100 * US)
        run.chunk(20, faulty=True)
        run.call("cudaFree", 100 * US)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=400_000)
    rows = parser.parse_args().rows
    shapes: list[Callable[[Serial, int], None]] = [many_streams, deep_ranges, six_causes]
    print(f"| Shape | Causes | {rows:,} rows | {10 * rows:,} rows | Ratio |\n|---|---|---|---|---|")
    for shape in shapes:
        seconds = []
        for size in (rows, 10 * rows):
            with tempfile.TemporaryDirectory() as folder:
                shape(run := Serial(), size)
                run.write(trace := Path(folder, "shape.sqlite"))
                del run
                if size == rows:
                    causes = len(traceoverlap.analyze(trace).findings)
                seconds.append(in_turns([ours("analyze", trace)], 1)[0].seconds)
        short, long = seconds
        print(f"| {shape.__name__} | {causes} | {short:.1f} s | {long:.1f} s | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
