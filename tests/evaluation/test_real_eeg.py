from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP
from scipy.signal import butter, sosfilt
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from bcibroad import evaluate_decoders, load_trials

EVENTS = ["left_hand", "right_hand"]


@pytest.fixture(scope="module")
def sessions_2b(shared_data):
    """The third and fourth session of three subjects."""
    return [
        [
            mne.io.read_raw(
                shared_data / "bciciv_2b" / f"B0{subject}0{session}_raw.fif.gz",
                preload=True,
                verbose="error",
            )
            for session in ("3T", "4E")
        ]
        for subject in (1, 5, 9)
    ]


def epoch_with_scipy(raw):
    sos = butter(5, (8, 30), "bandpass", fs=125, output="sos")
    signal = sosfilt(sos, raw.get_data(["C3", "Cz", "C4"]))
    events, _ = mne.events_from_annotations(raw, {"left_hand": 0, "right_hand": 1}, verbose="error")
    return np.array([signal[:, cue + 62 : cue + 312] for cue in events[:, 0]]), events[:, 2]


def test_on_2b_lda_matches_a_plain_script_and_lpbls_is_as_accurate(sessions_2b):
    plain = make_pipeline(Covariances(), CSP(6), LinearDiscriminantAnalysis())
    expected = [plain.fit(*epoch_with_scipy(a)).score(*epoch_with_scipy(b)) for a, b in sessions_2b]
    results = pd.concat(
        evaluate_decoders(
            train=train, test=test, events=EVENTS, decoders=["csp+lda", "csp+lpbls"], runs=1
        )
        for train, test in sessions_2b
    )
    accuracy = results.groupby("decoder")["accuracy"].mean()
    assert accuracy["csp+lda"] == pytest.approx(np.mean(expected), abs=0.015)
    assert accuracy["csp+lpbls"] >= accuracy["csp+lda"] - 0.02


def test_on_2b_shuffled_labels_leave_every_decoder_at_chance(sessions_2b):
    rng, tables = np.random.default_rng(0), []
    for sessions in sessions_2b:
        loaded = (load_trials(raw, EVENTS) for raw in sessions)
        train, test = (replace(trials, y=rng.permutation(trials.y)) for trials in loaded)
        tables.append(evaluate_decoders(train=train, test=test, runs=1))
    assert pd.concat(tables).groupby("decoder")["accuracy"].mean().between(0.43, 0.57).all()


def test_on_physionet_hands_against_feet_is_easy(shared_data):
    files = [shared_data / "physionet" / f"S001R{run:02}.edf" for run in (6, 10, 14)]
    results = evaluate_decoders(
        train=files, events=["T1=hands", "T2=feet"], decoders=["csp+lpbls", "riemann+lpbls"], runs=1
    )
    assert results["n_test"].eq(45).all()
    assert results["accuracy"].min() > 0.8


def test_on_2b_the_pretrained_decoder_beats_chance_without_labels(sessions_2b):
    results = evaluate_decoders(
        train=sessions_2b[2][1], events=EVENTS, pretrained=True, calibration=(0, 2), runs=1
    )
    assert results[["decoder", "align"]].drop_duplicates().to_numpy().tolist() == [
        ["riemann+lpbls", "past"]
    ]
    assert results["n_train"].tolist() == [0, 2]
    assert results["accuracy"].min() > 0.6
