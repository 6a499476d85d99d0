"""The reader on real exports from 2020 to 2026."""

import sqlite3
from contextlib import closing

import pytest
from exports import CALLS, COPIES, CUPTI, KERNELS, check_sane, counts, rows

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.schema import CallKind
from traceoverlap.core.trace import Selection
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub

PLATFORMS = {
    "public/v100_openmp_offload_2020": "linux",
    "public/v100x4_cipher_streams_2021": "linux",
    "public/a100_saxpy_mpi_2022": "linux",
    "public/a100_add_managed_prefetch_2022": "linux",
    "public/rtx3060m_add_kernelonly_windows_2022": "windows",
    "public/rtx3090_matvec_copyonly_2023": "linux",
    "public/orin_video_pipeline_2024": "linux",
    "public/t4_cupy_poweriteration_2025": "linux",
    "public/h100x2_pytorch_uploads_2026": "linux",
    "public/rtx4060ti_vecadd_streams_wsl_2026": "wsl",
    "public/v100x4_jacobi_nccl_rx": "linux",
    "public/gb200_graph_only_rx": "linux",
    "lab/two_processes": "linux",
    "lab/tiny_graph_nodes": "linux",
}


@pytest.mark.parametrize(("name", "platform"), PLATFORMS.items())
def test_every_operation_is_read_with_its_call(shared_trace, name, platform):
    with closing(sqlite3.connect(shared_trace(name))) as db:
        present = {table for (table,) in db.execute("SELECT name FROM sqlite_master")}
        issued = db.execute(f"SELECT globalTid >> 24, correlationId, max(start) FROM {CALLS} GROUP BY 1, 2")
        calls = {(process, correlation): start for process, correlation, start in issued}
        expected = [
            (start, end, calls.get((process, correlation), start))
            for table in present & {KERNELS, COPIES, f"{CUPTI}MEMSET", f"{CUPTI}GRAPH_TRACE"}
            for start, end, process, correlation in db.execute(
                f"SELECT start, end, globalPid >> 24, correlationId FROM {table}"
            )
        ]
    trace = read_trace(shared_trace(name))
    check_sane(trace)
    starts = rows(trace.calls, "start_ns")
    ops = rows(trace.ops, "start_ns", "end_ns", "call")
    assert sorted((start, end, starts[call] if call >= 0 else start) for start, end, call in ops) == sorted(expected)
    assert (trace.start_ns, trace.end_ns) == (min(op[2] for op in expected), max(op[1] for op in expected))
    assert trace.platform == platform
    assert all(rows(trace.devices, "name")) == bool(present & {"TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU"})


@pytest.mark.parametrize("name", PLATFORMS)
def test_a_scrubbed_copy_gives_the_same_trace(shared_trace, tmp_path, name):
    scrub(shared_trace(name), tmp_path / "out.sqlite")
    assert read_trace(tmp_path / "out.sqlite") == read_trace(shared_trace(name))


def test_every_wait_of_a_pipeline_finds_its_record(shared_trace):
    trace = read_trace(shared_trace("lab/roles_depth1"), Selection(nvtx="run"))
    kinds = rows(trace.calls, "kind")
    records = [record for call, record in rows(trace.syncs, "call", "record") if kinds[call] == CallKind.STREAM_WAIT]
    assert records
    assert min(records) >= 0
    assert counts(trace) == {}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("none_nocuda_2023", "no CUDA activity"),
        ("rtx3060_vecadd_failedexport_rx", "failed export"),
        ("rtx4060m_nogpurows_wsl_2025", "API calls but no kernels.*WSL2"),
        ("t4_vecadd_nvprof", "written by nvprof"),
    ],
)
def test_unusable_exports_are_refused_for_their_true_cause(shared_trace, name, cause):
    with pytest.raises(TraceOverlapError, match=cause):
        read_trace(shared_trace(f"public/{name}"))
