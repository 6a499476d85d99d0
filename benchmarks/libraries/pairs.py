"""Record the library programs before and after each fix, on a machine with a GPU; or score such recordings.

    python benchmarks/libraries/pairs.py record FOLDER
    python benchmarks/libraries/pairs.py score FOLDER

With --torch-profiler, only the PyTorch programs count, and that profiler records them with its default settings.
Each recording is analysed with no option. A prediction for the steady step of one is held against that of the other.
"""

import argparse
import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import traceoverlap
from traceoverlap.record.job import record

# The program, the fixes that it already has, and those that are then made.
PAIRS = [
    ("torch.convnext", "", "pin"),
    ("torch.convnext", "", "pin,no-sync,copy-stream"),
    ("torch.convnext", "pin", "no-sync,copy-stream"),
    ("torch.features", "", "pin"),
    ("torch.features", "", "pin,no-sync"),
    ("torch.gpt", "", "no-sync"),
    ("torch.mobile", "", "graph"),
    ("torch.hungry", "", "input"),
    ("cupy.spectra", "", "pin"),
    ("cupy.spectra", "", "pin,no-sync,streams=3"),
    ("cupy.spectra", "pin", "no-sync,streams=3"),
    ("numba.springs", "", "resident"),
    ("jax.autoencoder", "", "no-sync"),
]
AT_ONCE = 3


def trace_of(folder: Path, suffix: str, program: str, *fixes: str) -> Path:
    return folder / ("+".join([program, *filter(None, ",".join(fixes).split(","))]) + suffix)


def pairs_of(suffix: str) -> list[tuple[str, str, str]]:
    return [pair for pair in PAIRS if suffix == ".sqlite" or pair[0].startswith("torch")]


def capture(trace: Path) -> None:
    command = [sys.executable, str(Path(__file__).with_name("programs.py")), *trace.stem.split("+")]
    lock = {"GPU_LOCK": str(trace.with_name("lock"))}
    if trace.suffix == ".json":
        print(trace.stem, subprocess.run(command, env=os.environ | lock | {"TORCH_TRACE": str(trace)}).returncode)
        return
    options = ["--trace=cuda"] * trace.name.startswith("jax")  # with NVTX, nsys loses part of a JAX run
    try:
        print(trace.stem, record(command, trace, env=lock, options=options))
    except traceoverlap.TraceOverlapError as error:
        print(trace.stem, error)


def record_all(folder: Path, suffix: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    traces = {
        trace_of(folder, suffix, program, has, *more) for program, has, fix in pairs_of(suffix) for more in ([], [fix])
    }
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(capture, sorted(trace for trace in traces if not trace.exists())))


def score(folder: Path, suffix: str) -> None:
    print("| Program | Has | Fix | Before | Predicted | Range | Confidence | Measured | Error |\n" + "|---" * 9 + "|")
    errors, held = [], 0
    for program, has, fix in pairs_of(suffix):
        answer = traceoverlap.whatif(trace_of(folder, suffix, program, has), fix, steady=True)
        measured = traceoverlap.analyze(trace_of(folder, suffix, program, has, fix), steady=True).step_ns / 1e6
        before, predicted, low, high = (
            answer.per_step(ns) / 1e6 for ns in (answer.wall_ns, answer.predicted_ns, *answer.predicted_range_ns)
        )
        errors.append(abs(predicted / measured - 1))
        held += low <= measured <= high
        times = f"{before:.3g} | {predicted:.3g} | {low:.3g} to {high:.3g} | {answer.confidence} | {measured:.3g}"
        print(f"| `{program}` | {has} | `{fix}` | {times} | {predicted / measured - 1:+.1%} |")
    print(
        f"\nMedian error {statistics.median(errors):.1%}, worst {max(errors):.0%}; "
        f"{sum(error <= 0.15 for error in errors)} of {len(errors)} within 15%; the range holds {held} times."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("record", "score"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torch-profiler", action="store_true")
    args = parser.parse_args()
    (record_all if args.action == "record" else score)(args.folder, ".json" if args.torch_profiler else ".sqlite")
