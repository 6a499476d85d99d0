"""Predict how long the run takes after a change, or on other hardware.

example:
  traceoverlap whatif report.sqlite --fix pin,streams
  traceoverlap whatif report.sqlite --sweep chunk
"""

import argparse
from functools import partial

from traceoverlap.cli.options import add_json_flag, add_trace_arguments, print_result, reading
from traceoverlap.core.text import as_id


def _help_with_fixes(parser: argparse.ArgumentParser) -> str:
    """The list comes from the fixes themselves, which are too slow to import for any other help."""
    from traceoverlap.report.wording.fix_list import fix_list

    options, example, examples = argparse.ArgumentParser.format_help(parser).rpartition("example:")
    return f"{options}fixes:\n{fix_list()}\n\n{example}{examples}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.format_help = partial(_help_with_fixes, parser)  # type: ignore[method-assign]
    add_trace_arguments(parser)
    parser.add_argument("--fix", action="append", default=[], metavar="A,B", help="the fixes to apply, listed below")
    parser.add_argument(
        "--sweep", type=as_id, choices=["chunk"], help="predict each number of chunks, on top of any --fix"
    )
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.functions import sweep, whatif
    from traceoverlap.report.wording.answers import answer_report

    with reading(args) as options:
        answer = sweep(args.file, args.fix, **options) if args.sweep else whatif(args.file, args.fix, **options)
    print_result(args, answer, answer_report(answer))
    return 0
