"""Check that the Python recipes give the results of the plain code: python benchmarks/recipes.py FRAMEWORK...

It needs a GPU, unless NUMBA_ENABLE_CUDASIM=1 is set for numba, or PyTorch is to check its recipes on the CPU.
"""

import importlib
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from traceoverlap.diagnose.recipes import RECIPES

SIZE, STEPS = 24, 4


def run(name, framework, **names):
    """Run a recipe as it is printed, and return its variables."""
    exec(RECIPES[name][framework], names)
    return names


def library(framework):
    """The names that a framework's recipes use, and how to put an array on its device."""
    if framework == "numba":
        cuda = importlib.import_module("numba.cuda")
        return {"cuda": cuda, "np": np, "blocks": 2, "threads": 4}, cuda.to_device
    if framework == "pytorch":
        torch = importlib.import_module("torch")
        return {"torch": torch}, lambda array: torch.tensor(
            array, device="cuda" if torch.cuda.is_available() else "cpu"
        )
    module = importlib.import_module(framework)
    return {framework: module}, module.asarray if framework == "cupy" else module.device_put


def background(framework):
    buffer, written = np.zeros(SIZE), {}

    def step(number):
        buffer[:] = number
        return buffer

    def write(number, data):
        time.sleep(0.002)  # the loop refills its buffer meanwhile
        written[number] = data.tolist()

    run("background", framework, steps=STEPS, step=step, write=write)
    return written == {number: [number] * SIZE for number in range(STEPS)}


def checkpoint(framework):
    names, to_device = library(framework)
    weights = to_device(np.zeros(SIZE))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "checkpoint.pt"
        run("checkpoint", framework, **names, epochs=STEPS, path=path, train=lambda _: {"w": [weights.add_(1)], "n": 1})
        saved = names["torch"].load(path)
    return saved["w"][0].tolist() == [STEPS] * SIZE and saved["n"] == 1


def reduce(framework):
    names, to_device = library(framework)
    old = np.zeros((4, SIZE // 4), np.float32)
    new, diverged = old.copy(), old.copy()
    new[2, 3], new[0, 1], diverged[1, 1] = -3, 2, np.nan
    largest, broken = (
        run("reduce", framework, **names, new=to_device(one), old=to_device(old))["change"] for one in (new, diverged)
    )
    return largest == 3 and not broken < 1


def stream_per_thread(framework):
    names, _ = library(framework)

    def serve(first):
        requests, seen = [np.full(SIZE, first + number, np.float32) for number in range(STEPS)], []
        own = {"use": lambda out: seen.append(float(out[-1])), "compute": lambda x: x + 0}
        if framework == "pytorch":
            requests = map(names["torch"].from_numpy, requests)
        if framework == "numba":
            cuda = names["cuda"]
            own |= {name: cuda.device_array(SIZE, np.float32) for name in "xy"}
            own["out"] = cuda.pinned_array(SIZE, np.float32)
            own["launch"] = lambda x, y, stream: y.copy_to_device(x, stream=stream)
        run("stream-per-thread", framework, **names, **own, requests=requests)
        return seen == list(range(first, first + STEPS))

    with ThreadPoolExecutor(2) as pool:
        return all(pool.map(serve, (0, 100)))


CHECKS = {"background": background, "checkpoint": checkpoint, "reduce": reduce, "stream-per-thread": stream_per_thread}


def main(frameworks):
    wrong = 0
    for framework in frameworks:
        for name in (name for name in CHECKS if framework in RECIPES[name]):
            needs_streams = (framework, name) == ("pytorch", "stream-per-thread")
            if needs_streams and not importlib.import_module("torch").cuda.is_available():
                print(f"{framework} {name}: needs a GPU")
                continue
            is_right = CHECKS[name](framework)
            print(f"{framework} {name}: {'equal' if is_right else 'DIFFERENT'}")
            wrong += not is_right
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
