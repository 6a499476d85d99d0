import pytest
from editing import NUMBA, counts_after, edited, edits, program

from traceoverlap.experiment.edits import keep_on_gpu

# Each with the uploads and downloads that are left.
KEPT = {
    "a module's loop": ("for i in range(3):\n    add[1, 2](a, b)\nprint(a, b)", 2, 1),
    "a read in some passes": (
        """
        for i in range(6):
            add[1, 2](a, b)
            if i % 3 == 0:
                print(b.sum(), np.abs(b).max())
        print(b)
        """,
        2,
        3,
    ),
    "a read before the launch": ("for i in range(3):\n    print(b[0])\n    add[1, 2](a, b)\nprint(b)", 2, 4),
    "a break on the result": ("while True:\n    add[1, 2](a, b)\n    if b[0] > 3:\n        break\nprint(b)", 2, 4),
    "a continue past the read": (
        """
        for i in range(4):
            print(b)
            add[1, 2](a, b)
            if i % 2:
                continue
            print(b)
        print(b)
        """,
        2,
        7,
    ),
    "a swap": ("for i in range(3):\n    add[1, 2](a, b)\n    a, b = b, a\nprint(a, b)", 2, 2),
    "a swap and a read": ("for i in range(3):\n    add[1, 2](a, b)\n    a, b = b, a\n    print(a)\nprint(a, b)", 2, 4),
    "a swap in three lines": (
        "for i in range(3):\n    add[1, 2](a, b)\n    c = a\n    a = b\n    b = c\nprint(a, b)",
        2,
        2,
    ),
    "the host refills the input": (
        "for i in range(3):\n    add[1, 2](a, b)\n    a[:] = b\n    a[0] = 0\nprint(a, b)",
        5,
        3,
    ),
    "a helper writes in some passes": (
        """
        def clear():
            b.fill(0)
        for i in range(5):
            add[1, 2](a, b)
            if i == 1:
                clear()
                continue
            if i == 3:
                b *= 2
        print(b)
        """,
        4,
        3,
    ),
    "a loop without a pass": ("n = len([])\nfor i in range(n):\n    add[1, 2](a, b)\nprint(b)", 0, 0),
    "a helper with keywords": (
        """
        def step(source, *, target):
            add[1, len(source)](source, target)
        def main(steps):
            for i in range(steps):
                step(a, target=b)
        main(3)
        print(b)
        """,
        2,
        1,
    ),
    "a helper on globals": (
        """
        def step():
            add[1, 2](a, b)
        def show():
            print(b)
        for i in range(4):
            step()
            if i == 1:
                show()
        show()
        """,
        2,
        2,
    ),
    "attributes": (
        """
        class Solver:
            def __init__(self, n):
                self.u = np.zeros(n)
                self.f = np.random.default_rng(0).random(n)
            def step(self):
                add[1, 2](self.f, self.u)
            def solve(self, steps):
                for i in range(steps):
                    self.step()
                return self.u
        print(Solver(2).solve(3))
        """,
        2,
        1,
    ),
    "nested loops": ("for i in range(2):\n    for j in range(3):\n        add[1, 2](a, b)\n    print(b)", 2, 2),
    "a kernel that writes through a row": (
        """
        @cuda.jit(device=True)
        def bump(row):
            row[0] += 1
        @cuda.jit
        def rows(table):
            row = table[cuda.grid(1)]
            bump(row)
        table = np.zeros((2, 2))
        for i in range(3):
            rows[1, 2](table)
        print(table)
        """,
        1,
        1,
    ),
    "an atomic": (
        """
        @cuda.jit
        def total(values, out):
            cuda.atomic.add(out, 0, values[cuda.grid(1)])
        for i in range(3):
            total[1, 2](a, b)
        print(b)
        """,
        2,
        1,
    ),
}

# In each, `b` has to go on as it does.
NEAR_MISSES = {
    "the host writes": "for i in range(3):\n    add[1, 2](a, b)\n    b[0] = 0",
    "the host writes in place": "for i in range(3):\n    add[1, 2](a, b)\n    b *= 2",
    "it is an output": "for i in range(3):\n    add[1, 2](a, b)\n    np.sqrt(np.ones(2), b)",
    "another name": "c = b\nfor i in range(3):\n    add[1, 2](a, b)\n    print(c)",
    "a view": "edge = b[:1]\nfor i in range(3):\n    add[1, 2](a, b)\n    edge[0] = 0",
    "it is a view": "both = np.zeros(4)\nb = both[:2]\nfor i in range(3):\n    add[1, 2](a, b)\n    print(both)",
    "a container": "kept = {}\nkept['b'] = b\nfor i in range(3):\n    add[1, 2](a, b)\n    print(kept)",
    "it is kept": "kept = []\nfor i in range(3):\n    add[1, 2](a, b)\n    kept.append(b)",
    "unknown code": "import viewer\nfor i in range(3):\n    add[1, 2](a, b)\n    viewer.update(b)",
    "a new array": "for i in range(3):\n    b = np.zeros(2)\n    add[1, 2](a, b)",
    "a temporary in use": "for i in a:\n    add[1, 2](a, b)\n    c = a\n    a = b\n    b = c\n    c[0] = 1",
    "a helper that writes and launches": "def f():\n    b[0] = 0\n    add[1, 2](a, b)\nfor i in range(3):\n    f()",
    "a swap with one that goes": "for i in range(3):\n    add[1, 2](a, b)\n    a, b = b, a\n    a = a + 1",
    "the loop's own test": "while b[0] < 5:\n    add[1, 2](a, b)",
    "a return": "def f():\n    for i in range(3):\n        add[1, 2](a, b)\n        if i:\n            return\nf()",
    "a handler": "try:\n    for i in range(3):\n        add[1, 2](a, b)\nexcept KeyboardInterrupt:\n    print(b)",
    "a helper that times it": "def f():\n    add[1, 2](a, b)\n    time.time()\nfor i in range(3):\n    f()",
    "a stream": "s = cuda.stream()\nfor i in range(3):\n    add[1, 2, s](a, b)",
    "a launch that may never run": "for i in range(3):\n    if cuda.is_available():\n        add[1, 2](a, b)",
    "it is on the GPU": "b = cuda.to_device(b)\nfor i in range(3):\n    add[1, 2](a, b)",
    "one array twice": "def f(a, b):\n    for i in range(3):\n        add[1, 2](a, b)\nf(b, b)",
    "a helper that others call": "def step():\n    add[1, 2](a, b)\nstep()\nfor i in range(3):\n    step()",
}


@pytest.mark.parametrize("case", KEPT)
def test_the_copies_go_and_the_output_stays(case):
    code, uploads, downloads = KEPT[case]
    counts = counts_after(keep_on_gpu, program(NUMBA, code))
    assert (counts["uploads"], counts["downloads"]) == (uploads, downloads)


@pytest.mark.parametrize("case", NEAR_MISSES)
def test_an_array_that_cannot_stay_is_left_alone(case):
    assert not [edit for edit in edits(keep_on_gpu, program(NUMBA, NEAR_MISSES[case])) if "`b`" in edit.summary]


def test_a_timer_still_waits_for_the_kernels():
    code = "d = cuda.to_device(b)\nfor i in range(3):\n    add[1, 2](a, d)\n    print(time.time())"
    assert "(d_a, d)\n    cuda.synchronize()\n    print(time" in edited(keep_on_gpu, program(NUMBA, code))


def test_a_run_can_show_that_a_value_from_elsewhere_is_a_host_array():
    text = program(NUMBA, "import data\nc = data.load()\nfor i in range(3):\n    add[1, 2](c, b)")
    line = len(text.splitlines())
    assert [edit.summary for edit in edits(keep_on_gpu, text)] == ["Keep `b` on the GPU"]
    assert [edit.summary for edit in edits(keep_on_gpu, text, [(line, 0)])] == ["Keep `b` and `c` on the GPU"]


def test_comments_tabs_and_line_ends_stay():
    loop = "# the loop\nfor i in range( 3 ):  # thrice\n\t# launch\n\tadd[1,2]( a,b )  # go\n"
    text = (NUMBA.replace("    ", "\t") + loop).replace("\n", "\r\n")
    expected = (
        "d_a = cuda.to_device(a)\nd_b = cuda.to_device(b)\n"
        "# the loop\nfor i in range( 3 ):  # thrice\n\t# launch\n\tadd[1,2]( d_a,d_b )  # go\nd_b.copy_to_host(b)\n"
    )
    assert edited(keep_on_gpu, text) == (NUMBA.replace("    ", "\t") + expected).replace("\n", "\r\n")
