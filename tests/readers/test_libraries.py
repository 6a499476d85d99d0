"""A frame is a library's by where it was installed, in both readers; and why a trace has no frames."""

import time

import pytest
from exports import edit, pipeline, rows
from runs import run
from sampled import mark, training

from traceoverlap.readers.kineto.python_frames import own_frame
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub
from traceoverlap.record.provenance import add_provenance


def install(folder, name, *files, from_a_folder=False):
    """As `pip install --target folder` would."""
    info = folder / f"{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "RECORD").write_text("".join(f"{file},sha256=0,1\n" for file in files))
    if from_a_folder:
        (info / "direct_url.json").write_text("{}")
    for file in files:
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).touch()


def sampled(path, *stacks):
    export = pipeline()
    for number, stack in enumerate(stacks):
        mark(export, 1500 + number, [(str(file), 1, "f") for file in stack])
    return export.write(path)


def own_files(path):
    """Those of a trace, which its scrubbed copy must agree with."""
    scrub(path, copy := path.with_name("copy.sqlite"))
    names, of_the_copy = (rows(read_trace(one).lines, "file") for one in (path, copy))
    assert sorted(name.rpartition("/")[2] for name in names) == sorted(of_the_copy)
    return sorted(of_the_copy)


@pytest.mark.parametrize("target", ["libs", "project"])
def test_record_knows_what_pip_has_installed_in_any_folder(tmp_path, target):
    libraries, project = tmp_path / target, tmp_path / "project"
    install(libraries, "rare", "rare/engine.py", "helper.py")
    stacks = (
        [libraries / "rare/engine.py", project / "datasets/coco.py", project / "train.py"],
        [libraries / "helper.py", project / "train.py"],
    )
    add_provenance(path := sampled(tmp_path / "run.sqlite", *stacks), time.time_ns())
    assert own_files(path) == ["coco.py", "train.py"]


def test_a_package_beside_pytorch_is_installed_too(tmp_path):
    stacks = (
        ["/opt/libs/torch/nn/linear.py", "/opt/libs/typing_extensions.py", "/job/datasets/coco.py"],
        ["/opt/libs/rare/engine.py", "/job/train.py"],
        ["/opt/libs/torch/functional.py", "/opt/libs/server/loop.py", "/opt/libs/server/main.py"],
    )
    assert own_files(sampled(tmp_path / "run.sqlite", *stacks)) == ["coco.py", "loop.py", "train.py"]


def test_a_package_beside_pytorch_and_a_script_is_the_users(tmp_path):
    stack = ["/job/torch/nn/linear.py", "/job/models/net.py", "/job/train.py"]
    assert own_files(sampled(tmp_path / "run.sqlite", stack)) == ["net.py"]


@pytest.mark.parametrize(
    ("file", "is_own"),
    [
        ("vllm/engine/llm_engine.py", False),
        ("keras/src/layers/layer.py", False),
        ("datasets/arrow_dataset.py", False),
        (r"datasets\formatting\formatting.py", False),
        ("multiprocessing/queues.py", False),
        ("threading.py", False),
        ("typing_extensions.py", False),
        ("datasets/coco.py", True),
        ("tokenizers/bpe.py", True),
        ("code/train.py", True),
        ("train.py", True),
    ],
)
def test_whose_file_it_is_in_a_pytorch_trace(file, is_own):
    assert bool(own_frame(f"{file}(3): step")) == is_own


def test_a_dependency_that_is_installed_here_is_a_library_in_a_pytorch_trace(tmp_path, monkeypatch):
    install(tmp_path, "seldom", "seldom/engine.py")
    install(tmp_path, "mine", "mine/model.py", from_a_folder=True)
    monkeypatch.syspath_prepend(tmp_path)
    files = "seldom/engine.py", "seldom/my_addition.py", "mine/model.py"
    assert [bool(own_frame(f"{file}(3): step")) for file in files] == [False, True, True]


def hint(capsys, path):
    return " ".join(run(capsys, "analyze", path)[1].split())


def test_the_report_says_that_nsys_refused_to_sample_this_python(tmp_path, capsys):
    export = training().export
    text = "Unsupported Python version detected: 3.14.8 | SECRET. Python Sampling requires Python version 3.9 or later."
    export.row("DIAGNOSTIC_EVENT", severity=3, text=text)
    scrub(path := export.write(tmp_path / "run.sqlite"), copy := tmp_path / "copy.sqlite")
    for printed in (hint(capsys, path), hint(capsys, copy)):
        assert "cannot sample Python 3.14." in printed and "traceoverlap record" not in printed
    assert b"SECRET" not in copy.read_bytes()


@pytest.mark.parametrize(("version", "too_old"), [("2024.3.1.7", True), ("2023.4.4", True), ("2024.10.1", False)])
def test_the_report_says_that_an_old_nsys_exports_no_frames(tmp_path, capsys, version, too_old):
    export = training().sampled()
    export.row("META_DATA_EXPORT", name="EXPORT_PRODUCT_VERSION", value=version)
    printed = hint(capsys, edit(export.write(tmp_path / "run.sqlite"), "UPDATE NVTX_EVENTS SET jsonText = NULL"))
    assert (f"nsys {version} exports no Python frames" in printed) == too_old
    assert ("--include-json" in printed) != too_old
