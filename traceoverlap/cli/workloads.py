"""List the bundled numba.cuda workloads, or record one and check the prediction.

Each workload has a faulty and a fixed variant. 'run' records every variant on
this machine's GPU, saves the scrubbed traces, and prints the time predicted
from the faulty trace beside the time measured for the fixed one.

example:
  traceoverlap workloads run pageable -o traces
"""

import argparse
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from traceoverlap.cli.options import add_nsys_path
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.units import format_time

if TYPE_CHECKING:
    from traceoverlap.workloads.catalogue import Variant, Workload

_INDEX = "index.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)
    actions.add_parser("list", help="show each workload, its variants and its sizes")
    runner = actions.add_parser(
        "run",
        help="record every variant, and print predicted beside measured",
        epilog="example: traceoverlap workloads run one_stream -o traces --set chunks=32",
    )
    runner.add_argument("names", metavar="NAME", nargs="+", help="a workload, or 'all'")
    runner.add_argument(
        "-o",
        "--output",
        metavar="FOLDER",
        type=Path,
        default=Path("traces"),
        help="where to save NAME-VARIANT.sqlite.xz and index.json (default: traces)",
    )
    runner.add_argument("--set", metavar="SIZE=N", action="append", default=[], help="change a size; may be repeated")
    runner.add_argument("--force", action="store_true", help="replace traces that FOLDER already holds")
    add_nsys_path(runner)


def run(args: argparse.Namespace) -> int:
    from traceoverlap.workloads.catalogue import WORKLOADS, find_workload

    if args.action == "list":
        _list(WORKLOADS)
        return 0
    chosen = WORKLOADS if args.names == ["all"] else [find_workload(name) for name in dict.fromkeys(args.names)]
    for workload in chosen:
        workload.resized(args.set)
    machine = _describe_machine(args.nsys)
    index = _prepare_folder(args.output, chosen, args.force)
    for workload in chosen:
        for variant in workload.variants:
            index[f"{workload.name}-{variant.name}"] = _record(workload, variant, args) | machine
            _write_index(args.output, index)
    _compare(chosen, args.output)
    return 0


def _list(workloads: Sequence["Workload"]) -> None:
    for workload in workloads:
        print(f"{workload.name}: {workload.about}")
        for variant in workload.variants:
            fixes = [f"--fix {c.fix}" for c in workload.changes if (c.before, c.after) == ("faulty", variant.name)]
            labels = ", ".join(filter(None, (variant.cause, variant.note, *fixes)))
            about = "" if variant.about == workload.about else f"{variant.about} "
            print(f"  {variant.name:10} {about}{f'[{labels}]' if labels else ''}".rstrip())
        print(f"  {'sizes':10} {' '.join(f'{key}={value}' for key, value in workload.sizes.items())}\n")
    print("Record one on a GPU with 'traceoverlap workloads run NAME', or see it with 'traceoverlap demo NAME'.")


def package_versions() -> dict[str, str]:
    """The versions of the packages that the workloads need, found without importing them."""
    from importlib import metadata

    try:
        return {name: metadata.version(name) for name in ("numba-cuda", "nvtx", "numba", "numpy")}
    except metadata.PackageNotFoundError as error:
        raise TraceOverlapError(
            f"The workloads need {error.name}. Install the GPU extra with: pip install 'traceoverlap[gpu]', "
            "or 'traceoverlap[gpu-cu12]' for CUDA 12."
        ) from error


def _describe_machine(nsys: Path | None) -> dict[str, Any]:
    from traceoverlap.record.gpu import find_driver
    from traceoverlap.record.locate import find_nsys, tool_version

    try:
        driver = find_driver()
    except TraceOverlapError as error:
        raise TraceOverlapError(f"{error} 'traceoverlap demo' shows recordings of these workloads.") from error
    versions = {"driver": driver.version, "cuda": driver.cuda, "nsys": tool_version(find_nsys(nsys))}
    return {"gpu": driver.gpus[0], "versions": versions | package_versions()}


def _trace(folder: Path, workload: "Workload", variant: str) -> Path:
    return folder / f"{workload.name}-{variant}.sqlite.xz"


def _prepare_folder(folder: Path, workloads: Sequence["Workload"], force: bool) -> dict[str, Any]:
    """Check every output before the slow work, and return the folder's index of earlier recordings."""
    from traceoverlap.core.output import check_output

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TraceOverlapError(f"Cannot create the folder {folder}: {error.strerror}. Choose another.") from error
    for workload in workloads:
        for variant in workload.variants:
            check_output(_trace(folder, workload, variant.name), force=force)
    if not (folder / _INDEX).exists():
        return {}
    try:
        index: dict[str, Any] = json.loads((folder / _INDEX).read_bytes())["traces"]
        return {name: index[name] for name in index if index[name]["workload"]}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise TraceOverlapError(f"{folder / _INDEX} is not an index of workloads. Choose another folder.") from error


def _write_index(folder: Path, index: Mapping[str, Any]) -> None:
    from traceoverlap.core.output import atomic_output

    with atomic_output(folder / _INDEX, force=True) as partial:
        partial.write_text(json.dumps({"traces": index}, indent=1) + "\n", encoding="utf-8")


def _record(workload: "Workload", variant: "Variant", args: argparse.Namespace) -> dict[str, Any]:
    """Save one variant's scrubbed trace, and return its entry for the index."""
    import io
    import tempfile

    from traceoverlap.readers.scrub import scrub
    from traceoverlap.record.job import INTERRUPTED, record

    sizes = [f"{key}={value}" for key, value in workload.resized(args.set).items()]
    words = ["-m", "traceoverlap.workloads", workload.name, variant.name, *sizes]
    target, printed = _trace(args.output, workload, variant.name), io.StringIO()
    with tempfile.TemporaryDirectory(prefix="traceoverlap-") as folder:
        export = Path(folder, "trace.sqlite")
        command = [sys.executable, *words]
        status = record(command, export, nsys=args.nsys, env=variant.environment, stdout=printed, rescue=False)
        outcome = printed.getvalue().strip().rpartition("\n")[2]
        if status == INTERRUPTED:
            raise KeyboardInterrupt
        if status:
            raise TraceOverlapError(
                f"The workload {workload.name} ({variant.name}) failed with status {status}: "
                f"{outcome or 'see its message above'}. If memory ran out, lower a size with --set SIZE=N."
            )
        scrub(export, target, force=args.force)
    print(f"Recorded {target}: {outcome}", flush=True)
    return {
        "workload": workload.name,
        "variant": variant.name,
        "command": ["python", *words],
        "environment": dict(variant.environment),
        "output": outcome,
    }


def _compare(workloads: Sequence["Workload"], folder: Path) -> None:
    from traceoverlap.api.functions import analyze

    for workload in workloads:
        print(f"\n{workload.name}: {workload.about}")
        analyses = {v.name: analyze(_trace(folder, workload, v.name), nvtx="run") for v in workload.variants}
        for name, analysis in analyses.items():
            found = [f"{top.cause} loses {format_time(top.lost_ns)}" for top in analysis.own_findings[:1]]
            found += dict.fromkeys(f"note {note.id}" for note in analysis.notes)
            print(f"  {name:10} {format_time(analysis.wall_ns):>8}  {', '.join(found) or 'no finding'}")
        for change in workload.changes:
            predicted = analyses[change.before].whatif(change.fix).predicted_ns
            measured = analyses[change.after].wall_ns
            print(
                f"  {change.before} --fix {change.fix}: predicted {format_time(predicted)}, "
                f"measured {format_time(measured)} as {change.after} ({predicted / measured - 1:+z.1%})"
            )
