"""Analyse a bundled sample trace. Needs no GPU and no nsys.

The samples are real recordings. 'train' is a first draft of a PyTorch training
loop. The others are short numba.cuda programs, each with a planted fault. Each
is also recorded with its fix.

example:
  traceoverlap demo train
  traceoverlap demo train --source > train_before.py
  traceoverlap demo train --patch -o fix.diff
  traceoverlap demo one_stream --html report.html
"""

import argparse
import sys
from pathlib import Path

from traceoverlap.cli.options import print_analysis
from traceoverlap.cli.patch_output import add_patch_output, check_patch_output, print_tuning
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import check_output
from traceoverlap.core.text import printable

# In these a second thread works on after the main loop, which the default window would take for the tear-down.
_IN_THEIR_RANGE = ("head_of_line",)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        type=str.lower,
        default="pageable",
        help="a sample; a workload's name alone means its faulty variant (default: pageable)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="list the samples")
    instead.add_argument("--path", action="store_true", help="print the sample's path, for use with other commands")
    instead.add_argument("--source", action="store_true", help="print the program that the sample records")
    instead.add_argument("--patch", action="store_true", help="print the untried patch that 'analyze --patch' proposes")
    instead.add_argument("--html", type=Path, metavar="FILE", help="also write an interactive page that works offline")
    add_patch_output(parser.add_argument_group("with --patch"))
    parser.add_argument("--force", action="store_true", help="replace a file that exists")


def run(args: argparse.Namespace) -> int:
    from traceoverlap import samples

    if (args.output or args.apart) and not args.patch:
        raise TraceOverlapError("-o and --apart write a patch. Add --patch, or write a page with --html FILE.")
    if args.list:
        for name in (*samples.PROGRAMS, *samples.names()):
            print(f"{name:23} {samples.describe(name).about}")
    elif args.path:
        print(samples.path(args.name))
    elif args.source:
        print(samples.source(args.name), end="")
    elif args.patch:
        _show_patch(args)
    else:
        _show(args)
    return 0


def _show_patch(args: argparse.Namespace) -> None:
    """The patch is made for a copy of the program, because installed files are never taken for the user's own."""
    from contextlib import chdir
    from dataclasses import replace
    from tempfile import TemporaryDirectory

    from traceoverlap import samples
    from traceoverlap.api.functions import analyze
    from traceoverlap.api.tuning import untried_patch

    sample, trace = samples.describe(args.name), samples.path(args.name)
    if sample.name not in samples.PROGRAMS:
        raise TraceOverlapError("This sample was recorded without source lines. Try: traceoverlap demo train --patch")
    check_patch_output(args, [trace])
    program = sample.command[-1]
    with TemporaryDirectory(prefix="traceoverlap-") as folder, chdir(folder):
        Path(program).write_bytes((samples.programs_folder() / program).read_bytes())
        tuning = untried_patch(analyze(trace))
    print_tuning(args, replace(tuning, folder=str(Path.cwd().resolve())))
    if tuning.patch:
        print(
            f"To get the program that it changes: traceoverlap demo {args.name} --source > {program}", file=sys.stderr
        )


def _show(args: argparse.Namespace) -> None:
    from contextlib import chdir

    from traceoverlap import samples
    from traceoverlap.api.functions import analyze

    sample, trace = samples.describe(args.name), samples.path(args.name)
    nvtx = "run" if sample.workload in _IN_THEIR_RANGE else None
    page = args.html and args.html.absolute()
    if page:
        check_output(args.html, force=args.force, inputs=[trace])
    print(f"Sample {sample.name}: {sample.about}.\n", flush=True)
    with chdir(samples.programs_folder()):  # a line's text is looked for under the current folder
        analysis = analyze(trace, nvtx=nvtx)
        if page:
            analysis.save_html(page, force=args.force)
        print_analysis(args, analysis)
    print()
    if page:
        print(f"Wrote {printable(str(args.html))}.")
    if sample.variant != "fixed":
        print(f"The same program, recorded with the fix: traceoverlap demo {sample.workload}-fixed")
    short_name = sample.name.removesuffix("-faulty")
    file = f'"$(traceoverlap demo {short_name} --path)"' + (f" --nvtx {nvtx}" if nvtx else "")
    if changes := (analysis.steady or analysis).changes:
        print(f"One fix alone: traceoverlap whatif {file} --fix {changes[0].fix}")
    print(f"Its code: traceoverlap demo {short_name} --source\nMore samples: traceoverlap demo --list")
