"""A kernel's short name, made from its full signature.

Libraries launch many kernels through one function template, so the function's name alone does not tell them apart. The
short name keeps the template argument that does. It depends only on the signature, so it is the same in every window,
and for both profilers, although they spell signatures differently.

That argument is the first functor or function. If there is none, the arguments themselves are kept when they fit in 24
characters. Instances that differ only in other arguments share a short name.
"""

import re
from collections.abc import Sequence

from traceoverlap.core.frameworks import readable_kernel_name
from traceoverlap.core.trace import Array
from traceoverlap.readers.rows import renumber

_LONGEST_ARGUMENTS = 24  # characters; a list of numbers and plain types is kept if it is this short

_FUNCTION = re.compile(r"[\w$.]+(?: \[numba\])?")
_ANONYMOUS = re.compile(r"(?:\(anonymous namespace\)|<unnamed>)::")
_LAMBDA = re.compile(r"[\[{]lambda *(?:instance |#)?(\d*)[\]}]")  # once its parameters are gone
_INSTANCE = re.compile(r"\(instance (\d+)\)")
_NAME = re.compile(r"(?<![\w#])((?:[A-Za-z_]\w*::)*[A-Za-z_]\w*)(?: const)?(?:::#(\d+)(?![\d:]))?")
_MANGLED = re.compile(r"_ZN?L?(?=[1-9])")
_LENGTH = re.compile(r"[1-9]\d{0,3}")
_NUMBERED_OR_NAME = re.compile(r"[STAE][0-9A-Z]{0,3}_|L[a-z]n?\d+E|([1-9])")  # a back-reference, a constant or a name
_NAMESPACE = re.compile(r"\b\w+::")
_NUMBER_SUFFIX = re.compile(r"(?<=\d)(?:ull|ul|ll|u|l)\b")
_JUST_A_KERNEL = re.compile(r"(?:device_)?kernel\d?(?:_traits)?", re.IGNORECASE)
# Words that say how a kernel stores, reaches or dispatches its data, and not what it computes.
_PLUMBING = re.compile(
    r"""void | const | volatile | operator | true | false | type | T\d+ | unsigned | signed | bool | char | short | long
    | u?(int|float|double|char|short|long|half|size|byte)\d*(_t)? | complex | __half2? | __nv_\w+ | Half | BFloat16
    | bfloat16_t | tfloat32_t | [Ff]loat[48]?_e\w+ | OpaqueType | [Aa]rray | tuple | pair | \w*(_ptr|_iterator)
    | \w*([Pp]olicy|[Pp]arams|[Tt]raits|Metadata|OffsetCalculator|Iterator|TileState|Strided|WithCast|WithoutCast)\w*
    | gpu_kernel_impl\w* | gpu_index_kernel | ([AB]?Unary|Binary)Functor | ((Bi|U|Ter)nary|Pointwise)Op\w*Functor
    | decltype | integral_constant | NullType | use_default | identity_decomposer_t | CUDAGeneratorImpl | cublasGemv\w+
    | ReduceOp | func_wrapper_t | Parallel(For|Reduce|Scan)(Agent)? | CombinedFunctorReducer | for_each_f
    | (unary|binary)_transform_f | op_wrapper_t | wrapped_function | enable_sm\w+ | \w+_and_transform""",
    re.VERBOSE,
)


def name_columns(codes: Array, full_names: Sequence[str]) -> dict[str, tuple[Array, list[str]]]:
    """The columns `name` and `full_name` of the operations, given each one's code into a list of full names."""
    full_codes, short_codes = codes, codes.copy()
    used = renumber(full_names, full_codes, short_codes)
    short_names = renumber([short_kernel_name(name) for name in used], short_codes)
    return {"name": (short_codes, short_names), "full_name": (full_codes, used)}


def short_kernel_name(signature: str) -> str:
    """Such as ``elementwise_kernel<FillFunctor>``, ``sweep<2>`` or ``blur``."""
    readable = _partly_demangled(readable_kernel_name(signature))
    function, arguments = _function_and_arguments(_without_parameters(readable))
    *namespaces, name = function.split("::")
    name = re.sub(r"^(?:void|type) ", "", name.strip()).strip()
    if not _FUNCTION.fullmatch(name):
        return readable  # not a C++ signature
    if not arguments:
        return name
    detail = _operation(arguments) or _plain_arguments(arguments)
    if _JUST_A_KERNEL.fullmatch(name) and detail.startswith("cutlass"):
        return detail  # CUTLASS names each instance in full
    if _JUST_A_KERNEL.fullmatch(name) and namespaces:
        name = f"{namespaces[-1].rpartition(' ')[2]}::{name}"
    return f"{name}<{detail}>" if detail else name


def _partly_demangled(signature: str) -> str:
    """Kineto leaves the longest names mangled, and on Windows all. The identifiers in them are enough for a name."""
    start = _MANGLED.match(signature)
    if not start or "cudapy" in signature:  # numba's mark would be lost
        return signature
    function, at = _mangled_name(signature, start.end(), nested=start[0].startswith("_ZN"))
    if not signature.startswith("I", at):
        return function or signature
    arguments = []
    while found := _NUMBERED_OR_NAME.search(signature, at):
        name, at = _mangled_name(signature, found.start(), nested=True) if found[1] else ("", found.end())
        arguments.append(name)
    return f"{function}<{', '.join(filter(None, arguments))}>"


def _mangled_name(signature: str, at: int, nested: bool) -> tuple[str, int]:
    """The name that begins at a place, and where it ends. Each of its parts follows its own length."""
    parts: list[str] = []
    while (nested or not parts) and (length := _LENGTH.match(signature, at)):
        at = length.end() + int(length[0])
        parts.append(signature[length.end() : at])
    return "::".join(parts), at


def _without_parameters(signature: str) -> str:
    """Remove all that is in round brackets, casts included, and write each lambda as its number, such as ``#2``."""
    signature = _INSTANCE.sub(r"#\1", _ANONYMOUS.sub("", signature))
    signature = signature.replace("(bool)0", "false").replace("(bool)1", "true")
    kept, depth = [], 0
    for part in re.split(r"([()])", signature):
        if part == "(":
            depth += 1
        elif part == ")":
            depth = max(depth - 1, 0)
        elif not depth:
            kept.append(part)
    return _LAMBDA.sub(r"#\1", "".join(kept))


def _function_and_arguments(signature: str) -> tuple[str, str]:
    """The qualified name without any template arguments, and the arguments of its last part. The end may be cut off."""
    function: list[str] = []
    arguments: list[str] = []
    depth = 0
    for part in re.split(r"([<>])", signature):
        if part == ">":
            depth = max(depth - 1, 0)
        if depth:
            arguments.append(part)
        elif part.strip("<> "):
            function.append(part)
            arguments.clear()  # they belonged to the return type or to a class
        if part == "<":
            depth += 1
    return "".join(function), "".join(arguments)


def _operation(arguments: str) -> str:
    """The first functor or function among the arguments. A function's later lambdas are told apart by their numbers."""
    for match in _NAME.finditer(arguments):
        *namespaces, name = match[1].split("::")
        if _JUST_A_KERNEL.fullmatch(name) and namespaces:
            name = namespaces[-1]
        if not _PLUMBING.fullmatch(name):
            return name if match[2] in (None, "1") else f"{name}#{match[2]}"
    return ""


def _plain_arguments(arguments: str) -> str:
    plain = _NUMBER_SUFFIX.sub("", _NAMESPACE.sub("", arguments)).replace(" *", "*").replace(" >", ">").strip()
    return plain if len(plain) <= _LONGEST_ARGUMENTS else ""
