"""One run gives one trace, whichever of PyTorch's exporters wrote it and on whichever system."""

import json

import pytest
from exports import content, rows
from kineto import Kineto, from_trace, training

import traceoverlap
from traceoverlap.core.schema import Memory, OpKind
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub

H200 = {"id": 0, "name": "NVIDIA H200", "computeMajor": 9, "computeMinor": 0, "regsPerMultiprocessor": 65_536}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def read_with_copy(path):
    """The trace, after checking that a renamed copy has its platform, devices and counters."""
    scrub(path, copy := path.with_name("copy.json"), rename=True, force=True)
    trace, scrubbed = read_trace(path), read_trace(copy)
    assert (scrubbed.platform, scrubbed.devices, scrubbed.doubts) == (trace.platform, trace.devices, trace.doubts)
    assert scrubbed.ops.drop_columns(["name", "full_name"]) == trace.ops.drop_columns(["name", "full_name"])
    return trace


def test_a_bare_list_of_events_is_read(path):
    trace = training()
    trace.header = {}
    expected = read_trace(trace.write(path))
    path.write_text(json.dumps(trace.events, indent=1), encoding="utf-8-sig")
    assert content(read_with_copy(path)) == content(expected)


def test_the_python_exporters_count_of_multiprocessors_is_no_count_of_threads(path):
    trace = Kineto()
    launch = {"grid": [264, 1, 1], "block": [256, 1, 1], "shared memory": 50_000}
    trace.on_gpu("kernel", "work", 10, 20, trace.call("cudaLaunchKernel", 0, 5), **launch)
    trace.header["deviceProperties"] = [H200 | {"maxThreadsPerMultiprocessor": 132}]
    found = read_with_copy(trace.write(path))
    assert rows(found.devices, "sm_count", "compute_capability") == [(132, 90)]
    assert rows(found.ops, "fill") == [0.5]  # 228 KiB of shared memory hold 4 blocks on each of 132 multiprocessors


@pytest.mark.parametrize(
    ("words", "kind", "memory"),
    [
        (("HtoD", "pageable", "device"), OpKind.UPLOAD, Memory.PAGEABLE),
        (("DtoH", "device", "pinned"), OpKind.DOWNLOAD, Memory.PINNED),
        (("HtoA", "managed_static", "array"), OpKind.UPLOAD, Memory.MANAGED),
        (("DtoH", "device", "unknown"), OpKind.DOWNLOAD, Memory.UNKNOWN),
        (("PtoP", "device", "device"), OpKind.PEER, Memory.NONE),
        ((9, "pinned", "pinned"), OpKind.OTHER_COPY, Memory.NONE),
    ],
)
def test_the_monitor_has_a_copys_kind_in_its_arguments(path, words, kind, memory):
    trace, arguments = Kineto(), dict(zip(("copy kind", "src kind", "dst kind"), words, strict=True))
    trace.on_gpu("gpu_memcpy", "Memcpy", 10, 20, trace.call("cudaMemcpyAsync", 0, 5), bytes=8, **arguments)
    found = read_with_copy(trace.write(path))
    assert (rows(found.ops, "kind", "memory"), found.warnings) == ([(kind, memory)], ())


def test_the_monitors_lanes_are_no_streams_and_its_unnamed_calls_have_ids(path):
    trace = Kineto()
    launch = trace.call("cbid_311", 0, 5, cbid=311)
    trace.on_gpu("kernel", "node", 10, 20, launch, stream=61, original_stream=13, grid=[1, 1, 1])
    found = read_with_copy(trace.write(path))
    assert (rows(found.streams, "id"), rows(found.calls, "name")) == ([13], ["cudaGraphLaunch"])


def test_kernels_without_a_grid_are_reported(path):
    trace = Kineto()
    trace.on_gpu("kernel", "work", 10, 20, trace.call("cudaLaunchKernel", 0, 5))
    (warning,) = read_with_copy(trace.write(path)).warnings
    assert "lacks the grid of 1 kernel" in warning


def test_the_monitor_names_a_waits_record_but_not_the_records_stream(path):
    trace = from_trace(traceoverlap.read(traceoverlap.samples.path("video_large-faulty"), nvtx="run"), sync_events=True)
    expected = traceoverlap.analyze(trace.write(path))
    waits = [event for event in trace.events if "wait_on_stream" in event["args"]]
    for event in waits:
        event["args"]["wait_on_stream"] = -1
    found = traceoverlap.analyze(trace.write(path))
    assert waits
    assert found.findings[0].cause == expected.findings[0].cause
    assert found.replay_ns == pytest.approx(expected.replay_ns, rel=0.02)


@pytest.mark.parametrize(
    ("old", "new", "platform"),
    [
        ('"traceEvents"', '"traceName": "/home/me/C:/a.json", "host_name": "node7", "traceEvents"', "linux"),
        ('"traceEvents"', '"traceName": "/home/ren\\u00e9/a.json", "traceEvents"', "linux"),
        ('"traceEvents"', '"traceName": "C:/Users/me/a.json", "traceEvents"', "windows"),
        ('"traceEvents"', r'"traceName": "./log\host.json", "traceEvents"', "windows"),
        ("/home/SECRET/train.py", "D:/work/train.py", "windows"),
        ("torch/nn/modules/module.py", r"torch\nn\functional.py", "windows"),
        ("torch/nn/modules/module.py(1736): _call_impl", "<built-in method to at 0x000001F2A3B4C5D0>", "windows"),
        ("void at::native::work(int, float*)", "_ZN2at6native4workEiPf", "windows"),
        ("/home/SECRET", "/mnt/c/Users/me", "wsl"),
        ('"traceEvents"', '"host_name": "DESKTOP-4F7K2QX", "traceEvents"', "wsl"),
    ],
)
def test_the_system_is_told_by_its_signs(path, old, new, platform):
    path.write_text(training().text().replace(old, new))
    assert read_with_copy(path).platform == platform


@pytest.mark.parametrize("file", [r"C:\users\name\tools\train.py", r"tools\train.py", r"C:\\Users\\train.py"])
def test_a_frame_with_backslashes_is_kept(path, file):
    path.write_text(training().text().replace("/home/SECRET/train.py", file))
    trace = read_trace(path)
    assert set(rows(trace.lines, "file", "function")) == {(file.replace("\\\\", "\\"), one) for one in ("main", "step")}


@pytest.mark.parametrize("label", ['load "a", "b"', '{"epoch": 1, "split": "train"}', "two\nlines"])
def test_a_label_that_was_pasted_in_unescaped_is_kept(path, label):
    path.write_text(training().text().replace("aten::mm", label))
    trace = read_trace(path)
    assert (rows(trace.ranges, "name").count(label), trace.warnings) == (6, ())


@pytest.mark.parametrize("filler", [b"", bytes(3_000)], ids=["lost", "zeros"])
def test_a_hole_is_reported_and_leaves_no_confidence(path, filler):
    text = training().text().encode()
    start = text.index(b'"stream"', 3_000)
    path.write_bytes(text[:start] + filler + text[text.index(b"ProfilerStep", start + 3_000) :])
    result = traceoverlap.analyze(path)
    assert read_with_copy(path).doubts
    assert result.confidence == "low"
    assert "damaged in 1 place, and the events that stood there are missing" in result.warnings[0]
    assert not any("No figure is affected" in counter.meaning for counter in result.counters)


def test_a_memset_that_does_nothing_is_no_lost_event_unless_the_work_ends_before_it(path):
    trace = training()
    trace.call("cudaMemsetAsync", 4_060, 4_065)
    assert read_trace(trace.write(path)).warnings == ()
    trace = training()
    trace.call("cudaMemsetAsync", 54_310, 54_311)
    assert "no GPU work for 1 memset call" in read_trace(trace.write(path)).warnings[0]
