"""Passing on what a recorded program prints. nsys writes to the same pipe, so its messages are taken out."""

import codecs
import os
import re
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, TextIO

_REPORT = r"[^\n\r]*\breport(?:\.\d+)?\.(?:nsys-rep|qdrep|qdstrm|sqlite)"
_STREAM = r"(?:Generating|Saving temporary) ['\"](?P<stream>[^\n'\"]*nsys-report-[^\n'\"]*\.qdstrm)['\"][^\n]*\n?"
_MESSAGES = re.compile(
    "|".join(
        (
            r"(?:Collecting data|Processing events|Creating final output files)\.\.\.\n",
            r"Capture range (?:started|ended) in the application\.?\n",
            _STREAM,
            r"\r(?:\[\d+/\d+\]|Processing) \[[= ]*\d+%[= ]*\](?: report[.\w-]*)?\n?",
            rf"Generated:\n(?:\s+(?:{_REPORT}|No reports were generated))+\n?",
            r"(?:Saved report file|Report file moved) to \"[^\n]*\n",
        )
    )
)


class Relay(threading.Thread):
    """Copies the program's output from `pipe` to `out` as it comes, and keeps nsys's own messages."""

    def __init__(self, pipe: IO[bytes], out: TextIO) -> None:
        super().__init__(daemon=True)
        self._pipe, self._out = pipe, out
        self.heard_anything = False
        self.messages: list[str] = []
        self.streams: list[Path] = []  # the raw recordings that nsys has begun to turn into reports

    def run(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with self._pipe:
            while data := os.read(self._pipe.fileno(), 1 << 20):
                self.heard_anything = True
                text = decoder.decode(data)
                ends_a_message = text == "\n" and self.messages and not self.messages[-1].endswith("\n")
                if ends_a_message:
                    self.messages.append(text)
                else:
                    self._write(_MESSAGES.sub(self._keep, text))

    def _keep(self, message: re.Match[str]) -> str:
        self.messages.append(message[0])
        if message["stream"]:
            self.streams.append(Path(message["stream"]))
        return ""

    def _write(self, text: str) -> None:
        with suppress(OSError, ValueError):  # nobody reads our output any more; the recording still counts
            encoding = self._out.encoding or "utf-8"
            self._out.write(text.encode(encoding, "replace").decode(encoding))
            self._out.flush()
