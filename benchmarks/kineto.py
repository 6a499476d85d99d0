"""Time the reading of a large PyTorch profiler trace, beside json.load and HolisticTraceAnalysis (HTA).

    python benchmarks/kineto.py train.pt.trace.json --gigabytes 1 --hta /path/to/python

The large trace repeats the events of the given one, in its own layout. --hta names a Python that has HTA installed.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

from timing import in_turns, ours

import traceoverlap
from traceoverlap.readers.kineto.json_file import open_json

_COUNTED = re.compile(rb'("(?:ts|correlation|External id|id|wait_on_cuda_event_record_corr_id)": ?|ProfilerStep#)(\d+)')
_READ = "import sys, traceoverlap; traceoverlap.read(sys.argv[1])"
_LOAD = "import sys, json; json.load(open(sys.argv[1], 'rb'))"
_HTA = "import sys; from hta.trace_analysis import TraceAnalysis; TraceAnalysis({0: sys.argv[1]}, sys.argv[2])"


def lengthen(source: Path, size: float, target: Path) -> None:
    """Each repeat begins where the GPU's work ended in the one before, and has ids of its own."""
    text, file, trace = source.read_bytes(), open_json(source, source.name), traceoverlap.read(source)
    pieces = _COUNTED.split(text[file.first : file.stop])
    keys, numbers = pieces[1::3], [int(number) for number in pieces[2::3]]
    period_us = (trace.end_ns - trace.start_ns) // 1000 + 1000
    is_time = [key.startswith(b'"ts"') for key in keys]
    last_id = max(number for number, time in zip(numbers, is_time, strict=True) if not time)
    with target.open("wb") as out:
        out.write(text[: file.first])
        for repeat in range(max(round(size / len(text)), 1)):
            shifts = (repeat * (period_us if time else last_id + 1) for time in is_time)
            pieces[2::3] = [b"%d" % (number + shift) for number, shift in zip(numbers, shifts, strict=True)]
            out.write((b"," if repeat else b"") + b"".join(pieces))
        out.write(text[file.stop :])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("trace", type=Path, help="not compressed")
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--hta", metavar="PYTHON")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        lengthen(args.trace, args.gigabytes * 1e9, large := Path(folder, "rank0.json"))
        commands = {
            "traceoverlap.read": [sys.executable, "-c", _READ, str(large)],
            "traceoverlap analyze": ours("analyze", large),
            "json.load": [sys.executable, "-c", _LOAD, str(large)],
        }
        if args.hta:
            commands["HTA's TraceAnalysis"] = [args.hta, "-c", _HTA, str(large), folder]
        print(f"| {large.stat().st_size / 1e6:,.0f} MB of JSON | Takes |\n|---|--:|")
        for name, cost in zip(commands, in_turns(list(commands.values()), args.runs), strict=True):
            print(f"| {name} | {cost} |")


if __name__ == "__main__":
    main()
