"""Turning a loop into machine code, without making the user wait for numba.

numba takes some ten seconds to compile the loops, and half a second to start. So its result, LLVM bitcode that suits
any processor, is kept in this folder, and at run time only llvmlite turns that into machine code. A file here is named
after all that went into it: the loop's source, the values of its constants, and the types of its arguments. If there
is none, as after an edit, numba compiles the loop, and the result goes to the user's cache.

`python docs/compile_loops.py` renews the files.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from functools import cache as once
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from traceoverlap.core import cache
from traceoverlap.core.machine_code.fingerprint import file_name

SHIPPED = Path(__file__).parent


def _flat(arguments: Sequence[Any]) -> Iterator[Any]:
    for argument in arguments:
        yield from _flat(argument) if isinstance(argument, tuple) else [argument]


def as_integers(arguments: Sequence[Any]) -> list[int]:
    """What the machine code takes: each number, and each array's address and length."""
    integers = []
    for value in _flat(arguments):
        if not isinstance(value, np.ndarray):
            integers.append(int(value))
        elif value.ndim == 1 and value.flags.c_contiguous:
            integers += [value.ctypes.data, len(value)]
        else:
            raise TypeError("a loop takes only contiguous arrays of one dimension")
    return integers


@once
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple()


def _machine() -> Any:
    return _target().create_target_machine(opt=2, jit=True)


def _module(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    try:
        return llvm.parse_bitcode((SHIPPED / file_name(function, arguments)).read_bytes())
    except (OSError, RuntimeError):  # there is none, or it is too new for this llvmlite
        from traceoverlap.core.machine_code.to_llvm import compile_loop

        return compile_loop(function, arguments)


def _object_code(function: Callable[..., Any], arguments: tuple[Any, ...]) -> bytes:
    machine = _machine()
    key = cache.key_of(file_name(function, arguments), machine.triple, llvmlite.__version__, cache.package_key())
    with cache.found(key) as kept:
        if kept:
            return kept.read_bytes()
    module = _module(function, arguments)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    code: bytes = machine.emit_object(module)
    cache.keep(key, len(code), lambda file: file.write_bytes(code))
    return code


class Native:
    """A loop for arguments of one layout. It lets other threads run meanwhile."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())  # owns the code
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(_object_code(function, arguments)))
        self._engine.finalize_object()
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)(self._engine.get_function_address("entry"))

    def __call__(self, *arguments: Any) -> int:
        integers = np.array(as_integers(arguments), np.int64)
        return int(self._entry(integers.ctypes.data))
