"""Run the programs of the edits' tests before and after each edit, with the real libraries on a GPU.

    python benchmarks/edits.py [numba] [cupy] [torch]     by default, each that is installed

The status is 1 if an edit changes what its program prints.
"""

import io
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path[:0] = [str(TESTS / "support"), str(TESTS / "experiment" / "edits")]

import test_array_edits  # noqa: E402
import test_keep_on_gpu  # noqa: E402
import test_torch_edits  # noqa: E402
from editing import NUMBA, TORCH, edited, program  # noqa: E402

from traceoverlap.experiment.edits import keep_on_gpu  # noqa: E402

CASES = [
    *((keep_on_gpu, program(NUMBA, code)) for code, *_ in test_keep_on_gpu.KEPT.values()),
    *((module, program(start, code)) for module, start, code, _ in test_array_edits.HITS),
    *((module, program(TORCH, code)) for module, code, _ in test_torch_edits.HITS),
]


def printed_by(text: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        exec(compile(text, "program.py", "exec"), {"__name__": "__main__"})
    return printed.getvalue()


def main() -> int:
    changed = 0
    for library in sys.argv[1:] or filter(find_spec, ("numba", "cupy", "torch")):
        for module, text in (case for case in CASES if library in case[1]):
            is_equal = printed_by(text) == printed_by(edited(module, text))
            changed += not is_equal
            print(f"{library:6} {module.KIND.name:20} {'equal' if is_equal else 'DIFFERS'}", flush=True)
    return int(changed > 0)


if __name__ == "__main__":
    sys.exit(main())
