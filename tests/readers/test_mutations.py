"""Whatever happens to a sample, the analysis gives a right answer or one message.

TRACEOVERLAP_MUTATIONS sets how many mutated files are tried. Each number is a seed, so a failure repeats.
"""

import json
import lzma
import os
import random
from collections import defaultdict
from functools import cache

import json_mutations
import kineto
import mutations
import pytest
import sampled
from exports import CUPTI, check_sane, content, edit
from places import ROOT

import traceoverlap
from traceoverlap.api import studies
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Selection
from traceoverlap.readers.kineto import json_file
from traceoverlap.readers.nsys import database
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub

SAMPLES = sorted((ROOT / "sample_traces").glob("*.sqlite.xz"))
COUNT = int(os.environ.get("TRACEOVERLAP_MUTATIONS", "80"))
HARMLESS = OF_BYTES = OF_FRAMES = OF_THE_CACHE = COUNT // 5
OF_BLOCKS = COUNT // 2
CALLS_AFTER_ALL_WORK, BROKEN_COPY_NAMES = (393, 407), (337, 577)  # seeds with rare damage, which always run
LOST_UP_TO_A_NAME, LOST_FROM_A_CATEGORY, ZEROS_IN_A_SMALL_TABLE = (295, 550, 565, 586), (691, 858), (907,)
FIGURES = ("window", "wall_ns", "replay_ns", "possible_ns", "unexplained_ns", "limit", "devices", "findings", "notes")
FIGURES += ("steady", "phases", "lines")


def start(seed, tmp_path):
    rng, path = random.Random(seed), tmp_path / "mutated.sqlite"
    sample = rng.choice(SAMPLES)
    path.write_bytes(lzma.decompress(sample.read_bytes()))
    return rng, sample, path


def mutate(path, rng, choices):
    for mutation in rng.choices(choices, k=rng.choice([1, 1, 2, 3])):
        print(mutation.__name__)
        if path.stat().st_size:
            mutation(path, rng)


def report(path):
    """The JSON of an analysis, after checking that its books balance."""
    analysis = traceoverlap.analyze(path, source=False)  # only an unchanged sample would get its lines quoted
    assert "\x1b" not in str(analysis)
    result = json.loads(json.dumps(analysis.to_dict(), allow_nan=False))
    for part in filter(None, (result, result["steady"])):
        lost = sum(finding["lost_ns"] for finding in part["findings"])
        assert part["possible_ns"] + lost + part["unexplained_ns"] == part["wall_ns"]
        gaps_ns = part["window"]["end_ns"] - part["window"]["start_ns"] - part["wall_ns"]
        assert gaps_ns == 0 if part is result else gaps_ns >= 0  # the steady part leaves out what interrupts it
        assert part["confidence"] == "low" or abs(part["replay_ns"] - part["wall_ns"]) <= 0.1 * part["wall_ns"]
        for device in part["devices"]:
            assert sum(row["idle_ns"] for row in part["idle"] if row["device"] == device["id"]) == device["idle_ns"]
    if steady := result["steady"]:
        assert result["window"]["start_ns"] <= steady["window"]["start_ns"]
        assert steady["window"]["end_ns"] <= result["window"]["end_ns"]
        assert sum(phase["wall_ns"] for phase in result["phases"]) == result["wall_ns"]
    return result


def figures(result):
    return result and {key: figures(result[key]) if key == "steady" else result[key] for key in FIGURES}


@cache
def original(sample):
    return read_trace(sample), report(sample)


def report_or_refusal(path, sample, rng):
    """The JSON, or None after a refusal. A part of the file is read as well."""
    whole = original(sample)[0]
    edges = sorted(rng.sample(range(whole.start_ns, whole.end_ns), 2))
    for selection in (Selection(), Selection(nvtx="run"), Selection(start_ns=edges[0], end_ns=edges[1])):
        try:
            check_sane(read_trace(path, selection))
        except TraceOverlapError as error:
            assert str(path) in str(error)
    try:
        return report(path)
    except TraceOverlapError as error:
        assert str(error).endswith(".")
        return None


def union(intervals):
    total, reached = 0, -(2**63)
    for begin, end in sorted(intervals):
        total += max(0, end - max(begin, reached))
        reached = max(reached, end)
    return total


def busy_times(path):
    """Each device's kernel time, copy time and overlap, straight from the rows."""
    kernels, copies = defaultdict(list), defaultdict(list)
    for kind, where in (("KERNEL", "1"), ("GRAPH_TRACE", "1"), ("MEMCPY", "CAST(copyKind AS INT) IN (1, 2, 3, 4, 10)")):
        if mutations.tables(path, [CUPTI + kind]) and mutations.query(path, f"SELECT 1 FROM {CUPTI}{kind} LIMIT 1"):
            for device, *times in mutations.query(
                path, f"SELECT deviceId, start, end FROM {CUPTI}{kind} WHERE {where}"
            ):
                (copies if kind == "MEMCPY" else kernels)[int(device)].append(tuple(map(int, times)))
    busy = {device: (union(kernels[device]), union(copies[device])) for device in {*kernels, *copies}}
    return {d: (k, c, k + c - union(kernels[d] + copies[d])) for d, (k, c) in busy.items() if k or c}


@pytest.mark.parametrize("seed", range(HARMLESS))
def test_a_harmless_change_gives_the_same_answer(tmp_path, seed):
    rng, sample, path = start(f"harmless {seed}", tmp_path)
    mutate(path, rng, mutations.HARMLESS)
    if rng.random() < 0.3:
        mutations.compress(path, rng)
    trace, expected = original(sample)
    assert content(read_trace(path)) == content(trace)
    found = report(path)
    assert figures(found) == figures(expected)


@pytest.mark.parametrize("seed", sorted({*range(COUNT - HARMLESS - OF_BYTES), *CALLS_AFTER_ALL_WORK}))
def test_damaged_rows_give_exact_overlap_or_a_warning_or_a_refusal(tmp_path, seed):
    rng, sample, path = start(f"rows {seed}", tmp_path)
    mutate(path, rng, mutations.OF_ROWS)
    result = report_or_refusal(path, sample, rng)
    if result and any(counter.id in ("unusable_ops", "overrunning_ops") for counter in read_trace(path).counters):
        assert result["warnings"]
    elif result:
        times = {d["id"]: (d["kernel_busy_ns"], d["copy_busy_ns"], d["overlap_ns"]) for d in result["devices"]}
        assert {device: busy for device, busy in times.items() if any(busy)} == busy_times(path)


@pytest.mark.parametrize("seed", range(OF_BYTES))
def test_damaged_bytes_give_balanced_books_or_a_refusal(tmp_path, seed):
    rng, sample, path = start(f"bytes {seed}", tmp_path)
    if rng.random() < 0.2:
        mutations.compress(path, rng)
    mutate(path, rng, mutations.OF_BYTES)
    report_or_refusal(path, sample, rng)
    assert list(tmp_path.iterdir()) == [path]


def assert_the_same_or_told(path, whole):
    """A damaged file gives the rows of the whole one, or a warning that the whole one does not get, or a refusal."""
    try:
        found = read_trace(path)
    except TraceOverlapError as error:
        assert str(path) in str(error)
        return
    assert content(found) == content(whole) or set(found.warnings) - set(whole.warnings)


@pytest.mark.parametrize("seed", sorted({*range(OF_BLOCKS), *ZEROS_IN_A_SMALL_TABLE}))
def test_an_export_without_a_block_gives_the_same_rows_or_says_so(tmp_path, seed):
    rng, _, path = start(f"blocks {seed}", tmp_path)
    whole = read_trace(path)
    rng.choice(mutations.OF_BLOCKS)(path, rng)
    assert_the_same_or_told(path, whole)


@pytest.mark.parametrize("seed", range(OF_BYTES))
def test_a_page_of_zeros_is_noticed_in_an_export_too_large_to_check_first(tmp_path, seed, monkeypatch):
    rng, _, path = start(f"page {seed}", tmp_path)
    monkeypatch.setattr(database, "_LARGEST_CHECKED", 0)
    whole, data = read_trace(path), path.read_bytes()
    page = 4096 * rng.randrange(len(data) // 4096)
    path.write_bytes(data[:page] + bytes(4096) + data[page + 4096 :])
    assert_the_same_or_told(path, whole)


def is_sound_json(path):
    """Text that is lost between the same two places of two events leaves no sign."""
    try:
        json.loads(path.read_bytes(), object_pairs_hook=refuse_repeated_keys)
    except ValueError:
        return False
    return True


def refuse_repeated_keys(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")


@pytest.mark.parametrize("seed", sorted({*range(OF_BLOCKS), *LOST_UP_TO_A_NAME, *LOST_FROM_A_CATEGORY}))
def test_a_pytorch_trace_without_a_block_gives_the_same_rows_or_says_so(tmp_path, seed, monkeypatch):
    rng, path = random.Random(f"text {seed}"), tmp_path / "mutated.json"
    monkeypatch.setattr(json_file, "PIECE_BYTES", rng.choice([2_000, 500_000]))
    text = kineto.training(steps=30).text(indent=rng.choice([None, 1])).encode()
    path.write_bytes(text)
    whole, mutation = read_trace(path), rng.choice(mutations.OF_BLOCKS)
    while is_sound_json(path):
        path.write_bytes(text)
        mutation(path, rng)
    assert_the_same_or_told(path, whole)


ODD_FRAMES = (
    "NULL",
    "''",
    "'{'",
    "'[]'",
    "'{\"a\": 1}'",
    '\'{"a": {"Frames": [1]}}\'',
    "substr(jsonText, 1, 60)",
    "x'ff'",
)
ODD_FRAMES += tuple(
    f'replace(jsonText, \'"{key}"\', \'"{key}": {odd}, "x"\')'
    for key in ("Line", "File")
    for odd in ("-1", "1e99", "[]")
)


@pytest.mark.parametrize("seed", range(OF_FRAMES))
def test_damaged_python_frames_change_no_time(tmp_path, seed):
    rng, path = random.Random(f"frames {seed}"), sampled.training().sampled().write(tmp_path / "mutated.sqlite")
    expected = report(path)
    assert expected["lines"]
    for _ in range(3):
        column, odd = rng.choice(
            [("jsonText", ODD_FRAMES)] * 3
            + [(name, mutations.ODD_VALUES) for name in ("start", "globalTid", "domainId")]
        )
        change = f'"{column}" = {rng.choice(odd).replace("{0}", column)}'
        edit(path, f"UPDATE OR IGNORE NVTX_EVENTS SET {change} WHERE eventType = 34 AND {mutations.some_rows(rng)}")
    found = report(path)
    assert [found[key] for key in ("possible_ns", "devices")] == [expected[key] for key in ("possible_ns", "devices")]
    assert sum(row["lost_ns"] for row in found["lines"]) <= found["replay_ns"] - found["possible_ns"]


@pytest.mark.parametrize("seed", sorted({*range(COUNT), *BROKEN_COPY_NAMES}))
def test_a_damaged_pytorch_trace_gives_balanced_books_or_a_refusal(tmp_path, seed):
    rng, trace = random.Random(f"events {seed}"), kineto.training(loading_us=2_000)
    if rng.random() < 0.3:
        sample = traceoverlap.read(traceoverlap.samples.path("video_large-faulty"), nvtx="run")
        trace = kineto.from_trace(sample, sync_events=rng.random() < 0.5)
    for mutation in rng.choices(json_mutations.OF_EVENTS, k=rng.choice([0, 1, 2, 3])):
        print(mutation.__name__)
        mutation(trace, rng)
    path, copy = trace.write(tmp_path / "mutated.json", indent=rng.choice([None, 1])), tmp_path / "copy.json"
    if rng.random() < 0.3:
        mutate(path, rng, mutations.OF_BYTES)
    try:
        check_sane(read_trace(path))
        result = report(path)
    except TraceOverlapError as error:
        assert str(error).endswith(".")
        return
    scrub(path, copy)
    assert [report(copy)[key] for key in ("wall_ns", "possible_ns")] == [
        result[key] for key in ("wall_ns", "possible_ns")
    ]


@pytest.mark.parametrize("seed", range(OF_THE_CACHE))
def test_a_damaged_cache_changes_no_answer(tmp_path, seed, monkeypatch):
    rng, sample, path = start(f"cache {seed}", tmp_path)
    expected = original(sample)[1]
    monkeypatch.setenv("TRACEOVERLAP_CACHE", str(tmp_path))
    monkeypatch.setattr(studies, "WORTH_KEEPING_ROWS", 0)
    assert report(path) == expected
    entries = list(tmp_path.rglob("*.entry"))
    assert entries
    for entry in entries:
        mutate(entry, rng, mutations.OF_BYTES)
    assert [report(path), report(path)] == [expected] * 2
