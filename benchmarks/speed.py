"""Time `traceoverlap analyze` beside a bare read of the same columns and beside `nsys analyze`.

    python benchmarks/speed.py --nsys /path/to/nsys long.sqlite longer.sqlite

Each analysis finds nothing of its trace in the cache, and writes it there. A small sample is analysed before it, so
that the machine code is there: questions.py times the very first run.
"""

import argparse
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from timing import in_turns, ours

_PLACE = "deviceId, contextId, streamId, correlationId, globalPid"
_COLUMNS = {
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId, returnValue",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"start, end, {_PLACE}, shortName, gridX, gridY, gridZ, blockX, blockY, blockZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"start, end, {_PLACE}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_MEMSET": f"start, end, {_PLACE}, bytes",
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": f"start, end, {_PLACE}, eventId",
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT": f"{_PLACE}, eventId",
    "NVTX_EVENTS": "start, end, eventType, globalTid",
}


def count_rows(trace: Path) -> dict[str, int]:
    with closing(sqlite3.connect(f"{trace.resolve().as_uri()}?mode=ro", uri=True)) as db:
        tables = _COLUMNS.keys() & {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        return {table: db.execute(f"SELECT coalesce(max(rowid), 0) FROM {table}").fetchone()[0] for table in tables}


def bare_read(trace: Path) -> None:
    """The columns into Arrow through ADBC, a table at a time on each of two threads, and nothing else."""
    import adbc_driver_manager
    import adbc_driver_sqlite
    import pyarrow as pa

    def read(table: str) -> pa.Table:
        with (
            adbc_driver_sqlite.connect(f"{trace.resolve().as_uri()}?mode=ro") as database,
            adbc_driver_manager.AdbcConnection(database) as connection,
            adbc_driver_manager.AdbcStatement(connection) as statement,
        ):
            statement.set_options(**{"adbc.sqlite.query.batch_rows": "65536"})
            statement.set_sql_query(f"SELECT {_COLUMNS[table]} FROM {table}")
            return pa.RecordBatchReader.from_stream(statement.execute_query()[0]).read_all()

    rows = count_rows(trace)
    with ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(read, sorted(rows, key=lambda table: -rows[table])))
    print(sum(table.num_rows for table in tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--nvtx")
    parser.add_argument("--nsys", help="also time this nsys")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--bare-read", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.bare_read:
        bare_read(args.traces[0])
        return
    from traceoverlap import samples

    window = ["--nvtx", args.nvtx] if args.nvtx else []
    print("| Trace | Rows | traceoverlap analyze | Bare read | nsys analyze |\n|---|--:|--:|--:|--:|")
    for trace in args.traces:
        commands = [ours("analyze", samples.path("train")), ours("analyze", trace, *window)]
        commands += [[sys.executable, __file__, "--bare-read", str(trace)]]
        commands += [[args.nsys, "analyze", str(trace)]] if args.nsys else []
        _, own, *others = in_turns(commands, args.runs)
        cells = " | ".join(f"{cost} ({cost.seconds / own.seconds:.2f} of ours)" for cost in others)
        print(f"| {trace.stem} | {sum(count_rows(trace).values()) / 1e6:.1f} M | {own} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
