"""The names in a scrubbed copy. Each keeps all that the analysis reads from the original."""

import re
from pathlib import PureWindowsPath

from traceoverlap.core.frameworks import LIBRARY_TAG, framework_of, is_library_range, is_nccl
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.range_names import family_name

# PyTorch's own words for its operators, steps and loaders say nothing about a program. Their arguments might.
_PYTORCHS_OWN = re.compile(
    r"(aten::\w+|ProfilerStep#\d+|enumerate\(DataLoader\)#_\w+DataLoaderIter\.__next__)(?=$|, \w+ = )", re.ASCII
)
# The words with which nsys and CUPTI name their own work. Any other word in such a name may be a file's.
_OVERHEAD_WORDS = frozenset(
    """activity allocation analysis autograd_nvtx backtrace buffer chunk command compiler context created cuda
    cudaprofilerstop cuinit cupti cupti: data dlclose dlopen driver early exit extension finished flush full function
    hotkey in-process init initialization instrumentation interception lazy libraries loading management memory module
    name nvdec nvenc nvjpeg nvtx on openacc opengl os overhead plugins process profiling python pytorch request resource
    runtime sampling sampling: service stop thread tls triggered unknown uvm""".split()  # noqa: SIM905
)
_API_FUNCTION = re.compile(r"(?:__)?(?:cu|nv)\w{1,100}|INVALID|cbid_\d+", re.ASCII)
_GPU_MODEL = re.compile(r"[\w ().+-]{1,80}", re.ASCII)


def shareable_overhead(name: str) -> str:
    """The profiler's own words in the name of an overhead."""
    return " ".join(word for word in name.partition("(")[0].split() if word.lower() in _OVERHEAD_WORDS) or "Unknown"


def shareable_call(name: str) -> str:
    """The name of a function of CUDA's. Any other is no more use to the analysis than a placeholder."""
    return name if not name or _API_FUNCTION.fullmatch(name) else "call"


def shareable_gpu(name: object) -> str:
    """A GPU's name, unless it cannot be a model's."""
    return name if isinstance(name, str) and _GPU_MODEL.fullmatch(name) else ""


class Aliases:
    """The program's own names, numbered in the order in which they are asked for. Without `rename`, they stay."""

    def __init__(self, rename: bool) -> None:
        self.rename = rename
        self._numbers: dict[str, dict[str, int]] = {}
        self._files: dict[str, str] = {}

    def _number(self, kind: str, name: str) -> int:
        known = self._numbers.setdefault(kind, {})
        return known.setdefault(name, len(known) + 1)

    def kernel(self, full_name: str) -> str:
        """Kernels that have the same short name get the same alias."""
        if not self.rename or not full_name:
            return full_name
        name = short_kernel_name(full_name)
        number = self._number("kernel", name)
        prefix = "nccl_" if is_nccl(name) else ""
        return f"{prefix}kernel_{number}{_framework_tag(name)}"

    def range(self, label: str) -> str:
        """Ranges that differ only in a running number, such as steps, still do."""
        if not self.rename or not label:
            return label
        if own := _PYTORCHS_OWN.match(label):
            return own[0]
        family = family_name(label)
        alias = f"range_{self._number('range', family)}"
        if is_library_range(label):
            return f"{alias} {LIBRARY_TAG}{_framework_tag(label)}"
        instance = f" #{self._number(f'range {family}', label)}" if label != family else ""
        return alias + _framework_tag(label) + instance

    def function(self, name: str) -> str:
        return f"function_{self._number('function', name)}" if self.rename and name else name

    def file(self, path: str) -> str:
        """Its name without folders, with a number if another of the user's files has that name too."""
        if path not in self._files:
            parts, count = PureWindowsPath(path), 1
            name = f"file_{self._number('file', path)}.py" if self.rename else parts.name
            while name in self._files.values():
                count += 1
                name = f"{parts.stem}~{count}{parts.suffix}"
            self._files[path] = name
        return self._files[path]


def _framework_tag(name: str) -> str:
    framework = framework_of(name)
    return f" [{framework}]" if framework else ""
