"""The command line. Each command is a module with `add_arguments` and `run`, and imports the heavy code late."""

import argparse
import errno
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from traceoverlap._version import __version__
from traceoverlap.cli.typed import with_units_joined
from traceoverlap.core.errors import Terminated, TraceOverlapError
from traceoverlap.core.memory import is_out_of_memory
from traceoverlap.core.text import printable

COMMANDS = (
    "analyze",
    "whatif",
    "why",
    "explain",
    "compare",
    "try",
    "tune",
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
_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.EBADF)
_OUT_OF_MEMORY = (
    "There is not enough memory. Allow the command more, or give it less: a shorter window with --nvtx NAME or with "
    "--from and --to, or a recording of fewer steps."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TraceOverlapError(f"{message}. See '{self.prog} --help'.")

    def _print_message(self, message: str, file: Any = None) -> None:
        """argparse would pass over a failure to write the help."""
        print(message, end="", file=file or sys.stderr, flush=True)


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
        command.set_defaults(run=module.run, own_parser=command)
    return parser


def _parse(words: list[str]) -> argparse.Namespace:
    """Options may stand between the other arguments, which argparse allows only for a parser without commands."""
    parser = build_parser()
    args, left_over = parser.parse_known_args(words)
    if not left_over:
        return args
    try:
        mixed: argparse.Namespace = args.own_parser.parse_intermixed_args(words[1:])
    except TypeError:  # this command takes another program's command line, or has commands of its own
        return parser.parse_args(words)
    return mixed


def _complain(message: str) -> None:
    with suppress(OSError):
        print("traceoverlap:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


def _silence(stream: Any) -> None:
    """Or the interpreter fails again as it exits."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if hasattr(sys.stdout, "reconfigure"):  # a name that the terminal's encoding lacks is spelt out
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parse(with_units_joined(sys.argv[1:] if argv is None else argv))
        status: int = args.run(args)
        sys.stdout.flush()
    except TraceOverlapError as error:
        _complain(error.with_flags)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _silence(sys.stdout)
        return 141
    except Exception as error:
        if is_out_of_memory(error):
            _complain(_OUT_OF_MEMORY)
            return 2
        if not isinstance(error, OSError) or error.errno not in _CANNOT_WRITE or error.filename:
            raise
        _silence(sys.stdout)
        _complain(f"Cannot write the output: {error.strerror}. Send it to another place, or make room there.")
        return 2
    return status


def start() -> NoReturn:
    """The program's entry point. Its garbage is arrays, freed at once, so the collector would only slow the imports."""
    gc.set_threshold(100_000)
    logging.disable()  # Dask's thread goes on logging tracebacks for a lost scheduler, which the command reports itself
    received: list[int] = []

    def end(number: int, frame: object) -> None:
        received.append(number)
        raise Terminated

    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:  # nohup ignores one
            signal.signal(getattr(signal, name), end)
    sys.stdout, sys.stderr = (stream or open(os.devnull, "w") for stream in (sys.stdout, sys.stderr))  # noqa: SIM115
    status = main()
    gc.freeze()
    try:
        sys.stderr.flush()
    except OSError:
        _silence(sys.stderr)
    sys.exit(128 + received[0] if received else status)
