import csv
import gzip
import json
from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest
from exports import pipeline
from runs import HOSTILE, MS, START, chunked, refusal, run, run_json

from traceoverlap.report.export import perfetto
from traceoverlap.report.export.nesting import spread


@pytest.fixture
def serial(tmp_path):
    return chunked().write(tmp_path / "serial.sqlite")


@pytest.fixture
def export(tmp_path, capsys):
    def exported(trace, name, *options):
        assert run(capsys, "export", trace, "-o", tmp_path / name, *options)[0] == 0
        return tmp_path / name

    return exported


def read_perfetto(path):
    """Each timeline's slices and arrows, by the rules of the format: slices nest, and an arrow's ends lie in slices."""
    events = json.loads(path.read_bytes())["traceEvents"]
    titles = {one["pid"]: one["args"]["name"] for one in events if one["name"] == "process_name" and one["ph"] == "M"}
    names = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name" and one["ph"] == "M"}
    slices, tracks, ends = defaultdict(list), defaultdict(list), defaultdict(dict)
    for one in (one for one in events if one["ph"] == "X"):
        start = round(one["ts"] * 1000)
        one |= {"start": start, "end": start + round(one["dur"] * 1000), "track": names[one["tid"]]}
        assert all(other["end"] <= start or one["end"] <= other["end"] for other in tracks[one["tid"]])
        tracks[one["tid"]].append(one)
        slices[titles[one["pid"]].split()[0]].append(one)
    for one in (one for one in events if one["ph"] in "sf"):
        (held,) = (held for held in tracks[one["tid"]] if held["start"] <= round(one["ts"] * 1000) < held["end"])
        assert one["ph"] not in ends[one["id"]]
        ends[one["id"]] |= {one["ph"]: held, "rule": one["name"], "title": titles[one["pid"]].split()[0]}
    arrows = defaultdict(list)
    for one in ends.values():
        assert one["s"]["start"] <= one["f"]["start"]
        arrows[one["title"]].append((one["s"]["name"], one["rule"], one["f"]["name"]))
    return slices, arrows


def on_gpu(slices):
    return [one for one in slices if one["track"].startswith("Stream")]


def test_perfetto_has_both_timelines(serial, export, capsys):
    slices, _ = read_perfetto(export(serial, "out", "--format", "perfetto"))
    recorded, possible = on_gpu(slices["Recorded"]), on_gpu(slices["Possible"])
    assert [(one["start"], one["end"]) for one in recorded] == [
        (START + 1000 + step * MS, START + 1000 + (step + 1) * MS) for step in range(24)
    ]
    assert {one["track"] for one in recorded} == {"Stream 13 (GPU 0)"}
    assert len({one["track"] for one in possible}) > 1
    assert max(one["end"] for one in possible) - START == run_json(capsys, "analyze", serial)["possible_ns"]
    assert {"run", "cudaDeviceSynchronize"} <= {one["name"] for one in slices["Recorded"]}


def test_arrows_lead_from_the_blocker_to_the_blocked(serial, export):
    _, arrows = read_perfetto(export(serial, "out.json"))
    assert len(arrows["Recorded"]) == 24
    assert arrows["Recorded"][0] == ("cudaMemcpyAsync", "issue", "upload")
    assert arrows["Recorded"].count(("upload", "stream-order", "work")) == 8
    assert arrows["Recorded"].count(("download", "stream-order", "upload")) == 7
    assert ("download", "stream-order", "upload") not in arrows["Possible"][:4]
    assert arrows["Possible"]


@pytest.mark.parametrize("name", ["roles_depth1", "legacy_kernel", "hol_blocked", "monolithic"])
def test_real_traces_keep_the_formats_rules(shared_trace, export, name):
    slices, arrows = read_perfetto(export(shared_trace(f"lab/{name}"), "out.json", "--nvtx", "run"))
    for title in ("Recorded", "Possible"):
        assert len(arrows[title]) == len(on_gpu(slices[title])) > 0


def test_overlapping_slices_get_lanes_and_nested_ones_need_none():
    owner, start, end = np.array([5, 5, 2, 5, 5]), np.array([0, 1, 1, 8, 12]), np.array([10, 4, 20, 12, 13])
    track, tracks = spread(owner, start, end)
    assert [tracks[one] for one in track] == [(5, 0), (5, 1), (2, 0), (5, 1), (5, 0)]
    track, tracks = spread(owner, start, end, nested=True)
    assert [tracks[one] for one in track] == [(5, 0), (5, 0), (2, 0), (5, 1), (5, 0)]


def test_a_large_window_keeps_every_operation_and_says_what_it_leaves_out(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(perfetto, "IN_FULL", 5)
    monkeypatch.setattr(perfetto, "_BATCH", 4)
    _, out, _ = run(capsys, "export", pipeline().write(tmp_path / "t.sqlite"), "-o", tmp_path / "out.json")
    slices, arrows = read_perfetto(tmp_path / "out.json")
    assert "are left out" in out
    assert len(on_gpu(slices["Recorded"])) == 9
    assert not any(one["name"].startswith("cuda") for one in slices["Recorded"])
    assert set(arrows["Recorded"]) == {("upload", "event", "work")}


def test_parquet_has_a_row_for_each_operation_and_the_result(serial, export, capsys):
    stored = pq.read_table(export(serial, "out.parquet"))
    rows = stored.to_pylist()
    recorded, possible = ([row for row in rows if row["timeline"] == name] for name in ("recorded", "possible"))
    assert recorded[1] == {
        "full_name": "work",
        "timeline": "recorded",
        "row": 1,
        "kind": "kernel",
        "name": "work",
        "process": 100,
        "device": 0,
        "stream": 13,
        "correlation": 2,
        "bytes": 0,
        "memory": None,
        "issued_ns": START + 1000,
        "start_ns": START + 1000 + MS,
        "end_ns": START + 1000 + 2 * MS,
        "waited_ns": MS,
        "duration_ns": MS,
        "rule": "stream-order",
        "blocker_row": 0,
        "nvtx": "run",
    }
    assert len(recorded) == 24
    assert sum(row["bytes"] for row in possible) == pytest.approx(16 * 50_000_000)
    assert json.loads(stored.schema.metadata[b"traceoverlap"]) == run_json(capsys, "analyze", serial)


def test_csv_holds_what_parquet_does(serial, export):
    with gzip.open(export(serial, "out.csv.gz"), "rt", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = pq.read_table(export(serial, "out.parquet")).to_pylist()
    assert rows == [{key: "" if value is None else str(value) for key, value in row.items()} for row in expected]


@pytest.mark.parametrize("name", [HOSTILE, "+1", "-2+3", "@SUM(A1)", " =1", "1-2", "1e5"])
def test_names_stay_text_in_a_spreadsheet(tmp_path, export, name):
    made = chunked(name=name)
    made.tables["NVTX_EVENTS"][0]["text"] = name
    trace = made.write(tmp_path / "t.sqlite")
    with export(trace, "out.csv").open(newline="", encoding="utf-8") as file:
        kernel = list(csv.DictReader(file))[1]
    assert kernel["name"] == kernel["full_name"] == kernel["nvtx"]
    assert kernel["name"] == "'" + name.replace("\x1b", r"\x1b").replace(";", r"\x3b")
    assert pq.read_table(export(trace, "out.parquet"))["name"][1].as_py() == name
    assert name in {one["name"] for one in read_perfetto(export(trace, "out.json"))[0]["Recorded"]}


def test_the_output_is_checked_before_the_trace_is_read(serial, tmp_path, capsys):
    taken = tmp_path / "taken.csv"
    taken.write_text("mine")
    assert "--force" in refusal(capsys, "export", "missing", "-o", taken)
    assert "does not exist. Create it" in refusal(capsys, "export", "missing", "-o", tmp_path / "no" / "out.csv")
    assert "Add --format" in refusal(capsys, "export", "missing", "-o", tmp_path / "out.txt")
    assert "compressed within" in refusal(capsys, "export", "missing", "-o", tmp_path / "out.parquet.gz")
    assert "is an input" in refusal(capsys, "export", serial, "--format", "csv", "-o", serial, "--force")
    assert taken.read_text() == "mine"
    assert run(capsys, "export", serial, "-o", taken, "--force")[0] == 0
    assert taken.read_text().startswith('"timeline"')


def test_an_interrupted_export_leaves_the_old_file_and_nothing_else(serial, tmp_path, capsys, monkeypatch):
    def interrupt(diagnosis):
        raise KeyboardInterrupt

    monkeypatch.setattr("traceoverlap.whole_run.variants.possible_timeline", interrupt)
    (tmp_path / "out.csv").write_text("mine")
    assert run(capsys, "export", serial, "-o", tmp_path / "out.csv", "--force")[0] == 130
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "serial.sqlite"]
    assert (tmp_path / "out.csv").read_text() == "mine"


@pytest.mark.parametrize("name", ["lab/managed", "public/gh200_graph_nodes_pdl_rx", "public/v100x4_jacobi_nccl_rx"])
def test_migrations_graph_nodes_and_several_gpus(shared_trace, export, name):
    slices, _ = read_perfetto(export(shared_trace(name), "out.json"))
    rows = pq.read_table(export(shared_trace(name), "out.parquet"))
    assert sum("args" in one for title in slices for one in slices[title]) == rows.num_rows
