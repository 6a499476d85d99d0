"""File and line for C++ frames. A real binary prints its own return addresses, as nsys would have recorded them."""

import os
import shutil
import subprocess
import time

import pytest
from exports import Export
from sampled import US

import traceoverlap
from traceoverlap.readers.scrub import scrub
from traceoverlap.record.provenance import add_provenance

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("g++", "nm", "addr2line"))), reason="needs g++ and binutils")

PROGRAM = """\
#include <execinfo.h>
#include <stdio.h>
int from_a_header();
extern "C" __attribute__((noinline)) int cudaMemcpyAsync() {
    void* frames[8];
    for (int at = 0, count = backtrace(frames, 8); at < count; at++) printf("%p ", frames[at]);
    return puts("");
}
namespace thrust { __attribute__((always_inline)) inline int copy() { return cudaMemcpyAsync() + 1; } }
__attribute__((always_inline)) inline int upload() {
    return thrust::copy() + 1;
}
template <class T> struct Loader {
    __attribute__((noinline)) int send() {
        int sent = from_a_header();
        return sent + 1;
    }
};
int main() {
    int total = Loader<float>().send();
    total += upload();
    return total == 0;
}
#line 1 "/usr/include/library.h"
__attribute__((noinline)) int from_a_header() { return cudaMemcpyAsync() + 1; }
"""
STACKS = (["cudaMemcpyAsync", "from_a_header()", "Loader<float>::send()", "main"], ["cudaMemcpyAsync", "main"])
LATER = 10**12


def trace_of(folder, *flags, stacks=STACKS):
    """Two processes, each loaded at its own address, make the program's two uploads in turn."""
    (folder / "app.cpp").write_text(PROGRAM)
    binary, export = folder / "app", Export()
    subprocess.run(["g++", *flags, "app.cpp", "-o", binary], cwd=folder, check=True)
    printed = [subprocess.check_output([binary], text=True).splitlines() for _ in range(2)]
    for step in range(8):
        start, pid, chain = step * 7_000 * US, 100 + step // 4, step + 1
        issued = export.call("cudaMemcpyAsync", start, start + 6_000 * US, callchainId=chain, pid=pid)
        export.copy(start + 50 * US, start + 6_000 * US, issued, host=0, bytes=30_000_000, pid=pid)
        addresses = printed[step // 4][step % 2].split()
        for depth, (symbol, address) in enumerate(zip(stacks[step % 2], addresses, strict=False)):
            names = {"symbol": export.string(symbol), "module": export.string(str(binary))}
            export.row("CUDA_CALLCHAINS", id=chain, stackDepth=depth, originalIP=int(address, 16), **names)
    return export.write(folder / "run.sqlite")


def lines(trace):
    rows = traceoverlap.read(trace).lines.to_pylist()
    return sorted((row["file"].rpartition("/")[2], row["number"], row["function"]) for row in rows)


def quoted(trace):
    return {row.line.name: row.line.text for row in traceoverlap.analyze(trace).lines}


@pytest.mark.parametrize("flags", [["-O0"], ["-O2"], ["-O2", "-no-pie"]], ids=" ".join)
def test_each_call_gets_the_innermost_line_of_the_user_also_in_a_scrubbed_copy(tmp_path, flags):
    (folder := tmp_path / "SECRET project").mkdir()
    add_provenance(trace := trace_of(folder, "-g", *flags), time.time_ns() + LATER)
    scrub(trace, copy := tmp_path / "copy.sqlite")
    assert lines(trace) == lines(copy) == [("app.cpp", 11, "upload"), ("app.cpp", 15, "Loader::send")]
    assert quoted(trace) == {"app.cpp:11": "return thrust::copy() + 1;", "app.cpp:15": "int sent = from_a_header();"}
    assert b"SECRET" not in copy.read_bytes()


def test_a_file_that_was_edited_after_the_build_is_not_quoted(tmp_path):
    trace = trace_of(tmp_path, "-g")
    os.utime(tmp_path / "app", (1, 1))
    add_provenance(trace, time.time_ns() + LATER)
    assert quoted(trace) == {"app.cpp:11": None, "app.cpp:15": None}


@pytest.mark.parametrize("trouble", ["no debug information", "built during the run", "another binary", "no binutils"])
def test_without_the_binary_that_ran_or_its_lines_a_frame_keeps_its_function(tmp_path, monkeypatch, trouble):
    stacks = [[stack[0], *reversed(stack[1:])] for stack in STACKS] if trouble == "another binary" else STACKS
    trace = trace_of(tmp_path, "-O1" if trouble == "no debug information" else "-g", stacks=stacks)
    before = lines(trace)
    if trouble == "no binutils":
        monkeypatch.setenv("PATH", "")
    add_provenance(trace, 0 if trouble == "built during the run" else time.time_ns() + LATER)
    assert lines(trace) == before and ("", 0, "main") in before
