"""Made-up runs for the tests of the figures and the page, and ways to read a figure."""

from exports import Export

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


def diagnosed(export, folder, **options):
    return traceoverlap.analyze(export.write(folder / "made-up.sqlite"), **options)._diagnosis


def shown(figure, name, axis="y"):
    """The visible traces of one name in one panel, without the legend's."""
    return [one for one in figure.data if one.visible and one.name == name and one.yaxis == axis]


def lanes(figure, axis="yaxis"):
    return list(figure.layout[axis].ticktext)


def remarks(figure):
    return " ".join(note.text for note in figure.layout.annotations)
