"""What an analysis found: plain, frozen data that every report reads. `to_dict` gives the published JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, fields, is_dataclass
from typing import Any

from traceoverlap.result.work import Work

SCHEMA_VERSION = 1
PROFILER = "profiler"  # the cause that is not the program's


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        own = {one.name: _plain(getattr(value, one.name)) for one in fields(value) if not one.name.startswith("_")}
        return {"schema_version": SCHEMA_VERSION, **own} if isinstance(value, Document) else own
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value


class Document:
    """A result that the command line can print as JSON. One that is part of another stays a whole document."""

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the dictionaries and lists that ``--json`` prints."""
        document: dict[str, Any] = _plain(self)
        return document


@dataclass(frozen=True)
class Window:
    """The part of the trace that was analysed, on the trace's own clock."""

    start_ns: int
    end_ns: int
    nvtx: str | None = None
    device: int | None = None
    steady: bool = False  # it is the steady part of the window that the other fields name
    by_time: bool = False  # the user chose it with --from or --to


@dataclass(frozen=True)
class Direction:
    """The copies of one direction: `upload`, `download` or `peer`."""

    direction: str
    busy_ns: int
    overlap_ns: int  # with kernels


@dataclass(frozen=True)
class Bandwidth:
    """The achieved rate of one direction and kind of host memory, over the copies that lie wholly in the window."""

    direction: str
    memory: str
    count: int
    bytes: int
    busy_ns: int
    gb_per_s: float


@dataclass(frozen=True)
class Constant:
    """A number that the replay uses; `source` is `measured`, `assumed` or `given`."""

    name: str
    value: float
    unit: str
    source: str


@dataclass(frozen=True)
class Device:
    id: int
    name: str
    kernel_count: int
    kernel_busy_ns: int
    copy_busy_ns: int
    overlap_ns: int
    overlap_share: float  # of the smaller of the two busy times; 0 if that is 0
    communication_ns: int  # the part of kernel_busy_ns in which NCCL kernels ran
    possible_kernel_busy_ns: int
    possible_copy_busy_ns: int
    possible_overlap_ns: int
    possible_overlap_share: float
    directions: tuple[Direction, ...]
    bandwidth: tuple[Bandwidth, ...]
    constants: tuple[Constant, ...]
    idle_ns: int = 0  # the time with no operation of any kind


@dataclass(frozen=True)
class SourceLine:
    """A place in the user's own code. Without a file it is a C++ function or a PyTorch operator."""

    name: str  # such as train.py:119, or train.py:main > aten::item
    file: str | None = None  # with only the folders that tell it from another file of that name
    number: int | None = None
    function: str | None = None
    text: str | None = None  # if the file is known to be the one that ran, or is in the folder that was named
    edited: bool = False  # the file has changed since the recording, so any text may be another line's


@dataclass(frozen=True)
class Instance:
    """One call, to look up in a timeline. The times span the call and its operation."""

    call: str
    op: str | None  # what `why` takes: the call's operation, or the one that it waited for
    start_ns: int
    end_ns: int
    duration_ns: int  # its part of the evidence's total
    process: int | None
    thread: int | None
    device: int | None
    stream: int | None
    nvtx: str | None
    waited_for: str | None
    line: SourceLine | None = None


@dataclass(frozen=True)
class Evidence:
    text: str
    calls: Mapping[str, int]
    count: int
    total_ns: int  # the recorded time that the text speaks of, which is not the lost time
    worst: Instance | None


@dataclass(frozen=True)
class Share:
    """The part of a finding that arises in one NVTX range or call stack."""

    name: str
    count: int
    lost_ns: int


@dataclass(frozen=True)
class LineShare:
    """The part of a finding that arises at one of the user's lines."""

    line: SourceLine
    count: int  # of calls
    lost_ns: int
    approximate: bool = False  # the calls are too short for samples to rule out a line that runs just before


@dataclass(frozen=True)
class LineTotal:
    """What one line costs. The two times overlap, so they are not to be added."""

    line: SourceLine
    lost_ns: int  # its part of all findings
    idle_ns: int  # how long the GPU with the most kernel time idled while the host was at this line
    causes: tuple[str, ...]  # of the lost time, the largest first


@dataclass(frozen=True)
class Kernel:
    """All the launches of one kernel on one GPU."""

    name: str
    count: int
    busy_ns: int  # where kernels run together, each has an equal part of that time
    share: float  # of the time of all that GPU's kernels but NCCL's
    line: SourceLine | None  # that launches most of it
    ncu: str | None  # the Nsight Compute command that profiles it; the last word stands for the program


@dataclass(frozen=True)
class Finding:
    cause: str
    family: str
    title: str
    lost_ns: int
    fix: str
    predicted_ns: int  # the window with this fix alone
    predicted_range_ns: tuple[int, int]
    advice: str
    snippet: str
    assumptions: tuple[str, ...]
    evidence: tuple[Evidence, ...]
    by_range: tuple[Share, ...]
    by_stack: tuple[Share, ...]
    confidence: str = "high"  # in that prediction
    by_line: tuple[LineShare, ...] = ()  # the largest first; what they leave of the lost time has no known line


@dataclass(frozen=True)
class PlanStep:
    """A fix that the trace gives no reason to doubt."""

    cause: str  # that of a finding, or the id of a note
    fix: str
    predicted_ns: int  # the window with this step and all before it
    predicted_range_ns: tuple[int, int]
    needs: tuple[str, ...]  # the fixes without which this one gains nothing
    confidence: str = "high"  # in that prediction
    number: int = 0  # of the step, from 1; fixes that gain only together have the same
    advice: str = ""
    line: SourceLine | None = None  # the one that loses most


@dataclass(frozen=True)
class Idea(PlanStep):
    """A fix that hangs on a fact about the data. Its time is with the plan and the ideas before it."""

    question: str = ""  # the fix is safe only if the answer is yes


@dataclass(frozen=True)
class Stall:
    """A place at which the host's own work keeps the GPU waiting."""

    kind: str  # output, compile, sleep, random, loader, results (work on a download) or unknown
    work: str | None  # its name, such as torch.save, if the trace shows it
    idle_ns: int
    text: str
    advice: str
    snippet: str
    line: SourceLine | None


@dataclass(frozen=True)
class Note:
    """Something worth knowing that carries no lost time."""

    id: str
    text: str
    figures: Mapping[str, float] = field(default_factory=dict)
    instance: Instance | None = None
    advice: str | None = None
    fix: str | None = None  # the what-if that `figures.predicted_ns` is for
    stalls: tuple[Stall, ...] = ()  # for host-stall, the costliest first


@dataclass(frozen=True)
class Idle:
    """A part of one GPU's idle time. The parts of a GPU add up to its `idle_ns`."""

    device: int
    reason: str  # such as finding, input, host-work or launch-gaps
    place: str
    idle_ns: int
    count: int
    nvtx: str | None = None
    cause: str | None = None  # the finding's
    line: SourceLine | None = None  # where the host was; for a finding, its main line


@dataclass(frozen=True)
class Phase:
    """One kind of time in a run: `set-up`, `warm-up`, `steps`, `output`, other `work`, a `pause` or `tear-down`."""

    kind: str
    start_ns: int  # of its first stretch
    end_ns: int  # of its last
    wall_ns: int  # of its stretches together; the phases add up to the window
    stretch_count: int
    name: str | None = None  # the user's NVTX range for its steps, or the one that it lies in
    step_count: int | None = None
    step_ns: int | None = None
    result: Result | None = None  # for a large loop other than the one whose steps are counted
    steady: bool = False  # it belongs to the steady part
    shortest_ns: int = 0  # of its stretches
    longest_ns: int = 0
    line: SourceLine | None = None  # where the host was while the GPU idled in it
    loop: int | None = None  # for steps and their warm-up, the place of the loop in `loops`


@dataclass(frozen=True)
class Loop:
    """One loop of a run. Its figures leave out its warm-up, and what comes between its steps."""

    step_count: int
    step_ns: int  # their mean time
    parent: int | None  # the place in `loops` of the loop in whose steps it turns
    start_ns: int
    end_ns: int
    name: str | None = None  # the user's NVTX range for its steps
    counted: bool = False  # its steps are those that the result counts
    line: SourceLine | None = None  # for that loop: a line that runs once in each step


@dataclass(frozen=True, repr=False)
class Stepwise(Document):
    """A result that may be made of repeated steps."""

    _: KW_ONLY
    step_count: int | None = None  # null if the user chose the window, or if it is not all steps
    step_ns: int | None = None  # their mean time
    step_name: str | None = None  # the user's NVTX range that matches them
    rest: str | None = None  # for a steady part: what the run does outside it

    def per_step(self: Any, time_ns: float) -> int:
        """A time that counts over the window, for one step. Without steps it stays as it is."""
        share: float = self.step_ns / self.wall_ns if self.step_ns else 1
        return round(time_ns * share)


@dataclass(frozen=True)
class Step:
    """One instance of a repeated range: from its start, or the previous one's end if later, to the end of its work."""

    start_ns: int
    wall_ns: int
    possible_ns: int
    kernel_busy_ns: int
    copy_busy_ns: int
    overlap_ns: int
    warm_up: bool


@dataclass(frozen=True)
class Repeats:
    """A repeated NVTX range. The figures are medians over the steps after the warm-up."""

    name: str
    count: int
    warm_up_count: int
    warm_up_ns: int
    wall_ns: int
    possible_ns: int
    overlap_ns: int
    steps: tuple[Step, ...]  # the first thousand


@dataclass(frozen=True)
class Quality:
    """Rows of the export that were unmatched, dropped or repaired for one reason."""

    id: str
    count: int
    meaning: str


@dataclass(frozen=True)
class Recorder:
    """The profiler that the trace is from."""

    name: str  # Nsight Systems, or the PyTorch profiler
    version: str | None  # of the exporter, if the trace says
    to_get_lines: str | None  # how to make it record the user's code, unless that depends on the language


@dataclass(frozen=True)
class HostPart:
    """A part of the host's time, without its waits for the GPU and without the profiler."""

    name: str  # data, forward, backward, optimizer or other
    time_ns: int
    count: int  # of the operations that it issues
    line: SourceLine | None  # where most of that time goes


@dataclass(frozen=True)
class CaptureObstacle:
    """Something in a step that no CUDA graph can hold."""

    kind: str  # read-back, shapes, library, or graph if the step is one already
    text: str
    line: SourceLine | None


@dataclass(frozen=True)
class Recipe:
    """One way to launch less. The prediction is the window with it alone."""

    fix: str
    predicted_ns: int
    predicted_range_ns: tuple[int, int]
    advice: str
    snippet: str


@dataclass(frozen=True)
class Launches:
    """What there is to know of a run that launches bound."""

    host_time: tuple[HostPart, ...]  # the largest first
    obstacles: tuple[CaptureObstacle, ...]
    recipes: tuple[Recipe, ...]  # the cheapest to make first
    has_loader: bool  # a faster step may wait for it


@dataclass(frozen=True)
class Unprofiled:
    """The program without the profiler. Where no steps are counted, the window is the step."""

    step_ns: int
    range_ns: tuple[int, int]
    measured: bool  # the user gave the time of a step
    source: str  # of the profiler's cost: step-time, calibration or estimate
    speedup_range: tuple[float, float]  # what the fixes gain, over all that the profiler may have cost


@dataclass(frozen=True)
class UnprofiledPrediction(Unprofiled):
    """A what-if for the program without the profiler. These times count over the window."""

    replay_ns: int
    predicted_ns: int
    predicted_range_ns: tuple[int, int]
    limit: str


@dataclass(frozen=True, repr=False)
class Figures(Stepwise):
    """All that a verdict is drawn from.

    The books balance: ``wall_ns == possible_ns + sum(lost_ns) + unexplained_ns``. One finding may be the
    profiler's. `possible_ns` and every prediction are for the program without it.
    """

    window: Window
    wall_ns: int
    replay_ns: int
    possible_ns: int
    possible_range_ns: tuple[int, int]
    unexplained_ns: int
    limit: str
    confidence: str
    confidence_reasons: tuple[str, ...]
    worth_fixing: bool
    framework: str
    devices: tuple[Device, ...]
    findings: tuple[Finding, ...]
    plan: tuple[PlanStep, ...]
    notes: tuple[Note, ...]
    repeats: tuple[Repeats, ...]
    counters: tuple[Quality, ...]
    warnings: tuple[str, ...]
    _: KW_ONLY
    ideas: tuple[Idea, ...] = ()  # they follow the plan
    possible_confidence: str = "high"  # in the possible time; `confidence` is in the model of the recorded run
    possible_confidence_reasons: tuple[str, ...] = ()
    idle: tuple[Idle, ...] = ()
    lines: tuple[LineTotal, ...] = ()  # the costliest first
    lines_from: str | None = None  # backtraces, samples, native-stacks, functions or operators; or null
    recorded_with: Recorder | None = None
    top_kernels: tuple[Kernel, ...] = ()  # of the GPU with the most kernel time, the longest first
    examined_share: float = 1.0  # of the time; the rest of a long run is taken to be like the stretches replayed
    unprofiled: Unprofiled | None = None
    launches: Launches | None = None  # null unless fewer launches would gain something

    @property
    def own_findings(self) -> tuple[Finding, ...]:
        """The program's findings, without the profiler's."""
        return tuple(finding for finding in self.findings if finding.cause != PROFILER)

    @property
    def profiler_ns(self) -> int:
        """What the profiler added to the window."""
        return sum(finding.lost_ns for finding in self.findings if finding.cause == PROFILER)

    @property
    def changes(self) -> tuple[PlanStep, ...]:
        """The plan, and then the ideas."""
        return (*self.plan, *self.ideas)

    @property
    def planned_ns(self) -> int:
        """The window with the whole plan, and no idea."""
        return self.plan[-1].predicted_ns if self.plan else self.replay_ns - self.profiler_ns


@dataclass(frozen=True, repr=False)
class Result(Figures):
    """The diagnosis of a window."""

    verdict: str
    _: KW_ONLY
    loops: tuple[Loop, ...] = ()  # an outer loop comes before those inside it
    phases: tuple[Phase, ...] = ()  # the budget of the run; empty if the user chose the window, and in a steady part
    work: Work | None = None  # what the run is matched with another by
    steady: Result | None = None  # null if the user chose the window, or if nearly all of it is steady


@dataclass(frozen=True)
class Prediction(Stepwise):
    """The window under some fixes. `unchanged` lists those that found nothing to change, each with the reason."""

    window: Window
    fixes: tuple[str, ...]
    wall_ns: int
    replay_ns: int
    predicted_ns: int
    predicted_range_ns: tuple[int, int]
    limit: str
    confidence: str
    unchanged: Mapping[str, str]
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    _: KW_ONLY
    steady: Prediction | None = None
    unprofiled: UnprofiledPrediction | None = None  # the fields beside it are those of a profiled run


@dataclass(frozen=True)
class SweepPoint:
    count: int
    chunk_bytes: int  # of a chain's largest copy
    predicted_ns: int
    predicted_range_ns: tuple[int, int]


@dataclass(frozen=True)
class Sweep(Stepwise):
    """The window for each number of chunks. `predicted_ns` is that of the best, and never above `current_ns`."""

    window: Window
    fixes: tuple[str, ...]
    wall_ns: int
    replay_ns: int
    predicted_ns: int
    current_count: int
    best_count: int
    break_even_bytes: int | None  # smaller chunks over streams are slower than no chunks; None if never in the sweep
    points: tuple[SweepPoint, ...]
    confidence: str
    assumptions: tuple[str, ...]
    warnings: tuple[str, ...]
    _: KW_ONLY
    current_ns: int | None = None  # with the other fixes, and the chunks and streams as they are
    steady: Sweep | None = None
    unprofiled: Unprofiled | None = None  # the predictions are for the program without the profiler


@dataclass(frozen=True)
class Link:
    """One or several like operations or calls in a chain of waits, and the rule that ties them to the next link."""

    what: str
    op: str | None
    count: int
    start_ns: int
    end_ns: int
    rule: str
    because: str
    inferred: str | None = None  # if the tie rests on timing and not on a rule of CUDA: the inference, in a sentence
    line: SourceLine | None = None  # of most of its calls; for the host's own work, where most of that was


@dataclass(frozen=True)
class Explanation(Document):
    """Why an operation started when it did. The chain begins with the operation and goes back in time."""

    op: str
    what: str
    issued_ns: int
    start_ns: int
    end_ns: int
    waited_ns: int  # from its call until its start
    unexplained_ns: int  # the part of that wait which no rule accounts for
    nvtx: str | None
    chain: tuple[Link, ...]
    complete: bool  # the chain reaches the start of the window
    line: SourceLine | None = None  # of the operation's call
    full_name: str | None = None  # of a kernel, with its template arguments and parameters
