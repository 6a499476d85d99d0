"""Telling the user's own stack frames from those of libraries.

In Python, libraries are the standard library, generated code, and whatever was installed. If a whole stack is installed
code, its outermost package counts as the user's, unless it is a GPU framework. In C++, libraries are the system's and
NVIDIA's, and the CUDA runtime, Thrust, CUB and standard library functions that are compiled into the user's binary.
"""

import re
from collections.abc import Collection, Iterable, Sequence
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
_LIBRARY_SOURCE = re.compile(
    r"^/usr/(include|lib)/ | /include/(c\+\+|cccl|crt|cub|cuda|thrust)/ | /cuda[^/]*/(.+/)?include/ | \.stub\.c$",
    re.VERBOSE,
)
# Parts of packages that nobody copies into a project. The folder before them is one into which pip has installed.
_SURELY_INSTALLED = re.compile(r"(.+)/(torch/nn|numpy/(_?core|lib)|cupy/_\w+|numba/core|numba_cuda/numba|jax/_src)/")
SINGLE_FILE_LIBRARIES = ("typing_extensions.py", "six.py", "decorator.py", "threadpoolctl.py")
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


def packages_beside_libraries(files: Iterable[str]) -> set[str]:
    """The paths of the packages that share a folder with a well-known library, as they do after ``pip --target``.

    A folder that also holds a script is a project's, so what else it holds may be the user's.
    """
    paths = {file.replace("\\", "/") for file in files}
    folders = {match[1] for path in paths if not _INSTALLED.search(path) and (match := _SURELY_INSTALLED.match(path))}
    packages = set()
    for folder in folders:
        names = {path[len(folder) + 1 :].partition("/")[0] for path in paths if path.startswith(f"{folder}/")}
        if not any(name.endswith(".py") and name not in SINGLE_FILE_LIBRARIES for name in names):
            packages |= {f"{folder}/{name}" for name in names}
    return packages


def _package(file: str, installed: Collection[str]) -> str | None:
    """The name of the installed package that holds a file."""
    path = file.replace("\\", "/")
    if match := _INSTALLED.search(path):
        return match[1]
    while installed and path:
        folder, _, name = path.rpartition("/")
        if path in installed:
            return name
        path = folder
    return None


def own_frames(stack: Sequence[Frame], installed: Collection[str] = ()) -> list[bool]:
    """Which Python frames, innermost first, are the user's. Where all are installed code, the outermost package is.

    `installed` has the paths of packages that are installed outside site-packages.
    """
    packages = [_package(frame.file, installed) for frame in stack]
    own = [not (package or is_library_file(frame.file)) for frame, package in zip(stack, packages, strict=True)]
    if any(own):
        return own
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


def plain_name(symbol: str) -> str:
    """A C++ function's name, without its return type, template arguments and parameters."""
    name, count = symbol.replace("(anonymous namespace)::", ""), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return re.split(r"[(<]", name)[0].strip().rpartition(" ")[2]


@lru_cache(maxsize=4096)
def is_library_symbol(symbol: str) -> bool:
    """Whether a function is a library's, or has no name, whichever binary it is in."""
    return symbol.startswith("[") or bool(_LIBRARY_SYMBOL.search(plain_name(symbol)))


def own_native_frame(stack: Sequence[tuple[str, str]]) -> Frame | None:
    """The first frame of the user's own binary, among symbols and their modules, innermost first."""
    inner = ""
    for symbol, module in stack:
        name = plain_name(symbol)
        # For each kernel, nvcc writes a host function of the same name that calls a stub.
        is_kernel = "__device_stub" in inner and name.rpartition("::")[2] in inner
        place = _WITH_LINE.fullmatch(symbol)
        file, number = (place[2], int(place[3])) if place else ("", 0)
        if not (is_library_module(module) or is_library_symbol(symbol) or is_kernel or _LIBRARY_SOURCE.search(file)):
            return Frame(file, number, without_folders(name))
        inner = symbol
    return None
