"""Edit a slow Python program, try each edit, and print a patch of those that work.

Records and diagnoses the program, writes edits to its own code, and runs each
as 'traceoverlap try' does. The patch holds those that were measured to be faster,
with equal results and no race seen. No file is changed, but the program runs a
dozen times for each edit, with all its side effects, so give it a small input.
Without a GPU, 'traceoverlap analyze --patch' proposes edits from a trace.

example:
  traceoverlap tune -o fix.diff -- python simulate.py --steps 50
"""

import argparse
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_nsys_path, seconds
from traceoverlap.cli.patch_output import add_patch_output, check_patch_output, print_tuning
from traceoverlap.cli.try_options import add_result_options, progress_of_runs
from traceoverlap.experiment.tuning import BUDGET_S

_SIDE_EFFECTS = "The program will run a dozen times for each edit, with all its side effects. No source is changed."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    time = parser.add_argument_group("time")
    time.add_argument(
        "--budget",
        type=seconds,
        default=BUDGET_S,
        metavar="TIME",
        help=f"start no trial that would end after this long (default: {BUDGET_S:g}s)",
    )
    time.add_argument("--timeout", type=seconds, metavar="TIME", help="for one run of a trial")
    time.add_argument("--trace", type=Path, metavar="FILE", help="start from this recording of the unchanged program")
    add_nsys_path(parser)
    add_result_options(parser)
    output = parser.add_argument_group("output")
    form = output.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request")
    add_patch_output(output)
    output.add_argument("--force", action="store_true", help="replace these files if they exist")
    parser.add_argument("command", metavar="-- COMMAND", nargs=argparse.REMAINDER, help="the program and its arguments")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.tuning import tune

    words = args.command[1:] if args.command[:1] == ["--"] else args.command
    check_patch_output(args, [args.trace] if args.trace else [])
    with progress_of_runs(_SIDE_EFFECTS) as progress:
        tuning = tune(
            words[0] if len(words) == 1 and not Path(words[0]).exists() else words,
            budget=args.budget,
            trace=args.trace,
            files=args.files,
            ignore=args.ignore,
            tolerance=args.tolerance,
            timeout=args.timeout,
            nsys=args.nsys,
            progress=progress,
        )
    print_tuning(args, tuning)
    return 0
