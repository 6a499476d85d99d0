"""Telling the user's code from that of libraries."""

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType

_NOT_THE_USERS = (os.path.dirname(os.__file__) + os.sep, os.path.dirname(__file__) + os.sep, "<frozen", "<traceoverlap")
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}
_LIBRARIES = {"numba", "cupy", "cupyx", "torch"}  # wherever they are installed


@functools.cache
def _is_users(file: str, module: str) -> bool:
    is_installed = not _PACKAGE_FOLDERS.isdisjoint(file.split(os.sep)) or module.partition(".")[0] in _LIBRARIES
    return not is_installed and not file.startswith(_NOT_THE_USERS)


def is_users(frame: FrameType) -> bool:
    return _is_users(frame.f_code.co_filename, str(frame.f_globals.get("__name__")))


def user_frames() -> Iterator[FrameType]:
    """The frames of the user's code that are running now, from the innermost outwards."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if is_users(frame):
            yield frame
        frame = frame.f_back


def user_frame() -> FrameType | None:
    return next(user_frames(), None)


def place_of(frame: FrameType | None) -> tuple[str, int]:
    """The file and the line at which a frame is now."""
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
