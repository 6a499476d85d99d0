"""Choosing a window, and which rows come with it."""

import numpy as np
import pytest
from exports import Export, check_sane, content, counts, pipeline, rows
from hypothesis import given, settings
from hypothesis import strategies as st

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Selection, column
from traceoverlap.readers import limits
from traceoverlap.readers.read import read_trace


@pytest.fixture
def read(tmp_path):
    def read(export, **selection):
        trace = read_trace(export.write(tmp_path / "report.sqlite"), Selection(**selection))
        check_sane(trace)
        return trace

    return read


@pytest.mark.parametrize(
    ("selection", "window", "ops"),
    [
        ({}, (1000, 3800), 9),
        ({"nvtx": "step"}, (1000, 3900), 9),
        ({"start_ns": 2300}, (2300, 3800), 5),
        ({"end_ns": 1600}, (1000, 1600), 2),
        ({"start_ns": 0, "end_ns": 9000}, (0, 9000), 9),
        ({"start_ns": 1400, "end_ns": 1500}, (1400, 1500), 1),
        ({"nvtx": "step", "start_ns": 0, "end_ns": 2200}, (1000, 2200), 4),
        ({"nvtx": "step", "start_ns": 3000, "end_ns": 9000}, (3000, 3900), 3),
        ({"start_ns": -(10**30), "end_ns": 10**30}, (1000, 3800), 9),
    ],
)
def test_windows(read, selection, window, ops):
    trace = read(pipeline(), **selection)
    assert ((trace.start_ns, trace.end_ns), trace.ops.num_rows, trace.counters) == (window, ops, ())


def test_an_operation_without_a_call_opens_the_window_itself(read):
    export = Export()
    export.call("cudaMalloc", 0, 10)
    export.kernel(100, 200, 50)
    export.launch(150, 200, 300)
    trace = read(export)
    assert (trace.start_ns, rows(trace.ops, "call"), counts(trace)) == (100, [-1, 0], {"ops_without_call": 1})
    assert "missing for 1 of 2 GPU operations" in trace.warnings[0]


@pytest.mark.parametrize("registered", [False, True])
def test_a_range_extends_to_the_work_issued_inside_it(read, registered):
    export = Export()
    export.launch(0, 50, 150, name="earlier")
    export.range("run", 100, 200, registered=registered)
    export.launch(110, 500, 1000, name="inside")
    export.launch(300, 400, 2000, name="alongside", stream=14)
    export.launch(320, 1000, 3000, name="later")
    trace = read(export, nvtx="run")
    assert (trace.start_ns, trace.end_ns, trace.counters) == (100, 1000, ())
    assert rows(trace.ops, "name", "start_ns", "end_ns", "call") == [
        ("earlier", 50, 150, 0),
        ("alongside", 400, 2000, 2),
        ("inside", 500, 1000, 1),
    ]
    narrowed = read(export, nvtx="run", start_ns=600, end_ns=5000)
    assert (narrowed.start_ns, narrowed.end_ns, rows(narrowed.calls, "start_ns")) == (600, 1000, [110, 300])


def test_an_unclosed_range_lasts_to_the_end_of_the_work(read):
    export = pipeline()
    export.range("run", 1900, None)
    trace = read(export, nvtx="run")
    assert (trace.start_ns, trace.end_ns, counts(trace)) == (1900, 3800, {"unclosed_ranges": 1})


def test_a_wait_brings_its_record_from_before_the_window(read):
    trace = read(pipeline(), start_ns=2035, end_ns=2500)
    assert rows(trace.calls, "start_ns") == [2000, 2020, 2040, 2060, 2080, 2100]
    assert rows(trace.syncs, "call", "stream", "record") == [(1, 0, -1), (2, 1, 1), (5, 1, -1)]


def test_a_device_has_its_own_window(read):
    export = pipeline()
    export.launch(1500, 1700, 2500, device=2, stream=30)
    trace = read(export, device=2)
    assert (trace.start_ns, trace.end_ns, rows(trace.ops, "device")) == (1500, 2500, [2])
    assert "calls_without_op" not in counts(trace)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"device": 5}, r"no GPU work on device 5\. Choose from: 0\."),
        ({"device": -(2**70)}, r"Choose from: 0\."),
        ({"start_ns": 5 * 10**9}, r"from 5\.000000s holds no GPU work.*between 0\.000001s and 0\.000004s"),
        ({"start_ns": 1800, "end_ns": 2100}, "holds no GPU work"),
        ({"end_ns": 1050}, "holds no GPU work"),
        ({"start_ns": 3000, "end_ns": 2000}, "must end after it starts.*lies between"),
        ({"start_ns": 1500, "end_ns": 1500}, "must end after it starts"),
        ({"nvtx": "idle"}, r"NVTX range 'idle'\) holds no GPU work"),
        ({"nvtx": "idle", "start_ns": 2000}, "must end after it starts"),
        ({"nvtx": "Idl"}, r"no NVTX range named 'Idl'\. Choose from: 'idle', 'step'\."),
        ({"nvtx": "' OR 1=1 --"}, "no NVTX range named"),
        ({"nvtx": "\udcff\x1b"}, r"named '\\udcff\\x1b'"),
        ({"nvtx": ""}, "no NVTX range named ''"),
    ],
)
def test_a_selection_without_work_says_where_the_work_is(read, selection, message):
    export = pipeline()
    export.range("idle", 0, 500, registered=True)
    with pytest.raises(TraceOverlapError, match=message):
        read(export, **selection)


def test_a_trace_without_ranges_says_so(read):
    export = Export()
    export.launch(0, 100, 200)
    with pytest.raises(TraceOverlapError, match=r"has no NVTX ranges.*Leave out --nvtx"):
        read(export, nvtx="run")


def test_too_many_rows_are_refused_but_a_window_of_them_is_read(read, monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_FITS", 0)
    monkeypatch.setattr(limits, "available_memory", lambda: 400 * limits.BYTES_PER_ROW)
    export = pipeline(100)
    with pytest.raises(TraceOverlapError, match=r"has 1,300 rows.*about 400\. Choose a shorter window"):
        read(export)
    with pytest.raises(TraceOverlapError, match=r"has over 600 rows.*Choose a shorter window"):
        read(export, nvtx="step")
    assert read(export, start_ns=50_000, end_ns=52_000).ops.num_rows == 6


LAUNCHES = st.lists(
    st.tuples(st.sampled_from([100, 200]), st.integers(1, 30), st.integers(0, 200), st.integers(1, 60)),
    min_size=1,
    max_size=12,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(LAUNCHES, st.integers(0, 200), st.integers(1, 200))
def test_a_window_is_a_cut_of_the_whole_trace(tmp_path_factory, launches, start, length):
    export, at, issued = Export(), 0, []
    for pid, gap, delay, duration in launches:
        at += 10 + gap
        export.launch(at, at + delay, at + delay + duration, pid=pid)
        issued.append((at + delay, at + delay + duration, at))
    export.range("run", start, start + length)
    path = export.write(tmp_path_factory.getbasetemp() / "cut.sqlite")
    end = max([start + length] + [done for _, done, call in issued if start <= call < start + length])
    expected = sorted(op for op in issued if op[0] < end and op[1] > start)
    if not expected:
        with pytest.raises(TraceOverlapError, match="holds no GPU work"):
            read_trace(path, Selection(nvtx="run"))
        return
    trace = read_trace(path, Selection(nvtx="run"))
    calls = column(trace.calls, "start_ns")[column(trace.ops, "call")]
    found = np.column_stack([column(trace.ops, "start_ns"), column(trace.ops, "end_ns"), calls])
    assert sorted(map(tuple, found.tolist())) == expected
    assert content(trace) == content(read_trace(path, Selection(start_ns=start, end_ns=end)))
