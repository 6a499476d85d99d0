"""Printing and saving a patch, for ``tune``, ``analyze --patch`` and ``demo --patch``."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from traceoverlap.cli.options import print_result
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import check_output
from traceoverlap.core.text import printable

if TYPE_CHECKING:
    from traceoverlap.api.tuning import Tuning


def add_patch_output(group: argparse._ActionsContainer) -> None:
    group.add_argument("-o", "--output", type=Path, metavar="FILE", help="write the patch, which 'git apply' takes")
    group.add_argument("--apart", type=Path, metavar="FILE", help="write the edits that may change results, likewise")


def check_patch_output(args: argparse.Namespace, inputs: Sequence[Path]) -> None:
    paths = [path for path in (args.output, args.apart) if path]
    for path in paths:
        if path.suffix == ".py":
            raise TraceOverlapError(f"{path} would hold a diff, not a program. Name a file such as fix.diff.")
        check_output(path, force=args.force, inputs=inputs)
    if len({path.resolve() for path in paths}) < len(paths):
        raise TraceOverlapError("-o and --apart name the same file. Give each its own.")


def print_tuning(args: argparse.Namespace, tuning: Tuning) -> None:
    """The files are written first, so that a closed pipe cannot lose them."""
    from traceoverlap.report.wording.tuning import tuning_report

    notices = [*_save(args, tuning, "output", tuning.patch), *_save(args, tuning, "apart", tuning.apart_patch)]
    is_plain = not getattr(args, "json", False) and not getattr(args, "markdown", False)
    report = tuning_report(tuning, args.output) if is_plain else tuning.report_with_patch(args.output)
    print_result(args, tuning, report)
    if is_plain and tuning.patch:
        _print_patch(tuning.patch)
    if tuning.patch and Path(tuning.folder) != Path.cwd().resolve():
        notices.append(f"The patch applies in {tuning.folder}.")
    for notice in notices:
        print(printable(notice), file=sys.stderr)


def _save(args: argparse.Namespace, tuning: Tuning, option: str, diff: str) -> list[str]:
    path = getattr(args, option)
    if path and diff:
        tuning.save(path, apart=option == "apart", force=args.force)
        return [f"Wrote {path}."]
    return [f"There was nothing to write to {path}."] if path else []


def _print_patch(patch: str) -> None:
    """Into a file or a pipe it goes byte for byte, so that ``git apply`` takes the whole output."""
    print(flush=True)
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        print("\n".join(printable(line.expandtabs(4)) for line in patch.splitlines()), flush=True)
    else:
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape"))
        sys.stdout.buffer.flush()
