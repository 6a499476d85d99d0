"""Print a script that completes traceoverlap's commands and options in a shell.

For bash, put the first example in ~/.bashrc. For zsh, save the script as
_traceoverlap in a folder of your $fpath. For tcsh, save it and source it.

example:
  eval "$(traceoverlap completion bash)"
  traceoverlap completion zsh > ~/.zfunc/_traceoverlap
"""

import argparse
from pathlib import Path
from typing import Any

from traceoverlap.core.text import as_id


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", type=as_id, choices=("bash", "zsh", "tcsh"), help="the shell to write the script for")


def _offer_values(parser: argparse.ArgumentParser) -> None:
    """The parser of a normal run lacks these, because the names of causes take numpy to load."""
    import shtab

    from traceoverlap.diagnose.causes import CAUSES
    from traceoverlap.diagnose.notes import NOTES
    from traceoverlap.replay.fixes.by_name import CATALOGUE
    from traceoverlap.workloads.catalogue import WORKLOADS

    workloads = [workload.name for workload in WORKLOADS]
    words = {
        ("explain", "name"): [*CAUSES, *NOTES],
        ("check", "forbid"): [*CAUSES, *NOTES],
        ("whatif", "fix"): list(CATALOGUE),
        ("demo", "name"): [f"{one.name}-{variant.name}" for one in WORKLOADS for variant in one.variants],
        ("run", "names"): [*workloads, "all"],
    }
    actions: list[Any] = parser._actions
    for action in actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                _offer_values(command)
        elif action.type is Path:
            action.complete = shtab.FILE
        else:
            action.choices = words.get((parser.prog.split()[-1], action.dest), action.choices)


def run(args: argparse.Namespace) -> int:
    import shtab

    from traceoverlap.cli import build_parser

    parser = build_parser()
    _offer_values(parser)
    print(shtab.complete(parser, args.shell))
    return 0
