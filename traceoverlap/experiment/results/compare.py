"""All the results of some runs against those of others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from traceoverlap.experiment.program import Options
from traceoverlap.experiment.results.files import MOST_TEXT_BYTES, Files, compare_files
from traceoverlap.experiment.results.lines import read_lines
from traceoverlap.experiment.results.printed import Lines, Texts, compare_texts
from traceoverlap.experiment.results.read_backs import compare_read_backs
from traceoverlap.experiment.results.tally import Tally
from traceoverlap.experiment.running import Run

_NOT_A_RESULT = re.compile(r"^(?:\[?[IWE]\d{3,4} |.*(?:Warning: |%\||it/s|s/it)).*")  # glog, warnings and progress bars


@dataclass(frozen=True)
class Evidence:
    """The runs of one side."""

    printing: Sequence[Run]  # whose output counts
    watched: Sequence[Run]  # whose read-backs and files are known


def compare_watched(
    before: Evidence, after: Evidence, fast: Run | None, store: Path, options: Options, tally: Tally
) -> None:
    """The files and the read-backs."""
    ignore = [re.compile(pattern) for pattern in options.ignore]
    compare_files(Files(before.watched, after.watched, fast, options.files, ignore, bool(options.steps)), tally)
    compare_read_backs(before.watched, after.watched, store, tally)


def compare_results(before: Evidence, after: Evidence, fast: Run | None, store: Path, options: Options) -> Tally:
    """`fast` is a run whose clocks ran fast, if one was made."""
    tally = Tally(options.tolerance)
    output = _texts("stdout", before, after, fast, options)
    tally.agreed["printed"] += compare_texts(output, tally)
    outputs = {run.stdout for run in (*before.printing, *after.printing)}
    if len(outputs) > 1 and any(file.stat().st_size > MOST_TEXT_BYTES for file in outputs):
        tally.doubt("long", "The output varies, and only its first 2 MB were compared. Write the results to a file.")
    _compare_log(_texts("stderr", before, after, fast, options), tally)
    compare_watched(before, after, fast, store, options, tally)
    return tally


def _texts(stream: str, before: Evidence, after: Evidence, fast: Run | None, options: Options) -> Texts:
    ignore = [re.compile(pattern) for pattern in options.ignore]
    if stream == "stderr":
        ignore.append(_NOT_A_RESULT)

    def read(runs: Sequence[Run]) -> list[Lines]:
        """Runs that printed the same are read once."""
        return [read_lines(_start_of(file), ignore) for file in dict.fromkeys(getattr(run, stream) for run in runs)]

    name = "the output" if stream == "stdout" else "the error output"
    fast_lines = read([fast])[0] if fast else None
    return Texts(name, read(before.printing), read(after.printing), fast_lines, bool(options.steps))


def _start_of(file: Path) -> str:
    with open(file, "rb") as opened:
        data = opened.read(MOST_TEXT_BYTES)
    whole_lines = data.rpartition(b"\n")[0] if len(data) == MOST_TEXT_BYTES else data
    return whole_lines.decode(errors="backslashreplace")


def _compare_log(texts: Texts, tally: Tally) -> None:
    """Libraries fill the error output with what is no result, but a log of results goes there too.

    So only lines that all runs have are compared, and a value that changes is only a doubt.
    """
    everywhere = [*texts.before, *texts.after]
    shared = [key for key in everywhere[0] if all(key in lines for lines in everywhere)]
    before, after = ([{key: lines[key] for key in shared} for lines in side] for side in (texts.before, texts.after))
    own = Tally(tally.tolerance)
    agreed = compare_texts(Texts(texts.name, before, after, texts.fast), own)
    if first := own.difference:
        tally.doubt("log", f"At {first.where}, {first.before} became {first.after}.")
    elif own.is_doubted:
        tally.doubt("log", own.doubts[0])
    else:
        tally.agreed["printed"] += agreed
