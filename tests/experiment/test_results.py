"""From what made-up runs printed, read back and wrote to equal, differ or unknown."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pytest

from traceoverlap.experiment.program import Options
from traceoverlap.experiment.results.compare import Evidence, compare_results
from traceoverlap.experiment.running import Run

NAN = float("nan")
ARRAY = np.arange(1.0, 7.0).reshape(2, 3)


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """A run is its output, or a dictionary of `out`, `err`, `reads` and `files`. One run stands for several alike."""
    monkeypatch.chdir(tmp_path)

    def keep(data):
        path = tmp_path / hashlib.sha1(data).hexdigest()
        path.write_bytes(data)
        return path

    def run(given):
        given = given if isinstance(given, dict) else {"out": given}
        reads = [
            {"kind": "read_back", "file": "a.py", "line": 7, "code": code, "dtype": str(array.dtype)}
            | {"shape": array.shape, "digest": keep(array.tobytes()).name}
            for code, array in given.get("reads", [])
        ]
        files = {tmp_path / name: keep(data) for name, data in given.get("files", {}).items()}
        return Run(1, keep(given.get("out", "").encode()), keep(given.get("err", "").encode()), [reads], files)

    def compare(before, after, fast=None, **options):
        sides = [list(map(run, side if isinstance(side, list) else [side] * 2)) for side in (before, after)]
        evidence = (Evidence(runs, runs) for runs in sides)
        return compare_results(*evidence, fast and run(fast), tmp_path, Options(**options))

    return compare


@pytest.mark.parametrize(
    ("before", "after", "results"),
    [
        ("sum 12.5", "sum 12.5", "equal"),
        ("sum 12.5", "sum 12.6", "differ"),
        ("sum 12.5\r\n", "\x1b[1msum   12.5\x1b[0m\n", "equal"),
        ("crc 123456789012345678901", "crc 123456789012345678902", "differ"),
        ("sha deadbeef00", "sha deadbeef00", "equal"),
        ("n=3 converged", "n=3 diverged", "differ"),
        ("", "", "unknown"),
        ("done", "done", "unknown"),
        ("a 1\na 2\na 3", "a 1\na 2", "differ"),
        ("[1, 2, 3]", "[1, 2]", "differ"),
        ("a 1", "a 1\nerror 5", "unknown"),
        ("a 1\nb 2", "b 2\na 1", "unknown"),
        ("loss 0.5", "loss nan", "differ"),
        ("loss nan", "loss 0.5", "differ"),
        ("step 1 loss nan", "step 1 loss nan", "unknown"),
        ("best inf, 3", "best inf, 3", "equal"),
        (["loss 0.51", "loss 0.73"], "loss nan", "differ"),
        # timings
        (["x=2 in 1.52 s", "x=2 in 1.49 s"], "x=2 in 730 ms", "equal"),
        (["x=2 1,520 img/s", "x=2 1,490 img/s"], "x=2 980 img/s", "equal"),
        (["x=2 elapsed: 1.52", "x=2 elapsed: 1.49"], "x=2 elapsed: 0.7", "equal"),
        (["12:00:01 x=2", "12:00:03 x=2"], "12:00:09 x=2", "equal"),
        ("x=2 took 0.3 s", "x=2 took 0.1 s", "equal"),
        (["took 1.52 s", "took 1.49 s"], "took 0.7 s", "unknown"),
        ("decay time 1.234567 s", "decay time 1.234999 s", "differ"),
        ("n 1\nold: 3 ms, 5 GB/s", "n 1\nnew: 2 ms, 7 GB/s", "unknown"),
        ("n=5 s=2", "n=6 s=2", "differ"),
        # noise
        (["e 1.0000001", "e 1.0000003"], "e 1.0000006", "equal"),
        (["e 1.0000001", "e 1.0000003"], "e 1.0001", "differ"),
        (["e 0.25", "e 0.27"], "e 0.93", "unknown"),
        (["e 0.25", "e 0.27"], "e 0.26", "unknown"),
        (["mean 0.500113", "mean 0.499871"], "mean 0.500021", "unknown"),  # of ten million random numbers
        (["pi 3.141", "pi 3.142"], "pi 3.142", "unknown"),
        (["n 50000", "n 50001"], "n 50000", "unknown"),
        (["heads", "tails"], "heads", "unknown"),
        ("n 7", ["n 7", "n 8"], "unknown"),
        (["x 0.25 n 3", "x 0.71 n 3"], "x 0.5 n 4", "unknown"),
        (["pid 12 sum 98765", "pid 57 sum 98765"], "pid 80 sum 98764", "differ"),
        (["a 1.0000001 b 2.0000000", "a 1.0000003 b 2.0000000"], "a 1.0000002 b 2.0000001", "unknown"),
    ],
)
def test_printed_text(compare, before, after, results):
    assert compare(before, after).results == results


def test_the_first_value_that_differs_is_named_with_its_line(compare):
    first = compare("start\na 1 b 2\na 3 b 4", "start\na 1 b 9\na 8 b 4").difference
    assert (first.where, first.before, first.after) == ("line 2 of the output ('a 1 b 2')", "2", "9")


def test_a_value_that_follows_the_clock_is_a_timing(compare):
    before, after = ["7 0.30012", "7 0.30015"], "7 0.10011"
    assert compare(before, after, fast="7 300.2").results == "equal"
    assert compare(before, after, fast="7 0.30013").results == "differ"
    assert compare("n 7 t = 0.5 s", "n 7 t = 0.7 s", fast="n 7 t = 0.5 s").results == "unknown"


def test_the_options_allow_more(compare):
    assert compare("e 1.000000", "e 1.000001").difference.relative == pytest.approx(1e-6, rel=1e-3)
    assert compare("e 1.000000", "e 1.000001", tolerance=1e-5).results == "equal"
    assert compare(["loss 0.4312", "loss 0.4313"], "loss 0.4314", tolerance=1e-3).results == "equal"
    assert compare("n 1000000", "n 1000001", tolerance=1e-5).results == "differ"
    assert compare(["pid 12 n 3", "pid 57 n 3"], "pid 80 n 3", ignore=[r"pid \d+"]).results == "equal"


def test_a_log_on_stderr_counts_but_warnings_do_not(compare):
    before = {"out": "n 1", "err": "a.py:5: UserWarning: slow\nloss 0.5123"}
    assert compare(before, {"out": "n 1", "err": "a.py:6: UserWarning: slow\nloss 0.5123"}).results == "equal"
    assert compare(before, {"out": "n 1", "err": "loss 0.9123"}).results == "unknown"
    assert compare([before, {"out": "n 1", "err": "loss 0.9123"}], before).results == "unknown"


def reads(*arrays, code="x.get()", out=""):
    return {"reads": [(code, np.asarray(array)) for array in arrays], "out": out}


@pytest.mark.parametrize(
    ("before", "after", "results"),
    [
        (reads(ARRAY), reads(ARRAY), "equal"),
        (reads(ARRAY), reads(ARRAY[::-1]), "differ"),  # with the same sum
        (reads(ARRAY), reads(ARRAY * NAN), "differ"),
        (reads(ARRAY * NAN), reads(ARRAY * NAN), "unknown"),
        (reads(ARRAY), reads(), "unknown"),
        (reads(ARRAY, ARRAY + 1), reads(ARRAY + 1), "equal"),  # only the last state is read back
        (reads(ARRAY, ARRAY + 1, out="n 2"), reads(ARRAY + 2, out="n 2"), "unknown"),
        (reads(1.0, 2.0, out="sum 3"), reads(3.0, code="float(total)", out="sum 3"), "equal"),
        ([reads(ARRAY), reads(ARRAY + 1e-9)], reads(ARRAY + 2e-9), "equal"),
        ([reads(ARRAY), reads(ARRAY + 1e-9)], reads(ARRAY + 1e-5), "differ"),
        ([reads(ARRAY), reads(ARRAY + 1)], reads(ARRAY + 50), "unknown"),
        (reads([1, 2]), [reads([1, 2]), reads([1, 3])], "unknown"),
    ],
)
def test_read_backs(compare, before, after, results):
    assert compare(before, after).results == results


def test_the_first_element_that_differs_is_named_with_its_source_line(compare):
    first = compare(reads(ARRAY, ARRAY), reads(ARRAY, np.minimum(ARRAY, 4))).difference
    assert (first.where, first.before, first.after) == ("element [1, 1] of read-back 2 at a.py:7", "5.0", "4.0")


def saved(array, save=np.savez):
    file = io.BytesIO()
    save(file, array)
    return {"files": {"out": file.getvalue()}}


def wrote(data, name="out"):
    return {"files": {name: data}, "out": "n 1"}


@pytest.mark.parametrize(
    ("before", "after", "unnamed", "named"),
    [
        (saved(ARRAY), saved(ARRAY, np.savez_compressed), "equal", "equal"),
        (saved(ARRAY), saved(ARRAY + 1), "differ", "differ"),
        (saved(ARRAY, np.save), saved(ARRAY.T, np.save), "differ", "differ"),
        (saved(ARRAY * NAN), saved(ARRAY * NAN), "unknown", "unknown"),
        (wrote(b"x,y\n1,2"), wrote(b"x,y\n1,3"), "differ", "differ"),
        (wrote(b"\0\1"), wrote(b"\0\2"), "unknown", "differ"),
        (wrote(b"\0\1"), wrote(b"\0\2", "other"), "unknown", "differ"),
        (wrote(b"\0\1"), wrote(b"\0\1", "other"), "equal", "differ"),
        ([wrote(b"\0\1"), wrote(b"\0\2")], wrote(b"\0\1"), "unknown", "unknown"),
    ],
)
def test_files(compare, before, after, unnamed, named):
    assert compare(before, after).results == unnamed
    assert compare(before, after, files=[Path("out")]).results == named


def test_a_log_that_grows_is_left_out_with_a_warning(compare):
    tally = compare([wrote(b"a\n"), wrote(b"a\na\n")], wrote(b"a\na\na\n"))
    assert tally.results == "equal" and "out was not compared" in tally.warnings[0]


def test_a_result_that_later_runs_may_only_load_proves_nothing(compare):
    assert compare([wrote(b"1"), "n 1"], "n 1").results == "unknown"
    assert compare([wrote(b"1"), "n 1"], "n 1", ignore=["^out"]).results == "equal"
