"""Made-up runs for the tests of the figures and the page, and ways to read a figure."""

from exports import CUPTI, PID, Export, edit

import traceoverlap

US, MS = 1_000, 1_000_000
PAGEABLE, PINNED = 0, 1


def serial(chunks=6, *, name="work", label="step", streams=(13, 14), device=0, export=None, pid=100):
    """Every 5 ms from 1 ms: a pageable upload of 2 ms, a kernel of 1 ms, a pageable download of 1 ms, and a sync."""
    export = export or Export()
    for chunk in range(chunks):
        at, where = MS + 5 * MS * chunk, {"stream": streams[chunk % len(streams)], "device": device, "pid": pid}
        kernel = name(chunk) if callable(name) else name
        export.range(label, at, at + 4_500 * US)
        upload = export.call("cudaMemcpyAsync_v3020", at, at + 2_010 * US, pid=pid)
        export.copy(at + 10 * US, at + 2_010 * US, upload, host=PAGEABLE, bytes=10**7, **where)
        launch = export.call("cudaLaunchKernel_v7000", at + 2_020 * US, at + 2_025 * US, pid=pid)
        export.kernel(at + 2_030 * US, at + 3_030 * US, launch, name=kernel, **where)
        download = export.call("cudaMemcpyAsync_v3020", at + 2_040 * US, at + 4_040 * US, pid=pid)
        export.copy(at + 3_035 * US, at + 4_035 * US, download, kind=2, host=PAGEABLE, bytes=10**7, **where)
        export.sync("cudaDeviceSynchronize_v3020", at + 4_950 * US, at + 4_960 * US, pid=pid)
    return export


def pipelined(chunks=8):
    """Kernels of 1 ms back to back from 1.2 ms; each waits for an event after its upload in another stream."""
    export = Export()
    for chunk in range(chunks):
        at, uploaded = MS + 20 * US * chunk, MS + 200 * US * (chunk + 1)
        upload = export.call("cudaMemcpyAsync_v3020", at, at + 3 * US)
        export.copy(uploaded - 195 * US, uploaded - 2 * US, upload, bytes=10**7)
        export.record(at + 5 * US, event=chunk)
        export.sync("cudaStreamWaitEvent_v3020", at + 7 * US, at + 8 * US, stream=14, event=chunk)
        export.launch(at + 10 * US, 1_200 * US + MS * chunk, 2_199 * US + MS * chunk, stream=14)
    export.sync("cudaDeviceSynchronize_v3020", MS + 20 * US * chunks, 1_205 * US + MS * chunks)
    return export


def snapshots(steps=200):
    """A kernel of 1 ms in each step, and a pageable download of 30 ms after every twentieth."""
    export, now = Export(), MS
    for step in range(steps):
        export.launch(now, now + 10 * US, now + MS)
        export.sync("cudaStreamSynchronize_v3020", now + 20 * US, now + MS + 5 * US, stream=13)
        now += MS + 20 * US
        if step % 20 == 19:
            download = export.call("cudaMemcpyAsync_v3020", now, now + 30 * MS)
            export.copy(now + 10 * US, now + 30 * MS - 5 * US, download, kind=2, host=PAGEABLE, bytes=6 * 10**7)
            now += 30 * MS + 20 * US
    return export


def unchunked():
    """A pinned upload, a kernel and a download of 10 ms each."""
    export = Export()
    export.copy(1_010 * US, 11 * MS, export.call("cudaMemcpyAsync_v3020", MS, 1_005 * US), bytes=10**8)
    export.launch(1_010 * US, 11_002 * US, 21 * MS, gridX=80_000)
    download = export.call("cudaMemcpyAsync_v3020", 1_020 * US, 1_025 * US)
    export.copy(21_002 * US, 31 * MS, download, kind=2, bytes=10**8)
    export.sync("cudaDeviceSynchronize_v3020", 1_030 * US, 31_005 * US)
    return export


def diagnosed(export, folder, **options):
    return traceoverlap.analyze(export.write(folder / "made-up.sqlite"), **options)._diagnosis


def shown(figure, name, axis="y"):
    """The visible traces of one name in one panel, without the legend's."""
    return [one for one in figure.data if one.visible and one.name == name and one.yaxis == axis]


def lanes(figure, axis="yaxis"):
    return list(figure.layout[axis].ticktext)


def remarks(figure):
    return " ".join(note.text for note in figure.layout.annotations)


def tangled(chunks=12):
    """A module that loads late, then one stream with half a dozen faults in every chunk."""
    export, now = Export(), MS

    def call(function, took):
        nonlocal now
        now += took + 2 * US
        return export.call(f"{function}_v3020", now - took - 2 * US, now - 2 * US)

    for chunk in range(chunks):
        call("cudaMalloc", 900 * US)
        export.copy(now + 5 * US, now + 2 * MS, call("cudaMemcpy", 2 * MS), host=PAGEABLE, bytes=3 * 10**7)
        for _ in range(100):
            export.copy(now + 6 * US, now + 9 * US, call("cudaMemcpyAsync", 5 * US), bytes=4096)
        if not chunk:
            call("cuModuleLoadData", 6 * MS)
        begin = now + 8 * US
        export.kernel(begin, begin + MS, call("cudaLaunchKernel", 5 * US))
        export.activity(
            "MEMSET", call("cudaMemsetAsync", 5 * US), start=begin + MS + US, end=begin + MS + 5 * US, stream=7, bytes=8
        )
        export.sync("cudaDeviceSynchronize_v3020", now, now := begin + MS + 10 * US)
        now += 400 * US
        export.copy(now + 5 * US, now + 2 * MS, call("cudaMemcpy", 2 * MS), kind=2, host=PAGEABLE, bytes=3 * 10**7)
        call("cudaFree", 300 * US)
    return export


def ranks(steps=6):
    """Four processes with a GPU each: a kernel, then an all-reduce. GPU 2 is late and slow; the others wait in NCCL."""
    export = Export()
    for device in range(4):
        if device:
            export.gpu(device, "Test GPU")
        who, where = {"pid": 100 + device, "tid": 1 + device}, {"pid": 100 + device, "device": device}
        for step in range(steps):
            at, late, worked = MS + 5 * MS * step, *((2 * MS, 3_500 * US) if device == 2 else (0, MS))
            for name, start, end in (("work", late, worked), ("ncclDevKernel_AllReduce", worked, 4 * MS)):
                call = export.call("cudaLaunchKernel_v7000", at + start - 9 * US, at + start - 4 * US, **who)
                export.kernel(at + start, at + end - US, call, name=name, **where)
    return export


def small_chunk():
    """Three calls within 30 us, for a pinned upload, a kernel and a download of 2 us each."""
    export = Export()
    export.copy(MS + 7 * US, MS + 9 * US, export.call("cudaMemcpyAsync_v3020", MS, MS + 6 * US), bytes=40_000)
    export.kernel(MS + 17 * US, MS + 19 * US, export.call("cudaLaunchKernel_v7000", MS + 10 * US, MS + 16 * US))
    download = export.call("cudaMemcpyAsync_v3020", MS + 20 * US, MS + 26 * US)
    export.copy(MS + 27 * US, MS + 29 * US, download, kind=2, bytes=40_000)
    return export


def repeated(export, path, period_ns, times):
    """Write an export with its calls and operations again and again. SQLite does that much faster than Python."""
    shifts = {"start": period_ns, "end": period_ns, "correlationId": export.correlations[PID]}
    script = [f"UPDATE ANALYSIS_DETAILS SET duration = {period_ns * (times + 1)};"]
    for table in (name for name in export.tables if name.startswith(CUPTI)):
        names = dict.fromkeys(name for row in export.tables[table] for name in row)
        values = ", ".join(f'"{name}" + n * {shifts[name]}' if name in shifts else f'"{name}"' for name in names)
        numbers = f"WITH RECURSIVE later(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM later WHERE n + 1 < {times})"
        script.append(f"{numbers} INSERT INTO {table} SELECT {values} FROM later CROSS JOIN {table};")
    return edit(export.write(path), "\n".join(script))
