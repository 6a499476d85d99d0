"""A kernel keeps its full name, and its short name tells it from the others."""

import pytest
from exports import Export, rows
from kineto import Kineto

from traceoverlap.core.trace import Selection
from traceoverlap.readers.kernel_names import short_kernel_name
from traceoverlap.readers.narrowing import narrow
from traceoverlap.readers.read import read_trace
from traceoverlap.readers.scrub import scrub

ADD = "void at::native::elementwise_kernel<(int)8, at::native::CUDAFunctor_add<c10::BFloat16>>(int, T2)"
ADD_FLOATS = ADD.replace("c10::BFloat16", "float")
GEMM = "void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_nn_align2>(T1::Params)"
LONG = f"void apply<Smooth, {'float, ' * 500}int>(int)"
SIGNATURES = [ADD, ADD_FLOATS, GEMM, LONG]


@pytest.mark.parametrize(
    ("signature", "short"),
    [
        ("blur(float *, int)", "blur"),
        ("triton_poi_fused_add_0", "triton_poi_fused_add_0"),
        ("ncclDevKernel_AllReduce_RING_LL(ncclDevComm*, unsigned long)", "ncclDevKernel_AllReduce_RING_LL"),
        ("__main__::relax[abi:v1,cw51cX](Array<double, (int)2, A>)", "relax [numba]"),
        ("kernel_3 [pytorch]", "kernel_3 [pytorch]"),
        (ADD, "elementwise_kernel<CUDAFunctor_add>"),
        (GEMM, "cutlass_80_tensorop_bf16_s16816gemm_bf16_256x128_64x3_nn_align2"),
        ("void each<at::native::BinaryFunctor<float, at::native::MulFunctor<float>>>(int)", "each<MulFunctor>"),
        ("void xmma::gemm::kernel<xmma::fprop::Kernel_traits<float>>(T1::Params)", "gemm::kernel<fprop>"),
        ("std::enable_if<true, void>::type internal::gemvx::kernel<int>(P<int>)", "gemvx::kernel<int>"),
        ("_ZN7cutlass6KernelINS_4conv12ImplicitGemmILi64EEEEEvNT_6ParamsE", "cutlass::Kernel<ImplicitGemm>"),
        (
            "_ZN2at6native18elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLy1EEEEviT0_T1_",
            "elementwise_kernel<FillFunctor>",
        ),
        ("_ZN2at6native4eachILi128EZZNS0_4copyERNS_4IterEENKUlvE1_clEvEUlfE_EEviT0_", "each<copy>"),
        ("_Z4blurPf5Image", "blur"),
        ("void norm<double, double, unsigned long, (int)128, (int)4>(T1 *)", "norm"),
        ("void cut_off<Smooth, std::array<char*, 2", "cut_off<Smooth>"),
        ("(<", "(<"),
        ("2 + 2 <b>(four)", "2 + 2 <b>(four)"),
    ],
)
def test_the_short_name(signature, short):
    assert short_kernel_name(signature) == short


@pytest.mark.parametrize(
    ("of_nsys", "of_kineto", "short"),
    [
        (
            "void <unnamed>::sweep<(unsigned long)2, (bool)1>(T1 *)",
            "void (anonymous namespace)::sweep<2ul, true>(float*)",
            "sweep<2, true>",
        ),
        (
            "void forall<solve(Grid &)::[lambda(int) (instance 2)]>(T1)",
            "void forall<solve(Grid&)::{lambda(int)#2}>(solve(Grid&)::{lambda(int)#2})",
            "forall<solve#2>",
        ),
        (
            "void each<(int)4, clamp(T &)::[lambda() (instance 3)]::operator ()() const::[lambda() (instance 9)]>()",
            "void each<4, at::clamp(T&)::{lambda()#3}::operator()() const::{lambda()#9}>()",
            "each<clamp>",
        ),
    ],
)
def test_both_profilers_spellings_give_one_name(of_nsys, of_kineto, short):
    assert short_kernel_name(of_nsys) == short_kernel_name(of_kineto) == short


@pytest.fixture(params=["nsys", "kineto"])
def path(request, tmp_path):
    export, kineto = Export(), Kineto()
    for number, signature in enumerate(SIGNATURES):
        at = 1000 * (number + 1)
        export.launch(at, at + 100, at + 500, name="Kernel2", demangledName=export.string(signature))
        kineto.kernel(at, at + 100, at + 500, signature)
    return export.write(tmp_path / "a.sqlite") if request.param == "nsys" else kineto.write(tmp_path / "a.json")


def test_full_names_are_read_and_survive_scrubbing(path):
    scrub(path, path.with_name("copy"))
    for trace in (read_trace(path), read_trace(path.with_name("copy"))):
        assert rows(trace.ops, "full_name") == SIGNATURES
        assert rows(trace.ops, "name") == [short_kernel_name(signature) for signature in SIGNATURES]


def test_renaming_leaves_no_part_of_a_full_name(path):
    scrub(path, copy := path.with_name("copy"), rename=True)
    aliases = ["kernel_1 [pytorch]", "kernel_1 [pytorch]", "kernel_2", "kernel_3"]
    assert rows(read_trace(copy).ops, "name") == rows(read_trace(copy).ops, "full_name") == aliases
    assert not any(word in copy.read_bytes() for word in (b"Functor", b"cutlass", b"Smooth", b"Kernel2"))


def test_a_narrower_window_keeps_its_own_full_names(path):
    trace = read_trace(path)
    (_, _, start_ns, _) = rows(trace.ops, "start_ns")
    assert rows(narrow(trace, Selection(), start_ns, trace.end_ns).ops, "full_name") == [GEMM, LONG]
