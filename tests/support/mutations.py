"""Seeded ways to change an export. Each takes the file and a random generator, and edits the file in place."""

import gzip
import lzma
import sqlite3
from contextlib import closing

import pyarrow as pa
from exports import CALLS, CUPTI, edit

ODD_VALUES = ("NULL", "0", "-1", "1", "255", "4294967295", "1 << 40", "1 << 62", "-(1 << 63)", "1e300", "0.5", "''")
ODD_VALUES += ("'text'", "x'ff00'", "{0} + 1", "{0} - 1000", "{0} + 1000000", "{0} * 2", "-{0}", "{0} + 1000000000000")
ODD_TEXTS = ("NULL", "''", "CAST(x'c328ff' AS TEXT)", "char(27) || '[2J'", "'[bold]<b>{0}%s'", "x'00'", "17")
ODD_TEXTS += ("hex(zeroblob(50000))", "'cudaDeviceSynchronize'", "'cudaStreamWaitEvent'", "'cudaMemcpy'", "'cudaFree'")


def query(path, sql):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(sql).fetchall()


def tables(path, patterns=("CUPTI%", "NVTX_EVENTS", "TARGET_INFO_CUDA%", "TARGET_INFO_GPU", "PROFILER_OVERHEAD")):
    named = " OR ".join(f"name LIKE '{pattern}'" for pattern in patterns)
    return sorted(name for (name,) in query(path, f"SELECT name FROM sqlite_master WHERE type = 'table' AND ({named})"))


def some_table(path, rng):
    return rng.choice(tables(path) + tables(path, ["CUPTI%"]) * 3 or ["StringIds"])


def some_column(path, table, rng):
    names = [row[1] for row in query(path, f"PRAGMA table_info({table})")]
    return f'"{rng.choice(names + [name for name in names if name in ("start", "end", "correlationId")] * 2)}"'


def some_rows(rng):
    every = rng.choice([1, 2, 7, 40, 200])
    return f"rowid % {every} = {rng.randrange(every)}"


def loosen(path, table, order="rowid"):
    """Rebuild a table without its constraints."""
    edit(path, f"CREATE TABLE new AS SELECT * FROM {table} ORDER BY {order}; DROP TABLE {table}")
    edit(path, f"ALTER TABLE new RENAME TO {table}")


def shuffle_rows(path, rng):
    loosen(path, some_table(path, rng), f"rowid * {rng.randrange(1000, 10**6)} % 10007")


def duplicate_rows(path, rng):
    table = some_table(path, rng)
    loosen(path, table)
    edit(path, f"INSERT INTO {table} SELECT * FROM {table} WHERE {some_rows(rng)}")


def add_column(path, rng):
    edit(path, f"ALTER TABLE {some_table(path, rng)} ADD new{rng.randrange(10**9)} DEFAULT 'x'")


def add_table(path, rng):
    edit(path, f"CREATE TABLE {CUPTI}NEW{rng.randrange(10**9)} AS SELECT 1 AS start, 'x' AS end")


def spread_row_ids(path, rng):
    table = some_table(path, rng)
    loosen(path, table)
    edit(path, f"UPDATE {table} SET rowid = -rowid * {rng.choice([1, 3, 10**12])}")


def change_storage(path, rng):
    edit(path, f"PRAGMA page_size = {rng.choice([512, 8192, 65536])}; VACUUM")
    edit(path, f"PRAGMA journal_mode = {rng.choice(['WAL', 'DELETE'])}")


def compress(path, rng):
    packers = [
        lambda data: lzma.compress(data, preset=0),
        lambda data: gzip.compress(data, 1),
        lambda data: pa.compress(data, "zstd", asbytes=True),
    ]
    path.write_bytes(rng.choice(packers)(path.read_bytes()))


def change_values(path, rng):
    table = some_table(path, rng)
    name = some_column(path, table, rng)
    loosen(path, table)
    edit(path, f"UPDATE {table} SET {name} = {rng.choice(ODD_VALUES).format(name)} WHERE {some_rows(rng)}")


def swap_values(path, rng):
    """Plausible values in the wrong rows are harder to notice than absurd ones."""
    table = some_table(path, rng)
    name = some_column(path, table, rng)
    loosen(path, table)
    other = f"SELECT {name} FROM {table} AS other WHERE other.rowid = {table}.rowid + {rng.choice([-9, -1, 1, 2, 30])}"
    edit(path, f"UPDATE {table} SET {name} = ifnull(({other}), {name}) WHERE {some_rows(rng)}")


def change_texts(path, rng):
    table, name = rng.choice([("StringIds", "value"), ("NVTX_EVENTS", "text"), ("TARGET_INFO_GPU", "name")])
    if tables(path, [table]):
        loosen(path, table)
        edit(path, f"UPDATE {table} SET {name} = {rng.choice(ODD_TEXTS)} WHERE {some_rows(rng)}")


def delete_rows(path, rng):
    edit(path, f"DELETE FROM {some_table(path, rng)} WHERE {some_rows(rng)}")


def drop_table(path, rng):
    edit(path, f"DROP TABLE {some_table(path, rng)}")


def drop_column(path, rng):
    table = some_table(path, rng)
    edit(path, f"ALTER TABLE {table} RENAME {some_column(path, table, rng)} TO gone{rng.randrange(10**9)}")


def timed_tables(path):
    return [t for t in tables(path) if {"start", "end"} <= {row[1] for row in query(path, f"PRAGMA table_info({t})")}]


def skew_clock(path, rng):
    shift = rng.choice([-1, 1]) * 10 ** rng.randrange(2, 11)
    if CALLS in timed_tables(path):
        loosen(path, CALLS)
        edit(path, f"UPDATE {CALLS} SET start = start + {shift}, end = end + {shift}")


def cut_capture(path, rng):
    if CALLS in timed_tables(path) and (times := query(path, f"SELECT start FROM {CALLS} WHERE start < 1 << 62")):
        condition = f"{rng.choice(['start <', 'end >'])} {rng.choice(times)[0]}"
        edit(path, "".join(f"DELETE FROM {table} WHERE {condition};" for table in timed_tables(path)))


def truncate(path, rng):
    data = path.read_bytes()
    path.write_bytes(data[: rng.randrange(len(data))])


def overwrite_bytes(path, rng):
    data = bytearray(path.read_bytes())
    for _ in range(rng.choice([1, 5, 50])):
        page = rng.randrange(len(data)) // 4096 * 4096
        at = rng.choice([rng.randrange(len(data)), page + rng.randrange(16), rng.randrange(min(len(data), 4096))])
        length = len(data[at : at + rng.choice([1, 1, 1, 8, 4096])])
        data[at : at + length] = rng.choice([bytes(length), rng.randbytes(length)])
    path.write_bytes(data)


def some_block(data, rng):
    """The start and the end of a stretch that is longer than any one value."""
    start = rng.randrange(len(data))
    return start, min(start + rng.choice([200, 512, 4096, 65_536]) + rng.randrange(200), len(data))


def zero_a_block(path, rng):
    data = path.read_bytes()
    start, end = some_block(data, rng)
    path.write_bytes(data[:start] + bytes(end - start) + data[end:])


def lose_a_block(path, rng):
    data = path.read_bytes()
    start, end = some_block(data, rng)
    path.write_bytes(data[:start] + data[end:])


OF_BLOCKS = (zero_a_block, lose_a_block)
HARMLESS = (shuffle_rows, duplicate_rows, add_column, add_table, spread_row_ids, change_storage)
OF_ROWS = (*[change_values] * 4, swap_values, swap_values, change_texts, delete_rows, drop_table, drop_column)
OF_ROWS += (skew_clock, cut_capture)
OF_BYTES = (truncate, overwrite_bytes, overwrite_bytes, overwrite_bytes)
