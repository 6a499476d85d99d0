"""Made-up runs of a chunked pipeline, whose times can be worked out by hand, and a way to run the command line."""

import json

from exports import PID, Export

from traceoverlap.cli import main

MS = 1_000_000
START = 10 * MS
HOSTILE = '=cmd|"/c calc"!A1; <img src=x onerror=alert(1)> @octocat #12 [a](http://e.example) `\x1b[31m'


def chunked(*, chunks=8, streams=1, copy_ns=MS, kernel_ns=MS, size=50_000_000, name="work", gpu="Test GPU", stall_ns=0):
    """Pinned upload, kernel and download per chunk. By default 24 ms in one stream, and 10 ms in four.

    With `stall_ns`, the GPU stands still halfway for no reason that the trace shows.
    """
    export = Export(described=False)
    export.tables["ANALYSIS_DETAILS"] = [{"duration": 10**10}]
    export.gpu(0, gpu)
    export.row("TARGET_INFO_CUDA_CONTEXT_INFO", nullStreamId=7, processId=PID, deviceId=0, contextId=1)
    for stream in range(13, 13 + streams):
        export.row("TARGET_INFO_CUDA_STREAM", streamId=stream, processId=PID, contextId=1, priority=0, flag=2)
    host, stream_free, engine_free = START, [0] * streams, [0, 0, 0]
    for chunk in range(chunks):
        place = chunk % streams
        if chunk == chunks // 2:
            stream_free[place] += stall_ns
        for engine, took in enumerate((copy_ns, kernel_ns, copy_ns)):
            if not took:
                continue
            call = export.call("cudaLaunchKernel_v7000" if engine == 1 else "cudaMemcpyAsync_v3020", host, host + 500)
            host += 1000
            start = max(host, stream_free[place], engine_free[engine])
            stream_free[place] = engine_free[engine] = start + took
            if engine == 1:
                export.kernel(start, start + took, call, name=name, stream=13 + place, gridX=8000)
            else:
                export.copy(start, start + took, call, kind=1 + engine // 2, stream=13 + place, bytes=size)
    export.sync("cudaDeviceSynchronize_v3020", host, max(stream_free) + 1000)
    export.range("run", START, max(stream_free) + 1000)
    return export


def run(capsys, *words):
    """The exit status, the output and the error output."""
    status = main([str(word) for word in words])
    return status, *capsys.readouterr()


def run_json(capsys, *words, status=0):
    got, out, _ = run(capsys, *words, "--json")
    assert got == status
    return json.loads(out)


def refusal(capsys, *words):
    """The one line with which the command line refuses these words."""
    status, out, err = run(capsys, *words)
    assert (status, out, err.count("\n")) == (2, "", 1)
    return err
