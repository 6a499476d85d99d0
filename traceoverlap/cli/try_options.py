"""What the command ``try`` shares with its cell magic and with other commands."""

import argparse
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from traceoverlap.cli.options import seconds
from traceoverlap.cli.typed import number_of
from traceoverlap.core.text import printable
from traceoverlap.experiment.program import Options, Program

_SIDE_EFFECTS = "Each program will run six times or more, with all its side effects, such as the files that it writes."


def _share(text: str) -> float:
    return number_of("%")(text) / (100 if text.strip().endswith("%") else 1)


def add_trial_options(parser: argparse.ArgumentParser) -> None:
    time = parser.add_argument_group("time (default: a step is the optimizer's, or a pass through the GPU's main loop)")
    time.add_argument("--line", metavar="FILE:LINE", help="a step is a pass through the loop at this line of BEFORE")
    time.add_argument("--after-line", metavar="FILE:LINE", help="that loop in AFTER (default: the one most like it)")
    time.add_argument("--steps", type=int, metavar="N", help="end each run after N steps")
    time.add_argument(
        "--budget",
        type=seconds,
        default=Options.budget_s,
        metavar="TIME",
        help=f"for all timed runs, of which four pairs are always made (default: {Options.budget_s:g}s)",
    )
    time.add_argument(
        "--timeout",
        type=seconds,
        metavar="TIME",
        help="for one run (default: 600s for the first, then 120s and ten times the first)",
    )
    add_result_options(parser)


def add_result_options(parser: argparse.ArgumentParser) -> None:
    results = parser.add_argument_group("results")
    results.add_argument(
        "--file",
        dest="files",
        type=Path,
        action="append",
        default=[],
        metavar="PATH",
        help="a file or folder of results to compare; may be repeated",
    )
    results.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="REGEX",
        help="printed text, or the name of a file, that is no result; may be repeated",
    )
    results.add_argument(
        "--tolerance", type=_share, default=0.0, metavar="X", help="a relative difference to allow, such as 1e-6"
    )


def command_to_try(command: Sequence[str], trace: Path) -> str:
    """The command that tries a change to a recorded program. Only Python can be patched, and have its steps timed."""
    program = Program(command)
    if program.looks_like_python:
        words = ["--patch", "fix.diff", "--trace", str(trace), "--", *command]
    else:
        words = [program.text, "CHANGED PROGRAM"]
    return printable(shlex.join(["traceoverlap", "try", *words]))


@contextmanager
def progress_of_runs(
    side_effects: str = _SIDE_EFFECTS, *, in_notebook: bool = False
) -> Iterator[Callable[[str], None]]:
    """Warn of the side effects before the first run. A terminal or a notebook then shows each run on one line."""
    has_begun, is_watched = False, in_notebook or sys.stderr.isatty()

    def show(stage: str) -> None:
        nonlocal has_begun
        if not has_begun:
            print(side_effects, file=sys.stderr, flush=True)
        has_begun = True
        if is_watched:
            print(f"\r{stage + ' ...':<70}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    except KeyboardInterrupt:
        print("\rInterrupted. The program was stopped, and nothing was concluded.", file=sys.stderr, flush=True)
        raise
    finally:
        if has_begun and is_watched:
            print(f"\r{'':<70}\r", end="", file=sys.stderr, flush=True)
