"""The name of a recording: nsys's patterns, and a file for each rank of a parallel job."""

import itertools
import os
import re
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from traceoverlap.core.errors import TraceOverlapError

# The variables for a process's rank and for the number of ranks. A launcher comes before those that may start it.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),  # torchrun, DeepSpeed and Accelerate
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),  # MPICH and Intel MPI
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", "PMIX_SIZE"),
)
_PATTERN = re.compile(r"%(?:q\{(?P<variable>[^{}]*)\}|[hpn%])")


def rank_of(environment: Mapping[str, str]) -> int | None:
    """This process's rank, if a launcher has started it as one of several."""
    is_batch_script = "SLURM_JOB_ID" in environment and "SLURM_STEP_ID" not in environment
    for rank, size in _LAUNCHERS:
        is_alone = environment.get(size) == "1" or (rank == "SLURM_PROCID" and is_batch_script)
        if environment.get(rank, "").isdecimal():
            return None if is_alone else int(environment[rank])
    return None


def default_output(environment: Mapping[str, str]) -> Path:
    rank = rank_of(environment)
    return Path("trace.sqlite" if rank is None else f"trace.rank{rank}.sqlite")


def expand(output: Path, environment: Mapping[str, str]) -> Path:
    """Replace the patterns of nsys's ``--output``: %q{VARIABLE}, %h, %p, %n and %%. Any other % stays."""

    def with_number(number: int) -> Path:
        values = {"%h": socket.gethostname(), "%p": str(os.getpid()), "%n": str(number), "%%": "%"}
        return Path(_PATTERN.sub(lambda match: values.get(match[0]) or _value(match, environment), str(output)))

    if with_number(1) == with_number(2):
        return with_number(1)
    return next(path for path in map(with_number, itertools.count(1)) if not os.path.lexists(path))


def _value(pattern: re.Match[str], environment: Mapping[str, str]) -> str:
    if value := environment.get(pattern["variable"]):
        return value
    raise TraceOverlapError(
        f"The output's name has {pattern[0]}, but that variable is not set. A launcher sets it only for what it "
        "starts, so put it first, as in 'mpirun -n 4 traceoverlap record -- ./app'."
    )


def numbered(output: Path, number: int) -> Path:
    """The file for one capture of a repeated range, counted from 1."""
    return output if number == 1 else output.with_stem(f"{output.stem}.{number}")


def names_to_try(wanted: Path, rank: int | None) -> Iterator[Path]:
    """`wanted`, and then names to use if it is taken."""
    yield wanted
    stem = wanted.stem
    if rank is not None and not stem.endswith(f"rank{rank}"):
        stem = f"{stem}.rank{rank}"
        yield wanted.with_stem(stem)
    for number in itertools.count(2):
        yield wanted.with_stem(f"{stem}-{number}")
