"""Run a program under nsys, save its trace and analyse it.

The program keeps its input and output, and its exit status becomes ours.
Ctrl-C ends the program and keeps the trace so far. The report leads with the
steps that repeat; --nvtx names another part. Python's call stacks are sampled,
so that findings name your source lines.

example:
  traceoverlap record -o train.sqlite -- python train.py --steps 20
  traceoverlap record --delay 30 --duration 5 -- python serve.py
  mpirun -n 4 traceoverlap record -- ./app
"""

import argparse
import os
import sys
from pathlib import Path

from traceoverlap.cli.options import add_capture_options, add_nsys_options, capture_of, print_analysis
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.units import format_bytes

_CALL_STACKS = ("--sample=process-tree", "--cudabacktrace=all:0")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        type=Path,
        help="the SQLite export to write; may hold %%q{VARIABLE}, %%h, %%p and %%n, as for nsys "
        "(default: trace.sqlite, or trace.rankN.sqlite under mpirun, srun or torchrun)",
    )
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    parser.add_argument("--nvtx", metavar="NAME", help="analyse only the NVTX ranges with this name")
    parser.add_argument("--steady", action="store_true", help="analyse only the steps that repeat")
    parser.add_argument("--step-time", metavar="TIME", help="a step's time without a profiler, such as 24ms")
    parser.add_argument("--no-analyze", action="store_true", help="only record")
    parser.add_argument(
        "--call-stacks",
        action="store_true",
        help="record each CUDA call's stack, for the lines of C++ code; slows the host",
    )
    add_nsys_options(parser)
    add_capture_options(parser)
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER, help="the program and its arguments")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.arguments import read_step_time
    from traceoverlap.record.job import INTERRUPTED, record_capture
    from traceoverlap.record.names import default_output, rank_of

    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise TraceOverlapError("Name the program to record, as in: traceoverlap record -- python app.py")
    read_step_time(args.step_time)  # a mistake in it must not wait for the end of the recording
    options = [*(_CALL_STACKS if args.call_stacks else ()), *args.nsys_option]
    output = args.output or default_output(os.environ)
    recording = record_capture(command, output, capture_of(args), nsys=args.nsys, force=args.force, options=options)
    saved = ", ".join(f"{printable(str(trace))} ({format_bytes(trace.stat().st_size)})" for trace in recording.traces)
    if recording.status:
        ending = "was interrupted" if recording.status == INTERRUPTED else f"failed with status {recording.status}"
        print(
            f"traceoverlap: The program {ending}. Its trace so far is in {saved}; 'traceoverlap analyze' reads it.",
            file=sys.stderr,
        )
        return recording.status
    if recording.cut_short:
        print("The recording is complete, so nsys ended the program.")
    print(f"Wrote {saved}.", flush=True)
    is_a_further_rank = bool(rank_of(os.environ))
    if not args.no_analyze and not is_a_further_rank:
        if len(recording.traces) > 1:
            print("This is the last capture; 'traceoverlap analyze' reads the others.", flush=True)
        _analyze(args, recording.traces[-1], command)
    return 0


def _analyze(args: argparse.Namespace, trace: Path, command: list[str]) -> None:
    from traceoverlap.api.functions import analyze
    from traceoverlap.cli.try_options import command_to_try
    from traceoverlap.record.gpu import find_driver

    try:
        analysis = analyze(trace, nvtx=args.nvtx, steady=args.steady, step_time=args.step_time)
    except TraceOverlapError as error:
        try:
            find_driver()
        except TraceOverlapError as reason:
            raise TraceOverlapError(f"There is nothing to analyse in {trace}. {reason}") from error
        raise
    print_analysis(args, analysis)
    print(f"\nOnce you have a change, see whether it is faster and still right:\n  {command_to_try(command, trace)}")
