"""The edits for numba.cuda and CuPy. Each hit is run before and after; each near miss must get no edit."""

import pytest
from editing import CUPY, NUMBA, counts_after, edited, edits, program

from traceoverlap.experiment.edits import (
    drop_synchronize,
    hoist_allocation,
    hoist_registration,
    keep_cupy_array,
    pin_array,
    pin_download,
    skip_download,
    upload_once,
)

ON_GPU = NUMBA + "d_a, d_b = cuda.to_device(a), cuda.to_device(b)\n"
IN_A_STREAM = ON_GPU + "s = cuda.stream()\nc = np.ones(2)\n"
SHOW = "\nprint(d_b.copy_to_host())"
LOOP = "for i in range(3):\n    "
NO_PASS = "for i in range(len([])):\n    "
ROWS = CUPY + "x = np.arange(6.0).reshape(3, 2)\n"


def loop(*lines, head=LOOP):
    return head + "\n    ".join(lines)


HITS = [
    (skip_download, NUMBA, loop("a[0] = i", "add[1, 2](a, b)") + "\nprint(b)", {"downloads": 3}),
    (upload_once, ON_GPU, loop("d = cuda.to_device(a)", "add[1, 2](d, d_b)") + SHOW, {"uploads": 3}),
    (upload_once, ON_GPU, loop("d = cuda.to_device(a)", "add[1, 2](d, d_b)", head=NO_PASS) + SHOW, {"uploads": 2}),
    (upload_once, ROWS, loop("g = cp.asarray(x)", "print(cp.asnumpy(g + i))"), {"uploads": 1}),
    (
        hoist_allocation,
        NUMBA + "rows = np.ones((3, 2))\n",
        loop("d = cuda.to_device(rows[i])", "e = cuda.device_array_like(d)", "e.copy_to_device(b)", "add[1, 2](d, e)")
        + "\n    print(e.copy_to_host())",
        {"allocations": 2},
    ),
    (hoist_allocation, ON_GPU, loop("d = cuda.to_device(b)", "add[1, 2](d_a, d)", "print(d[0])"), {"allocations": 3}),
    (hoist_allocation, NUMBA, loop("d = cuda.device_array(shape=2)", head=NO_PASS) + "\nprint(1)", {"allocations": 0}),
    (
        hoist_registration,
        ON_GPU,
        loop("with cuda.pinned(a):", "    d_b.copy_to_device(a)") + SHOW,
        {"registrations": 1},
    ),
    (
        pin_array,
        ON_GPU + "c = np.arange(2.0) * 2\n",
        loop("d_b.copy_to_device(c)", "c += 1") + SHOW,
        {"allocations": 3},
    ),
    (pin_array, IN_A_STREAM, loop("d_b.copy_to_host(c, s)", "s.synchronize()", "print(c)"), {"allocations": 3}),
    (pin_array, ON_GPU + "c = np.ones(2)\n", loop("add[1, 2](cuda.In(c), d_b)") + SHOW, {"allocations": 3}),
    (pin_array, ROWS, loop("print(cp.asnumpy(cp.asarray(x[i])))"), {"uploads": 3}),
    (
        pin_download,
        ON_GPU,
        loop("old = d_b.copy_to_host()", "add[1, 2](d_a, d_b)", "new = d_b.copy_to_host()", "print(new - old)"),
        {"allocations": 4},
    ),
    (pin_download, ROWS, loop("g = cp.asarray(x[i]) + 1", "x[i] = g.get()") + "\nprint(x)", {"downloads": 3}),
    (drop_synchronize, ON_GPU, loop("add[1, 2](d_a, d_b)", "cuda.synchronize()") + SHOW, {"waits": 1}),
    (drop_synchronize, ON_GPU, loop("cuda.synchronize()", "d_b.copy_to_host(b)", "time.time()") + SHOW, {"waits": 0}),
    (
        keep_cupy_array,
        ROWS,
        loop("g = cp.asarray(x)", "g *= 2", "x = cp.asnumpy(g)", "g *= 3") + "\nprint(x)",
        {"uploads": 1, "downloads": 1},
    ),
    (keep_cupy_array, ROWS, loop("x = (cp.asarray(x) + 1).get()", head=NO_PASS) + "\nprint(x)", {"uploads": 0}),
]

NEAR_MISSES = [
    (skip_download, NUMBA, loop("add[1, 2](b, b)")),
    (skip_download, ON_GPU, loop("add[1, 2](a, d_b)")),  # nothing would wait for the kernel
    (skip_download, NUMBA + "from kernels import other\n", loop("other[1, 2](a, b)")),
    (upload_once, ON_GPU, loop("d = cuda.to_device(a)", "add[1, 2](d, d_b)", "a[0] += 1")),
    (upload_once, ON_GPU + "view = a[:1]\n", loop("d = cuda.to_device(a)", "add[1, 2](d, d_b)", "view += 1")),
    (upload_once, ON_GPU, loop("d = cuda.to_device(b)", "add[1, 2](d_a, d)")),
    (upload_once, ON_GPU, loop("d = cuda.to_device(np.random.rand(2))", "add[1, 2](d, d_b)")),
    (upload_once, ON_GPU, loop("d = cuda.to_device(a * i)", "add[1, 2](d, d_b)")),
    (upload_once, ON_GPU, loop("d_a = cuda.to_device(b)", head=NO_PASS) + "\nadd[1, 2](d_a, d_b)"),
    (upload_once, ROWS, loop("g = cp.asarray(x)", "g *= 2")),
    (hoist_allocation, NUMBA, loop("d = cuda.device_array(i + 1)")),
    (hoist_allocation, NUMBA + "kept = []\n", loop("d = cuda.device_array(2)", "kept.append(d)")),
    (hoist_allocation, ON_GPU, loop("d = cuda.device_array(2)", "add[1, 2](d_a, d)", "d_a = d")),
    (hoist_allocation, NUMBA + "parts = [a, a[:1], b]\n", loop("d = cuda.to_device(parts[i])")),
    (hoist_allocation, NUMBA + "s = cuda.stream()\n", loop("d = cuda.device_array(2)", "add[1, 2, s](a, d)")),
    (hoist_registration, ON_GPU, loop("c = a * i", "with cuda.pinned(c):", "    d_b.copy_to_device(c)")),
    (hoist_registration, ON_GPU + "s = cuda.stream()\n", loop("with cuda.pinned(a):", "    d_b.copy_to_device(a, s)")),
    (pin_array, ON_GPU + "c = np.ones(2)\n", loop("d_b.copy_to_device(c, stream=cuda.stream())", "c += 1")),
    (pin_array, ON_GPU + "c = a.reshape(2)\n", loop("d_b.copy_to_device(c)")),
    (pin_array, ON_GPU, loop("c = np.ones(2)", "d_b.copy_to_device(c)")),
    (pin_array, ON_GPU + "c = np.ones(2)\n", loop("with cuda.pinned(c):", "    d_b.copy_to_device(c)")),
    (pin_array, IN_A_STREAM, loop("d_b.copy_to_host(c, s)", "print(c)", "s.synchronize()")),
    (pin_array, IN_A_STREAM, loop("c[0] = i", "d_b.copy_to_device(c, s)")),
    (pin_array, IN_A_STREAM, loop("d_b.copy_to_host(c, s)", "if i:", "    s.synchronize()", "print(c)")),
    (pin_array, ON_GPU + "c = np.ones(2)\n", loop("c[0] = i", "add[1, 2](cuda.In(c), d_b)")),
    (drop_synchronize, ON_GPU + "c = cuda.pinned_array(2)\n", loop("add[1, 2](cuda.In(c), d_b)", "cuda.synchronize()")),
    (hoist_registration, ON_GPU, loop("a[0] = i", "with cuda.pinned(a):", "    add[1, 2](cuda.In(a), d_b)")),
    (pin_download, IN_A_STREAM + "d = cuda.to_device(a, s)\n", loop("print(d.copy_to_host())")),
    (pin_array, ON_GPU + "c = np.ones(2)\n", loop("if cuda.is_available():", "    d_b.copy_to_device(c)")),
    (pin_array, ROWS, loop("g = cp.asarray(x)", "x[0] = i")),
    (pin_download, ON_GPU + "kept = []\n", loop("kept.append(d_b.copy_to_host())")),
    (pin_download, ON_GPU + "kept = {}\n", loop("kept[i] = d_b.copy_to_host()")),
    (pin_download, ON_GPU, loop("new = d_b.copy_to_host()", "print(new - b)", "b = new")),
    (pin_download, ON_GPU, loop("new = d_b.copy_to_host()", "b = new.reshape(2)[:1]")),
    (pin_download, ROWS + "import queue\nq = queue.Queue()\n", loop("print(q.get())")),
    (drop_synchronize, ON_GPU, loop("add[1, 2](d_a, d_b)", "cuda.synchronize()", "print(time.time())")),
    (drop_synchronize, ON_GPU + "m = cuda.mapped_array(2)\n", loop("add[1, 2](d_a, m)", "cuda.synchronize()", "m[0]")),
    (drop_synchronize, ON_GPU + "s = cuda.stream()\n", loop("d_b.copy_to_host(b, s)", "cuda.synchronize()")),
    (drop_synchronize, ON_GPU, "add[1, 2](d_a, d_b)\ncuda.synchronize()"),
    (keep_cupy_array, ROWS, loop("x = cp.asnumpy(cp.asarray(x) + 1)", "print(x.sum())")),
    (keep_cupy_array, ROWS, loop("x = cp.asnumpy(cp.asarray(x) + 1)", "x[0] = 0")),
]


def name_of(value):
    return value.KIND.name if hasattr(value, "KIND") else ""


@pytest.mark.parametrize(("module", "start", "code", "expected"), HITS, ids=name_of)
def test_the_edit_saves_its_calls_and_keeps_the_output(module, start, code, expected):
    counts = counts_after(module, program(start, code))
    assert {name: counts[name] for name in expected} == expected


@pytest.mark.parametrize(("module", "start", "code"), NEAR_MISSES, ids=name_of)
def test_a_near_miss_gets_no_edit(module, start, code):
    assert [edit.summary for edit in edits(module, program(start, code))] == []


def test_a_moved_line_takes_its_comments_along():
    code = loop("# scratch", "d = cuda.device_array(2)  # two", "add[1, 2](a, d)")
    expected = "# scratch\nd = cuda.device_array(2)  # two\n" + loop("add[1, 2](a, d)")
    assert edited(hoist_allocation, program(NUMBA, code)) == program(NUMBA, expected)


def test_new_names_are_free_and_a_helper_is_added_once():
    code = "pinned_copy = 1\nc = np.ones(2)\ne = np.ones(2)\n" + loop("add[1, 2](c, e)")
    text = edited(pin_array, program(NUMBA, code))
    assert text.count("def pinned_copy2(") == 1
    assert "c = pinned_copy2(np.ones(2))\ne = pinned_copy2(np.ones(2))\n" in text


def test_the_files_own_name_for_a_module_is_used():
    text = program(NUMBA, loop("add[1, 2](a, b)")).replace("from numba import cuda", "import numba as nb")
    assert "add[1, 2](nb.cuda.In(a), b)" in edited(skip_download, text.replace("cuda.", "nb.cuda."))
