"""The replay of files, and its report."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bcibroad import InputError, predict_sliding, read_recording, train_model
from bcibroad.data.recording import Marker
from bcibroad.online.modes import SelfPacedSelector


def test_commands_are_scored_against_the_markers(uncalibrated_model, testing, monkeypatch):
    spans = [(3, 4, 0), (12.5, 17, 0), (22, 23, 1), (31, 32, 1), (33, 34, 0), (45, 46, 0)]
    spans += [(51, 52, 1), (57, 58, 1)]
    script = iter(
        next((code for start, stop, code in spans if start <= time < stop), -1)
        for time in np.arange(2, 60.1, 0.5)
    )
    monkeypatch.setattr(SelfPacedSelector, "select_command", lambda *_: next(script))
    cues = [(10, "left", 4), (20, "right", 0), (30, "left", 4), (40, "left", 4), (50, "feet", 4)]
    markers = tuple(Marker(*cue) for cue in cues)
    recording = replace(testing, n_samples=60 * 128, markers=markers)
    replay = predict_sliding(uncalibrated_model, recording, step=0.5)
    assert list(replay.trials["command"]) == ["left", "right", "right", "none"]
    assert list(replay.hits["delay"]) == [2.5, 2.0]
    assert replay.false_activations == 2  # At 3 s and at 57 s.
    assert replay.rest_minutes * 60 == pytest.approx(0.5 * (117 - 5 * 11))
    assert list(replay.course["n"]) == [4] * 9


def test_the_transfer_rate_counts_two_seconds_between_trials(csp_model, testing):
    replay = predict_sliding(csp_model, replace(testing, n_samples=3000), mode="cued")
    trials = pd.DataFrame({"label": list("abab"), "command": list("abab"), "delay": [1, 1, 3, 3]})
    assert replace(replay, trials=trials).bits_per_minute == pytest.approx(15)
    assert replace(replay, trials=trials.assign(command="a")).bits_per_minute == 0


def test_training_trials_are_not_scored(csp_model, training, caplog):
    replay = predict_sliding(csp_model, replace(training, n_samples=3000), step=1)
    assert (len(replay.hits), len(replay.course)) == (0, 0)
    assert "trained on 3 of these 3 trials" in caplog.text


def test_the_cued_mode_needs_cues(csp_model, testing):
    with pytest.raises(InputError, match="no cue to answer"):
        predict_sliding(csp_model, replace(testing, markers=()), mode="cued")


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        (("--false-rate", 2), ("time from the cue", "False activations", "Delay")),
        (("--mode", "cued"), ("bits per minute",)),
    ],
)
def test_predict_sliding_writes_each_window_and_reports(options, phrases, run_command, files):
    arguments = "predict", files / "model.bci", files / "later_raw.fif", "--sliding", "--step", 2
    status, out, err = run_command(*arguments, *options)
    table = pd.read_csv(io.StringIO(out))
    assert status == 0
    assert_allclose(np.diff(table["time"]), 2)
    assert {"command", "event", "evidence_left", "p_left", "status"} <= set(table)
    assert all(phrase in err for phrase in phrases)


def test_real_imagery_gives_commands_and_real_rest_few(shared_data):
    paths = [shared_data / "physionet" / f"S007R{run:02d}.edf" for run in (4, 8, 12)]
    *training, testing = map(read_recording, paths)
    replay = predict_sliding(train_model(training, ["T1", "T2"], "csp+lda", runs=0), testing)
    assert replay.rest_minutes > 0.5
    assert replay.false_activations <= 2
    assert len(replay.hits) >= 8
