"""Help, version and shell completion, as an installed user meets them."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from runs import run

import traceoverlap
from traceoverlap.cli import COMMANDS, build_parser, main


def python(*words):
    return subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("command", ["", *COMMANDS, "workloads run"])
def test_each_help_has_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    examples = re.findall(r"traceoverlap ([^)>|\n]+)", capsys.readouterr().out.partition("example:")[2])
    assert [example for example in examples if example.startswith(command)]
    for example in examples:
        assert build_parser().parse_args(shlex.split(example)).run


def test_the_module_runs_and_knows_its_version():
    assert python("-m", "traceoverlap", "--version") == f"traceoverlap {traceoverlap.__version__}\n"


def test_help_loads_no_heavy_package():
    loaded = python("-c", "import sys, traceoverlap.cli as cli; cli.build_parser(); print(*sys.modules)").split()
    assert {"numpy", "pyarrow", "rich", "plotly", "numba", "pandas", "distributed", "shtab"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("com", {"compare", "completion"}),
        ("check --m", {"--max-lost", "--max-idle", "--min-overlap"}),
        ("check --forbid host-", {"host-sync", "host-stall"}),
        ("export --format p", {"perfetto", "parquet"}),
        ("explain pageable-", {"pageable-memory"}),
        ("demo one_stream-", {"one_stream-faulty", "one_stream-fixed"}),
        ("analyze ra", {"rank0.sqlite", "rank1.sqlite"}),
        ("analyze rank0.sqlite ra", {"rank0.sqlite", "rank1.sqlite"}),
        ("compare rank0.sqlite rank1", {"rank1.sqlite"}),
    ],
)
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes(tmp_path, capsys, typed, offered):
    for name in ("rank0.sqlite", "rank1.sqlite"):
        (tmp_path / name).touch()
    script = f"""{run(capsys, "completion", "bash")[1]}
        COMP_WORDS=(traceoverlap {typed}); COMP_CWORD={len(typed.split())}
        $(complete -p traceoverlap | sed 's/.*-F \\([^ ]*\\).*/\\1/')
        printf '%s\\n' "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash"], input=script, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) == offered


@pytest.mark.parametrize(
    ("shell", "command"),
    [
        (
            "zsh",
            "fpath+=$PWD; autoload -U compinit; compinit -u -D; autoload +X $_comps[traceoverlap]; functions +",
        ),
        ("tcsh", "source ./_traceoverlap; complete"),
    ],
)
def test_other_shells_load_their_scripts(tmp_path, capsys, shell, command):
    (tmp_path / "_traceoverlap").write_text(script := run(capsys, "completion", shell)[1])
    assert "max-lost" in script
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    done = subprocess.run([shell, "-f", "-c", command], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "traceoverlap" in done.stdout
    assert done.stderr == ""
