"""The bundled workloads as plain data: their variants, their planted faults, and the fixes that remove them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from traceoverlap.core.errors import TraceOverlapError

TIGHT = 0.05
LAUNCH_BOUND = 0.35


@dataclass(frozen=True)
class Variant:
    """One way to run a workload. `cause` and `note` are what a right diagnosis of it contains."""

    name: str
    about: str
    settings: Mapping[str, int] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    cause: str | None = None
    note: str | None = None
    races: bool = False  # its output is wrong on a real GPU, by design


@dataclass(frozen=True)
class Change:
    """Variant `after` is variant `before` with `fix` made. The prediction should be within `tolerance` of it."""

    fix: str
    tolerance: float = TIGHT
    before: str = "faulty"
    after: str = "fixed"


@dataclass(frozen=True)
class Workload:
    """A program in ``traceoverlap/workloads/``. Its `main` takes `sizes` and a variant's settings as arguments."""

    name: str
    module: str
    about: str
    sizes: Mapping[str, int]
    variants: tuple[Variant, ...]
    changes: tuple[Change, ...]

    def variant(self, name: str) -> Variant:
        for variant in self.variants:
            if variant.name == name:
                return variant
        choices = ", ".join(variant.name for variant in self.variants)
        raise TraceOverlapError(f"The workload {self.name} has no variant '{name}'. Choose from: {choices}.")

    def resized(self, assignments: Iterable[str]) -> dict[str, int]:
        """The sizes, after assignments such as ``chunks=8``."""
        sizes = dict(self.sizes)
        for assignment in assignments:
            key, _, value = assignment.partition("=")
            if key not in sizes or not value.isdecimal() or len(value) > 12 or int(value) < 1:
                now = ", ".join(f"{key}={value}" for key, value in self.sizes.items())
                raise TraceOverlapError(
                    f"'{assignment}' does not set a size of {self.name}. Give a whole number above 0 to one of: {now}."
                )
            sizes[key] = int(value)
        return sizes


def _pair(
    name: str,
    faulty: str,
    fixed: str,
    fix: str,
    sizes: Mapping[str, int],
    *,
    cause: str | None = None,
    note: str | None = None,
    environment: Mapping[str, str] | None = None,
) -> Workload:
    variants = (
        Variant("faulty", faulty, {"fixed": False}, environment or {}, cause, note),
        Variant("fixed", fixed, {"fixed": True}, environment or {}),
    )
    return Workload(name, name, faulty, sizes, variants, (Change(fix),))


# A size counts float32 values, and `rounds` is how many additions the kernel makes to each.
_PIPELINE = {"chunks": 16, "size": 8 << 20, "rounds": 600}
_BLOCKING = {"CUDA_LAUNCH_BLOCKING": "1"}

WORKLOADS = (
    _pair(
        "pageable",
        "A four-stream pipeline copies from and to ordinary NumPy arrays",
        "The host arrays are pinned",
        "pin",
        _PIPELINE,
        cause="pageable-memory",
    ),
    _pair(
        "one_stream",
        "Independent chunks all go through one stream",
        "The chunks take turns on four streams",
        "streams",
        _PIPELINE,
        cause="single-stream",
    ),
    _pair(
        "default_stream",
        "The copies have streams, but the kernel is launched in the legacy default stream",
        "The kernel is launched in its chunk's stream",
        "no-default-stream",
        _PIPELINE,
        cause="default-stream",
    ),
    _pair(
        "sync_in_loop",
        "The host waits for each chunk before it issues the next",
        "The host waits once, at the end",
        "no-sync",
        _PIPELINE,
        cause="host-sync",
    ),
    _pair(
        "alloc_in_loop",
        "Each chunk allocates new device arrays",
        "Each stream reuses its device arrays",
        "hoist-alloc",
        _PIPELINE,
        cause="allocation",
    ),
    Workload(
        "launch_blocking",
        "launch_blocking",
        "A sound pipeline runs with CUDA_LAUNCH_BLOCKING=1 left on",
        _PIPELINE,
        (
            Variant("faulty", "CUDA_LAUNCH_BLOCKING=1 is set", environment=_BLOCKING, cause="launch-blocking"),
            Variant("fixed", "CUDA_LAUNCH_BLOCKING is not set"),
        ),
        (Change("no-launch-blocking"),),
    ),
    _pair(
        "bulk_first",
        "The small upload that a kernel needs is issued behind a bulk upload",
        "The small upload goes first",
        "reorder",
        {"bulk": 256 << 20, "size": 1 << 20, "rounds": 70_000},
        cause="copy-engine-busy",
    ),
    _pair(
        "head_of_line",
        "One thread's downloads wait behind a download that another thread queued behind its kernels",
        "The first download is issued only once its kernels have ended",
        "reorder",
        {"steps": 32, "previews": 32, "size": 1 << 20, "rounds": 3500},
        cause="copy-queue-blocked",
        environment={"CUDA_DEVICE_MAX_CONNECTIONS": "1"},
    ),
    _pair(
        "small_copies",
        "Each chunk is copied row by row",
        "Each chunk is one copy in each direction",
        "batch-copies",
        {"chunks": 12, "rows": 256, "columns": 32 << 10, "rounds": 900},
        cause="small-copies",
    ),
    _pair(
        "slow_download",
        "A small pageable download seems to take as long as the kernel before it",
        "The host arrays are pinned, which moves the wait and gains little",
        "pin",
        {"size": 3 << 20, "kept": 70_000, "rounds": 45_000},
        note="wait-in-copy",
    ),
    Workload(
        "missing_join",
        "missing_join",
        "A download does not wait for work forked to a side stream, so it fetches stale values",
        {"chunks": 8, "size": 8 << 20, "rounds": 1200},
        (
            Variant("faulty", "The side stream is not joined", {"fixed": False}, note="unordered-download", races=True),
            Variant("fixed", "The download waits for the side stream's event", {"fixed": True}),
            Variant("hidden", "Not joined, but CUDA_LAUNCH_BLOCKING=1 hides the bug", {"fixed": False}, _BLOCKING),
        ),
        (),
    ),
    Workload(
        "chunk_sweep",
        "chunk_sweep",
        "The same data in 1, 4, 16, 128 and 512 chunks over four streams",
        {"size": 128 << 20, "rounds": 450},
        (
            Variant("faulty", "One upload, one kernel, one download", {"chunks": 1}, cause="no-chunking"),
            Variant("fixed", "16 chunks", {"chunks": 16}),
            Variant("chunks4", "4 chunks", {"chunks": 4}),
            Variant("chunks128", "128 chunks", {"chunks": 128}),
            Variant("chunks512", "512 chunks", {"chunks": 512}, note="chunks-too-small"),
        ),
        (Change("chunk=16"), Change("chunk=4", after="chunks4"), Change("chunk=16", LAUNCH_BOUND, "chunks512")),
    ),
    Workload(
        "video_large",
        "video_ring",
        "4K frames pass through three streams, but the ring has one buffer",
        {"frames": 24, "pixels": 3840 * 2160, "rounds": 450},
        (
            Variant("faulty", "A ring of one buffer", {"buffers": 1}, cause="shallow-buffering"),
            Variant("fixed", "A ring of three buffers", {"buffers": 3}),
            Variant("serial", "One stream and no ring", {"serial": True}, cause="single-stream"),
        ),
        (Change("buffers=3"), Change("copy-stream", before="serial")),
    ),
    Workload(
        "video_small",
        "video_ring",
        "Small frames pass through the same ring, and take less time than the calls that issue them",
        {"frames": 1024, "pixels": 320 * 240, "rounds": 900},
        (
            Variant("faulty", "Frame by frame through the ring", {"buffers": 3}, cause="launch-overhead"),
            Variant("fixed", "The frames go through the ring in 8 batches", {"buffers": 3, "batches": 8}),
            Variant("serial", "Frame by frame on one stream, which needs fewer calls", {"serial": True}),
        ),
        (Change("chunk=8", LAUNCH_BOUND),),
    ),
)


def find_workload(name: str) -> Workload:
    for workload in WORKLOADS:
        if workload.name == name:
            return workload
    raise TraceOverlapError(f"There is no workload '{name}'. Choose from: {', '.join(w.name for w in WORKLOADS)}.")
