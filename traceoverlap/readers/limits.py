"""How large an input may be."""

from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_bytes

BYTES_PER_ROW = 250  # what the whole analysis needs at its peak
BYTES_PER_OUTLINED_OP = 110  # the same where only the operations' outline is read
OUTLINED_ROWS = 600_000  # of a longer window of an export, only the outline and some stretches are read at first
MOST_ROWS = 10_000_000  # a window of more is never held whole unasked, whatever memory there is
ALWAYS_FITS = 500_000  # rows; below this, asking the system takes longer than it is worth
LARGEST_UNPACKED = 64 * 10**9  # bytes
# A trace unpacks to some tens of times its size. A file that expands this much is mostly one repeated byte.
GREATEST_EXPANSION = 500
ALWAYS_UNPACKED = 250 * 10**6  # bytes, whatever the expansion
LARGEST_EVENT = 32 * 10**6  # bytes of JSON
DISK_RESERVE = 200 * 10**6  # bytes that unpacking leaves free
LONGEST_TEXT = 2000  # characters of a name; the rest is cut off
LONGEST_SIGNATURE = 20_000  # the same for a kernel's full name
LATEST_NS = 2**61  # sums and differences of times within this cannot overflow
LONGEST_CAPTURE_NS = 30 * 86_400 * 10**9  # a time this far from most others is a damaged value

_CHOOSE_A_WINDOW = "Choose a shorter window with --nvtx NAME, or with --from and --to."
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    """Bytes that this process can still get, within its container's limit if it has one."""
    import psutil

    available = int(psutil.virtual_memory().available)
    for file in _CONTAINER_LIMITS:
        try:
            available = min(available, int(Path(file).read_text()))
        except (OSError, ValueError):
            continue
    return available


def most_rows() -> int:
    """The longest window to hold whole. It goes in coarse steps, so that it stays the same from run to run."""
    fitting = available_memory() // BYTES_PER_ROW
    return next(
        (rows for rows in (MOST_ROWS, MOST_ROWS // 2, MOST_ROWS // 5) if rows <= fitting),
        min(MOST_ROWS, 2 * ALWAYS_FITS),
    )


class RowBudget:
    """Refuses a read whose analysis would not fit in memory."""

    def __init__(self, name: str, remedy: str = _CHOOSE_A_WINDOW, row_bytes: int = BYTES_PER_ROW) -> None:
        self._name, self._remedy, self._row_bytes = name, remedy, row_bytes
        self._spent = 0
        self._memory: int | None = None

    def spend(self, rows: int) -> None:
        """Note rows that were read."""
        self._spent += rows
        self.check(self._spent, "over ")

    def check(self, rows: int, qualifier: str = "") -> None:
        """Raise if so many rows are too many."""
        if rows <= ALWAYS_FITS:
            return
        if self._memory is None:
            self._memory = available_memory()
        if rows * self._row_bytes > self._memory:
            raise TraceOverlapError(
                f"{self._name} has {qualifier}{rows:,} rows to analyse, and the {format_bytes(self._memory)} of memory "
                f"available hold about {self._memory // self._row_bytes:,}. {self._remedy}"
            )
