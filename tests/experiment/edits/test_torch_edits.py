"""The edits for PyTorch. Where PyTorch is installed, each hit also runs before and after."""

import importlib.util

import pytest
from editing import TORCH, edited, edits, program, run

from traceoverlap.experiment.edits import (
    defer_logs,
    fuse_optimizer,
    loader_persistence,
    loader_pinning,
    loader_workers,
    make_on_gpu,
    non_blocking,
    sum_on_gpu,
    upload_once,
)

TRAIN = """
def train(model, where, batches):
    for step, (x, y) in enumerate(batches):
        x, y = x.to(where), y.to(device=where)
        print(x.sum(), y)
options = {"batch_size": 4}
loader = DataLoader(rows, **options)
for epoch in range(2):
    train(None, device, batches=loader)
"""
SUMS = """
total, right = 0.0, 0
for i, (x, y) in enumerate(rows):
    loss = x.mean()
    total += loss.item() * len(x)
    right += (x > 0.5).sum().item()
    if i % 3 == 2:
        print(total / 3)
        total = 0.0
print(total, right)
"""
LOGS = "losses = [1.0]\nfor x, y in rows:\n    losses.append(x.mean().item())\nprint(losses)"
MASK = "for x, y in rows:\n    print(x.to(device) + torch.ones(3, dtype=torch.int32).to(device))"
WEIGHTS = "for x, y in rows:\n    w = torch.tensor([1.0, 2, 3], device=device)\n    print(x.to(device) * w)"
ADAM = "model = torch.nn.Linear(3, 1).to(device)\nadam = torch.optim.Adam(model.parameters(), lr=0.1)\nprint(1)"
WORKERS = TRAIN.replace("**options", "num_workers=2")

HITS = [
    (loader_pinning, TRAIN, ["DataLoader(rows, **options, pin_memory=True)"]),
    (loader_pinning, TRAIN.replace("4}", "4, 'pin_memory': False}"), ["'pin_memory': True}"]),
    (non_blocking, TRAIN, ["x.to(where, non_blocking=True), y.to(device=where, non_blocking=True)"]),
    (sum_on_gpu, SUMS, ["+= loss.detach().double() * len(x)", "print(float(total) / 3)", "\nright = int(right)"]),
    (defer_logs, LOGS, ["losses.extend(value.item() for value in losses_on_gpu)"]),
    (make_on_gpu, MASK, ["torch.ones(3, dtype=torch.int32, device=device))"]),
    (upload_once, WEIGHTS, ["w = None\nfor", "    if w is None:\n        w = torch.tensor("]),
    (fuse_optimizer, ADAM, ["lr=0.1, fused=True)"]),
    (loader_workers, TRAIN, ["**options, num_workers="]),
    (loader_persistence, WORKERS, ["num_workers=2, persistent_workers=True)"]),
]
NEAR_MISSES = [
    (loader_pinning, TRAIN.replace("4}", "4, 'pin_memory': True}")),
    (loader_pinning, TRAIN.replace('{"batch_size": 4}', "read_options()")),
    (loader_pinning, TRAIN.replace("x, y = x.to(where), y.to(device=where)", "pass")),
    (non_blocking, TRAIN.replace("device, batches", "'cpu', batches")),
    (non_blocking, TRAIN.replace("device, batches", "torch.float16, batches")),
    (non_blocking, "for x, y in DataLoader(rows):\n    z = x.to(device)\n    x.zero_()"),
    (non_blocking, "host = torch.zeros(3)\nfor i in range(3):\n    z = host.to(device)"),
    (non_blocking, TRAIN + "side = torch.cuda.Stream()"),
    (sum_on_gpu, "total = 0.0\nfor x, y in rows:\n    total += x.sum().item()\n    print(total)"),
    (sum_on_gpu, "total = 0.0\nfor x, y in rows:\n    total += x.sum().item()\n    print(time.time())"),
    (sum_on_gpu, "total = 0\nfor x, y in rows:\n    total += y.item()"),  # it could be an integer or a float
    (sum_on_gpu, "total = 0.0\nfor x, y in rows:\n    total += round(x.sum().item())"),
    (sum_on_gpu, SUMS + "host = torch.zeros(3).pin_memory()"),
    (defer_logs, LOGS.replace("\nprint", "\n    print")),
    (defer_logs, "losses = []\nlog = {'a': losses}\nfor x, y in rows:\n    losses.append(y.item())\n    print(log)"),
    (make_on_gpu, MASK.replace("dtype=torch.int32", "requires_grad=True")),
    (make_on_gpu, MASK.replace("int32).to(device", "int32).to(device, torch.half")),
    (make_on_gpu, "mask = torch.ones(3).to(device)"),
    (upload_once, WEIGHTS + "\n    w.mul_(2)"),
    (upload_once, WEIGHTS.replace("1.0", "y")),
    (upload_once, WEIGHTS.replace("device=device", "device=device, requires_grad=True")),
    (fuse_optimizer, ADAM.replace("lr=0.1", "foreach=True")),
    (fuse_optimizer, ADAM.replace("Linear(3, 1)", "Embedding(3, 1, sparse=True)")),
    (loader_workers, WORKERS),
    (loader_workers, TRAIN + "class Lines(torch.utils.data.IterableDataset): ..."),
    (loader_persistence, TRAIN),
    (loader_persistence, WORKERS.replace("for epoch in range(2):\n    ", "")),
]


def name_of(value):
    return value.KIND.name if hasattr(value, "KIND") else ""


@pytest.mark.parametrize(("module", "code", "expected"), HITS, ids=name_of)
def test_the_edit_is_made(module, code, expected):
    text = edited(module, program(TORCH, code))
    assert [part for part in expected if part not in text] == []


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
@pytest.mark.parametrize(("module", "code", "expected"), HITS, ids=name_of)
def test_the_output_stays(module, code, expected):
    text = program(TORCH, code)
    assert run(edited(module, text)).printed == run(text).printed != ""


@pytest.mark.parametrize(("module", "code"), NEAR_MISSES, ids=name_of)
def test_a_near_miss_gets_no_edit(module, code):
    assert [edit.summary for edit in edits(module, program(TORCH, code))] == []


def test_edits_that_change_random_numbers_or_rounding_say_so():
    def apart(module, code):
        return edits(module, program(TORCH, code))[0].apart

    assert "random" in apart(loader_workers, TRAIN)
    assert "random" in apart(loader_persistence, WORKERS)
    assert "random" in apart(make_on_gpu, MASK.replace("ones(3, dtype=torch.int32)", "randn(3)"))
    assert "round" in apart(fuse_optimizer, ADAM)
    assert apart(make_on_gpu, MASK) is None


def test_an_option_of_argparse_decides_whether_workers_persist():
    code = WORKERS.replace("num_workers=2", "num_workers=args.workers")
    assert "persistent_workers=args.workers > 0)" in edited(loader_persistence, program(TORCH, code))


def test_a_call_with_a_line_for_each_argument_gets_another_line():
    code = TRAIN.replace("(rows, **options)", "(\n    rows,  # all\n    batch_size=4,\n)")
    assert "(\n    rows,  # all\n    batch_size=4,\n    pin_memory=True,\n)" in edited(
        loader_pinning, program(TORCH, code)
    )
