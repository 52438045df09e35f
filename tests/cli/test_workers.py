"""Real processes: local workers, a Dask cluster on loopback, and resuming after a kill."""

import logging
import os
import signal
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from bcibroad.api import run_evaluation_job
from bcibroad.evaluation import workers

EVENTS = ["left", "right"]


def start_cluster(processes, n_workers=1):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "allowed_failures": 0},
    )


def compute_predictions(recordings, **options):
    study = dict(enumerate(recordings[:2]))
    evaluation = run_evaluation_job(
        study=study, events=EVENTS, **{"decoders": "csp+elm", "runs": 1} | options
    )
    assert not evaluation.failures
    return pd.concat(map(evaluation.get_predictions, evaluation.subjects)).to_csv()


@pytest.mark.parametrize("split", ["within", "cross-subject"])
def test_one_job_two_jobs_and_a_cluster_give_the_same_predictions(recordings, split):
    expected = compute_predictions(recordings, split=split, jobs=1)
    assert compute_predictions(recordings, split=split, jobs=2) == expected
    with start_cluster(processes=False) as cluster:
        address = cluster.scheduler_address
        assert compute_predictions(recordings, split=split, scheduler=address) == expected


@pytest.mark.parametrize(("threshold", "has_workers"), [(0, True), (1000, False)])
def test_workers_start_by_default_only_for_long_work(threshold, has_workers, monkeypatch):
    monkeypatch.setattr(workers, "MIN_PARALLEL_SECONDS", threshold)
    monkeypatch.setattr(workers, "cpu_count", lambda: 2)
    with workers.open_executor(None, None) as executor:
        pids = dict(executor([(index, lambda _: os.getpid()) for index in range(4)], {}, 4))
    assert (sorted(pids), pids[0]) == ([0, 1, 2, 3], os.getpid())
    assert (pids[3] != os.getpid()) == has_workers


def test_notes_come_back_from_workers(run_command, write_study, tmp_path):
    for seed in range(2):
        X = np.random.default_rng(seed).normal(0, 10, (20, 4, 300))
        np.savez(tmp_path / f"{seed}.npz", X=X, y=np.tile(EVENTS, 10), sfreq=100)
    study = write_study({seed: tmp_path / f"{seed}.npz" for seed in range(2)})
    options = ["--decoders", "csp+lda", "--runs", 1, "--jobs", 2, "--out", tmp_path]
    status, output, _ = run_command(*study, *options)
    assert status == 0
    for text in (
        output,
        *((tmp_path / name).read_text("utf-8") for name in ("run.json", "report.html")),
    ):
        assert "1.npz: " in text


def test_a_dead_local_worker_gives_a_message():
    with workers.open_executor(2, None) as executor, pytest.raises(ChildProcessError, match="died"):
        list(executor([(0, lambda _: os._exit(1))], {}, 1))


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_resumes(recordings, tmp_path, signal_number, caplog, without_figures):
    arguments = ["--train", recordings[0], "--events", *EVENTS, "--decoders", "csp+elm"]
    with subprocess.Popen(
        [
            sys.executable,
            "-m",
            "bcibroad.evaluate",
            *arguments,
            "--runs",
            "1000",
            "--jobs",
            "1",
            "--out",
            tmp_path,
        ],
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would pass on its ignored SIGINT.
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob(".progress/*.json")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode != 0
    options = {"train": recordings[0], "events": EVENTS, "decoders": "csp+elm", "runs": 2}
    with caplog.at_level(logging.INFO, "bcibroad"):
        resumed = run_evaluation_job(**options, out=tmp_path).get_predictions("p0_raw")
    assert "Resuming" in caplog.text
    pd.testing.assert_frame_equal(resumed, run_evaluation_job(**options).get_predictions("p0_raw"))


def test_a_cluster_repeats_a_task_whose_worker_died_and_fails_one_that_always_kills(tmp_path):
    def exit_once(_):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return "done"

    calls = [(0, exit_once), (1, lambda _: os._exit(1))]
    with (
        start_cluster(processes=True) as cluster,
        workers.open_executor(1, cluster.scheduler_address) as executor,
    ):
        results = dict(executor(calls, {}, 2))
    assert results[0] == "done"
    assert "killed every worker" in results[1].message


def test_a_lost_scheduler_gives_a_message(recordings, monkeypatch):
    monkeypatch.setattr(workers, "SCHEDULER_TIMEOUT_SECONDS", 5)
    with start_cluster(processes=False) as cluster:

        def stop_scheduler(done, total):
            if done:
                cluster.close()

        with pytest.raises(ConnectionError, match="scheduler was lost"):
            compute_predictions(
                recordings, scheduler=cluster.scheduler_address, progress=stop_scheduler
            )
