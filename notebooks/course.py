"""What the lessons share: the traces, their programs without the comments that give the fault away, and the answers."""

import ast
import difflib
import re
from functools import cache
from numbers import Real
from pathlib import Path
from statistics import median

import pandas as pd
from IPython.display import Markdown, display
from plotly.graph_objects import Figure

import traceoverlap
from traceoverlap import Analysis, samples
from traceoverlap.workloads.catalogue import find_workload

TRACES = Path(__file__).with_name("traces")
ANSWERS = Path(__file__).with_name("answers")
# A step's time by the program's own timer, in three runs without a profiler on the machine that made the recording.
UNPROFILED_MS = {"gpt_bench": (23.55, 24.83, 24.95), "gpt_bench_quiet": (20.96, 21.04, 21.2)}


@cache
def load(name: str) -> Analysis:
    """Analyse a sample, such as ``pageable-faulty``, or a real program, such as ``starved``, without its warm-up."""
    if (real := TRACES / f"{name}.sqlite.xz").exists():
        return traceoverlap.analyze(real, steady=True)
    return traceoverlap.analyze(samples.path(name), nvtx="run")


def suspects(variant: str) -> dict[str, Analysis]:
    """The four programs of lesson 3, by letter. Their names are here, out of the reader's sight."""
    workloads = {"A": "default_stream", "B": "launch_blocking", "C": "sync_in_loop", "D": "alloc_in_loop"}
    return {letter: load(f"{workload}-{variant}") for letter, workload in workloads.items()}


class _AsRecorded(ast.NodeTransformer):
    """Keeps of each ``if`` on a variant's switch, such as `fixed`, only the branch that ran."""

    def __init__(self, switches: dict[str, bool]) -> None:
        self.switches = switches

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(self.switches[node.id]) if node.id in self.switches else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.Not)
        return ast.Constant(not node.operand.value) if negates and isinstance(node.operand, ast.Constant) else node

    def _taken_branch(self, node: ast.If | ast.IfExp) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if not isinstance(node.test, ast.Constant):
            return node
        return node.body if node.test.value else node.orelse

    visit_If = visit_IfExp = _taken_branch


def program(name: str) -> str:
    """The body of a sample's `main` as that variant ran it, under the environment and the sizes that it had."""
    sample = samples.describe(name)
    workload = find_workload(sample.workload)
    module = ast.parse(samples.source(name))
    main = next(node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == "main")
    defaults = zip(main.args.kwonlyargs, main.args.kw_defaults, strict=True)
    values = {argument.arg: ast.literal_eval(default) for argument, default in defaults if default}
    values |= workload.resized(word for word in sample.command if word.partition("=")[0] in workload.sizes)
    values |= workload.variant(sample.variant).settings
    switches = {key: value for key, value in values.items() if isinstance(value, bool)}
    _AsRecorded(switches).visit(main)
    used = {node.id for node in ast.walk(main) if isinstance(node, ast.Name)}
    body = [
        node
        for node in main.body
        if not isinstance(node, ast.Return) and not (isinstance(node, ast.FunctionDef) and node.name not in used)
    ]
    lines = [f"# run with {key}={value}" for key, value in sample.environment.items()]
    lines += [f"{key} = {value:_}" for key, value in values.items() if key in used]
    return "\n".join([*lines, "", ast.unparse(ast.Module(body, []))])


def code(name: str) -> Markdown:
    """Show a sample's program."""
    return Markdown(f"```python\n{program(name)}\n```")


def change(before: str, after: str) -> Markdown:
    """Show how the programs of two samples differ."""
    lines = difflib.unified_diff(program(before).splitlines(), program(after).splitlines(), n=2, lineterm="")
    shown = [" ..." if line.startswith("@@") else line for line in list(lines)[3:]]
    return Markdown("\n".join(["```diff", *shown, "```"]))


def in_ms(frame: pd.DataFrame, origin_ns: int = 0) -> pd.DataFrame:
    """Turn nanoseconds into milliseconds. Instants then count from `origin_ns`, as a timeline's axis does."""
    instants = frame.columns.intersection(["issued_ns", "start_ns", "end_ns"])
    times = [name for name in frame.columns if name.endswith("_ns")]
    scaled = {name: ((frame[name] - origin_ns * (name in instants)) / 1e6).round(3) for name in times}
    return frame.assign(**scaled).rename(columns={name: name.removesuffix("ns") + "ms" for name in times})


def host_ms(run: Analysis) -> pd.Series:
    """The milliseconds that the host spends in each CUDA function: in one step, if the run has steps."""
    calls = run.trace.frame("calls").query("start_ns >= @run.window.start_ns")
    return (calls.end_ns - calls.start_ns).groupby(calls.name.astype(str)).sum().map(run.per_step) / 1e6


def host_split(run: Analysis) -> pd.DataFrame:
    """How the time of a program with one host thread divides between its CUDA calls and the gaps between them."""
    in_calls, whole = host_ms(run).sum(), _ms(run)
    times = pd.Series({"inside CUDA calls": in_calls, "between them": whole - in_calls})
    return pd.DataFrame({"ms": times.round(1), "share": (times / whole).map("{:.0%}".format)})


def two_steps(run: Analysis) -> Figure:
    """Draw two steps' time from two thirds of the way through a run, past the waits with which its timing began."""
    middle = (run.window.start_ns + 2 * run.window.end_ns) // 3
    return run.timeline(labelled=False, start=middle - run.step_ns, end=middle + run.step_ns)


def _ms(run: Analysis, fix: str | None = None) -> float:
    """A step's time, or the whole run's if it has no steps: as recorded, or as predicted with a fix."""
    return run.per_step(run.whatif(fix).predicted_ns if fix else run.wall_ns) / 1e6


def unprofiled_ms(run: Analysis, fix: str) -> float:
    """The time predicted with a fix as a diagnosis gives it: without the profiler, and for one step if it has steps."""
    prediction = run.whatif(fix)
    return run.per_step((prediction.unprofiled or prediction).predicted_ns) / 1e6


def against(before: Analysis, fix: str, after: Analysis) -> dict[str, object]:
    """A table's row that sets a prediction beside the recording of the changed program."""
    predicted, recorded = _ms(before, fix), _ms(after)
    error = f"{predicted / recorded - 1:+z.1%}"
    return {"whatif": fix, "predicted ms": round(predicted, 1), "recorded ms": round(recorded, 1), "error": error}


def score(before: Analysis, fix: str | None, after: Analysis, guess_ms: float | None = None) -> pd.DataFrame:
    """Set the prediction, which knows only the first recording, beside the second recording and the reader's guess."""
    times = {"recorded before": _ms(before)}
    if guess_ms is not None:
        times["your guess"] = guess_ms
    if fix:
        times[f"predicted for {fix}"] = _ms(before, fix)
    times["recorded after"] = measured = _ms(after)
    errors = ["" if what.startswith("recorded") else f"{ms / measured - 1:+z.1%}" for what, ms in times.items()]
    unit = "ms a step" if before.step_count else "ms"
    return pd.DataFrame({unit: [round(ms, 1) for ms in times.values()], "error": errors}, index=list(times))


def timed_ms(name: str) -> float:
    """The time of a step of a real program when nothing records it."""
    return median(UNPROFILED_MS[name])


def score_unprofiled(name: str, guess_ms: float | None = None) -> pd.DataFrame:
    """Set the recorded step, the estimate from it and the reader's guess beside the time without a profiler."""
    run, timed = load(name), timed_ms(name)
    times = {"recorded": _ms(run), "your guess": guess_ms, "estimated from the recording": run.unprofiled.step_ns / 1e6}
    rows = {what: (round(ms, 1), f"{ms / timed - 1:+z.1%}") for what, ms in times.items() if ms is not None}
    rows["timed without a profiler, the median"] = round(timed, 1), ""
    return pd.DataFrame.from_dict(rows, orient="index", columns=["ms a step", "error"])


def gains(fix: str, run: Analysis) -> pd.DataFrame:
    """What a fix is predicted to do for a step under the profiler, and for a step without it."""
    answer = run.whatif(fix)
    rows = {
        what: (run.per_step(one.replay_ns) / 1e6, run.per_step(one.predicted_ns) / 1e6)
        for what, one in {"under the profiler": answer, "without it": answer.unprofiled}.items()
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["ms a step", f"with {fix}"])
    saved = 1 - table[f"with {fix}"] / table["ms a step"]
    return table.round(1).assign(saved=saved.map("{:z.0%}".format))


def _run_as_a_cell(source: str, names: dict[str, object]) -> None:
    """Run some code, and show the value of its last line."""
    *first, last = ast.parse(source).body
    exec(compile(ast.Module(first, []), "<answer>", "exec"), names)
    if (value := eval(ast.unparse(last), names)) is not None:
        display(value)


def answer(name: str, guess_ms: float | None = None, *, show: bool = False) -> None:
    """Show an answer with live pictures, once there is a guess to score or `show` is set.

    An answer is a file of Markdown. Its ``python`` blocks run in turn, with this module's names and the guess, and
    apart from the notebook's variables.
    """
    if guess_ms is None and not show:
        return
    if not isinstance(guess_ms, Real | None):
        raise traceoverlap.TraceOverlapError("A guess is a number of milliseconds, as in guess_ms=12.5.")
    names = {**globals(), "guess_ms": guess_ms}
    text = (ANSWERS / f"{name}.md").read_text(encoding="utf-8")
    for piece in re.split(r"(?ms)^(```python\n.*?^```)$", text):
        if piece.startswith("```python"):
            display(Markdown(re.sub("(?m)^", "> ", piece)))  # quoted, to set it off from its output
            _run_as_a_cell(piece.removeprefix("```python").removesuffix("```"), names)
        elif piece.strip():
            display(Markdown(piece.strip()))
