"""Show or clear the cache of converted reports and read traces.

The cache makes a second command on a large trace quick. --no-cache or
TRACEOVERLAP_CACHE=off switches it off, TRACEOVERLAP_CACHE=FOLDER moves it, and
TRACEOVERLAP_CACHE_GB sets its size.

example:
  traceoverlap cache --clear
"""

import argparse

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.core.units import counted, format_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="remove every entry")


def run(args: argparse.Namespace) -> int:
    from traceoverlap.core import cache

    if (folder := cache.location()) is None:
        print(f"The cache is switched off. Unset {cache.PLACE} to use it, or to clear it.")
        return 0
    try:
        sizes = cache.sizes()
        if args.clear:
            cache.clear()
        is_usable = not folder.exists() or cache.is_private(folder)
    except OSError as error:
        raise TraceOverlapError(
            f"Cannot use the cache in {folder}: {error.strerror}. Check its permissions."
        ) from error
    held, place = f"{counted(len(sizes), 'entry', 'entries')} of {format_bytes(sum(sizes))}", printable(str(folder))
    print(
        f"Removed {held} from {place}."
        if args.clear
        else f"{place} holds {held}; the limit is {format_bytes(cache.limit_bytes())}."
    )
    if not is_usable:
        print("It is not used, because others can open it. Remove it, or make it private with 'chmod 700'.")
    return 0
