"""Ordinary programs on real libraries. Each starts cold, has no NVTX range, and takes the fixes to make as arguments.

python programs.py PROGRAM [pin] [no-sync] [copy-stream] ...
"""

import atexit
import fcntl
import importlib
import os
import sys

STEPS = 24


def take_the_gpu():
    """Several recordings can import their libraries at once, but must run one at a time.

    With TORCH_TRACE, the PyTorch profiler records the rest of the run into that file.
    """
    if path := os.environ.get("GPU_LOCK"):
        fcntl.flock(os.open(path, os.O_CREAT | os.O_WRONLY), fcntl.LOCK_EX)
    if "TORCH_TRACE" in os.environ:
        import torch

        profiler = torch.profiler.profile()
        profiler.start()
        atexit.register(profiler.export_chrome_trace, os.environ["TORCH_TRACE"])
        atexit.register(profiler.stop)


if __name__ == "__main__":
    module, _, name = sys.argv[1].partition(".")
    getattr(importlib.import_module(f"on_{module}"), name)(set(sys.argv[2:]))
