"""Run every snippet of the advice on a GPU: python benchmarks/advice.py [FRAMEWORK ...]

The programs in traceoverlap/examples first check their results all at once, so that each is the others' load. So do
copies of them without the snippets' waits, which shows whether the check notices a race. The check uses very short and
long kernels, and refills input buffers as early as a snippet allows. A sample of each result must equal that of the
loop before the fix: exactly, or within 0.1% after torch.compile.

Then each program is timed alone: the median of three runs, without one-time costs. The loops are built to show their
fault, so the gains say nothing about other programs. The figures go to benchmarks/advice.json, from which
docs/make_advice.py sums them up. It needs nvcc and the four libraries, and takes two minutes.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from traceoverlap.advice.snippets import MARKED, PROGRAMS, snippets, source

RESULTS = Path(__file__).with_name("advice.json")
EXAMPLES = Path(__file__).parents[1] / "traceoverlap" / "examples"
WAIT = re.compile(r"^( *)[^#/\n]*(?:[sS]ynchronize|\.sync|\.wait\w*|WaitEvent|record_stream)\(.*$", re.MULTILINE)
_ENVIRONMENT = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_LIMIT_S = 100


def without_waits(framework):
    nothing = r"\1;" if framework == "cuda" else r"\1pass"
    return MARKED.sub(lambda marked: WAIT.sub(nothing, marked[0]), source(framework))


def prepare(framework, text, folder):
    """The command that runs this text of a program."""
    folder.mkdir(parents=True)
    (folder / "harness.py").write_bytes((EXAMPLES / "harness.py").read_bytes())
    path = folder / PROGRAMS[framework]
    path.write_text(text, encoding="utf-8")
    if framework != "cuda":
        return [sys.executable, path]
    subprocess.run(["nvcc", "-O2", "-arch=native", path, "-o", path.with_suffix("")], check=True)
    return [path.with_suffix("")]


def run(command, mode):
    """A case that does not report in time counts as wrong."""
    try:
        printed = subprocess.check_output([*command, mode], env=os.environ | _ENVIRONMENT, timeout=_LIMIT_S)
    except subprocess.SubprocessError as error:
        print(error, file=sys.stderr)
        printed = error.output or b""
    rows = [json.loads(line) for line in printed.splitlines()]
    return {(row["before"], row["after"]): row for row in rows}


def measure(frameworks, folder):
    texts = {(name, "whole"): source(name) for name in frameworks}
    texts |= {(name, "racy"): without_waits(name) for name in frameworks if without_waits(name) != source(name)}
    with ThreadPoolExecutor(len(texts)) as pool:
        commands = pool.map(lambda key: prepare(key[0], texts[key], folder.joinpath(*key)), texts)
        commands = dict(zip(texts, commands, strict=True))
        checks = dict(zip(texts, pool.map(lambda key: run(commands[key], "check"), texts), strict=True))
    for name in frameworks:
        cases = []
        for key, row in run(commands[name, "whole"], "time").items():
            row = {field: round(value, 2) if isinstance(value, float) else value for field, value in row.items()}
            row["equal"] = row.get("equal", False) and checks[name, "whole"].get(key, {}).get("equal", False)
            row["equal_without_waits"] = checks.get((name, "racy"), checks[name, "whole"]).get(key, {}).get("equal")
            print(name, *row.values(), flush=True)
            cases.append(row)
        yield name, {"snippets": snippets(name), "cases": cases}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("frameworks", nargs="*", metavar="FRAMEWORK", help=f"of {', '.join(PROGRAMS)}; default: all")
    frameworks = parser.parse_args().frameworks or list(PROGRAMS)
    if unknown := set(frameworks) - set(PROGRAMS):
        parser.error(f"there is no program for {', '.join(sorted(unknown))}")
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    gpu = subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()
    results = json.loads(RESULTS.read_text(encoding="utf-8")) if RESULTS.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for name, measured in measure(frameworks, Path(folder)):
            results[name] = {"gpu": gpu, **measured}
            RESULTS.write_text(json.dumps(results, indent=1) + "\n", encoding="utf-8")
    cases = [case for name in frameworks for case in results[name]["cases"]]
    return 0 if cases and all(case["equal"] and case["after_ms"] < case["before_ms"] for case in cases) else 1


if __name__ == "__main__":
    sys.exit(main())
