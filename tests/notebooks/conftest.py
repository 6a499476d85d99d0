import copy

import pytest
import refresh
from exports import Export
from loops import steps_around_a_pause

from traceoverlap import samples


def template(**settings):
    notebook = refresh.read(refresh.TEMPLATE)
    first = refresh.code_cells(notebook)[0]
    for name, value in settings.items():
        assert f"{name} = None" in first.source
        first.source = first.source.replace(f"{name} = None", f"{name} = {str(value)!r}")
    return notebook


def one_kernel(path):
    export = Export()
    export.launch(1_000, 3_000, 900_000, name="lonely")
    return export.write(path)


def long_names(path):
    export = Export()
    for at in range(10_000, 810_000, 200_000):
        export.launch(at, at + 2_000, at + 190_000, name="_ZN7cutlass6Kernel" + "I8gemm_bf16" * 60)
        export.sync("cudaStreamSynchronize_v3020", at + 3_000, at + 192_000, stream=13)
    return export.write(path)


def then_only_the_verdict(notebook, trace):
    """As when someone has run all cells, sets TRACE, and runs the cells down to the verdict again."""
    cells = refresh.code_cells(template(TRACE=trace))
    last = next(number for number, cell in enumerate(cells) if "traceoverlap.analyze(" in cell.source)
    again = copy.deepcopy(cells[: last + 1])
    for cell in again:
        cell.id += "-again"
    notebook.cells += again
    return notebook


@pytest.fixture(scope="session")
def template_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("template")


@pytest.fixture(scope="session")
def template_runs(template_folder):
    """The template after each of several uses, all in one kernel."""
    folder, lonely = template_folder, one_kernel(template_folder / "a <b> & c.sqlite")
    before, after = samples.path("pageable-faulty"), samples.path("pageable-fixed")
    (folder / "report.html").write_text("from the last run")
    runs = {
        "the sample, then partly again": then_only_the_verdict(template(), lonely),
        "one kernel": template(TRACE=lonely),
        "long names": template(TRACE=long_names(folder / "names.sqlite")),
        "steps": template(TRACE=steps_around_a_pause(folder).export.write(folder / "steps.sqlite")),
        "compared": template(TRACE=before, NVTX="run", AFTER=after, FIX="pin", PAGE=folder / "report.html"),
    }
    refresh.execute(list(runs.values()))
    return runs
