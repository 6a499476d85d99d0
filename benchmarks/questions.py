"""Time the first question about a trace, with an empty cache as after installing, and the questions after it.

python benchmarks/questions.py small.sqlite long.sqlite
"""

import argparse
from pathlib import Path

from timing import in_turns, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    print(f"--help: {in_turns([ours('--help')], args.runs)[0]}\n")
    print("| Trace | First analyze | whatif after it | analyze again | analyze --no-cache |\n|---|--:|--:|--:|--:|")
    for trace in args.traces:
        analyze = ours("analyze", trace)
        commands = [analyze, ours("whatif", trace, "--fix", "no-sync"), analyze, [*analyze, "--no-cache"]]
        first, *later = in_turns(commands, args.runs)
        shares = " | ".join(f"{cost.seconds:.2f} s ({cost.seconds / first.seconds:.2f})" for cost in later)
        print(f"| {trace.name.partition('.')[0]} | {first} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
