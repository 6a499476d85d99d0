"""Made-up runs, written call by call in microseconds."""

from exports import NONE, PID, Export

import traceoverlap

US = 1_000
UP, DOWN, PAGEABLE, PINNED = 1, 2, 0, 1
BYTES_PER_US = 10_000


class Run:
    """Calls take 5 us unless they say when they return."""

    def __init__(self, tmp_path, engines=2):
        self.export, self.path = Export(), tmp_path / "made-up.sqlite"
        self.export.tables["TARGET_INFO_GPU"][0]["asyncEngines"] = engines
        for stream in (15, 16):
            self.export.row("TARGET_INFO_CUDA_STREAM", streamId=stream, processId=100, contextId=1, priority=0, flag=2)

    def call(self, name, at, returns=None, **more):
        return self.export.call(name, at * US, (returns or at + 5) * US, **more)

    def kernel(self, at, start, end, stream, returns=None, tid=1, name="work", **more):
        issued = self.call("cudaLaunchKernel", at, returns, tid=tid, pid=more.get("pid", PID))
        self.export.kernel(start * US, end * US, issued, stream=stream, name=name, **more)

    def copy(self, kind, at, start, end, stream, returns=None, tid=1, call="cudaMemcpyAsync", **more):
        more = {"bytes": (end - start) * BYTES_PER_US} | more
        self.export.copy(start * US, end * US, self.call(call, at, returns, tid=tid), kind=kind, stream=stream, **more)

    def wait(self, name, at, returns, **target):
        self.export.sync(name, at * US, returns * US, **{"stream": NONE} | target)

    def analyze(self, **options):
        result = traceoverlap.analyze(self.export.write(self.path), **options)
        lost = sum(finding.lost_ns for finding in result.findings)
        assert result.wall_ns == result.possible_ns + lost + result.unexplained_ns
        for part in filter(None, (result, result.steady)):
            for device in part.devices:
                assert sum(row.idle_ns for row in part.idle if row.device == device.id) == device.idle_ns
        return result


def causes(result):
    return [finding.cause for finding in result.own_findings]


def notes(result):
    return {note.id: note for note in result.notes}
