"""All of numba's edits together, on random loops full of aliases, swaps, branches and jumps. The output must stay."""

import os
import random

from editing import NUMBA, run

from traceoverlap.experiment.edits import KINDS
from traceoverlap.experiment.edits.syntax.script import Script

PROGRAMS = int(os.environ.get("TRACEOVERLAP_MUTATIONS", "8"))
HELPERS = """\
c, kept, g = np.zeros(2), [], cuda.to_device(np.ones(2))
def step(x, y):
    add[1, 2](x, y)
def show(x):
    print(x.sum())
def poke():
    c[1] += 1
"""
BEFORE = ["pass"] * 6 + ["{x} = {y}", "{x} = {y}[:]", "kept.append({x})"]
LINES = [
    *["add[1, 2]({x}, {y})"] * 6,
    *["print({x})", "show({x})", "step({x}, {y})", "{x}, {y} = {y}, {x}", "{x}[0] = i", "{x}[:] = {y} % 7"] * 2,
    *["poke()", "{x} *= 2", "{x} = {y}.copy()", "kept.append({x})", "print(kept)", "cuda.synchronize()"],
    *["d = cuda.to_device({x})\nadd[1, 2](d, g)", "e = cuda.to_device({x})\nadd[1, 2](g, e)\ne.copy_to_host({y})"],
    *["h = g.copy_to_host()\nprint(h + {x})", "{x} = g.copy_to_host()", "g.copy_to_host({x})"],
]
HEADS = ["if i % 2:", "if {x}[0] % 3 < 1:", "for j in range(i):", "for j in range(2):"]


def block(chance, depth):
    lines = []
    for _ in range(chance.randint(1, 4 - depth)):
        x, y = chance.sample("abc", 2)
        if depth < 2 and chance.random() < 0.3:
            lines += [chance.choice(HEADS).format(x=x), *block(chance, depth + 1)]
        else:
            lines += chance.choice(LINES).format(x=x, y=y).splitlines()
    if depth and chance.random() < 0.2:
        lines.append(chance.choice(["break", "continue"]))
    return [f"    {line}" for line in lines]


def random_program(seed):
    chance = random.Random(seed)
    x, y = chance.sample("abc", 2)
    head = chance.choice(["for i in range(4):"] * 3 + ["for i in range(len(a) * 2):", "for i in range(len([])):"])
    loop = [head, *block(chance, 0), *block(chance, 0)]
    lines = [chance.choice(BEFORE).format(x=x, y=y), *loop, "print(a, b, c, kept, g.copy_to_host())"]
    return NUMBA + HELPERS + "\n".join(lines) + "\n"


def with_all_edits(text):
    script = Script(text.encode())
    for kind in KINDS:
        while edit := next(kind.find(script), None):
            script = Script(edit.change.content())
    return script.module.code


def test_no_edit_changes_the_output():
    changed = 0
    for seed in range(PROGRAMS):
        before = random_program(seed)
        after = with_all_edits(before)
        changed += after != before
        assert run(after).printed == run(before).printed, f"seed {seed}:\n{before}\n{after}"
    assert changed > PROGRAMS / 2
