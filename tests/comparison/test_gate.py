"""What a gate may pass on, the lines that a team accepts, and baselines as people store them."""

import json

import pytest
from exports import NONE
from loops import Program
from made_up import DOWN, PAGEABLE, US, Run
from networks import checkpoints, network
from runs import MS, chunked, refusal, run, run_json
from sampled import training

import traceoverlap
from traceoverlap import TraceOverlapError
from traceoverlap.comparison.allowed import read_allowed
from traceoverlap.measure import searching
from traceoverlap.readers import limits
from traceoverlap.result.types import SourceLine
from traceoverlap.structure import sampling


def reasons(gate):
    return " ".join(check.reason for check in gate.checks)


def uploading(tmp_path, set_up_us, size=4_000_000):
    program = Program(tmp_path)
    program.send(), program.sync(), program.work(set_up_us)
    for _ in range(10):
        program.send(size, host=PAGEABLE, rate=2_000), program.model(), program.read_back()
    return program.export.write(program.path)


def test_a_long_set_up_does_not_dilute_a_loss_until_it_passes(tmp_path):
    analysis = traceoverlap.analyze(uploading(tmp_path, 5_000_000))
    assert not analysis.findings
    for limit in ({"max_lost": "10%"}, {"forbid": "pageable-memory"}, {}):
        gate = traceoverlap.check(analysis, **limit)
        assert not gate
        assert "of the steady part" in reasons(gate)


def test_a_failure_that_is_only_the_set_ups_says_so(tmp_path):
    trace = network(tmp_path / "t.sqlite")
    assert "Add --steady" in reasons(traceoverlap.check(trace, max_idle=0.2))
    assert traceoverlap.check(trace, max_idle=0.2, steady=True)


def test_without_a_limit_the_lost_time_and_races_are_checked(tmp_path, capsys):
    gate = run_json(capsys, "check", chunked().write(tmp_path / "t.sqlite"), status=1)
    assert [(one["limit"], one["status"]) for one in gate["checks"]] == [("max-lost", "failed"), ("forbid", "passed")]


def test_a_cause_that_costs_little_passes_but_is_not_called_absent(tmp_path):
    program = Program(tmp_path)
    for _ in range(8):
        program.send(host=PAGEABLE, rate=2_000), program.launch("work", 500_000)
    gate = traceoverlap.check(program.export.write(program.path), forbid=["pageable-memory", "allocation"])
    assert gate
    assert "pageable-memory costs only" in gate.checks[0].reason
    assert "in 8 calls" in gate.checks[0].reason
    assert gate.checks[1].reason == "allocation is absent."


def launching(tmp_path, kernel_us, pause_us=20):
    """The host takes 10 us in each launch and a pause before it, of which tracing has caused a part."""
    made, at, free = Run(tmp_path), 100, 100
    for number in range(240):
        start = max(at + 11, free)
        made.kernel(at, start, free := start + kernel_us, 14, at + 10, name=f"elementwise_kernel_{number % 20}")
        at += 10 + pause_us
    return made.analyze()


def test_what_the_profiler_added_fails_no_limit(tmp_path):
    unhindered, traced = launching(tmp_path, 22, pause_us=12), launching(tmp_path, 22)
    assert traced.profiler_ns > 0.2 * traced.wall_ns
    assert traceoverlap.check(traced, max_lost="1%", max_idle="10%", forbid="other,launch-overhead")
    against = traceoverlap.check(traced, baseline=unhindered)
    assert [check.status for check in against.checks] == ["failed", "passed"]  # the recorded time, and the losses
    assert "may be the profiler's" in against.warnings[0]
    assert any("These are traced times" in one for one in traceoverlap.compare(traced, unhindered).warnings)


def long_run(tmp_path, racy_step, named=True):
    """Each step forks a kernel and downloads. One of them does not join, which the operations alone do not show."""
    program = Program(tmp_path)
    for step in range(400):
        at, event = 1_000 + 1_000 * step, 2 * step + 1
        program.kernel(at, at + 7, at + 107, 14)
        program.export.record((at + 10) * US, event=event, stream=14)
        program.wait("cudaStreamWaitEvent", at + 12, at + 13, stream=15, event=event if named else NONE)
        program.kernel(at + 14, at + 110, at + 610, 15, name="side")
        if step != racy_step:
            program.export.record((at + 20) * US, event=event + 1, stream=15)
            program.wait("cudaStreamWaitEvent", at + 22, at + 23, stream=14, event=event + 1 if named else NONE)
        program.copy(DOWN, at + 24, at + 615, at + 900, 14)
        program.wait("cudaStreamSynchronize", at + 30, at + 905, stream=14)
    return program.export.write(program.path)


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "OUTLINED_ROWS", 1_000)
    monkeypatch.setattr(sampling, "WHOLE_OPS", 200)
    monkeypatch.setattr(sampling, "BLOCK_OPS", (30, 60))
    monkeypatch.setattr(searching, "PIECE_OPS", 301)  # the first cut lies between step 100's fork and its download
    monkeypatch.setattr(searching, "MARGIN_OPS", 20)


@pytest.mark.parametrize("racy_step", [98, 100, 399])
def test_one_race_in_a_long_run_is_found_outside_the_stretches_and_counted_once(tmp_path, low_limits, racy_step):
    analysis = traceoverlap.analyze(long_run(tmp_path, racy_step))
    assert analysis.examined_share < 0.2
    gate = traceoverlap.check(analysis, forbid="unordered-download")
    assert not gate
    assert "downloads are like this" not in reasons(gate)


def test_only_what_was_sought_in_every_row_is_called_absent(tmp_path, low_limits):
    gate = traceoverlap.check(long_run(tmp_path, None), forbid="unordered-download,round-trip")
    assert gate.checks[0].reason == "unordered-download is absent."
    assert "that stands for the rest" in gate.checks[1].reason


def test_a_trace_that_does_not_name_its_events_cannot_rule_out_a_race(tmp_path):
    gate = traceoverlap.check(long_run(tmp_path, 5, named=False), forbid="unordered-download", max_lost=1)
    assert gate.checks[1].status == "skipped"
    assert repr(gate).endswith("Passed 1 check; 1 could not be made.")


@pytest.mark.parametrize(("uploads", "said"), [(range(700, 701), "in 1 call"), (range(700, 760), "FAILED")])
def test_a_cause_is_sought_in_every_row_of_a_long_run(tmp_path, low_limits, uploads, said):
    program = Program(tmp_path)
    for step in range(1_000):
        program.send(400_000, **({"host": PAGEABLE, "rate": 500} if step in uploads else {}))
        program.launch("work", 1_000), program.sync()
    analysis = traceoverlap.analyze(program.export.write(program.path))
    assert analysis.examined_share < 0.5
    assert said in repr(traceoverlap.check(analysis, forbid="pageable-memory"))


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Its pageable uploads are at lines 3 and 4, and it logs at line 8."""
    return training().with_backtraces().write(tmp_path_factory.mktemp("lines") / "t.sqlite")


def test_accepted_lines_fail_no_check_and_the_others_still_do(script, capsys):
    analysis = traceoverlap.analyze(script)
    assert "at train.py:3:" in reasons(traceoverlap.check(analysis, forbid="pageable-memory"))
    gate = traceoverlap.check(analysis, forbid="pageable-memory", allow="train.py:3")
    assert not gate
    assert "at train.py:4:" in reasons(gate)
    assert not traceoverlap.check(analysis, max_lost="2%")
    assert traceoverlap.check(analysis, forbid="pageable-memory", max_lost="2%", allow=["train.py:3-7"])
    words = "check", script, "--forbid", "pageable-memory", "--allow", "train.py:3, job/train.py:4", "--allow", "x.py:1"
    status, out, _ = run(capsys, *words)
    assert status == 0
    assert "pageable-memory is accepted at the allowed lines" in out
    assert [line for line in out.splitlines() if line.startswith("warning")] == [
        "warning --allow x.py:1 names no line that the trace shows. Has it moved?"
    ]


def test_idle_time_at_an_accepted_line_does_not_count(tmp_path):
    analysis = traceoverlap.analyze(training().sampled().write(tmp_path / "t.sqlite"))
    assert not traceoverlap.check(analysis, max_idle="40%")
    assert traceoverlap.check(analysis, max_idle="40%", allow="train.py:8")


def test_an_accepted_line_has_no_effect_on_a_trace_without_lines(tmp_path):
    gate = traceoverlap.check(chunked().write(tmp_path / "t.sqlite"), max_lost=0.1, allow="train.py:3")
    assert not gate
    assert "names no source lines" in gate.warnings[0]


@pytest.mark.parametrize(
    ("text", "held"),
    [
        *(
            (text, True)
            for text in ("train.py:39", " ./a/train.py : 39", r"C:\job\a\train.py:39", "train.py:30\u201340")
        ),
        *((text, True) for text in ("train.py", "train.py, line 39", "x.py:1,train.py:39,", "train.py:\u00a039")),
        *((text, False) for text in ("train.py:3", "train.py:390", "b/train.py:39", "retrain.py:39", "x.py,y.py")),
    ],
)
def test_a_place_as_people_type_it(text, held):
    assert (SourceLine("a/train.py:39", "a/train.py", 39) in read_allowed([text])) == held


@pytest.mark.parametrize("text", ["", "39", ":39", "train.py:0", "train.py:9-3", "train.py:3,4"])
def test_what_is_no_place_is_refused(text):
    with pytest.raises(TraceOverlapError, match="no place in a program"):
        read_allowed([text])


@pytest.mark.parametrize("mistake", [{"max_lost": 10}, {"max_idle": "10"}, {"forbid": 3}, {"allow": [39]}])
def test_a_wrong_argument_is_refused_before_the_trace_is_read(mistake):
    with pytest.raises(TraceOverlapError, match=r"a share|a text"):
        traceoverlap.check("missing.sqlite", **mistake)


@pytest.fixture
def stored(tmp_path):
    def store(trace, edit=lambda document: None, **options):
        edit(document := traceoverlap.analyze(trace, **options).to_dict())
        (path := tmp_path / "baseline.json").write_text(json.dumps(document), encoding="utf-8")
        return path

    return store


def test_a_gpus_name_that_an_editor_has_changed_still_holds_the_time(tmp_path, stored):
    baseline = stored(chunked(gpu="NVIDIA A100-SXM4").write(tmp_path / "a.sqlite"))
    slower = traceoverlap.analyze(chunked(gpu="NVIDIA A100-SXM4", kernel_ns=2 * MS).write(tmp_path / "b.sqlite"))
    original = baseline.read_text()
    names = "NVIDIA\u00a0A100-SXM4", "NVIDIA\u00c2\u00a0A100\u2013SXM4", " nvidia  a100-sxm4\u200b", "A100-SXM4"
    for name, status in [*((name, "failed") for name in names), ("NVIDIA A10", "skipped")]:
        baseline.write_text(original.replace("NVIDIA A100-SXM4", name), encoding="utf-8")
        assert traceoverlap.check(slower, baseline=baseline).checks[0].status == status


def test_a_baseline_of_two_gpus_holds_a_run_that_uses_one_of_them(tmp_path, stored):
    baseline = stored(chunked().write(tmp_path / "a.sqlite"), lambda one: one["devices"].append(one["devices"][0]))
    slower = chunked(kernel_ns=2 * MS).write(tmp_path / "b.sqlite")
    assert traceoverlap.check(slower, baseline=baseline).checks[0].status == "failed"


def test_whole_numbers_that_a_tool_has_rewritten_are_read(tmp_path, stored):
    baseline = stored(trace := chunked().write(tmp_path / "t.sqlite"))
    baseline.write_text(json.dumps(json.loads(baseline.read_text(), parse_int=float)))
    assert traceoverlap.check(trace, baseline=baseline, tolerance=0)


def test_a_shorter_set_up_does_not_hide_slower_steps(tmp_path, stored):
    baseline = stored(network(tmp_path / "a.sqlite"))
    gate = traceoverlap.check(network(tmp_path / "b.sqlite", kernel_us=130, set_up_us=80_000), baseline=baseline)
    assert [check.status for check in gate.checks[:2]] == ["passed", "failed"]
    assert gate.checks[1].reason.startswith("A step takes 2.5")


def test_a_longer_run_fails_a_whole_baseline_and_passes_by_the_step(tmp_path, stored):
    baseline, longer = stored(network(tmp_path / "a.sqlite")), network(tmp_path / "b.sqlite", steps=36)
    assert "for 300% as much work. To hold only the time of a step" in reasons(
        traceoverlap.check(longer, baseline=baseline)
    )
    assert traceoverlap.check(longer, baseline=baseline, steady=True)


def test_a_run_that_did_less_of_unlike_work_is_refused(tmp_path, stored, capsys):
    baseline = stored(network(tmp_path / "a.sqlite"), steady=True)
    smaller = network(tmp_path / "b.sqlite", steps=20, batch=0.25)
    assert "no steps of the two match" in refusal(capsys, "check", smaller, "--baseline", baseline)


def test_a_stored_baseline_that_ended_before_its_first_checkpoint_is_held_as_far_as_it_goes(tmp_path, stored):
    baseline = stored(network(tmp_path / "a.sqlite", steps=9, between=checkpoints(10)), steady=True)
    gate = traceoverlap.check(network(tmp_path / "b.sqlite", steps=45, between=checkpoints(10)), baseline=baseline)
    assert gate.checks[0].status == "passed"
    assert "steps of this run; the other has no more" in gate.checks[0].reason


def as_the_first_release(steps_in_each=1):
    def edit(document):
        del document["work"], document["loops"]
        document["step_ns"] //= steps_in_each
        document["step_count"] *= steps_in_each
        document["findings"] = []

    return edit


def test_a_baseline_of_the_first_release_is_held_by_the_step(tmp_path, stored):
    baseline = stored(network(tmp_path / "a.sqlite"), as_the_first_release(), steady=True)
    gate = traceoverlap.check(network(tmp_path / "b.sqlite", steps=20), baseline=baseline)
    assert gate
    assert "this release only explains more" in reasons(gate)
    assert not traceoverlap.check(network(tmp_path / "c.sqlite", steps=6, kernel_us=130), baseline=baseline)


def test_one_that_took_more_steps_for_warm_up_is_held_against_the_last_steps(tmp_path, stored):
    baseline = stored(network(tmp_path / "a.sqlite", steps=20), as_the_first_release(), steady=True)
    slow_at_first = network(tmp_path / "b.sqlite", steps=30, between=lambda run, step: run.work(1_000 * (step < 9)))
    gate = traceoverlap.check(slow_at_first, baseline=baseline)
    assert gate.checks[0].status == "passed"
    assert "over the last 20 steps" in gate.checks[0].reason
    with pytest.raises(TraceOverlapError, match="chose its steps in another way"):
        traceoverlap.check(network(tmp_path / "c.sqlite", steps=30, between=checkpoints(9)), baseline=baseline)


@pytest.mark.parametrize(("steps_in_each", "change"), [(4, {}), (1, {"between": checkpoints(4)})])
def test_one_that_counted_layers_or_may_have_left_out_pauses_is_refused(tmp_path, stored, steps_in_each, change):
    baseline = stored(network(tmp_path / "a.sqlite"), as_the_first_release(steps_in_each), steady=True)
    with pytest.raises(TraceOverlapError, match=r"chose its steps in another way.*Make one with"):
        traceoverlap.check(network(tmp_path / "b.sqlite", steps=24, **change), baseline=baseline)
