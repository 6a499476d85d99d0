"""PyTorch: inference with a convolutional network, or training a wide perceptron.

Arguments: infer or train, then any of: pinned, sync (blocking copies and a read of each step's result), side (uploads
on a stream of their own).
"""

import sys

import torch
from torch import nn

STEPS = 10


def network(training: bool) -> tuple[nn.Module, tuple[int, ...]]:
    if training:
        hidden = [layer for _ in range(2) for layer in (nn.Linear(2048, 2048), nn.GELU())]
        return nn.Sequential(nn.Linear(4096, 2048), nn.GELU(), *hidden, nn.Linear(2048, 16)), (4096, 4096)
    widths = (3, 32, 64, 128, 256)
    stages = [layer for i in range(4) for layer in (nn.Conv2d(widths[i], widths[i + 1], 3, 2, 1), nn.ReLU())]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(2), nn.Flatten()), (96, 3, 320, 320)


def main(mode: str, *flags: str) -> None:
    training, pinned, sync = mode == "train", "pinned" in flags, "sync" in flags
    model, shape = network(training)
    model.cuda()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
    batches = [torch.full(shape, 0.5, pin_memory=pinned) for _ in range(STEPS)]
    features = torch.zeros((STEPS, shape[0], 1024), pin_memory=pinned)
    side = torch.cuda.Stream() if "side" in flags else None

    def upload(batch: torch.Tensor) -> torch.Tensor:
        if side is None:
            return batch.to("cuda", non_blocking=not sync)
        with torch.cuda.stream(side):
            uploaded = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        uploaded.record_stream(torch.cuda.current_stream())
        return uploaded

    def step(i: int) -> None:
        if training:
            loss = model(upload(batches[i])).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if sync:
                loss.item()
        else:
            with torch.inference_mode():
                features[i].copy_(model(upload(batches[i])), non_blocking=not sync)

    for name in ("warmup", "warmup", "run"):  # twice, so that the caching allocator has grown to its full size
        with torch.cuda.nvtx.range(name):
            for i in range(STEPS):
                with torch.cuda.nvtx.range("step"):
                    step(i)
            torch.cuda.synchronize()


if __name__ == "__main__":
    main(*sys.argv[1:])
