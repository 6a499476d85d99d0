"""The arguments and the output that several commands share."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traceoverlap.cli.typed import device_id, number_of
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import parse_time

if TYPE_CHECKING:
    from traceoverlap.api.functions import Analysis, Options
    from traceoverlap.measure.glance import Glance
    from traceoverlap.record.capture import Capture
    from traceoverlap.report.document import Report
    from traceoverlap.result.types import Document


def add_trace_options(parser: argparse.ArgumentParser, step_time: bool = True) -> None:
    """Without `step_time` for a command that only tells of the recording, or reads two different programs."""
    window = parser.add_argument_group("window (default: all GPU work)")
    window.add_argument(
        "--nvtx", metavar="NAME", help="the span of the NVTX or record_function ranges with this name or pattern"
    )
    window.add_argument("--from", dest="start", metavar="TIME", help="from this time in the trace, such as 1.5s")
    window.add_argument("--to", dest="end", metavar="TIME", help="up to this time in the trace, such as 1700ms")
    window.add_argument("--steady", action="store_true", help="only the steps that repeat, without set-up or warm-up")
    window.add_argument("--device", type=device_id, metavar="ID", help="only this GPU")
    model = parser.add_argument_group("model (default: from the trace)")
    model.add_argument(
        "--framework", metavar="NAME", help="what made the calls: cuda, numba, cupy, pytorch, jax, tensorrt or other"
    )
    model.add_argument(
        "--pinned-rate", type=number_of("GB/s"), metavar="GB/s", help="the link's rate for pinned memory"
    )
    model.add_argument(
        "--duplex", type=number_of("x"), metavar="X", help="a copy's slowdown while both directions are active"
    )
    if step_time:
        model.add_argument(
            "--step-time", metavar="TIME", help="a step's time without a profiler, such as 24ms, to take its cost out"
        )
    parser.add_argument(
        "--source", type=Path, metavar="DIR", help="quote lines from this folder; a trace made by 'record' needs none"
    )
    effort = parser.add_argument_group("large traces")
    effort.add_argument("--in-full", action="store_true", help="analyse every row, even of over ten million")
    effort.add_argument("--no-cache", dest="cache", action="store_false", help="neither read nor fill the cache")


def add_trace_arguments(parser: argparse.ArgumentParser, step_time: bool = True) -> None:
    """One trace, and the options for reading it."""
    parser.add_argument("file", type=Path, metavar="FILE", help="an nsys export or report, or a PyTorch profiler trace")
    add_trace_options(parser, step_time)


def add_nsys_path(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--nsys", metavar="PATH", type=Path, help="the nsys to use (default: search for one)")


def add_nsys_options(parser: argparse.ArgumentParser) -> None:
    add_nsys_path(parser)
    parser.add_argument(
        "--nsys-option",
        metavar="OPTION",
        action="append",
        default=[],
        help="pass an option to 'nsys profile', as in --nsys-option=--cuda-graph-trace=node; may be repeated",
    )


def add_capture_options(parser: argparse.ArgumentParser) -> None:
    part = parser.add_argument_group("what to record (default: the whole run)")
    part.add_argument("--delay", type=seconds, metavar="TIME", help="start after this long, such as 30 or 30s")
    part.add_argument("--duration", type=seconds, metavar="TIME", help="record for this long, then end the program")
    part.add_argument(
        "--capture-range",
        metavar="NAME",
        help="record the first NVTX range of this name, then end the program; "
        "cudaProfilerApi means from cudaProfilerStart to cudaProfilerStop",
    )
    part.add_argument("--repeat", type=int, metavar="N", help="record N capture ranges, each to a file of its own")
    part.add_argument(
        "--no-python-sampling",
        dest="python_sampling",
        action="store_false",
        help="do not sample Python's call stacks; findings then name no source line",
    )
    part.add_argument(
        "--no-calibration",
        dest="calibration",
        action="store_false",
        help="do not time a few CUDA calls afterwards to learn what nsys adds to each",
    )


def seconds(text: str) -> float:
    try:
        return parse_time(f"{text}s" if text[-1:].isdigit() else text) / 1e9
    except TraceOverlapError:
        raise argparse.ArgumentTypeError(f"'{text}' is not a time, such as 10, 10s or 500ms") from None


def capture_of(args: argparse.Namespace) -> Capture:
    from traceoverlap.record.capture import Capture

    return Capture(args.delay, args.duration, args.capture_range, args.repeat, args.python_sampling, args.calibration)


def add_json_flag(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def trace_options(args: argparse.Namespace) -> Options:
    return {
        "nvtx": args.nvtx,
        "start": args.start,
        "end": args.end,
        "device": args.device,
        "steady": args.steady,
        "framework": args.framework,
        "pinned_rate": args.pinned_rate,
        "duplex": args.duplex,
        "step_time": getattr(args, "step_time", None),
        "source": args.source,
        "in_full": args.in_full,
        "cache": args.cache,
    }


@contextmanager
def progress_line() -> Iterator[Callable[[str], None]]:
    """Show the stage of long work on one line of a terminal, and clear it afterwards."""
    import time

    began, shown = time.monotonic(), False

    def show(stage: str) -> None:
        nonlocal shown
        if sys.stderr.isatty() and time.monotonic() - began > 0.5:
            shown = True
            print(f"\r{stage + ' ...':<60}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(f"\r{'':<60}\r", end="", file=sys.stderr, flush=True)


@contextmanager
def reading(args: argparse.Namespace) -> Iterator[Options]:
    """The options for `api`'s functions, with progress shown while the block runs."""
    with progress_line() as progress:
        yield {**trace_options(args), "progress": progress}


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_result(args: argparse.Namespace, result: Document, report: Report, glance: Glance | None = None) -> None:
    """Print a result in the form that the command's flags ask for."""
    if getattr(args, "json", False):
        print_json(result.to_dict())
    elif getattr(args, "markdown", False):
        from traceoverlap.report.markdown import print_markdown

        print_markdown(report)
    else:
        from traceoverlap.report.terminal import print_report

        print_report(report, glance, verbose=getattr(args, "verbose", False))


def print_analysis(args: argparse.Namespace, analysis: Analysis) -> None:
    from traceoverlap.report.wording.diagnosis import diagnosis_report

    print_result(args, analysis, diagnosis_report(analysis), analysis._diagnosis.leading.glance)
