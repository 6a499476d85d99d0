"""Fail when a trace breaks a limit; for CI.

Exits with 0 if every limit holds, with 1 and the reason if one is broken, and
with 2 if the trace, the baseline or the usage is wrong.

example:
  traceoverlap check report.sqlite --steady --max-lost 10% --max-idle 20% --forbid pageable-memory
  traceoverlap check report.sqlite --baseline baseline.json --tolerance 8%
"""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from traceoverlap.cli.options import add_json_flag, add_trace_arguments, print_json, reading
from traceoverlap.cli.typed import number_of
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import as_id

if TYPE_CHECKING:
    from traceoverlap.comparison.baseline import Baseline


def _share(text: str) -> float:
    """A bare number is refused: 1 could be 1% or all."""
    plain = "".join(text.split())
    if not re.fullmatch(r"0|(\d+[.,]?\d*|\.\d+)%", plain, re.ASCII) or number_of("%")(plain) > 100:
        raise argparse.ArgumentTypeError(f"'{text}' is not a share from 0% to 100%; write it as in 10%")
    return float(plain.rstrip("%") + "e-2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    limits = parser.add_argument_group("limits (at least one)")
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
    add_trace_arguments(parser)
    add_json_flag(parser)


def _follow(baseline: "Baseline", args: argparse.Namespace) -> None:
    """Analyse the trace as the baseline was analysed, wherever the user has not said otherwise."""
    if baseline.by_time and args.start is None and args.end is None:
        raise TraceOverlapError(
            "The baseline was made with --from or --to, and such times do not carry over to another run. Give them for "
            "the same part of this trace, or make the baseline again with --steady or --nvtx."
        )
    if (args.nvtx, args.start, args.end, args.device) == (None, None, None, None):
        args.nvtx, args.device = baseline.nvtx, baseline.device
    args.steady |= baseline.steady
    args.framework = args.framework or baseline.framework
    for option, value in baseline.given.items():
        if getattr(args, option) is None:
            setattr(args, option, value)


def run(args: argparse.Namespace) -> int:
    if args.tolerance is not None and not args.baseline:
        raise TraceOverlapError("--tolerance applies to a baseline. Add --baseline RESULT.json, or leave it out.")
    if (args.max_lost, args.max_idle, args.min_overlap, args.baseline) == (None,) * 4 and not args.forbid:
        raise TraceOverlapError(
            "Give a limit: --max-lost 10%, --max-idle 20%, --min-overlap 80%, --forbid CAUSE or --baseline FILE."
        )

    from traceoverlap.api.functions import analyze
    from traceoverlap.comparison.baseline import read_baseline
    from traceoverlap.comparison.gate import Limits, apply_limits

    baseline = read_baseline(args.baseline, args.steady) if args.baseline else None
    forbid = tuple(as_id(name) for names in args.forbid for name in names.split(","))
    tolerance = Limits.tolerance if args.tolerance is None else args.tolerance
    limits = Limits(args.max_lost, args.min_overlap, forbid, baseline, tolerance, args.max_idle)
    if baseline:
        _follow(baseline, args)
    with reading(args) as options:
        gate = apply_limits(analyze(args.file, **options), limits)
    if args.json:
        print_json(gate.to_dict())
    else:
        from traceoverlap.report.check_lines import print_gate

        print_gate(gate)
    return 0 if gate.passed else 1
