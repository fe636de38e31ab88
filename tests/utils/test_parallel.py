"""One worker, threads, processes and a dask cluster must agree exactly."""

import os
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import run_genesel

import genesel as gs
from genesel._utils import parallel
from genesel.simulation import simulate


@pytest.fixture(scope="module")
def study():
    return gs.Study(*simulate(60, 3000))


@pytest.fixture
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def compute_results(study, jobs):
    result = gs.evaluate(
        study, ["stable", "rfgs", "fisher-r-svm-rfe", "random"], repeats=2, as_panel=True, jobs=jobs
    )
    null = pd.DataFrame(gs.permutation_test(study, permutations=30, jobs=jobs).null)
    return [result.summary, result.frequencies, result.predictions, null]


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        pd.testing.assert_frame_equal(a, b, check_exact=True)


def test_processes_and_threads_agree_with_one_worker(study, monkeypatch):
    alone = compute_results(study, 1)
    assert_same(compute_results(study, 2), alone)
    assert_same(compute_results(study, None), alone)
    monkeypatch.setattr(parallel, "CAN_FORK", False)
    assert_same(compute_results(study, 2), alone)
    monkeypatch.setattr(parallel, "MIN_THREADED_VALUES", 0)
    assert_same(compute_results(study, 2), alone)


def test_cluster_does_the_work_and_agrees_with_one_worker(study, client):
    assert_same(compute_results(study, None), compute_results(study, 1))
    assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0


def test_a_worker_killed_during_the_run_changes_nothing(study, client):
    address, pid = next(iter(client.run(os.getpid).items()))
    killed = []

    def kill_once_busy():
        for _ in range(3000):
            if (
                client.run(lambda dask_worker: dask_worker.state.executed_count, workers=[address])[address]
                > 1
            ):
                os.kill(pid, signal.SIGKILL)
                return killed.append(time.monotonic())
            time.sleep(0.01)
        return None

    killer = threading.Thread(target=kill_once_busy)
    killer.start()
    null = gs.permutation_test(study, permutations=999).null
    finished = time.monotonic()
    killer.join()
    assert killed[0] < finished
    assert null.tolist() == gs.permutation_test(study, permutations=999, jobs=1).null.tolist()


def test_analyze_on_a_cluster_writes_the_same_files(study, client, tmp_path):
    study.X.rename(index="s{}".format).assign(status=study.y.to_numpy()).to_csv(tmp_path / "expr.csv")
    for out, option in (("here", ["--jobs", 1]), ("there", ["--scheduler", client.scheduler.address])):
        done = run_genesel(
            "analyze",
            "expr.csv",
            "--label",
            "status",
            "--permutations",
            39,
            "--out",
            out,
            *option,
            cwd=tmp_path,
        )
        assert done.returncode == 0, done.stderr
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    for name in ("panel.json", "summary.tsv", "genes.tsv", "samples.tsv", "panel.genes.txt"):
        assert (tmp_path / "here" / name).read_bytes() == (tmp_path / "there" / name).read_bytes()


def test_stop_workers_ends_the_worker_processes():
    script = (
        "import os, joblib, psutil; from genesel._utils.parallel import stop_workers;"
        "pids = joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in range(4));"
        "workers = list(map(psutil.Process, set(pids))); stop_workers();"
        "print(len(psutil.wait_procs(workers, 10)[1]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"0\n"


@pytest.mark.skipif(not parallel.CAN_FORK, reason="needs fork")
def test_a_forked_worker_reports_its_error_and_its_death():
    def run_task(action):
        return parallel.run_tasks(lambda n: n and action(), range(4), jobs=2, value_count=0, label="")

    assert os.getpid() not in run_task(os.getpid)
    with pytest.raises(ZeroDivisionError):
        run_task(lambda: 1 / 0)
    with pytest.raises(MemoryError, match="killed"):
        run_task(lambda: os.kill(os.getpid(), signal.SIGKILL))


@pytest.mark.skipif(not parallel.CAN_FORK, reason="needs fork")
def test_forked_workers_end_with_a_killed_parent():
    script = (
        "import time; from genesel._utils.parallel import fork_workers; pool = fork_workers(2, int); "
        "print(flush=True); time.sleep(60)"
    )
    with psutil.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert len(parent.children()) == 2
        parent.kill()
        assert parent.communicate(timeout=10)[0] == b""  # the pipe closes once no worker has it
