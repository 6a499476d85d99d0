"""The reference traces of real programs, analysed with no option, against what each folder's table expects."""

import csv
import json
import shlex

import pytest
from places import SHARED

import traceoverlap

TABLES = [SHARED / folder / "traces.tsv" for folder in ("field", "wild", "made")]
CASES = {
    f"{table.parent.name}/{row['name']}": row
    for table in TABLES
    if table.exists()
    for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t")
}


def holds(result, rule, value):
    lost = {finding.cause: finding.lost_ns / result.wall_ns for finding in result.own_findings}
    noted, either = {note.id for note in result.notes}, set(value.split("|"))
    if rule in ("gain", "nogain"):
        left = result.whatif(value).predicted_ns / result.replay_ns
        return left < 0.93 if rule == "gain" else left > 0.97
    cause, _, place = value.partition("@")
    return {
        "top": bool(either & set(list(lost)[:1])),
        "has": any(lost.get(one, 0) > 0.01 for one in either),
        "not": all(lost.get(one, 0) <= 0.01 for one in either),
        "note": bool(either & noted),
        "nonote": not either & noted,
        "limit": result.limit in either,
        "quiet": max(lost.values(), default=0) <= 0.1,
        "healthy": max(lost.values(), default=0) <= 0.1 and "unordered-download" not in noted,
        "says": value.replace("_", " ") in json.dumps(result.to_dict()).replace("_", " "),
        "line": any(one.cause == cause and place in repr(one) for one in result.findings),
        "doubt": result.confidence == "low",
    }[rule]


@pytest.mark.parametrize("name", CASES)
def test_the_diagnosis_is_the_expected_one(name, shared_trace):
    case = CASES[name]
    flags = shlex.split(case.get("flags") or "")
    whole = traceoverlap.analyze(shared_trace(name), nvtx=flags[1] if flags else None)
    result = whole.steady or whole
    assert [rule for rule in case["expect"].split() if not holds(result, *rule.partition("=")[::2])] == []
    assert sum(row.idle_ns for row in result.idle) == sum(device.idle_ns for device in result.devices)
    if case.get("from_ns"):
        start, end = int(case["from_ns"]), int(case["to_ns"])
        assert min(end, result.window.end_ns) - max(start, result.window.start_ns) > (end - start) / 2


@pytest.mark.skipif(not CASES, reason="needs the reference traces")
def test_steps_whose_kernels_ran_elsewhere_are_not_the_steady_part():
    result = traceoverlap.analyze(SHARED / "public" / "rtx3060_vecadd_streams_wsl_rx.sqlite.xz")
    assert (result.steady or result).own_findings[0].cause == "platform"


@pytest.mark.skipif(not CASES, reason="needs the reference traces")
def test_allocations_and_launches_in_the_set_up_raise_no_alarm():
    report = " ".join(str(traceoverlap.analyze(SHARED / "field" / "embed_overlapped.sqlite.xz")).split())
    assert "of the whole run's" not in report
