"""Reading stack frames, telling the user's from a library's, and keeping that apart in a scrubbed copy."""

import sqlite3
from contextlib import closing

import pytest
from exports import check_sane, counts, edit, pipeline, rows
from sampled import IN_A_MODULE, SCRIPT, TORCH, mark, training

import traceoverlap
from traceoverlap.core.schema import SampleKind
from traceoverlap.core.trace import Selection
from traceoverlap.readers.frames import Frame, own_frames, own_native_frame
from traceoverlap.readers.narrowing import narrow
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub

PACKAGES = "/opt/venv/lib/python3.12/site-packages"


def main_lines(result):
    return {finding.cause: finding.by_line[0].line.name for finding in result.findings if finding.by_line}


def own(*files):
    return own_frames([Frame(file, 1, "f") for file in files])


@pytest.mark.parametrize(
    "file",
    [
        "/home/me/train.py",
        "train.py",
        "/home/me/torch/train.py",
        "/home/me/bin/train.py",
        "/home/me/lib/data.py",
        r"C:\Users\me\train.py",
        "/tmp/ipykernel_12/345.py",
        "<ipython-input-3-ab12>",
    ],
)
def test_the_users_files(file):
    assert own(IN_A_MODULE[0], file) == [False, True]


@pytest.mark.parametrize(
    "file",
    [
        f"{PACKAGES}/timm/models/resnet.py",
        "/usr/lib/python3/dist-packages/numpy/lib/npyio.py",
        "/opt/conda/lib/python3.11/threading.py",
        r"C:\Python312\Lib\threading.py",
        "/src/pytorch/torch/nn/modules/module.py",
        "/tmp/torchinductor_me/ab/cab12.py",
        "/opt/venv/bin/torchrun",
        "<frozen importlib._bootstrap>",
        "<string>",
        "",
    ],
)
def test_library_files(file):
    assert own(file, "/home/me/train.py") == [False, True]


def test_an_installed_program_is_the_users_but_a_thread_of_a_framework_is_not():
    program = f"{PACKAGES}/server/engine.py", f"{PACKAGES}/server/cli.py"
    assert own(IN_A_MODULE[0], *program, "/opt/venv/bin/serve") == [False, True, True, False]
    assert own(f"{TORCH}/utils/data/_utils/pin_memory.py", "/usr/lib/python3.12/threading.py") == [False, False]


@pytest.mark.parametrize(
    ("inner", "module"),
    [
        (["0x7f12"], "/home/me/app"),
        (["libcudart_static_4d8b", "cudaMemcpy"], "/home/me/app"),
        (
            ["cudaError cudaLaunchKernel<char>(char const*)", "__device_stub__Z5saxpyi(int)", "saxpy(int)"],
            "/home/me/app",
        ),
        (["void thrust::copy<std::pair<int, int> >(int)"], "/home/me/app"),
        (["gemm"], "/home/me/cuda/libcublasLt.so.12"),
        (["memcpy"], "/usr/lib/x86_64-linux-gnu/libc.so.6"),
        (["launch"], r"C:\Windows\System32\nvcuda64.dll"),
    ],
)
def test_native_frames_of_libraries_are_skipped(inner, module):
    stack = [*((symbol, module) for symbol in inner), ("void ns::Solver<float>::step(int)", "/home/me/libsolver.so")]
    assert own_native_frame(stack) == Frame("", 0, "ns::Solver::step")
    assert own_native_frame(stack[:-1]) is None


def test_samples_keep_the_innermost_line_of_the_user(tmp_path):
    export = pipeline()
    mark(export, 1500, [IN_A_MODULE, (SCRIPT, 7, "<lambda>"), (SCRIPT, 20, "main")])
    mark(export, 1600, [IN_A_MODULE])
    mark(export, 1700, [(SCRIPT, 30, "loader")], tid=9)  # makes no call
    mark(export, 2000, [(SCRIPT, 8, "main")], domain=2)
    trace = read_trace(export.write(tmp_path / "run.sqlite"))
    check_sane(trace)
    kinds = SampleKind.SAMPLE, SampleKind.BACKTRACE
    assert rows(trace.samples, "time_ns", "kind", "line") == [
        (1500, kinds[0], 0),
        (1600, kinds[0], -1),
        (2000, kinds[1], 1),
    ]
    assert rows(trace.lines, "file", "number", "function") == [(SCRIPT, 7, "<lambda>"), (SCRIPT, 8, "main")]
    assert rows(narrow(trace, Selection(), 2000, 3000).samples, "time_ns") == [2000]


@pytest.mark.parametrize(
    "damage",
    [
        "substr(jsonText, 1, 70)",
        "x'ff00fe'",
        "17",
        "'[]'",
        "'{\"a\": 1}'",
        '\'{"a": {"Frames": [1]}}\'',
        '\'{"a": {"Frames": null}}\'',
        "replace(jsonText, '\"File\": ', '\"File\": 99999999999999999999')",
        'replace(jsonText, \'"Line": 90\', \'"Line": "x"\')',
        "replace(hex(zeroblob(40000)), '0', '[')",
    ],
)
def test_damaged_frames_are_counted_and_the_others_still_name_the_line(tmp_path, damage):
    path = training().sampled().write(tmp_path / "run.sqlite")
    edit(path, f"UPDATE NVTX_EVENTS SET jsonText = {damage} WHERE rowid IN (50, 60, 70)")
    scrub(path, copy := tmp_path / "copy.sqlite")
    for result in map(traceoverlap.analyze, (path, copy)):
        assert counts(result.trace)["unusable_samples"] == 3
        assert main_lines(result)["pageable-memory"] == "train.py:3"


@pytest.mark.parametrize(
    "script",
    [
        "ALTER TABLE NVTX_EVENTS DROP COLUMN jsonText",
        "ALTER TABLE NVTX_EVENTS DROP COLUMN domainId",
        "UPDATE NVTX_EVENTS SET start = 'soon'",
        "UPDATE NVTX_EVENTS SET globalTid = NULL",
        "DELETE FROM StringIds WHERE value LIKE '%.py'",
    ],
)
def test_marks_that_cannot_be_read_leave_the_diagnosis_as_it_is(tmp_path, script):
    path = training().sampled().write(tmp_path / "run.sqlite")
    before = traceoverlap.analyze(path)
    scrub(edit(path, script), copy := tmp_path / "copy.sqlite")
    for after in map(traceoverlap.analyze, (path, copy)):
        assert (after.lines, after.lines_from, after.verdict[:40]) == ((), None, before.verdict[:40])


@pytest.mark.parametrize("how", ["sampled", "with_backtraces"])
def test_a_scrubbed_copy_has_the_same_lines_and_no_folder(tmp_path, how):
    path = getattr(training(), how)().write(tmp_path / "run.sqlite")
    scrub(path, once := tmp_path / "once.sqlite")
    scrub(once, twice := tmp_path / "twice.sqlite")
    assert b"SECRET" not in once.read_bytes()
    assert b"site-packages" not in once.read_bytes()
    assert traceoverlap.analyze(once).to_dict() == traceoverlap.analyze(path).to_dict()
    with closing(sqlite3.connect(once)) as first, closing(sqlite3.connect(twice)) as second:
        assert list(first.iterdump()) == list(second.iterdump())


def test_renaming_hides_files_and_functions_but_keeps_the_numbers(tmp_path):
    path = training().sampled().write(tmp_path / "run.sqlite")
    scrub(path, copy := tmp_path / "copy.sqlite", rename=True)
    assert not any(word in copy.read_bytes() for word in (b"train", b"conv"))
    assert read_trace(copy).samples == read_trace(path).samples
    assert main_lines(traceoverlap.analyze(copy))["pageable-memory"] == "file_1.py:3"


def test_files_of_one_name_stay_apart_in_a_scrubbed_copy(tmp_path):
    export = pipeline()
    for time_ns, folder in ((1500, "data"), (1600, "model")):
        mark(export, time_ns, [(f"/job/{folder}/utils.py", 7, "f")])
    scrub(export.write(tmp_path / "run.sqlite"), copy := tmp_path / "copy.sqlite")
    assert rows(read_trace(copy).lines, "file") == ["utils.py", "utils~2.py"]


@pytest.mark.parametrize("rename", [False, True])
def test_native_frames_of_a_scrubbed_copy(tmp_path, rename):
    export = pipeline()
    export.call("cudaGetDevice", 1895, 1899, callchainId=1)
    for depth, (symbol, module) in enumerate(
        (("gemm", "/SECRET/libcublas.so"), ("cudaFree", "/app"), ("main", "/app"))
    ):
        export.row(
            "CUDA_CALLCHAINS", id=1, stackDepth=depth, symbol=export.string(symbol), module=export.string(module)
        )
    scrub(export.write(tmp_path / "run.sqlite"), copy := tmp_path / "copy.sqlite", rename=rename)
    trace = read_trace(copy)
    assert rows(trace.lines, "function") == rows(trace.stacks, "frames")[0][-1:]
    # In a copy without modules, nothing says whose a frame is.
    trace = read_trace(edit(copy, "ALTER TABLE CUDA_CALLCHAINS DROP COLUMN module"))
    assert (len(rows(trace.stacks, "frames")[0]), trace.lines.num_rows) == (3, 0)


def test_a_real_run_has_the_same_lines_after_scrubbing(shared_trace, tmp_path):
    scrub(path := shared_trace("field/stacks_sampled"), copy := tmp_path / "copy.sqlite")
    assert b"/srv" not in copy.read_bytes()
    assert traceoverlap.analyze(copy).steady.lines == traceoverlap.analyze(path).steady.lines
