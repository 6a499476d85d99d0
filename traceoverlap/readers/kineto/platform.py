"""The operating system on which a trace was recorded. The profiler does not write it down, but leaves signs of it."""

import re
from typing import get_args

from traceoverlap.core.trace import Platform
from traceoverlap.readers.kineto.events import Events
from traceoverlap.readers.kineto.fields import Category
from traceoverlap.readers.kineto.json_file import JsonFile
from traceoverlap.readers.rows import occurring

PLATFORM = "traceoverlap_platform"  # the key under which a scrubbed copy, which has none of the signs, keeps it

_WINDOWS_OUTPUT = re.compile(r'"traceName"\s*:\s*"(?:[A-Za-z]:[/\\]|[^"]*\\(?!u[0-9a-f]{4}|["/]))')
# A file on a drive or with backslashes, some of which JSON reads as escapes, or an address as Windows prints it.
_WINDOWS_FRAME = re.compile(r"^[A-Za-z]:[/\\\b\f\n\r\t]|^[\w.]+[\\\b\f\n\r\t][^(]*\.py\(| at 0x0000[0-9A-F]{12}>")
_WINDOWS_DRIVE = re.compile(r"/mnt/[c-h]/")  # as WSL mounts it
_WINDOWS_HOST = re.compile(r"(?:DESKTOP|LAPTOP)-[0-9A-Z]{7,8}")  # the name that Windows gives a new machine
_ALWAYS_DEMANGLED = 1_000  # characters; on Linux, Kineto leaves only longer names mangled


def _names_stay_mangled(kernels: list[str]) -> bool:
    """Kineto has no demangler on Windows."""
    short_and_mangled = any(name.startswith("_Z") and len(name) < _ALWAYS_DEMANGLED for name in kernels)
    return short_and_mangled and not any("(" in name for name in kernels)


def platform(file: JsonFile, events: Events) -> Platform:
    """Linux, unless the trace has a sign of Windows or WSL2."""
    stated: Platform = file.fact(PLATFORM)
    if stated in get_args(Platform):
        return stated
    texts, ops = events.texts.values, events.tables["ops"]
    frames = [texts[code] for code in occurring(events.tables["functions"]["name"], len(texts))]
    kernels = [texts[code] for code in occurring(ops["name"][ops["category"] == Category.KERNEL], len(texts))]
    if _WINDOWS_OUTPUT.search(file.around) or any(map(_WINDOWS_FRAME.search, frames)) or _names_stay_mangled(kernels):
        return "windows"
    on_a_windows_drive = any(map(_WINDOWS_DRIVE.match, [str(file.fact("traceName")), *frames]))
    return "wsl" if on_a_windows_drive or _WINDOWS_HOST.fullmatch(str(file.fact("host_name"))) else "linux"
