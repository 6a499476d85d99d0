import os
import signal
import subprocess
import sys

import psutil
import pytest
from faults import hook_folder
from runs import MS, START, chunked, refusal, run, run_json

import traceoverlap
from traceoverlap import TraceOverlapError
from traceoverlap.api.batch import task
from traceoverlap.api.batch.files import find_traces, names_many, short_names
from traceoverlap.api.batch.local import count_workers
from traceoverlap.comparison.ranks import Rank, summarise


@pytest.fixture
def job(tmp_path):
    """Three ranks that overlap, and rank 10 in one stream."""
    folder = tmp_path / "job"
    folder.mkdir()
    for rank in (0, 1, 2, 10):
        chunked(chunks=40, streams=1 if rank == 10 else 4).write(folder / f"rank{rank}.sqlite")
    return folder


def summary(tmp_path, *exports):
    results = [traceoverlap.analyze(export.write(tmp_path / "rank.sqlite")) for export in exports]
    return summarise([Rank(str(number), "", result, None) for number, result in enumerate(results)])


def test_the_json_holds_each_ranks_own_result(job, capsys):
    document = run_json(capsys, "analyze", job, "--nvtx", "run")
    assert [rank["name"] for rank in document["ranks"]] == [f"rank{rank}.sqlite" for rank in (0, 1, 2, 10)]
    for rank in document["ranks"]:
        assert rank["result"] == run_json(capsys, "analyze", rank["file"], "--nvtx", "run")
    first = document["causes"][0]
    assert (first["cause"], first["rank_count"], first["worst_rank"]) == ("single-stream", 1, "rank10.sqlite")
    assert first["lost_share"] == pytest.approx(first["lost_ns"] / ((3 * 42 + 120) * MS), rel=0.001)
    assert [(one["rank"], one["measure"]) for one in document["outliers"]] == [
        ("rank10.sqlite", "wall"),
        ("rank10.sqlite", "lost"),
    ]


def test_a_bad_file_loses_no_other_result(job, capsys):
    (job / "rank3\x1b[2J.sqlite").write_bytes(b"not a trace")
    status, out, err = run(capsys, "analyze", job / "rank*.sqlite", job / "gone.sqlite")
    assert status == 2
    assert out.startswith("4 of 6 traces analysed: 1 worth fixing.")
    assert "rank10.sqlite takes 120 ms; the median is 42.0 ms" in out
    assert "is neither a SQLite export" in " ".join(out.split())
    assert "\x1b" not in out + err
    assert err.startswith("traceoverlap: 2 of 6 traces failed.")


def test_only_bad_files_give_a_report_of_the_reasons(tmp_path, capsys):
    status, out, _ = run(capsys, "analyze", tmp_path / "a.sqlite", tmp_path / "b.sqlite", "-j", "1")
    assert status == 2
    assert out.startswith("0 of 2 traces analysed.")
    assert out.count("Failed") == 2


def test_a_bug_in_one_analysis_is_that_files_error(monkeypatch):
    monkeypatch.setattr(task, "analyze", lambda file: [][0])
    assert "a.sqlite met a bug in traceoverlap (IndexError" in task.analyse_one("a.sqlite", {}, task.__version__).error
    assert "Install the same" in task.analyse_one("a.sqlite", {}, "0.0").error


def test_a_dead_worker_loses_no_result(job, tmp_path_factory, monkeypatch):
    monkeypatch.syspath_prepend(hook_folder(tmp_path_factory))
    for name in ("deadly", "once"):
        chunked().write(job / f"{name}.sqlite")
    ranks = traceoverlap.analyze_many(job, jobs=2)
    assert (job / "once.sqlite.seen").exists()
    assert [rank.name for rank in ranks.ranks if not rank.result] == ["deadly.sqlite"]
    assert "died each time" in ranks.ranks[0].error
    assert ranks.frame["wall_ns"].isna().tolist() == [True] + [False] * 5
    assert ranks.frame.loc["rank10.sqlite", "main_cause"] == "single-stream"
    assert "<td" in ranks._repr_html_()
    assert str(ranks).startswith(ranks.verdict)


def test_a_script_needs_no_main_guard(job, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import traceoverlap\nprint(len(traceoverlap.analyze_many('job/rank?.sqlite', jobs=1).ranks))")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("3\n", "")


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_ends_the_workers(job, tmp_path_factory):
    chunked().write(job / "stuck.sqlite")
    scratch, (screen, terminal) = tmp_path_factory.mktemp("scratch"), os.openpty()
    env = os.environ | {"PYTHONPATH": str(hook_folder(tmp_path_factory)), "TMPDIR": str(scratch)}
    command = [sys.executable, "-m", "traceoverlap", "analyze", job, "-j", "1"]
    with subprocess.Popen(
        command, env=env, stderr=terminal, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        os.close(terminal)
        shown = b""
        while b"Analysed 4 of 5 traces" not in shown or not (job / "stuck.sqlite.seen").exists():
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(300) == 130
    os.close(screen)
    assert not psutil.pid_exists(int((job / "stuck.sqlite.seen").read_text()))
    assert list(scratch.iterdir()) == []


def test_a_folder_gives_its_traces_once_each(tmp_path):
    names = ["a.nsys-rep", "a.sqlite", "b.nsys-rep", "c.sqlite.xz", "notes.txt", ".hidden.sqlite", "d.sqlite-wal"]
    names += ["a.sqlite.gz", "b.qdstrm", "c.nsys-rep", "e.QDSTRM", "f.nsys-rep"]
    for name in names:
        (tmp_path / name).touch()
    (tmp_path / "f.sqlite").mkdir()
    found = find_traces([tmp_path, tmp_path / "a.sqlite"])
    assert short_names(found) == ["a.sqlite", "b.nsys-rep", "c.sqlite.xz", "e.QDSTRM", "f.nsys-rep"]


def test_patterns_expand_unless_a_file_has_that_name(tmp_path):
    for node in ("n2", "n10"):
        (tmp_path / node).mkdir()
        (tmp_path / node / "r[0].sqlite").touch()
    assert short_names(find_traces([tmp_path / "*" / "r*.sqlite"])) == ["n2/r[0].sqlite", "n10/r[0].sqlite"]
    assert not names_many([tmp_path / "n2" / "r[0].sqlite"])
    assert names_many([tmp_path / "n2" / "*.sqlite"])


def test_wrong_usage_is_one_error(job, tmp_path, capsys):
    assert "holds no .sqlite" in refusal(capsys, "analyze", tmp_path)
    assert "No file matches" in refusal(capsys, "analyze", job / "node*.sqlite")
    assert "is not a time" in refusal(capsys, "analyze", job, "--from", "soon")
    assert "at least 1" in refusal(capsys, "analyze", job, "--jobs", "0")
    assert "is for one trace" in refusal(capsys, "analyze", job, "--html", tmp_path / "out.html")
    with pytest.raises(TraceOverlapError, match="is empty"):
        traceoverlap.analyze_many([])
    with pytest.raises(TypeError, match="nvxt"):
        traceoverlap.analyze_many(job, nvxt="run")


def test_workers_are_bounded_by_cores_files_and_memory(tmp_path):
    files = [tmp_path / f"{number}.sqlite" for number in range(6)]
    for file in files:
        file.touch()
        os.truncate(file, 20 * 10**6)  # each takes 400 MB with its worker
    assert [count_workers(files, cores, 10**12) for cores in (4, 64)] == [4, 6]
    assert [count_workers(files, 64, memory) for memory in (1300 * 10**6, 1)] == [3, 1]


def test_like_ranks_and_evenly_spread_ones_have_no_outlier(tmp_path):
    assert summary(tmp_path, *(chunked(kernel_ns=MS + 20_000 * rank) for rank in range(4))).outliers == ()
    assert summary(tmp_path, *(chunked(copy_ns=0, kernel_ns=MS * rank) for rank in range(4, 9))).outliers == ()


def test_nccl_is_communication_and_points_to_the_rank_that_the_others_wait_for(tmp_path):
    def rank(compute_ms):
        export = chunked(chunks=1, copy_ns=0, kernel_ns=compute_ms * MS)
        export.launch(START + 600, START + 1000 + compute_ms * MS, START + 10 * MS, name="ncclDevKernel_AllReduce")
        return export

    ranks = summary(tmp_path, rank(4), rank(4), rank(9), rank(4))
    (outlier,) = ranks.outliers
    assert (outlier.rank, outlier.measure, outlier.value_ns) == ("2", "communication", MS - 1000)
    assert "The others probably wait for it" in outlier.text
    assert "hold their durations fixed" in ranks.assumptions[-1]
    assert "NCCL" in str(traceoverlap.api.batch.Ranks(**vars(ranks))).splitlines()[2]
