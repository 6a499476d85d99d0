"""The search, on the bundled training program, with made-up losses and trials."""

from dataclasses import replace

import pytest

import traceoverlap
from traceoverlap import TraceOverlapError, samples
from traceoverlap.api.tuning import Tuning
from traceoverlap.experiment.outcome import Difference, Race, Speed, Steps, Trial
from traceoverlap.experiment.running import RunFailed
from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.known import Facts
from traceoverlap.experiment.tuning.losses import losses_of
from traceoverlap.experiment.tuning.search import Bench, Search
from traceoverlap.result.types import Finding, LineShare, SourceLine

PATH = samples.programs_folder() / "train_before.py"
MARKS = {"pin": "pin_memory=True", "async": "non_blocking=True", "sum": ".double()", "fused": "fused=True"}
LOSSES = {"pageable-memory": ("images.to(", 0.3), "host-sync": ("loss.item()", 0.1)}


@pytest.fixture(scope="module")
def recorded():
    analysis = traceoverlap.analyze(samples.path("train"))
    return replace(analysis.steady or analysis, steady=None, notes=())


def edits_in(draft):
    return {name for name, mark in MARKS.items() if mark.encode() in draft.current[PATH]}


def trial(outcome="faster", results="equal", *, run=None, repaid_after=None, **changes):
    def speed(verdict):
        ratio = {"faster": 1.5, "same": 1.0, "slower": 0.8}[verdict]
        return Speed(round(1000 * ratio), 1000, ratio, (ratio - 0.02, ratio + 0.02), verdict, True)

    step = speed(outcome)
    difference = Difference("line 1 of the output", "1.5", "2.5") if results == "differ" else None
    made = Trial(
        before="python train.py",
        after="python train.py",
        outcome=outcome,
        speedup=step.speedup,
        speedup_range=step.speedup_range,
        basis="step",
        run=speed(run or outcome),
        steps=Steps("optimizer", 30, 25, step, 100, 200, repaid_after),
        pairs=4,
        results=results,
        difference=difference,
        doubts=("It prints other numbers in each run.",) if results == "unknown" else (),
        compared={"printed": 1, "read_back": 0, "files": 0},
        timings_ignored=0,
        noise=0.0,
        races=(),
        copies_watched=0,
        warnings=(),
    )
    return replace(made, **changes)


def diagnosis(recorded, draft, losses):
    """Each cause loses its share at the line that holds its text, if the draft still has that."""
    lines, findings = draft.current[PATH].decode().splitlines(), []
    for cause, (text, share) in losses.items():
        lost_ns = round(share * recorded.wall_ns)
        for number in [number for number, line in enumerate(lines, start=1) if text in line]:
            by_line = (LineShare(SourceLine("", PATH.name, number), 1, lost_ns),)
            findings.append(Finding(cause, "", "", lost_ns, "", 0, (0, 0), "", "", (), (), (), (), by_line=by_line))
    return replace(recorded, findings=tuple(findings))


def search(recorded, judge, *, losses=lambda made: LOSSES, trials=100):
    """`judge` gets the edits on each side. A trial takes one second. Returns the search and what it compared."""
    compared, unchanged = [], Draft({PATH: PATH.read_bytes()}, {PATH: PATH.read_bytes()})

    def compare(before, after, what):
        compared.append((edits_in(before), edits_in(after)))
        return judge(*compared[-1])

    def diagnose(draft):
        return diagnosis(recorded, draft, losses(edits_in(draft)))

    first = losses_of(diagnosis(recorded, unchanged, losses(set())), unchanged)
    done = Search(unchanged, first, Facts(), Bench(compare, diagnose, lambda: trials - len(compared)))
    done.run()
    return done, compared


def statuses(done):
    return {one.kind: one.status for one in done.proposals.values()}


def report(done):
    patches = done.draft.diff(), done.whole, tuple(done.proposals.values()), done.with_apart.diff(since=done.draft)
    return " ".join(str(Tuning("python train.py", ".", *patches, (), (), (), (), tuple(done.warnings))).split())


def test_the_largest_loss_is_tried_first_and_the_patch_as_a_whole_last(recorded):
    done, compared = search(recorded, lambda before, after: trial())
    assert compared[:2] == [(set(), {"pin"}), ({"pin"}, {"pin", "sum"})]
    assert compared[-1] == (set(), edits_in(done.draft))
    assert done.proposals[next(iter(done.proposals))].predicted_speedup == pytest.approx(1 / 0.7)
    assert report(done).startswith("A patch of 2 edits, tried. Faster: a step is 1.50x as fast (1.48 to 1.52).")


def test_a_new_diagnosis_finds_the_cause_that_was_masked(recorded):
    def losses(made):
        return {"host-sync": ("loss.item()", 0.1)} if "pin" in made else {"pageable-memory": ("images.to(", 0.3)}

    done, _ = search(recorded, lambda before, after: trial(), losses=losses)
    assert edits_in(done.draft) == {"pin", "sum"}


def test_edits_that_gain_only_together_are_kept_together(recorded):
    done, _ = search(recorded, lambda before, after: trial("faster" if after >= {"pin", "async", "sum"} else "same"))
    assert edits_in(done.draft) == {"pin", "async", "sum"}
    assert "Together with 2 other edits." in report(done)


def test_one_bad_edit_does_not_take_its_group_with_it(recorded):
    def judge(before, after):
        return trial(results="differ" if "sum" in after else "equal")

    small = {cause: (text, 0.02) for cause, (text, _) in LOSSES.items()}
    done, _ = search(recorded, judge, losses=lambda made: small)
    assert statuses(done) == {"loader-pinning": "kept", "non-blocking": "kept", "sum-on-gpu": "rejected"}


def fails(before, after):
    raise RunFailed("AFTER", "AFTER failed with status 1. Its last lines were:\n  TypeError: no tensor")


@pytest.mark.parametrize(
    ("judge", "why"),
    [
        (lambda *_: trial("slower"), "Slower: a step takes 1.25x as long"),
        (lambda *_: trial("same"), "No difference beyond 3%"),
        (lambda *_: trial(results="differ"), "At line 1 of the output, 1.5 became 2.5."),
        (lambda *_: trial(run="slower"), "The whole run is 0.80x as fast."),
        (lambda *_: replace(trial(), run=Speed(900, 1000, 0.9, (0.7, 1.1), "same", False)), "run is 0.90x as fast."),
        (lambda *_: trial(run="same", repaid_after=43), "repaid after 43 steps, and a run has 30."),
        (lambda *_: trial(results="unknown", races=(Race("a.py", 3, "x.to(d)", "refilled", True),)), "adds one at"),
        (fails, "TypeError: no tensor"),
    ],
)
def test_a_rejected_edit_is_in_neither_patch_and_the_report_says_why(recorded, judge, why):
    done, _ = search(recorded, judge)
    assert done.draft.diff() == done.with_apart.diff() == ""
    assert set(statuses(done).values()) == {"rejected"}
    assert report(done).startswith("No patch") and why in report(done)


def test_a_gain_whose_results_cannot_be_compared_is_only_offered_apart(recorded):
    done, _ = search(recorded, lambda *_: trial(results="unknown"))
    assert edits_in(done.draft) == set() and "pin" in edits_in(done.with_apart)
    assert "The results could not be compared. It prints other numbers in each run." in report(done)


@pytest.mark.parametrize("results", ["equal", "differ"])
def test_an_edit_that_rounds_differently_is_never_in_the_patch(recorded, results):
    losses = {"launch-overhead": ("optimizer.step()", 0.2)}
    done, _ = search(recorded, lambda *_: trial(results=results), losses=lambda made: losses)
    assert (edits_in(done.draft), edits_in(done.with_apart)) == (set(), {"fused"})
    assert "round differently" in report(done)


def test_a_patch_that_fails_as_a_whole_is_cut_back_to_what_was_measured(recorded):
    done, _ = search(recorded, lambda before, after: trial("slower" if len(after - before) > 1 else "faster"))
    assert edits_in(done.draft) == {"pin"} and done.whole.outcome == "faster"
    assert statuses(done)["sum-on-gpu"] == "rejected"


@pytest.mark.parametrize(("trials", "kept"), [(1, {"pin"}), (2, {"pin"}), (3, {"pin", "sum"})])
def test_the_budget_keeps_time_for_the_last_trial(recorded, trials, kept):
    done, compared = search(recorded, lambda *_: trial(), trials=trials)
    assert len(compared) <= trials and edits_in(done.draft) == kept
    assert ("The time ran out" in report(done)) == (trials < 3)


def test_an_unchanged_program_that_fails_ends_the_search(recorded):
    def judge(before, after):
        raise RunFailed("BEFORE", "BEFORE failed with status 1.")

    with pytest.raises(TraceOverlapError, match="BEFORE failed"):
        search(recorded, judge)


def test_the_search_goes_on_if_it_cannot_record_again(recorded):
    def losses(made):
        if made:
            raise TraceOverlapError("nsys was not found.")
        return LOSSES

    done, _ = search(recorded, lambda *_: trial(), losses=losses)
    assert edits_in(done.draft) == {"pin", "sum"}
    assert done.warnings == ["The edited program was not diagnosed again. nsys was not found."]
