"""CuPy: keep on the GPU an array that one pass downloads only for the next to upload it again.

Both transfers become copies within the GPU, so no two names come to share memory. One download follows the loop.

Conditions: the loop does nothing else with the host's array, and is left in one place.
"""

from collections.abc import Iterator

import libcst as cst

from traceoverlap.experiment.edits.edit import COPYING, Edit, Kind
from traceoverlap.experiment.edits.syntax.calls import call_around
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import cupy_download
from traceoverlap.experiment.edits.syntax.loops import Loop, ends_in_one_place, loops_around, times_every_pass
from traceoverlap.experiment.edits.syntax.script import Node, Script, Variable
from traceoverlap.experiment.edits.syntax.sharing import mentions_in_reach
from traceoverlap.experiment.edits.syntax.values import assigned_name


def find(script: Script) -> Iterator[Edit]:
    cupy = script.spelling("cupy")
    for call in script.find(cst.Call) if cupy else ():
        name, source = assigned_name(script, call), cupy_download(script, call)
        array = script.variable(name) if isinstance(name, cst.Name) else None
        if name is None or source is None or array is None:
            continue
        loops = [loop for loop in loops_around(script, call) if _uploads(script, array, name, loop)]
        if not loops:
            continue
        uploads = _uploads(script, array, name, loops[-1])
        change = Change(script).replace(call, f'{cupy}.array({script.code(source)}, order="C")')
        for upload in uploads:
            change.replace(upload.func, f"{cupy}.array")
        change.after(loops[-1], f"{array.text} = {cupy}.asnumpy({array.text})")
        yield Edit(script.line(call), f"Keep `{array.text}` on the GPU", script.lines(call, *uploads), change)


def _uploads(script: Script, array: Variable, downloaded_to: Node, loop: Loop) -> list[cst.Call]:
    """The loop's uploads of the array, if they are all its other uses and one comes first. Otherwise none."""
    mentions = mentions_in_reach(script, array, loop)
    calls = [call_around(script, mention) for mention in mentions if mention is not downloaded_to]
    uploads = [call for call in calls if call and script.called(call) in ("cupy.asarray", "cupy.array")]
    is_plain = len(uploads) == len(calls) and all(script.contains(loop, one) and len(one.args) == 1 for one in uploads)
    can_wait = ends_in_one_place(script, loop) and not times_every_pass(script, loop)
    begins_with_one = any(not script.precedes(script.statement(downloaded_to), upload) for upload in uploads)
    return uploads if is_plain and can_wait and begins_with_one else []


KIND = Kind("keep-cupy-array", find, "resident", (*COPYING, "host-sync"))
