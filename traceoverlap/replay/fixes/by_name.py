"""The fixes by name: how each is written, what it assumes, and the order in which they are applied."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.core.text import as_id, printable
from traceoverlap.core.units import refuse_comma
from traceoverlap.replay.fixes import (
    allocations,
    buffers,
    chunk,
    copies,
    graphs,
    host,
    launches,
    machine,
    no_sync,
    order,
    resident,
    streams,
)
from traceoverlap.replay.scenario import Scenario

KEEP_NEEDED = "keep-needed"
REORDERINGS = {
    "depth-first": order.depth_first,
    "when-ready": order.issue_when_ready,
    "urgent-first": order.urgent_first,
}

_INDEPENDENT = "The upload, kernel, download chains do not use each other's data, and each has buffers of its own."


class Fix(NamedTuple):
    name: str
    value: float | str | None = None

    def __str__(self) -> str:
        if self.value is None:
            return self.name
        return f"{self.name}={self.value:g}" if isinstance(self.value, float) else f"{self.name}={self.value}"


@dataclass(frozen=True)
class Entry:
    apply: Callable[..., Scenario]  # the scenario, then the value if there is one
    usage: str
    change: str
    assumes: str
    nothing: str  # why it may find nothing to change
    numbers: tuple[Any, Any] | None = None  # the least and the greatest value; integers if it counts
    words: tuple[str, ...] = ()
    optional: bool = True
    rough: float = 0.0  # the share by which its prediction can be off, where the trace says little about it
    guesses_the_data: bool = False  # it needs much more of the data than the trace shows


# In the order of application: hardware first, then what frees the host, then what rearranges the GPU's work.
CATALOGUE = {
    "link": Entry(
        machine.link,
        "link=GB/s",
        "pinned copies run at this rate",
        "Pageable copies are bound by the host and gain nothing from a faster link.",
        "there are no uploads or downloads",
        (0.01, 10_000.0),
        optional=False,
    ),
    "engines": Entry(
        machine.engines,
        "engines=N",
        "the GPU has this many copy engines",
        "Copies in one direction run one at a time, however many engines there are.",
        "the copies already run like that",
        (1, 16),
        optional=False,
    ),
    "native-driver": Entry(
        machine.native_driver,
        "native-driver",
        "the program runs on Linux or with the TCC driver",
        "The same GPU overlaps copies and kernels under a native driver, at the same rates.",
        "the driver was not seen to serialise copies and kernels",
        rough=0.2,
    ),
    "mps": Entry(
        machine.mps,
        "mps",
        "the processes share the GPU through MPS",
        "Under MPS the GPU changes between the processes' kernels at no cost.",
        "the GPU was not seen to switch between processes",
        rough=0.2,
    ),
    "prefetch": Entry(
        machine.prefetch,
        "prefetch",
        "managed memory is prefetched before the kernels that use it",
        "A kernel does no work while its pages migrate, and a prefetch runs at the pinned rate: a rough estimate.",
        "no kernel faulted on managed memory",
        rough=0.5,
    ),
    "kernels": Entry(
        machine.kernels,
        "kernels=X",
        "kernels run X times as fast",
        "Every kernel speeds up by the same factor, and the host does not.",
        "no kernel would change",
        (0.001, 1_000.0),
        optional=False,
    ),
    "input": Entry(
        host.hide_input,
        "input[=X]",
        "the wait for input is hidden, or X times as short",
        "The host's time before each upload of new data is a wait for that data, which can be produced ahead.",
        "the host does not pause before its uploads",
        (0.001, 1_000.0),
    ),
    "host": Entry(
        host.faster_host,
        "host=X",
        "the host's own work between calls is X times as fast",
        "All time between calls shrinks by the same factor, and the calls themselves do not.",
        "there is no time between the calls",
        (0.001, 1_000.0),
        optional=False,
    ),
    "resident": Entry(
        resident.resident,
        "resident",
        "arrays that go up and come down around every kernel stay on the GPU",
        "Copies of one size are of the same arrays, and the host does not change those between two kernels.",
        "no arrays of the same sizes go up and come down around each kernel",
        guesses_the_data=True,
    ),
    "warm-up": Entry(
        launches.warm_up,
        "warm-up",
        "kernels are loaded before the window",
        "Loading moves to the start of the program, which still pays for it once.",
        "no kernel was loaded in this window",
    ),
    "pin": Entry(
        copies.pin,
        "pin",
        "pageable buffers become pinned",
        "The data lives in the pinned buffers from the start, and the host leaves them alone until its next wait.",
        "no copy is staged through pageable memory",
    ),
    "async": Entry(
        copies.make_async,
        "async",
        "synchronous copies become async, in the stream of the work that they feed or drain",
        "The host does not touch a buffer between its copy and the next wait.",
        "there are no synchronous copies",
    ),
    "hoist-alloc": Entry(
        allocations.hoist_alloc,
        "hoist-alloc",
        "allocations and frees leave the loop",
        "The buffers can be allocated once, before the window, and nothing relied on a free to wait for the GPU.",
        "nothing is allocated or freed in a loop",
    ),
    "no-launch-blocking": Entry(
        launches.no_launch_blocking,
        "no-launch-blocking",
        "launches return at once",
        "The program is still correct when launches do not wait.",
        "launches do not block",
    ),
    "no-default-stream": Entry(
        streams.no_default_stream,
        "no-default-stream",
        "legacy-stream work joins its chain's stream and is no barrier",
        "Nothing relied on the default stream to order one stream's work after another's.",
        "no work in the legacy default stream stands between blocking streams",
    ),
    "buffers": Entry(
        buffers.buffers,
        "buffers=N",
        "a ring of N buffers",
        "The event waits that reach back to earlier chains only guard the reuse of a buffer.",
        "no ring of event waits was found, or it has that many buffers",
        (1, 1_024),
        optional=False,
    ),
    "no-sync": Entry(
        lambda scenario, value=None: no_sync.no_sync(scenario, value == KEEP_NEEDED),
        f"no-sync[={KEEP_NEEDED}]",
        f"host waits and polls go, except the last; {KEEP_NEEDED} spares those for a read-back or a ring's buffer",
        "The host neither reads a result nor refills a buffer right after the waits that go.",
        "there is no wait to remove before the last",
        words=(KEEP_NEEDED,),
    ),
    "reorder": Entry(
        lambda scenario, value: REORDERINGS[value](scenario),
        f"reorder[={'|'.join(REORDERINGS)}]",
        "urgent copies first, a copy issued only once it is ready, chains issued depth first; alone, those that help",
        "The calls can be issued in another order, and a long copy can go later or in pieces.",
        "no other order of issue is faster",
        words=tuple(REORDERINGS),
    ),
    "batch-copies": Entry(
        copies.batch_copies,
        "batch-copies",
        "consecutive small copies of one stream and direction merge",
        "The pieces are contiguous on both sides, or can be laid out so at no cost.",
        "no small copies follow each other in one stream",
    ),
    "streams": Entry(
        streams.spread,
        "streams[=N]",
        "the upload, kernels, download chains go round-robin over N streams (default 4)",
        _INDEPENDENT,
        "there are no chains to spread, or they use enough streams",
        (1, 1_024),
    ),
    "chunk": Entry(
        chunk.chunk,
        "chunk=N",
        "the same bytes and kernel work between two host waits, as N equal chains over those streams",
        "The data and the kernels can be cut at any point, and each piece needs only its own input. The new chains "
        "use async copies on non-blocking streams.",
        "there is no chain of copies and kernels to cut",
        (1, 1_000_000),
        optional=False,
        guesses_the_data=True,
    ),
    "copy-stream": Entry(
        streams.copy_stream,
        "copy-stream",
        "copies move to side streams, joined by events; kernels keep their order",
        "An upload needs nothing from the kernels before it, and has a buffer of its own.",
        "no stream holds large copies together with kernels or with copies of the other direction",
    ),
    "larger-batch": Entry(
        launches.larger_batch,
        "larger-batch=X",
        "the same samples go through in X times as few steps; the time is that for as many samples as now",
        "The larger batch fits in memory and needs as many launches, and its kernels take no less time per sample.",
        "the host launches nothing",
        (1.0, 1_024.0),
        optional=False,
        rough=0.1,
        guesses_the_data=True,
    ),
    "fused-optimizer": Entry(
        launches.fuse_optimizer,
        "fused-optimizer",
        "a PyTorch optimizer updates its parameters in a few fused kernels",
        "The optimizer has a fused form, which needs a fifth of the launches. Its time on the GPU is left as it is.",
        "no PyTorch optimizer launches many kernels, or it is fused already",
        rough=0.1,
    ),
    "compile": Entry(
        graphs.compile_model,
        "compile",
        "torch.compile replays the model's forward and backward passes as graphs",
        "The model compiles without graph breaks, and each compiled pass costs the host 0.4 ms. What fusing saves on "
        "the GPU is not counted.",
        "no pass of a PyTorch model that can be captured takes the host longer than a compiled one does",
        rough=0.4,
    ),
    "graph": Entry(
        graphs.graph,
        f"graph[={graphs.FIXED_SHAPES}]",
        f"repeated launch sequences become one graph launch each; {graphs.FIXED_SHAPES} also those whose shapes change",
        "The sequences repeat with the same shapes and addresses, and the host does nothing else between their calls.",
        "no sequence of launches repeats with the same shapes and can be captured",
        words=(graphs.FIXED_SHAPES,),
        rough=0.2,
    ),
}
_UNITS = {"GB/s": "gb/s", "X": "x"}  # by what a usage calls the value, the unit that people write after it
_RANK = {name: rank for rank, name in enumerate(CATALOGUE)}


def _refuse(problem: str) -> TraceOverlapError:
    return TraceOverlapError(f"{problem} Choose from: {', '.join(entry.usage for entry in CATALOGUE.values())}.")


def _parse_one(text: str) -> Fix:
    typed, equals, value = (part.strip() for part in text.partition("="))
    if (name := as_id(typed)) not in CATALOGUE:
        raise _refuse(f"There is no fix '{printable(typed)}'.")
    entry = CATALOGUE[name]
    if not equals and entry.optional:
        return Fix(name)
    if as_id(value) in entry.words:
        return Fix(name, as_id(value))
    if entry.numbers is None:
        raise _refuse(f"'{printable(text)}' is not a form of {entry.usage}.")
    least, greatest = entry.numbers
    try:
        number = type(least)(value.lower().removesuffix(_UNITS.get(entry.usage.rstrip("]").partition("=")[2], "")))
    except ValueError:
        number = math.nan
    if not least <= number <= greatest:
        kind = "a whole number" if isinstance(least, int) else "a number"
        raise _refuse(f"'{printable(text)}': {entry.usage} takes {kind} from {least:,} to {greatest:,}.")
    return Fix(name, number)


def _parts(text: str) -> Iterator[str]:
    """Commas divide fixes. So do spaces and plus signs, where each word is the name of one."""
    for setting in re.findall(r"[\w-]+\s*=\s*\d+,\d+", text):
        refuse_comma(setting)
    for part in filter(None, map(str.strip, re.split("[,;]", text))):
        words = re.split(r"[\s+]+", part)
        yield from words if all(as_id(word.partition("=")[0]) in CATALOGUE for word in words) else [part]


def parse_fixes(texts: Iterable[str]) -> tuple[Fix, ...]:
    """Read fixes such as ``pin,streams=2``."""
    fixes = in_order(_parse_one(part) for text in texts for part in _parts(text))
    if not fixes:
        raise _refuse("No fix was named.")
    for one, other in itertools.pairwise(fixes):
        if one.name == other.name != "reorder":
            raise TraceOverlapError(f"'{one}' and '{other}' contradict each other. Name one of them.")
    return fixes


def in_order(fixes: Iterable[Fix]) -> tuple[Fix, ...]:
    return tuple(sorted(set(fixes), key=lambda fix: (_RANK[fix.name], str(fix))))


def apply_fix(scenario: Scenario, fix: Fix, earlier: Iterable[Fix] = ()) -> Scenario:
    """`earlier` are the fixes that the scenario has been through."""
    values: list[Any] = [] if fix.value is None else [fix.value]
    if fix.name == "chunk":
        values += [other.value for other in earlier if other.name == "streams"]
    fixed = CATALOGUE[fix.name].apply(scenario, *values)
    return scenario if fixed is scenario else host.warm_calls(fixed)
