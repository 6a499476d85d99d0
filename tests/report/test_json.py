"""The published JSON Schema, and the promise that stored results stay readable."""

import json
import re

import pytest
from json_schema import broken_promises, generate, published, shape
from jsonschema import Draft202012Validator
from places import ROOT
from runs import MS, chunked, run_json

from traceoverlap.report.export.table import EXPORTED

# Written by release 0.1.0. Never edit or regenerate it: a new schema version gets a fixture of its own.
STORED = ROOT / "tests" / "fixtures" / "result-v1.json"
PAGE = ROOT / "docs" / "tables.md"


def errors(document, name, *, closed=False):
    """With `closed`, a field that the schema does not list is an error too."""
    schema = published()
    for definition in schema["$defs"].values():
        definition["additionalProperties"] = not closed
    validator = Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": schema["$defs"]})
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(document)]


def test_the_schema_is_valid_and_in_step_with_the_code():
    schema = published()
    Draft202012Validator.check_schema(schema)
    assert shape(generate(schema["$defs"])) == shape(schema), "run: python tests/support/json_schema.py"


def test_a_new_field_stays_optional_and_a_lost_one_is_noticed():
    earlier = published()["$defs"]
    del earlier["Window"]["properties"]["nvtx"]
    earlier["Window"]["required"].remove("nvtx")
    earlier["Window"]["properties"] |= {"gone": {"type": "string"}, "end_ns": {"type": "string"}}
    later = generate(earlier)["$defs"]
    assert "nvtx" in later["Window"]["properties"].keys() - later["Window"]["required"]
    assert broken_promises(earlier, later) == ["Window.end_ns", "Window.gone"]


@pytest.mark.parametrize("name", ["lab/torch_naive", "lab/absorb", "lab/race", "public/v100x4_jacobi_nccl_rx"])
def test_real_programs_fit(name, shared_trace, capsys):
    assert errors(run_json(capsys, "analyze", shared_trace(name)), "Result", closed=True) == []


@pytest.mark.parametrize(
    ("name", "words", "status"),
    [
        ("Result", "analyze BEFORE", 0),
        ("Result", "analyze KERNELS", 0),
        ("Prediction", "whatif BEFORE --fix streams,pin", 0),
        ("Sweep", "whatif BEFORE --sweep chunk", 0),
        ("Explanation", "why BEFORE last", 0),
        ("CriticalPath", "why BEFORE --critical-path", 0),
        ("Comparison", "compare BEFORE AFTER", 0),
        ("Comparison", "compare KERNELS KERNELS", 0),
        ("Gate", "check BEFORE --max-lost 5% --min-overlap 5% --forbid host-sync", 1),
        ("Ranks", "analyze BEFORE AFTER KERNELS missing.sqlite", 2),
    ],
)
def test_every_output_fits(name, words, status, tmp_path, capsys):
    runs = {"BEFORE": chunked(), "AFTER": chunked(streams=4), "KERNELS": chunked(copy_ns=0, stall_ns=9 * MS)}
    files = {word: export.write(tmp_path / f"{word}.sqlite") for word, export in runs.items()}
    document = run_json(capsys, *(files.get(word, word) for word in words.split()), "--nvtx", "run", status=status)
    assert errors(document, name, closed=True) == []
    assert Draft202012Validator(published()).is_valid(document)


def test_the_schema_allows_added_fields_but_no_missing_or_mistyped_ones():
    validator, stored = Draft202012Validator(published()), json.loads(STORED.read_bytes())
    assert validator.is_valid(stored | {"later": 1, "window": stored["window"] | {"later": 1}})
    assert not validator.is_valid(stored | {"wall_ns": 1.5})
    assert not validator.is_valid({key: value for key, value in stored.items() if key != "findings"})


def test_the_stored_result_is_still_valid_and_none_of_its_fields_is_gone():
    assert errors(json.loads(STORED.read_bytes()), "Result", closed=True) == []


def test_the_stored_result_is_still_a_baseline(tmp_path, capsys):
    """It is the analysis of a real one-stream pipeline, which took 27 ms on an H200."""
    for chunks, status in ((8, 0), (16, 1)):
        trace = chunked(chunks=chunks, gpu="NVIDIA H200").write(tmp_path / "t.sqlite")
        gate = run_json(capsys, "check", trace, "--baseline", STORED, status=status)
        assert gate["window"]["nvtx"] == "run"
        assert "and the baseline 27." in gate["checks"][0]["reason"]
    assert "single-stream grew most" in gate["checks"][1]["reason"]


def test_the_page_lists_the_exported_columns():
    listed = re.findall(r"^\| `(\w+)` \|", PAGE.read_text(encoding="utf-8").partition("## Exported tables")[2], re.M)
    assert listed == EXPORTED.names
