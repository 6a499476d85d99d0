"""Made-up runs of a Python loop under the sampler. Each call is made at a known line."""

import json
import random
from bisect import bisect_right

from exports import PID, Export, global_id

US = 1_000
SCRIPT = "/home/SECRET/job/train.py"
TORCH = "/home/SECRET/venv/lib/python3.12/site-packages/torch"
IN_A_MODULE = (f"{TORCH}/nn/modules/conv.py", 548, "_conv_forward")
IN_BACKWARD = (f"{TORCH}/autograd/graph.py", 869, "_engine_run_backward")
DOMAINS = {1: "Python Periodic Sampling", 2: "Python Backtrace on CUDA"}


def mark(export, time_ns, stack, *, tid=1, domain=1):
    """`stack` has a file, a line and a function for each frame, innermost first."""

    def string(text):
        return export.string(text.replace("<", "&lt;").replace(">", "&gt;"))

    row = {"end": None, "globalTid": global_id(PID, tid), "domainId": domain, "textId": None}
    if not any(one.get("text") == DOMAINS[domain] for one in export.tables["NVTX_EVENTS"][:2]):
        export.tables["NVTX_EVENTS"].insert(0, {"start": 0, "eventType": 75, "text": DOMAINS[domain], **row})
    frames = [{"Function": string(name), "File": string(file), "Line": line} for file, line, name in stack]
    payload = json.dumps({DOMAINS[domain]: {"Thread state": "Running", "Frames": frames}})
    export.row("NVTX_EVENTS", start=time_ns, eventType=34, text=None, jsonText=payload, **row)


class Script:
    """One stream. Times are given in microseconds, and the host's vary by a tenth."""

    def __init__(self, file=SCRIPT):
        self.export, self.file, self.random = Export(), file, random.Random(1)
        self.export.tables["ANALYSIS_DETAILS"] = [{"duration": 10**11}]
        self.now = self.gpu_free = 1_000 * US
        self.moves = [(0, [])]  # when the main thread's stack changed, and to what
        self.truth = {}  # by a call's start, its line

    def at(self, line, *inner):
        self.line = line
        self.moves.append((self.now, [*inner, (self.file, line, "train"), (self.file, 90, "<module>")]))
        return self.work(5)

    def work(self, us):
        self.now += round(us * US * self.random.uniform(0.9, 1.1))
        return self

    def _call(self, name, until, tid=1):
        self.truth[self.now] = self.line
        start, self.now = self.now, until
        return self.export.call(name, start, until, tid=tid)

    def _on_gpu(self, us):
        start = max(self.now + 5 * US, self.gpu_free)
        self.gpu_free = start + us * US
        return start, self.gpu_free

    def launch(self, name, us=10, tid=1):
        span = self._on_gpu(us)
        self.export.kernel(*span, self._call("cudaLaunchKernel", self.now + 5 * US, tid), name=name)
        return self.work(10)

    def upload(self, us, *, pinned=False):
        start, end = self._on_gpu(us)
        call = self._call("cudaMemcpyAsync", self.now + 5 * US if pinned else end)
        self.export.copy(start, end, call, host=int(pinned), bytes=us * (50_000 if pinned else 5_000))
        return self.work(5)

    def sync(self):
        self.truth[self.now] = self.line
        start, self.now = self.now, max(self.now, self.gpu_free) + 3 * US
        self.export.sync("cudaStreamSynchronize", start, self.now, stream=13)
        return self.work(5)

    def stack_at(self, time_ns):
        return self.moves[bisect_right(self.moves, time_ns, key=lambda move: move[0]) - 1][1]

    def sampled(self):
        """As under nsys, each stack is read a little after its time was taken."""
        for time_ns in range(0, self.now, 1_037 * US):
            mark(self.export, time_ns, self.stack_at(time_ns + self.random.randint(5 * US, 12 * US)))
        return self.export

    def with_backtraces(self):
        for time_ns in self.truth:
            if IN_BACKWARD not in self.stack_at(time_ns):  # the autograd thread has no Python stack
                mark(self.export, time_ns, self.stack_at(time_ns), domain=2)
        return self.export


def training(steps=20, file=SCRIPT):
    """Pageable uploads of 6 and 2 ms at lines 3 and 4, forward at 5, backward on a thread of its own at 6, a wait at
    7, and 20 ms of logging at 8."""
    script = Script(file)
    for _ in range(steps):
        script.at(3).upload(6_000).at(4).upload(2_000).at(5, IN_A_MODULE)
        for layer in range(10):
            script.launch(f"elementwise_kernel_{layer}", 300).work(100)
        script.at(6, IN_BACKWARD).work(100)
        for layer in range(20):
            script.launch(f"backward_{layer}", 300, tid=2).work(100)
        script.at(7).sync().at(8).work(20_000).at(9).launch("update").work(50)
    return script


SOURCE = """\
def train(loader):
    for x, y in loader:
        x = x.to("cuda")
        y = y.to("cuda")
        loss = model(x, y)
        loss.backward()
        torch.cuda.synchronize()
        log(step)
        optimizer.step()
"""
