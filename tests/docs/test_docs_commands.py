"""Every command in the manual runs here, runs in CI, or is marked as needing a GPU. Printed output is the real one."""

import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
from clusters import dask_cluster
from places import PAGES, ROOT

from traceoverlap import samples
from traceoverlap.cli import build_parser

NEEDS_A_GPU = "# needs a GPU"
EXAMPLE_SCHEDULER = "tcp://scheduler:8786"
TRACES = {
    "report.sqlite": samples.path("pageable-faulty"),
    "before.sqlite": samples.path("train"),
    "trace.sqlite": samples.path("train"),
    "after.sqlite": samples.path("train-fixed"),
    "train.pt.trace.json": ROOT / "tests" / "fixtures" / "train.pt.trace.json.xz",
    **{f"rank{rank}.sqlite": samples.path(f"sync_in_loop-{'faulty' if rank == 2 else 'fixed'}") for rank in range(4)},
    "job42/rank0.sqlite": samples.path("sync_in_loop-fixed"),
}
# Commands that would run this test again or rewrite the checkout, each with the file that runs it and its words there.
RUN_ELSEWHERE = {
    "ruff check .": (".ci/run", "ruff check ."),
    "ruff format --check .": (".ci/run", "ruff format --check ."),
    "mypy": (".ci/run", "mypy"),
    "lint-imports": (".ci/run", "lint-imports"),
    "pytest -n auto": (".ci/run", "pytest -n auto"),
    "python notebooks/refresh.py": ("tests/notebooks/test_course.py", "refresh.execute("),
}
# A benchmark only has to work here, so it gets little to do.
BRIEFLY = {
    "benchmarks/speed.py": "--runs 1",
    "benchmarks/questions.py": "--runs 1",
    "benchmarks/shapes.py": "--rows 2000",
    "benchmarks/kineto.py": "--runs 1 --gigabytes 0.005",
    "benchmarks/page.py": "| grep ' MB '",  # its own exit status depends on the time
}


class Command(NamedTuple):
    text: str
    needs_a_gpu: bool
    output: str | None  # as the page shows it, where "..." stands for any lines


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(page):
    for block in blocks(page, "sh"):
        for line in (line for line in block.splitlines() if line != NEEDS_A_GPU):
            for text in re.sub(r"\s+# .*", "", line).split(" && "):
                yield Command(text, block.startswith(NEEDS_A_GPU) or NEEDS_A_GPU in line, None)
    for block in blocks(page, "console"):
        for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            text, _, output = entry.partition("\n")
            yield Command(text, False, output)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with the traces that the examples speak of."""
    for name, packed in TRACES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(lzma.decompress(packed.read_bytes()))
    shutil.copytree(ROOT / "benchmarks", tmp_path / "benchmarks")
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "sample_traces" / "programs" / "train_before.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setenv("TRACEOVERLAP_CACHE", str(tmp_path))
    return tmp_path


def check_words(text):
    """For a command that cannot run here: its script exists, or traceoverlap accepts its options."""
    program, *words = shlex.split(text)
    if program == "traceoverlap":
        build_parser().parse_args(words)
    elif program == "python" and words[0] != "-m":
        assert (ROOT / words[0]).exists(), text


def check_install(text):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert shlex.split(text)[-1] in (".", *(f".[{extra}]" for extra in extras)), text


def run(text, output):
    text += "".join(f" {options}" for script, options in BRIEFLY.items() if script in text)
    done = subprocess.run(["bash", "-c", text], capture_output=True, text=True, timeout=300)
    shows_a_failed_check = "FAILED" in (output or "")
    assert done.returncode == shows_a_failed_check, f"{text}\n{done.stdout}{done.stderr}"
    if output is not None:
        pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in output.splitlines())
        assert re.fullmatch(pattern, done.stdout), f"{text} prints:\n{done.stdout}"


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=name_of)
def test_the_commands_of_a_page(page, folder, tmp_path_factory):
    for text, needs_a_gpu, output in commands(page):
        if needs_a_gpu:
            check_words(text)
        elif text.startswith("pip install"):  # .ci/check_install does install
            check_install(text)
        elif text in RUN_ELSEWHERE:
            file, words = RUN_ELSEWHERE[text]
            assert words in (ROOT / file).read_text(), text
        elif EXAMPLE_SCHEDULER in text:
            with dask_cluster(tmp_path_factory, 1) as (address, _):
                run(text.replace(EXAMPLE_SCHEDULER, address), output)
        elif "benchmarks/page.py" not in text or shutil.which("chromium"):
            run(text, output)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=name_of)
def test_the_python_of_a_page(page, folder):
    names = {}
    for block in blocks(page, "python"):
        code = compile(block, name_of(page), "exec")
        if not block.startswith(NEEDS_A_GPU):
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_no_command_hides_in_another_kind_of_block(page):
    fences = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    others = "".join(block for language, block in fences if language not in ("sh", "console"))
    assert not re.findall(r"^(?:\$ )?(?:traceoverlap|python|nsys|pip) .*", others, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_within_the_text_exist(page):
    text = page.read_text(encoding="utf-8")
    for script in re.findall(r"`python ([\w/]+\.py)", text):
        assert (ROOT / script).exists(), script
    for name, rest in re.findall(r"`traceoverlap ([a-z]+)([^`]*)`", text):
        usage = subprocess.run([sys.executable, "-m", "traceoverlap", name, "--help"], capture_output=True, text=True)
        assert usage.returncode == 0 and all(flag in usage.stdout for flag in re.findall(r"--[\w-]+", rest)), name
