"""One run of ``nsys profile``, to its end, to Ctrl-C, or until it hangs."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from traceoverlap.core.errors import Terminated
from traceoverlap.core.text import printable
from traceoverlap.record.locate import cannot_start
from traceoverlap.record.relay import Relay
from traceoverlap.record.watch import Watch

INTERRUPTED = 130
_GRACE_S = 3
_MOST_STARTS = 4


@dataclass(frozen=True)
class Run:
    status: int  # the program's, as nsys passes it on; 0 if nsys hung before it could
    log: str  # nsys's own messages
    hung: bool
    captures: int  # how many raw recordings nsys announced
    unfinished: tuple[Path, ...]  # those that nsys had not yet turned into reports when it hung or died
    began_ns: int  # when nsys was started, since 1970
    connected: bool  # false if nsys gave up before it started the program


def profile(
    nsys: Path,
    words: Sequence[str],
    flags: Mapping[str, str],
    program: Sequence[str],
    environment: Mapping[str, str],
    out: TextIO,
) -> Run:
    """Run `program` under nsys and pass its output on to `out`. `flags` has the values of the options in `words`.

    nsys first starts an agent and connects to it, and gives up if a busy machine delays that by a few seconds. The
    program has not run by then, so nsys is started again.
    """
    for start in range(_MOST_STARTS):
        if start > 0:
            say("nsys could not connect to its own agent, and has not started the program. Trying again.")
        run = _profile_once(nsys, words, flags, program, environment, out)
        if run.connected:
            break
    return run


def say(message: str) -> None:
    print(f"traceoverlap: {message}", file=sys.stderr, flush=True)


def _profile_once(
    nsys: Path,
    words: Sequence[str],
    flags: Mapping[str, str],
    program: Sequence[str],
    environment: Mapping[str, str],
    out: TextIO,
) -> Run:
    began_ns = time.time_ns()
    try:
        process = subprocess.Popen([nsys, "profile", *words, *program], env=environment, stdout=subprocess.PIPE)
    except OSError as error:
        raise cannot_start(nsys, error) from error
    assert process.stdout
    session = flags.get("--session-new", f"profile-{process.pid}")
    relay, watch = Relay(process.stdout, out), Watch(process.pid, program, session)
    relay.start()
    try:
        status = watch.wait(process, for_leftovers=flags.get("--wait") == "all")
        hung = status is None
    except KeyboardInterrupt as interrupt:
        by_the_terminal = _in_foreground() and not isinstance(interrupt, Terminated)
        status, hung = INTERRUPTED, not _stop(process, relay, watch, by_the_terminal)
    if hung:
        _give_up(nsys, session, watch, environment)
        process.wait()
    relay.join(timeout=5)  # a daemon that the program left behind can hold the pipe open
    status = status or 0
    never_began = status == 1 and not relay.heard_anything and watch.failed_to_connect()
    if never_began:
        watch.end_nsys()
    return Run(
        status=128 - status if status < 0 else status,
        log="".join(relay.messages),
        hung=hung,
        captures=len(relay.streams),
        unfinished=tuple(stream for stream in relay.streams if stream.is_file()),
        began_ns=began_ns,
        connected=not never_began,
    )


def _stop(process: "subprocess.Popen[bytes]", relay: Relay, watch: Watch, by_the_terminal: bool) -> bool:
    """Let nsys end the program and write its report, and return whether it did. A second Ctrl-C gives that up.

    nsys drops its report at a second interrupt, and has usually had the first along with us. So it is only told if
    no terminal has done that, and it shows no sign of stopping.
    """
    try:
        said_before = len(relay.messages)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        writing = relay.streams and (len(relay.messages) > said_before or not watch.leftovers())
        if not writing and not by_the_terminal:
            process.send_signal(signal.SIGINT)
        return watch.wait(process) is not None
    except KeyboardInterrupt:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_S)
        watch.end_nsys()
        raise


def _in_foreground() -> bool:
    """Whether a terminal sends Ctrl-C to this process and its children alike."""
    if sys.platform == "win32":
        return True
    for descriptor in range(3):
        with suppress(OSError):
            return os.tcgetpgrp(descriptor) == os.getpgrp()
    return False


def _give_up(nsys: Path, session: str, watch: Watch, environment: Mapping[str, str]) -> None:
    """Say that nsys hangs, have a second nsys write the session's report, and end both."""
    names = ", ".join(sorted(set(watch.leftovers().values())))
    reason = f"still waits for idle processes that it left behind ({printable(names)})" if names else "hangs"
    say(
        f"The program has ended, but nsys {reason}. Stopping nsys and keeping what it has recorded; "
        "the program's exit status is unknown."
    )
    silent = subprocess.DEVNULL
    command = [str(nsys), "stop", "--session", session]
    with subprocess.Popen(command, env=environment, stdin=silent, stdout=silent, stderr=silent) as stop:
        try:
            watch.wait(stop)
        finally:
            watch.end_nsys()
            stop.kill()
