"""Advice for a run that launches bound: the host's time, what forbids a capture, and the recipes."""

import contextlib
from types import SimpleNamespace

import pytest
from loops import Program
from made_up import PAGEABLE, PINNED, US, causes, notes

import traceoverlap
from traceoverlap.diagnose.recipes import recipe

UPDATE = "multi_tensor_apply_kernel"
PAUSE_US = 24  # with the 6 us that a call takes here, a launch every 30 us


def launches(program, name, count, **more):
    for number in range(count):
        program.work(PAUSE_US)
        program.launch(name.format(number), 2, **more)


def training(tmp_path, passes=40, updates=10, host=PAGEABLE, grid=lambda step: 1, amid=lambda program: None):
    """Twelve steps of an upload, two passes and an optimizer. The backward pass has its own thread."""
    program = Program(tmp_path)
    for step in range(12):
        program.work(100), program.send(100_000, host=host)
        launches(program, "elementwise_kernel_{}", passes // 2, gridX=grid(step))
        amid(program)
        launches(program, "later_{}", passes // 2)
        program.work(300)
        launches(program, "gradient_{}", passes, tid=2, gridX=grid(step))
        program.work(500)
        launches(program, UPDATE, updates)
    return program


def a_step_us(result, fix):
    return result.per_step(next(one.predicted_ns for one in result.launches.recipes if one.fix == fix)) / US


def test_the_hosts_time_is_divided_among_the_parts_of_a_step(tmp_path):
    result = training(tmp_path).analyze()
    parts = {part.name: part for part in result.launches.host_time}
    assert {name: part.count / 12 for name, part in parts.items()} == {
        "data": 1,
        "forward": 40,
        "backward": 40,
        "optimizer": 10,
    }
    assert parts["backward"].time_ns - parts["forward"].time_ns == pytest.approx(12 * 300 * US, rel=0.1)
    assert sum(part.time_ns for part in parts.values()) == pytest.approx(12 * result.unprofiled.step_ns, rel=0.02)
    assert "host-stall" not in notes(result)


def test_each_recipe_has_a_prediction_of_its_own(tmp_path):
    result = training(tmp_path).analyze()
    assert [one.fix for one in result.launches.recipes] == ["fused-optimizer", "larger-batch=2", "compile", "graph"]
    now, launch_us = result.unprofiled.step_ns / US, 2.5 + 17.5  # half of the call, and 0.7 of the pause
    assert now - a_step_us(result, "fused-optimizer") == pytest.approx(8 * launch_us, rel=0.05)
    assert now - a_step_us(result, "compile") == pytest.approx(2 * (39 * launch_us - 400), rel=0.1)
    assert a_step_us(result, "larger-batch=2") == pytest.approx((now + 100) / 2, rel=0.05)
    assert a_step_us(result, "graph") < 400  # 90 kernels of 2 us, and the pause before the upload
    assert result.plan[0].fix == "graph" and not result.launches.obstacles
    assert result.own_findings[0].snippet == recipe("capture-training", "pytorch")


def test_compiling_passes_that_are_short_already_is_not_offered(tmp_path):
    assert "compile" not in [one.fix for one in training(tmp_path, passes=10).analyze().launches.recipes]


def test_an_optimizer_that_only_clips_is_not_told_to_fuse(tmp_path):
    assert "fused-optimizer" not in [one.fix for one in training(tmp_path, updates=3).analyze().launches.recipes]


def test_beside_a_loader_less_is_promised_and_the_range_has_the_rest(tmp_path):
    alone, fed = training(tmp_path).analyze(), training(tmp_path, host=PINNED).analyze()
    assert a_step_us(fed, "graph") > a_step_us(alone, "graph") + 500
    assert fed.per_step(fed.own_findings[0].predicted_range_ns[0]) / US < a_step_us(alone, "graph")
    assert "needs a batch every" in str(fed) and "needs a batch every" not in str(alone)


def test_a_read_back_inside_the_step_forbids_capturing_it_whole(tmp_path):
    result = training(tmp_path, amid=Program.read_back).analyze()
    finding = next(one for one in result.findings if one.cause == "launch-overhead")
    assert [one.kind for one in result.launches.obstacles] == ["read-back"]
    assert "make_graphed_callables" in finding.advice and not finding.snippet
    assert "from being captured" in notes(result)["read-backs"].text


def test_a_read_after_a_handwritten_update_lies_between_two_steps(tmp_path):
    program = Program(tmp_path)
    for _ in range(12):
        launches(program, "elementwise_kernel_{}", 40), program.work(300)
        launches(program, "gradient_{}", 40, tid=2), program.work(500)
        launches(program, UPDATE, 2), launches(program, "add_{}", 6), program.read_back()
    found = program.analyze().launches
    assert not found.obstacles and "fused-optimizer" not in [one.fix for one in found.recipes]


@pytest.mark.parametrize(("grid", "changes"), [(lambda step: 1 + step, True), (lambda step: 1 + step % 2, False)])
def test_passes_whose_shapes_keep_changing_are_not_captured(tmp_path, grid, changes):
    result = training(tmp_path, grid=grid).analyze()
    assert [one.kind for one in result.launches.obstacles] == (["shapes"] if changes else [])
    gain = result.whatif("graph").unprofiled
    assert (gain.predicted_ns > 0.8 * gain.replay_ns) == changes
    if changes:
        assert a_step_us(result, "graph=fixed-shapes") < 400


@pytest.mark.parametrize("grows", [True, False])
def test_a_decoder_whose_context_grows_is_not_captured(tmp_path, grows):
    program = Program(tmp_path)
    for token in range(12):
        launches(program, "elementwise_kernel_{}", 20)
        launches(program, "attend", 1, gridX=1 + token * grows), program.read_back()
    result = program.analyze()
    assert ("launch-overhead" in causes(result), bool(result.launches.obstacles)) == (not grows, grows)


def test_cublas_under_cupy_stays_outside_the_graph(tmp_path):
    program = Program(tmp_path)
    for _ in range(20):
        for name in ("cupy_add_{}", "cupy_multiply_{}"):
            launches(program, name, 4), launches(program, "gemv2T_kernel", 1)
    in_cupy, in_numba = program.analyze(), program.analyze(framework="numba")
    assert "gemv2T_kernel" in in_cupy.launches.obstacles[0].text and not in_numba.launches.obstacles
    assert in_cupy.per_step(in_cupy.possible_ns) / in_cupy.unprofiled.step_ns == pytest.approx(4 / 10, abs=0.03)


def test_waits_for_a_pinning_loader_do_not_shrink_with_a_faster_host(tmp_path):
    def left_with_a_faster_host(has_thread):
        program = Program(tmp_path)
        for step in range(12):
            program.work(20_000 + 3_000 * (step * 7 % 5))
            if has_thread:
                program.call("cudaEventQuery", program.host - 500, tid=3)
            program.send(), launches(program, "elementwise_kernel_{}", 10)
        answer = program.analyze().whatif("host=2")
        return answer.predicted_ns / answer.replay_ns

    assert left_with_a_faster_host(True) > 0.95 and left_with_a_faster_host(False) < 0.6


def test_what_is_a_graph_already_is_not_told_to_become_one(shared_trace):
    result = traceoverlap.analyze(shared_trace("examples/mnist_graph")).steady
    assert "graph" not in [change.fix for change in result.changes] and result.launches is None


def test_the_capture_snippet_trains_on_each_batch_once():
    """On a stand-in whose graph, like a real one, does nothing while it is captured."""
    trained, logged, captured = [], [], []

    class Tensor(list):
        def copy_(self, other):
            self[:] = other

        def detach(self):
            return self

        def clone(self):
            return list(self)

    @contextlib.contextmanager
    def capture(graph, stream, capture_error_mode):
        assert capture_error_mode == "thread_local"  # or a loader's pinning thread ends the capture
        captured.append(None)
        yield

    def forward_backward_update(x, y):
        loss = Tensor()

        def work():
            trained.append(x[0]), loss.copy_(y)

        if captured:
            captured[0] = work
        else:
            work()
        return loss

    def stream():
        return SimpleNamespace(wait_stream=lambda other: None)

    graph = SimpleNamespace(replay=lambda: captured[0]())
    cuda = SimpleNamespace(CUDAGraph=lambda: graph, graph=capture, stream=contextlib.nullcontext)
    cuda.Stream = cuda.current_stream = stream
    names = {
        "torch": SimpleNamespace(cuda=cuda, empty_like=lambda one, device: Tensor()),
        "loader": [([number], [-number]) for number in range(7)],
        "optimizer": SimpleNamespace(zero_grad=lambda set_to_none: None),
        "forward_backward_update": forward_backward_update,
        "log": logged.append,
    }
    exec(recipe("capture-training", "pytorch"), names)
    assert trained == list(range(7)) and logged == [[-number] for number in range(7)] and len(captured) == 1
