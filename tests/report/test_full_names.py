"""A kernel's full name reaches `why`, the table of operations and every export."""

import json

import pytest
from kineto import training
from runs import run

import traceoverlap

FULL = "void at::native::elementwise_kernel<4, at::native::FillFunctor<float>>(int, Offsets<2>)"
SHORT = "elementwise_kernel<FillFunctor>"


@pytest.fixture
def path(tmp_path):
    trace = training()
    for event in trace.events:
        if event["cat"] == "kernel":
            event["name"] = FULL
    return trace.write(tmp_path / "trace.json")


@pytest.mark.parametrize("wanted", [SHORT, "fillfunctor", "Offsets", FULL])
def test_why_finds_a_kernel_by_either_name_and_gives_both(path, capsys, wanted):
    answer = json.loads(run(capsys, "why", path, wanted, "--json")[1])
    assert (answer["what"], answer["full_name"]) == (f"kernel '{SHORT}' in stream 7", FULL)


def test_why_prints_the_full_name_of_a_kernel_only(path, capsys):
    assert FULL in " ".join(run(capsys, "why", path, SHORT)[1].split())
    assert "Full name" not in run(capsys, "why", path, "upload")[1]


def test_the_table_of_operations_has_both_names(path):
    ops = traceoverlap.analyze(path).frames.operations
    assert set(zip(ops["name"], ops["full_name"], strict=True)) == {(SHORT, FULL), ("upload",) * 2, ("download",) * 2}


@pytest.mark.parametrize("name", ["out.csv", "out.json"])
def test_an_export_has_the_full_name(path, capsys, name):
    assert run(capsys, "export", path, "-o", path.with_name(name))[0] == 0
    assert FULL in path.with_name(name).read_text()
