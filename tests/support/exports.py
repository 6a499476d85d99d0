"""Made-up exports with round timestamps, and checks that hold for every trace."""

import sqlite3
from collections import defaultdict
from contextlib import closing

import numpy as np

from traceoverlap.core.schema import TABLES, CallKind, OpKind
from traceoverlap.core.trace import column

CUPTI = "CUPTI_ACTIVITY_KIND_"
CALLS, KERNELS, COPIES = f"{CUPTI}RUNTIME", f"{CUPTI}KERNEL", f"{CUPTI}MEMCPY"
NONE = 0xFFFFFFFF
PID = 100


def global_id(pid, tid=0):
    return 1 << 48 | pid << 24 | tid


class Export:
    """Collects rows. A table is written only if it has rows, with the columns that its rows name."""

    def __init__(self, *, described=True):
        self.tables = defaultdict(list)
        self.strings = {"PATH=/usr/bin": 0}
        self.correlations = defaultdict(int)
        self.row("ANALYSIS_DETAILS", duration=1_000_000)
        if described:
            self.gpu(0, "Test GPU")
            self.row("TARGET_INFO_CUDA_CONTEXT_INFO", nullStreamId=7, processId=PID, deviceId=0, contextId=1)
            for stream, flag in ((7, 3), (13, 1), (14, 2)):
                self.row("TARGET_INFO_CUDA_STREAM", streamId=stream, processId=PID, contextId=1, priority=0, flag=flag)

    def row(self, table, **values):
        self.tables[table].append(values)

    def string(self, text):
        return self.strings.setdefault(text, len(self.strings))

    def gpu(self, number, name, **more):
        limits = {"maxWarpsPerSm": 64, "maxBlocksPerSm": 32, "maxRegistersPerSm": 65536, "maxShmemPerSm": 100_000}
        values = {"cuDevice": number, "isDiscrete": 1, "asyncEngines": 2, "smCount": 10, **limits, **more}
        self.row("TARGET_INFO_GPU", id=number, name=name, **values)

    def call(self, name, start, end, *, pid=PID, tid=1, correlation=None, **more):
        """Add an API row and return its correlation id."""
        if correlation is None:
            correlation = self.correlations[pid] = self.correlations[pid] + 1
        values = {"globalTid": global_id(pid, tid), "nameId": self.string(name), "returnValue": 0, **more}
        self.row(CALLS, start=start, end=end, correlationId=correlation, **values)
        return correlation

    def activity(self, kind, correlation, *, stream=13, device=0, pid=PID, **more):
        place = {"deviceId": device, "contextId": 1, "streamId": stream, "globalPid": global_id(pid)}
        self.row(CUPTI + kind, **{**place, "correlationId": correlation, **more})

    def kernel(self, start, end, correlation=0, *, name="work", **more):
        shape = {"gridX": 80, "gridY": 1, "gridZ": 1, "blockX": 256, "blockY": 1, "blockZ": 1, "registersPerThread": 16}
        shape |= {"staticSharedMemory": 0, "dynamicSharedMemory": 0}
        self.activity("KERNEL", correlation, start=start, end=end, shortName=self.string(name), **shape | more)

    def copy(self, start, end, correlation=0, *, kind=1, host=1, **more):
        sides = {"srcKind": 2, "dstKind": host} if kind in (2, 4) else {"srcKind": host, "dstKind": 2}
        self.activity("MEMCPY", correlation, start=start, end=end, copyKind=kind, **{"bytes": 1000, **sides, **more})

    def launch(self, at, start, end, *, pid=PID, **more):
        """A launch that takes 10 ns from `at`, and its kernel."""
        self.kernel(start, end, self.call("cudaLaunchKernel_v7000", at, at + 10, pid=pid), pid=pid, **more)

    def sync(self, name, start, end, *, stream=NONE, event=NONE, use=None, pid=PID, **more):
        values = {"start": start, "end": end, "syncType": 0, "eventId": event, "eventSyncId": use, **more}
        self.activity("SYNCHRONIZATION", self.call(name, start, end, pid=pid), stream=stream, pid=pid, **values)

    def record(self, at, event, *, stream=13, use=None, pid=PID):
        correlation = self.call("cudaEventRecord_v3020", at, at + 10, pid=pid)
        self.activity("CUDA_EVENT", correlation, stream=stream, pid=pid, eventId=event, eventSyncId=use)

    def range(self, label, start, end, *, registered=False, kind=59, tid=1):
        named = {"text": None, "textId": self.string(label)} if registered else {"text": label, "textId": None}
        self.row("NVTX_EVENTS", start=start, end=end, eventType=kind, globalTid=global_id(PID, tid), **named)

    def write(self, path):
        path.unlink(missing_ok=True)
        strings = [{"id": number, "value": text} for text, number in self.strings.items()]
        with closing(sqlite3.connect(path)) as db, db:
            for table, rows in {"StringIds": strings, **self.tables}.items():
                names = list(dict.fromkeys(name for row in rows for name in row))
                kinds = [f'"{name}" {"TEXT" if name in ("name", "text", "value") else "INTEGER"}' for name in names]
                db.execute(f"CREATE TABLE {table} ({', '.join(kinds)})")
                values = [[row.get(name) for name in names] for row in rows]
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})", values)
        return path


def pipeline(steps=3):
    """Every 1000 ns from 1000: an upload, a kernel in another stream that waits for it, and a download."""
    export = Export()
    for at in range(1000, 1000 * (steps + 1), 1000):
        export.range("step", at, at + 900)
        export.copy(at + 100, at + 300, export.call("cudaMemcpyAsync_v3020", at, at + 10))
        export.record(at + 20, event=1)
        export.sync("cudaStreamWaitEvent_v3020", at + 40, at + 50, stream=14, event=1)
        export.launch(at + 60, at + 300, at + 600, stream=14)
        export.copy(at + 600, at + 800, export.call("cudaMemcpyAsync_v3020", at + 80, at + 90), kind=2, stream=14)
        export.sync("cudaStreamSynchronize_v3020", at + 100, at + 850, stream=14)
    return export


def edit(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
    return path


def rows(table, *names):
    """Some columns as a list of tuples, or one column as a list."""
    columns = [table.column(name).to_pylist() for name in names]
    return columns[0] if len(names) == 1 else list(zip(*columns, strict=True))


def counts(trace):
    return {counter.id: counter.count for counter in trace.counters}


def content(trace):
    """Everything that an analysis can depend on."""
    return {name: getattr(trace, name) for name in (*TABLES, "start_ns", "end_ns", "platform")}


def check_sane(trace):
    """What the reader promises, whatever the file held."""
    assert -(2**61) <= trace.start_ns < trace.end_ns <= 2**61
    assert trace.ops.num_rows
    for name, schema in TABLES.items():
        table = getattr(trace, name)
        table.validate(full=True)
        assert table.schema == schema
        if "start_ns" in schema.names:
            start, end = column(table, "start_ns"), column(table, "end_ns")
            assert (np.diff(start) >= 0).all()
            assert ((start >= -(2**61)) & (start <= end) & (end <= 2**61)).all()
        targets = {"call": "calls", "record": "calls", "stream": "streams", "thread": "threads", "stack": "stacks"}
        targets["line"] = "lines"
        for reference in targets.keys() & schema.names:
            values = column(table, reference)
            lowest = 0 if reference == "thread" or (name, reference) == ("syncs", "call") else -1
            assert ((lowest <= values) & (values < getattr(trace, targets[reference]).num_rows)).all()
    ops, kinds = trace.ops, column(trace.calls, "kind")
    assert ((column(ops, "end_ns") >= trace.start_ns) & (column(ops, "start_ns") <= trace.end_ns)).all()
    assert ((column(ops, "stream") < 0) == (column(ops, "kind") == OpKind.MIGRATION)).all()
    assert set(column(ops, "device")) == set(column(trace.devices, "id"))
    assert np.isfinite(column(ops, "fill")).all()
    assert (column(ops, "bytes") >= 0).all()
    synchronising = np.flatnonzero((kinds >= CallKind.DEVICE_SYNC) & (kinds <= CallKind.STREAM_WAIT))
    assert column(trace.syncs, "call").tolist() == synchronising.tolist()
    record = column(trace.syncs, "record")
    assert (record < column(trace.syncs, "call")).all()
    assert (kinds[record[record >= 0]] == CallKind.EVENT_RECORD).all()
