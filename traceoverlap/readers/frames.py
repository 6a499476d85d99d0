"""Telling the user's own stack frames from those of libraries."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

LIBRARY = "<library>"  # what scrub writes in place of a library's folders

_FOLDERS = re.compile(r"(?<![\w.~-])(?:[A-Za-z]:)?[\w.~-]*(?<!operator)[/\\](?:[^/\\()]+[/\\])*")
_INSTALLED = re.compile(r"(?:^|/)(?:site|dist)-packages/([^/]+)")
_LIBRARY_FILE = re.compile(
    r"""^<(?!stdin>|ipython-input|cell)                     # frozen modules and generated code
    | (^|/)(site|dist)-packages/ | /lib(64)?/(python|pypy)\d[\d.]*t?(/|\.zip) | ^[A-Za-z]:/.*/Lib/
    | /(bin|Scripts)/[^/.]+(\.exe/.*)?$                     # the launcher of an installed command
    | /torchinductor_[^/]*/ | /\.cache/ | /__autograph_generated | /(target|host)-(linux|windows)-[^/]+/
    | /torch/(nn|autograd|optim|utils|cuda|amp|distributed|_\w+)/ | /torch/_\w+\.py$ | /jax/_src/ | /cupyx?/_\w+/""",
    re.VERBOSE,
)
_NEVER_THE_PROGRAM = re.compile(
    r"(torch\w*|triton|cupy\w*|numba\w*|jax\w*|tensor(rt|flow|board)\w*|nvidia|cuda|tqdm|ipykernel\w*|IPython)(\.py)?"
)
_LIBRARY_MODULE = re.compile(
    r"""^$ | ^[<\[] | ^(/usr(/local)?)?/lib(32|64)?/ | /(site|dist)-packages/ | ^[A-Za-z]:/Windows/
    | (^|/)(lib)?(python[\d.]*t?|julia[\w-]*|c|m|dl|rt|pthread|stdc\+\+|gcc_s|[gi]?omp5?|ld-[\w.-]+|mpi(ch|_\w+)?
        | cuda|cudart\w*|cupti\w*|cublas\w*|cudnn\w*|cufft\w*|curand\w*|cusolver\w*|cusparse\w*|cutensor\w*|npp\w+|nccl
        | nv(cuda|idia|infer|jpeg|rtc|omp|hpc|shmem)[\w-]*|acc(host|device|cuda)\w*|torch\w*|c10\w*|ToolsInjection\w*
      )(-[\d.]+)?(\.so[\d.]*|\.dll|\.exe)?$""",
    re.VERBOSE,
)
# The CUDA runtime and header libraries are compiled into the user's binary, so only their names give them away.
_LIBRARY_SYMBOL = re.compile(
    r"""^$ | ^0x | ^\[ | ^_start$ | ^(__cuda|__nv|__libc|__device_stub|__wrapper__device_stub|libcudart)
    | ^cu(da|blas|dnn|fft|rand|solver|sparse)?[A-Z] | ^nccl[A-Z]
    | ^(cudart|cuda|thrust|cub|cutlass|std|__gnu_cxx|Kokkos|RAJA|at|c10|torch)::""",
    re.VERBOSE,
)
_WITH_LINE = re.compile(r"(.*) \(([^()]+):(\d{1,9})\)")
_BACKWARD = ("_engine_run_backward", "backward", "grad")


class Frame(NamedTuple):
    """A row of the table `lines`."""

    file: str
    number: int
    function: str


def without_folders(text: str) -> str:
    """Cut each path in a frame, such as ``main (/home/me/app.cu:12)``, down to its last part."""
    return _FOLDERS.sub("", text)


@lru_cache(maxsize=4096)
def is_library_file(file: str) -> bool:
    return not file or bool(_LIBRARY_FILE.search(file.replace("\\", "/")))


def _package(file: str) -> str | None:
    match = _INSTALLED.search(file.replace("\\", "/"))
    return match[1] if match else None


def own_frames(stack: Sequence[Frame]) -> list[bool]:
    """Which Python frames, innermost first, are the user's. Where all are installed code, the outermost package is."""
    own = [not is_library_file(frame.file) for frame in stack]
    if any(own):
        return own
    packages = [_package(frame.file) for frame in stack]
    program = next(filter(None, reversed(packages)), None)
    if program is None or _NEVER_THE_PROGRAM.fullmatch(program):
        return own
    return [package == program for package in packages]


def waits_for_autograd(stack: Sequence[Frame]) -> bool:
    """Whether a Python thread has handed a backward pass to PyTorch's own thread."""
    return bool(stack) and stack[0].function in _BACKWARD and is_library_file(stack[0].file)


def is_library_module(module: str) -> bool:
    """Whether a binary is not the user's."""
    return bool(_LIBRARY_MODULE.search(module.replace("\\", "/")))


def _plain_name(symbol: str) -> str:
    """A C++ function's name, without its return type, template arguments and parameters."""
    name, count = symbol.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return re.split(r"[(<]", name)[0].strip().rpartition(" ")[2]


@lru_cache(maxsize=4096)
def is_library_symbol(symbol: str) -> bool:
    """Whether a function is a library's, or has no name, whichever binary it is in."""
    return symbol.startswith("[") or bool(_LIBRARY_SYMBOL.search(_plain_name(symbol)))


def own_native_frame(stack: Sequence[tuple[str, str]]) -> Frame | None:
    """The first frame of the user's own binary, among symbols and their modules, innermost first."""
    inner = ""
    for symbol, module in stack:
        name = _plain_name(symbol)
        # For each kernel, nvcc writes a host function of the same name that calls a stub.
        is_kernel = "__device_stub" in inner and name.rpartition("::")[2] in inner
        if not (is_library_module(module) or is_library_symbol(symbol) or is_kernel):
            match = _WITH_LINE.fullmatch(without_folders(symbol))
            file, number = (match[2], int(match[3])) if match else ("", 0)
            return Frame(file, number, without_folders(name))
        inner = symbol
    return None
