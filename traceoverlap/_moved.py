"""Import paths of earlier releases. Each gives the module that is now in its new place, and loads it only when asked.

Old pickles and programs need them. The package itself uses none.
"""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

NEW_PLACES = {
    "analysis.baseline": "analysis.comparison.baseline",
    "analysis.certainty": "analysis.trust.certainty",
    "analysis.chunking": "analysis.prediction.chunking",
    "analysis.compare": "analysis.comparison.compare",
    "analysis.gate": "analysis.comparison.gate",
    "analysis.outcome": "analysis.prediction.outcome",
    "analysis.predict": "analysis.prediction.predict",
    "analysis.ranks": "analysis.comparison.ranks",
    "analysis.repeats": "analysis.steady.repeats",
    "analysis.totals": "analysis.comparison.totals",
    "analysis.variants": "analysis.prediction.variants",
    "analysis.work": "analysis.comparison.work",
    "batch": "api.batch",
    "batch.cluster": "api.batch.cluster",
    "batch.files": "api.batch.files",
    "batch.local": "api.batch.local",
    "batch.task": "api.batch.task",
    "catalogue": "workloads.catalogue",
    "comparing": "api.comparing",
    "compiled": "core.compiled",
    "errors": "core.errors",
    "frameworks": "core.frameworks",
    "graph.gaps": "graph.infer.timing",
    "graph.steps": "graph.recording",
    "graph.waits": "graph.infer.blocking_calls",
    "intervals": "core.intervals",
    "magic": "cli.magic",
    "memory": "core.memory",
    "notebook": "report.notebook",
    "nsys.annotations": "readers.nsys.annotations",
    "nsys.calls": "readers.nsys.calls",
    "nsys.columns": "readers.nsys.columns",
    "nsys.convert": "record.convert",
    "nsys.counters": "readers.counters",
    "nsys.database": "readers.nsys.database",
    "nsys.devices": "readers.nsys.devices",
    "nsys.diagnostics": "readers.nsys.diagnostics",
    "nsys.gpu": "record.gpu",
    "nsys.limits": "readers.limits",
    "nsys.locate": "record.locate",
    "nsys.names": "readers.call_kinds",
    "nsys.ops": "readers.nsys.ops",
    "nsys.read": "readers.read",
    "nsys.reading": "readers.nsys.reading",
    "nsys.record": "record.job",
    "nsys.rows": "readers.rows",
    "nsys.scrub": "readers.scrub",
    "nsys.source": "readers.source",
    "nsys.streams": "readers.nsys.stream_table",
    "nsys.syncs": "readers.nsys.syncs",
    "nsys.window": "readers.nsys.activity",
    "output": "core.output",
    "replay.catalogue": "replay.fixes.by_name",
    "replay.discipline": "replay.sharing",
    "replay.fixes.chains": "replay.fixes.edits",
    "replay.fixes.waits": "replay.fixes.no_sync",
    "report.answers": "report.wording.answers",
    "report.comparison": "report.wording.comparison",
    "report.details": "report.wording.details",
    "report.export.tracks": "report.export.nesting",
    "report.figures": "api.figures",
    "report.gate": "report.check_lines",
    "report.html": "api.pages",
    "report.page.scenes": "report.viewer.scenes",
    "report.page.sections": "report.templates",
    "report.page.windows": "report.viewer.runs",
    "report.ranks": "report.wording.many_traces",
    "report.text": "report.terminal",
    "results": "api.objects",
    "schema": "core.schema",
    "trace": "core.trace",
    "units": "core.units",
}
_NEW_NAMES = {f"traceoverlap.{old}": f"traceoverlap.{new}" for old, new in NEW_PLACES.items()}
_SPLIT_PACKAGE = "traceoverlap.nsys"  # its modules went to several places, so an empty package stands in for it


class _Redirect:
    """A finder and a loader, in the terms of `importlib`."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == _SPLIT_PACKAGE:
            return ModuleSpec(name, None, is_package=True)
        return ModuleSpec(name, self) if name in _NEW_NAMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """An import returns whatever it finds in `sys.modules` afterwards."""
        sys.modules[module.__name__] = importlib.import_module(_NEW_NAMES[module.__name__])


def install() -> None:
    """Come first, so that no file in a moved package is loaded a second time under its old name."""
    sys.meta_path.insert(0, _Redirect())
