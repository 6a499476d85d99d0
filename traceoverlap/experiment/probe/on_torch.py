"""The copies and waits of PyTorch. Copies that its C++ code makes are not seen, but the waits there are."""

import sys
import warnings
from dataclasses import replace
from typing import Any

from . import events, imports
from .events import Afterwards, Copy, Stream, tell, wrap

_WAIT_WARNING = "called a synchronizing CUDA operation"
_READS = ("item", "tolist", "__bool__", "__float__", "__int__", "__index__")


def start() -> None:
    imports.after_import("torch", _attach)


def _attach(torch: Any) -> None:
    tensor, cuda = torch.Tensor, torch.cuda
    wrap(tensor, "to", _to)
    wrap(tensor, "cuda", _cuda)
    wrap(tensor, "cpu", _cpu)
    wrap(tensor, "copy_", _copy_into)
    for name in _READS:
        wrap(tensor, name, _read)
    for name in ("__repr__", "__format__"):
        wrap(tensor, name, _shown)
    for module in (cuda, getattr(torch, "accelerator", None)):
        wrap(module, "synchronize", lambda *_, **__: tell("waited", None, True))
    wrap(cuda.Stream, "synchronize", lambda stream: tell("waited", _stream(stream), True))
    wrap(cuda.Stream, "query", lambda stream: events.waited_if_done(_stream(stream)))
    # A stream's `record_event`, `wait_event` and `wait_stream` call these two.
    wrap(cuda.Event, "record", lambda event, stream=None: tell("recorded", event, _stream(stream)))
    wrap(cuda.Event, "wait", lambda event, stream=None: tell("joined", _stream(stream), event))
    wrap(cuda.Event, "synchronize", lambda event: tell("waited", event, True))
    wrap(cuda.Event, "query", events.waited_if_done)
    _hear_warnings()
    events.attached("pytorch")


def _hear_warnings() -> None:
    """In its debug mode PyTorch warns of each wait inside an operation, such as ``nonzero``."""
    show = warnings._showwarnmsg  # type: ignore[attr-defined]  # unlike `showwarning`, no program replaces it

    def hear(warning: warnings.WarningMessage) -> None:
        if _WAIT_WARNING not in str(warning.message):
            show(warning)
        elif not events.is_inside():
            tell("waited", _stream(None), False)

    warnings._showwarnmsg = hear  # type: ignore[attr-defined]


def _ask_for_warnings() -> None:
    """Asked anew with each copy, since the program may have switched all warnings off meanwhile."""
    warnings.filterwarnings("always", f".*{_WAIT_WARNING}")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the mode is a prototype
        sys.modules["torch"].cuda.set_sync_debug_mode("warn")


def _stream(stream: Any) -> Stream:
    stream = sys.modules["torch"].cuda.current_stream() if stream is None else stream
    return events.stream_of(stream.cuda_stream, joins_default=False)


def _is_real(*tensors: Any) -> bool:
    """The compiler passes stand-ins for tensors, and other subclasses need not have memory of their own."""
    torch = sys.modules["torch"]
    are_plain = all(type(tensor) in (torch.Tensor, torch.nn.Parameter) for tensor in tensors)
    return are_plain and all(tensor.layout == torch.strided for tensor in tensors)


def _to(tensor: Any, /, *args: Any, **kwargs: Any) -> Afterwards | None:
    """The target is a device, its name or number, another tensor, or only a type. The first flag is `non_blocking`."""
    torch = sys.modules["torch"]
    target = args[0] if args else kwargs.get("device", kwargs.get("tensor", kwargs.get("other")))
    if not _is_real(tensor) or target is None or isinstance(target, torch.dtype | type):
        return None
    non_blocking = kwargs.get("non_blocking", next((arg for arg in args if isinstance(arg, bool)), False))
    if isinstance(target, int):
        return _move(tensor, "cuda", non_blocking)
    return _move(tensor, (target.device if torch.is_tensor(target) else torch.device(target)).type, non_blocking)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **others: Any) -> Afterwards | None:
    return _move(tensor, "cuda", non_blocking) if _is_real(tensor) else None


def _cpu(tensor: Any, *args: Any, **kwargs: Any) -> Afterwards | None:
    return _move(tensor, "cpu", False) if _is_real(tensor) else None


def _move(tensor: Any, target: str, non_blocking: bool) -> Afterwards | None:
    """A download that does not block gets pinned memory from PyTorch."""
    route = (tensor.device.type, target)
    if route == ("cpu", "cuda"):
        upload = _begin("upload", tensor, None, non_blocking and tensor.is_pinned(), blocks=not non_blocking)
        return lambda result: _end(replace(upload, device=result))
    if route == ("cuda", "cpu"):
        download = _begin("download", None, tensor, non_blocking, blocks=not non_blocking)
        return lambda result: _end(replace(download, host=result))
    return None


def _copy_into(target: Any, other: Any = None, non_blocking: bool = False, src: Any = None) -> Afterwards | None:
    source = src if other is None else other
    if not _is_real(target, source):
        return None
    route = (source.device.type, target.device.type)
    if route == ("cpu", "cuda"):
        copy = _begin("upload", source, target, non_blocking and source.is_pinned(), blocks=not non_blocking)
    elif route == ("cuda", "cpu"):
        in_flight = non_blocking and target.is_pinned()
        copy = _begin("download", target, source, in_flight, blocks=not in_flight)
    else:
        return None
    return lambda result: _end(copy)


def _begin(direction: str, host: Any, device: Any, in_flight: bool, *, blocks: bool) -> Copy:
    copy = Copy(direction, host, device, _stream(None), in_flight)
    if in_flight:
        _ask_for_warnings()
    events.announce(copy, blocks=blocks)
    return copy


def _end(copy: Copy) -> None:
    tell("copied", copy)


def _read(tensor: Any) -> Afterwards | None:
    if not _is_real(tensor) or tensor.device.type != "cuda":
        return None
    copy = _begin("download", None, tensor, False, blocks=True)
    return lambda result: _end(replace(copy, host=tensor.detach().cpu()))


def _shown(tensor: Any, *args: Any, **kwargs: Any) -> None:
    if _is_real(tensor) and tensor.device.type == "cuda":
        tell("waited", _stream(None), False)
