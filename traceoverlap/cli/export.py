"""Write the recorded and the possible timeline for Perfetto, or as a table.

perfetto is JSON for ui.perfetto.dev, with an arrow from each blocker to what it
blocked. parquet and csv have a row for each operation of either timeline.
A perfetto or csv file is compressed if OUT ends in .gz. It holds no text
of a source file, unless you name their folder with --source.

example:
  traceoverlap export report.sqlite --format perfetto -o timeline.json
  traceoverlap export report.sqlite --nvtx step -o operations.parquet
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from traceoverlap.cli.options import add_trace_arguments, reading
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.output import atomic_output, check_output
from traceoverlap.core.text import as_id
from traceoverlap.core.units import format_bytes

if TYPE_CHECKING:
    from traceoverlap.whole_run.diagnosis import Diagnosis

_FORMATS = {".json": "perfetto", ".parquet": "parquet", ".csv": "csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", required=True, help="the file to write")
    parser.add_argument(
        "--format", type=as_id, choices=list(_FORMATS.values()), help="default: by OUT's .json, .parquet or .csv"
    )
    parser.add_argument("--force", action="store_true", help="replace OUT if it exists")


@contextmanager
def _opened(path: Path, packed: bool) -> Iterator[BinaryIO]:
    import gzip

    with path.open("wb") as file:
        if packed:
            with gzip.GzipFile("", "wb", 3, file, mtime=0) as packer:
                yield cast(BinaryIO, packer)
        else:
            yield file


def _report(output: Path, for_perfetto: bool, diagnosis: "Diagnosis") -> None:
    from traceoverlap.report.export.perfetto import is_in_full
    from traceoverlap.report.terminal import console, text

    hint = " Open it at https://ui.perfetto.dev." if for_perfetto else ""
    lines = [f"Wrote {output} ({format_bytes(output.stat().st_size)}).{hint}"]
    if for_perfetto and not is_in_full(diagnosis):
        lines.append(
            "The window is large, so calls, details and arrows within a stream are left out. "
            "For them, choose a shorter one with --nvtx, or with --from and --to."
        )
    if diagnosis.result.confidence == "low":
        lines.append("Warning: the possible timeline is uncertain. " + diagnosis.result.confidence_reasons[0])
    for line in (*lines, *(f"Warning: {warning}" for warning in diagnosis.study.trace.warnings)):
        console().print(text(line), soft_wrap=True)


def run(args: argparse.Namespace) -> int:
    name = args.output.name.lower()
    form = args.format or _FORMATS.get(Path(name.removesuffix(".gz")).suffix)
    if not form:
        raise TraceOverlapError(
            f"The name {args.output} does not tell the format. Add --format perfetto, parquet or csv."
        )
    if form == "parquet" and name.endswith(".gz"):
        raise TraceOverlapError("Parquet is compressed within the file. Choose a name that does not end in .gz.")
    check_output(args.output, force=args.force, inputs=[args.file])

    from traceoverlap.api.functions import analyze
    from traceoverlap.report.export.perfetto import write_perfetto
    from traceoverlap.report.export.table import write_csv, write_parquet
    from traceoverlap.whole_run.variants import both_timelines

    write = {"perfetto": write_perfetto, "parquet": write_parquet, "csv": write_csv}[form]
    with reading(args) as options:
        options["source"] = args.source or False  # nobody looks for source text in a table before passing it on
        diagnosis = analyze(args.file, **options)._diagnosis
        if diagnosis.run.whole is None:  # an export has every operation
            options["in_full"] = True
            diagnosis = analyze(args.file, **options)._diagnosis
        if progress := options["progress"]:
            progress("Writing both timelines")
        with (
            atomic_output(args.output, force=args.force, inputs=[args.file]) as partial,
            _opened(partial, name.endswith(".gz")) as file,
        ):
            write(diagnosis, both_timelines(diagnosis), file)
    _report(args.output, form == "perfetto", diagnosis)
    return 0
