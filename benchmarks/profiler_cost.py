"""What the PyTorch profiler adds to a step that launches bound. Needs a GPU, PyTorch, timm and transformers.

python benchmarks/profiler_cost.py
"""

import statistics
import time

import timm
import torch
from torch.profiler import ProfilerActivity, profile
from transformers import GPT2Config, GPT2LMHeadModel

WAYS = {"CUDA only": {"activities": [ProfilerActivity.CUDA]}, "Default": {}, "with_stack": {"with_stack": True}}


def small_gpt():
    model = GPT2LMHeadModel(GPT2Config(n_layer=8, n_embd=96, vocab_size=512)).cuda()
    tokens, optimizer = torch.randint(500, (2, 32)).cuda(), torch.optim.AdamW(model.parameters(), 1e-5)

    def step():
        loss = model(tokens, labels=tokens).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def mobilenet():
    model = timm.create_model("mobilenetv3_large_100").half().eval().cuda()
    images = torch.rand(2, 3, 224, 224).half().cuda()
    return torch.inference_mode()(lambda: model(images))


def median_ms(step):
    times = []
    for _ in range(12):
        began = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def profiled_ms(step, options):
    with profile(**options):
        return median_ms(step)


def main():
    steps = {make.__name__: make() for make in (small_gpt, mobilenet)}
    # These come first, since CUPTI stays loaded after a profile. The first round warms up.
    plain = {name: statistics.median([median_ms(step) for _ in range(5)][1:]) for name, step in steps.items()}
    print(f"| A step, ms | No profiler | {' | '.join(WAYS)} |\n|---|--:|--:|--:|--:|")
    for name, step in steps.items():
        times = [statistics.median(profiled_ms(step, options) for _ in range(3)) for options in WAYS.values()]
        print(f"| {name} | {' | '.join(f'{ms:.1f}' for ms in (plain[name], *times))} |")


if __name__ == "__main__":
    main()
