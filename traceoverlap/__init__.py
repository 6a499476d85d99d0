"""Find out why CUDA copies and kernels do not overlap, and how fast the program is once they do."""

import importlib
from typing import TYPE_CHECKING, Any

from traceoverlap._version import __version__
from traceoverlap.core.errors import TraceOverlapError

if TYPE_CHECKING:
    from traceoverlap import samples
    from traceoverlap.api import Analysis, analyze, read, sweep, whatif, why
    from traceoverlap.api.batch import analyze_many
    from traceoverlap.api.checking import check
    from traceoverlap.api.comparing import compare
    from traceoverlap.api.trying import try_change
    from traceoverlap.api.tuning import tune

__all__ = [
    "Analysis",
    "TraceOverlapError",
    "__version__",
    "analyze",
    "analyze_many",
    "check",
    "compare",
    "read",
    "samples",
    "sweep",
    "try_change",
    "tune",
    "whatif",
    "why",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for numpy."""
    if name == "samples":
        return importlib.import_module("traceoverlap.samples")
    if name in __all__:
        modules = {
            "analyze_many": "batch",
            "check": "checking",
            "compare": "comparing",
            "try_change": "trying",
            "tune": "tuning",
        }
        module = f"api.{modules[name]}" if name in modules else "api"
        return getattr(importlib.import_module(f"traceoverlap.{module}"), name)
    raise AttributeError(f"module 'traceoverlap' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """``%load_ext traceoverlap`` calls this, and adds the ``%%traceoverlap`` and ``%%traceoverlap_try`` magics."""
    importlib.import_module("traceoverlap.cli.try_magic").register(shell)
    importlib.import_module("traceoverlap.cli.magic").register(shell)
