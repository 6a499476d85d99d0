"""The loop of train_before.py under the PyTorch profiler: python train_profiled.py train.pt.trace.json"""

import sys

import torch
from torch.profiler import ProfilerActivity, _ExperimentalConfig, profile, schedule
from torch.utils.data import DataLoader
from torchvision.models import resnet18
from train_before import BATCH, Images


def step(model, optimizer, images, labels):
    loss = torch.nn.functional.cross_entropy(model(images.to("cuda")), labels.to("cuda"))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def main():
    model = resnet18(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with profile(
        activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA],
        schedule=schedule(wait=5, warmup=2, active=6, repeat=1),
        with_stack=True,
        experimental_config=_ExperimentalConfig(enable_cuda_sync_events=True),
        on_trace_ready=lambda profiler: profiler.export_chrome_trace(sys.argv[1]),
    ) as profiler:
        for images, labels in DataLoader(Images(), batch_size=BATCH, num_workers=8):
            step(model, optimizer, images, labels)
            profiler.step()


if __name__ == "__main__":
    main()
