"""Traces as the PyTorch profiler writes them: made up event by event, or made from any other trace."""

import json
import re
from decimal import Decimal

from places import ROOT

from traceoverlap.core.schema import CallKind, Memory, OpKind

RECORDED = (
    ROOT / "tests" / "fixtures" / "train.pt.trace.json.xz"
)  # sample_traces/programs/train_profiled.py, on an H200
PID = 100
HEADER = {"schemaVersion": 1, "deviceProperties": [{"id": 0, "name": "NVIDIA H200", "numSms": 132}]}


class Kineto:
    """Times are microseconds after `origin`, and may be Decimals."""

    def __init__(self, origin=5_000_000):
        self.header, self.events, self.origin, self.correlation = dict(HEADER), [], origin, 0

    def event(self, category, name, start, end, tid=1, pid=PID, **arguments):
        times = {"ts": self.origin + start, "dur": end - start}
        self.events.append(
            {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": arguments}
        )

    def call(self, name, start, end, tid=1, **arguments):
        self.correlation += 1
        self.event("cuda_runtime", name, start, end, tid, correlation=self.correlation, **arguments)
        return self.correlation

    def on_gpu(self, category, name, start, end, correlation, stream=7, **arguments):
        place = {"device": 0, "context": 1, "stream": stream, "correlation": correlation}
        self.event(category, name, start, end, stream, 0, **place | arguments)

    def kernel(self, at, start, end, name="void at::native::work(int, float*)", stream=7, tid=1):
        issued = self.call("cudaLaunchKernel", at, at + 5, tid)
        self.on_gpu("kernel", name, start, end, issued, stream, grid=[4096, 1, 1], block=[256, 1, 1])

    def text(self, **layout):
        marked = json.dumps({**self.header, "traceEvents": self.events}, default=lambda one: f"@{one}@", **layout)
        return re.sub(r'"@([\d.-]+)@"', r"\1", marked)

    def write(self, path, **layout):
        path.write_text(self.text(**layout), encoding="utf-8")
        return path


def training(steps=6, origin=5_000_000, loading_us=0):
    """A step takes 10 ms and the loader's time: a pageable upload of 4 ms, a kernel of 5 ms, a read-back."""
    trace = Kineto(origin)
    trace.event("python_function", "/home/SECRET/train.py(3): main", 0, steps * (10_000 + loading_us))
    for step in range(steps):
        began = step * (10_000 + loading_us)
        at = began + loading_us
        trace.event("user_annotation", f"ProfilerStep#{step}", began, at + 10_000)
        trace.event("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", began, at + 1)
        trace.event("python_function", "/home/SECRET/train.py(9): step", at + 2, at + 9_990)
        trace.event("python_function", "torch/nn/modules/module.py(1736): _call_impl", at + 4_050, at + 4_200)
        trace.event("cpu_op", "aten::to", at + 5, at + 4_040)
        upload = trace.call("cudaMemcpyAsync", at + 10, at + 4_015)
        trace.on_gpu("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", at + 20, at + 4_020, upload, bytes=40_000_000)
        trace.call("cudaStreamSynchronize", at + 4_016, at + 4_030)
        trace.event("cpu_op", "aten::mm", at + 4_090, at + 4_110)
        trace.kernel(at + 4_100, at + 4_107, at + 9_107)
        trace.event("cpu_op", "aten::item", at + 4_290, at + 9_140)
        download = trace.call("cudaMemcpyAsync", at + 4_300, at + 4_310)
        trace.on_gpu("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", at + 9_112, at + 9_114, download, bytes=4)
        trace.call("cudaStreamSynchronize", at + 4_312, at + 9_120)
    return trace


def _copy_name(op):
    host = "Pageable" if op["memory"] == Memory.PAGEABLE else "Pinned"
    ways = {OpKind.UPLOAD: f"HtoD ({host} -> Device)", OpKind.DOWNLOAD: f"DtoH (Device -> {host})"}
    return f"Memcpy {ways.get(op['kind'], 'DtoD (Device -> Device)')}"


def from_trace(source, sync_events):
    """What the PyTorch profiler would have written for a `Trace` of one process and one GPU."""
    trace, streams, threads = Kineto(0), source.streams.to_pylist(), source.threads.to_pylist()
    (gpu,), calls = source.devices.to_pylist(), source.calls.to_pylist()
    trace.header["deviceProperties"] = [{"id": 0, "name": gpu["name"], "numSms": gpu["sm_count"]}]

    def times(row):
        return (Decimal(row[edge]) / 1000 for edge in ("start_ns", "end_ns"))

    for row in source.ranges.to_pylist():
        trace.event("user_annotation", row["name"], *times(row), threads[row["thread"]]["tid"])
    for call in calls:
        trace.event(
            "cuda_runtime", call["name"], *times(call), threads[call["thread"]]["tid"], correlation=call["correlation"]
        )
    for op in source.ops.to_pylist():
        place = *times(op), op["correlation"], streams[op["stream"]]["id"]
        if op["kind"] == OpKind.KERNEL:
            blocks = round(op["fill"] * 8 * gpu["sm_count"])
            trace.on_gpu("kernel", op["name"], *place, grid=[blocks, 1, 1], block=[256, 1, 1])
        else:
            what = ("gpu_memset", "Memset (Device)") if op["kind"] == OpKind.MEMSET else ("gpu_memcpy", _copy_name(op))
            trace.on_gpu(*what, *place, bytes=op["bytes"])
    syncs = {row["call"]: row for row in source.syncs.to_pylist()}
    for sync in syncs.values() if sync_events else ():
        call, waits_on = calls[sync["call"]], {}
        if sync["record"] >= 0:
            waits_on = {
                "wait_on_stream": streams[syncs[sync["record"]]["stream"]]["id"],
                "wait_on_cuda_event_record_corr_id": calls[sync["record"]]["correlation"],
                "wait_on_cuda_event_id": sync["event"],
            }
        if call["kind"] != CallKind.EVENT_RECORD:
            stream = streams[sync["stream"]]["id"] if sync["stream"] >= 0 else -1
            trace.on_gpu("cuda_sync", "Sync", *times(call), call["correlation"], stream, **waits_on)
    return trace
