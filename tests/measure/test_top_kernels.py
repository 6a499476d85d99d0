"""The kernels that take the most time, and the command that profiles the first."""

import re
import shlex

import pytest
from made_up import US, Run
from runs import HOSTILE
from runs import run as run_command

from traceoverlap.measure.top_kernels import ncu_command


def back_to_back(run, *kernels):
    start = 7
    for number, (name, took) in enumerate(kernels * 10):
        run.kernel(number * 6, start, start + took, 14, name=name)
        start += took + 1
    return run.analyze(start=0)


def test_kernels_are_ranked_by_their_time_without_nccls(tmp_path):
    result = back_to_back(Run(tmp_path), ("blur", 100), ("histogram", 900), ("ncclDevKernel_AllReduce", 50))
    found = [(one.name, one.count, one.busy_ns, one.share) for one in result.top_kernels]
    assert found == [("histogram", 10, 9_000 * US, 0.9), ("blur", 10, 1_000 * US, 0.1)]
    assert result.verdict.endswith("limited by compute. Kernel 'histogram' takes 90% of the kernel time.")


def test_the_report_of_a_compute_bound_run_has_the_command(tmp_path, capsys):
    back_to_back(run := Run(tmp_path), ("blur", 100), ("histogram", 900))
    _, out, _ = run_command(capsys, "analyze", run.path)
    assert "histogram 90%, blur 10%" in out
    assert "ncu --set full -k histogram -c 3 YOUR_PROGRAM" in out


def test_the_command_skips_the_launches_before_the_steady_part(tmp_path):
    run = Run(tmp_path)
    run.kernel(0, 7, 1_007, 14)
    for number in range(20):
        start = 500_007 + number * 1_001
        run.kernel(500_000 + number * 6, start, start + 1_000, 14)
    (kernel,) = run.analyze().steady.top_kernels
    assert f" -s {21 - kernel.count} " in kernel.ncu


@pytest.mark.parametrize(
    ("name", "full_name"),
    [
        ("elementwise_kernel<FillFunctor#2>", "void at::native::elementwise_kernel<4, at::FillFunctor<float>>(int)"),
        ("blur [numba]", "cudapy::__main__::blur[abi:v1,cw51cXTLSUwv1sDU](Array<float, 2>)"),
        ("cutlass_80_gemm", "void cutlass::Kernel2<cutlass_80_gemm>(Params)"),
    ],
)
def test_a_name_that_is_not_the_functions_becomes_a_pattern_for_the_full_name(name, full_name):
    words = shlex.split(ncu_command(name, full_name, 0, "app"))
    assert words[3:6] == ["--kernel-name-base", "demangled", "-k"]
    assert re.search(words[6].removeprefix("regex:"), full_name)


@pytest.mark.parametrize("name", [HOSTILE, "a'; rm -rf ~; '", "$(reboot)", "--help", "k\nreboot", "x" * 10_000])
def test_nothing_in_a_name_can_act_in_a_shell(name):
    command = ncu_command(name, name, 0, "app")
    assert re.fullmatch(r"ncu --set full --kernel-name-base demangled -k (regex:\w+|'regex:[\w.*]+') -c 3 app", command)
    assert len(command) < 700


def test_a_name_without_a_word_gets_no_command():
    assert ncu_command("<>", "<>", 0, "app") is None
