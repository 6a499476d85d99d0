"""A line's text is quoted only from the file that ran, or from a folder that the user names."""

import os
import shutil
import time

import pyarrow.parquet as pq
import pytest
from exports import edit
from nsys_tools import QUIET, fake_nsys
from runs import refusal, run
from sampled import SOURCE, training

import traceoverlap
from traceoverlap import samples
from traceoverlap.core.source_files import SourceFiles
from traceoverlap.measure.lines.sources import Place, Sources
from traceoverlap.readers.scrub import scrub
from traceoverlap.record import record, watch
from traceoverlap.record.provenance import add_provenance

LINE = 'x = x.to("cuda")'


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(SOURCE)
    return tmp_path / "train.py"


@pytest.fixture
def foreign(script, tmp_path):
    """A trace that names the script, and says nothing of its content."""
    return training(file=str(script)).sampled().write(tmp_path / "run.sqlite")


@pytest.fixture
def recorded(foreign):
    add_provenance(foreign, time.time_ns() + 10**12)
    return foreign


def third_line(trace, **options):
    return next(row.line for row in traceoverlap.analyze(trace, **options).lines if row.line.number == 3)


def text(folder, file, number=3, function="train"):
    return Sources([Place(str(file), number, function)], SourceFiles(folder=folder))[0].text


def test_a_trace_from_elsewhere_gets_no_local_file_quoted(script, tmp_path, capsys):
    script.write_text("token = 'SECRET'\n" * 100)
    export = training(file=str(script)).sampled()
    trace = edit(export.write(tmp_path / "run.sqlite"), "UPDATE StringIds SET value = '<module>' WHERE value = 'train'")
    printed = run(capsys, "analyze", trace, "--html", "page.html")[1]
    assert "train.py:3" in printed and "with --source" in printed
    printed += run(capsys, "analyze", trace, "--json")[1] + run(capsys, "why", trace, "upload")[1]
    assert "SECRET'" not in printed and "token =" not in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert third_line(trace, source=tmp_path).text == "token = 'SECRET'"


def test_record_lets_the_file_that_ran_be_quoted(foreign, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "PATIENCE_S", 600)
    record(QUIET, tmp_path / "own.sqlite", nsys=fake_nsys(tmp_path / "nsight", export=foreign))
    assert third_line(tmp_path / "own.sqlite").text == LINE
    assert LINE.encode() not in (tmp_path / "own.sqlite").read_bytes()
    assert third_line(tmp_path / "own.sqlite", source=False).text is None


def test_a_file_that_changed_during_the_run_is_not_vouched_for(foreign, script):
    add_provenance(foreign, script.stat().st_mtime_ns - 1)
    assert third_line(foreign).text is None


def test_the_file_that_ran_is_known_in_another_checkout(recorded, script, tmp_path, monkeypatch):
    script.unlink()
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone" / "train.py").write_bytes(SOURCE.replace("\n", "\r\n").encode())
    assert third_line(recorded).text is None
    assert third_line(recorded, source="clone").text == LINE
    monkeypatch.chdir("clone")
    assert third_line(recorded).text == LINE


def test_a_file_that_is_not_the_one_that_ran_is_pointed_out_and_not_quoted(recorded, script, capsys):
    script.write_text(f"import os\n{SOURCE}")
    assert third_line(recorded).text is third_line(recorded, source=".").text is None
    assert "Changed since the recording, so not quoted: train.py" in run(capsys, "analyze", recorded)[1]


def test_a_scrubbed_copy_has_no_digest(recorded, tmp_path):
    scrub(recorded, copy := tmp_path / "copy.sqlite")
    assert b"digest" not in copy.read_bytes() and third_line(copy).text is None


@pytest.mark.parametrize("value", ["'['", "'[1]'", "x'ff'", "NULL", "replace(value, ': \"', ': [\"') || ']'"])
def test_damaged_digests_cost_only_the_text(recorded, value):
    assert third_line(edit(recorded, f"UPDATE TRACEOVERLAP_ADDITIONS SET value = {value}")).text is None


def test_an_export_holds_source_text_only_if_the_folder_is_named(recorded, capsys):
    for name, words, quoted in (("plain", [], False), ("asked", ["--source", "."], True)):
        run(capsys, "export", recorded, "-o", f"{name}.parquet", *words)
        result = pq.read_schema(f"{name}.parquet").metadata[b"traceoverlap"]
        assert b"train.py:8" in result and (b"log(step)" in result) == quoted


def test_a_copy_of_a_sample_shows_the_samples_lines(tmp_path):
    copy = shutil.copy(samples.path("train"), tmp_path / "before.sqlite.xz")
    assert "total += loss.item()" in [row.line.text for row in traceoverlap.analyze(copy).lines]


def test_a_source_that_is_no_folder_is_refused(foreign, script, capsys):
    assert "is not a folder" in refusal(capsys, "analyze", foreign, "--source", script)


def test_an_edit_in_a_named_folder_after_the_recording_is_pointed_out(script, tmp_path):
    export = training().sampled()
    export.row("TARGET_INFO_SESSION_START_TIME", utcEpochNs=10**18)
    for seconds, edited in ((10**9 - 1, False), (10**9 + 1, True)):
        os.utime(script, (seconds, seconds))
        line = third_line(export.write(tmp_path / "run.sqlite"), source=tmp_path)
        assert (line.text, line.edited) == (LINE, edited)


def test_a_file_is_found_in_a_named_folder_by_the_end_of_its_path(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "train.py").write_text(SOURCE)
    for file in (tmp_path / "src" / "train.py", "/cluster/me/src/train.py", r"C:\Users\me\src\train.py"):
        assert text(tmp_path, file) == LINE
    assert text(tmp_path, "/cluster/me/train.py") is None


def test_nothing_outside_a_named_folder_is_quoted(script, tmp_path):
    (folder := tmp_path / "project").mkdir()
    (folder / "link.py").symlink_to(script)
    assert [text(folder, file) for file in (script, "../train.py", r"a\..\..\train.py", "link.py")] == [None] * 4


@pytest.mark.parametrize(("number", "function"), [(3, "evaluate"), (10, "train"), (500, "train")])
def test_a_file_that_cannot_be_the_one_that_ran_is_not_quoted(script, tmp_path, number, function):
    assert text(tmp_path, script, number, function) is None


def test_only_regular_source_files_of_a_sane_size_are_read(tmp_path):
    (tmp_path / "notes.txt").write_text(SOURCE)
    (tmp_path / "link.py").symlink_to("notes.txt")
    (tmp_path / "loop.py").symlink_to("loop.py")
    (tmp_path / "folder.py").mkdir()
    (tmp_path / "large.py").write_text(SOURCE * 20_000)
    os.mkfifo(tmp_path / "pipe.py")
    names = ["notes.txt", "link.py", "loop.py", "folder.py", "large.py", "pipe.py", "a\0.py", "a" * 5_000 + ".py"]
    assert [text(tmp_path, name) for name in names] == [None] * len(names)


def test_a_quoted_line_is_short_and_printable(tmp_path):
    (tmp_path / "odd.py").write_bytes(b"\xff\x0c\n" + b"x = '\x1b" + b"a" * 1_000)
    quoted = text(tmp_path, "odd.py", 2, "<module>")
    assert quoted.startswith("x = '\\x1baaa")
    assert len(quoted) == 120
