"""The advice follows what the trace shows, and every snippet is one that ran on a GPU."""

import json
import re
import runpy
from dataclasses import replace

import numpy as np
import pytest
from exports import Export, edit
from places import ROOT
from runs import chunked, run

import traceoverlap
from traceoverlap.advice import advise
from traceoverlap.advice.snippets import PROGRAMS, snippets, source
from traceoverlap.core.frameworks import FRAMEWORKS, recognise
from traceoverlap.core.schema import LINES
from traceoverlap.core.trace import make_table
from traceoverlap.diagnose.cause import Suspects
from traceoverlap.diagnose.causes import CAUSES
from traceoverlap.diagnose.recipes import RECIPES, recipe
from traceoverlap.graph.program import OP
from traceoverlap.measure.study import study_trace
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub
from traceoverlap.replay.fixes.by_name import Fix

MEASURED = json.loads((ROOT / "benchmarks" / "advice.json").read_text(encoding="utf-8"))
US, MB = 1_000, 1_000_000
UP, DOWN, HOST_TO_HOST = 1, 2, 9
PAGEABLE, PINNED = 0, 1


class Loop:
    """Twelve steps in one stream, in which the host waits for each thing that it issues."""

    def __init__(self, tmp_path, *parts, driver_calls=False):
        self.export, self.now, self.driver_calls = Export(), 0, driver_calls
        for _ in range(12):
            for name, *values in parts:
                getattr(self, name)(*values)
        self.path = self.export.write(tmp_path / "loop.sqlite")

    def call(self, name, took_us):
        start, self.now = self.now + 5 * US, self.now + (5 + took_us) * US
        return self.export.call(name, start, self.now)

    def copy(self, kind, size, memory=PAGEABLE):
        took = 5 + size // (5_000 if memory == PAGEABLE else 50_000)
        name = "cuMemcpy" if self.driver_calls else "cudaMemcpy"
        call = self.call(name, took + 10)
        self.export.copy(self.now - (took + 3) * US, self.now - 3 * US, call, kind=kind, host=memory, bytes=size)

    def kernel(self, took_us=1_000):
        call = self.call("cuLaunchKernel" if self.driver_calls else "cudaLaunchKernel", 5)
        self.export.kernel(self.now + 2 * US, self.now + took_us * US, call)
        self.export.sync("cudaStreamSynchronize", self.now + US, self.now + (took_us + 3) * US, stream=13)
        self.now += (took_us + 3) * US

    def finding(self, cause, framework=None):
        result = traceoverlap.analyze(self.path, framework=framework)
        return next(finding for finding in result.findings if finding.cause == cause)


def advice_on(path, cause, fix, framework="cuda", **trace):
    """The advice if all operations were the suspects, on a machine with these properties."""
    study = study_trace(replace(read_trace(path), **trace), framework)
    steps, timing = np.flatnonzero(study.seen.program.enqueues == OP), study.seen.timing
    return advise(study, CAUSES[cause], fix, Suspects(steps, timing.start[steps], timing.end[steps], ""))


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    return chunked().write(tmp_path_factory.mktemp("advice") / "pipeline.sqlite")


@pytest.mark.parametrize("framework", PROGRAMS)
def test_every_snippet_ran_as_it_is_printed_with_equal_results_and_a_gain(framework):
    measured = MEASURED[framework]
    assert snippets(framework) == measured["snippets"], "run python benchmarks/advice.py on a GPU"
    assert {name.replace("-", "_") for name in snippets(framework)} <= {case["after"] for case in measured["cases"]}
    for case in measured["cases"]:
        assert case["equal"] and case["after_ms"] < 0.97 * case["before_ms"], case


@pytest.mark.parametrize("framework", PROGRAMS)
def test_snippets_are_short_and_whole(framework):
    assert len(snippets(framework)) == source(framework).count(" snippet: ")
    for name, code in snippets(framework).items():
        assert len(code.splitlines()) <= 18 and max(map(len, code.splitlines())) <= 100, name
        if framework == "cuda":
            assert code.count("{") == code.count("}"), name
        else:
            compile(code, name, "exec")


def test_the_manual_has_the_measured_figures():
    script = runpy.run_path(str(ROOT / "docs" / "make_advice.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_advice.py"


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_every_fix_has_advice_and_only_its_own_frameworks_code(pipeline, framework):
    for cause in CAUSES.values():
        for name in cause.fixes:
            text, code = advice_on(
                pipeline, cause.id, Fix(name, 5 if name in ("chunk", "buffers") else None), framework
            )
            assert text.endswith(".") and "None" not in text
            unmeasured = [recipe(one, framework) for one in RECIPES]
            for known in (*snippets(framework).values(), *unmeasured):
                code = code.replace(known, "")
            assert re.fullmatch(r"((const int )?(chunks|depth) = \d;?)?", code.strip()), (cause.id, code)


@pytest.mark.parametrize("framework", ["cuda", "numba", "cupy", "pytorch"])
@pytest.mark.parametrize(("up", "down", "name"), [(50 * MB, 4, "pin-upload"), (100_000, 50 * MB, "pin-download")])
def test_pinning_follows_the_direction_that_costs_the_time(tmp_path, framework, up, down, name):
    loop = Loop(tmp_path, ("copy", UP, up), ("kernel",), ("copy", DOWN, down))
    finding = loop.finding("pageable-memory", framework)
    assert snippets(framework)[name] in finding.snippet
    assert "DataLoader" not in finding.snippet + finding.advice  # the trace shows none
    assert ("give each its own part" in finding.advice) == (name == "pin-download")
    assert "50.0 MB takes up to 35.0 ms" in finding.advice
    assert ("every result pinned, 600 MB" in finding.advice) == (name == "pin-download")


def test_a_caller_of_the_driver_gets_words_unless_it_is_said_to_be_cpp(tmp_path):
    loop = Loop(tmp_path, ("copy", UP, 50 * MB), ("kernel",), driver_calls=True)
    finding = loop.finding("pageable-memory")
    assert finding.snippet == "" and "wait for it before you read or refill" in finding.advice
    assert "cudaMallocHost" in loop.finding("pageable-memory", "cuda").snippet


@pytest.mark.parametrize(("kind", "name"), [(UP, "side-upload"), (DOWN, "side-download")])
def test_a_side_stream_is_for_the_direction_that_moves_the_data(tmp_path, kind, name):
    loop = Loop(tmp_path, ("copy", kind, 50 * MB, PINNED), ("kernel",))
    assert advice_on(loop.path, "single-stream", Fix("copy-stream"), "cupy").snippet == snippets("cupy")[name]


def test_a_copy_between_host_buffers_leaves_cuda(tmp_path):
    loop = Loop(tmp_path, ("copy", HOST_TO_HOST, MB), ("kernel",))
    assert advice_on(loop.path, "blocking-copy", Fix("async")).snippet == snippets("cuda")["host-copy"]


@pytest.mark.parametrize(
    ("allocate", "free", "name"),
    [
        ("cudaMalloc", "cudaFree", "allocate-once"),
        ("cudaMallocAsync", "cudaFreeAsync", "keep-pool"),
        ("cudaHostAlloc", "cudaFreeHost", "pin-upload"),
    ],
)
def test_allocation_advice_follows_the_allocator(tmp_path, allocate, free, name):
    parts = ("call", allocate, 2_000), ("copy", UP, MB, PINNED), ("kernel",), ("call", free, 500)
    assert Loop(tmp_path, *parts).finding("allocation").snippet == snippets("cuda")[name]


@pytest.mark.parametrize("framework", PROGRAMS)
def test_logged_values_are_read_later(tmp_path, framework):
    loop = Loop(tmp_path, ("kernel", 200), *[("copy", DOWN, 4)] * 20)
    assert advice_on(loop.path, "host-sync", Fix("no-sync"), framework).snippet == snippets(framework)["read-later"]


def test_a_number_in_the_fix_is_in_the_snippet(pipeline):
    assert advice_on(pipeline, "no-chunking", Fix("chunk", 8)).snippet.startswith("const int chunks = 8;\n")
    assert advice_on(pipeline, "shallow-buffering", Fix("buffers", 4), "numba").snippet.startswith("depth = 4\n")


@pytest.mark.parametrize(
    ("cause", "fix", "words", "lacking"),
    [
        ("platform", "native-driver", "TCC", {"platform": "wsl"}),
        ("shared-gpu", "mps", "MPS", {"platform": "windows"}),
        ("page-faults", "prefetch", "Prefetch", {"platform": "wsl"}),
        ("page-faults", "prefetch", "cudaMemLocation", {"cuda_version": (12, 4)}),
        ("small-copies", "batch-copies", "cudaMemcpyBatchAsync", {"cuda_version": (12, 4)}),
        ("launch-overhead", "graph", "cudaGraphInstantiateWithFlags", {"cuda_version": (11, 2)}),
        ("lazy-loading", "warm-up", "CUDA_MODULE_LOADING", {"cuda_version": (11, 2)}),
    ],
)
def test_nothing_is_advised_that_the_driver_lacks(pipeline, cause, fix, words, lacking):
    having = {"platform": "windows" if cause == "platform" else "linux", "cuda_version": (13, 0)}
    assert words in "".join(advice_on(pipeline, cause, Fix(fix), **having))
    assert words not in "".join(advice_on(pipeline, cause, Fix(fix), **having | lacking))


def test_a_geforce_is_not_sent_to_tcc(tmp_path):
    path = chunked(gpu="NVIDIA GeForce RTX 3060").write(tmp_path / "geforce.sqlite")
    assert "TCC" not in advice_on(path, "platform", Fix("native-driver"), platform="windows").text


@pytest.mark.parametrize(("value", "version"), [("12040", (12, 4)), ("/home/me", None)])
def test_the_drivers_version_is_read_and_survives_scrubbing(tmp_path, value, version):
    path = chunked().write(tmp_path / "trace.sqlite")
    table = "TARGET_INFO_SYSTEM_ENV"
    edit(path, f"CREATE TABLE {table} (name, value); INSERT INTO {table} VALUES ('CudaDriverVersion', '{value}')")
    scrub(path, tmp_path / "scrubbed.sqlite")
    assert read_trace(path).cuda_version == read_trace(tmp_path / "scrubbed.sqlite").cuda_version == version


def test_a_terminal_does_not_wrap_a_snippet(pipeline, capsys):
    printed = [line.strip() for line in run(capsys, "analyze", pipeline)[1].splitlines()]
    code = snippets("cuda")["over-streams"].splitlines()
    assert max(map(len, code)) > 90  # with its indent, more than the 100 columns of a pipe
    assert all(line.strip() in printed for line in code)


@pytest.mark.parametrize(
    ("trace", "framework", "cause", "name", "words"),
    [
        ("field/tiles_naive", "cupy", "pageable-memory", "pin-both", "CuPy copies each input"),
        ("field/wave_pageable", "cupy", "pageable-memory", "pin-download", "if you keep every result"),
        ("field/embed_naive", "pytorch", "pageable-memory", "pin-download", "downloads"),
        ("field/resnet_pinned", "pytorch", "host-sync", "async-upload", ".item()"),
        ("field/jax_item", "jax", "host-sync", "read-later", "float(loss)"),
        ("made/empty_pool", "cuda", "allocation", "keep-pool", "release threshold"),
        ("made/host_to_host", "cuda", "blocking-copy", "host-copy", "host to host"),
        ("wild/mpas_julia_7", "other", "pageable-memory", None, "downloads"),
    ],
)
def test_real_programs_get_advice_that_fits(shared_trace, trace, framework, cause, name, words):
    result = traceoverlap.analyze(shared_trace(trace))
    finding = next(one for one in (result.steady or result).findings if one.cause == cause)
    assert (result.framework, words in finding.advice) == (framework, True)
    assert snippets(framework)[name] in finding.snippet if name else not finding.snippet


@pytest.mark.parametrize(
    ("kernel", "framework"),
    [("input_reduce_fusion_1", "jax"), ("julia_update_42", "other"), ("jacobi_84_gpu", "other"), ("fusion", "cuda")],
)
def test_jax_and_other_languages_are_recognised_even_after_renaming(tmp_path, kernel, framework):
    path = chunked(name=kernel).write(tmp_path / "trace.sqlite")
    scrub(path, tmp_path / "renamed.sqlite", rename=True)
    assert [traceoverlap.analyze(one).framework for one in (path, tmp_path / "renamed.sqlite")] == [framework] * 2


@pytest.mark.parametrize(("file", "framework"), [("train.py", "other"), ("main.cu", "cuda")])
def test_an_unknown_python_library_is_not_taken_for_cpp(pipeline, file, framework):
    lines = make_table(LINES, {"file": [file], "number": [1], "function": ["main"]})
    assert recognise(replace(read_trace(pipeline), lines=lines)) == framework


def test_small_copies_in_both_directions_get_one_snippet(pipeline):
    text, code = advice_on(pipeline, "small-copies", Fix("batch-copies"))
    assert code == snippets("cuda")["batch-upload"] and "both directions" in text
