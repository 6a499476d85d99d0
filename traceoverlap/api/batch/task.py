"""The work on one trace."""

import os
from pathlib import Path
from typing import NamedTuple

from traceoverlap._version import __version__
from traceoverlap.api.functions import Options, analyze
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.result.types import Result


class Answer(NamedTuple):
    result: Result | None
    error: str | None
    file_is_there: bool = True  # as the worker sees it


def died(file: Path) -> Answer:
    return Answer(
        None,
        f"The worker that analysed {file} died each time, probably for lack of memory. "
        "Choose a shorter window with --nvtx NAME, or with --from and --to.",
    )


def analyse_one(file: str, options: Options, version: str) -> Answer:
    """Nothing that one file does may cost the others their results, so even a bug becomes this file's error."""
    if version != __version__:
        return Answer(None, f"A worker has traceoverlap {__version__}, not {version}. Install the same on all.")
    try:
        return Answer(analyze(file, **options)._diagnosis.result, None)
    except TraceOverlapError as error:
        return Answer(None, error.with_flags, os.path.lexists(file))
    except MemoryError:
        return Answer(None, f"{file} does not fit in memory. Choose a shorter window, or fewer --jobs.")
    except Exception as error:
        return Answer(None, f"{file} met a bug in traceoverlap ({error!r}). Analyse it alone to see the traceback.")
