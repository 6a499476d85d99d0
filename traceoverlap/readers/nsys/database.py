"""Read-only access to an export: small tables row by row, large ones by column, in pieces and in parallel.

Names of tables and columns in the SQL come from this package, never from the file, and texts are bound as parameters.
"""

import functools
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import adbc_driver_manager as adbc
import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Array
from traceoverlap.readers.bulk_reading import in_parallel
from traceoverlap.readers.limits import LONGEST_TEXT, RowBudget
from traceoverlap.readers.nsys.columns import ColumnReader
from traceoverlap.readers.nsys.conditions import EVERY_ROW, Condition, Extremes, extremes_of, extremes_sql
from traceoverlap.readers.rows import NULL, Columns, concat, size
from traceoverlap.readers.source import Progress
from traceoverlap.readers.sqlite_file import file_uri

PIECE_ROWS = 1 << 16  # a piece takes some 50 ms, which is how long Ctrl-C has to wait
_INDEXED = "start", "end", "correlationId"
_FEWEST_INDEXED = 4  # pieces; a shorter table is scanned as quickly as its extremes are found
_MOST_RESERVED_ROWS = 1 << 23
_LARGEST_CHECKED = 16 * 10**6  # bytes
_EXPORT_AGAIN = "Copy it again, or export it again with 'nsys export --type sqlite REPORT'."


def read_only_uri(path: Path) -> str:
    """With `immutable`, SQLite takes no lock and creates no file beside the database."""
    return f"{file_uri(path)}?mode=ro&immutable=1"


def decode(data: bytes) -> str:
    """Exports hold invalid UTF-8."""
    return data.decode(errors="replace")


def as_integer(sql: str) -> str:
    """SQL for a value as an integer, or NULL if it is no number. SQLite lets any column hold any type."""
    return f"(CASE WHEN {sql} = CAST({sql} AS NUMERIC) THEN CAST({sql} AS INTEGER) END)"


def as_text(sql: str, longest: int = LONGEST_TEXT) -> str:
    """SQL for a value as a text of bounded length; empty for NULL."""
    return f"ifnull(substr(CAST({sql} AS TEXT), 1, {longest}), '')"


@functools.lru_cache(maxsize=4)
def _known_extremes(file: Hashable) -> dict[str, Extremes | None]:
    """By piece. They outlast a connection, since each stretch of an export is read through its own."""
    return {}


class Database:
    """An open export. `name` is what the user called the file; `path` may be an unpacked copy."""

    def __init__(self, path: Path, name: str, connection: sqlite3.Connection, progress: Progress | None) -> None:
        self.name, self.connection = name, connection
        self.columns = ColumnReader(read_only_uri(path))
        status = path.stat()
        self._bytes = status.st_size
        self._identity = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns, PIECE_ROWS
        self.budget = RowBudget(name)
        self.progress = progress or (lambda _: None)
        self._columns: dict[str, dict[str, str]] = {}
        self._pieces: dict[str, tuple[int, list[str]]] = {}
        # Views and virtual tables are not data: they run code that the file supplies.
        listed = self.query("SELECT CAST(name AS TEXT) FROM sqlite_master WHERE type = 'table' AND rootpage > 0")
        self.tables = {str(name).lower() for (name,) in listed}

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Run a query that gives few rows."""
        return self.connection.execute(sql, parameters).fetchall()

    def has(self, table: str, *columns: str) -> bool:
        """Whether the table exists, with all of those columns."""
        if table.lower() not in self.tables:
            return False
        if table not in self._columns:
            described = self.query(f"PRAGMA table_info({table})")
            self._columns[table] = {name.lower(): kind.upper() for _, name, kind, *_ in described}
        return all(column.lower() in self._columns[table] for column in columns)

    def require(self, table: str, *columns: str) -> None:
        """Refuse a table that has rows but lacks a column without which they would be misread."""
        missing = [column for column in columns if not self.has(table, column)]
        if missing and self.count(table):
            raise TraceOverlapError(
                f"{self.name} has no column '{missing[0]}' in its table {table}, so it was edited or is not from a "
                "known release of Nsight Systems. Export it again with 'nsys export --type sqlite REPORT'."
            )

    def number(self, table: str, column: str, default: int | str = "NULL") -> str:
        """SQL for a numeric column that compares as a number, or for `default` where the export lacks it."""
        if not self.has(table, column):
            return str(default)
        return f'"{column}"' if "INT" in self._columns[table][column.lower()] else as_integer(f'"{column}"')

    def text(self, table: str, column: str) -> str:
        """SQL for a text column."""
        return as_text(f'"{column}"') if self.has(table, column) else "''"

    def records(self, table: str, *columns: str, texts: Sequence[str] = ()) -> list[Any]:
        """The distinct rows of a small table, sorted: `columns` as integers or None, then `texts`."""
        if not self.count(table):  # counting checks its pages
            return []
        fields = [as_integer(self.number(table, column)) for column in columns] + [self.text(table, t) for t in texts]
        order = ", ".join(str(number + 1) for number in range(len(fields)))
        return self.query(f"SELECT DISTINCT {', '.join(fields)} FROM {table} ORDER BY {order}")

    def strings(self, ids: Iterable[int], longest: int = LONGEST_TEXT) -> dict[int, str]:
        """The texts that those ids stand for, where the export has them."""
        wanted = sorted(set(ids) - {NULL})
        if not self.has("StringIds", "id", "value"):
            return {}
        key, text = self.number("StringIds", "id"), as_text("value", longest)
        found: dict[int, str] = {}
        for first in range(0, len(wanted), 20_000):
            listed = ", ".join(map(str, wanted[first : first + 20_000]))
            found.update(self.query(f"SELECT {key}, {text} FROM StringIds WHERE {key} IN ({listed})"))
        return found

    def sample(self, table: str, value: str, every: int) -> list[Any]:
        """An SQL value for about one row in `every`, without reading the others where the rows have ids."""
        count, pieces = self._split(table)
        if pieces and pieces[0].startswith(table):
            ((low,),) = self.query(f"SELECT min(_rowid_) FROM {table}")
            ids = ", ".join(map(str, range(low, low + count, every)))
            return [one for (one,) in self.query(f"SELECT {value} FROM {table} WHERE _rowid_ IN ({ids})")]
        numbered = f"SELECT {value} AS value, row_number() OVER () AS number FROM {table}"
        return [one for (one,) in self.query(f"SELECT value FROM ({numbered}) WHERE number % {every} = 0")]

    def count(self, table: str) -> int:
        """The number of rows, at once; it is too high if rows were deleted."""
        return self._split(table)[0] if self.has(table) else 0

    def _check_pages(self, table: str) -> None:
        """SQLite notices most damage as it reads, but not rows out of order, which make a search skip others."""
        if self._bytes <= _LARGEST_CHECKED:
            for (finding,) in self.query(f"PRAGMA quick_check({table})"):
                if finding.startswith("***"):  # the other findings are about values, which the reader checks itself
                    raise sqlite3.DatabaseError(f"the pages of the table {table} are corrupt")

    def _split(self, table: str) -> tuple[int, list[str]]:
        """Cut a table into pieces, each given as the text between FROM and a further condition."""
        if table not in self._pieces:
            self._check_pages(table)
            try:
                ((low, high),) = self.query(f"SELECT (SELECT min(_rowid_) FROM {table}), max(_rowid_) FROM {table}")
            except sqlite3.OperationalError as error:
                if "no such column" not in str(error):
                    raise
                low = high = None
            if isinstance(low, int) and isinstance(high, int) and 0 <= high - low < self._bytes // 16:
                count, starts = high - low + 1, range(low, high + 1, PIECE_ROWS)
                pieces = [f"{table} WHERE _rowid_ BETWEEN {n} AND {min(n + PIECE_ROWS - 1, high)} AND" for n in starts]
            else:  # empty, without row ids, or with ids far apart
                ((count,),) = self.query(f"SELECT count(*) FROM {table}")
                starts = range(0, count, PIECE_ROWS)
                pieces = [f"(SELECT * FROM {table} LIMIT {PIECE_ROWS} OFFSET {n}) WHERE" for n in starts]
            self._pieces[table] = count, pieces
        return self._pieces[table]

    def _extremes(self, table: str) -> dict[str, Extremes | None]:
        """By piece, or None where not all values are integers."""
        known, pieces = _known_extremes(self._identity), self._split(table)[1]
        fields = extremes_sql(*(self.number(table, name) for name in _INDEXED))

        def measure(piece: str) -> Extremes | None:
            arrays = self.columns.fetch(f"SELECT {fields} FROM {piece} 1", 1, len(Extremes._fields))
            return Extremes(*(int(array[0]) for array in arrays)) if arrays else None

        unknown = [piece for piece in pieces if piece not in known]
        with closing(in_parallel(measure, unknown)) as results:
            known.update(zip(unknown, results, strict=True))
        return {piece: known[piece] for piece in pieces}

    def _note_extremes(self, table: str, piece: str, by_sql: Mapping[str, Array]) -> None:
        """A piece that was read whole needs no pass of its own."""
        indexed = [self.number(table, name) for name in _INDEXED]
        if all(sql in by_sql for sql in indexed):
            _known_extremes(self._identity)[piece] = extremes_of(*(by_sql[sql] for sql in indexed))

    def scan(
        self,
        table: str,
        numbers: Mapping[str, str],
        where: Condition,
        convert: Callable[[Columns], Columns],
        *,
        stage: str,
        texts: Mapping[str, str] | None = None,
    ) -> Columns:
        """Read SQL expressions as int64 columns. `convert` shrinks each piece, on any thread, before the next is read.

        A table that is absent has no rows. Texts arrive as codes into `self.columns.texts`.
        """
        texts = texts or {}
        names = [*numbers, *texts]
        count, pieces = self._split(table) if self.has(table) else (0, [])
        if where.may_hold and len(pieces) >= _FEWEST_INDEXED:
            known = self._extremes(table).items()
            pieces = [piece for piece, extremes in known if extremes is None or where.may_hold(extremes)]

        def read(piece: str) -> Columns:
            # Checking each value in SQL is slow, so it is left to the rare piece that is not all integers.
            for fields in (list(numbers.values()), [as_integer(sql) for sql in numbers.values()]):
                sql = f"SELECT {', '.join([*fields, *texts.values()])} FROM {piece} ({where.sql})"
                arrays = self.columns.fetch(sql, min(count, PIECE_ROWS), len(numbers))
                if arrays and where is EVERY_ROW and len(pieces) >= _FEWEST_INDEXED:
                    self._note_extremes(table, piece, dict(zip(fields, arrays, strict=False)))
                if arrays is not None:
                    return convert(dict(zip(names, arrays or [np.zeros(0, np.int64)] * len(names), strict=True)))
            raise sqlite3.DatabaseError(f"the table {table} cannot be read")

        def parts() -> Iterator[Columns]:
            for done, part in enumerate(results, 1):
                self.budget.spend(size(part))
                self.progress(f"{stage}: {100 * done // len(pieces)}%")
                yield part

        if not pieces:
            return convert({name: np.zeros(0, np.int64) for name in names})
        with closing(in_parallel(read, pieces)) as results:
            return concat(parts(), min(count, _MOST_RESERVED_ROWS))


@contextmanager
def opened_database(path: Path, name: str, progress: Progress | None = None) -> Iterator[Database]:
    """Open a plain SQLite file, and turn SQLite's complaints about it into messages."""
    try:
        with closing(sqlite3.connect(read_only_uri(path), uri=True)) as connection:
            connection.text_factory = decode
            connection.set_progress_handler(lambda: 0, 100_000)  # Python looks for Ctrl-C whenever it runs
            database = Database(path, name, connection, progress)
            with closing(database.columns):
                yield database
    except MemoryError as error:
        raise TraceOverlapError(
            f"There is not enough memory to read {name}. Choose a shorter window with --nvtx NAME, or with --from "
            "and --to."
        ) from error
    except (sqlite3.Error, adbc.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorname", "") == "SQLITE_INTERRUPT":
            raise KeyboardInterrupt from None
        # SQLite's message can quote the file's own bytes, which need not be UTF-8.
        reason = decode(error.object) if isinstance(error, UnicodeDecodeError) else str(error)
        raise TraceOverlapError(f"{name} is damaged: {' '.join(reason.split())[:200]}. {_EXPORT_AGAIN}") from error
