"""The diagnoses and predictions for the reference traces, where those lie beside the checkout."""

import csv
import statistics

import pytest
from places import SHARED

import traceoverlap


def listed(folder, name):
    if not (path := SHARED / folder / name).exists():
        return []
    with path.open(newline="") as file:
        return [(folder, row) for row in csv.DictReader(file, delimiter="\t") if row.get("expect") != "refuse"]


def window(folder):
    return {"nvtx": "run" if folder == "lab" else None}


@pytest.mark.parametrize(
    ("folder", "case"),
    [*listed("lab", "traces.tsv"), *listed("public", "traces.tsv")],
    ids=lambda value: value if isinstance(value, str) else value["name"],
)
def test_the_diagnosis_is_the_expected_one(shared_trace, folder, case):
    result = traceoverlap.analyze(shared_trace(f"{folder}/{case['name']}"), **window(folder))
    lost = {finding.cause: finding.lost_ns / result.wall_ns for finding in result.own_findings}
    found, notes = {cause for cause, share in lost.items() if share > 0.01}, {note.id for note in result.notes}
    assert abs(result.unexplained_ns) <= 0.1 * result.wall_ns
    assert result.wall_ns == result.possible_ns + sum(one.lost_ns for one in result.findings) + result.unexplained_ns
    for rule, _, values in (expectation.partition("=") for expectation in case["expect"].split()):
        wanted = set(values.split("|"))
        holds = {
            "top": next(iter(lost), None) in wanted,
            "has": wanted & found,
            "not": not wanted & found,
            "note": wanted & notes,
            "nonote": not wanted & notes,
            "limit": result.limit in wanted,
            "healthy": not result.worth_fixing and "unordered-download" not in notes,
        }
        assert holds[rule], f"{rule}={values}, but found {lost} and {notes}, limited by {result.limit}"


def test_predictions_come_true(shared_trace):
    shared_trace("lab/clean")
    errors = {"tight": [], "loose": []}
    for folder, pair in [*listed("lab", "pairs.tsv"), *listed("public", "pairs.tsv")]:
        predicted = traceoverlap.whatif(shared_trace(f"{folder}/{pair['before']}"), pair["fix"], **window(folder))
        after = traceoverlap.read(shared_trace(f"{folder}/{pair['after']}"), **window(folder))
        errors[pair["class"]].append(abs(predicted.predicted_ns / (after.end_ns - after.start_ns) - 1))
    tight = sorted(errors["tight"])
    assert statistics.median(tight) <= 0.02
    assert tight[len(tight) * 9 // 10] <= 0.05
    assert tight[-1] <= 0.10
    assert max(errors["loose"]) <= 0.35
