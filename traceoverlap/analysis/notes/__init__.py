"""The notes, most urgent first. Each module's docstring is its explanation, and its `find` looks for it."""

from traceoverlap.analysis.notes import (
    chunks_too_small,
    communication,
    one_engine,
    profiler_overhead,
    read_backs,
    unordered_download,
    wait_in_copy,
)

NOTES = {
    "unordered-download": unordered_download,
    "wait-in-copy": wait_in_copy,
    "chunks-too-small": chunks_too_small,
    "read-backs": read_backs,
    "one-engine": one_engine,
    "communication": communication,
    "profiler-overhead": profiler_overhead,
}
