"""Did my fix work? Compare the traces from before and after a change.

Gives the change in the time of a steady step, with set-up apart; the causes that
went, stayed or appeared; and what to do next. With --fix, also what had been
predicted. Warns if the two runs did different work, or ran at other speeds. The
window and model options apply to both.

example:
  traceoverlap compare before.sqlite after.sqlite --fix pin,no-sync
  traceoverlap compare before.sqlite after.sqlite --html change.html
"""

import argparse
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_trace_options, print_result, reading
from traceoverlap.core.output import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the trace from before the change")
    parser.add_argument("after", type=Path, metavar="AFTER", help="the trace from after it")
    parser.add_argument(
        "--fix", action="append", default=[], metavar="A,B", help="what was changed, as whatif names it"
    )
    add_trace_options(parser, step_time=False)
    output = parser.add_argument_group("output")
    form = output.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request or a forum post")
    output.add_argument("--html", type=Path, metavar="FILE", help="also write a page with both timelines")
    output.add_argument("--force", action="store_true", help="replace the page if it exists")


def run(args: argparse.Namespace) -> int:
    if args.html:
        check_output(args.html, force=args.force, inputs=[args.before, args.after])

    from traceoverlap.api.comparing import compare
    from traceoverlap.report.wording.comparison import comparison_report

    with reading(args) as options:
        comparison = compare(args.before, args.after, fix=args.fix, **options)
        if args.html:
            comparison.save_html(args.html, force=args.force)
    print_result(args, comparison, comparison_report(comparison))
    return 0
