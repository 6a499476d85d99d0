"""What nsys has written in one run. Each file is deleted only once it has been saved, as an export or as it is."""

import tempfile
from contextlib import suppress
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record.destination import Destination
from traceoverlap.record.locate import numbers_in
from traceoverlap.record.names import numbered
from traceoverlap.record.profile import Run


class Reports:
    """A temporary folder for nsys. Nothing removes it but `close`, so even a crash leaves the recording there."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="traceoverlap-"))
        self._captures: list[list[Path]] | None = None

    def _in_the_folder(self) -> list[list[Path]]:
        """The files of each capture in order: its report, its raw stream, or both."""
        by_stem: dict[str, list[Path]] = {}
        for pattern in ("report*.*rep", "report*.qdstrm"):
            for file in self.folder.glob(pattern):
                by_stem.setdefault(file.stem, []).append(file)
        return [by_stem[stem] for stem in sorted(by_stem, key=numbers_in)]

    def collect(self, run: Run) -> list[Path]:
        """One file for each capture, in order: its report, or else its raw stream."""
        self._captures = self._in_the_folder()
        if run.unfinished:
            finished = run.captures - len(run.unfinished)
            for cut_short, *_ in self._captures[finished:]:  # its raw stream is whole
                cut_short.unlink()
            self._captures[finished:] = [[stream] for stream in run.unfinished]
        return [files[0] for files in self._captures]

    def discard(self, saved: Path) -> None:
        """Delete the files of a capture whose export has been saved."""
        for files in self._captures or ():
            if saved in files:
                for file in files:
                    file.unlink(missing_ok=True)

    def close(self, destination: Destination | None) -> list[Path]:
        """Move what is left to `destination` if that is possible, and return where each such file now is."""
        kept = []
        for number, files in enumerate(self._captures or self._in_the_folder(), start=1):
            for file in filter(Path.exists, files):
                kept.append(_rescued(file, number, destination) if destination else file)
        with suppress(OSError):  # it is not empty
            self.folder.rmdir()
        return kept


def _rescued(file: Path, number: int, destination: Destination) -> Path:
    try:
        copy = destination.copy(file, numbered(destination.output, number).with_suffix(file.suffix))
    except TraceOverlapError:
        return file
    file.unlink()
    return copy
