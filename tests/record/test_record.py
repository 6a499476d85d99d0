"""The record and doctor commands, with a scripted nsys."""

import io
import sys
from importlib import metadata

import pytest
from nsys_tools import NO_LIBDW, QUIET, REPORT, TOO_NEW, calls_of, written

from traceoverlap import samples
from traceoverlap.cli import main
from traceoverlap.core.errors import TraceOverlapError
from traceoverlap.record import gpu
from traceoverlap.record.job import record


def test_record_traces_cuda_and_nvtx_only_and_passes_the_arguments_untouched(install, tmp_path):
    nsys, command = install(), [*QUIET, "-o", "two words", "$(x); *", "--"]
    assert main(["record", "--no-analyze", "--", *command]) == 0
    profile = calls_of(nsys)[0]
    assert profile[:4] == ["profile", "--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none"]
    assert profile[6:] == command
    assert written(tmp_path) == {"trace.sqlite": b"exported"}


def test_options_replace_the_defaults_of_the_same_name(install):
    nsys = install()
    main(["record", "--no-analyze", "--call-stacks", "--nsys-option=--trace=cuda,osrt", "--", *QUIET])
    assert calls_of(nsys)[0][1:5] == [
        "--cpuctxsw=none",
        "--sample=process-tree",
        "--cudabacktrace=all:0",
        "--trace=cuda,osrt",
    ]


def test_python_is_sampled_unless_that_is_turned_off_or_record_is_called_as_a_function(install, tmp_path):
    nsys = install()
    for words in ([], ["--no-python-sampling"], ["--nsys-option=--python-sampling=false"]):
        main(["record", "--force", "--no-analyze", *words, "--", *QUIET])
    record(QUIET, tmp_path / "a.sqlite")
    sampling = [[word for word in call if "python-sampling" in word] for call in calls_of(nsys) if call[0] == "profile"]
    assert sampling == [["--python-sampling=true"], [], ["--python-sampling=false"], []]


def test_an_old_nsys_is_given_no_option_that_it_lacks(install):
    nsys = install(old=True)
    assert main(["record", "--no-analyze", "--", *QUIET]) == 0
    assert not {"--python-sampling=true", "--include-json"} & {word for call in calls_of(nsys) for word in call}


@pytest.mark.parametrize(
    ("words", "flags"),
    [
        (["--delay", "30", "--duration", "500ms"], ["--delay=30", "--duration=0.5"]),
        (["--duration", "20ms"], ["--duration=0.1"]),  # nsys would round it to 0, which means no limit
        (["--duration", "140ms"], ["--duration=0.1"]),
        (["--duration", "10", "--nsys-option=-d5"], ["-d5"]),
        (["--nsys-option=--enable=a", "--nsys-option=--enable=b"], ["--enable=a", "--enable=b"]),
        (["--capture-range", "cudaProfilerApi"], ["--capture-range=cudaProfilerApi"]),
        (
            ["--capture-range", "a@b", "--repeat", "3"],
            ["--capture-range=nvtx", r"--nvtx-capture=a\@b@*", "--capture-range-end=repeat-shutdown:3"],
        ),
    ],
)
def test_the_part_to_record_reaches_nsys(install, words, flags):
    nsys = install()
    main(["record", "--no-analyze", "--no-python-sampling", *words, "--", *QUIET])
    assert calls_of(nsys)[0][4 : -len(QUIET) - 1] == flags


def test_an_earlier_numbered_capture_is_refused_before_the_program_runs(install, tmp_path, capsys):
    nsys = install()
    (tmp_path / "user" / "trace.2.sqlite").write_bytes(b"precious")
    assert main(["record", "--capture-range", "step", "--repeat", "2", "--", *QUIET]) == 2
    assert "trace.2.sqlite exists" in capsys.readouterr().err and calls_of(nsys) == []


def test_record_prints_the_diagnosis(install, capsys):
    install(export=samples.path("pageable"))
    assert main(["record", "--nvtx", "run", "--", *QUIET]) == 0
    assert "pageable" in capsys.readouterr().out.lower()


def test_the_programs_output_and_environment_pass_through_without_nsys_chatter(install, tmp_path):
    install()
    printed, program = io.StringIO(), "import os; print(os.environ['GREETING'], 'PATH' in os.environ)"
    record([sys.executable, "-c", program], tmp_path / "a.sqlite", env={"GREETING": "hello"}, stdout=printed)
    assert printed.getvalue() == "hello True\n"


def test_a_failing_program_keeps_its_status_its_message_and_its_trace(install, tmp_path, capfd):
    install()
    assert main(["record", "--", sys.executable, "-c", "import sys; print('oops', file=sys.stderr); sys.exit(7)"]) == 7
    error = capfd.readouterr().err
    assert error.startswith("oops\n") and "failed with status 7" in error
    assert written(tmp_path) == {"trace.sqlite": b"exported"}


def test_an_existing_output_is_refused_before_the_program_runs_and_replaced_with_force(install, tmp_path, capsys):
    nsys = install()
    (tmp_path / "user" / "a.sqlite").write_bytes(b"precious")
    assert main(["record", "-o", "a.sqlite", "--", *QUIET]) == 2
    assert "--force" in capsys.readouterr().err
    assert (calls_of(nsys), written(tmp_path)) == ([], {"a.sqlite": b"precious"})
    assert main(["record", "-o", "a.sqlite", "--force", "--no-analyze", "--", *QUIET]) == 0
    assert written(tmp_path) == {"a.sqlite": b"exported"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Name the program"),
        (["--"], "Name the program"),
        (["--", "no-such-program"], "no-such-program was not found"),
        (["--", __file__], "Name its interpreter"),
        (["-o", "missing/a.sqlite", "--", *QUIET], "does not exist"),
        (["-o", "a.nsys-rep", "--", *QUIET], "plain SQLite"),
        (["--nsys", "missing", "--", *QUIET], "--nsys names missing"),
        (["--nsys-option=--output=x", "--", *QUIET], "leave out its --output"),
        (["--duration", "soon", "--", *QUIET], "'soon' is not a time"),
        (["--duration", "0", "--", *QUIET], "above 0"),
        (["--repeat", "2", "--", *QUIET], "Name them with --capture-range"),
        (["--capture-range", "step", "--repeat", "0", "--", *QUIET], "above 0"),
        (["--capture-range", "step", "--delay", "1", "--", *QUIET], "Leave out --delay"),
    ],
)
def test_wrong_usage_gets_one_message_and_runs_nothing(install, capsys, words, message):
    nsys = install()
    assert main(["record", *words]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert calls_of(nsys) == []


def test_a_command_is_never_a_shell_string(tmp_path):
    with pytest.raises(TraceOverlapError, match="as a list"):
        record("python app.py", tmp_path / "a.sqlite")


def test_an_nsys_that_refuses_to_run_is_not_taken_for_the_program(install, tmp_path, capfd):
    install(refuse="unrecognised option")
    assert main(["record", "--", *QUIET]) == 2
    assert "unrecognised option\ntraceoverlap: nsys ended with status 1 and wrote no report" in capfd.readouterr().err
    assert written(tmp_path) == {}


def test_a_useless_trace_on_a_machine_without_a_gpu_blames_the_gpu(install, capsys):
    install()
    assert main(["record", "--", *QUIET]) == 2
    assert "No GPU: NVIDIA's driver is not installed" in capsys.readouterr().err


def verdicts(capsys):
    lines = capsys.readouterr().out.partition("\n\n")[0].splitlines()
    return {line.split()[1]: line.split()[0] for line in lines if line.split()[1] != "workloads"}


def test_doctor_passes_a_sound_machine(install, tmp_path, monkeypatch, capsys):
    install()
    monkeypatch.setattr(gpu, "find_driver", lambda: gpu.Driver(("Some GPU",), "13.0", "580.1"))
    assert main(["doctor"]) == 0
    assert verdicts(capsys) == {"nsys": "ok", "importer": "ok", "recording": "ok", "GPU": "ok"}
    assert written(tmp_path) == {}


def test_doctor_reports_every_failure_at_once(install, capsys):
    install(raw=True, importer_error=NO_LIBDW)
    assert main(["doctor"]) == 1
    assert verdicts(capsys) == {"nsys": "ok", "importer": "FAILED", "recording": "FAILED", "GPU": "FAILED"}


def test_doctor_without_nsys_still_checks_the_gpu(install, capsys):
    assert main(["doctor", "--nsys", "missing"]) == 1
    assert verdicts(capsys) == {"nsys": "FAILED", "GPU": "FAILED"}


def test_doctor_says_that_the_workloads_are_optional(install, monkeypatch, capsys):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    monkeypatch.setattr(metadata, "version", version)
    main(["doctor", "--nsys", "missing"])
    assert "absent workloads  Only for 'traceoverlap workloads run'" in capsys.readouterr().out


def test_doctor_finds_an_nsys_older_than_the_report(install, tmp_path, capsys):
    install(export_error=TOO_NEW)
    (tmp_path / "new.nsys-rep").write_bytes(REPORT)
    assert main(["doctor", str(tmp_path / "new.nsys-rep")]) == 1
    assert "new.nsys-rep was recorded by a newer Nsight Systems" in capsys.readouterr().out


@pytest.mark.parametrize(("status", "message"), [(100, "CUDA_VISIBLE_DEVICES"), (803, "CUDA error 803")])
def test_a_driver_without_a_usable_gpu_says_why(monkeypatch, status, message):
    library = type("Library", (), {"cuInit": staticmethod(lambda flags: status)})
    monkeypatch.setattr(gpu, "CDLL", lambda name: library)
    with pytest.raises(TraceOverlapError, match=message):
        gpu.find_driver()
