"""Check `traceoverlap try` against changes whose answers are known. Each part prints its rows and its result.

    python benchmarks/trying.py itself            a CPU program against itself, 20 times
    python benchmarks/trying.py clock             what the step clock costs
    python benchmarks/trying.py races             numba's snippets, sound and with a wait deleted, on its simulator
    python benchmarks/trying.py races --gpu       the same for each installed library, on a GPU
    python benchmarks/trying.py clock --gpu       the clock's share of a loop of empty launches
    python benchmarks/trying.py cavity FOLDER     the cavity programs in FOLDER, on a GPU
    python benchmarks/trying.py gpu FOLDER        all of these, on a GPU

The status is 1 if a part misses its goal.
"""

import argparse
import os
import re
import sys
import tempfile
import timeit
from contextlib import chdir
from importlib.util import find_spec
from pathlib import Path

import traceoverlap
from traceoverlap.experiment.probe import clock
from traceoverlap.experiment.program import Options, Program
from traceoverlap.experiment.races import find_races
from traceoverlap.experiment.running import open_runner
from traceoverlap.experiment.sides import Side

EXAMPLES = Path(traceoverlap.__file__).resolve().parent / "examples"
LIBRARIES = {"numba": "numba", "cupy": "cupy", "pytorch": "torch"}
CAVITY = {"mask": ("faster", "equal"), "resident": ("faster", "equal"), "chunked": ("slower", "differ")}
WAIT = re.compile(r"^( +)\S+\.synchronize\(\).*|, blocking=True")
GUARDS_THE_GPU = "what the chunks share"  # such a wait orders streams, and keeps nothing from the host

CPU_PROGRAM = """
total = 0
for step in range(20):
    total += sum(i * step for i in range(50_000))
print(total)
"""
ONE_CASE = """
import sys
from types import SimpleNamespace
import numpy as np
sys.path.insert(0, {examples!r})
import harness
if {simulated}:  # tiny arrays, and two things that the simulator lacks
    from numba import cuda
    cuda.event.__init__ = lambda self, timing=True: None
    cuda.current_context = lambda: SimpleNamespace(deallocations=[])
    harness.steps, harness.shape, harness.size, harness._SAMPLED = 5, (2, 128), 256, slice(None)
    harness.state.effort = 0
import with_{library} as example
example.reset()
example.{case}()
example.finish()
print(*(np.sum(part, dtype=np.float64) for part in harness.state.seen))
"""


def itself(args: argparse.Namespace) -> bool:
    Path("same.py").write_text(CPU_PROGRAM)
    command, right = [sys.executable, "same.py"], 0
    for _ in range(args.tries):
        trial = traceoverlap.try_change(command, command, line="same.py:3", budget=args.budget)
        right += (trial.outcome, trial.results) == ("same", "equal")
        low, high = trial.speedup_range
        print(f"{trial.outcome:7} {trial.results:7} {low:.2f} to {high:.2f} in {trial.pairs} pairs", flush=True)
    print(f"itself: no difference in {right} of {args.tries} tries")
    return right >= 0.95 * args.tries


def clock_cost(args: argparse.Namespace) -> bool:
    def least_ns(function: object) -> float:
        return min(timeit.repeat("function()", number=2000, repeat=200, globals={"function": function})) / 2000 * 1e9

    tick_ns = least_ns(clock.tick)
    print(f"clock: {tick_ns:.0f} ns a step, which is 2% of a step of {tick_ns / 20:.1f} us")
    if not args.gpu:
        return True
    from numba import cuda

    launch_ns = least_ns(cuda.jit(lambda: None)[1, 1])
    print(f"clock: {tick_ns / launch_ns:.2%} of a step that is one empty launch ({launch_ns / 1000:.1f} us)")
    return tick_ns < 0.02 * launch_ns


def snippets(text: str) -> dict[str, dict[int, str]]:
    """For each snippet's function, the program with one of its waits deleted, by that wait's line."""
    lines, found, current = text.split("\n"), {}, None
    for index, line in enumerate(lines):
        if mark := re.fullmatch(r" +# (?:snippet: ([\w-]+)|end)", line):
            current = found.setdefault(mark[1].replace("-", "_"), {}) if mark[1] else None
        elif current is not None and WAIT.search(line) and GUARDS_THE_GPU not in line:
            without = WAIT.sub(lambda wait: f"{wait[1]}pass" if wait[1] else "", line)
            current[index + 1] = "\n".join([*lines[:index], without, *lines[index + 1 :]])
    return found


def search(sources: dict[Path, str]) -> tuple[list[str], int | None]:
    with open_runner(Options()) as runner:
        side = Side("AFTER", Program([sys.executable, "case.py"], sources), runner, lambda stage: None)
        side.watch()
        side.watch()
        found = find_races(side, Options())
    return [f"{race.kind} at line {race.line}" for race in found.races], found.copies


def races(args: argparse.Namespace) -> bool:
    """A deleted wait counts if the snippet then has copies in flight. Without any, it has no race to find."""
    os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(not args.gpu))
    sound, alarms, broken, caught = 0, 0, 0, 0
    for library in [name for name, module in LIBRARIES.items() if find_spec(module)] if args.gpu else ["numba"]:
        file = EXAMPLES / f"with_{library}.py"
        for case, variants in snippets(file.read_text()).items():
            needs_a_gpu = case == "graph"
            if (needs_a_gpu and not args.gpu) or not re.search(args.only, case):
                continue
            program = ONE_CASE.format(examples=str(EXAMPLES), simulated=not args.gpu, library=library, case=case)
            Path("case.py").write_text(program)
            found, copies = search({})
            sound, alarms = sound + 1, alarms + bool(found)
            print(f"{library} {case}, sound: {copies} copies, {found or 'no race'}", flush=True)
            for line, text in variants.items():
                found, copies = search({file: text})
                broken, caught = broken + bool(copies), caught + bool(found)
                print(f"{library} {case}, without line {line}: {copies} copies, {found or 'no race'}", flush=True)
    print(f"races: caught {caught} of {broken} deleted waits; {alarms} alarms in {sound} sound snippets")
    return caught >= 0.9 * broken and not alarms


def cavity(args: argparse.Namespace) -> bool:
    right = 0
    for name, expected in CAVITY.items():
        commands = ([sys.executable, args.folder / script] for script in ("cavity.py", f"cavity_{name}.py"))
        trial = traceoverlap.try_change(*commands, budget=300)
        print(trial, end="\n\n", flush=True)
        right += (trial.outcome, trial.results) == expected
    print(f"cavity: {right} of {len(CAVITY)} as expected")
    return right == len(CAVITY)


def main() -> int:
    parts = {"itself": itself, "cavity": cavity, "clock": clock_cost, "races": races}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=[*parts, "gpu"])
    parser.add_argument("folder", nargs="?", type=lambda name: Path(name).resolve())
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--budget", type=float, default=10, help="seconds for each try of a program against itself")
    parser.add_argument("--only", default="", metavar="REGEX", help="the snippets to run")
    args = parser.parse_args()
    if args.part in ("cavity", "gpu") and not args.folder:
        parser.error("name the folder that holds cavity.py")
    args.gpu |= args.part == "gpu"
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        met = [part(args) for name, part in parts.items() if args.part in (name, "gpu")]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
