"""Each workload's logic under numba's CUDA simulator, and the command that records the workloads."""

import json
import lzma
import os
import subprocess
import sys

import pytest
from nsys_tools import calls_of, fake_nsys

from traceoverlap import samples
from traceoverlap.cli import main
from traceoverlap.cli import workloads as command
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import gpu
from traceoverlap.workloads.catalogue import WORKLOADS

# Five chunks wrap round the four streams, and four frames round the ring of three.
TINY = {"chunks": 5, "size": 6, "rounds": 8, "bulk": 16, "steps": 2, "previews": 2, "rows": 2, "columns": 3}
TINY |= {"kept": 3, "frames": 4, "pixels": 3}


def simulate(*words, before=""):
    program = f"import runpy; {before}runpy.run_module('traceoverlap.workloads', run_name='__main__')"
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    return subprocess.run([sys.executable, "-c", program, *words], env=environment, capture_output=True, text=True)


def tiny(workload):
    return [f"{key}={TINY[key]}" for key in workload.sizes]


@pytest.mark.parametrize(
    ("workload", "variant"),
    [pytest.param(w, v, id=f"{w.name}-{v.name}") for w in WORKLOADS for v in w.variants],
)
def test_every_variant_computes_the_right_output(workload, variant):
    done = simulate(workload.name, variant.name, *tiny(workload))
    assert (done.returncode, done.stdout) == (0, "the output is right\n"), done.stderr


def test_the_output_check_notices_a_kernel_that_does_nothing():
    idle = "import traceoverlap.workloads.common as c; c.add_slowly = c.cuda.jit(lambda source, target, rounds: None); "
    done = simulate("one_stream", "fixed", "chunks=2", "size=3", before=idle)
    assert (done.returncode, done.stdout) == (1, "6 output values are wrong\n")


@pytest.mark.parametrize(
    ("words", "before", "message"),
    [
        (["nothing", "fixed"], "", "Choose from: pageable, one_stream"),
        (["pageable", "mended"], "", "Choose from: faulty, fixed"),
        (["pageable", "fixed", "chunks=0"], "", "whole number above 0"),
        (["pageable", "fixed", "fixed=1"], "", "chunks=16"),
        (["pageable", "fixed"], "import sys; sys.modules['nvtx'] = None; ", "traceoverlap[gpu]"),
    ],
)
def test_a_workload_that_cannot_run_gets_one_message(words, before, message):
    done = simulate(*words, before=before)
    assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 1


def test_the_list_names_every_workload_and_imports_no_numba():
    program = (
        "import sys; from traceoverlap.cli import main; main(['workloads', 'list']); print('numba' in sys.modules)"
    )
    lines = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.splitlines()
    assert {f"{workload.name}: {workload.about}" for workload in WORKLOADS} <= set(lines)
    assert lines[-1] == "False"


@pytest.fixture
def nsys(tmp_path, monkeypatch):
    """A machine whose GPU is the simulator, and whose nsys exports the same real trace for every run."""
    tool = fake_nsys(tmp_path / "nsight", export=samples.path("one_stream"))
    monkeypatch.setenv("TRACEOVERLAP_NSYS", str(tool))
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    monkeypatch.setattr(gpu, "find_driver", lambda: gpu.Driver(("Simulator",), "13.0", "1.2"))
    monkeypatch.setattr(command, "package_versions", dict)
    return tool


def run(folder, *words):
    return main(["workloads", "run", "one_stream", "-o", str(folder), "--set", "chunks=1", "--set", "size=2", *words])


def test_run_saves_both_variants_with_an_index_and_compares_them(nsys, tmp_path, capsys):
    assert run(tmp_path / "new") == 0
    assert "faulty --fix streams: predicted" in capsys.readouterr().out
    index = json.loads((tmp_path / "new" / "index.json").read_text())["traces"]
    assert list(index) == ["one_stream-faulty", "one_stream-fixed"]
    for name, entry in index.items():
        assert lzma.decompress((tmp_path / "new" / f"{name}.sqlite.xz").read_bytes()).startswith(b"SQLite")
        assert entry["command"][3:7] == [*name.split("-"), "chunks=1", "size=2"]
        assert (entry["gpu"], entry["output"]) == ("Simulator", "the output is right")


@pytest.mark.parametrize("name", ["one_stream-fixed.sqlite.xz", "index.json"])
def test_run_records_nothing_if_it_would_overwrite_a_file(nsys, tmp_path, capsys, name):
    (tmp_path / name).write_text("[]")
    assert run(tmp_path) == 2
    assert name in capsys.readouterr().err
    assert (calls_of(nsys), (tmp_path / name).read_text()) == ([["--version"]], "[]")


def test_run_without_a_gpu_points_to_the_samples_and_writes_nothing(nsys, tmp_path, monkeypatch, capsys):
    def absent():
        raise TraceOverlapError("No GPU.")

    monkeypatch.setattr(gpu, "find_driver", absent)
    assert run(tmp_path / "new") == 2
    assert "No GPU. 'traceoverlap demo'" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
