"""Checks the profiler's cost and each recipe on five programs that nothing was fitted on. Needs a GPU and PyTorch.

python benchmarks/launch_bound.py [PROGRAM ...]

Each program is timed without a profiler, then recorded, and its step is predicted from the trace alone and with the
calibration. Then each recipe is made from its printed snippet and timed without a profiler, beside its prediction from
the real step time. All but the recipes with a larger batch must also end with the eager loop's loss.
"""

import argparse
import json
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

STEPS, WARM_UP, RUNS = 200, 20, 3
PROGRAMS = ("policy", "convolutions", "recurrent", "attention", "autoencoder")
RECIPES = ("fused-optimizer", "larger-batch=2", "compile", "graph")


def make_model(name):
    """The model, and the shape of one sample. Each gives ten numbers."""
    from torch import nn

    class Last(nn.Module):
        def forward(self, x):
            return (x[0] if isinstance(x, tuple) else x)[:, -1]

    def dense(*widths):
        return [one for a, b in pairwise(widths) for one in (nn.Linear(a, b), nn.GELU())]

    if name == "policy":
        return nn.Sequential(*dense(17, 64, 64), nn.Linear(64, 10)), (17,)
    if name == "convolutions":
        blocks = [one for _ in range(8) for one in (nn.Conv2d(16, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.SiLU())]
        return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(16 * 64, 10)), (16, 8, 8)
    if name == "recurrent":
        return nn.Sequential(nn.GRU(32, 64, 2, batch_first=True), Last(), nn.Linear(64, 10)), (24, 32)
    if name == "attention":
        layers = [nn.TransformerEncoderLayer(64, 4, 128, dropout=0.0, batch_first=True) for _ in range(4)]
        return nn.Sequential(*layers, Last(), nn.Linear(64, 10)), (16, 64)
    return nn.Sequential(*dense(256, 128, 64, 32, 16, 32, 64, 128, 256), nn.Linear(256, 10)), (256,)


def train(name, recipe, device):
    """Print the time for 32 samples, and the last loss. The batches come from a DataLoader that pins them."""
    import torch

    from traceoverlap.advice.snippets import snippets
    from traceoverlap.diagnose.recipes import recipe as code_of

    torch.manual_seed(0)
    model, shape = make_model(name)
    factor = 2 if recipe == "larger-batch=2" else 1
    samples = 32 * factor * (WARM_UP + STEPS)
    data = torch.utils.data.TensorDataset(torch.randn(samples, *shape), torch.randn(samples, 10))
    batches = torch.utils.data.BatchSampler(range(samples), 32 * factor, drop_last=True)
    loader = torch.utils.data.DataLoader(data, None, sampler=batches, num_workers=4, pin_memory=device == "cuda")
    names = {"torch": torch, "model": model.to(device), "loader": loader}
    names["optimizer"] = torch.optim.AdamW(model.parameters(), lr=1e-3, capturable=recipe == "graph")
    losses, times = [], []

    def forward_backward_update(x, y):
        loss = torch.nn.functional.mse_loss(names["model"](x), y)
        loss.backward()
        names["optimizer"].step()
        return loss

    def log(loss):
        losses.append(loss)
        if len(losses) in (WARM_UP, WARM_UP + STEPS):
            loss.item()  # waits for the GPU
            times.append(time.perf_counter())

    if recipe == "fused-optimizer":
        exec(code_of("fused-optimizer", "pytorch"), names)
    if recipe == "compile":
        exec(snippets("pytorch")["graph-training"], names)
    if recipe == "graph":
        exec(
            code_of("capture-training", "pytorch"),
            names | {"forward_backward_update": forward_backward_update, "log": log},
        )
    else:
        for x, y in loader:
            names["optimizer"].zero_grad()
            log(forward_backward_update(x.to(device), y.to(device)).detach())
    print(json.dumps({"step_ns": 1e9 * (times[1] - times[0]) / STEPS / factor, "loss": losses[-1].item()}))


def command(name, recipe):
    return [sys.executable, __file__, name, "--train", recipe]


def measured(name, recipe):
    """The median step of some fresh processes, and the last loss."""
    runs = [json.loads(subprocess.check_output(command(name, recipe)).splitlines()[-1]) for _ in range(RUNS)]
    return statistics.median(run["step_ns"] for run in runs), runs[0]["loss"]


def row(name, what, predicted_ns, range_ns, measured_ns, remark=""):
    low, high = range_ns
    times = f"{predicted_ns / 1e6:.3g} | {low / 1e6:.3g} to {high / 1e6:.3g} | {measured_ns / 1e6:.3g}"
    print(f"| {name} | {what} | {times} | {predicted_ns / measured_ns - 1:+.0%} | {remark} |", flush=True)


def check(name, folder):
    import traceoverlap
    from traceoverlap.readers.nsys.additions import ADDITIONS

    step_ns, loss = measured(name, "eager")
    calibrated, bare = folder / f"{name}.sqlite", folder / f"{name}-uncalibrated.sqlite"
    recording = [sys.executable, "-m", "traceoverlap", "record", "--no-analyze", "-o", calibrated, "--"]
    subprocess.run([*recording, *command(name, "eager")], check=True, stdout=subprocess.DEVNULL)
    with closing(sqlite3.connect(shutil.copyfile(calibrated, bare))) as db, db:
        db.execute(f"DROP TABLE IF EXISTS {ADDITIONS}")
    for trace in (bare, calibrated):
        own = traceoverlap.analyze(trace, steady=True).unprofiled
        row(name, own.source, own.step_ns, own.range_ns, step_ns)
    for recipe in RECIPES:
        answer = traceoverlap.whatif(calibrated, recipe, steady=True, step_time=round(step_ns))
        after_ns, after_loss = measured(name, recipe)
        differs = recipe != "larger-batch=2" and abs(after_loss / loss - 1) > 0.01
        range_ns = map(answer.per_step, answer.unprofiled.predicted_range_ns)
        row(
            name,
            recipe,
            answer.per_step(answer.unprofiled.predicted_ns),
            range_ns,
            after_ns,
            "DIFFERS" if differs else "",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"of {', '.join(PROGRAMS)}; default: all")
    parser.add_argument("--train", choices=("eager", *RECIPES), help="only run one program, with this recipe")
    parser.add_argument("--device", default="cuda", help="for --train")
    args = parser.parse_args()
    if unknown := set(args.programs) - set(PROGRAMS):
        parser.error(f"there is no program {min(unknown)}")
    names = args.programs or PROGRAMS
    if args.train:
        train(names[0], args.train, args.device)
        return
    print("| Program | Of | Predicted, ms | Range | Measured | Error | |\n|---|---|--:|---|--:|--:|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            check(name, Path(folder))


if __name__ == "__main__":
    main()
