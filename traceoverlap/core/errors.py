"""The errors that a user can mend. Any other exception is a bug and keeps its traceback."""

from traceoverlap.core.text import printable


class TraceOverlapError(Exception):
    """Unusable input or wrong usage. The message names the cause and the next step."""

    _with_flags: str | None = None

    @property
    def with_flags(self) -> str:
        """The message for a command line. That of the Python interface names keywords where this names flags."""
        return self._with_flags or str(self)

    def reword(self, message: str) -> None:
        """Give the error another message, and keep the first as `with_flags`."""
        self._with_flags, self.args = self.with_flags, (message,)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, which would tell the user nothing."""
        return [printable(line) for line in f"TraceOverlapError: {self}".split("\n")]


class Terminated(KeyboardInterrupt):
    """A signal other than Ctrl-C asks the command to end. It cleans up in the same way."""
