"""Compiling a loop with numba, to an LLVM module that needs neither numba nor Python to run."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from traceoverlap.core.machine_code.fingerprint import inlined_into

# Without numba's runtime there is no reference counting, and with numpy's error model no exception.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_registered: set[Callable[..., Any]] = set()


def _array_at(typing_context: Any, address: Any, length: Any, dtype: Any) -> Any:
    """As `numba.carray`, which needs numba's runtime."""
    kind = numba.types.Array(dtype.dtype, 1, "C")

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        size = context.get_constant(numba.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, shape=[values[1]], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return kind(address, length, dtype), build


def _register(function: Callable[..., Any]) -> None:
    """Let compiled code call a function, and those that it calls."""
    if function not in _registered:
        _registered.add(function)
        register_jitable(forceinline=True, **_OPTIONS)(function)
        for called in inlined_into(function):
            _register(called)


def _rebuilt(value: Any, place: Iterator[int], names: dict[str, Any]) -> str:
    """Source that makes an argument again from its entries in `integers`. The classes that it needs go to `names`."""
    if isinstance(value, np.ndarray):
        kind = "bool_" if value.dtype == np.bool_ else value.dtype.name
        return f"array_at(integers[{next(place)}], integers[{next(place)}], np.{kind})"
    if isinstance(value, tuple):
        names[name := f"Tuple{len(names)}"] = type(value)
        return f"{name}({', '.join(_rebuilt(member, place, names) for member in value)})"
    return f"integers[{next(place)}]"


def compile_loop(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The module exports `entry`, which takes the arguments as one array of integers, and returns the loop's or 0."""
    _register(function)
    names, place = {"loop": function, "array_at": intrinsic(_array_at), "np": np}, itertools.count()
    call = f"loop({', '.join(_rebuilt(argument, place, names) for argument in arguments)})"
    body = f"return {call}" if function.__annotations__["return"] in (int, "int") else f"{call}; return 0"
    exec(f"def entry(integers): {body}", names)
    compiled = numba.cfunc(numba.int64(numba.types.CPointer(numba.int64)), **_OPTIONS)(names["entry"])
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for other in module.functions:
        if other.name == compiled.native_name:
            other.name = "entry"
        elif not other.is_declaration:
            other.linkage = "internal"
    passes = llvm.create_pass_builder(
        llvm.Target.from_default_triple().create_target_machine(), llvm.PipelineTuningOptions(2)
    )
    passes.getModulePassManager().run(module, passes)
    return module
