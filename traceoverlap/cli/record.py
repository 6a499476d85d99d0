"""Run a program under nsys, save its trace and analyse it.

The program keeps its input and output, and its exit status becomes ours.
Ctrl-C ends the program and keeps the trace so far. The report leads with the
steps that repeat; --nvtx names another part.

example:
  traceoverlap record -o train.sqlite --nvtx step -- python train.py --steps 20
"""

import argparse
import sys
from pathlib import Path

from traceoverlap.cli.options import add_nsys_options, print_analysis
from traceoverlap.errors import TraceOverlapError
from traceoverlap.units import format_bytes, printable

_CALL_STACKS = ("--sample=process-tree", "--cudabacktrace=all:0")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        default=Path("trace.sqlite"),
        help="the SQLite export to write (default: trace.sqlite)",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    parser.add_argument("--nvtx", metavar="NAME", help="analyse only the NVTX ranges with this name")
    parser.add_argument("--steady", action="store_true", help="analyse only the steps that repeat")
    parser.add_argument("--no-analyze", action="store_true", help="only record")
    parser.add_argument("--call-stacks", action="store_true", help="record each CUDA call's stack; slows the host")
    add_nsys_options(parser, "--duration=10")
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER, help="the program and its arguments")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.nsys.record import INTERRUPTED, record

    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise TraceOverlapError("Name the program to record, as in: traceoverlap record -- python app.py")
    options = [*(_CALL_STACKS if args.call_stacks else ()), *args.nsys_option]
    status = record(command, args.output, nsys=args.nsys, force=args.force, options=options)
    saved = f"{printable(str(args.output))} ({format_bytes(args.output.stat().st_size)})"
    if status:
        ending = "was interrupted" if status == INTERRUPTED else f"failed with status {status}"
        print(
            f"traceoverlap: The program {ending}. Its trace so far is in {saved}; 'traceoverlap analyze' reads it.",
            file=sys.stderr,
        )
        return status
    print(f"Wrote {saved}.", flush=True)
    if not args.no_analyze:
        _analyze(args)
    return 0


def _analyze(args: argparse.Namespace) -> None:
    from traceoverlap.api import analyze
    from traceoverlap.nsys.gpu import find_driver

    try:
        analysis = analyze(args.output, nvtx=args.nvtx, steady=args.steady)
    except TraceOverlapError as error:
        try:
            find_driver()
        except TraceOverlapError as reason:
            raise TraceOverlapError(f"There is nothing to analyse in {args.output}. {reason}") from error
        raise
    print_analysis(args, analysis)
