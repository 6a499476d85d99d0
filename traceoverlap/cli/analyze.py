"""Diagnose a trace: actual and possible overlap, what blocks it, and the plan.

Several files, a folder or a pattern give a row per rank, the causes over all of
them and the outliers. If one fails, the others are still reported, and the exit
status is 2.

example:
  traceoverlap analyze report.sqlite --nvtx step
  traceoverlap analyze report.sqlite --html report.html
  traceoverlap analyze report.sqlite --patch -o fix.diff
  traceoverlap analyze rank*.sqlite --markdown
"""

import argparse
import sys
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_trace_options, print_analysis, print_result, reading
from traceoverlap.cli.patch_output import add_patch_output, check_patch_output, print_tuning
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="an nsys export or report, a PyTorch profiler trace, or a folder",
    )
    add_trace_options(parser)
    output = parser.add_argument_group("output")
    form = output.add_mutually_exclusive_group()
    add_json_flag(form)
    form.add_argument("--markdown", action="store_true", help="print a summary for a pull request or a forum post")
    form.add_argument("-v", "--verbose", action="store_true", help="add assumptions, rates, ranges and steps")
    output.add_argument("--html", type=Path, metavar="FILE", help="also write an interactive page that works offline")
    output.add_argument("--force", action="store_true", help="replace a file that exists")
    patch = parser.add_argument_group("a patch instead of the report")
    patch.add_argument("--patch", action="store_true", help="propose untried edits to the Python code in this folder")
    add_patch_output(patch)
    many = parser.add_argument_group("many traces").add_mutually_exclusive_group()
    many.add_argument("-j", "--jobs", type=int, metavar="N", help="local processes (default: by cores and memory)")
    many.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster, whose workers see the same files")


def _one(args: argparse.Namespace) -> None:
    from traceoverlap.api.functions import analyze

    if args.html:
        check_output(args.html, force=args.force, inputs=args.files)
    check_patch_output(args, args.files)
    with reading(args) as options:
        analysis = analyze(args.files[0], **options)
        if args.html:
            analysis.save_html(args.html, force=args.force)
    if args.patch:
        from traceoverlap.api.tuning import untried_patch

        print_tuning(args, untried_patch(analysis))
    else:
        print_analysis(args, analysis)


def _many(args: argparse.Namespace) -> None:
    from traceoverlap.api.batch import analyze_many
    from traceoverlap.report.wording.many_traces import ranks_report

    if args.patch:
        raise TraceOverlapError("--patch is for one trace. Name one file, without --scheduler.")
    if args.html or args.verbose:
        flag = "--html" if args.html else "--verbose"
        raise TraceOverlapError(f"{flag} is for one trace. Name one file, or use --json for every trace's details.")
    with reading(args) as options:
        ranks = analyze_many(args.files, jobs=args.jobs, scheduler=args.scheduler, **options)
    print_result(args, ranks, ranks_report(ranks))
    if errors := [rank.error for rank in ranks.ranks if rank.error]:
        sys.stdout.flush()
        raise TraceOverlapError(f"{len(errors):,} of {len(ranks.ranks):,} traces failed. The first: {errors[0]}")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.batch.files import names_many

    if (args.output or args.apart) and not args.patch:
        raise TraceOverlapError("-o and --apart write a patch. Add --patch, or write a page with --html FILE.")
    (_many if names_many(args.files) or args.scheduler is not None else _one)(args)
    return 0
