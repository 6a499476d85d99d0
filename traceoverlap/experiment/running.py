"""One run of the user's program, with or without the probe."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import printable
from traceoverlap.experiment import probe
from traceoverlap.experiment.loops import Loop
from traceoverlap.experiment.probe.log import FOLDER_VARIABLE
from traceoverlap.experiment.processes import Ending, execute
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.written import Stamps, keep_file, keep_written
from traceoverlap.record.gpu import require_gpu

_PROBE_NAME = "_traceoverlap_probe"
_FIRST_TIMEOUT_S = 600
_LATER_TIMEOUT_S, _LATER_TIMEOUT_FACTOR = 120, 10  # these seconds, and so many times the first run
_LAST_LINES, _LAST_BYTES = 8, 4000
_ABOUT_THE_GPU = re.compile("cuda|nvidia|gpu", re.IGNORECASE)
_NO_GPU = (
    "No GPU was found here; if the program needs one, run this where there is one. "
    "Without it, 'traceoverlap analyze TRACE --patch' proposes untried edits."
)
NO_PROBE = "Python skips the probe under -I, -E and -S, or if PYTHONPATH is replaced, and it needs Python 3.10 or later"


@dataclass(frozen=True)
class Probe:
    """What the probe is to do in one run."""

    modules: Sequence[str] = ()  # of `probe`, which listen to copies, launches and waits
    loop: Loop | None = None  # a step is a pass through this loop
    optimizer: bool = False  # or a step of PyTorch's optimizer
    timed_ticks: Sequence[int] = ()
    steps: int | None = None
    withhold_at: tuple[str, int] | None = None


@dataclass(frozen=True)
class Run:
    """The paths are in the runner's store, where equal contents have one name."""

    wall_ns: int
    stdout: Path
    stderr: Path
    logs: Sequence[Sequence[dict[str, Any]]]  # of each process, by rank and then by start; none if no probe was loaded
    files: dict[Path, Path] = field(default_factory=dict)  # what it wrote; the copy of a very large file is missing

    def records(self, kind: str) -> list[dict[str, Any]]:
        return [record for log in self.logs for record in log if record["kind"] == kind]

    @property
    def ticks(self) -> int:
        """How many steps began."""
        return max((record["count"] for record in self.records("ticks")), default=0)


class RunFailed(TraceOverlapError):
    """A run ended with an error, did not end, or could not be started. Then it has no `run`."""

    def __init__(self, side: str, message: str, run: Run | None = None) -> None:
        super().__init__(message)
        self.side, self.run = side, run


class Runner:
    """Runs programs in the current folder, and keeps what it learns in a scratch folder."""

    def __init__(self, scratch: Path, options: Options) -> None:
        self.store = scratch / "store"
        self._scratch, self._options, self._timeout_s = scratch, options, options.timeout_s
        self.store.mkdir()
        shutil.copytree(Path(probe.__file__).parent, scratch / "site" / _PROBE_NAME)
        (scratch / "site" / "sitecustomize.py").write_text(f"from {_PROBE_NAME}.start import start\n\nstart()\n")

    def run(self, side: str, program: Program, asked: Probe | None) -> Run:
        """`side` names the program in messages. Without `asked`, no probe is loaded."""
        with tempfile.TemporaryDirectory(dir=self._scratch) as name:
            folder = Path(name)
            variables = self.prepare_probe(side, program, asked, folder) if asked else {}
            stamps = Stamps(self._options.files) if asked and "results" in asked.modules else None
            timeout_s, named = self._timeout_s or _FIRST_TIMEOUT_S, f"{side} ({printable(program.text, 80)})"
            try:
                ending = execute(program.command, os.environ | variables, folder, timeout_s)
            except OSError as error:
                raise RunFailed(side, f"{named} cannot be started: {error.strerror}. Check the command.") from None
            stdout, stderr = (keep_file(folder / stream, self.store) for stream in ("stdout", "stderr"))
            run = Run(ending.wall_ns, stdout, stderr, _read_logs(folder))
        if ending.status or ending.timed_out:
            raise RunFailed(side, f"{named} {_failure(side, ending, run, timeout_s)}", run)
        self._timeout_s = self._timeout_s or _LATER_TIMEOUT_S + round(_LATER_TIMEOUT_FACTOR * run.wall_ns / 1e9)
        if stamps:
            opened = [Path(record["file"]) for record in run.records("written")]
            run.files.update(keep_written(stamps.written(opened, self._scratch), self.store))
        return run

    def prepare_probe(self, side: str, program: Program, asked: Probe, folder: Path) -> dict[str, str]:
        """Write the settings to the run's folder, and return the variables that load the probe."""
        sources = {str(path): text for path, text in program.sources.items()}
        settings = {**asdict(asked), "sources": sources, "store": str(self.store)}
        (folder / "settings.json").write_text(json.dumps(settings, default=str), encoding="utf-8")
        search_path = [str(self._scratch / "site"), os.environ.get("PYTHONPATH")]
        variables = {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}
        if sources:  # numba judges its cache by the file's date, and would mix up the two versions
            variables["NUMBA_CACHE_DIR"] = str(self._scratch / f"numba-{side}")
        return variables


def _failure(side: str, ending: Ending, run: Run, timeout_s: float) -> str:
    if ending.timed_out:
        advice = "If it needs longer, raise --timeout, or end it early with --line and --steps."
        return f"did not end within {timeout_s:g} s, and was stopped. {advice}"
    how = f"was ended by signal {-ending.status}" if ending.status < 0 else f"failed with status {ending.status}"
    last_words = _last_words(run)
    if side == "BEFORE" and _ABOUT_THE_GPU.search(last_words) and not _has_a_gpu():
        return f"{how}. {_NO_GPU}{last_words}"
    return f"{how}. It must run by itself, and without input from the terminal.{last_words}"


def _has_a_gpu() -> bool:
    try:
        require_gpu()
    except TraceOverlapError:
        return False
    return True


def _last_words(run: Run) -> str:
    for stream in (run.stderr, run.stdout):
        with open(stream, "rb") as file:
            file.seek(max(0, stream.stat().st_size - _LAST_BYTES))
            lines = file.read().decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
        if lines:
            return " Its last lines were:" + "".join(f"\n  {printable(line, 200)}" for line in lines)
    return ""


def _read_logs(folder: Path) -> list[list[dict[str, Any]]]:
    """A process that was killed may have left half a line."""
    texts = (file.read_text(encoding="utf-8") for file in folder.glob("*.jsonl"))
    logs = [[json.loads(line) for line in text.split("\n")[:-1]] for text in texts]
    return sorted(filter(None, logs), key=lambda log: (log[0].get("rank", ""), log[0].get("started_ns", 0)))


@contextmanager
def open_runner(options: Options) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as scratch:
        yield Runner(Path(scratch).resolve(), options)


@contextmanager
def environment(program: Program) -> Iterator[dict[str, str]]:
    """The variables that make `program` load its other sources, for a run that something else starts."""
    with open_runner(Options()) as runner, tempfile.TemporaryDirectory(dir=runner.store.parent) as folder:
        yield {**runner.prepare_probe("AFTER", program, Probe(), Path(folder)), FOLDER_VARIABLE: folder}


def watch(program: Program, modules: Sequence[str], options: Options | None = None) -> Run:
    """Run a program once, untimed, with these modules of the probe. Only the run's records outlast the call."""
    with open_runner(options or Options()) as runner:
        return runner.run("BEFORE", program, Probe(modules))
