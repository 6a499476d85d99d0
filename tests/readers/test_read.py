"""What the reader makes of sound exports."""

import subprocess
import sys

import pytest
from exports import NONE, PID, Export, check_sane, content, counts, global_id, pipeline, rows

from traceoverlap.core.schema import CallKind, Memory, OpKind, StreamKind
from traceoverlap.core.trace import Selection
from traceoverlap.readers.call_kinds import function
from traceoverlap.readers.frames import without_folders
from traceoverlap.readers.nsys import database
from traceoverlap.readers.read import read_trace


@pytest.fixture
def read(tmp_path):
    def read(export):
        trace = read_trace(export.write(tmp_path / "report.sqlite"))
        check_sane(trace)
        return trace

    return read


def test_a_pipeline_is_read_in_full(read):
    trace = read(pipeline(1))
    assert (trace.start_ns, trace.end_ns) == (1000, 1800)
    assert rows(trace.ops, "start_ns", "end_ns", "kind", "name", "stream", "call", "bytes", "memory") == [
        (1100, 1300, OpKind.UPLOAD, "upload", 0, 0, 1000, Memory.PINNED),
        (1300, 1600, OpKind.KERNEL, "work", 1, 3, 0, Memory.NONE),
        (1600, 1800, OpKind.DOWNLOAD, "download", 1, 4, 1000, Memory.PINNED),
    ]
    assert rows(trace.calls, "start_ns", "name", "kind") == [
        (1000, "cudaMemcpyAsync", CallKind.COPY_ASYNC),
        (1020, "cudaEventRecord", CallKind.EVENT_RECORD),
        (1040, "cudaStreamWaitEvent", CallKind.STREAM_WAIT),
        (1060, "cudaLaunchKernel", CallKind.LAUNCH),
        (1080, "cudaMemcpyAsync", CallKind.COPY_ASYNC),
        (1100, "cudaStreamSynchronize", CallKind.STREAM_SYNC),
    ]
    assert rows(trace.syncs, "call", "stream", "event", "record") == [(1, 0, 0, -1), (2, 1, 0, 1), (5, 1, -1, -1)]
    assert rows(trace.streams, "id", "kind") == [(13, StreamKind.BLOCKING), (14, StreamKind.NON_BLOCKING)]
    assert rows(trace.threads, "pid", "tid") == [(PID, 1)]
    assert rows(trace.devices, "id", "name", "copy_engines", "sm_count", "integrated") == [
        (0, "Test GPU", 2, 10, False)
    ]
    assert (trace.platform, trace.counters, trace.warnings) == ("linux", (), ())


@pytest.mark.parametrize(
    ("exported", "name", "kind"),
    [
        ("cudaMemcpyAsync_ptsz_v7000", "cudaMemcpyAsync", CallKind.COPY_ASYNC),
        ("cuMemcpyHtoD_v2_ptds", "cuMemcpyHtoD", CallKind.COPY),
        ("cudaMemcpy3DPeerAsync_v4000", "cudaMemcpy3DPeerAsync", CallKind.COPY_ASYNC),
        ("cudaLaunchKernelExC_v11060", "cudaLaunchKernelExC", CallKind.LAUNCH),
        ("cudaLaunchHostFunc_v10000", "cudaLaunchHostFunc", CallKind.HOST_FUNCTION),
        ("cuGraphLaunch", "cuGraphLaunch", CallKind.GRAPH_LAUNCH),
        ("cuMemsetD32Async", "cuMemsetD32Async", CallKind.MEMSET),
        ("cuCtxSynchronize", "cuCtxSynchronize", CallKind.DEVICE_SYNC),
        ("cuMemHostRegister_v2", "cuMemHostRegister", CallKind.ALLOC),
        ("cudaFreeHost_v3020", "cudaFreeHost", CallKind.FREE),
        ("cudaMallocAsync_v11020", "cudaMallocAsync", CallKind.POOL_ALLOC),
        ("cudaFreeAsync_v11020", "cudaFreeAsync", CallKind.POOL_FREE),
        ("cudaGraphAddMemcpyNode_v10000", "cudaGraphAddMemcpyNode", CallKind.OTHER),
        ("cuLibraryLoadData", "cuLibraryLoadData", CallKind.MODULE_LOAD),
    ],
)
def test_a_call_is_known_by_its_name(exported, name, kind):
    assert function(exported)[:2] == (name, kind)


@pytest.mark.parametrize(
    ("values", "kind", "memory"),
    [
        ({"kind": 1, "host": 0}, OpKind.UPLOAD, Memory.PAGEABLE),
        ({"kind": 2, "host": 0}, OpKind.DOWNLOAD, Memory.PAGEABLE),
        ({"kind": 3, "host": 4}, OpKind.UPLOAD, Memory.MANAGED),
        ({"kind": 4, "host": 7}, OpKind.DOWNLOAD, Memory.UNKNOWN),
        ({"kind": 8}, OpKind.DEVICE_COPY, Memory.NONE),
        ({"kind": 9}, OpKind.OTHER_COPY, Memory.NONE),
        ({"kind": 10}, OpKind.PEER, Memory.NONE),
        ({"kind": 11, "migrationCause": 1}, OpKind.MIGRATION, Memory.PREFETCHED),
        ({"kind": 12, "migrationCause": 3}, OpKind.MIGRATION, Memory.FAULTED),
        ({"kind": 13}, OpKind.MIGRATION, Memory.FAULTED),
    ],
)
def test_copy_kinds(read, values, kind, memory):
    export = Export()
    export.copy(100, 200, **values)
    trace = read(export)
    assert rows(trace.ops, "kind", "memory") == [(kind, memory)]
    assert ("ops_without_call" in counts(trace)) == (kind != OpKind.MIGRATION)


@pytest.mark.parametrize(
    ("shape", "fill"),
    [
        ({}, 1.0),  # 8 warps a block: 8 blocks on each of 10 SMs
        ({"gridX": 10, "gridY": 4, "gridZ": 4}, 2.0),
        ({"blockX": 32}, 0.25),  # at most 32 blocks an SM
        ({"registersPerThread": 128}, 4.0),  # 32,768 registers a block: 2 blocks an SM
        ({"staticSharedMemory": 5000, "dynamicSharedMemory": 20_000}, 2.0),
        ({"dynamicSharedMemory": 200_000}, 8.0),  # it ran, so one block fits
        ({"gridX": None}, 1.0),
    ],
)
def test_fill_follows_the_scarcest_resource(read, shape, fill):
    export = Export()
    export.launch(0, 100, 200, **shape)
    assert rows(read(export).ops, "fill") == [fill]


def test_an_undescribed_gpu_has_80_multiprocessors(read):
    export = Export(described=False)
    export.launch(0, 100, 200)
    trace = read(export)
    assert rows(trace.ops, "fill") == [0.125]
    assert rows(trace.devices, "name", "sm_count") == [("", 0)]


def test_the_gpu_tables_of_2021(read):
    export = Export(described=False)
    export.row("TARGET_INFO_GPU", deviceId=0, name="Jetson", isDiscrete=0)
    export.row("TARGET_INFO_CUDA_GPU", deviceId=0, name="Jetson", numMemcpyEngines=1, numMultiprocessors=8)
    export.row("TARGET_INFO_CUDA_NULL_STREAM", streamId=50, processId=PID, deviceId=0, contextId=1)
    export.launch(0, 100, 200, stream=50)
    trace = read(export)
    assert rows(trace.devices, "name", "copy_engines", "sm_count", "integrated") == [("Jetson", 1, 8, True)]
    assert rows(trace.streams, "kind") == [StreamKind.LEGACY]


def test_a_device_id_is_an_ordinal_of_its_process(read):
    export = Export(described=False)
    export.gpu(0, "First", cuDevice=1)
    export.gpu(1, "Second", cuDevice=0)
    export.launch(0, 100, 200)
    assert rows(read(export).devices, "name") == ["Second"]
    export.row("TARGET_INFO_CUDA_DEVICE", gpuId=0, cudaId=0, pid=PID)
    assert rows(read(export).devices, "name") == ["First"]
    export.row("TARGET_INFO_CUDA_DEVICE", gpuId=1, cudaId=0, pid=200)
    export.launch(0, 100, 200, pid=200)
    assert any("Device 0 is a different GPU" in warning for warning in read(export).warnings)


def test_processes_count_their_ids_for_themselves(read):
    export = Export()
    for pid, at in ((200, 0), (PID, 100)):
        export.record(at, event=1, pid=pid)
        export.launch(at + 20, 1000 - at, 2000, pid=pid)
        export.sync("cudaEventSynchronize", at + 40, at + 50, event=1, pid=pid)
    trace = read(export)
    assert rows(trace.calls, "start_ns") == [0, 20, 40, 100, 120, 140]
    assert rows(trace.ops, "start_ns", "call", "stream") == [(900, 4, 0), (1000, 1, 1)]
    assert rows(trace.streams, "pid", "id") == [(PID, 13), (200, 13)]
    assert rows(trace.syncs, "call", "event", "record") == [(0, 1, -1), (2, 1, 0), (3, 0, -1), (5, 0, 3)]


def test_graphs_at_both_levels(read):
    export = Export()
    nodes = export.call("cudaGraphLaunch_v10000", 0, 10)
    export.kernel(100, 200, nodes)
    export.kernel(150, 250, nodes, stream=14)
    export.activity("GRAPH_TRACE", export.call("cudaGraphLaunch_v10000", 20, 30), start=300, end=400)
    trace = read(export)
    assert rows(trace.ops, "kind", "call") == [(OpKind.KERNEL, 0), (OpKind.KERNEL, 0), (OpKind.GRAPH, 1)]
    assert rows(trace.ops, "fill")[2] == 1


def test_captured_and_failed_launches_are_told_from_lost_ones(read):
    export = Export()
    export.launch(0, 100, 1000)
    export.call("cudaStreamBeginCapture_v10000", 20, 30)
    export.call("cudaLaunchKernel_v7000", 40, 50)
    export.call("cudaStreamEndCapture_v10000", 60, 70)
    assert (counts(read(export)), read(export).warnings) == ({"captured_calls": 1}, ())
    export.call("cudaLaunchKernel_v7000", 80, 90, returnValue=9)
    export.call("cudaMemcpyAsync_v3020", 100, 110)
    trace = read(export)
    assert counts(trace) == {"captured_calls": 1, "failed_calls": 1, "calls_without_op": 1}
    assert "returned an error" in trace.warnings[0]
    assert "no GPU work for 1 copy call" in trace.warnings[1]


def test_the_profilers_own_calls_are_left_out(read):
    export = Export()
    export.launch(0, 100, 200)
    export.call("cuKernelGetName", 20, 30)
    assert rows(read(export).calls, "name") == ["cudaLaunchKernel"]


def test_of_two_rows_for_one_call_the_inner_one_stays(read):
    export = Export()
    export.call("cudaMemcpy", 0, 300, correlation=5)
    export.copy(100, 200, export.call("cudaMemcpy_v3020", 10, 290, correlation=5))
    export.call("cuMemcpyHtoD_v2", 20, 280, correlation=5)
    trace = read(export)
    assert rows(trace.calls, "start_ns", "name") == [(10, "cudaMemcpy")]
    assert (trace.start_ns, rows(trace.ops, "call"), counts(trace)) == (10, [0], {"nested_calls": 2})


def test_a_driver_call_inside_a_runtime_call_is_part_of_it(read):
    export = Export()
    export.call("cudaLaunchKernel_v7000", 0, 100)
    export.call("cuLibraryLoadData", 10, 50)
    export.kernel(200, 300, export.call("cuLaunchKernel", 60, 90))
    export.kernel(300, 400, export.call("cuLaunchKernel", 70, 80, tid=2))
    export.call("cudaStreamSynchronize_v3020", 110, 420)
    export.sync("cuStreamSynchronize", 120, 410, stream=13)
    trace = read(export)
    assert rows(trace.calls, "name") == ["cudaLaunchKernel", "cuLaunchKernel", "cudaStreamSynchronize"]
    assert rows(trace.ops, "call") == [0, 1]
    assert rows(trace.syncs, "call", "stream") == [(2, 0)]
    assert rows(trace.overheads, "start_ns", "end_ns", "name") == [(10, 50, "cuLibraryLoadData")]


def test_a_reused_correlation_id_means_the_latest_call(read):
    export = Export()
    for at in (0, 1000):
        export.kernel(at + 100, at + 200, export.call("cudaLaunchKernel", at, at + 10, correlation=1))
    trace = read(export)
    assert (rows(trace.ops, "call"), counts(trace)) == ([0, 1], {"reused_correlations": 2})


@pytest.mark.parametrize("numbered", [False, True])
def test_a_wait_is_bound_to_the_latest_record_of_its_event(read, numbered):
    export = Export()
    export.launch(0, 100, 1000)
    export.sync("cudaStreamWaitEvent", 20, 30, stream=14, event=1)
    export.record(40, event=1, use=1 if numbered else None)
    export.record(60, event=1, use=2 if numbered else None)
    export.record(80, event=2, use=3 if numbered else None)
    export.sync("cudaEventSynchronize", 100, 110, event=1, use=2 if numbered else None)
    export.record(120, event=1, use=4 if numbered else None)
    trace = read(export)
    assert rows(trace.syncs, "record") == [-1, -1, -1, -1, 3, -1]
    assert counts(trace) == {"waits_without_record": 1}


def test_a_wait_is_not_bound_to_an_older_use_of_its_event(read):
    export = Export()
    export.launch(0, 100, 1000)
    export.record(20, event=1, use=1)
    export.sync("cudaEventSynchronize", 100, 110, event=1, use=2)
    assert rows(read(export).syncs, "record") == [-1, -1]


def test_a_sync_is_what_its_name_says_with_or_without_a_row(read):
    export = Export()
    export.launch(0, 100, 1000)
    export.call("cudaDeviceSynchronize_v3020", 20, 30)
    export.sync("cuCtxSynchronize", 40, 50, syncType=2)
    export.sync("cudaStreamSynchronize", 60, 70, stream=13, syncType=1, device=3, contextId=2)
    export.call("cudaStreamSynchronize", 80, 90)
    export.call("cudaEventQuery", 100, 110, returnValue=600)
    export.activity("SYNCHRONIZATION", 99, stream=NONE, eventId=NONE)
    trace = read(export)
    assert rows(trace.syncs, "device", "stream") == [(-1, -1), (0, -1), (0, 0), (-1, -1), (-1, -1)]
    assert rows(trace.calls, "failed") == [False] * 5 + [True]
    assert counts(trace) == {"syncs_without_target": 1, "syncs_without_call": 1}


def test_an_unlisted_default_stream_is_guessed_and_counted(read):
    export = Export(described=False)
    export.copy(100, 200, export.call("cudaMemcpy_v3020", 0, 200), stream=22)
    export.launch(200, 300, 400, stream=23)
    export.launch(0, 300, 400, stream=7, pid=200)
    trace = read(export)
    assert rows(trace.streams, "id", "kind") == [(22, 3), (23, StreamKind.UNKNOWN), (7, StreamKind.LEGACY)]
    assert counts(trace) == {"guessed_default_streams": 2, "unknown_streams": 1}


def test_the_per_thread_default_stream_is_a_blocking_stream(read):
    export = Export()
    export.row("TARGET_INFO_CUDA_STREAM", streamId=20, processId=PID, contextId=1, priority=2**32 - 2, flag=3)
    for at, stream in enumerate((7, 14, 20, 21)):
        export.kernel(100, 200, export.call("cudaLaunchKernel_ptsz_v7000", at * 10, at * 10 + 5), stream=stream)
    assert rows(read(export).streams, "kind", "priority") == [(3, 0), (2, 0), (1, -2), (1, 0)]


def test_ranges_come_outermost_first_and_marks_are_left_out(read):
    export = Export()
    export.launch(100, 200, 900)
    export.range("inner", 100, 300, registered=True)
    export.range("outer", 100, 800, kind=60)
    export.range("open", 500, None)
    export.range("mark", 400, None, kind=34)
    export.range("before", 0, 100)
    trace = read(export)
    assert rows(trace.ranges, "name", "end_ns") == [("outer", 800), ("inner", 300), ("open", 1_000_000)]
    assert counts(trace) == {"unclosed_ranges": 1}


def test_overheads_and_stacks_hold_no_paths(read):
    export = Export()
    for at, chain in ((0, 8), (20, None), (40, 9), (60, 77)):
        export.kernel(at + 100, at + 110, export.call("cudaLaunchKernel", at, at + 10, callchainId=chain))
    for chain in (8, 9):
        for depth, symbol in ((1, "main (/home/me/app.cu:12)"), (0, "launch")):
            module = export.string("/home/me/app")
            export.row("CUDA_CALLCHAINS", id=chain, stackDepth=depth, symbol=export.string(symbol), module=module)
    for table, name, at in (
        ("PROFILER_OVERHEAD", "dlopen(/home/me/x.so)", 5),
        ("CUPTI_ACTIVITY_KIND_OVERHEAD", "L", 2),
    ):
        export.row(table, start=at, end=9, globalTid=global_id(PID, 1), nameId=export.string(name))
    trace = read(export)
    assert rows(trace.stacks, "frames") == [["launch", "main (app.cu:12)"]]
    assert rows(trace.calls, "stack") == [0, -1, 0, -1]
    assert rows(trace.overheads, "name") == ["L", "dlopen"]


@pytest.mark.parametrize(
    ("frame", "kept"),
    [
        ("/home/Jo Doe/lib.so", "lib.so"),
        (r"C:\Users\me\app.exe!main", "app.exe!main"),
        ("train (project/me/train.py:3)", "train (train.py:3)"),
        ("Vec::operator/(Vec const&)", "Vec::operator/(Vec const&)"),
        ("operator/=(float)", "operator/=(float)"),
    ],
)
def test_folders_are_cut_from_frames(frame, kept):
    assert without_folders(frame) == kept


@pytest.mark.parametrize(
    ("name", "value", "platform"),
    [
        ("SoftwarePlatform", "Windows", "windows"),
        ("SoftwareReleaseVersion", "5.15.0-microsoft-standard-WSL2", "wsl"),
        ("DeviceEnvironment", "A=1;WSL_DISTRO_NAME=Ubuntu", "wsl"),
        ("DeviceEnvironment", "OS=Windows", "linux"),
    ],
)
def test_platform(read, name, value, platform):
    export = pipeline(1)
    export.row("TARGET_INFO_SYSTEM_ENV", name=name, value=value)
    assert read(export).platform == platform


def test_only_diagnostics_that_matter_become_warnings_in_our_own_words(read):
    export = pipeline(1)
    for text in ("No OpenGL events collected.", "CUDA device 0: Unified Memory cannot be traced on /dev/x"):
        export.row("DIAGNOSTIC_EVENT", severity=2, text=text)
    assert read(export).warnings == ()
    export.call("cudaMallocManaged_v6000", 0, 10)
    export.row("DIAGNOSTIC_EVENT", severity=2, text="Not all CUDA events might have been collected. See /home/me/log")
    assert len(read(export).warnings) == 1  # nothing shows that an event is missing
    export.call("cudaLaunchKernel_v7000", 1500, 1510)
    lost, managed, *_ = read(export).warnings
    assert "lost CUDA events" in lost
    assert "managed memory" in managed
    assert "/" not in lost + managed


@pytest.mark.parametrize("selection", [Selection(), Selection(start_ns=9500, end_ns=14_400), Selection(nvtx="step")])
def test_reading_in_many_pieces_gives_the_same_trace(tmp_path, monkeypatch, selection):
    path = pipeline(20).write(tmp_path / "report.sqlite")
    whole, stages = read_trace(path, selection), []
    monkeypatch.setattr(database, "PIECE_ROWS", 6)
    assert content(read_trace(path, selection, progress=stages.append)) == content(whole)
    of_calls = [stage for stage in stages if stage.startswith("Reading API calls")]
    assert len(set(of_calls)) > 5 and of_calls[-1] == "Reading API calls: 100%"


def test_reading_imports_nothing_slow(tmp_path):
    code = "import sys; from traceoverlap.readers.read import read_trace; read_trace(sys.argv[1]); print(*sys.modules)"
    path = pipeline().write(tmp_path / "report.sqlite")
    modules = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "numba", "pyarrow.compute", "pyarrow.dataset", "psutil"} & set(modules.split())
