"""Advice for a host that cannot launch fast enough: the recipes, in words and in code."""

from traceoverlap.advice.situation import Advice, Situation, advice
from traceoverlap.advice.snippets import snippets
from traceoverlap.diagnose.captures import obstacles
from traceoverlap.diagnose.recipes import recipe
from traceoverlap.measure.study import Study
from traceoverlap.replay.fixes.by_name import Fix
from traceoverlap.replay.fixes.graphs import FIXED_SHAPES

_FIXED = "Cost: shapes and buffers are fixed, and the sequence cannot read a value back."


def _trains(study: Study) -> bool:
    makeup = study.replayer.base.makeup
    return study.framework == "pytorch" and bool(makeup and makeup.trains)


def other_recipe(study: Study, fix: Fix) -> Advice:
    """For a fix that is not the plain capture of a graph."""
    if fix.name == "fused-optimizer":
        return advice(
            "Give the optimizer fused=True.",
            "Cost: the last digits of the parameters change.",
            snippet=recipe("fused-optimizer", study.framework),
        )
    if fix.name == "larger-batch":
        results = " That changes what is trained, so tune the learning rate again." if _trains(study) else ""
        return advice(
            f"Multiply the batch size by {fix.value:g}; the time is for as many samples.{results}", "Cost: GPU memory."
        )
    if fix.name == "compile":
        return advice(
            'Compile the model with mode="reduce-overhead".',
            "Cost: from seconds to minutes at the start (90 s in one program), and again for new shapes.",
            snippet=snippets("pytorch")["graph-training"],
        )
    assert fix.value == FIXED_SHAPES
    return advice(
        "Pad to one shape, or use a static cache, and then capture a graph.", "Cost: the work on the padding."
    )


def _capture(case: Situation) -> Advice:
    found = list(obstacles(case.study))
    beside_a_loader = 'Beside a pinning DataLoader, give torch.cuda.graph capture_error_mode="thread_local".'
    if found:
        how = "with torch.cuda.make_graphed_callables" if _trains(case.study) else "as CUDA graphs"
        return advice(
            *(one.text for one in found),
            f"No graph can hold that, so capture the parts around it {how}, or fuse their kernels.",
            _FIXED,
            snippet="" if _trains(case.study) else case.snippet("graph"),
        )
    if _trains(case.study):
        return advice(
            "Capture the whole step, from the forward pass to the optimizer, as one CUDA graph.",
            "Cost: shapes are fixed, and the step's Python no longer runs, so it cannot branch or read a value back.",
            snippet=recipe("capture-training", "pytorch"),
        )
    makeup = case.study.replayer.base.makeup
    return advice(
        "Capture the repeated sequence as a CUDA graph, or fuse its kernels.",
        case.in_framework(
            tensorrt="Call enqueueV3 once before the capture.",
            pytorch=beside_a_loader if makeup and makeup.has_loader else "",
        ),
        _FIXED,
        snippet=case.snippet("graph"),
    )


def launch_less(case: Situation) -> Advice:
    if case.fix.name == "chunk":
        return advice(
            f"Do the same work in fewer, larger chunks or batches: {case.fix.value}.",
            "Cost: larger buffers, and the first result comes later.",
            snippet=case.snippet("chunks", chunks=case.fix.value) if case.data_direction == "both" else "",
        )
    if case.fix.name == "fused-optimizer":
        return other_recipe(case.study, case.fix)
    if case.framework == "jax":
        return advice(
            "Put the whole step under one jax.jit, and a loop of short steps under jax.lax.scan.",
            "Cost: a compilation for each new shape.",
            snippet=case.snippet("graph"),
        )
    if not case.driver_has(11, 4):
        return advice("Fuse the short kernels into fewer. With a driver for CUDA 11.4 or later, capture a graph.")
    return _capture(case)
