"""Predict how long the run takes after a change, or on other hardware.

fixes: pin, async, streams[=N], copy-stream, no-default-stream, no-sync, hoist-alloc,
no-launch-blocking, reorder, batch-copies, chunk=N, buffers=N, graph, prefetch, warm-up,
input[=X], host=X, resident, mps, native-driver, link=GB/s, kernels=X, engines=N

example:
  traceoverlap whatif report.sqlite --fix pin,streams
  traceoverlap whatif report.sqlite --sweep chunk
"""

import argparse

from traceoverlap.cli.options import add_json_flag, add_trace_arguments, print_result, reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_arguments(parser)
    parser.add_argument("--fix", action="append", default=[], metavar="A,B", help="the fixes to apply")
    parser.add_argument("--sweep", choices=["chunk"], help="predict each number of chunks, on top of any --fix")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api import sweep, whatif
    from traceoverlap.report.wording.answers import answer_report

    with reading(args) as options:
        answer = sweep(args.file, args.fix, **options) if args.sweep else whatif(args.file, args.fix, **options)
    print_result(args, answer, answer_report(answer))
    return 0
