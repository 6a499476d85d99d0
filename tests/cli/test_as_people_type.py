"""Options as people type them, and surroundings as people have them."""

import os
import signal
import subprocess
import sys

import pytest
from runs import chunked, refusal, run

PROGRAM = [sys.executable, "-m", "traceoverlap"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return chunked().write(tmp_path_factory.mktemp("typed") / "trace.sqlite")


def words(line, trace):
    return [trace if word == "FILE" else word.replace("~", " ") for word in line.split()]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("why FILE --nvtx run 5", "why FILE 5 --nvtx run"),
        ("why --json FILE --nvtx run LAST", "why FILE last --nvtx run --json"),
        ("whatif FILE --fix STREAMS --framework PyTorch", "whatif FILE --fix streams --framework pytorch"),
        ("whatif FILE --fix No_Sync~streams=2+pin", "whatif FILE --fix no-sync,streams=2,pin"),
        ("whatif FILE --fix link~=~12.5~GB/s,~kernels=2x", "whatif FILE --fix link=12.5,kernels=2"),
        ("whatif FILE --sweep CHUNK", "whatif FILE --sweep chunk"),
        ("check FILE --max-lost 10~% --forbid Single_Stream", "check FILE --max-lost 10% --forbid single-stream"),
        ("check FILE --max-lost 10 %", "check FILE --max-lost 10%"),
        ("analyze FILE --from 12 ms --to 0.03~Seconds", "analyze FILE --from 12ms --to 30ms"),
        (
            "analyze FILE --device cuda:0 --duplex 1.2x --pinned-rate 9 GB/s",
            "analyze FILE --device 0 --duplex 1.2 --pinned-rate 9",
        ),
        ("explain Host_Sync", "explain host-sync"),
    ],
)
def test_it_gives_the_same_result_as_the_clean_form(typed, clean, trace, capsys):
    expected = run(capsys, *words(clean, trace))
    assert expected[0] in (0, 1)
    assert run(capsys, *words(typed, trace)) == expected


@pytest.mark.parametrize(
    "typed",
    [
        "whatif FILE --fix pin,link=12,5",
        "analyze FILE --pinned-rate 12,5",
        "analyze FILE --from 12,5ms",
        "check FILE --max-lost 12,5%",
    ],
)
def test_a_comma_in_a_number_is_named_as_ambiguous(typed, trace, capsys):
    assert "can mean two things. Write 12.5 or 125" in refusal(capsys, *words(typed, trace))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("line", ["check FILE --max-lost 99%", "analyze FILE --json", "--help"])
def test_output_that_cannot_be_written_is_no_failed_check(line, trace):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*PROGRAM, *words(line, trace)], stdout=full, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1)
        assert "Cannot write the output: No space left" in done.stderr
        assert subprocess.run([*PROGRAM, *words(line, trace)], stdout=full, stderr=full).returncode == 2


def test_a_name_that_the_terminal_cannot_show_is_spelt_out(trace, tmp_path):
    environment, copy = os.environ | {"PYTHONIOENCODING": "cp1252"}, tmp_path / "\u0436.sqlite"
    done = subprocess.run([*PROGRAM, "scrub", trace, copy], env=environment, capture_output=True, check=True)
    assert rb"\u0436.sqlite" in done.stdout
    assert copy.exists()


STOPS_WHILE_PACKING = """
import os, shutil, sys, time
from traceoverlap import cli
shutil.copyfileobj = lambda *files: (print(flush=True), time.sleep(600))
cli.start()
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_command_that_is_told_to_end_leaves_no_file(name, trace, tmp_path):
    number, command = (
        getattr(signal, name),
        [sys.executable, "-c", STOPS_WHILE_PACKING, "scrub", trace, tmp_path / "copy.xz"],
    )
    with subprocess.Popen(
        command,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        process.stdout.readline()
        assert len(list(tmp_path.iterdir())) == 2  # the temporary folder, and the part of the copy
        process.send_signal(number)
        assert process.wait(300) == 128 + number
    assert list(tmp_path.iterdir()) == []
