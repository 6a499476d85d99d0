"""Run a program before and after a change: is it faster, and still right?

Times both without a profiler, in turns, until the difference is clear. Compares
what they print, read back from the GPU and write, and looks for races between
the host and its copies. Each program runs six times or more, with all its side
effects. A patch is applied as the files are loaded, and changes none of them.
The status is 1 if AFTER is slower, gives other results or adds a race.

example:
  traceoverlap try 'python before.py' 'python after.py'
  traceoverlap try --patch fix.diff --steps 50 -- python train.py
"""

import argparse
from pathlib import Path
from typing import Any

from traceoverlap.cli.options import add_json_flag, print_result
from traceoverlap.cli.try_options import add_trial_options, progress_of_runs
from traceoverlap.core.errors import TraceOverlapError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "commands", nargs="*", metavar="COMMAND", help="BEFORE and AFTER, each in quotes; or with --patch, one after --"
    )
    parser.add_argument("--patch", type=Path, metavar="FILE", help="a unified diff of Python files, which makes AFTER")
    parser.add_argument(
        "--trace", type=Path, metavar="FILE", help="a recording of BEFORE: time its loop, and fit its diagnosis to that"
    )
    add_trial_options(parser)
    form = parser.add_argument_group("output").add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request")


def _commands(args: argparse.Namespace) -> list[Any]:
    """A single word is a command line for the shell."""
    words = args.commands
    if args.patch and words:
        return [words[0] if len(words) == 1 else words]
    if args.patch or len(words) != 2:
        raise TraceOverlapError(
            "Give two commands, each in quotes, as in: traceoverlap try 'python before.py' 'python after.py'\n"
            "or a patch and one command, as in: traceoverlap try --patch fix.diff -- python train.py"
        )
    for word in words:
        if word.endswith(".py") and Path(word).is_file() and "/" not in word:
            raise TraceOverlapError(f"Each command is a whole command line, in quotes, as in 'python {word}'.")
    return list(words)


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.trying import try_change
    from traceoverlap.report.wording.trial import trial_report

    commands = _commands(args)
    with progress_of_runs() as progress:
        trial = try_change(
            *commands,
            patch=args.patch,
            trace=args.trace,
            line=args.line,
            after_line=args.after_line,
            steps=args.steps,
            files=args.files,
            ignore=args.ignore,
            tolerance=args.tolerance,
            budget=args.budget,
            timeout=args.timeout,
            progress=progress,
        )
    print_result(args, trial, trial_report(trial))
    return int(trial.failed)
