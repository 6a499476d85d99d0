"""numba.cuda: wrap in ``cuda.In`` a host array that a repeated kernel only reads, so that it is not downloaded again.

Conditions: the kernel is in this file and never stores into the array, and the launch keeps another host array whose
download still makes the host wait for the kernel.
"""

from collections.abc import Iterator

from traceoverlap.experiment.edits.edit import Edit, Kind, listed
from traceoverlap.experiment.edits.syntax.calls import positional
from traceoverlap.experiment.edits.syntax.change import Change
from traceoverlap.experiment.edits.syntax.host_arrays import is_host_array
from traceoverlap.experiment.edits.syntax.kernels import import_cuda, kernel_writes, launches
from traceoverlap.experiment.edits.syntax.loops import repeats
from traceoverlap.experiment.edits.syntax.script import Script
from traceoverlap.experiment.edits.syntax.sharing import may_overlap


def find(script: Script) -> Iterator[Edit]:
    for launch in launches(script):
        arrays = [value for value in positional(launch) if is_host_array(script, value)]
        outputs = [array for array in arrays if kernel_writes(script, array)]
        inputs = [one for one in arrays if not any(may_overlap(script, one, output) for output in outputs)]
        inputs = [one for one in inputs if one not in outputs]
        if inputs and outputs and repeats(script, launch):
            change = Change(script)
            cuda, names = import_cuda(change, launch), [script.code(array) for array in inputs]
            for array, name in zip(inputs, names, strict=True):
                change.replace(array, f"{cuda}.In({name})")
            summary = f"Do not download {listed(names)}, which the kernel only reads"
            yield Edit(script.line(launch), summary, script.lines(launch), change)


KIND = Kind("skip-download", find, "resident", ("needless-copies", "pageable-memory", "blocking-copy", "host-sync"))
