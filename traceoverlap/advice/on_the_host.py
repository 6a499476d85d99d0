"""Advice on what holds the host up: its waits and its allocations."""

import numpy as np

from traceoverlap.advice.on_copies import async_snippet, cost_of_async
from traceoverlap.advice.situation import Advice, Situation, advice
from traceoverlap.core.neighbours import pick, previous
from traceoverlap.core.schema import TINY_BYTES
from traceoverlap.graph.program import DOWN, OP, UP
from traceoverlap.replay.fixes.by_name import KEEP_NEEDED

_LOOP = 3  # a kind of wait that comes this often is in the loop


def _waits_are_for(case: Situation) -> set[str]:
    """What the host issued last before the waits in the loop: a `value`, `parameters`, an `upload`, a `download`
    or a `kernel`. The wait for a value may be that value's own blocking copy."""
    program, actions = case.program, case.actions
    last = np.where(program.enqueues[actions] == OP, actions, previous(program.thread, program.enqueues == OP)[actions])
    lane, tiny = pick(program.lane, last), pick(program.bytes, last) <= TINY_BYTES
    counts = {
        "value": ((lane == DOWN) & tiny).sum(),
        "download": ((lane == DOWN) & ~tiny).sum(),
        "parameters": ((lane == UP) & tiny).sum(),
        "upload": ((lane == UP) & ~tiny).sum(),
        "kernel": ((lane != UP) & (lane != DOWN)).sum(),
    }
    return {kind for kind, count in counts.items() if count >= max(min(_LOOP, max(counts.values())), 1)}


def _wait_less_in_jax(case: Situation) -> Advice:
    """Python waits on a future, which is no CUDA call, while XLA's own threads make the calls."""
    if case.data_direction in ("download", "both"):
        return advice(
            "np.asarray() and jax.device_get() wait for the step. Start the copy with copy_to_host_async(), and read "
            "each result a step late.",
            snippet=case.snippet("async-download"),
        )
    return advice(
        "In JAX such a wait is float(loss), a print or block_until_ready(). Keep the values as arrays, and read them "
        "after the loop.",
        "Cost: the log comes later.",
        snippet=case.snippet("read-later"),
    )


def wait_less(case: Situation) -> Advice:
    if case.framework == "jax":
        return _wait_less_in_jax(case)
    kinds, direction = _waits_are_for(case), case.data_direction
    sentences, snippets = [], []
    if kinds & {"upload", "download"}:
        if {"upload", "download"} <= kinds or direction is None:
            direction = "both"
        sentences += [
            case.in_framework(
                pytorch="A copy without non_blocking=True waits for the GPU. Let it run on, from pinned memory.",
                cupy="Let the copies run on, from pinned memory: .get() waits for the GPU unless blocking=False.",
                tensorrt="Enqueue the next request, with buffers of its own, before you wait for this one.",
                rest="Issue the next work before you wait for a copy, and wait only to touch its buffer.",
            ),
            cost_of_async(case, direction),
        ]
        snippets.append(async_snippet(case, direction))
    if "value" in kinds:
        reads = case.in_framework(pytorch=" (.item(), print, if)", cupy=" (float(), .get(), if)")
        sentences.append(
            f"Each value that is read back{reads} waits for the GPU. Unless the host needs it at once, read it later, "
            "or compute with it on the GPU."
        )
        snippets.append(case.snippet("read-later"))
    if "parameters" in kinds and "upload" not in kinds:
        example = case.in_framework(pytorch=", as in torch.tensor(x, device='cuda'),")
        sentences.append(f"The host waits after uploads of a few bytes{example} so make those once, before the loop.")
    if not sentences:
        sentences.append(
            "Take the waits out of the loop. Keep one, on an event, wherever the host reads a result, refills a "
            "pinned buffer or hands data to another stream."
        )
        snippets.append(case.snippet("wait-once"))
    if case.fix.value == KEEP_NEEDED:
        sentences.append("Keep the waits for a value that decides what runs next, or for a buffer to come free.")
    sentences.sort(key=lambda sentence: sentence.startswith("Cost:"))
    between = f"\n{'//' if case.framework == 'cuda' else '#'} and, as part of that same loop:\n"
    return advice(*sentences, snippet=between.join(filter(None, snippets)))


def _keep_the_pool(case: Situation) -> Advice:
    return advice(
        "The stream-ordered pool gives its memory back at every synchronize, and must then grow again. Raise its "
        "release threshold (cudaMemPoolAttrReleaseThreshold), or reuse the buffers.",
        "Cost: the process keeps its peak of GPU memory.",
        snippet=case.snippet("keep-pool"),
    )


def _pin_once(case: Situation) -> Advice:
    return advice(
        "Memory is pinned or unpinned in the loop. Pin a few buffers once and reuse them, each only after its last "
        "copy has ended.",
        case.in_framework(
            pytorch="PyTorch reuses a pinned tensor once you drop it.",
            cupy="CuPy reuses a pinned array once you drop it.",
        ),
        "Cost: that memory stays locked.",
        snippet=case.snippet(f"pin-{case.data_direction}") if case.framework in ("cuda", "numba") else "",
    )


def allocate_once(case: Situation) -> Advice:
    if case.mostly_calls("Host"):
        return _pin_once(case)
    if case.mostly_calls("Async|FromPool") and case.framework != "numba":  # numba allocates every array like that
        return _keep_the_pool(case)
    return advice(
        case.in_framework(
            pytorch="PyTorch's cache is being emptied or outgrown. Take torch.cuda.empty_cache() out of the loop, "
            "and keep the shapes the same from step to step.",
            cupy="CuPy's memory pool is off, emptied or outgrown. Leave its allocator on, take free_all_blocks() out "
            "of the loop, and keep the shapes the same from step to step.",
            jax="Let XLA keep its memory: unset XLA_PYTHON_CLIENT_ALLOCATOR and XLA_PYTHON_CLIENT_PREALLOCATE.",
            rest="Allocate once, before the loop, and reuse the buffers. Wait yourself where a free waited for you.",
        ),
        "Cost: the process keeps its peak of GPU memory.",
        snippet=case.snippet("allocate-once"),
    )
