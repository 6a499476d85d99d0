import json

import pytest
from loops import Program
from made_up import DOWN, PAGEABLE
from runs import MS, START, chunked, refusal, run, run_json


@pytest.fixture
def serial(tmp_path):
    return chunked().write(tmp_path / "serial.sqlite")


@pytest.fixture
def overlapped(tmp_path):
    return chunked(streams=4, chunks=40).write(tmp_path / "overlapped.sqlite")


@pytest.fixture
def store(tmp_path, capsys):
    def stored(export, *options):
        path = tmp_path / "baseline.json"
        path.write_text(run(capsys, "analyze", export.write(tmp_path / "baseline.sqlite"), "--json", *options)[1])
        return path

    return stored


def checks(capsys, *words, status):
    return [(one["status"], one["reason"]) for one in run_json(capsys, "check", *words, status=status)["checks"]]


@pytest.mark.parametrize(
    ("limit", "reason"),
    [
        (("--max-lost", "10%"), "The largest cause is single-stream"),
        (("--min-overlap", "80%"), "Overlap on GPU 0 is 0.0%; the limit is 80%"),
        (("--forbid", "single-stream"), "single-stream loses"),
        (("--forbid", "pageable-memory,single-stream"), "Failed 1 of 2 checks"),
    ],
)
def test_each_limit_fails_with_its_reason_and_passes_once_fixed(serial, overlapped, capsys, limit, reason):
    status, out, _ = run(capsys, "check", serial, *limit)
    assert status == 1
    assert reason in out
    assert run(capsys, "check", overlapped, *limit)[0] == 0


def test_a_limit_that_is_met_exactly_holds(serial, overlapped, capsys):
    assert run(capsys, "check", overlapped, "--min-overlap", "100%")[0] == 0
    assert run(capsys, "check", serial, "--min-overlap", "0", "--max-lost", "100%")[0] == 0


def test_a_family_can_be_forbidden(serial, capsys):
    assert "single-stream loses" in checks(capsys, serial, "--forbid", "serialized", status=1)[0][1]


def test_a_note_can_be_forbidden(shared_trace, capsys):
    for trace, status in ((shared_trace("lab/race"), 1), (shared_trace("lab/race_joined"), 0)):
        assert run(capsys, "check", trace, "--nvtx", "run", "--forbid", "unordered-download")[0] == status


def test_unexplained_time_counts_as_lost_when_confidence_is_low(tmp_path, capsys):
    stalled = chunked(copy_ns=0, stall_ns=8 * MS).write(tmp_path / "stalled.sqlite")
    status, out, _ = run(capsys, "check", stalled, "--max-lost", "10%")
    assert status == 1
    assert "0.0% of the run is lost (0 ns) and 50.0% is unexplained" in out
    status, out, _ = run(capsys, "check", stalled, "--forbid", "host-sync")
    assert status == 0
    assert "A cause may have gone unseen" in out


@pytest.mark.parametrize("copy_ns", [0, 1000])
def test_too_little_to_overlap_is_skipped_and_said(tmp_path, capsys, copy_ns):
    trace = chunked(copy_ns=copy_ns, size=4).write(tmp_path / "kernels.sqlite")
    status, out, _ = run(capsys, "check", trace, "--min-overlap", "80%")
    assert status == 0
    assert "too little to overlap" in out
    assert "No limit applies" in out


def test_every_gpu_must_overlap(tmp_path, capsys):
    export = chunked(streams=4)
    export.gpu(1, "Test GPU")
    export.copy(START + MS, START + 2 * MS, device=1, stream=30, contextId=2)
    export.kernel(START + 2 * MS, START + 3 * MS, device=1, stream=30, contextId=2)
    trace = export.write(tmp_path / "two.sqlite")
    assert [status for status, _ in checks(capsys, trace, "--min-overlap", "80%", status=1)] == ["passed", "failed"]
    assert run(capsys, "check", trace, "--min-overlap", "80%", "--device", "0")[0] == 0


def test_a_baseline_catches_a_regression_and_allows_an_improvement(store, serial, tmp_path, capsys):
    time, loss = checks(capsys, serial, "--baseline", store(chunked(streams=4)), status=1)
    assert time == ("failed", "The run takes 24.0 ms and the baseline 10.0 ms (+140.0%); the tolerance is 5%.")
    assert "single-stream is new" in loss[1]
    fixed = chunked(streams=4).write(tmp_path / "fixed.sqlite")
    assert run(capsys, "check", fixed, "--baseline", store(chunked()))[0] == 0


def test_the_tolerance_decides(store, tmp_path, capsys):
    slower, baseline = chunked(copy_ns=0, kernel_ns=1_080_000).write(tmp_path / "t.sqlite"), store(chunked(copy_ns=0))
    assert run(capsys, "check", slower, "--baseline", baseline)[0] == 1
    assert run(capsys, "check", slower, "--baseline", baseline, "--tolerance", "8.5%")[0] == 0


def test_faster_kernels_do_not_hide_lost_overlap(store, serial, capsys):
    found = checks(capsys, serial, "--baseline", store(chunked(streams=4, kernel_ns=3 * MS)), status=1)
    assert [status for status, _ in found] == ["passed", "failed"]


def test_on_another_gpu_only_the_lost_share_is_held(store, tmp_path, capsys):
    slow = chunked(gpu="Slow GPU", copy_ns=3 * MS, kernel_ns=3 * MS).write(tmp_path / "slow.sqlite")
    assert [status for status, _ in checks(capsys, slow, "--baseline", store(chunked()), status=0)] == [
        "skipped",
        "passed",
    ]
    assert run(capsys, "check", slow, "--baseline", store(chunked(streams=4)))[0] == 1


def test_the_baselines_window_is_the_default_and_another_is_a_warning(store, serial, capsys):
    baseline = store(chunked(), "--nvtx", "run")
    gate = run_json(capsys, "check", serial, "--baseline", baseline)
    assert (gate["window"]["nvtx"], gate["warnings"]) == ("run", [])
    gate = run_json(capsys, "check", serial, "--baseline", baseline, "--to", "34ms")
    assert "made with --nvtx run" in gate["warnings"][0]


def test_a_baseline_may_be_utf16_and_have_more_fields(store, serial, capsys):
    baseline = store(chunked())
    baseline.write_text(json.dumps(json.loads(baseline.read_text()) | {"later": [1]}), encoding="utf-16")
    assert run(capsys, "check", serial, "--baseline", baseline)[0] == 0


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"schema_version": 2}, "Upgrade traceoverlap"),
        ({"wall_ns": 0}, "not the analysis of one trace"),
        ({"wall_ns": float("nan")}, "not the analysis of one trace"),
        ({"wall_ns": 10**400}, "not the analysis of one trace"),
        ({"findings": [{"cause": "x"}]}, "not the analysis of one trace"),
        ({"findings": None}, "not the analysis of one trace"),
        ({"window": []}, "not the analysis of one trace"),
        (b"[]", "not the analysis of one trace"),
        (b"", "not JSON"),
        (b"SQLite format 3\0\xff", "not JSON"),
        (b"[" * 100_000, "not JSON"),
    ],
    ids=range(11),
)
def test_an_unusable_baseline_is_refused_before_the_trace_is_read(store, capsys, change, said):
    path = store(chunked())
    content = change if isinstance(change, bytes) else json.dumps(json.loads(path.read_text()) | change).encode()
    path.write_bytes(content)
    assert said in refusal(capsys, "check", "missing.sqlite", "--baseline", path)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("--allow", "39"), "such as train.py:39"),
        (("--forbid", "profiler"), "cannot be forbidden"),
        (("--max-lost", "10"), "write it as in 10%"),
        (("--min-overlap", "101%"), "from 0% to 100%"),
        (("--forbid", "host-synk"), "Did you mean host-sync?"),
        (("--forbid", ""), "is no cause"),
        (("--max-lost", "5%", "--tolerance", "5%"), "applies to a baseline"),
        (("--baseline", "missing.json"), "Cannot read the baseline"),
        (("--max-lost", "5%"), "missing.sqlite does not exist"),
    ],
)
def test_wrong_usage_is_not_a_failed_check(capsys, words, said):
    assert said in refusal(capsys, "check", "missing.sqlite", *words)


@pytest.mark.parametrize("options", [["--pinned-rate", "5"], ["--duplex", "1"], ["--steady"], ["--framework", "cupy"]])
def test_a_trace_passes_against_its_own_baseline_however_that_was_made(tmp_path, capsys, options):
    program = Program(tmp_path)
    program.set_up()
    for _ in range(12):
        program.send(host=PAGEABLE, rate=1_000), program.model(), program.send(kind=DOWN), program.sync()
    trace, baseline = program.export.write(program.path), tmp_path / "baseline.json"
    baseline.write_text(run(capsys, "analyze", trace, "--json", *options)[1])
    assert run_json(capsys, "check", trace, "--baseline", baseline, "--tolerance", "0%")["warnings"] == []
    warnings = run_json(capsys, "check", trace, "--baseline", baseline, "--pinned-rate", "1")["warnings"]
    assert "the lost times are not comparable" in warnings[-1]


def test_a_baseline_that_was_cut_by_time_needs_times_again(tmp_path, capsys):
    trace, baseline = chunked().write(tmp_path / "t.sqlite"), tmp_path / "baseline.json"
    baseline.write_text(run(capsys, "analyze", trace, "--json", "--to", "20ms")[1])
    assert "do not carry over" in refusal(capsys, "check", trace, "--baseline", baseline)
    assert run_json(capsys, "check", trace, "--baseline", baseline, "--to", "20ms")["passed"]


def test_steady_parts_of_different_lengths_are_held_against_each_other_by_the_step(tmp_path, capsys):
    def cold(name, steps, pause):
        (program := Program(tmp_path)).set_up()
        return program.train(steps, lambda step: pause).export.write(tmp_path / f"{name}.sqlite")

    (baseline := tmp_path / "baseline.json").write_text(run(capsys, "analyze", cold("first", 10, 0), "--json")[1])
    assert run_json(capsys, "check", cold("longer", 30, 0), "--baseline", baseline, "--steady")["warnings"] == []
    assert run(capsys, "check", cold("slower", 6, 500), "--baseline", baseline, "--steady")[0] == 1
