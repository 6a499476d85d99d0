"""numba.cuda and CuPy: download into a pinned buffer that is used again, where a loop gets a new array each time.

Conditions: the host only reads the result, and keeps neither it nor a view of it, since the next download from that
line overwrites it. The download must still block. So with numba the file uses the default stream alone, since an array
that was made in another stream is downloaded in that one.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import method, reach, receiver, references
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import cupy_download
from traceoverlap.experiment.edits.syntax.kernels import CUDA, import_cuda, only_default_stream
from traceoverlap.experiment.edits.syntax.loops import repeats
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.uses import Use, uses_at, uses_of
from traceoverlap.experiment.edits.syntax.values import assigned_name

_HELPER = '''@{functools}.lru_cache(maxsize=32)
def NAME(name, {layout}):
    """The pinned buffer for one {library} download, which overwrites it each time."""
    return {allocate}({layout})
'''


def find(script: Script) -> Iterator[Edit]:
    closes_the_context = any(script.called(call) == f"{CUDA}.close" for call in script.find(cst.Call))
    if closes_the_context or script.says("threading|ThreadPoolExecutor"):
        return
    for call in script.find(cst.Call):
        source = _downloaded(script, call)
        if (
            source is None
            or not script.variable(source)
            or not repeats(script, call)
            or not _is_only_read(script, call)
        ):
            continue
        if method(call) == "copy_to_host" and not only_default_stream(script):
            continue
        change, array = Change(script), script.code(source)
        name = assigned_name(script, call)
        label = _unused_label(script, script.code(name or source))
        functools = change.imported("functools", "import functools", "functools", call)
        if method(call) == "copy_to_host":
            library, keyword, layout = "numba", "ary", ["shape", "dtype", "strides"]
            allocate = import_cuda(change, call) + ".pinned_array"
        else:
            library, keyword, layout = "CuPy", "out", ["shape", "dtype"]
            allocate = change.imported("cupyx", "import cupyx", "cupyx", call) + ".empty_pinned"
        code = _HELPER.format(functools=functools, layout=", ".join(layout), library=library, allocate=allocate)
        helper = change.defined("pinned_buffer", code, call)
        change.add_keyword(call, keyword, f'{helper}("{label}", {", ".join(f"{array}.{one}" for one in layout)})')
        yield Edit(script.line(call), f"Download `{array}` into a pinned buffer", script.lines(call), change)


def _downloaded(script: Script, call: cst.Call) -> Node | None:
    """The array on the GPU, if the call downloads it into a new array."""
    return receiver(call) if method(call) == "copy_to_host" and not call.args else cupy_download(script, call)


def _is_only_read(script: Script, call: cst.Call) -> bool:
    name, function = assigned_name(script, call), script.function(call)
    if isinstance(function, cst.FunctionDef):
        parts = reach(script, function.body)
        calls_itself = any(script.contains(part, one) for part in parts for one in references(script, function))
        if calls_itself or script.find(cst.Yield, function):
            return False
    if name is None:
        return uses_at(script, call) <= {Use.READ, Use.LAYOUT} and not isinstance(script.parent(call), cst.Expr)
    return isinstance(name, cst.Name) and uses_of(script, name) <= {Use.READ, Use.LAYOUT, Use.BOUND}


def _unused_label(script: Script, wanted: str) -> str:
    """Two downloads must not share a buffer."""
    taken = {one.evaluated_value for one in script.find(cst.SimpleString)}
    return next(one for one in (wanted, *(f"{wanted} {n}" for n in range(2, len(taken) + 3))) if one not in taken)


KIND = Kind(
    "pin-download", find, "pin", ("pageable-memory",), "The array keeps its shape, and no other file gives it a stream."
)
