"""Running a program under nsys, and leaving a SQLite export of what it did."""

import codecs
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

from traceoverlap.errors import TraceOverlapError
from traceoverlap.nsys.convert import export_report
from traceoverlap.nsys.locate import cannot_start, find_nsys, last_words
from traceoverlap.output import atomic_output, check_output

INTERRUPTED = 130
_GRACE_S = 3

# CPU sampling and context switches slow the host, often need privileges, and tell the analysis nothing.
_DEFAULTS = {"--trace": "cuda,nvtx", "--sample": "none", "--cpuctxsw": "none"}
_SHORT = {"-t": "--trace", "-s": "--sample", "-o": "--output"}
_OTHER_FORMATS = (".nsys-rep", ".qdrep", ".qdstrm", ".xz", ".gz", ".zst")
_STARTED = "Collecting data...\n"
_ENDED = re.compile(r"(?:Generating|Saving temporary) ['\"][^\n]*nsys-report-[^\n]*\.qdstrm")


def record(
    command: Sequence[str],
    output: Path,
    *,
    nsys: Path | None = None,
    force: bool = False,
    env: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    stdout: TextIO | None = None,
    rescue: bool = True,
) -> int:
    """Run `command` under nsys, write the export to `output`, and return the program's exit status.

    `env` is added to the environment. `options` go to ``nsys profile`` and replace our defaults of the same name.
    What the program prints goes to `stdout`, by default ours. After Ctrl-C the export holds the run so far, and the
    status is 130. With `rescue`, a recording that cannot be exported is kept beside `output` in its own format.
    """
    environment = {**os.environ, **(env or {})}
    if output.suffix.lower() in _OTHER_FORMATS:
        raise TraceOverlapError(f"The trace is saved as plain SQLite, not {output.suffix}. End its name in .sqlite.")
    check_output(output, force=force)
    _check_command(command, environment)
    flags = _flags(options)
    tool = find_nsys(nsys)
    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as name:
        folder = Path(name)
        target = str(folder / "report").replace("%", "%%")
        status, log = _profile([str(tool), "profile", *flags, f"--output={target}", *command], environment, stdout)
        reports = sorted(folder.glob("report*.*rep")) or sorted(folder.glob("report*.qdstrm"))
        if not reports and status == INTERRUPTED:
            raise KeyboardInterrupt
        if not reports:
            said = f" ({last_words(log)})" if log.strip() else ""
            raise TraceOverlapError(
                f"nsys ended with status {status} and wrote no report{said}. "
                "See its messages above, and run 'traceoverlap doctor'."
            )
        try:
            export = export_report(reports[0], folder, nsys=tool)
        except TraceOverlapError as error:
            kept = _rescue(reports[0], output) if rescue else ""
            raise TraceOverlapError(f"{error}{kept}") from error
        with atomic_output(output, force=force) as partial:
            shutil.move(export, partial)
    return status


def _check_command(command: Sequence[str], environment: Mapping[str, str]) -> None:
    if isinstance(command, str) or not command:
        raise TraceOverlapError("Name the program to record and its arguments as a list, such as ['python', 'app.py'].")
    program = command[0]
    if not program.startswith("-") and shutil.which(program, path=environment.get("PATH")):
        return
    if os.path.isfile(program):
        raise TraceOverlapError(
            f"{program} cannot be run as a program. Name its interpreter, as in 'python {program}', "
            "or make it executable and give its path, as in ./app."
        )
    raise TraceOverlapError(f"The program {program} was not found. Check its name, or give its full path.")


def _flags(options: Sequence[str]) -> list[str]:
    names = {_SHORT.get(option[:2], option.partition("=")[0]) for option in options}
    if "--output" in names or not all(option.startswith("-") for option in options):
        raise TraceOverlapError(
            "Write each option for nsys as one word, such as --cuda-graph-trace=node, and leave out its --output."
        )
    return [f"{name}={value}" for name, value in _DEFAULTS.items() if name not in names] + list(options)


def _profile(command: list[str], environment: Mapping[str, str], stdout: TextIO | None) -> tuple[int, str]:
    """Return the exit status, and what nsys printed once the program had ended."""
    try:
        process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)
    except OSError as error:
        raise cannot_start(command[0], error) from error
    log: list[str] = []
    relay = threading.Thread(target=_relay, args=(process.stdout, stdout or sys.stdout, log), daemon=True)
    relay.start()
    try:
        status = process.wait()
    except KeyboardInterrupt:
        _stop(process, log)
        status = INTERRUPTED
    relay.join(timeout=5)  # a daemon that the program left behind can hold the pipe open
    return (128 - status if status < 0 else status), "".join(log)


def _stop(process: "subprocess.Popen[bytes]", log: list[str]) -> None:
    """Let nsys end the program and write its report. A second Ctrl-C gives that up.

    nsys drops its report at a second interrupt, and has usually had the first along with us. So it is only told if
    no terminal has done that, and it shows no sign of stopping.
    """
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        if not log and not _in_foreground():
            process.send_signal(signal.SIGINT)
        process.wait()
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise


def _in_foreground() -> bool:
    """Whether a terminal sends Ctrl-C to this process and its children alike."""
    if sys.platform == "win32":
        return True
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _relay(pipe: IO[bytes], out: TextIO, log: list[str]) -> None:
    """Pass on the program's output as it comes. nsys shares the pipe: keep its progress bars and paths in `log`."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    started = False
    with pipe:
        while data := os.read(pipe.fileno(), 1 << 16):
            text = decoder.decode(data)
            if not started and _STARTED in text:
                text, started = text.replace(_STARTED, "", 1), True
            if log:
                log.append(text)
                continue
            if ended := _ENDED.search(text):
                log.append(text[ended.start() :])
                text = text[: ended.start()]
            with suppress(OSError, ValueError):  # nobody reads our output any more; the recording still counts
                encoding = out.encoding or "utf-8"
                out.write(text.encode(encoding, "replace").decode(encoding))
                out.flush()


def _rescue(report: Path, output: Path) -> str:
    """Keep a recording that could not be exported, so that the program need not run again."""
    kept = output.with_suffix(report.suffix)
    try:
        with atomic_output(kept, force=False) as partial:
            shutil.move(report, partial)
    except TraceOverlapError:
        return ""
    return f" The recording is kept as {kept}."
