"""What is too large, or not yet written, is refused with one message, also when the cache has an answer."""

import errno
import gzip
import sqlite3
from contextlib import closing

import pyarrow as pa
import pyarrow.json
import pytest
from exports import content, pipeline
from kineto import training
from runs import run

from traceoverlap.api import studies
from traceoverlap.readers import limits
from traceoverlap.readers.kineto import json_file
from traceoverlap.readers.read import read_trace


def refusal(capsys, *words):
    status, out, err = run(capsys, *words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    return err


def with_a_long_argument(path, length, place):
    trace = training()
    trace.events[place]["args"]["Concrete Inputs"] = "x" * length
    return trace.write(path)


@pytest.mark.parametrize("place", [0, 20, -1])
def test_an_event_is_read_up_to_the_limit_and_refused_past_it(tmp_path, capsys, monkeypatch, place):
    monkeypatch.setattr(limits, "LARGEST_EVENT", 2 * 10**6)
    path = tmp_path / "trace.json"
    expected = read_trace(training().write(path))
    assert content(read_trace(with_a_long_argument(path, 1_900_000, place))) == content(expected)
    assert "an event of over 2.00 MB" in refusal(capsys, "analyze", with_a_long_argument(path, 3 * 10**6, place))


def test_a_header_past_the_limit_is_not_called_truncated(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(json_file, "_EDGE_BYTES", (1_000, 10_000))
    path = tmp_path / "trace.json"
    path.write_text(f'{{"schemaVersion": 1, "notes": "{"a" * 20_000}", {training().text()[1:]}')
    assert "has over 10.0 kB before its events" in refusal(capsys, "analyze", path)


def test_a_file_that_expands_like_no_trace_is_refused(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED", 1_000)
    path = tmp_path / "trace.json.gz"
    path.write_bytes(gzip.compress(training().text().encode()))
    assert read_trace(path).ops.num_rows == 18
    path.write_bytes(gzip.compress(with_a_long_argument(tmp_path / "plain.json", 4 * 10**6, 20).read_bytes()))
    assert "unpacks to over 500 times its size" in refusal(capsys, "analyze", path)


OUT_OF_MEMORY = [
    MemoryError(),
    pa.ArrowMemoryError(),
    OSError(errno.ENOMEM, "No memory"),
    ImportError("libllvmlite.so: failed to map segment from shared object"),
    RuntimeError("can't start new thread"),
]


@pytest.mark.parametrize("error", OUT_OF_MEMORY, ids=repr)
def test_running_out_of_memory_is_no_failed_check(tmp_path, capsys, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(pyarrow.json, "read_json", fail)
    path = training().write(tmp_path / "trace.json")
    assert "not enough memory" in refusal(capsys, "check", path, "--max-lost", "10%")


@pytest.mark.parametrize(("name", "what"), [("host.xplane.pb", "JAX or TensorFlow"), ("a.pftrace", "ends in .json")])
def test_a_binary_profile_is_named(tmp_path, capsys, name, what):
    (tmp_path / name).write_bytes(b"\n\x9a\x03\x12\t/host:CPU")
    assert what in refusal(capsys, "analyze", tmp_path / name)


@pytest.mark.parametrize("journal", ["WAL", "DELETE", "OFF"])
def test_the_cache_does_not_answer_for_an_export_that_is_being_written(tmp_path, capsys, monkeypatch, journal):
    monkeypatch.setenv("TRACEOVERLAP_CACHE", str(tmp_path))
    monkeypatch.setattr(studies, "WORTH_KEEPING_ROWS", 0)
    path = pipeline().write(tmp_path / "trace.sqlite")
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {journal}")
        assert run(capsys, "analyze", path)[0] == 0
        assert list(tmp_path.rglob("*.entry"))
        before = path.read_bytes()
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM CUPTI_ACTIVITY_KIND_MEMCPY")
        if journal == "WAL":
            writer.execute("COMMIT")
        assert path.read_bytes() == before
        assert "is still being written" in refusal(capsys, "analyze", path)
