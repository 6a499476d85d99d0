"""Renew the loops that ship compiled in traceoverlap/core/machine_code, after a change to one or to its constants."""

import os
from unittest.mock import patch

import traceoverlap
from traceoverlap.core import compiled, machine_code
from traceoverlap.core.machine_code.fingerprint import file_name


def loops_in_use():
    """By the name of its file, each loop with arguments of the types that it gets."""
    found = {}

    def noted(function, arguments):
        found[file_name(function, arguments)] = function, arguments
        return lambda items, *rest: function(items, *map(compiled._viewed, rest))

    with patch.object(machine_code, "Native", noted), patch.object(compiled, "python_is_faster", lambda *_: False):
        analysis = traceoverlap.analyze(traceoverlap.samples.path("bulk_first-faulty"))
        analysis.tables.operations, analysis.why("last"), analysis.critical_path(), analysis.timeline()
        traceoverlap.analyze(traceoverlap.samples.path("one_stream-faulty"))  # which has a loop
    return found


if __name__ == "__main__":
    os.environ["NUMBA_LOOP_VECTORIZE"] = "0"  # it would suit this processor alone
    from traceoverlap.core.machine_code.to_llvm import compile_loop

    wanted = loops_in_use()
    for stale in (file for file in machine_code.SHIPPED.glob("*.bc") if file.name not in wanted):
        stale.unlink()
    for name, (function, arguments) in wanted.items():
        if not (file := machine_code.SHIPPED / name).exists():
            file.write_bytes(compile_loop(function, arguments).as_bitcode())
            print(name)
