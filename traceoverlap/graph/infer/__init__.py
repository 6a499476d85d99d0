"""What the recorded times suggest, beyond what CUDA promises.

An inference is one function. Its docstring is the sentence that `why` and the manual give, and its numbers are in
`thresholds`. Each action that rests on one has that inference's number in `Program.inferred`.
"""

import inspect
from collections.abc import Callable, Sequence

from traceoverlap.graph.infer import (
    blocking_calls,
    copy_gaps,
    held_streams,
    hidden_waits,
    producers,
    threads,
    unnamed_waits,
)
from traceoverlap.graph.infer.timing import Inferred, gaps
from traceoverlap.graph.recording import Recording

Inference = Callable[[Recording], Inferred]

# These find who waited for whom, and so decide where each pause begins.
OF_WAITS: tuple[Inference, ...] = (
    blocking_calls.blocking_launches,
    blocking_calls.loading_launches,
    blocking_calls.implicit_waits,
    blocking_calls.driver_locks,
    blocking_calls.full_queues,
    unnamed_waits.synchronized_streams,
    unnamed_waits.unnamed_targets,
    unnamed_waits.awaited_streams,
    unnamed_waits.feeding_streams,
    held_streams.held_streams,
    threads.handovers,
    threads.feeders,
    hidden_waits.awaited_results,
    hidden_waits.polls,
)
# These say what the remaining pauses are, and what they do to the calls after them.
OF_PAUSES: tuple[Inference, ...] = (
    copy_gaps.library_staging,
    copy_gaps.freed_buffers,
    producers.paced_input,
    blocking_calls.cold_calls,
)
INFERENCES = (*OF_WAITS, *OF_PAUSES)


def number_of(inference: Inference) -> int:
    """Its value in `Program.inferred`, where 0 is none."""
    return INFERENCES.index(inference) + 1


def name_of(inference: Inference) -> str:
    return inference.__name__.replace("_", "-")


def sentence_of(inference: Inference) -> str:
    return " ".join(inspect.cleandoc(inference.__doc__ or "").split())


def _apply(recording: Recording, inferences: Sequence[Inference]) -> Recording:
    for inference in inferences:
        recording, actions = inference(recording)
        recording = recording.with_program(recording.program.edit(actions, inferred=number_of(inference)))
    return recording


def infer(recording: Recording) -> Recording:
    recording = _apply(recording, OF_WAITS)
    recording = recording.with_program(recording.program.replace(gap=gaps(recording.program, recording.timing)))
    return _apply(recording, OF_PAUSES)
