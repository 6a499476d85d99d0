"""Made-up training runs whose steps hold layers, for setting two runs beside each other."""

from loops import BATCH, Program
from made_up import DOWN, PAGEABLE, US


def network(
    path,
    *,
    steps=12,
    layers=4,
    kernel_us=100,
    marked=False,
    copies=True,
    pause_us=0,
    in_each_layer=None,
    batch=1,
    set_up_us=100_000,
    between=lambda program, step: None,
    ends_with_a_download=False,
):
    """By default a step takes a little over 2 ms. A step of `batch` times the data has grids that much larger."""
    program, size = Program(path.parent), round(80 * batch)
    program.send(20_000_000), program.sync(), program.work(set_up_us)
    for step in range(steps):
        began = program.host
        program.work(pause_us)
        if copies:
            program.send(round(BATCH * batch))
        program.launch("embed", round(kernel_us * batch), gridX=size)
        for _ in range(layers(step) if callable(layers) else layers):
            if in_each_layer:
                in_each_layer(program)
            for name in ("norm", "gemm", "gelu"):
                program.launch(name, round(kernel_us * batch), gridX=size)
        for name in ("head", "loss", "update"):
            program.launch(name, round(kernel_us * batch), gridX=size)
        program.read_back()
        if marked:
            program.export.range("step", began * US, program.host * US)
        between(program, step)
    if ends_with_a_download:
        program.read_back()
    return program.export.write(path)


def graphed(path, *, launches, steps_in_each=1, copies=True, marked=False):
    """The same network's kernels as graphs, each traced as a whole."""
    program = Program(path.parent)
    program.send(20_000_000), program.sync(), program.work(100_000)
    for _ in range(launches):
        began = program.host
        if copies:
            program.send(BATCH * steps_in_each)
        program.graph(1_500 * steps_in_each)
        program.read_back()
        if marked:
            program.export.range("step", began * US, program.host * US)
    return program.export.write(path)


def checkpoints(every, pause_us=10_000):
    def between(program, step):
        if step % every == every - 1:
            program.send(8_000_000, DOWN, PAGEABLE, rate=4_000), program.work(pause_us)

    return between
