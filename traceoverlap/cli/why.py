"""Show the chain of rules and operations that held an operation back.

OP is a correlation id, as Nsight Systems and the reports show it (PID:ID if there are several
processes); a part of a name, which picks the one that waited longest; or 'last'.

example:
  traceoverlap why report.sqlite 1234
  traceoverlap why report.sqlite --critical-path
"""

import argparse

from traceoverlap.cli.options import add_json_flag, add_trace_arguments, print_json, print_result, reading
from traceoverlap.core.errors import TraceOverlapError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_arguments(parser, step_time=False)
    parser.add_argument("op", nargs="?", metavar="OP", help="the operation to explain")
    parser.add_argument("--critical-path", action="store_true", help="show what the whole window's length hangs on")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    if (args.op is None) != args.critical_path:
        raise TraceOverlapError("Name either an operation (an id, a name or 'last') or --critical-path.")
    from traceoverlap.api.functions import analyze, why
    from traceoverlap.report.terminal import print_report
    from traceoverlap.report.wording.answers import answer_report, critical_path_report
    from traceoverlap.result.types import SCHEMA_VERSION

    if args.critical_path:
        with reading(args) as options:
            analysis = analyze(args.file, **options)
        if args.json:
            print_json({"schema_version": SCHEMA_VERSION, "critical_path": analysis.critical_path().to_pylist()})
        else:
            leading = analysis.steady or analysis
            print_report(critical_path_report(leading, leading.critical_path()))
        return 0
    with reading(args) as options:
        answer = why(args.file, args.op, **options)
    print_result(args, answer, answer_report(answer))
    return 0
