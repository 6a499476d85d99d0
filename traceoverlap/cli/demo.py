"""Analyse a bundled sample trace. Needs no GPU and no nsys.

The samples are real recordings of short numba.cuda programs, each with a
planted fault and then with the fault fixed.

example:
  traceoverlap demo one_stream
"""

import argparse

from traceoverlap.cli.options import print_analysis


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        metavar="NAME",
        nargs="?",
        default="pageable",
        help="a sample; a workload's name alone means its faulty variant (default: pageable)",
    )
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="list the samples")
    instead.add_argument("--path", action="store_true", help="print the sample's path, for use with other commands")
    instead.add_argument("--source", action="store_true", help="print the program that the sample records")


def run(args: argparse.Namespace) -> int:
    from traceoverlap import samples

    if args.list:
        for name in samples.names():
            print(f"{name:23} {samples.describe(name).about}")
    elif args.path:
        print(samples.path(args.name))
    elif args.source:
        print(samples.source(args.name), end="")
    else:
        _show(args)
    return 0


def _show(args: argparse.Namespace) -> None:
    from traceoverlap import samples
    from traceoverlap.api import analyze

    sample = samples.describe(args.name)
    print(f"Sample {sample.name}: {sample.about}.\n", flush=True)
    print_analysis(args, analyze(samples.path(args.name), nvtx="run"))
    print()
    if sample.variant != "fixed":
        print(f"The same program, recorded with the fix: traceoverlap demo {sample.workload}-fixed")
    print(f"Its code: traceoverlap demo {sample.workload} --source\nMore samples: traceoverlap demo --list")
