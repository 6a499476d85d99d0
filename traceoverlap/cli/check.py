"""Fail when a trace breaks a limit; for CI.

Exits with 0 if every limit holds, with 1 and the reason if one is broken, and
with 2 if the trace, the baseline or the usage is wrong. Without a limit, it is
--steady --max-lost 10% --forbid unordered-download.

example:
  traceoverlap check report.sqlite --steady --max-lost 10% --max-idle 20% --forbid pageable-memory
  traceoverlap check report.sqlite --baseline baseline.json --tolerance 8% --allow train.py:39
"""

import argparse
from pathlib import Path

from traceoverlap.cli.options import add_json_flag, add_trace_arguments, print_json, reading
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import parse_share


def _share(text: str) -> float:
    try:
        return parse_share(text)
    except TraceOverlapError as error:
        raise argparse.ArgumentTypeError(str(error).removesuffix(".")) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    limits = parser.add_argument_group("limits")
    limits.add_argument("--max-lost", type=_share, metavar="SHARE", help="the most of the window to lose, as in 10%%")
    limits.add_argument("--max-idle", type=_share, metavar="SHARE", help="the most that each GPU may idle, as in 20%%")
    limits.add_argument("--min-overlap", type=_share, metavar="SHARE", help="the least overlap on each GPU, as in 80%%")
    limits.add_argument(
        "--forbid", action="append", default=[], metavar="CAUSE", help="causes, families or notes that must be absent"
    )
    limits.add_argument(
        "--baseline", type=Path, metavar="RESULT.json", help="be no slower and lose no more than this 'analyze --json'"
    )
    limits.add_argument(
        "--tolerance", type=_share, metavar="SHARE", help="allow this much of the baseline's time more (default: 5%%)"
    )
    limits.add_argument(
        "--allow", action="append", default=[], metavar="FILE:LINE", help="accept what is lost or risked at these lines"
    )
    add_trace_arguments(parser)
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    from traceoverlap.api.checking import gate_of

    with reading(args) as options:
        gate = gate_of(
            args.file,
            options,
            max_lost=args.max_lost,
            max_idle=args.max_idle,
            min_overlap=args.min_overlap,
            forbid=args.forbid,
            baseline=args.baseline,
            tolerance=args.tolerance,
            allow=args.allow,
        )
    if args.json:
        print_json(gate.to_dict())
    else:
        from traceoverlap.report.check_lines import print_gate

        print_gate(gate)
    return 0 if gate.passed else 1
