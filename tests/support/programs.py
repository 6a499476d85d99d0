"""Small programs written out step by step, on a GPU without latencies, so that schedules can be worked out on paper."""

import numpy as np
from hypothesis import strategies as st

from traceoverlap.core.schema import OpKind, StreamKind
from traceoverlap.graph import program as p
from traceoverlap.replay.hardware import Constant, Device, Hardware
from traceoverlap.replay.scenario import CallCosts, Scenario

LEGACY = 0  # streams 1 to 4 are blocking, 5 to 8 are not
KINDS = [StreamKind.LEGACY, *[StreamKind.BLOCKING] * 4, *[StreamKind.NON_BLOCKING] * 4]
MB = 1_000_000  # at the test link's rate, a byte takes a nanosecond


def ideal_hardware(duplex=1.0, crowding=1.0, **device):
    one = Device(
        (Constant(1.0, "given"),) * 2, (Constant(duplex, "given"),) * 2, Constant(crowding, "given"), 0, **device
    )
    return Hardware((one,), np.zeros(p.LANES, np.int64), np.zeros((2, p.LANES, p.LANES), np.int64))


class Writer:
    """Each method adds a step and returns its number."""

    def __init__(self):
        self.steps = []

    def step(self, **values):
        self.steps.append(values)
        return len(self.steps) - 1

    def op(self, kind, stream, work, **more):
        return self.step(enqueues=p.OP, kind=kind, stream=stream, work=work, **more)

    def up(self, stream, work, **more):
        return self.op(OpKind.UPLOAD, stream, work, **{"bytes": work} | more)

    def down(self, stream, work, **more):
        return self.op(OpKind.DOWNLOAD, stream, work, **{"bytes": work} | more)

    def kernel(self, stream, work, fill=1.0, **more):
        return self.op(OpKind.KERNEL, stream, work, fill=fill, **more)

    def chain(self, stream, up, kernel, down, **more):
        return self.up(stream, up, **more), self.kernel(stream, kernel), self.down(stream, down, **more)

    def record(self, stream, **more):
        return self.step(enqueues=p.MARK, stream=stream, **more)

    def stream_wait(self, stream, record, **more):
        return self.step(enqueues=p.MARK, stream=stream, needs=record, flags=p.ON_EVENT, **more)

    def stream_sync(self, stream, **more):
        return self.step(wait=p.WAIT_STREAM, stream=stream, flags=p.SYNC, **more)

    def device_sync(self, **more):
        return self.step(wait=p.WAIT_DEVICE, stream=LEGACY, **{"flags": p.SYNC} | more)

    def event_sync(self, record, **more):
        return self.step(awaits=record, flags=p.SYNC | p.ON_EVENT, **more)

    def scenario(self, queue=-1, **hardware):
        none = ("kind", "stream", *p.REFERENCES)
        names = {name for step in self.steps for name in step}
        columns = {name: [step.get(name, -(name in none)) for step in self.steps] for name in names}
        program = p.make_program(len(self.steps), **{name: np.array(values) for name, values in columns.items()})
        streams = p.make_streams(kind=KINDS, queue=np.full(len(KINDS), queue))
        return Scenario(program, streams, ideal_hardware(**hardware), CallCosts(0, 0, 0, 0, 0))

    def spans(self, **options):
        """The start and end of each operation, in the order written."""
        scenario = self.scenario(**options)
        timing, ops = scenario.replay().timing, scenario.program.enqueues == p.OP
        return list(zip(timing.start[ops].tolist(), timing.end[ops].tolist(), strict=True))


PAGEABLE_UP = {"flags": p.PAGEABLE, "wait": p.WAIT_STREAM, "hold": p.UNTIL_END}
BLOCKING = {"flags": p.BLOCKING_COPY, "hold": p.UNTIL_END}


@st.composite
def writers(draw):
    """Any mix of operations, marks and waits, from up to three threads."""
    writer, records = Writer(), []
    stream, work = st.integers(0, len(KINDS) - 1), st.sampled_from([0, 1, 700, 5_000, 80_000, 3 * MB])
    for _ in range(draw(st.integers(1, 30))):
        host = {
            "thread": draw(st.integers(0, 2)),
            "gap": draw(st.integers(0, 3_000)),
            "cost": draw(st.integers(0, 900)),
        }
        what = draw(st.sampled_from(["up", "down", "kernel", "kernel", "record", "wait", "stream", "event", "device"]))
        if what in ("up", "down"):
            getattr(writer, what)(
                draw(stream), draw(work), **host, **draw(st.sampled_from([{}, {}, PAGEABLE_UP, BLOCKING]))
            )
        elif what == "kernel":
            writer.kernel(draw(stream), draw(work), draw(st.sampled_from([0.01, 0.15, 1.0])), **host)
        elif what == "stream":
            writer.stream_sync(draw(stream), **host)
        elif what == "device":
            writer.device_sync(**host)
        elif what == "record" or not records:
            records.append(writer.record(draw(stream), **host))
        elif what == "wait":
            writer.stream_wait(draw(stream), draw(st.sampled_from(records)), **host)
        else:
            writer.event_sync(draw(st.sampled_from(records)), **host)
    return writer
