"""Record the validation programs, one at a time, on a machine with a GPU, nvcc, nsys, CuPy and PyTorch.

Writes NAME.sqlite.xz for each case, traces.tsv (name, expect, about) and pairs.tsv (before, fix, after, class).
Cases that the folder holds already are kept. The exports are not scrubbed.

    python benchmarks/validation/record.py FOLDER [NAME ...]
"""

import argparse
import lzma
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from cases import CASES, PAIRS

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record.job import record

HERE = Path(__file__).resolve().parent


def capture(name: str, program: Path, target: Path) -> None:
    words = CASES[name][0].split()
    options = [word for word in words if word.startswith("--")]
    environment = dict(word.split("=") for word in words if word[0].isupper())
    first, *rest = (word for word in words if word[0].islower() or word[0].isdigit())
    command = [sys.executable, str(HERE / first)] if first.endswith(".py") else [str(program), first]
    export = program.with_name("export.sqlite")
    if status := record([*command, *rest], export, force=True, env=environment, options=options):
        raise TraceOverlapError(f"the program ended with status {status}")
    target.write_bytes(lzma.compress(export.read_bytes(), preset=1))


def write_table(path: Path, rows: Iterable[Sequence[str]]) -> None:
    path.write_text("".join("\t".join(row) + "\n" for row in rows))


def write_tables(folder: Path) -> None:
    held = [name for name in CASES if (folder / f"{name}.sqlite.xz").exists()]
    traces = [(name, CASES[name][1], CASES[name][0]) for name in held]
    pairs = [pair for pair in PAIRS if pair[0] in held and pair[2] in held]
    write_table(folder / "traces.tsv", [("name", "expect", "about"), *traces])
    write_table(folder / "pairs.tsv", [("before", "fix", "after", "class"), *pairs])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the cases to record (default: all)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(CASES):
        parser.error(f"cases.py has no {', '.join(sorted(unknown))}")
    args.folder.mkdir(parents=True, exist_ok=True)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "pipeline"
        subprocess.run(["nvcc", "-O2", "-g", "-arch=native", "-o", program, HERE / "pipeline.cu"], check=True)
        for name in args.names or CASES:
            target, started = args.folder / f"{name}.sqlite.xz", time.monotonic()
            try:
                if not target.exists():
                    capture(name, program, target)
                    print(f"{name}: {time.monotonic() - started:.1f} s", flush=True)
            except TraceOverlapError as error:
                failed = True
                print(f"{name}: {error}", file=sys.stderr)
            write_tables(args.folder)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
