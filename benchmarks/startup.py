"""Time short runs: with numba's cache filled, and with an empty one, as on the first run after installing.

python benchmarks/startup.py --nvtx run small.sqlite medium.sqlite
"""

import argparse
import sys
import tempfile
from pathlib import Path

from speed import analyze_command, measure

import traceoverlap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, help="the last should be long enough to fill the cache")
    parser.add_argument("--nvtx")
    args = parser.parse_args()
    window = ["--nvtx", args.nvtx] if args.nvtx else []
    print(f"--help: {measure([sys.executable, '-m', 'traceoverlap', '--help'], 5)[0]:.2f} s\n")
    print("| Trace | Operations | Later runs | First run |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as filled:
        measure(analyze_command(args.traces[-1], *window), 1, NUMBA_CACHE_DIR=filled)
        for trace in args.traces:
            command = analyze_command(trace, *window)
            with tempfile.TemporaryDirectory() as empty:
                first_s, _ = measure(command, 1, NUMBA_CACHE_DIR=empty)
            later_s, _ = measure(command, 5, NUMBA_CACHE_DIR=filled)
            ops = traceoverlap.read(trace, nvtx=args.nvtx).ops.num_rows
            print(f"| {trace.name.partition('.')[0]} | {ops:,} | {later_s:.2f} s | {first_s:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
