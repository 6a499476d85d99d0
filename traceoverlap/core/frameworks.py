"""Recognising the framework that made the calls, and NCCL's kernels, from the names in a trace."""

import re

import numpy as np

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.trace import Mask, Trace, column, labels

FRAMEWORKS = {
    "cuda": "CUDA C++",
    "numba": "numba",
    "cupy": "CuPy",
    "pytorch": "PyTorch",
    "jax": "JAX",
    "tensorrt": "TensorRT",
    "other": "another language or library",
}
_OTHER_NAMES = {
    "torch": "pytorch",
    "c++": "cuda",
    "cudac++": "cuda",
    "cpp": "cuda",
    "numbacuda": "numba",
    "trt": "tensorrt",
}
# Those whose calls are made by the interpreter's own thread. JAX is not one: XLA makes its calls, from C++ threads.
PYTHON_FRAMEWORKS = ("numba", "cupy", "pytorch")

# The first that matches a kernel's or a range's name wins: TensorRT and CuPy are often used beside PyTorch.
_SIGNS = (
    ("tensorrt", r"^trt_|generatedNativePointwise|^__myl_|genericReformat|ExecutionContext::|^TensorRT"),
    ("pytorch", r"elementwise_kernel|^reduce_kernel|multi_tensor_apply|CatArrayBatchedCopy|^aten::|^triton_(poi|red)_"),
    ("cupy", r"^cupy_"),
    ("numba", r"\[abi:v\d|cudapy"),
    # Julia; OpenACC and OpenMP offload, by NVIDIA's compilers and by Clang; TensorFlow, which may also use XLA.
    ("other", r"^julia_|_\d+_gpu(_+red)?$|^nvkernel_|^__omp_offloading_|^EigenMetaKernel"),
    ("jax", r"^(loop|input)_\w+_fusion(_\d+)?$|^gemm_fusion_dot|^wrapped_(broadcast|convert)|^(TSL:)?XlaModule"),
)
LIBRARY_TAG = "[library]"  # follows the alias of a library's range in a renamed trace
_LIBRARY_RANGES = re.compile(
    r"""^(aten|prims|autograd|torch|c10d|_c10d_functional|inductor|cub|thrust|cudf|raft|cuda|nvfuser|at)::
    | ^(nccl|NCCL|cudnn|cuDNN|cublas|cuBLAS|cufft|cusparse|cusolver|nvjpeg|MPI_|ucp_|nvte_|myelin)
    | ^\[(DALI|pl)\] | ^(TSL|XlaModule|Thunk|XlaPass)[:\#] | ^(ExecutionContext::|TensorRT)
    | ,\ (op_id|seq)\ =\  | ^enumerate\(DataLoader\) | ^Optimizer\.\w+\# | ^DistributedDataParallel\.
    | Backward\d+$ | ^record_param_comms$ | ^range_\d+\ \[library\]""",
    re.VERBOSE,
)
UPDATING_KERNEL = "multi_tensor_apply"  # in the name of each kernel of a PyTorch optimizer


def framework_named(text: str) -> str:
    """The id of the framework that a user means, in any letter case."""
    meant = re.sub(r"[\s_-]", "", text).casefold()
    if (found := _OTHER_NAMES.get(meant, meant)) not in FRAMEWORKS:
        raise TraceOverlapError(
            f"There is no advice for '{printable(text, 40)}'. Choose from: {', '.join(FRAMEWORKS)}."
        )
    return found


def framework_of(names: str) -> str | None:
    """The framework that some names, one per line, give away. A tag such as ``[numba]`` also does."""
    signs = ((framework, rf"{pattern}| \[{framework}\]( #\d+)?$") for framework, pattern in _SIGNS)
    return next((framework for framework, pattern in signs if re.search(pattern, names, re.MULTILINE)), None)


def readable_kernel_name(name: str) -> str:
    """numba appends a long signature to each kernel's name."""
    return re.sub(r"\[abi:v\d.*", " [numba]", name)


def _uses_only_the_driver(calls: set[str]) -> bool:
    """CUDA C++ launches and copies through the runtime. Other languages' bindings go straight to the driver."""
    issuing = [name for name in calls if re.match(r"cu(da)?(Launch|GraphLaunch|Memcpy)", name)]
    return bool(issuing) and not any(name.startswith("cuda") for name in issuing)


def recognise(trace: Trace) -> str:
    if framework := framework_of("\n".join([*labels(trace.ops), *labels(trace.ranges)[:10_000]])):
        return framework
    # A CuPy program with only its own raw kernels launches through the driver and copies through the runtime.
    calls = set(labels(trace.calls))
    if "cuLaunchKernel" in calls and "cudaMemcpyAsync" in calls and not any(c.startswith("cudaLaunch") for c in calls):
        return "cupy"
    in_python = any(file.endswith(".py") for file in trace.lines.column("file").to_pylist())
    return "other" if in_python or _uses_only_the_driver(calls) else "cuda"


def is_library_range(label: str) -> bool:
    """Whether a library opened this NVTX range, and not the user's own code."""
    return bool(_LIBRARY_RANGES.search(label))


def is_nccl(kernel_name: str) -> bool:
    return kernel_name.lower().startswith("nccl")


def communicating(trace: Trace) -> Mask:
    """The operations that are NCCL's."""
    named = np.array([is_nccl(name) for name in labels(trace.ops)])
    found: Mask = named[column(trace.ops, "name")] if named.any() else np.zeros(trace.ops.num_rows, np.bool_)
    return found


def _kernels_named(trace: Trace, pattern: str, names: str = "name") -> Mask:
    named = np.array([bool(re.search(pattern, name)) for name in labels(trace.ops, names)], np.bool_)
    return named[column(trace.ops, names)]


def updating(trace: Trace) -> Mask:
    """The kernels that go over all of a PyTorch model's parameters at once, as its optimizers' do."""
    return _kernels_named(trace, UPDATING_KERNEL)
