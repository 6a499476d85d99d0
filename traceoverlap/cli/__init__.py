"""The command line. Each command is a module with `add_arguments` and `run`, and imports the heavy code late."""

import argparse
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from traceoverlap._version import __version__
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.memory import reuse_freed
from traceoverlap.core.text import printable

COMMANDS = (
    "analyze",
    "whatif",
    "why",
    "explain",
    "compare",
    "check",
    "export",
    "record",
    "scrub",
    "cache",
    "doctor",
    "demo",
    "workloads",
    "completion",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TraceOverlapError(f"{message}. See '{self.prog} --help'.")


def build_parser() -> argparse.ArgumentParser:
    """A command's docstring is its help: one line, then details, then an example."""
    parser = _Parser(
        prog="traceoverlap",
        description="Find out why CUDA copies and kernels do not overlap, and how fast the program is once they do.",
        epilog="example:\n  traceoverlap analyze report.sqlite",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"traceoverlap {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"traceoverlap.cli.{name}")
        about, _, example = (module.__doc__ or "").partition("\nexample:")
        command = commands.add_parser(
            name,
            help=about.partition("\n")[0],
            description=about,
            epilog=f"example:{example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        args = build_parser().parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
    except TraceOverlapError as error:
        print("traceoverlap:", "\n".join(map(printable, error.with_flags.split("\n"))), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the interpreter fails again as it exits
        return 141
    return status


def start() -> NoReturn:
    """The program's entry point. Its garbage is arrays, freed at once, so the collector would only slow the imports."""
    gc.set_threshold(100_000)
    reuse_freed()
    status = main()
    gc.freeze()
    sys.exit(status)
