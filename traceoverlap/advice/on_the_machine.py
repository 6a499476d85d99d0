"""Advice on the driver and the environment, which must exist where the trace was recorded."""

from traceoverlap.advice.situation import Advice, Situation, advice

_EAGER = "CUDA_MODULE_LOADING=EAGER seldom helps: it loads every kernel of every library, which can take seconds."
_SCHEDULING = "Switching Windows' hardware-accelerated GPU scheduling on or off sometimes helps."


def change_driver(case: Situation) -> Advice:
    trace = case.study.trace
    if trace.platform == "wsl":
        return advice("Run on native Linux; the program is not at fault.", _SCHEDULING)
    if any("GeForce" in name for name in trace.devices.column("name").to_pylist()):
        return advice("Run on Linux; the program is not at fault, and a GeForce has only this driver.", _SCHEDULING)
    return advice(
        "Run on Linux, or switch the GPU to the TCC driver if it has one (nvidia-smi -dm TCC, as administrator); the "
        "program is not at fault.",
        "Cost: a restart, and that GPU then serves no display and no WSL2.",
    )


def share_gpu(case: Situation) -> Advice:
    if case.study.trace.platform != "linux":
        return advice("Merge the processes into one, or give each its own GPU.")
    return advice(
        "Run the processes under MPS (start nvidia-cuda-mps-control -d before them), or give each its own GPU.",
        "Cost: a GPU fault in one of them can end the others.",
    )


def prefetch(case: Situation) -> Advice:
    if case.study.trace.platform != "linux" or case.framework != "cuda":
        return advice("Use device memory for these arrays instead of managed memory, and copy them explicitly.")
    has_location = case.driver_has(13, 0)  # the call's arguments changed there
    return advice(
        "Prefetch the managed memory before the kernel, or copy it explicitly.",
        "" if has_location else "The call is cudaMemPrefetchAsync(data, bytes, device, stream).",
        "Cost: all of it moves, also what the kernel does not touch.",
        snippet=case.snippet("prefetch") if has_location else "",
    )


def warm_up(case: Situation) -> Advice:
    return advice(
        "Run one step before the part that you time. The process still pays for the loading, once.",
        _EAGER if case.driver_has(11, 7) else "",
    )


def unblock_launches(case: Situation) -> Advice:
    return advice(
        "Take CUDA_LAUNCH_BLOCKING out of the environment. If the results then change, it hid a missing wait.",
        "Cost: a kernel's error is reported by a later call.",
    )
