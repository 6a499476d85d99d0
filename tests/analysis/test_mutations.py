"""Whatever happens to a sample, the analysis gives a right answer or one message.

TRACEOVERLAP_MUTATIONS sets how many mutated files are tried. Each number is a seed, so a failure repeats.
"""

import json
import lzma
import os
import random
from collections import defaultdict
from functools import cache

import mutations
import pytest
from exports import CUPTI, check_sane, content
from places import ROOT

import traceoverlap
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.trace import Selection
from traceoverlap.readers.read import read_trace

SAMPLES = sorted((ROOT / "sample_traces").glob("*.sqlite.xz"))
COUNT = int(os.environ.get("TRACEOVERLAP_MUTATIONS", "80"))
HARMLESS, OF_BYTES = COUNT // 5, COUNT // 5
FIGURES = ("window", "wall_ns", "replay_ns", "possible_ns", "unexplained_ns", "limit", "devices", "findings", "notes")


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
    result = json.loads(json.dumps(traceoverlap.analyze(path).to_dict(), allow_nan=False))
    lost = sum(finding["lost_ns"] for finding in result["findings"])
    assert result["possible_ns"] + lost + result["unexplained_ns"] == result["wall_ns"]
    assert result["wall_ns"] == result["window"]["end_ns"] - result["window"]["start_ns"]
    assert result["confidence"] == "low" or abs(result["replay_ns"] - result["wall_ns"]) <= 0.1 * result["wall_ns"]
    return result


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
    assert [found[key] for key in FIGURES] == [expected[key] for key in FIGURES]


@pytest.mark.parametrize("seed", range(COUNT - HARMLESS - OF_BYTES))
def test_damaged_rows_give_exact_overlap_or_a_warning_or_a_refusal(tmp_path, seed):
    rng, sample, path = start(f"rows {seed}", tmp_path)
    mutate(path, rng, mutations.OF_ROWS)
    result = report_or_refusal(path, sample, rng)
    if result and any(counter.id == "unusable_ops" for counter in read_trace(path).counters):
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
