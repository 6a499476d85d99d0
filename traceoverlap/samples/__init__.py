"""Real recordings of the bundled workloads, to try traceoverlap without a GPU.

Each is named ``WORKLOAD-VARIANT``, and does its work twice. Its NVTX range ``run`` is the second time::

    traceoverlap.analyze(samples.path("pageable-faulty"), nvtx="run")

``train`` and ``train-fixed`` are an ordinary PyTorch program instead. They have Python frames, and no range.
"""

import filecmp
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.workloads.catalogue import WORKLOADS, find_workload

__all__ = ["Sample", "describe", "names", "path", "source"]

_PACKAGE = Path(__file__).resolve().parents[1]
# Recordings of programs in sample_traces/programs/, which are no workloads.
PROGRAMS = {
    "train-faulty": "A first draft of a PyTorch training loop, with the lines that lose its time",
    "train-fixed": "The same loop, with the printed advice pasted in",
}


@dataclass(frozen=True)
class Sample:
    """What a sample shows, and how it was recorded."""

    name: str
    workload: str
    variant: str
    about: str
    command: tuple[str, ...]  # with every size spelt out
    environment: dict[str, str]  # what the variant sets
    output: str  # the workload's verdict on its own result
    gpu: str
    versions: dict[str, str]


def _folder() -> Path:
    """The samples are inside the package in a wheel, and beside it in a checkout."""
    for parent in (_PACKAGE, _PACKAGE.parent):
        if (parent / "sample_traces" / "index.json").is_file():
            return parent / "sample_traces"
    raise TraceOverlapError("The sample traces are missing from this installation. Install traceoverlap again.")


def programs_folder() -> Path:
    """Where the source files of `PROGRAMS` are."""
    return _folder() / "programs"


def folder_of_source(trace: Path) -> Path | None:
    """`programs_folder` if the file is a recording of one of `PROGRAMS`, or a copy of one."""
    with suppress(OSError, ValueError, TraceOverlapError):
        if any(filecmp.cmp(trace, _folder() / f"{name}.sqlite.xz", shallow=False) for name in PROGRAMS):
            return programs_folder()
    return None


@cache
def _index() -> dict[str, Any]:
    traces: dict[str, Any] = json.loads((_folder() / "index.json").read_bytes())["traces"]
    return traces


def names() -> list[str]:
    """The name of every workload's sample."""
    every = (f"{workload.name}-{variant.name}" for workload in WORKLOADS for variant in workload.variants)
    return [name for name in every if name in _index()]


def _about(workload_name: str, variant_name: str) -> str:
    name = f"{workload_name}-{variant_name}"
    if name in PROGRAMS:
        return PROGRAMS[name]
    if workload_name not in {workload.name for workload in WORKLOADS}:
        choices = [*PROGRAMS, *(workload.name for workload in WORKLOADS)]
        raise TraceOverlapError(
            f"There is no sample '{name.removesuffix('-faulty')}'. Choose from: {', '.join(choices)}."
        )
    workload = find_workload(workload_name)
    return workload.about if variant_name == "faulty" else workload.variant(variant_name).about


def describe(name: str) -> Sample:
    """Describe a sample. Here and below, a workload's name alone means its faulty variant."""
    workload_name, _, variant_name = name.partition("-")
    variant_name = variant_name or "faulty"
    name = f"{workload_name}-{variant_name}"
    about = _about(workload_name, variant_name)
    entry = _index()[name]
    return Sample(
        name=name,
        workload=workload_name,
        variant=variant_name,
        about=about,
        command=tuple(entry["command"]),
        environment=dict(entry["environment"]),
        output=entry["output"],
        gpu=entry["gpu"],
        versions=dict(entry["versions"]),
    )


def path(name: str) -> Path:
    """A sample's compressed SQLite export, which every reader opens as it is."""
    return _folder() / f"{describe(name).name}.sqlite.xz"


def source(name: str) -> str:
    """The program that a sample records. It is read as text, so it needs no GPU package."""
    sample = describe(name)
    if sample.name in PROGRAMS:
        return (programs_folder() / sample.command[-1]).read_text(encoding="utf-8")
    module = find_workload(sample.workload).module
    return (_PACKAGE / "workloads" / f"{module}.py").read_text(encoding="utf-8")
