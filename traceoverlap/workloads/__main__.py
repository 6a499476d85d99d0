"""Run one variant of a workload: ``python -m traceoverlap.workloads NAME VARIANT [SIZE=N ...]``."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.workloads.catalogue import find_workload

_GPU_EXTRA = "Install the GPU extra with: pip install 'traceoverlap[gpu]', or 'traceoverlap[gpu-cu12]' for CUDA 12."


def _run(name: str, variant_name: str, assignments: Sequence[str]) -> int:
    workload = find_workload(name)
    variant = workload.variant(variant_name)
    sizes = workload.resized(assignments)
    os.environ.pop("CUDA_LAUNCH_BLOCKING", None)  # left over in the shell, it would plant a second fault
    os.environ.update(variant.environment)  # the driver reads these once, as it starts
    try:
        program = importlib.import_module(f"traceoverlap.workloads.{workload.module}")
    except ImportError as error:
        raise TraceOverlapError(f"The workloads need a package that is missing ({error}). {_GPU_EXTRA}") from error
    if not program.cuda.is_available():
        raise TraceOverlapError(
            "numba.cuda finds no usable GPU. Run 'traceoverlap doctor' to see why, "
            "or 'traceoverlap demo' for recordings of the same workloads."
        )
    wrong = program.main(**sizes, **variant.settings)
    print(f"{wrong:,} output values are wrong" if wrong else "the output is right")
    return 1 if wrong and not variant.races else 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m traceoverlap.workloads", description="Run one workload.")
    parser.add_argument("name", help="see 'traceoverlap workloads list'")
    parser.add_argument("variant", help="such as faulty or fixed")
    parser.add_argument("sizes", nargs="*", metavar="SIZE=N", help="such as chunks=8")
    args = parser.parse_args()
    try:
        return _run(args.name, args.variant, args.sizes)
    except TraceOverlapError as error:
        print(f"traceoverlap: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
