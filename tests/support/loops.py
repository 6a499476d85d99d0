"""Made-up programs that start cold and loop, with one stream and a host that waits only when told to."""

from made_up import DOWN, PINNED, UP, US, Run

BATCH = 4_000_000  # bytes, which take 400 us


class Program(Run):
    """Keeps the host's and the GPU's clock, in microseconds."""

    def __init__(self, tmp_path):
        super().__init__(tmp_path)
        self.host = self.gpu = 1_000

    def _place(self, took):
        at, start = self.host, max(self.host + 7, self.gpu + 1)
        self.host, self.gpu = at + 6, start + took
        return at, start, self.gpu

    def launch(self, name, took=100, **more):
        self.kernel(*self._place(took), 14, name=name, **more)

    def graph(self, took):
        at, start, end = self._place(took)
        call = self.call("cudaGraphLaunch", at)
        self.export.activity("GRAPH_TRACE", call, start=start * US, end=end * US, stream=14)

    def send(self, size=BATCH, kind=UP, host=PINNED, rate=10_000):
        at, start, end = self._place(max(size // rate, 2))
        if host != PINNED:
            self.host = end + 1
        self.copy(kind, at, start, end, 14, returns=self.host - 1, bytes=size, host=host)

    def sync(self):
        returns = max(self.gpu + 5, self.host + 2)
        self.wait("cudaStreamSynchronize", self.host, returns, stream=14)
        self.host = returns + 1

    def read_back(self):
        self.send(4, DOWN)
        self.sync()

    def work(self, took):
        self.host += took

    def set_up(self):
        """Weights go up, and compiling takes a second."""
        self.send(50_000_000)
        self.sync()
        self.work(1_000_000)

    def model(self, layers=4, size=80):
        self.launch("embed", gridX=size)
        for _ in range(layers):
            for name in ("norm", "gemm", "gelu"):
                self.launch(name, gridX=size)
        for name in ("head", "loss", "update"):
            self.launch(name)

    def train(self, steps, before=lambda step: 0, label=None):
        """A step keeps the GPU busy for 2 ms. `before` gives the host's pause before each."""
        for step in range(steps):
            self.work(before(step))
            began = self.host
            self.send()
            self.model()
            self.read_back()
            if label:
                self.export.range(label.format(step), began * US, self.host * US)
        return self


def steps_around_a_pause(folder):
    """Forty steps, with 600 ms between their halves that do not recur."""
    program = Program(folder)
    program.set_up()
    program.train(20)
    program.work(300_000)
    program.launch("evaluate", 5_000)
    program.sync()
    program.work(300_000)
    return program.train(20)
