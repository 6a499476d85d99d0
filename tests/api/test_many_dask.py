"""Against a real `dask scheduler` and workers, which listen on loopback only."""

import socket
import subprocess
import sys
import time

import psutil
import pytest
from clusters import dask_cluster, end
from runs import chunked, refusal, run_json

import traceoverlap
from traceoverlap.api.batch import cluster


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with dask_cluster(tmp_path_factory, workers=2) as (address, _):
        yield address


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """No limit runs out because the machine is busy. A test shortens one only once it has nothing left to wait for."""
    monkeypatch.setattr(cluster, "CONNECT_S", 300)
    monkeypatch.setattr(cluster, "WITHOUT_WORKERS_S", 300)


@pytest.fixture
def job(tmp_path):
    for rank in range(4):
        chunked(streams=rank + 1).write(tmp_path / f"rank{rank}.sqlite")
    return tmp_path


def test_a_cluster_gives_what_local_processes_do(scheduler, job, capsys, monkeypatch):
    (job / "rank4.sqlite").write_bytes(b"not a trace")
    monkeypatch.chdir(job)  # the workers are elsewhere
    words = "analyze", "rank[0-3].sqlite", job / "rank4.sqlite", "--nvtx", "run"
    document = run_json(capsys, *words, "--scheduler", scheduler, status=2)
    assert document == run_json(capsys, *words, status=2)
    assert document["verdict"].startswith("4 of 5 traces analysed")


def test_a_killed_worker_loses_no_result(scheduler, job):
    for name in ("deadly", "once"):
        chunked().write(job / f"{name}.sqlite")
    ranks = traceoverlap.analyze_many(job, scheduler=scheduler).ranks
    assert (job / "once.sqlite.seen").exists()
    assert [rank.name for rank in ranks if not rank.result] == ["deadly.sqlite"]
    assert "died each time" in ranks[0].error


def test_results_outlive_the_scheduler(tmp_path_factory, job, monkeypatch):
    chunked().write(job / "stuck.sqlite")
    clients, one_round = [], cluster._round
    monkeypatch.setattr(cluster, "_round", lambda client, *more: clients.append(client) or one_round(client, *more))
    with dask_cluster(tmp_path_factory, workers=1) as (address, process):

        def progress(stage):
            if stage == "Analysed 4 of 5 traces":
                monkeypatch.setattr(cluster, "CONNECT_S", 1)
                clients[0]._timeout = 1  # how long Dask tries to connect again
                end(process)

        ranks = traceoverlap.analyze_many(job, scheduler=address, progress=progress).ranks
    assert [rank.name for rank in ranks if not rank.result] == ["stuck.sqlite"]
    assert "scheduler" in ranks[-1].error


def test_a_cluster_without_workers_is_no_hang(tmp_path_factory, job, monkeypatch):
    monkeypatch.setattr(cluster, "WITHOUT_WORKERS_S", 0.5)
    with dask_cluster(tmp_path_factory, workers=0) as (address, _):
        ranks = traceoverlap.analyze_many(job, scheduler=address).ranks
    assert ["had no worker" in rank.error for rank in ranks] == [True] * 4


def test_an_unreachable_scheduler_is_one_message(job, capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_S", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert f"Cannot reach a Dask scheduler at {address}" in refusal(capsys, "analyze", job, "--scheduler", address)
        assert "Cannot reach" in refusal(capsys, "analyze", job, "--scheduler", address.replace("tcp", "nonsense"))
    assert "address is empty" in refusal(capsys, "analyze", job, "--scheduler", "")


def test_without_dask_the_message_names_the_extra(job, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "traceoverlap[dask]" in refusal(capsys, "analyze", job, "--scheduler", "unused")


def test_a_scheduler_that_says_nothing_is_no_hang(job, capsys, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_S", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as ours:
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert "Cannot reach a Dask scheduler" in refusal(capsys, "analyze", job, "--scheduler", address)


IMPATIENT_ONCE_STUCK = """
import os
from traceoverlap import cli
from traceoverlap.api.batch import cluster

def has_workers(client, ask=cluster._has_workers):
    if os.path.exists("stuck.sqlite.seen"):
        cluster.CONNECT_S = cluster.WITHOUT_WORKERS_S = client._timeout = 2
        open("impatient", "w").close()
    return ask(client)

cluster.CONNECT_S, cluster.WITHOUT_WORKERS_S, cluster._has_workers = 300, 300, has_workers
cli.start()
"""


@pytest.mark.parametrize("fate", [end, psutil.Process.suspend])
def test_a_scheduler_that_dies_or_freezes_prints_no_traceback(tmp_path_factory, job, fate):
    chunked().write(job / "stuck.sqlite")
    with dask_cluster(tmp_path_factory, workers=1) as (address, scheduler):
        command = [sys.executable, "-c", IMPATIENT_ONCE_STUCK, "analyze", job, "--scheduler", address]
        with subprocess.Popen(
            command, cwd=job, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            while not (job / "impatient").exists():
                assert process.poll() is None or (job / "impatient").exists()
                time.sleep(0.1)
            fate(scheduler)
            try:
                errors = process.communicate(timeout=300)[1]
            finally:
                process.kill()
    assert process.returncode == 2 and "traces failed" in errors and "Traceback" not in errors, errors
