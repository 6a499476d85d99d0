"""Diagnose a trace: actual and possible overlap, what blocks it, and the plan.

Several files, or a folder of them, give a row per rank and the causes over all of them.

example:
  traceoverlap analyze report.sqlite --nvtx step
"""

import argparse
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_trace_options, print_json, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="an nsys export (.sqlite, also packed), report or folder"
    )
    add_trace_options(parser)
    output = parser.add_argument_group("output")
    form = output.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("-v", "--verbose", action="store_true", help="add assumptions, rates, ranges and steps")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api import analyze

    with reading(args) as options:
        analysis = analyze(args.files[0], **options)
    if args.json:
        print_json(analysis.to_dict())
    else:
        from traceoverlap.report.text import print_diagnosis

        print_diagnosis(analysis._diagnosis, verbose=args.verbose)
    return 0
