"""Recipes: snippets that have not been run on a GPU, and say so.

`benchmarks/recipes.py` and `benchmarks/launch_bound.py` check those in Python.
"""

_NOT_RUN = "This recipe has not been run on a GPU. Check your change with 'traceoverlap try'."

_BACKGROUND = """\
from concurrent.futures import ThreadPoolExecutor
writer, writing = ThreadPoolExecutor(1), None
for i in range(steps):
    out = step(i)
    if writing:
        writing.result()  # raises what the last write raised, and keeps copies from piling up
    writing = writer.submit(write, i, out.copy())  # out is a NumPy array, which may now change
if writing:
    writing.result()"""

RECIPES = {
    "background": {
        **dict.fromkeys(("numba", "cupy", "pytorch", "jax"), _BACKGROUND),
        "cuda": """\
std::future<void> writing;
for (int i = 0; i < steps; i++) {
  step_and_download(out, i);           // as before, with its wait
  if (writing.valid()) writing.get();  // keeps copies from piling up
  writing = std::async(std::launch::async, write_file, i, std::vector(out, out + n));
}
if (writing.valid()) writing.get();""",
    },
    "checkpoint": {
        "pytorch": """\
from concurrent.futures import ThreadPoolExecutor
from torch.utils._pytree import tree_map_only
writer, writing = ThreadPoolExecutor(1), None
for epoch in range(epochs):
    state = train(epoch)  # what you save, such as model.state_dict()
    if writing:
        writing.result()  # raises what the last write raised, and keeps copies from piling up
    state = tree_map_only(torch.Tensor, lambda t: t.detach().to("cpu", copy=True), state)
    writing = writer.submit(torch.save, state, path)
if writing:
    writing.result()""",
    },
    "reduce": {
        "numba": """\
@cuda.jit
def largest_change(new, old, out):
    most = 0.0
    for i in range(cuda.grid(1), new.size, cuda.gridsize(1)):
        step = abs(new[i] - old[i])
        most = max(most, step if step == step else np.inf)  # a NaN must not pass the test
    cuda.atomic.max(out, 0, most)
out = cuda.to_device(np.zeros(1))
largest_change[blocks, threads](new.ravel(), old.ravel(), out)  # both are device arrays
change = out.copy_to_host()[0]""",
        "cupy": "change = float(cupy.abs(new - old).max())  # instead of downloading both arrays",
        "pytorch": "change = (new - old).abs().max().item()  # instead of downloading both tensors",
        "jax": "change = float(jax.numpy.abs(new - old).max())  # instead of downloading both arrays",
        "cuda": """\
// error points to n floats on the GPU; the call waits, and returns one number
float largest = thrust::reduce(thrust::cuda::par.on(stream), error, error + n, 0.0f,
                               thrust::maximum<float>());""",
    },
    "stream-per-thread": {
        "cuda": """\
cudaStream_t stream;  // in each thread, once, with buffers of its own
cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
while (next_request(in)) {  // in and out are pinned
  cudaMemcpyAsync(x, in, bytes, cudaMemcpyHostToDevice, stream);
  launch(x, y, stream);
  cudaMemcpyAsync(out, y, bytes, cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);  // not cudaDeviceSynchronize, which waits for every thread
  use(out);
}""",
        "numba": """\
stream = cuda.stream()  # in each thread, once, with buffers of its own
for host in requests:  # host and out are pinned
    x.copy_to_device(host, stream=stream)
    launch(x, y, stream)
    y.copy_to_host(out, stream=stream)
    stream.synchronize()  # not cuda.synchronize(), which waits for every thread
    use(out)""",
        "cupy": """\
cupy.cuda.Device().synchronize()  # what the threads share is ready
with cupy.cuda.Stream(non_blocking=True):  # in each thread, once
    for host in requests:
        use(compute(cupy.asarray(host)).get())  # waits for this stream alone""",
        "pytorch": """\
torch.cuda.synchronize()  # what the threads share, such as the weights, is ready
with torch.cuda.stream(torch.cuda.Stream()):  # in each thread, once
    for host in requests:
        use(compute(host.to("cuda")).cpu())  # waits for this stream alone""",
    },
    "fused-optimizer": {
        "pytorch": "optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)  # or Adam, or SGD",
    },
    "capture-training": {
        "pytorch": """\
# Adam needs capturable=True, and a learning rate that changes must be a tensor on the GPU.
graph, side, main = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.current_stream()
for i, (x, y) in enumerate(loader):  # all of one shape, so drop_last=True
    if i == 0:
        static_x, static_y = (torch.empty_like(one, device="cuda") for one in (x, y))
    static_x.copy_(x), static_y.copy_(y)
    if i <= 3:
        optimizer.zero_grad(set_to_none=True)  # after the capture, replays refill them
        side.wait_stream(main)
        capture = torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local")
        with torch.cuda.stream(side) if i < 3 else capture:  # three real steps warm up
            loss = forward_backward_update(static_x, static_y).detach()
        main.wait_stream(side)
    if i >= 3:
        graph.replay()
    log(loss.clone())  # the next replay overwrites loss""",
    },
}


def recipe(name: str, framework: str) -> str:
    """Empty if the framework has none."""
    code = RECIPES[name].get(framework)
    return f"{'//' if framework == 'cuda' else '#'} {_NOT_RUN}\n{code}" if code else ""
