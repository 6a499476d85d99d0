"""Query results as numpy columns, through ADBC, which makes no Python object for a number."""

import threading
from contextlib import ExitStack
from itertools import pairwise

import adbc_driver_manager as adbc
import adbc_driver_sqlite
import numpy as np
import pyarrow as pa

from traceoverlap.core.trace import Array
from traceoverlap.readers.bulk_reading import integers
from traceoverlap.readers.rows import Numbering


class ColumnReader:
    """Runs queries from any thread, each on a connection of its own."""

    def __init__(self, uri: str) -> None:
        self.texts: Numbering[bytes] = Numbering()  # what the codes in text columns stand for
        self._uri = uri
        self._idle: list[adbc.AdbcConnection] = []
        self._handles = ExitStack()
        self._lock = threading.Lock()

    def fetch(self, sql: str, most: int, numbers: int) -> list[Array] | None:
        """The columns of a query of at most `most` rows: `numbers` integer columns, then texts. None if they are not.

        The driver takes a column's type from the first batch and fails if a later one differs, so there is one batch.
        """
        with self._lock:
            if not self._idle:
                database = self._handles.enter_context(adbc_driver_sqlite.connect(self._uri))
                self._idle.append(self._handles.enter_context(adbc.AdbcConnection(database)))
            connection = self._idle.pop()
        try:
            with adbc.AdbcStatement(connection) as statement:
                statement.set_options(**{adbc_driver_sqlite.StatementOptions.BATCH_ROWS.value: str(most + 1)})
                statement.set_sql_query(sql)
                with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                    batches = [batch for batch in reader if batch.num_rows]
        except MemoryError:
            raise  # Arrow's is one of its exceptions too
        except (adbc.Error, pa.ArrowException, OSError):
            return None
        finally:
            self._idle.append(connection)
        if len(batches) > 1 or any(kind != pa.int64() for batch in batches for kind in batch.schema.types[:numbers]):
            return None
        arrays = batches[0].columns if batches else []
        return [integers(array) for array in arrays[:numbers]] + [self._codes(array) for array in arrays[numbers:]]

    def _codes(self, array: pa.Array) -> Array:
        _, offsets, data = array.buffers()
        content = bytes(data or b"")
        bounds = pairwise(np.frombuffer(offsets, np.int32, len(array) + 1).tolist())
        seen: dict[bytes, int] = {}
        codes = [seen.setdefault(content[start:end], len(seen)) for start, end in bounds]
        return np.array(self.texts.numbers(list(seen)), np.int64)[codes]

    def close(self) -> None:
        """Let go of the file."""
        self._handles.close()
