"""A window of a long export is read from the pieces that can hold its rows. Pieces are made tiny here."""

import pytest
from exports import CUPTI, content, edit
from loops import Program
from made_up import US

import traceoverlap
from traceoverlap.readers.nsys import database

EDITS = {
    "in order": None,
    "shuffled": "SET rowid = -rowid * 7919 % 100003",
    "a start is missing": "SET start = NULL WHERE rowid = 3",
    "a start is text": "SET start = 'soon' WHERE rowid = 3",
    "an early row lasts into the window": "SET end = 30000000 WHERE rowid = 3",
}


@pytest.fixture
def queries(monkeypatch):
    """The SQL of each fetch of rows."""
    sent, fetch = [], database.ColumnReader.fetch

    def logged(reader, sql, *more):
        if "min(" not in sql:
            sent.append(sql)
        return fetch(reader, sql, *more)

    monkeypatch.setattr(database.ColumnReader, "fetch", logged)
    monkeypatch.setattr(database, "PIECE_ROWS", 16)
    return sent


@pytest.mark.parametrize("change", EDITS.values(), ids=EDITS)
@pytest.mark.parametrize("read_whole_before", [False, True])
def test_skipping_pieces_changes_nothing_that_is_read(tmp_path, monkeypatch, queries, change, read_whole_before):
    program = Program(tmp_path).train(20)
    path = program.export.write(program.path)
    for table in ("KERNEL", "RUNTIME") if change else ():
        edit(path, f"UPDATE {CUPTI}{table} {change}")
    if read_whole_before:  # which gives the extremes on the way
        traceoverlap.read(path)
        queries.clear()
    window = {"start": 20_000 * US, "end": 24_000 * US}
    skipping = traceoverlap.read(path, **window)
    few_queries = len(queries)
    monkeypatch.setattr(database, "_FEWEST_INDEXED", 10**9)
    scanning = traceoverlap.read(path, **window)
    assert skipping.counters == scanning.counters
    for table in ("ops", "calls", "syncs"):
        assert content(skipping)[table].to_pylist() == content(scanning)[table].to_pylist()
    if not change:
        assert few_queries < (len(queries) - few_queries) / 3
