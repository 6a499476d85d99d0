"""Copy a trace without its private data, to share it.

A trace can hold the whole environment, user and host names, paths and the
program's output. The copy holds only what the analysis needs, and gives the
same result. It is a SQLite export, or JSON for a PyTorch profiler trace, and is
compressed if OUT ends in .xz, .gz or .zst.

example:
  traceoverlap scrub report.sqlite shareable.sqlite.xz --rename
"""

import argparse
from pathlib import Path

from traceoverlap.core.text import printable
from traceoverlap.core.units import format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", type=Path, help="any trace, compressed or not")
    parser.add_argument("target", metavar="OUT", type=Path, help="the file to write")
    parser.add_argument(
        "--rename",
        action="store_true",
        help="also replace the names of kernels, NVTX ranges and stack frames, with kernel_1, range_1 and so on",
    )
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.studies import export_once
    from traceoverlap.readers.scrub import scrub

    scrub(args.source, args.target, rename=args.rename, force=args.force, convert=export_once)
    print(f"Wrote {printable(str(args.target))} ({format_bytes(args.target.stat().st_size)}).")
    if args.rename:
        print("Kernels, NVTX ranges and stack frames are numbered in the order in which they first appear.")
    else:
        print("It keeps the names of kernels, NVTX ranges and stack frames; --rename replaces them too.")
    return 0
