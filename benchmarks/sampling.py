"""What recording costs a PyTorch program, with and without Python sampling. Needs a GPU, nsys and PyTorch.

python benchmarks/sampling.py --runs 4
"""

import argparse
import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from traceoverlap.record.capture import Capture
from traceoverlap.record.job import record_capture

WAYS = {"No profiler": None, "--no-python-sampling": Capture(), "Default": Capture(python_sampling=True)}
LOOPS = [sys.executable, __file__, "--loops"]


def median_ms(step, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times[count // 5 :])


def time_loops():
    import torch

    def training_step(width, batch):
        layers = [layer for _ in range(8) for layer in (torch.nn.Linear(width, width), torch.nn.ReLU())]
        model, data = torch.nn.Sequential(*layers).cuda(), torch.ones(batch, width, device="cuda")
        return lambda: (model(data).sum().backward(), torch.cuda.synchronize())

    times = {
        "Step bound by kernels, ms": median_ms(training_step(2048, 4096), 20),
        "Step bound by launches, ms": median_ms(training_step(64, 64), 400),
        "Pure Python, ms": median_ms(lambda: sum(number * number for number in range(100_000)), 50),
    }
    print(json.dumps(times))


def run_once(capture):
    began, size = time.perf_counter(), 0
    if capture is None:
        printed = subprocess.run(LOOPS, capture_output=True, text=True, check=True).stdout
    else:
        with tempfile.TemporaryDirectory() as folder:
            trace, out = Path(folder, "trace.sqlite"), io.StringIO()
            record_capture(LOOPS, trace, capture, stdout=out)
            printed, size = out.getvalue(), trace.stat().st_size
    return json.loads(printed) | {"Whole command, s": time.perf_counter() - began, "Export, MB": size / 1e6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--loops", action="store_true", help="be the program that is recorded")
    args = parser.parse_args()
    if args.loops:
        time_loops()
        return
    rounds = [{way: run_once(capture) for way, capture in WAYS.items()} for _ in range(args.runs)]
    print(f"| Median (least to most) | {' | '.join(WAYS)} |\n|---|---|---|---|")
    for figure in rounds[0]["Default"]:
        columns = [[found[way][figure] for found in rounds] for way in WAYS]
        cells = [f"{statistics.median(runs):.3g} ({min(runs):.3g} to {max(runs):.3g})" for runs in columns]
        print(f"| {figure} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
