"""Reading a patch, and finding a loop in the source."""

import difflib
from pathlib import Path
from types import SimpleNamespace

import pytest

from traceoverlap import TraceOverlapError
from traceoverlap.cli.try_options import command_to_try
from traceoverlap.experiment.loops import diagnosed_line, main_loop, named_loop, same_loop
from traceoverlap.experiment.patches import patched_sources
from traceoverlap.experiment.program import Program
from traceoverlap.result.types import Loop, SourceLine

OLD = "a = 1\n\nb = 2\nc = 3\n"
NEW = "a = 1\n\nb = 5\nc = 3\n"
LOOPS = """\
@cuda.jit
def kernel(x):
    for i in range(3):
        x[i] = 0

def step(x):
    y = x + 1

for warm in range(2):
    step(0)
for epoch in range(3):
    for batch in loader:
        step(batch)
"""


def diff(old=OLD, new=NEW, names=("a/app.py", "b/app.py")):
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(".git").mkdir()
    Path("app.py").write_text(OLD)
    Path("loops.py").write_text(LOOPS)


def applied(patch):
    Path("fix.diff").write_bytes(patch if isinstance(patch, bytes) else patch.encode())
    return {file.name: text for file, text in patched_sources(Path("fix.diff")).items()}


@pytest.mark.parametrize(
    "patch",
    [
        diff(),
        f"Subject: a fix\n---\ndiff --git a/app.py b/app.py\n{diff()}-- \n2.39\n",
        diff(names=("app.py\t2026-01-01", "app_new.py\t2026-01-02")),
        diff(names=("app.py.orig", "app.py")),
        diff(names=('"a/\\141pp.py"', '"b/\\141pp.py"')),
        diff().replace("\n", "\r\n").encode("utf-16"),
        diff().encode("utf-8-sig"),
        diff().replace("\n \n", "\n\n").rstrip(),
        diff().replace("-1,4 +1,4", "-8,4 +8,4"),
    ],
)
def test_a_patch_as_people_save_it(patch):
    assert applied(patch) == {"app.py": NEW}
    assert Path("app.py").read_text() == OLD


def test_a_source_with_windows_line_ends_and_a_command_below_the_top(monkeypatch):
    Path("app.py").write_bytes(OLD.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert applied(diff()) == {"app.py": NEW}


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        (diff(NEW, OLD), "does not apply to app.py at line 1"),
        ("b = 5\n", "holds no unified diff"),
        (diff(names=("a/gone.py", "b/gone.py")), "gone.py, which was not found"),
        (diff(names=("a/run.yaml", "b/run.yaml")), "only change or add Python files"),
        (diff(OLD, "", ("a/app.py", "/dev/null")), "only change or add Python files"),
        (diff().partition("+b")[0], "not as long as it says"),
        (b"\xff\x00", "not text"),
    ],
)
def test_a_patch_that_cannot_be_used(patch, message):
    with pytest.raises(TraceOverlapError, match=message):
        applied(patch)


@pytest.mark.parametrize(
    ("place", "header", "tick"),
    [("loops.py:11", 11, 12), ("loops.py:13", 12, 13), ("13", 12, 13), ("/far/loops.py:6", 6, 7), ("loops.py:7", 7, 7)],
)
def test_a_line_names_the_loop_around_it_or_itself(place, header, tick):
    loop = named_loop(Program("python loops.py"), place)
    assert (loop.header, loop.line) == (header, tick)


@pytest.mark.parametrize(
    ("place", "message"),
    [("loops.py:3", "compiled"), ("loops.py:99", "no Python statement"), ("x.py:1", "not found"), ("x", "FILE:LINE")],
)
def test_a_line_that_cannot_be_timed(place, message):
    with pytest.raises(TraceOverlapError, match=message):
        named_loop(Program("python loops.py"), place)


def test_the_main_loop_is_the_outermost_that_uses_the_gpu_for_longest():
    spans = {7: (0, 100), 10: (0, 10), 13: (20, 100)}
    callers = [{"file": "loops.py", "line": line, "first_ns": a, "last_ns": b} for line, (a, b) in spans.items()]
    assert str(main_loop(Program("python loops.py"), callers)) == "loops.py:11"


def test_the_same_loop_is_found_in_another_script():
    Path("new.py").write_text("import x\n" + LOOPS.replace("batch in loader", "i, batch in enumerate(loader)"))
    before = Program("python loops.py")
    assert str(same_loop(named_loop(before, "12"), before, Program("python new.py"))) == "new.py:13"


@pytest.mark.parametrize(("file", "place"), [("loops.py", "loops.py:13"), ("elsewhere.py", None)])
def test_the_loop_of_a_diagnosis_is_timed_if_the_program_has_its_file(file, place):
    loops = [Loop(3, 1, None, 0, 9), Loop(9, 1, 0, 0, 9, counted=True, line=SourceLine("a line", file, 13))]
    assert diagnosed_line(Program("python loops.py"), SimpleNamespace(loops=loops)) == place


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (["python", "loops.py", "a b"], "--patch fix.diff --trace t.sqlite -- python loops.py 'a b'"),
        (["./solver", "8"], "'./solver 8' 'CHANGED PROGRAM'"),
    ],
)
def test_the_command_with_which_a_recording_ends(command, words):
    assert command_to_try(command, Path("t.sqlite")) == f"traceoverlap try {words}"
