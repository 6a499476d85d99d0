"""Record a cell under nsys and show its diagnosis.

The cell runs in a fresh Python process. It sees none of the notebook's variables or imports and leaves none behind,
so it must be a whole program, in plain Python.

example:
  %%traceoverlap --as before -o before.sqlite
"""

import argparse
import keyword
import os
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

from traceoverlap.api.functions import Analysis, analyze, check_before_work
from traceoverlap.cli.options import add_capture_options, add_nsys_options, add_trace_options, capture_of, trace_options
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.record.gpu import require_gpu
from traceoverlap.record.job import INTERRUPTED, record_capture

_FRESH = "A recorded cell runs in a fresh Python process"


class _CellError(TraceOverlapError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of our frames, which would tell the user nothing."""
        return [f"TraceOverlapError: {printable(str(self))}"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise TraceOverlapError(f"{message}. Run '{self.prog}?' to see the options.")


def magic_parser(name: str, docstring: str) -> argparse.ArgumentParser:
    about, _, example = docstring.partition("\nexample:")
    parser = _Parser(
        prog=name,
        description=about,
        epilog=f"example:{example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    parser.add_argument("--as", dest="variable", metavar="NAME", help="also keep the result in this variable")
    return parser


def _parser() -> argparse.ArgumentParser:
    parser = magic_parser("%%traceoverlap", __doc__ or "")
    parser.add_argument("-o", "--output", metavar="FILE", type=Path, help="keep the trace as this SQLite export")
    parser.add_argument("--force", action="store_true", help="replace FILE if it exists")
    add_nsys_options(parser)
    add_capture_options(parser)
    add_trace_options(parser)
    return parser


def parse_line(parser: argparse.ArgumentParser, line: str) -> argparse.Namespace:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.escape = True, ""  # a backslash is part of a Windows path
    try:
        args = parser.parse_args(list(words))
    except ValueError as error:
        parser.error(str(error))
    if args.variable is not None and (not args.variable.isidentifier() or keyword.iskeyword(args.variable)):
        raise TraceOverlapError(f"'{args.variable}' cannot name a variable. Write, for example, --as before.")
    return args


def _arguments(line: str) -> argparse.Namespace:
    args = parse_line(_parser(), line)
    if args.repeat and args.repeat > 1 and not args.output:
        raise TraceOverlapError("--repeat writes a file for each capture range. Name the first with -o FILE.")
    check_before_work(trace_options(args))
    return args


def plain_program(cell: str) -> str:
    """A blank line stands for the magic's own, so that a traceback's line numbers are the cell's."""
    program = f"\n{cell}"
    try:
        compile(program, "<cell>", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise TraceOverlapError(
            f"Line {error.lineno} of the cell is not plain Python ({error.msg}). {_FRESH}, where IPython's % and ! "
            "do not work."
        ) from error
    return program


def _record(script: Path, trace: Path, args: argparse.Namespace) -> Path:
    """Return the trace to analyse: the last, if a capture range was repeated."""
    search_path = os.pathsep.join(filter(None, [os.getcwd(), os.environ.get("PYTHONPATH")]))
    recording = record_capture(
        [sys.executable, "-u", str(script)],
        trace,
        capture_of(args),
        nsys=args.nsys,
        force=args.force,
        env={"PYTHONPATH": search_path},  # modules beside the notebook can be imported, as in any other cell
        options=args.nsys_option,
        rescue=args.output is not None,
    )
    kept = f" Its trace so far is in {trace}." if args.output else ""
    if recording.status == INTERRUPTED:
        raise TraceOverlapError(f"The cell was interrupted.{kept}")
    if recording.status:
        raise TraceOverlapError(
            f"The cell failed with status {recording.status}; see its messages above. {_FRESH}, so it must "
            f"import and define all that it uses.{kept}"
        )
    if len(recording.traces) > 1:
        print(f"Wrote {printable(', '.join(map(str, recording.traces)))}. This is the last capture.")
    return recording.traces[-1]


def _diagnose(args: argparse.Namespace, program: str) -> Analysis:
    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
        script, trace = Path(folder, "cell.py"), args.output or Path(folder, "cell.sqlite")
        script.write_text(program, encoding="utf-8")
        trace = _record(script, trace, args)
        try:
            return analyze(trace, **trace_options(args))
        except TraceOverlapError as error:
            said = error.with_flags if args.output else error.with_flags.replace(str(trace), "The cell's trace")
            raise TraceOverlapError(said) from error


def register(shell: Any) -> None:
    """Add ``%%traceoverlap`` to an IPython shell."""

    def traceoverlap(line: str, cell: str) -> Analysis:
        try:
            args, program = _arguments(line), plain_program(cell)
            require_gpu()
            analysis = _diagnose(args, program)
        except TraceOverlapError as error:
            raise _CellError(str(error)) from None
        if args.variable:
            shell.user_ns[args.variable] = analysis
        return analysis

    traceoverlap.__doc__ = _parser().format_help()
    shell.register_magic_function(traceoverlap, magic_kind="cell")
