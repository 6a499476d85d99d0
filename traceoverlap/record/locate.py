"""Finding nsys and its importer, which installers put in many places and seldom on the PATH."""

import glob
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError

VARIABLE = "TRACEOVERLAP_NSYS"
INSTALL = (
    "Install Nsight Systems (developer.nvidia.com/nsight-systems, or 'conda install -c conda-forge nsight-compute')"
)

_SYSTEM_PREFIXES = ("/opt/nvidia", "/usr/local/cuda", "/usr/local/cuda-*", "/usr/local", "/usr/lib", "/opt/cuda")
_WINDOWS_PREFIXES = ("NVIDIA Corporation", "NVIDIA GPU Computing Toolkit/CUDA/v*")
_MACOS = "/Applications/NVIDIA Nsight Systems*.app/Contents/MacOS"
# Nsight Systems itself comes before the copy that Nsight Compute bundles.
_FOLDERS = (
    ("bin", "nsight-systems*/bin", "nsight-systems*/*/bin", "nsight-systems*/target-*", "Nsight Systems*/target-*"),
    ("hpc_sdk/*/*/profilers/Nsight_Systems/bin",),
    ("nsight-compute*/host/target-*", "nsight-compute*/*/host/target-*", "Nsight Compute*/host/target-*"),
)


def find_nsys(named: Path | None = None) -> Path:
    """Return the nsys to use: the one named, else that in TRACEOVERLAP_NSYS, else the first that is installed."""
    chosen = named or os.environ.get(VARIABLE)
    if chosen:
        in_full = os.path.abspath(chosen)  # a Path drops the ./ of ./nsys, which would then be looked for on the PATH
        found = shutil.which(chosen) or shutil.which(in_full) or shutil.which("nsys", path=in_full)
        if not found:
            raise TraceOverlapError(
                f"{'--nsys' if named else VARIABLE} names {chosen}, which is not a program. "
                "Give the full path of nsys, or leave it out to search for one."
            )
        return Path(found).absolute()
    for installed in _installed():
        return installed
    raise TraceOverlapError(
        f"nsys was not found on the PATH, in the CUDA toolkit or inside Nsight Compute. {INSTALL}, or set {VARIABLE} "
        "to its path. A SQLite export, made by 'nsys export --type sqlite REPORT' on another machine, needs no nsys."
    )


def _installed() -> Iterator[Path]:
    if on_path := shutil.which("nsys"):
        yield Path(on_path).absolute()
    prefixes = _prefixes()
    patterns = [f"{prefix}/{folder}" for kind in _FOLDERS for prefix in prefixes for folder in kind]
    for pattern in (*patterns, _MACOS):
        for folder in sorted(glob.glob(pattern), key=numbers_in, reverse=True):
            if found := shutil.which("nsys", path=folder):
                yield Path(found)


def _prefixes() -> list[str]:
    """Glob patterns for the folders that hold a toolkit or a profiler."""
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")]
    beside = [str(Path(tool).parent.parent) for name in ("nvcc", "ncu") if (tool := shutil.which(name))]
    prefixes = [glob.escape(prefix) for prefix in (*named, sys.prefix, *beside) if prefix]
    prefixes += [f"{prefix}/Library" for prefix in prefixes]  # conda on Windows
    if programs := os.environ.get("PROGRAMFILES"):
        prefixes += [f"{glob.escape(programs)}/{prefix}" for prefix in _WINDOWS_PREFIXES]
    return [*prefixes, *_SYSTEM_PREFIXES]


def numbers_in(text: str) -> tuple[int, ...]:
    """A sort key that puts 2025.10 after 2025.9."""
    return tuple(map(int, re.findall(r"\d+", text)))


def find_importer(nsys: Path) -> Path:
    """Return the QdstrmImporter that belongs to `nsys`. It turns a raw .qdstrm recording into a report."""
    home = nsys.resolve().parent
    for folder in (home, *sorted(home.parent.glob("*")), *sorted(home.parent.glob("nsight-systems*/host-*"))):
        if found := shutil.which("QdstrmImporter", path=str(folder)):
            return Path(found)
    if found := shutil.which("QdstrmImporter"):
        return Path(found)
    raise TraceOverlapError(
        f"{nsys} has no QdstrmImporter beside it, so it cannot turn a raw .qdstrm recording into a report. "
        "Install the full Nsight Systems of the same version, or read the .qdstrm on a machine that has it."
    )


def run_tool(command: Sequence[str | Path], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Run one of Nsight's programs and return its status, with all that it printed in `stdout`."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise cannot_start(command[0], error) from error
    if missing := re.search(r"error while loading shared libraries: ([^\s:]+)", done.stdout):
        advice = "Install the package that holds it"
        if missing[1].startswith("libdw."):
            advice = "Install it ('apt install libdw1' or 'dnf install elfutils-libs')"
        raise TraceOverlapError(
            f"{command[0]} cannot start, because the library {missing[1]} is missing. "
            f"{advice}, or add its folder to LD_LIBRARY_PATH."
        )
    return done


def has_option(nsys: Path, command: str, option: str) -> bool:
    """Whether this version of nsys knows an option. An older one refuses the whole command for it."""
    return option in run_tool([nsys, command, "--help"]).stdout


def cannot_start(program: str | Path, error: OSError) -> TraceOverlapError:
    return TraceOverlapError(
        f"Cannot start {program}: {error.strerror or error}. Set {VARIABLE} to an nsys built for this machine."
    )


def last_words(log: str) -> str:
    """The end of a tool's output on one line, without its progress bars and its libraries' logs."""
    noise = re.compile(r"\[[= ]*\d+%[= ]*\]|\[libprotobuf ")
    lines = [line.strip() for line in log.splitlines() if line.strip() and not noise.search(line)]
    return " ".join(lines[-4:])[-400:].rstrip(".:") or "it printed nothing"


def tool_version(tool: Path) -> str:
    """The version of nsys or its importer, such as ``2025.3.1``."""
    done = run_tool([tool, "--version"])
    version = re.search(r"\b20\d\d\.\d+\.\d+", done.stdout)
    if done.returncode or not version:
        raise TraceOverlapError(
            f"{tool} does not give a version of Nsight Systems ({last_words(done.stdout)}). "
            f"Set {VARIABLE} to a working nsys."
        )
    return version[0]
