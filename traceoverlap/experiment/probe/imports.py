"""Acting on a library once the program has imported it. The probe itself imports none."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from . import events

_waiting: dict[str, list[Callable[[Any], None]]] = {}


def after_import(name: str, act: Callable[[Any], None]) -> None:
    """Call `act` with the module of this name as soon as it has been loaded."""
    if name in sys.modules:
        act(sys.modules[name])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder())
    _waiting.setdefault(name, []).append(act)


class _Finder:
    """Lets the other finders find the module, and extends the loading."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (one for one in sys.meta_path if hasattr(one, "find_spec") and not isinstance(one, _Finder))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            _extend(spec.loader, name)
        return spec


def _extend(loader: Any, name: str) -> None:
    load = loader.exec_module

    def exec_module(module: Any) -> None:
        load(module)
        for act in _waiting.pop(name, ()):
            with events.guarded():
                act(module)

    loader.exec_module = exec_module
