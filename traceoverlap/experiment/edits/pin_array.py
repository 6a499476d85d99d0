"""numba.cuda and CuPy: pin, where it is made, a host array that a loop copies.

Conditions: the array is new memory, made outside the loops that copy it. Pinning must not let a copy run on behind the
host's back. With numba the file uses the default stream alone, or one stream that is waited for before the host uses
the array again. With CuPy, and with ``cuda.In``, nothing writes to the array once the uploads have begun.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import Edit, Kind
from traceoverlap.experiment.edits.syntax.awaited import is_always_awaited
from traceoverlap.experiment.edits.syntax.calls import (
    call_around,
    definition,
    method,
    parameter_for,
    positional,
)
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import is_host_array, is_new
from traceoverlap.experiment.edits.syntax.kernels import CUDA, import_cuda, kernel_of, only_default_stream
from traceoverlap.experiment.edits.syntax.loops import loops_around, repeats
from traceoverlap.experiment.edits.syntax.script import Node, Script
from traceoverlap.experiment.edits.syntax.uses import READING, uses_at
from traceoverlap.experiment.edits.syntax.values import assigned_name

# A forked worker does not inherit pinned memory, and a program that can do without a GPU must still start without one.
_NEEDS_ORDINARY_MEMORY = "multiprocessing|ProcessPoolExecutor|fork|is_available"
_HELPER = '''def NAME(array):
    """Copy an array into pinned memory, which the GPU reads and writes at the link's full rate."""
    pinned = {allocate}(array)
    pinned[...] = array
    return pinned
'''


def find(script: Script) -> Iterator[Edit]:
    if script.says(_NEEDS_ORDINARY_MEMORY):
        return
    for assignment in script.find(cst.Assign):
        value = assignment.value
        name = assigned_name(script, value)
        if name is None or not is_new(script, value) or not is_host_array(script, value) or repeats(script, value):
            continue
        copies = [call for call in _copies_of(script, name, set()) if repeats(script, call)]
        if not copies or "pinned" in script.code(value):
            continue
        with_cupy = any(script.called(call).startswith("cupy.") or method(call) == "set" for call in copies)
        in_background = with_cupy or any(_is_not_awaited(script, call) for call in copies)
        if in_background and not _is_only_read_from_then_on(script, name, copies):
            continue
        change = Change(script)
        if with_cupy:
            allocate = change.imported("cupyx", "import cupyx", "cupyx", value) + ".empty_like_pinned"
        elif (only_default_stream(script) or is_always_awaited(script, name)) and not _manages_memory_itself(script):
            allocate = import_cuda(change, value) + ".pinned_array_like"
        else:
            continue
        if isinstance(value, cst.Call) and _is_empty_like_an_array(script, value):
            change.replace(value.func, allocate)
        else:
            helper = change.defined("pinned_copy", _HELPER.format(allocate=allocate), value)
            change.replace(value, cst.Call(cst.Name(helper), [cst.Arg(value)]))
        yield Edit(script.line(value), f"Pin `{script.code(name)}` where it is made", script.lines(*copies), change)


def _copies_of(script: Script, name: Node, seen: set[Node]) -> Iterator[cst.Call]:
    """The calls that move the array, or a part of it, to or from the GPU."""
    for mention in script.mentions(script.variable(name)):
        part = script.parent(mention) if isinstance(script.parent(mention), cst.Subscript) else mention
        call = call_around(script, part)
        if call is None or mention in seen:
            continue
        seen.add(mention)
        function = definition(script, call.func)
        uploads = script.called(call) in (f"{CUDA}.to_device", f"{CUDA}.In", "cupy.asarray", "cupy.array")
        sets_an_array = method(call) == "set" and script.spelling("cupy") and part in positional(call)
        if uploads or sets_an_array or kernel_of(script, call) or method(call) in ("copy_to_device", "copy_to_host"):
            yield call
        elif function and (parameter := parameter_for(script, part, function)):
            yield from _copies_of(script, parameter.name, seen)


def _is_empty_like_an_array(script: Script, call: cst.Call) -> bool:
    has_one_argument = len(call.args) == len(positional(call)) == 1
    return script.called(call) == "numpy.empty_like" and has_one_argument and is_host_array(script, call.args[0].value)


def _is_not_awaited(script: Script, copy: cst.Call) -> bool:
    """Whether it is a ``cuda.In`` in a launch that has no host array to download, and so to wait for."""
    launch = call_around(script, copy)
    is_awaited = launch is not None and any(is_host_array(script, value) for value in positional(launch))
    return script.called(copy) == f"{CUDA}.In" and not is_awaited


def _manages_memory_itself(script: Script) -> bool:
    """Pinned memory cannot be registered again, and goes with its context."""
    return any(script.called(call) in (f"{CUDA}.pinned", f"{CUDA}.close") for call in script.find(cst.Call))


def _is_only_read_from_then_on(script: Script, name: Node, copies: list[cst.Call]) -> bool:
    """Whether only code above the first upload's loop writes to the array."""
    mentions = script.mentions(script.variable(name))
    repeated = [
        one for one in mentions if any(script.contains(call, one) for call in copies) or call_around(script, one)
    ]
    first = next((one for one in repeated if repeats(script, one)), name)
    start = [first, *loops_around(script, first)][-1]
    for mention in mentions:
        is_earlier = script.function(mention) is script.function(start) and script.precedes(mention, start)
        is_uploaded = any(script.contains(call.args[0], mention) for call in copies)
        is_harmless = is_earlier and isinstance(script.parent(mention), cst.Subscript)
        if mention is not name and not is_uploaded and not is_harmless and not uses_at(script, mention) <= READING:
            return False
    return True


KIND = Kind(
    "pin-array",
    find,
    "pin",
    ("pageable-memory",),
    "The run is long enough to repay the pinning, and the machine can spare the memory.",
)
