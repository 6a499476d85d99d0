"""Seeded ways to change a made-up trace of the PyTorch profiler, in place."""

ODD_VALUES = (None, 0, -1, 1, 7, 2**32 - 1, 2**63, -(2**63), 10**30, 1e300, 1e-300, 0.5, float("nan"), True)
ODD_VALUES += ("", "12", "text", "\x1b[2J", "\ud800", "x" * 5_000, [], [None, -3, 2**70], {}, {"ph": "X"})
NAMES = ("cudaDeviceSynchronize", "cudaStreamWaitEvent", "cudaEventRecord", "cudaGraphLaunch", "INVALID", "Memcpy PtoP")
CATEGORIES = (
    "kernel",
    "gpu_memcpy",
    "cuda_runtime",
    "cuda_sync",
    "cuda_event",
    "python_function",
    "overhead",
    "Operator",
)


def some_events(trace, rng):
    return rng.sample(trace.events, min(rng.choice([1, 2, 10, 1000]), len(trace.events)))


def change_fields(trace, rng):
    key = rng.choice(["ph", "cat", "name", "pid", "tid", "ts", "ts", "dur", "dur", "args"])
    for event in some_events(trace, rng):
        event[key] = rng.choice(ODD_VALUES)


def change_arguments(trace, rng):
    key = rng.choice(["device", "stream", "correlation", "context", "bytes", "grid", "block", "Call stack", "cbid"])
    for event in some_events(trace, rng):
        event["args"] = (event["args"] if isinstance(event["args"], dict) else {}) | {key: rng.choice(ODD_VALUES)}


def change_sorts(trace, rng):
    key, choices = rng.choice([("name", NAMES), ("cat", CATEGORIES)])
    for event in some_events(trace, rng):
        event[key] = rng.choice(choices)


def move_events(trace, rng):
    for event in some_events(trace, rng):
        if type(event["ts"]) is int:
            event["ts"] += rng.choice([-20_000, -3, 3, 20_000, 10**13])


def delete_events(trace, rng):
    gone = set(map(id, some_events(trace, rng)))
    trace.events = [event for event in trace.events if id(event) not in gone]


def repeat_events(trace, rng):
    trace.events += [dict(event) for event in some_events(trace, rng)]


def change_header(trace, rng):
    odd = rng.choice(ODD_VALUES)
    trace.header["deviceProperties"] = rng.choice([odd, [odd], [{"id": odd, "name": odd, "numSms": odd}]])
    trace.header["cuda_driver_version"] = odd


OF_EVENTS = (change_fields, change_fields, change_arguments, change_arguments, change_sorts, move_events)
OF_EVENTS += (delete_events, repeat_events, change_header)
