"""Everything that the reader can drop, repair or fail to match, and what that does to the result."""

import threading
from collections.abc import Iterator

import numpy as np

from traceoverlap.core.trace import Array, Counter
from traceoverlap.core.units import counted

MANY = 0.05  # of the operations

MEANINGS = {
    "unusable_ops": "GPU operations with a missing or absurd time or device, or an end before their start, were "
    "dropped. Busy times and overlap lack them.",
    "unusable_calls": "API calls with a missing or absurd time or thread were dropped. Their time counts as host work, "
    "and their GPU operations have no call.",
    "unusable_ranges": "NVTX ranges or profiler overheads with a missing or absurd time, or an end before their start, "
    "were dropped. They label no evidence and select no window.",
    "reversed_calls": "API calls that end before they start were given no length. A wait in them counts as host work.",
    "missing_values": "GPU operations lack a valid size, stream or process. They count as busy time, but bandwidths "
    "and the order of work in the replay can be off.",
    "missing_names": "Kernels or API calls have a name that the export does not hold. Such a call is taken not to wait "
    "for the GPU, which can hide a cause.",
    "unknown_copy_kinds": "Copies of an unknown kind were kept, but count towards neither copy time nor overlap.",
    "unknown_memory_kinds": "Uploads or downloads do not say whether the host memory is pinned. Pageable memory can go "
    "unnoticed in them.",
    "duplicate_rows": "Rows that repeat another row were dropped. No figure is affected.",
    "nested_calls": "API rows that describe the same call as a row around or inside them were dropped. No figure is "
    "affected.",
    "reused_correlations": "API calls share a correlation id with another call of their process. GPU operations went "
    "to the latest call before them; if that is wrong, so is the replay.",
    "ops_without_call": "GPU operations have no API call, as when the capture began after they were issued. Overlap "
    "is exact, but the replay cannot tell when they were issued.",
    "calls_without_op": "Launches, copies or memsets have no GPU operation: they had nothing to do, or it ran after "
    "the capture stopped. They count as host work.",
    "captured_calls": "Launches, copies or memsets were captured into a graph instead of being run. They count as host "
    "work.",
    "failed_calls": "Launches, copies or memsets returned an error. They count as host work.",
    "ops_before_call": "GPU operations start before the call that issued them, because the two clocks disagree. "
    "Overlap is exact, but waits and the replay are off by the skew.",
    "syncs_without_call": "Synchronisation or event rows have no API call and were dropped. The replay lacks those "
    "waits.",
    "syncs_without_target": "Synchronize, record or wait calls do not say which stream or event they address. The "
    "replay infers from timing what they waited for.",
    "waits_without_record": "Waits on an event have no record of it in the trace: it was never recorded, or before "
    "the capture, or the export omits it. The replay infers from timing what they waited for.",
    "guessed_default_streams": "The export does not name a context's default stream, so it was recognised by its "
    "synchronous copies or its usual id. A wrong guess affects the default-stream cause.",
    "unknown_streams": "The export does not say whether these streams synchronise with the default stream. That "
    "affects the default-stream cause.",
    "samples_without_frames": "Python samples were exported without their frames, so they name no source line. "
    "Export the report again with --include-json=true.",
    "unusable_samples": "Python samples whose frames are damaged were dropped. Fewer calls get a source line.",
    "inferred_sync_targets": "Waits do not say which stream or event they are for, so the replay infers that from the "
    "order and the times of the calls. To settle it, give the PyTorch profiler "
    "experimental_config=_ExperimentalConfig(enable_cuda_sync_events=True). If that names no events, as in "
    "PyTorch 2.11, record with nsys.",
    "inferred_stream_kinds": "The PyTorch profiler does not say which stream is the default one, or which streams "
    "synchronise with it. Stream 7 is taken as the default, and the others as non-blocking unless they always take "
    "turns with it. That affects the default-stream cause; only a recording with nsys settles it.",
    "mended_events": "Events have a value that the profiler pasted in without escaping it, and were read all the same. "
    "No figure is affected.",
    "damaged_places": "Places in the file were overwritten or have lost text. The events that stood there are missing, "
    "so any figure can be off.",
    "damaged_headers": "The text around the events is damaged. Without the GPU's description, its size and link are "
    "assumed.",
    "overrunning_ops": "GPU operations are recorded as outlasting later work in their own stream, and were cut where "
    "that work starts. They may have ended sooner.",
    "unknown_kernel_sizes": "Kernels have no grid in the trace, and are taken to fill the GPU. What small kernels "
    "would gain by running side by side is missed.",
    "empty_memsets": "Memset calls have no GPU operation although later calls do, as when they set no bytes. They "
    "count as host work.",
    "unclosed_ranges": "NVTX ranges were never closed and last to the end of the capture, as does a window chosen "
    "by one.",
}


class Tally:
    """The counts of one read. Threads may share it."""

    def __init__(self) -> None:
        self._counts = dict.fromkeys(MEANINGS, 0)
        self._lock = threading.Lock()

    def add(self, counter: str, rows: int | Array) -> None:
        """Add a number of rows, or those that a mask selects."""
        with self._lock:
            self._counts[counter] += rows if isinstance(rows, int) else int(np.count_nonzero(rows))

    def __getitem__(self, counter: str) -> int:
        return self._counts[counter]

    def counters(self) -> tuple[Counter, ...]:
        """Those that are not zero."""
        return tuple(Counter(name, count, MEANINGS[name]) for name, count in self._counts.items() if count)


def counter_doubts(tally: Tally) -> Iterator[str]:
    """The counts that leave no figure to be trusted."""
    if tally["damaged_places"]:
        yield "The file is damaged, and events are missing."


def counter_warnings(tally: Tally, ops: int, missing: list[str], source: str, again: str) -> Iterator[str]:
    """What the counts mean for a window of `ops` operations. `missing` is what `count_unmatched` returned.

    `source` is a word for the file, and `again` says how to get one without damage.
    """
    if count := tally["damaged_places"]:
        yield (
            f"The {source} is damaged in {counted(count, 'place')}, and the events that stood there are missing. If "
            "kernels, copies or calls were among them, the GPU looks idle where it was not. Copy the file again, or "
            "record it again."
        )
    if tally["damaged_headers"]:
        yield f"The {source}'s header is damaged, so the GPU's description may be missing. {again}"
    if (count := tally["unknown_kernel_sizes"]) > MANY * ops:
        yield (
            f"The {source} lacks the grid of {counted(count, 'kernel')}, so each is taken to fill the GPU, and more "
            "streams may gain more than is predicted. Record with the profiler's default backend, or with nsys."
        )
    damaged = ("unusable_ops", "unusable_calls", "reversed_calls", "missing_values", "missing_names")
    if count := sum(tally[counter] for counter in damaged):
        yield f"The {source} has damaged values in {counted(count, 'row')}, so the figures can be off. {again}"
    if count := tally["unknown_copy_kinds"]:
        yield (
            f"Copy time and overlap leave out {counted(count, 'copy', 'copies')} of an unknown kind. "
            "Look for a newer release of traceoverlap."
        )
    if count := tally["failed_calls"]:
        yield (
            f"{counted(count, 'launch, copy or memset', 'launches, copies or memsets')} returned an error, so the "
            "program may not have done all of its work. Check its CUDA return codes."
        )
    if (count := tally["ops_without_call"]) > MANY * ops:
        yield (
            f"The API call is missing for {count:,} of {counted(ops, 'GPU operation')}, so causes and predictions are "
            "uncertain. Start the capture before that work is issued, or choose a later window with --from."
        )
    if missing:
        yield (
            f"The trace has no GPU work for {' and '.join(missing)}. Unless they had nothing to do, the capture "
            "stopped early or lost events: synchronise before it ends, or end the window with --to."
        )
    if count := tally["ops_before_call"]:
        yield (
            f"The host's and the GPU's clocks disagree: the call comes after the work for "
            f"{counted(count, 'GPU operation')}. Overlap is exact; record again if the replay misses."
        )
