"""PyTorch loops before and after each fix. The reports print the marked snippets. See harness.py for how to run it."""

import time

import torch
from harness import (
    fill,
    host_work,
    improves,
    main,
    numbered,
    refilled,
    shape,
    small_pieces,
    start_clock,
    state,
    steps,
    use,
)
from torch.utils.data import DataLoader

identity = torch.eye(shape[1], device="cuda")
total, reused = torch.zeros(shape, device="cuda"), torch.zeros(shape, device="cuda")
pinned = torch.zeros(shape, pin_memory=True)
inputs = numbered(torch.empty(steps, *shape, pin_memory=True))
outputs = torch.zeros(steps, *shape, pin_memory=True)
pageable, on_gpu = list(inputs.clone()), list(inputs.cuda())
small_inputs = [torch.full((256,), i, device="cuda", dtype=torch.float32) for i in range(100)]
host_pieces = [torch.from_numpy(piece) for piece in small_pieces()]
gpu_pieces = [piece.cuda() for piece in host_pieces]


def compute(x):
    host_work(x.numel())
    for _ in range(state.effort):
        x @ identity
    return x + 1


def compute_in_place(x):
    return reused.copy_(compute(x))


def step(x):
    total.add_(compute(x))


def many_small_kernels(x):
    for _ in range(30):
        x = x + 1
    return x


def pageable_upload(tensors=pageable):
    for tensor in tensors:
        step(tensor.cuda())


@improves(pageable_upload)
def pin_upload(tensors=pageable):
    # snippet: pin-upload
    tensors = [t.pin_memory() for t in tensors]  # or once, for tensors that go up again and again
    # end
    start_clock()
    pageable_upload(tensors)


def train_on(loader):
    for i, batch in enumerate(loader):
        if i == steps // 2:
            start_clock()
        x = batch.cuda()[0]
        step(x)
        for _ in range(40 * min(state.effort, 1)):
            x @ identity
        use(total[-1, -1].item())


def pageable_loader():
    train_on(DataLoader(pageable * 2, num_workers=4))


@improves(pageable_loader)
def pin_loader():
    dataset, options = pageable * 2, {"num_workers": 4}
    # snippet: pin-loader
    loader = DataLoader(dataset, pin_memory=True, **options)  # for batches from a DataLoader
    # end
    train_on(loader)


def pageable_download():
    for x in on_gpu:
        use(compute(x).cpu())


@improves(pageable_download)
def pin_download():
    for x in on_gpu:
        y = compute(x)
        # snippet: pin-download
        out = torch.empty_like(y, device="cpu", pin_memory=True).copy_(y)  # instead of y.cpu()
        # end
        use(out)


def blocking_upload():
    for batch in refilled(pinned):
        step(batch.cuda())


@improves(blocking_upload)
def async_upload():
    batches = refilled(pinned)
    # snippet: async-upload
    for batch in batches:  # pinned
        x = batch.to("cuda", non_blocking=True)
        sent = torch.cuda.current_stream().record_event()
        step(x)
        sent.synchronize()  # needed only if you refill `batch`; a DataLoader does not
    # end


def blocking_download():
    for x in on_gpu:
        use(pinned.copy_(compute(x)))


@improves(blocking_download)
def async_download(inputs=on_gpu, compute=compute_in_place):
    # snippet: async-download
    last, arrived = None, torch.cuda.Event()
    for x in inputs:
        out = compute(x).to("cpu", non_blocking=True)  # into pinned memory
        arrived.synchronize()  # the step before this one
        if last is not None:
            use(last)
        last = out
        arrived.record()
    arrived.synchronize()
    use(last)
    # end


def blocking_both():
    for batch in refilled(pinned):
        use(outputs[0].copy_(compute(batch.cuda())))


@improves(blocking_both)
def async_both():
    batches = refilled(pinned)
    # snippet: async-both
    last = None
    for batch in batches:  # pinned
        x = batch.to("cuda", non_blocking=True)
        sent = torch.cuda.current_stream().record_event()
        out = compute(x).to("cpu", non_blocking=True)
        sent.synchronize()  # `batch` may be refilled, and `last` has arrived
        if last is not None:
            use(last)
        last = out
    torch.cuda.synchronize()
    use(last)
    # end


def loss_of(x):
    return compute(x)[-1, -1]


def item_in_loop():
    for x in on_gpu:
        use(loss_of(x).item())


@improves(item_in_loop)
def read_later(inputs=on_gpu):
    # snippet: read-later
    losses = []
    for x in inputs:
        loss = loss_of(x)
        losses.append(loss.detach().clone())  # instead of loss.item()
    losses = torch.stack(losses).tolist()  # after the loop, or every hundred steps
    # end
    for loss in losses:
        use(loss)


def wait_in_loop():
    for x in on_gpu:
        step(x)
        torch.cuda.synchronize()


def empty_cache_in_loop():
    for x in on_gpu:
        step(x)
        torch.cuda.empty_cache()


@improves(wait_in_loop, empty_cache_in_loop)
def wait_once(inputs=on_gpu):
    # snippet: wait-once
    for x in inputs:
        step(x)
    torch.cuda.synchronize()  # once, before the host reads a result or the clock
    # end


@improves(async_upload)
def side_upload():
    batches = refilled(pinned)
    # snippet: side-upload
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    for batch in batches:  # pinned
        with torch.cuda.stream(side):
            x = batch.to("cuda", non_blocking=True)
        main.wait_stream(side)
        x.record_stream(main)  # or the next upload could overwrite it
        step(x)
        side.synchronize()  # needed only if you refill `batch`; a DataLoader does not
    # end


@improves(async_download)
def side_download(inputs=on_gpu, compute=compute_in_place):
    # snippet: side-download
    side, main, last = torch.cuda.Stream(), torch.cuda.current_stream(), None
    for x in inputs:
        y = compute(x).clone()  # a copy that the next step cannot overwrite
        side.synchronize()  # the step before this one
        if last is not None:
            use(last)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            last = y.to("cpu", non_blocking=True)
        y.record_stream(side)
    side.synchronize()
    use(last)
    # end


def one_stream():
    for i in range(steps):
        outputs[i].copy_(compute(inputs[i].to("cuda", non_blocking=True)), non_blocking=True)
    torch.cuda.synchronize()
    use(outputs)


def stage_by_stage():
    xs = [chunk.to("cuda", non_blocking=True) for chunk in inputs]
    for out, y in zip(outputs, [compute(x) for x in xs], strict=True):
        out.copy_(y, non_blocking=True)
    torch.cuda.synchronize()
    use(outputs)


@improves(one_stream, stage_by_stage)
def over_streams():
    # snippet: over-streams
    streams = [torch.cuda.Stream() for _ in range(4)]
    torch.cuda.synchronize()  # what the chunks share is ready
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        with torch.cuda.stream(streams[i % 4]):
            x = inputs[i].to("cuda", non_blocking=True)
            outputs[i].copy_(compute(x), non_blocking=True)
    torch.cuda.synchronize()  # before the host touches either
    # end
    use(outputs)


def ring_of(depth):
    # snippet: ring
    up, down, main = torch.cuda.Stream(), torch.cuda.Stream(), torch.cuda.current_stream()
    ring = [(inputs[0].cuda(), outputs[0].cuda(), main.record_event()) for _ in range(depth)]
    start_clock()
    for i in range(len(inputs)):  # inputs[i] and outputs[i] are pinned, and chunk i's alone
        x, y, freed = ring[i % depth]
        up.wait_event(freed)
        with torch.cuda.stream(up):
            x.copy_(inputs[i], non_blocking=True)
        main.wait_stream(up)
        y.copy_(compute(x))
        down.wait_stream(main)
        with torch.cuda.stream(down):
            outputs[i].copy_(y, non_blocking=True)
        freed.record(down)
    down.synchronize()  # before the host touches either
    # end
    use(outputs)


def one_buffer():
    ring_of(1)


@improves(one_stream, one_buffer)
def ring():
    ring_of(3)


def in_chunks(chunks):
    data, result = inputs.view(-1, shape[1])[3:], outputs.view(-1, shape[1])[3:]  # the chunks are uneven
    # snippet: chunks
    streams = [torch.cuda.Stream() for _ in range(4)]
    torch.cuda.synchronize()  # what the chunks share is ready
    parts, outs = data.tensor_split(chunks), result.tensor_split(chunks)  # both pinned
    for i in range(chunks):
        with torch.cuda.stream(streams[i % 4]):
            x = parts[i].to("cuda", non_blocking=True)
            outs[i].copy_(compute(x), non_blocking=True)
    torch.cuda.synchronize()  # before the host touches either
    # end
    use(result)


def one_chunk():
    in_chunks(1)


def tiny_chunks():
    in_chunks(2048)


@improves(one_chunk, tiny_chunks)
def chunks():
    in_chunks(16)


def small_uploads():
    use(torch.stack([piece.cuda() for piece in host_pieces]).cpu())


@improves(small_uploads)
def batch_upload(pieces=host_pieces):
    # snippet: batch-upload
    x = torch.stack(pieces).to("cuda")  # x[i] is piece i; torch.cat takes uneven pieces
    # end
    use(x.cpu())


def small_downloads():
    use(torch.stack([piece.cpu() for piece in gpu_pieces]))


@improves(small_downloads)
def batch_download(pieces=gpu_pieces):
    # snippet: batch-download
    out = torch.stack(pieces).cpu()  # out[i] is piece i; torch.cat takes uneven pieces
    # end
    use(out)


def long_step(x):
    for _ in range(12):
        step(x)


def bulk_first():
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    with torch.cuda.stream(side):
        later = inputs.to("cuda", non_blocking=True)
    long_step(inputs[1].to("cuda", non_blocking=True))
    main.wait_stream(side)
    later.record_stream(main)
    step(later[-1])


@improves(bulk_first)
def urgent_first(urgent=inputs[1], bulk=inputs, step=long_step):
    # snippet: urgent-first
    # urgent and bulk are pinned, and stay untouched until the host next waits
    side, main = torch.cuda.Stream(), torch.cuda.current_stream()
    x = urgent.to("cuda", non_blocking=True)  # first
    side.wait_stream(main)
    with torch.cuda.stream(side):
        later = bulk.to("cuda", non_blocking=True)
    step(x)
    main.wait_stream(side)  # before any kernel reads `later`
    later.record_stream(main)
    # end
    total.add_(compute(later[-1]))


def eager():
    use(torch.stack([many_small_kernels(x) for x in small_inputs]).sum(1).cpu())


@improves(eager)
def graph(inputs=small_inputs, model=many_small_kernels):
    results = []
    # snippet: graph
    graph, static_x = torch.cuda.CUDAGraph(), inputs[0].clone()
    with torch.no_grad():
        model(static_x)  # warms up; the model must change nothing but its result
        with torch.cuda.graph(graph):
            static_y = model(static_x)
    start_clock()
    for x in inputs:  # all of one shape
        static_x.copy_(x)
        graph.replay()
        results.append(static_y.clone())  # the next replay overwrites static_y
    # end
    use(torch.stack(results).sum(1).cpu())


def new_model():
    torch.manual_seed(0)
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(256, 256), torch.nn.Tanh())]
    return torch.nn.Sequential(*layers).cuda()


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for i, x in enumerate(small_inputs):
        if i == 5:
            start_clock()
        optimizer.zero_grad()
        loss = model(x[None] / 100).square().sum()
        loss.backward()
        optimizer.step()
    use(loss.item())


def eager_training():
    train(new_model())


@improves(eager_training, tolerance=1e-3)
def graph_training():
    model = new_model()
    # snippet: graph-training
    model = torch.compile(model, mode="reduce-overhead")  # clone any output that outlives its step
    # end
    train(model)


def reset():
    total.zero_()
    fill(outputs, 0)
    torch.cuda.synchronize()


def finish():
    torch.cuda.synchronize()
    ended = time.perf_counter()
    use(total.cpu())
    return ended


if __name__ == "__main__":
    main(reset, finish)
