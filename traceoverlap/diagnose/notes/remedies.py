"""Advice on what the host does between its calls, while the GPU waits."""

from typing import NamedTuple

from traceoverlap.diagnose.recipes import recipe

_NO_SLEEP = "Take the sleep out, unless it sets the pace on purpose. To wait for something, block on that."
_KEEP_WORKERS = "If the loader starts its workers anew for each epoch, keep them: DataLoader(persistent_workers=True)."


class Remedy(NamedTuple):
    text: str
    snippet: str  # may be empty


def _remedy(*sentences: str, snippet: str = "") -> Remedy:
    return Remedy(" ".join(filter(None, sentences)), snippet)


def _in_the_background(framework: str, name: str | None) -> Remedy:
    is_a_checkpoint = framework == "pytorch" and name in ("torch.save", "save_pretrained", "safetensors' save_file")
    return _remedy(
        "Copy the data, and write the copy in another thread while the GPU goes on; or write less often.",
        "numpy.savez, which does not compress, is much faster." if name == "numpy.savez_compressed" else "",
        "Cost: host memory for one copy. The writing hides only behind the steps until the next one.",
        snippet=recipe("checkpoint" if is_a_checkpoint else "background", framework),
    )


def _on_results(framework: str, is_rare: bool) -> Remedy:
    if is_rare:
        return _remedy(
            "If that is output, write a copy in another thread. If it is a sum, a maximum or a test, do it on the GPU.",
            snippet=recipe("background", framework),
        )
    return _remedy(
        "If that is a sum, a maximum or a test for convergence, do it on the GPU and download one number. If it is "
        "output or the next input, move it to another thread.",
        snippet=recipe("reduce", framework),
    )


def _make_on_the_gpu(name: str | None) -> Remedy:
    return _remedy(
        f"{name} runs on the CPU here. Give it device='cuda', which also saves the upload.",
        "Cost: the same seed gives other numbers there.",
    )


def on_host_work(framework: str, kind: str, name: str | None, *, is_rare: bool) -> Remedy:
    """For a kind of work, and its name if that is known. Rare work comes in few of the steps."""
    if kind == "output":
        return _in_the_background(framework, name)
    if kind == "results":
        return _on_results(framework, is_rare)
    if kind == "random":
        return _make_on_the_gpu(name)
    if kind == "loader":
        return on_input(kind, name, is_rare=is_rare)
    if kind == "sleep":
        return _remedy(_NO_SLEEP)
    if kind == "compile":
        return _remedy(
            "Kernels are compiled anew for each new shape or type. Keep those fixed (pad them, or use a static cache), "
            "warm each one up before the loop, or choose a backend that does not compile."
        )
    return _remedy(
        "Find what the host runs there, with a CPU profiler or an NVTX range. Make it faster, do it less often, or "
        "move it to another thread."
    )


def on_input(kind: str, name: str | None, *, is_rare: bool) -> Remedy:
    if kind == "random":
        return _make_on_the_gpu(name)
    if kind == "sleep":
        return _remedy(_NO_SLEEP)
    if kind != "loader":
        return _remedy(
            "Prepare the next input in other threads or processes while the GPU works on this one, read ahead, or "
            "decode on the GPU. If a loader does that already, give it more workers, and keep them between epochs."
        )
    if is_rare:
        return _remedy(_KEEP_WORKERS, "Otherwise give it more workers.")
    return _remedy(
        "Give the DataLoader more workers (num_workers), with persistent_workers=True and a larger prefetch_factor. If "
        "the CPUs are all busy, decode on the GPU (DALI, or torchvision's decode_jpeg)."
    )
