"""Train a ResNet-18 on made-up images, with the printed advice pasted in."""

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
    loader = DataLoader(Images(), pin_memory=True, batch_size=BATCH, num_workers=8)
    model = resnet18(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    began = time.perf_counter()
    losses = []
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    for images, labels in loader:
        with torch.cuda.stream(side):
            images = images.to("cuda", non_blocking=True)
            labels = labels.to("cuda", non_blocking=True)
        main.wait_stream(side)
        images.record_stream(main)
        labels.record_stream(main)
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach().clone())
    total = sum(torch.stack(losses).tolist())
    print(f"mean loss {total / STEPS:.3f} in {time.perf_counter() - began:.3f} s")


if __name__ == "__main__":
    main()
