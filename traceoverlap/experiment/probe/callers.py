"""Noting which of the user's lines lead to copies, launches and waits, so that the main loop can be found."""

from time import perf_counter_ns
from typing import Any

from . import events, log, places


class Callers(events.Listener):
    def __init__(self) -> None:
        self._times_ns: dict[tuple[str, int], list[int]] = {}  # the first and the last, for each line on a stack

    def _note(self, *details: Any, **named: Any) -> None:
        now_ns = perf_counter_ns()
        for frame in places.user_frames():
            self._times_ns.setdefault(places.place_of(frame), [now_ns, now_ns])[1] = now_ns

    copied = launched = waited = _note

    def finish(self) -> None:
        for (file, line), (first_ns, last_ns) in self._times_ns.items():
            log.write("caller", file=file, line=line, first_ns=first_ns, last_ns=last_ns)


def start(settings: dict[str, Any]) -> None:
    events.listen(Callers())
