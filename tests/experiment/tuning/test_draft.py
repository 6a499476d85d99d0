import shutil
import subprocess

import pytest

from traceoverlap.experiment.tuning.draft import Draft
from traceoverlap.experiment.tuning.own_files import find_own_file, read_draft


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return (tmp_path / "project").resolve()


def write(path, content=b"x = 1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize(
    ("name", "old"),
    [
        ("a.py", b"x = 1\ny = 2\n"),
        ("src/my program.py", b"x = 1\r\ny = 2\r\n"),
        ("a.py", b"y = 2\nx = 1"),
        ("a.py", b"# coding: latin-1\nx = 1  # \xe9\x0c\x85\n"),
        ("\xe9.py", b"\xef\xbb\xbfx = 1\n"),
    ],
)
def test_git_applies_the_diff_byte_for_byte(here, name, old):
    path, new = write(here / name, old), old.replace(b"x = 1", b"x = 3")
    draft = read_draft([path], []).with_file(path, new)
    subprocess.run(["git", "apply"], input=draft.diff().encode(errors="surrogateescape"), check=True)
    assert path.read_bytes() == new


def test_lines_keep_their_old_numbers(here):
    old = b"a = 1\nfor i in r:\n    k[1, 2](a)\nprint(a)\n"
    new = b"a = 1\nd_a = up(a)\nfor i in r:\n    wait()\n    k[1, 2](d_a)\nprint(a)\n"
    draft = Draft({here: old}, {here: new})
    assert [draft.old_line(here, line) for line in range(1, 7)] == [1, 2, 2, 3, 3, 4]


def test_a_file_of_another_machine_is_found_by_the_end_of_its_path(here):
    write(here / "train.py")
    path = write(here / "src" / "train.py")
    assert find_own_file("/home/other/src/train.py", [here]) == path
    assert find_own_file(r"C:\code\src\train.py", [here]) == path


def test_only_the_users_own_python_files_are_edited(here):
    outside = write(here.parent / "outside.py")
    installed = write(here / ".venv" / "site-packages" / "library.py")
    write(here / "library.py")
    (here / "link.py").symlink_to(outside)
    for named in (outside, installed, "../outside.py", "link.py", write(here / "notes.txt"), "a\0.py"):
        assert find_own_file(str(named), [here]) is None


def test_a_file_that_cannot_be_parsed_is_left_out_with_a_warning(here):
    warnings = []
    paths = [write(here / "bad.py", b"def (\n"), write(here / "good.py"), write(here / "odd.py", b"x = '\xff'\n")]
    assert list(read_draft(paths, warnings).original) == [here / "good.py"]
    assert [warning.partition(":")[0] for warning in warnings] == ["bad.py was left out", "odd.py was left out"]
