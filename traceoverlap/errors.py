"""The errors that a user can mend. Any other exception is a bug and keeps its traceback."""


class TraceOverlapError(Exception):
    """Unusable input or wrong usage. The message names the cause and the next step."""
