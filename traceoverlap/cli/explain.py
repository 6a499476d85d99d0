"""Explain a cause or a note; without a name, list them.

example:
  traceoverlap explain pageable-memory
"""

import argparse

from traceoverlap.core.text import as_id


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", nargs="?", type=as_id, metavar="CAUSE", help="a cause or a note, as the reports name it"
    )


def run(args: argparse.Namespace) -> int:
    from rich.markdown import Markdown

    from traceoverlap.diagnose.explain import explanation, overview
    from traceoverlap.report.terminal import show

    show(Markdown(overview() if args.name is None else f"**{args.name}.** {explanation(args.name)}"))
    return 0
