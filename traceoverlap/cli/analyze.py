"""Diagnose a trace: actual and possible overlap, what blocks it, and the plan.

Several files, or a folder of them, give a row per rank and the causes over all of them.

example:
  traceoverlap analyze report.sqlite --nvtx step
  traceoverlap analyze report.sqlite --html report.html
"""

import argparse
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_trace_options, print_json, reading
from traceoverlap.output import atomic_output, check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="an nsys export (.sqlite, also packed), report or folder"
    )
    add_trace_options(parser)
    output = parser.add_argument_group("output")
    form = output.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("-v", "--verbose", action="store_true", help="add assumptions, rates, ranges and steps")
    output.add_argument("--html", type=Path, metavar="FILE", help="also write an interactive page that works offline")
    output.add_argument("--force", action="store_true", help="replace the page if it exists")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api import analyze

    if args.html:
        check_output(args.html, force=args.force, inputs=args.files)
    with reading(args) as options:
        analysis = analyze(args.files[0], **options)
        if args.html:
            from traceoverlap.report.html import render_page

            with atomic_output(args.html, force=args.force, inputs=args.files) as partial:
                partial.write_text(render_page(analysis._diagnosis), encoding="utf-8")
    if args.json:
        print_json(analysis.to_dict())
    else:
        from traceoverlap.report.text import print_diagnosis

        print_diagnosis(analysis._diagnosis, verbose=args.verbose)
    return 0
