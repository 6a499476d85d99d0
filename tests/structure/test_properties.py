"""What is concluded about a step depends neither on how many were recorded nor on whether they were marked."""

import pytest
from loops import Program
from made_up import DOWN, PAGEABLE, US, causes

from traceoverlap.structure import sampling


def training(program):
    program.work(300)
    program.send(host=PAGEABLE, rate=8_000), program.model(), program.read_back()


def filtering(program):
    program.send(8_000_000), program.launch("blur", 800), program.send(8_000_000, DOWN)


def healthy(program):
    program.model(layers=6)


def solving(program):
    program.send(host=PAGEABLE, rate=2_000), program.launch("assemble", 400)
    for _ in range(12):
        program.launch("smooth", 60), program.launch("residual", 20)
    program.launch("update", 200), program.sync()


STEPS = training, filtering, healthy, solving


def recorded(folder, step, count, label=None):
    folder.mkdir()
    program = Program(folder)
    program.set_up()
    for _ in range(count):
        began = program.host
        step(program)
        if label:
            program.export.range(label, began * US, program.host * US)
    program.sync()
    return program.analyze().steady


def large_causes(result):
    return {finding.cause for finding in result.findings if finding.lost_ns > 0.03 * result.wall_ns}


@pytest.mark.parametrize("step", STEPS)
def test_recording_more_steps_changes_no_conclusion(tmp_path, step):
    few, some, many = (recorded(tmp_path / str(count), step, count) for count in (3, 10, 100))
    for shorter in (few, some):
        assert shorter.step_ns == pytest.approx(many.step_ns, rel=0.02)
        assert large_causes(shorter) <= set(causes(many))
        assert large_causes(many) <= set(causes(shorter))
        assert (shorter.worth_fixing, shorter.limit) == (many.worth_fixing, many.limit)


@pytest.mark.parametrize("step", STEPS)
def test_marking_the_steps_changes_only_their_name(tmp_path, step):
    plain, marked = recorded(tmp_path / "plain", step, 20), recorded(tmp_path / "marked", step, 20, "frame")
    assert (plain.step_name, marked.step_name) == (None, "frame")
    assert marked.step_ns == pytest.approx(plain.step_ns, rel=0.01)
    assert marked.per_step(marked.possible_ns) == pytest.approx(plain.per_step(plain.possible_ns), rel=0.02)
    assert causes(marked) == causes(plain)


@pytest.mark.parametrize("step", STEPS)
def test_the_steps_that_stand_for_a_run_give_what_all_of_them_do(tmp_path, step, monkeypatch):
    exact = recorded(tmp_path / "exact", step, 400)
    monkeypatch.setattr(sampling, "WHOLE_OPS", 500)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (200, 800))
    sampled = recorded(tmp_path / "sampled", step, 400)
    assert sampled.examined_share < 0.3 < exact.examined_share == 1
    assert (sampled.wall_ns, sampled.devices[0].idle_ns) == (exact.wall_ns, exact.devices[0].idle_ns)
    assert sampled.possible_ns == pytest.approx(exact.possible_ns, rel=0.05)
    assert large_causes(sampled) == large_causes(exact)


def test_steps_that_idle_as_long_but_at_another_place_are_of_another_kind(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "WHOLE_OPS", 500)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (100, 200))
    program = Program(tmp_path)
    for step in range(900):
        program.send(), program.sync(), program.work(500 * (step >= 600))
        program.launch("filter", 500), program.read_back(), program.work(500 * (step < 600))
    sampled, exact = program.analyze(), program.analyze(in_full=True)
    assert sampled.examined_share < 0.5
    assert sampled.whatif("input").predicted_ns == pytest.approx(exact.whatif("input").predicted_ns, rel=0.03)
