"""Every path from a signal to probabilities gives the same ones."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bcibroad import (
    LiveDecoder,
    Model,
    evaluate_decoders,
    load_model,
    load_trials,
    make_decoder,
    moabb_pipelines,
    simulate_recording,
    train_model,
)

CLASSES, SFREQ = ["left", "right"], 100.0
PROBABILITY_COLUMNS = ["p_left", "p_right"]


def simulate_session(n_trials, session):
    """Simulate a recording whose cues lie on multiples of the live decoder's step."""
    recording = simulate_recording(n_trials, 5, effect=1.5, sfreq=SFREQ, session=session)
    markers = tuple(m._replace(onset=round(m.onset * 2) / 2) for m in recording.markers)
    return replace(recording, markers=markers, name=f"session {session}")


@pytest.fixture(scope="module")
def training():
    return simulate_session(20, 0)


@pytest.fixture(scope="module")
def testing():
    return simulate_session(6, 1)


def predict_live(model, recording, onsets, **options):
    decisions = LiveDecoder(model, step=0.5, **options).push(recording.signal)
    by_time = {round(decision.time, 3): decision for decision in decisions}
    return [by_time[round(onset + model.window[1], 3)].probabilities for onset in onsets]


@pytest.fixture(scope="module")
def evaluated(training, testing, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("evaluation") / "results"
    evaluate_decoders(
        train=[training],
        test=[testing],
        events=CLASSES,
        decoders=list(moabb_pipelines()),
        align="none",
        runs=1,
        out=output_directory,
    )
    return pd.read_csv(output_directory / "predictions.csv")


@pytest.mark.parametrize("name", moabb_pipelines())
def test_estimator_evaluate_predict_and_stream_agree(name, training, testing, evaluated, tmp_path):
    rows = evaluated[evaluated["decoder"] == name]
    trials = load_trials(testing, CLASSES)
    decoder = make_decoder(name).fit(load_trials(training, CLASSES))
    expected = decoder.predict_proba(trials)
    assert_allclose(rows[PROBABILITY_COLUMNS], expected, atol=1e-4)
    Model.of(decoder, load_trials(training, CLASSES)).save(tmp_path / "model.bci")
    model = load_model(tmp_path / "model.bci")
    assert_allclose(model.predict_files(testing)[PROBABILITY_COLUMNS], expected, atol=1e-6)
    assert_allclose(predict_live(model, testing, trials.onset), expected, atol=1e-6)
    assert np.ptp(expected[:, 0]) > 0.01


@pytest.mark.parametrize("container", ["trials", "array", "epochs"])
@pytest.mark.parametrize(
    ("loaded_band", "loaded_window"), [(None, (0, 3)), (None, (-1, 3)), ((8, 30), (0.5, 3.5))]
)
def test_a_decoder_with_its_own_band_and_window_agrees_on_every_path(
    container, loaded_band, loaded_window, training, testing, tmp_path
):
    def convert(trials):
        return {"trials": trials, "array": trials.X, "epochs": trials.to_epochs()}[container]

    fitted, tested = (
        load_trials(each, CLASSES, loaded_band, loaded_window) for each in (training, testing)
    )
    band = (8, 30) if container == "trials" else (9, 25)
    decoder = make_decoder("csp+lda", band=band, window=(0.5, 2.5), sfreq=SFREQ)
    expected = decoder.fit(convert(fitted), fitted.y).predict_proba(convert(tested))
    Model.of(decoder, fitted).save(tmp_path / "model.bci")
    model = load_model(tmp_path / "model.bci")
    assert_allclose(model.predict_proba(convert(tested)), expected, atol=1e-6)
    assert_allclose(model.predict_files(testing)[PROBABILITY_COLUMNS], expected, atol=1e-6)
    assert_allclose(predict_live(model, testing, tested.onset), expected, atol=1e-6)


def test_raw_and_epochs_are_accepted_in_place_of_a_path(files):
    path = files / "later_raw.fif"
    raw = mne.io.read_raw(path, verbose="error")
    expected = train_model(path, CLASSES, runs=0).predict_files(path)[PROBABILITY_COLUMNS]
    model = train_model(raw, CLASSES, runs=0)
    assert_allclose(model.predict_files(raw)[PROBABILITY_COLUMNS], expected)
    epochs = load_trials(path, CLASSES, None, (0, 3)).to_epochs()
    decoder = make_decoder("csp+lda", band=(8, 30), window=(0.5, 2.5)).fit(epochs)
    table = Model.of(decoder, epochs).predict_files(epochs)
    assert_allclose(table[PROBABILITY_COLUMNS], decoder.predict_proba(epochs))


@pytest.mark.parametrize("name", moabb_pipelines())
def test_predict_and_stream_agree_with_alignment_and_repair(name, training, testing):
    trials = load_trials(training, CLASSES)
    model = Model.of(make_decoder(name).fit(trials), trials, recentre=True)
    signal = testing.signal * np.array([[3], [3], [2.5], [3.5], [3]])
    signal[0, signal.shape[1] // 2 :] = np.nan
    damaged = replace(testing, read=lambda start, stop: signal[:, start:stop].copy())
    table = model.predict_files(damaged)
    assert set(table["status"]) == {"ok", "repaired"}
    live = predict_live(model, damaged, table["onset"])
    assert_allclose(live, table[PROBABILITY_COLUMNS], atol=1e-5)
