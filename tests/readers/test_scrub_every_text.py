"""No text of either format gets into a renamed copy, whichever column or key holds it."""

import lzma
import sqlite3
from contextlib import closing

import pytest
import sampled
from exports import CUPTI, PID, edit, global_id, pipeline
from kineto import training

import traceoverlap
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.readers.scrub import scrub

PATHS = [" /home/SECRET/lib.so", r" C:\SECRET\a.dll"]


def made_up(path):
    export = pipeline()
    for table in ("PROFILER_OVERHEAD", f"{CUPTI}OVERHEAD"):
        export.row(table, start=1000, end=1100, globalTid=global_id(PID, 1), nameId=export.string("Loading"))
    export.call("cudaGetDevice", 1950, 1960, callchainId=1)
    export.row("CUDA_CALLCHAINS", id=1, stackDepth=0, symbol=export.string("main"), module=export.string("app"))
    export.row("DIAGNOSTIC_EVENT", severity=2, text="Not all CUDA events might have been collected")
    export.row("TARGET_INFO_CUDA_GPU", deviceId=0, name="Test GPU")
    export.write(path)


EXPORTS = {
    "made up": made_up,
    "Python frames": lambda path: sampled.training().sampled().write(path),
    "recorded": lambda path: path.write_bytes(
        lzma.decompress(traceoverlap.samples.path("video_large-faulty").read_bytes())
    ),
}


def columns_of(path):
    with closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        return [(table, row[1]) for table in tables for row in db.execute(f"PRAGMA table_info({table})")]


def renamed(path):
    scrub(path, copy := path.with_name("copy"), rename=True, force=True)
    return copy.read_bytes()


@pytest.mark.parametrize("private", PATHS)
@pytest.mark.parametrize("export", EXPORTS)
def test_a_path_after_every_text_of_an_export(tmp_path, export, private):
    EXPORTS[export](path := tmp_path / "trace.sqlite")
    appended = (
        f"""UPDATE {table} SET "{name}" = "{name}" || '{private}' WHERE typeof("{name}") = 'text';"""
        for table, name in columns_of(path)
        if name != "jsonText"  # its texts are in StringIds
    )
    edit(path, "".join(appended))
    assert b"SECRET" in path.read_bytes()
    assert b"SECRET" not in renamed(path)


def test_a_path_in_place_of_every_number_of_an_export(tmp_path):
    made_up(path := tmp_path / "trace.sqlite")
    replaced = (f"""UPDATE {table} SET "{name}" = '/SECRET' WHERE rowid = 1;""" for table, name in columns_of(path))
    edit(path, "".join(replaced))
    assert b"SECRET" not in renamed(path)


def every_sort_of_event():
    trace = training(steps=1)
    trace.event("overhead", "Lazy Function Loading", 1, 2)
    trace.event("cpu_op", "aten::add", 1, 2, **{"Call stack": "train.py(3): main"})
    trace.on_gpu("gpu_memset", "Memset (Device)", 1, 2, 0, bytes=4)
    trace.on_gpu("gpu_memcpy", "Memcpy", 3, 4, 0, **{"copy kind": "HtoD", "src kind": "pinned", "dst kind": "device"})
    trace.on_gpu("cuda_sync", "Stream Sync", 1, 2, 2, cuda_sync_kind="Stream Sync")
    trace.on_gpu("cuda_event", "Event", 1, 2, 0, event_id=1)
    gpu = {"id": 0, "name": "NVIDIA H200", "numSms": 132, "computeMajor": 9}
    trace.header |= {"deviceProperties": [gpu], "traceName": "a", "with_stack": 1, "distributedInfo": {"rank": 0}}
    return trace


def places_in(value):
    """Each object or list with each of its keys, at any depth."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield from places_in(value[key]) if isinstance(value[key], dict | list) else [(value, key)]


@pytest.mark.parametrize("private", [*PATHS, " SECRET"])
def test_a_private_text_after_each_value_of_a_pytorch_trace(tmp_path, private):
    trace, copied = every_sort_of_event(), 0
    places = list(places_in([trace.header, trace.events]))
    gpu = trace.header["deviceProperties"][0]
    for changed_key in dict.fromkeys(key for _, key in places):
        chosen = [(owner, key, owner[key]) for owner, key in places if key == changed_key]
        for owner, key, value in chosen:
            could_be_a_model = owner is gpu and key == "name" and private == " SECRET"
            owner[key] = value if could_be_a_model else f"{value}{private}"
        try:
            assert b"SECRET" not in renamed(trace.write(tmp_path / "trace.json")), changed_key
            copied += 1
        except TraceOverlapError:
            assert changed_key in ("ph", "cat")  # no GPU event is left
        for owner, key, value in chosen:
            owner[key] = value
    assert copied > 20
