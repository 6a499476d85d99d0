"""Train a ResNet-18 on made-up images, the way a first draft does it."""

import time

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.models import resnet18

STEPS, BATCH = 30, 256


class Images(Dataset):
    def __init__(self):
        self.images = torch.randn(512, 3, 224, 224)

    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        index %= len(self.images)
        return self.images[index], index % 10


def main():
    torch.manual_seed(0)
    loader = DataLoader(Images(), batch_size=BATCH, num_workers=8)
    model = resnet18(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    began = time.perf_counter()
    total = 0.0
    for images, labels in loader:
        images = images.to("cuda")
        labels = labels.to("cuda")
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    print(f"mean loss {total / STEPS:.3f} in {time.perf_counter() - began:.3f} s")


if __name__ == "__main__":
    main()
