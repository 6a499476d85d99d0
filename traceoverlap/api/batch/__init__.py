"""Analysing many traces at once, in local processes or on a Dask cluster."""

import os
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Unpack

from traceoverlap.api.arguments import check_kinds, keywords_in_errors, read_path
from traceoverlap.api.batch.files import find_traces, short_names
from traceoverlap.api.functions import Options, check_before_work, check_keywords
from traceoverlap.comparison import ranks
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.report.document import for_python, in_keywords
from traceoverlap.report.wording.many_traces import ranks_report

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Ranks", "analyze_many"]

_Path = str | os.PathLike[str]


class Ranks(ranks.Ranks):
    """The results of several traces. Its fields are those of the JSON, and `print` gives the terminal's report."""

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each trace, as a pandas frame. Times are nanoseconds."""
        from traceoverlap.report.tables import ranks_frame

        frame = ranks_frame(self)
        return frame.assign(error=frame["error"].map(in_keywords, na_action="ignore"))

    def __repr__(self) -> str:
        return f"<Ranks: {(self.steady or self).verdict}>"

    def __str__(self) -> str:
        from traceoverlap.report.terminal import report_text

        return report_text(for_python(ranks_report(self)))

    def _repr_html_(self) -> str:
        from traceoverlap.report.cell import html_above, html_below

        report = for_python(ranks_report(self))
        return html_above(report) + html_below(report)


@keywords_in_errors()
def analyze_many(
    paths: _Path | Iterable[_Path], *, jobs: int | None = None, scheduler: str | None = None, **options: Unpack[Options]
) -> Ranks:
    """Diagnose several traces, such as one for each rank. A trace that fails has its `error` set, and stops no other.

    Args:
        paths: files, folders or patterns such as ``"rank*.sqlite"``.
        jobs: how many local processes to use; by default, as many as the cores and the memory allow.
        scheduler: the address of a Dask scheduler to use instead. Its workers must see the files at the same paths.
        options: those of `analyze`, for every trace.

    Raises:
        TraceOverlapError: an argument is unusable, a folder or pattern holds no trace, or the scheduler is unreachable.
    """
    from traceoverlap.api.batch.cluster import run_on_cluster
    from traceoverlap.api.batch.local import run_locally

    check_keywords("analyze_many", options)
    check_kinds({"jobs": jobs})
    check_before_work(options)  # a wrong option is one error, not one for each trace
    if jobs is not None and scheduler is not None:
        raise TraceOverlapError("A Dask cluster has its own workers. Give a scheduler or a number of jobs, not both.")
    if jobs is not None and jobs < 1:
        raise TraceOverlapError("The number of jobs is at least 1. Leave it out to use what the machine allows.")
    files = find_traces(
        map(read_path, paths if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths])
    )
    progress = options.pop("progress", None) or (lambda stage: None)
    progress(f"Analysing {len(files):,} traces")
    answers = {}
    run = run_locally(files, options, jobs) if scheduler is None else run_on_cluster(files, options, scheduler)
    with closing(run):
        for news in run:
            answers.update(news)
            progress(f"Analysed {len(answers):,} of {len(files):,} traces")
    named = zip(files, short_names(files), strict=True)
    found = [ranks.Rank(name, str(file), answers[file].result, answers[file].error) for file, name in named]
    return Ranks(**vars(ranks.summarise(found)))
