"""Run `traceoverlap tune` on a GPU, and time each patch again, as a user would after applying it.

    python benchmarks/tuning.py FOLDER                  cavity.py must get 1.5x as fast, and finetune.py no slower
    python benchmarks/tuning.py FOLDER --others FILE    also the programs that FILE lists

Each line of FILE is a folder and a command, such as `examples/mnist python main.py --epochs 1`. No patch may change
their results or slow them, and half of those whose diagnosis promises over 10% must gain that. Run it once, on
programs that the edits were not written for. The status is 1 if a goal is missed.
"""

import argparse
import shlex
import sys
import tempfile
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import traceoverlap
from traceoverlap.record.capture import Capture
from traceoverlap.record.job import record_capture

GOALS = {"cavity.py": 1.5, "finetune.py": 1.0}
WORTHWHILE = 1.1


@dataclass(frozen=True)
class Row:
    promised: float  # by the plan
    gained: float  # in a trial of its own, which took no part in choosing the edits
    is_harmless: bool


def tuned(folder: Path, command: list[str], budget_s: float) -> Row:
    with chdir(folder), tempfile.TemporaryDirectory() as scratch:
        trace, patch = Path(scratch) / "trace.sqlite", Path(scratch) / "fix.diff"
        record_capture(command, trace, Capture(python_sampling=True))
        whole = traceoverlap.analyze(trace, cache=False)
        steady = whole.steady or whole
        promised = (steady.wall_ns - steady.profiler_ns) / steady.planned_ns
        tuning = traceoverlap.tune(command, trace=trace, budget=budget_s)
        print(tuning, flush=True)
        row = Row(promised, 1.0, True)
        if tuning.patch:
            tuning.save(patch)
            trial = traceoverlap.try_change(command, patch=patch, budget=budget_s / 4)
            print(trial, flush=True)
            is_harmless = not trial.failed and trial.results == "equal" and trial.run.outcome != "slower"
            row = Row(promised, trial.speedup, is_harmless)
    edits = "; ".join(edit.summary for edit in tuning.edits if edit.status == "kept") or "no patch"
    print(f"RESULT {folder.name} {shlex.join(command)}: {edits}. {row}", flush=True)
    return row


def others(file: Path, budget_s: float) -> bool:
    lines = [shlex.split(line) for line in file.read_text().splitlines() if line.strip()]
    rows = [tuned(file.parent / folder, command, budget_s) for folder, *command in lines]
    promising = [row for row in rows if row.promised > WORTHWHILE]
    gains, harmful = sum(row.gained > WORTHWHILE for row in promising), sum(not row.is_harmless for row in rows)
    print(f"others: {gains} of {len(promising)} promising programs gained over 10%; {harmful} patches did harm")
    return not harmful and 2 * gains >= len(promising)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds cavity.py and finetune.py")
    parser.add_argument("--others", type=Path, metavar="FILE")
    parser.add_argument("--budget", type=float, default=1800, help="seconds for each program")
    args = parser.parse_args()
    met = []
    for script, goal in GOALS.items():
        row = tuned(args.folder, [sys.executable, script], args.budget)
        met.append(row.is_harmless and (goal == 1 or row.gained >= goal))
    if args.others:
        met.append(others(args.others, args.budget))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
