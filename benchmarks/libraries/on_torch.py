"""Training and inference with timm and transformers, on random weights and data."""

import numpy as np
import torch
from programs import STEPS, take_the_gpu
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    """`passes` of smoothing stand for decoding and augmenting."""

    def __init__(self, count, side, passes=0):
        self.count, self.passes, self.image = count, passes, np.random.rand(3, side, side).astype(np.float32)

    def __len__(self):
        return self.count

    def __getitem__(self, number):
        image = self.image
        for _ in range(self.passes):
            image = np.sqrt((image + np.roll(image, 1, axis=2)) / 2)
        return torch.from_numpy(image), number % 100


def on_the_gpu(batches, fixes):
    if "copy-stream" not in fixes:
        for batch in batches:
            yield [part.to("cuda", non_blocking="no-sync" in fixes) for part in batch]
        return
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    for batch in batches:
        with torch.cuda.stream(side):
            parts = [part.to("cuda", non_blocking=True) for part in batch]
        main.wait_stream(side)
        for part in parts:
            part.record_stream(main)
        yield parts


def train(model, batches, fixes):
    take_the_gpu()
    model = model.cuda()
    optimizer, losses = torch.optim.SGD(model.parameters(), 0.001, 0.9), []
    for images, labels in on_the_gpu(batches, fixes):
        with torch.autocast("cuda", torch.bfloat16):
            loss = torch.nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach() if "no-sync" in fixes else loss.item())
    print(float(losses[-1]))


def convnext(fixes):
    import timm

    batches = DataLoader(Images(96 * STEPS, 256), 96, num_workers=8, pin_memory="pin" in fixes)
    train(timm.create_model("convnext_small", num_classes=100), batches, fixes)


def hungry(fixes):
    """The main process prepares each batch itself, or twelve workers do."""
    import timm

    batches = DataLoader(Images(64 * 2 * STEPS, 224, 6), 64, num_workers=12 * ("input" in fixes), pin_memory=True)
    train(timm.create_model("vit_base_patch16_224", num_classes=100), batches, fixes)


@torch.inference_mode()
def features(fixes):
    """A vision transformer turns batches in memory into patch features on the host."""
    import timm

    model, inputs = timm.create_model("vit_base_patch16_224").half().eval(), torch.rand(4, 192, 3, 224, 224).half()
    outputs = torch.zeros(4, 192, 197, 768).half()
    take_the_gpu()
    model = model.cuda()
    if "pin" in fixes:
        inputs, outputs = inputs.pin_memory(), outputs.pin_memory()
    for step in range(STEPS):
        images = inputs[step % 4].to("cuda", non_blocking="no-sync" in fixes)
        outputs[step % 4].copy_(model.forward_features(images), non_blocking="no-sync" in fixes)
    torch.cuda.synchronize()


def gpt(fixes):
    """Fine-tuning that logs the loss and the size of every weight matrix in each step."""
    from transformers import GPT2Config, GPT2LMHeadModel

    model, tokens = GPT2LMHeadModel(GPT2Config(n_layer=8)), torch.randint(50_000, (STEPS, 16, 512))
    take_the_gpu()
    model, tokens = model.cuda(), tokens.cuda()
    optimizer, log = torch.optim.AdamW(model.parameters(), 1e-5), []
    for batch in tokens:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch, labels=batch).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        values = (weight.detach().abs().max() for weight in model.parameters())
        log.append([value if "no-sync" in fixes else value.item() for value in values])
    print(float(log[-1][-1]))


@torch.inference_mode()
def mobile(fixes):
    """A small network answers one request at a time."""
    import timm

    model, request = timm.create_model("mobilenetv3_large_100").half().eval(), torch.rand(2, 3, 224, 224).half()
    take_the_gpu()
    model, request, images = model.cuda(), request.pin_memory(), request.cuda()
    answer = model(images).argmax()
    if "graph" in fixes:
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            answer = model(images).argmax()
    for _ in range(3 * STEPS):
        images.copy_(request, non_blocking=True)
        if "graph" in fixes:
            graph.replay()
        else:
            answer = model(images).argmax()
        answer.item()
