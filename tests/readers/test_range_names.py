"""What --nvtx takes."""

import pytest
from exports import PID, global_id
from runs import MS, START, chunked, refusal, run_json

from traceoverlap.readers.range_names import matching_ranges

LONG = "a long label " * 9
LABELS = [
    "step 1",
    "step 2",
    "Step*",
    "eval",
    "ProfilerStep#7",
    "a@b",
    "aten::to, op_id = 5",
    "tab\there",
    LONG,
    "x[1]",
]


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("step 2", ["step 2"]),
        ("step", ["step 1", "step 2"]),
        ("ProfilerStep", ["ProfilerStep#7"]),
        ("aten::to > aten::_to_copy", ["aten::to, op_id = 5"]),
        (r"tab\there", ["tab\there"]),
        (LONG[:57] + "...", [LONG]),
        ("*tep*", ["step 1", "step 2", "Step*", "ProfilerStep#7"]),
        ("step [2-9]", ["step 2"]),
        (r"step \d+|eval", ["step 1", "step 2", "eval"]),
        ("Step*", ["Step*"]),  # an exact label is never read as a pattern or a domain
        ("x[1]", ["x[1]"]),
        ("a@b", ["a@b"]),
        (r"a\@b@default", ["a@b"]),
        ("eval@", ["eval"]),
        ("step@*", ["step 1", "step 2"]),
        (":eval", ["eval"]),
        (" EVAL ", ["eval"]),
        ("eval@NCCL", []),
        ("ste", []),
        ("(*", []),
        ("", []),
    ],
)
def test_the_first_reading_that_matches_wins(wanted, found):
    assert [LABELS[place] for place in matching_ranges(wanted, LABELS, [""] * len(LABELS))] == found


def test_two_labels_that_differ_only_in_case_are_not_guessed_between():
    assert matching_ranges("STEP", ["step", "Step"]) == []


def in_domain(export, domain, label, start, end, *, pid=PID, kind=59):
    export.row(
        "NVTX_EVENTS", start=start, end=end, eventType=kind, text=label, domainId=domain, globalTid=global_id(pid, 1)
    )


@pytest.fixture
def trace(tmp_path):
    """The host ends 'run' 6 ms after the GPU. Three steps and a range in a domain span the same time."""
    export, end = chunked(), START + 30 * MS
    export.tables["NVTX_EVENTS"].clear()
    export.range("run", START, end)
    for number in range(3):
        export.range(f"step {number}", START + 10 * MS * number, START + 10 * MS * (number + 1), registered=number == 2)
    in_domain(export, 1, "mine", 0, None, kind=75)
    in_domain(export, 1, "theirs", 0, None, kind=75, pid=PID + 1)
    in_domain(export, 1, "work", START, end)
    in_domain(export, 1, "issue", START, START + MS)
    in_domain(export, 0, "work", 0, 2 * end)
    in_domain(export, 0, "issue", START, 2 * end)
    export.range("launches", START, START + MS)
    return export.write(tmp_path / "trace.sqlite")


@pytest.mark.parametrize(
    ("typed", "label"),
    [*((typed, "run") for typed in ("step", "step*", "Run", "work@mine", "mine:work")), ("issue@mine", "launches")],
)
def test_any_way_to_name_a_window_gives_the_same_figures(trace, capsys, typed, label):
    figures = "wall_ns", "replay_ns", "possible_ns"
    got, wanted = (run_json(capsys, "analyze", trace, "--nvtx", name) for name in (typed, label))
    assert [got[name] for name in figures] == [wanted[name] for name in figures]


def test_an_unknown_name_lists_numbered_ranges_once_and_domains_when_asked(trace, capsys):
    assert "Choose from: 'step', 'work', 'issue', 'run', 'launches'." in refusal(
        capsys, "analyze", trace, "--nvtx", "st"
    )
    assert "Choose from: 'work', 'work@mine', " in refusal(capsys, "analyze", trace, "--nvtx", "work@theirs")
