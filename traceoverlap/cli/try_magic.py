"""Run a cell's program before and after a change: is it faster, and still right?

The cell is a whole program in plain Python. What stands above a line `# before` is shared, and a line `# after` begins
the changed version. Each version runs six times or more in a fresh process, with all its side effects.

example:
  %%traceoverlap_try --as trial
"""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from traceoverlap.api.trying import Trial
from traceoverlap.cli.magic import magic_parser, parse_line, plain_program
from traceoverlap.cli.try_options import add_trial_options, progress_of_runs
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.trial import run_trial

_SCRIPT = "cell.py"  # no such file is written: the probe supplies its text


def _parser() -> argparse.ArgumentParser:
    parser = magic_parser("%%traceoverlap_try", __doc__ or "")
    add_trial_options(parser)
    return parser


def _versions(cell: str) -> list[Program]:
    """Blank lines stand for the other version, so that line numbers are the cell's."""
    parts = re.split(r"(?im)^#\s*(before|after):?[ \t\r]*$", cell)
    if [mark.lower() for mark in parts[1::2]] != ["before", "after"]:
        raise TraceOverlapError("Put a line '# before' above the old code, and a line '# after' above the new.")
    shared, before, after = parts[::2]
    texts = shared + before, shared + "\n" * before.count("\n") + after
    return [Program([sys.executable, _SCRIPT], {Path(_SCRIPT).resolve(): plain_program(text)}) for text in texts]


def register(shell: Any) -> None:
    """Add ``%%traceoverlap_try`` to an IPython shell."""

    def traceoverlap_try(line: str, cell: str) -> Trial:
        args, (before, after) = parse_line(_parser(), line), _versions(cell)
        options = Options(
            args.line, args.after_line, args.steps, args.files, args.ignore, args.tolerance, args.budget, args.timeout
        )
        with progress_of_runs(in_notebook=True) as progress:
            trial = Trial(**vars(run_trial(before, after, options, progress)))
        trial = replace(trial, before="the cell's first version", after="its second")
        if args.variable:
            shell.user_ns[args.variable] = trial
        return trial

    traceoverlap_try.__doc__ = _parser().format_help()
    shell.register_magic_function(traceoverlap_try, magic_kind="cell")
