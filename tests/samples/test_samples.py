"""The shipped recordings: each planted fault is diagnosed, and each fix's prediction comes true."""

import lzma
import re
from functools import cache
from pathlib import Path

import pytest

import traceoverlap
from traceoverlap import samples
from traceoverlap.cli import main
from traceoverlap.workloads.catalogue import WORKLOADS

EVERY_NAME = [*samples.PROGRAMS, *samples.names()]
VARIANTS = [pytest.param(w, v, id=f"{w.name}-{v.name}") for w in WORKLOADS for v in w.variants]
PLANTED = [case for case in VARIANTS if case.values[1].cause or case.values[1].note]
CHANGES = [pytest.param(w, c, id=f"{w.name}-{c.before}-{c.fix}") for w in WORKLOADS for c in w.changes]


@cache
def analysis(workload, variant):
    return traceoverlap.analyze(samples.path(f"{workload}-{variant}"), nvtx="run")


@pytest.mark.parametrize(("workload", "variant"), PLANTED)
def test_a_faulty_sample_gets_the_intended_diagnosis(workload, variant):
    result = analysis(workload.name, variant.name)
    if variant.cause:
        assert result.findings[0].cause == variant.cause
        assert result.findings[0].lost_ns > 0.1 * result.wall_ns
    if variant.note:
        assert variant.note in {note.id for note in result.notes}


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda workload: workload.name)
def test_the_fixed_sample_does_not(workload):
    faulty, result = workload.variant("faulty"), analysis(workload.name, "fixed")
    assert faulty.cause not in {finding.cause for finding in result.findings if finding.lost_ns > 0.05 * result.wall_ns}
    assert faulty.note not in {note.id for note in result.notes}


@pytest.mark.parametrize(("workload", "change"), CHANGES)
def test_the_prediction_matches_the_fixed_recording(workload, change):
    predicted = analysis(workload.name, change.before).whatif(change.fix).predicted_ns
    assert predicted == pytest.approx(analysis(workload.name, change.after).wall_ns, rel=change.tolerance)


@pytest.mark.parametrize(("workload", "variant"), VARIANTS)
def test_each_sample_is_the_catalogues_program_and_only_the_race_computed_wrongly(workload, variant):
    sample = samples.describe(f"{workload.name}-{variant.name}")
    assert sample.command[3:] == (workload.name, variant.name, *(f"{k}={v}" for k, v in workload.sizes.items()))
    assert sample.environment == variant.environment
    assert ("wrong" in sample.output) == variant.races
    assert "def main(" in samples.source(sample.name)


def test_the_folder_holds_the_samples_their_index_and_their_programs_only():
    files = {file.name for file in samples.path("pageable").parent.iterdir()}
    assert files == {"index.json", "programs", *(f"{name}.sqlite.xz" for name in EVERY_NAME)}


def test_no_sample_holds_a_path_a_host_name_or_an_environment():
    private = re.compile(rb"/(home|root|usr|opt|tmp|work)/|PATH=|Hostname|USER_NAME|GPU-[0-9a-f]{8}-")
    index = samples.path("pageable").with_name("index.json")
    assert not private.search(index.read_bytes())
    assert [name for name in EVERY_NAME if private.search(lzma.decompress(samples.path(name).read_bytes()))] == []


def test_the_demo_diagnoses_pageable_memory_and_points_to_the_fixed_run(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert "pageable-memory" in printed and "traceoverlap demo pageable-fixed" in printed


@pytest.mark.parametrize(("name", "cause"), [("pageable", "pageable-memory"), ("head_of_line", "copy-queue-blocked")])
def test_the_whatif_that_a_demo_suggests_is_about_the_same_window(capsys, name, cause):
    assert main(["demo", name]) == 0
    printed = capsys.readouterr().out
    assert cause in printed
    options = re.search(r'traceoverlap whatif "[^"]+" (.*)', printed)[1].split()
    assert main(["whatif", str(samples.path(name)), *options]) == 0
    verdict, prediction = printed.split("\n\n")[1], capsys.readouterr().out
    recorded, possible = re.findall(r"[\d.]+ ms", verdict)[:2]
    assert recorded in prediction and possible in prediction


def test_the_pytorch_demo_shows_its_own_lines_whatever_the_current_folder_holds(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("train_before.py").write_text("def main():\n" + "    something_else()\n" * 50)
    assert main(["demo", "train"]) == 0
    printed, program = capsys.readouterr().out, [line.strip() for line in samples.source("train").splitlines()]
    for text in ('images = images.to("cuda")', "total += loss.item()"):
        assert f"train_before.py:{program.index(text) + 1}  {text}" in printed
    assert Path.cwd() == tmp_path


def test_the_advice_pasted_into_the_pytorch_sample_gave_the_predicted_step_and_the_same_loss():
    before, after = samples.path("train"), samples.path("train-fixed")
    predicted = traceoverlap.whatif(before, "pin,no-sync,copy-stream").steady
    measured = traceoverlap.analyze(after).steady
    assert predicted.predicted_ns == pytest.approx(measured.wall_ns, rel=0.05)
    assert len({samples.describe(name).output.partition(" in ")[0] for name in samples.PROGRAMS}) == 1


def test_the_demo_writes_a_page_and_replaces_one_only_with_force(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = Path("page.html")
    page.write_text("precious")
    assert main(["demo", "--html", "page.html"]) == 2
    assert "--force" in capsys.readouterr().err and page.read_text() == "precious"
    assert main(["demo", "--html", "page.html", "--force"]) == 0
    assert "pageable-memory" in page.read_text(encoding="utf-8")


def test_the_demo_lists_the_samples_and_gives_their_paths_and_code(capsys):
    def printed(*words):
        assert main(["demo", *words]) == 0
        return capsys.readouterr().out

    assert [line.split()[0] for line in printed("--list").splitlines()] == EVERY_NAME
    assert Path(printed("one_stream", "--path").strip()).name == "one_stream-faulty.sqlite.xz"
    assert "def through_the_ring" in printed("video_small-fixed", "--source")


@pytest.mark.parametrize(("name", "choice"), [("nothing", "one_stream"), ("../x", "pageable"), ("pageable-x", "fixed")])
def test_an_unknown_sample_gets_the_choices(capsys, name, choice):
    assert main(["demo", name]) == 2
    assert re.search(f"Choose from: .*{choice}", capsys.readouterr().err)
