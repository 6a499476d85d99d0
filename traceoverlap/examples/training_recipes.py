"""Recipes for a training step that launches bound. The reports print the marked snippets, and say that they have not
run on a GPU. benchmarks/launch_bound.py would run them."""

import torch


def fused_optimizer(model):
    # snippet: fused-optimizer
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)  # or Adam, or SGD
    # end
    return optimizer  # noqa: RET504


def capture_training(loader, optimizer, forward_backward_update, log):
    # snippet: capture-training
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
        log(loss.clone())  # the next replay overwrites loss
    # end
