"""What the lessons share: the sample traces, and their programs without the comments that give the answer away."""

import ast
import difflib

import pandas as pd
from IPython.display import Markdown

import traceoverlap
from traceoverlap import Analysis, samples
from traceoverlap.catalogue import find_workload


def load(name: str) -> Analysis:
    """Analyse a sample, such as ``pageable-faulty``, without its warm-up."""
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


def score(before: Analysis, fix: str, after: Analysis, guess_ms: float | None = None) -> pd.DataFrame:
    """Set the prediction, which knows only the first recording, beside the second recording and the reader's guess."""
    times = {"recorded before": before.wall_ns / 1e6}
    if guess_ms:
        times["your guess"] = guess_ms
    times[f"predicted for {fix}"] = before.whatif(fix).predicted_ns / 1e6
    times["recorded after"] = measured = after.wall_ns / 1e6
    errors = ["" if what.startswith("recorded") else f"{ms / measured - 1:+.1%}" for what, ms in times.items()]
    return pd.DataFrame({"ms": [round(ms, 1) for ms in times.values()], "error": errors}, index=list(times))
