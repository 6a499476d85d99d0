"""The default report says each thing once, agrees with itself, and leaves to --verbose what nobody needs to act."""

import re

from loops import Program
from made_up import DOWN

import traceoverlap
from traceoverlap.cli import main


def test_the_demo_keeps_the_code_of_later_steps_for_verbose(capsys):
    reports = []
    for words in ([], ["--verbose"]):
        assert main(["analyze", str(traceoverlap.samples.path("train")), *words]) == 0
        reports.append(capsys.readouterr().out)
    short, full = reports
    assert len(short.splitlines()) <= 64
    assert "pin_memory=True, **options" in short and "losses.append" in short
    assert "streams would gain" not in full  # training steps cannot run side by side
    assert "record_stream" in full and "record_stream" not in short
    assert "--verbose has the code" in short and "--verbose has the code" not in full


def training(tmp_path, waits_us):
    """20 ms of kernels a step. With `waits_us`, the host waits for them, and then takes that long to go on."""
    tmp_path.mkdir()
    program = Program(tmp_path)
    for _ in range(12):
        for name in ("forward", "backward"):
            program.launch(name, 10_000)
        if waits_us:
            program.sync(), program.work(waits_us)
    program.sync()
    return program.analyze()


def test_a_fix_that_gains_a_few_percent_is_named_in_the_verdict_and_in_a_comparison(tmp_path):
    before, after = training(tmp_path / "before", 8_000), training(tmp_path / "after", 1_700)
    assert re.search(r"^Nothing worth fixing.* gain 7%, above all no-sync\.", after.verdict)
    assert "no-sync would gain 7%" in traceoverlap.compare(before, after).next_step
    assert "above all" not in training(tmp_path / "slight", 600).verdict


def test_copies_in_both_directions_are_something_to_overlap(tmp_path):
    program = Program(tmp_path)
    for _ in range(20):
        program.send(), program.send(kind=DOWN)
    program.sync()
    result = program.analyze(start=0)
    assert [step.fix for step in result.plan] == ["streams"]
    assert "nothing to overlap" not in str(result)


def test_ideas_are_shown_with_the_plan_that_their_times_include(shared_trace):
    result = traceoverlap.analyze(shared_trace("examples/jacobi"))
    assert re.findall(r"^(\d)\. {4}", str(result), re.MULTILINE) == ["1", "2"]


def test_a_recipe_is_told_once_and_only_if_it_gains(shared_trace):
    words = " ".join(str(traceoverlap.analyze(shared_trace("field/trainer_default"))).split())
    assert words.count("The host waits for the GPU inside the step") == 1
    assert "fused-optimizer" not in str(traceoverlap.analyze(shared_trace("apps/finetune")))


def test_a_loss_within_the_steps_is_not_told_again_as_one_outside(shared_trace):
    assert "outside the steady part" not in str(traceoverlap.analyze(shared_trace("traps/layers_upload")))
