"""Score the replay and the predictions against real runs, beside a naive baseline.

    python benchmarks/accuracy.py                      the workloads' samples, one row each
    python benchmarks/accuracy.py --nvtx run FOLDER    a folder of NAME.sqlite.xz with traces.tsv and pairs.tsv,
                                                       as benchmarks/validation/record.py writes it

The baseline says that all time without a running kernel is recoverable.
"""

import argparse
import csv
import functools
import statistics
from pathlib import Path

import traceoverlap


def naive_ns(analysis: traceoverlap.Analysis) -> int:
    return max(device.kernel_busy_ns for device in analysis.devices)


def summary(errors: list[float]) -> str:
    errors = sorted(map(abs, errors))
    ninth = errors[(9 * len(errors) - 1) // 10]
    return f"{len(errors)} | {statistics.median(errors):.1%} | {ninth:.1%} | {errors[-1]:.1%}"


def score_folder(folder: Path, nvtx: str | None) -> None:
    @functools.cache
    def analysis(name: str) -> traceoverlap.Analysis:
        return traceoverlap.analyze(folder / f"{name}.sqlite.xz", nvtx=nvtx)

    def listed(name: str) -> list[dict[str, str]]:
        with (folder / name).open(newline="") as file:
            return list(csv.DictReader(file, delimiter="\t"))

    usable = [analysis(case["name"]) for case in listed("traces.tsv") if case["expect"] != "refuse"]
    rows = {"Unchanged replay": [one.replay_ns / one.wall_ns - 1 for one in usable]}
    covered, misses = [], []
    for pair in listed("pairs.tsv"):
        before, measured_ns = analysis(pair["before"]), analysis(pair["after"]).wall_ns
        prediction = before.whatif(pair["fix"])
        error = prediction.predicted_ns / measured_ns - 1
        rows.setdefault(f"Prediction, {pair['class']}", []).append(error)
        rows.setdefault(f"Naive baseline, {pair['class']}", []).append(naive_ns(before) / measured_ns - 1)
        covered.append(prediction.predicted_range_ns[0] <= measured_ns <= prediction.predicted_range_ns[1])
        if pair["class"] == "tight" and abs(error) > 0.05:
            misses.append(f"{pair['before']} --fix {pair['fix']}: {error:+.1%}")
    print("| | Count | Median | Nine in ten | Worst |\n|---|---|---|---|---|")
    print("\n".join(f"| {name} | {summary(errors)} |" for name, errors in rows.items()))
    print(f"\nThe range held {sum(covered)} of {len(covered)} measured times.", *misses, sep="\n")


def score_samples() -> None:
    from traceoverlap.workloads.catalogue import WORKLOADS

    print("| Sample | Fix | Before | Predicted | Measured | Error | Allowed | Naive baseline |\n|" + "---|" * 8)
    for workload in WORKLOADS:
        for change in workload.changes:
            before, after = (
                traceoverlap.analyze(traceoverlap.samples.path(f"{workload.name}-{variant}"), nvtx="run")
                for variant in (change.before, change.after)
            )
            predicted_ns = before.whatif(change.fix).predicted_ns
            times = " | ".join(f"{ns / 1e6:.1f} ms" for ns in (before.wall_ns, predicted_ns, after.wall_ns))
            print(
                f"| {workload.name}-{change.before} | `{change.fix}` | {times} "
                f"| {predicted_ns / after.wall_ns - 1:+.1%} | {change.tolerance:.0%} "
                f"| {naive_ns(before) / after.wall_ns - 1:+.0%} |"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--nvtx")
    args = parser.parse_args()
    score_folder(args.folder, args.nvtx) if args.folder else score_samples()
