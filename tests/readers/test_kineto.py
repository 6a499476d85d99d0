"""Traces of the PyTorch profiler: what is read from them, and what every command makes of them."""

import gzip
import json
import lzma
from decimal import Decimal

import pytest
from exports import check_sane, content
from kineto import RECORDED, Kineto, from_trace, training
from made_up import US, causes, notes
from runs import run, run_json

import traceoverlap
from traceoverlap.core.schema import CallKind, Memory, OpKind, StreamKind
from traceoverlap.readers.kineto import json_file

EPOCH_US = Decimal("1712195495505582.989")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "trace.json"


def pageable_line(result):
    return result.findings[causes(result).index("pageable-memory")].by_line[0].line


def counts(trace):
    return {counter.id: counter.count for counter in trace.counters}


def test_a_step_is_read_as_it_was_written(path):
    trace = traceoverlap.read(training().write(path), nvtx="ProfilerStep#2")
    check_sane(trace)
    assert (trace.start_ns, trace.end_ns) == (5_020_000 * US, 5_030_000 * US)
    assert [(op["kind"], op["name"], op["memory"], op["bytes"]) for op in trace.ops.to_pylist()] == [
        (OpKind.UPLOAD, "upload", Memory.PAGEABLE, 40_000_000),
        (OpKind.KERNEL, "work", Memory.NONE, 0),
        (OpKind.DOWNLOAD, "download", Memory.PINNED, 4),
    ]
    assert trace.ops.column("call").to_pylist() == [0, 2, 3]
    assert trace.streams.column("kind").to_pylist() == [StreamKind.LEGACY]
    assert trace.devices.column("name").to_pylist() == ["NVIDIA H200"]
    assert counts(trace) == {"inferred_sync_targets": 2}
    assert "enable_cuda_sync_events=True" in trace.counters[0].meaning


def test_times_with_more_digits_than_a_double_holds_are_exact_up_to_the_export(path, capsys):
    analysis = traceoverlap.analyze(training(origin=EPOCH_US).write(path))
    assert analysis.window.start_ns == 1_712_195_495_505_582_989
    assert (analysis.devices[0].kernel_busy_ns, analysis.devices[0].copy_busy_ns) == (30_000 * US, 24_012 * US)
    run(capsys, "export", path, "-o", path.with_name("out.json"))
    exported = json.loads(path.with_name("out.json").read_text())
    first_upload = next(event for event in exported["traceEvents"] if event["name"] == "upload")
    assert exported["baseTimeNanoseconds"] + round(first_upload["ts"] * 1000) == 1_712_195_495_505_602_989


def test_findings_and_idle_time_name_the_function_and_the_operator(path):
    result = traceoverlap.analyze(training(loading_us=30_000).write(path))
    assert (result.step_name, result.lines_from, result.framework) == ("ProfilerStep", "functions", "pytorch")
    line = pageable_line(result)
    assert (line.name, line.file, line.number, line.function) == ("train.py:step > aten::to", "train.py", None, "step")
    assert "train.py:main > DataLoader.__next__" in notes(result)["input-wait"].text


def test_without_stacks_they_name_the_operator_and_say_how_to_get_more(path):
    trace = training(loading_us=30_000)
    trace.events = [event for event in trace.events if event["cat"] != "python_function"]
    result = traceoverlap.analyze(trace.write(path))
    assert pageable_line(result).name == "aten::to"
    assert "in 'ProfilerStep', at DataLoader.__next__" in notes(result)["input-wait"].text
    assert "with_stack=True" in str(result)


def test_recorded_operators_add_to_the_profilers_share_of_the_launch_overhead(path):
    def profilers_cost_ns(operators):
        trace = Kineto()
        for at in range(0, 40_000, 20):
            if operators:
                trace.event("cpu_op", "aten::add", at, at + 12)
            trace.kernel(at + 2, at + 9, at + 12, "elementwise_kernel")
        result = traceoverlap.analyze(trace.write(path))
        assert causes(result) == ["launch-overhead"]
        return next(finding.lost_ns for finding in result.findings if finding.cause == "profiler")

    assert profilers_cost_ns(operators=True) > profilers_cost_ns(operators=False) > 0


def test_a_real_recording_gets_the_diagnosis_that_nsys_gets_for_its_program():
    ours, of_nsys = traceoverlap.analyze(RECORDED), traceoverlap.analyze(traceoverlap.samples.path("train-faulty"))
    assert causes(ours)[:2] == causes(of_nsys.steady)[:2] == ["pageable-memory", "host-sync"]
    assert (ours.step_count, ours.step_name, ours.confidence) == (6, "ProfilerStep", "high")
    assert ours.findings[1].by_line[0].line.name.startswith("train_profiled.py:step > aten::item")
    assert any(row.line.name.startswith("train_profiled.py:step > ConvolutionBackward") for row in ours.lines)
    assert (
        "recorded with Nsight Systems and the second with the PyTorch"
        in traceoverlap.compare(of_nsys, ours).steady.warnings[0]
    )


@pytest.mark.parametrize("sync_events", [True, False])
@pytest.mark.parametrize("workload", ["pageable", "one_stream", "default_stream", "sync_in_loop", "video_large"])
@pytest.mark.parametrize("variant", ["faulty", "fixed"])
def test_the_same_run_gets_the_same_diagnosis_from_either_profiler(workload, variant, sync_events, path):
    expected = traceoverlap.analyze(traceoverlap.samples.path(f"{workload}-{variant}"), nvtx="run")
    found = traceoverlap.analyze(from_trace(expected.trace, sync_events).write(path), nvtx="run")
    assert (found.wall_ns, found.devices[0].overlap_ns) == (expected.wall_ns, expected.devices[0].overlap_ns)
    assert (found.worth_fixing, causes(found)[:1]) == (expected.worth_fixing, causes(expected)[:1])
    assert found.possible_ns == pytest.approx(expected.possible_ns, rel=0.05)


def test_a_wait_that_names_its_record_gives_that_record_a_stream(path):
    trace = Kineto()
    trace.kernel(0, 7, 100, stream=13)
    record, wait = trace.call("cudaEventRecord", 10, 12), trace.call("cudaStreamWaitEvent", 14, 16)
    bound = {"wait_on_stream": 13, "wait_on_cuda_event_record_corr_id": record, "wait_on_cuda_event_id": 5}
    trace.on_gpu("cuda_sync", "Stream Wait Event", 14, 16, wait, 7, **bound)
    trace.kernel(20, 105, 200)
    trace.on_gpu("cuda_sync", "Context Sync", 30, 205, trace.call("cudaDeviceSynchronize", 30, 205), 4294967295)
    read = traceoverlap.read(trace.write(path))
    assert read.streams.column("id").to_pylist() == [7, 13]
    assert [(row["stream"], row["record"]) for row in read.syncs.to_pylist()] == [(1, -1), (0, 1), (-1, -1)]
    assert read.ops.num_rows == 2
    assert "inferred_sync_targets" not in counts(read)


def test_a_trace_of_2021_has_other_categories_string_ids_and_exact_lines(path):
    trace, old = training(), {"kernel": "Kernel", "gpu_memcpy": "Memcpy", "cuda_runtime": "Runtime"}
    trace.events = [event for event in trace.events if event["cat"] != "python_function"]
    for event in trace.events:
        event["tid"] = f"stream {event['tid']}" if "stream" in event["args"] else str(event["tid"])
        event["cat"] = old.get(event["cat"], "Operator")
        if event["name"] == "aten::to":
            event["args"]["Call stack"] = "/env/lib/python3.7/site-packages/torch/x.py(6): f;train.py(54): <module>"
    result = traceoverlap.analyze(trace.write(path))
    assert result.trace.threads.to_pylist() == [{"pid": 100, "tid": 1}]
    assert (result.step_name, result.findings[0].by_line[0].line.name) == ("ProfilerStep", "train.py:54 > aten::to")


def test_odd_events_are_read_dropped_or_ignored(path):
    trace = Kineto()
    trace.on_gpu("kernel", "k", 10, 20, trace.call("INVALID", 0, 5, cbid=430))
    trace.call("INVALID", 6, 7, tid=2**64 - 5, cbid=409)
    trace.event("gpu_memcpy", "Memcpy PtoP (Device -> Device)", 30, 40, inDevice=1, stream=9, bytes=64)
    trace.on_gpu("gpu_memcpy", "Memcpy <unknown> (Unknown -> Unknown)", 40, 50, 0, bytes=1)
    trace.on_gpu("kernel", "lost", -trace.origin, -trace.origin + 3, 0)
    trace.on_gpu("gpu_user_annotation", "step", 0, 900, 0)
    trace.events.append({"ph": "f", "cat": "kernel", "name": "arrow", "pid": "", "tid": "", "ts": 1})
    read = traceoverlap.read(trace.write(path))
    assert read.calls.column("kind").to_pylist() == [CallKind.LAUNCH, CallKind.OTHER]
    assert [(op["kind"], op["device"]) for op in read.ops.to_pylist()] == [
        (OpKind.KERNEL, 0),
        (OpKind.PEER, 1),
        (OpKind.OTHER_COPY, 0),
    ]
    assert (counts(read)["unusable_ops"], counts(read)["unknown_copy_kinds"]) == (1, 1)


SAVED_AGAIN = {
    "one line": lambda trace: trace.text(separators=(",", ":")).encode(),
    "tabs and sorted keys": lambda trace: trace.text(indent="\t", sort_keys=True).encode(),
    "a mark and CRLF": lambda trace: trace.text(indent=4).replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda trace: trace.text(indent=1).encode("utf-16"),
    "gzip": lambda trace: gzip.compress(trace.text().encode("utf-8-sig")),
    "xz": lambda trace: lzma.compress(trace.text().encode()),
    "keys of other tools first": lambda trace: trace.text().replace('{"ph"', '{"cname": "good", "ph"').encode(),
    "the phase last": lambda trace: json.dumps(
        {**trace.header, "traceEvents": [dict(reversed(event.items())) for event in trace.events]}
    ).encode(),
    "lists of objects": lambda trace: (
        trace.text().replace('"args": {', '"frames": [{"name": "a"}, {"name": "b"}], "args": {').encode()
    ),
    "the header last": lambda trace: json.dumps({"traceEvents": trace.events[::-1], **trace.header}).encode(),
    "a damaged header": lambda trace: (
        trace.text().replace('"traceEvents"', '"user": "C:\\Users\\"a"", "x": ,"traceEvents"').encode()
    ),
}


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_file_that_was_saved_another_way_gives_the_same_trace(way, path, monkeypatch):
    expected = traceoverlap.read(training().write(path))
    monkeypatch.setattr(json_file, "PIECE_BYTES", 1_000)
    path.with_name("no extension").write_bytes(SAVED_AGAIN[way](training()))
    found = traceoverlap.read(path.with_name("no extension"))
    assert (content(found), found.counters) == (content(expected), expected.counters)


@pytest.mark.parametrize("broken", [rb"lib\Users\x", b'say "hi"', b'odd " quote', b"two\nlines", b"\xff\x01"])
def test_broken_strings_are_mended_and_change_nothing(broken, path):
    expected = traceoverlap.analyze(training().write(path))
    text = path.read_bytes().replace(b"torch/nn/modules/module.py(1736): _call_impl", broken)
    path.write_bytes(text.replace(b'"grid"', b'"Process Group Description": , "Group": "' + broken + b'", "grid"'))
    found = traceoverlap.analyze(path)
    assert (found.findings, found.devices) == (expected.findings, expected.devices)
    assert counts(found).keys() - counts(expected).keys() == {"mended_events"}
    assert found.warnings == expected.warnings


def only(*categories):
    trace = training()
    trace.events = [event for event in trace.events if event["cat"] in categories]
    return trace.text()


FOREIGN = [
    {"ph": "X", "cat": "Kernel", "name": "Conv", "pid": 1, "tid": 1, "ts": 1, "dur": 2, "args": {"stream": "0x7"}}
]
REFUSED = {
    "is truncated: its JSON stops": [training().text()[:cut] for cut in (1, 40, 120, 3_000, -1, -2, -3)]
    + [json.dumps(training().events)[:-1]],
    "its start is missing": [training().text()[700:]],
    "only the CPU was profiled": [only("cpu_op", "user_annotation"), only()],
    "has CUDA API calls but no GPU events": [only("cpu_op", "cuda_runtime")],
    "Chrome trace of another tool": [json.dumps(FOREIGN), json.dumps({"traceEvents": FOREIGN})],
    "profiler of JAX or TensorFlow": [
        json.dumps({"traceEvents": [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": track}}, {}]})
        for track in ("/device:GPU:0", "/host:CPU", "/job:localhost/replica:0/task:0 Compute")
    ],
    "CUPTI's counter mode": [training().text().replace('"kernel"', '"cuda_profiler_range"')],
    "old torch.autograd.profiler": ['[{"name": "add", "ph": "X", "pid": "CPU functions"}]'],
    "on an AMD GPU": [training().text().replace('"cudaL', '"hipL').replace('"cudaM', '"hipM')],
    "on an Intel GPU": [training().text().replace("cuda_runtime", "xpu_runtime")],
    "it has no traceEvents": ['{"learning_rate": 0.1}'],
    "is a result of traceoverlap": ['{"schema_version": 1, "wall_ns": 5}'],
}


@pytest.mark.parametrize(
    ("cause", "text"), [(cause, text) for cause in REFUSED for text in REFUSED[cause]], ids=lambda text: text[:30]
)
def test_a_file_that_cannot_be_analysed_is_refused_with_its_true_cause(cause, text, path, capsys):
    path.write_text(text)
    for words in (["analyze", path], ["scrub", path, path.with_name("copy.json")]):
        status, out, err = run(capsys, *words)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert cause in err
    assert list(path.parent.iterdir()) == [path]


def test_a_window_that_is_not_there_is_refused_with_the_choices(path, capsys):
    training().write(path)
    assert "'ProfilerStep', 'aten::item'" in run(capsys, "analyze", path, "--nvtx", "x")[2]
    assert "lies between 5.000020s and 5.059114s" in run(capsys, "analyze", path, "--from", "9s")[2]
    assert "Choose from: 0." in run(capsys, "analyze", path, "--device", "3")[2]


def test_a_folder_gives_its_ranks_and_leaves_other_json_alone(tmp_path, capsys):
    training().write(tmp_path / "rank0.json")
    (tmp_path / "host_1.17.pt.trace.json.gz").write_bytes(gzip.compress(training(loading_us=500).text().encode()))
    (tmp_path / "config.json").write_text('{"batch": 8}')
    (tmp_path / "baseline.json").write_text(run(capsys, "analyze", tmp_path / "rank0.json", "--json")[1])
    run(capsys, "export", tmp_path / "rank0.json", "-o", tmp_path / "perfetto.json")
    ranks = run_json(capsys, "analyze", tmp_path, "-j", "1")["ranks"]
    assert [(rank["name"], rank["error"]) for rank in ranks] == [
        ("host_1.17.pt.trace.json.gz", None),
        ("rank0.json", None),
    ]


@pytest.mark.parametrize("rename", [False, True])
def test_a_scrubbed_copy_has_the_same_figures_and_nothing_private(rename, path, capsys):
    trace = training(origin=EPOCH_US, loading_us=30_000)
    trace.header |= {"host_name": "SECRET", "baseTimeNanoseconds": 17, "distributedInfo": {"rank": 3, "job": "SECRET"}}
    trace.event("cpu_op", "aten::add", 1, 2, **{"Concrete Inputs": ["SECRET"], "kernel_file": "/SECRET"})
    trace.event("user_annotation", "mine", 0, 3)
    trace.events.append({"ph": "M", "name": "process_name", "pid": 100, "tid": 0, "args": {"name": "SECRET"}})
    expected, copy = traceoverlap.analyze(trace.write(path)), path.with_name("copy.json.gz")
    assert run(capsys, "scrub", path, copy, *["--rename"] * rename)[0] == 0
    text, found = gzip.decompress(copy.read_bytes()).decode(), traceoverlap.analyze(copy)
    assert "SECRET" not in text
    assert [word in text for word in ("train.py", '"mine"', "work(int", "17121954")] == [not rename] * 4
    assert (found.verdict, found.possible_ns, found.devices) == (
        expected.verdict,
        expected.possible_ns,
        expected.devices,
    )
    assert pageable_line(found).name == ("file_1.py:function_2 > aten::to" if rename else "train.py:step > aten::to")
