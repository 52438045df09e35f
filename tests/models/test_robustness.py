"""Predictions under hardware faults: bad channels, another gain and another rate."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import resample_poly

from bcibroad import (
    InputError,
    Model,
    Trials,
    load_model,
    load_trials,
    read_recording,
    simulate_recording,
    train_model,
)
from bcibroad.data.recording import Recording

CLASSES, PROBABILITY_COLUMNS = ["left", "right"], ["p_left", "p_right"]
SIMULATION = {"n_channels": 16, "effect": 3}


@pytest.fixture(scope="module")
def training():
    return simulate_recording(40, **SIMULATION)


@pytest.fixture(scope="module")
def model(training):
    return train_model(training, CLASSES, runs=0)


@pytest.fixture(scope="module")
def testing():
    return simulate_recording(30, session=1, **SIMULATION)


@pytest.fixture(scope="module")
def clean(model, testing):
    return model.predict_files(testing)


def replace_signal(recording, signal, sfreq=None):
    fields = {name: getattr(recording, name) for name in ("name", "ch_names", "markers")}
    return Recording.from_array(signal, sfreq=sfreq or recording.sfreq, **fields)


def damage_channels(recording, channels, fault, start_fraction=0.3):
    signal, rng = recording.signal, np.random.default_rng(0)
    for channel in channels:
        samples = signal[recording.ch_names.index(channel), int(start_fraction * len(signal.T)) :]
        steps = (rng.random(len(samples)) < 0.05) * rng.choice([-1e-3, 1e-3], len(samples))
        samples[:] = {
            "loose": rng.normal(0, 2e-4, len(samples)),
            "popping": samples + np.cumsum(steps),
            "dead": samples[0],
            "nan": np.nan,
        }[fault]
    return replace_signal(recording, signal)


def compute_accuracy(table):
    return np.mean(table["predicted"] == table["label"])


def test_a_clean_session_is_predicted_without_repairs(clean):
    assert set(clean["status"]) == {"ok"}
    assert compute_accuracy(clean) >= 0.85


@pytest.mark.parametrize("fault", ["loose", "popping", "dead", "nan"])
def test_an_electrode_that_fails_partway_is_named_and_reconstructed(
    fault, model, testing, clean, caplog
):
    caplog.set_level("INFO", "bcibroad")
    table = model.predict_files(damage_channels(testing, ["Cz"], fault))
    assert set(table["status"][:7]) == {"ok"}
    assert set(table["status"][11:]) == {"repaired"}
    assert set(table["bad_channels"][11:]) == {"Cz"}
    assert "Cz" in caplog.text
    assert compute_accuracy(table) >= compute_accuracy(clean) - 0.07


def test_a_quarter_of_the_channels_may_be_missing(model, testing, clean):
    kept = [name for name in model.ch_names if name not in model.ch_names[-4:]]
    table = model.predict_files(testing.select_channels(kept))
    assert set(table["bad_channels"]) == {", ".join(model.ch_names[-4:])}
    assert compute_accuracy(table) >= compute_accuracy(clean) - 0.1
    with pytest.raises(InputError, match="At most 4 can be reconstructed"):
        model.predict_files(testing.select_channels(kept[1:]))


@pytest.mark.parametrize("fault", ["loose", "dead"])
def test_too_many_bad_channels_give_a_status_and_no_prediction(fault, model, testing):
    table = model.predict_files(damage_channels(testing, model.ch_names[::2], fault))[11:]
    assert set(table["status"]) == {"bad_channels"}
    assert table[["predicted", *PROBABILITY_COLUMNS]].isna().all(axis=None)


@settings(max_examples=5)
@given(st.floats(0.2, 50))
def test_predictions_do_not_depend_on_the_gain(model, testing, clean, gain):
    table = model.predict_files(replace_signal(testing, gain * testing.signal))
    assert_allclose(table[PROBABILITY_COLUMNS], clean[PROBABILITY_COLUMNS], atol=1e-3)


def test_a_step_in_gain_is_followed_within_two_trials(model, testing, clean):
    signal = testing.signal
    signal[:, round(clean["onset"][15] * testing.sfreq) :] *= 24
    table = model.predict_files(replace_signal(testing, signal))
    assert table["status"][15] != "ok"
    assert_allclose(table["p_left"][17:], clean["p_left"][17:], atol=0.15)


def test_without_alignment_another_gain_is_flagged(model, testing):
    table = model.predict_files(replace_signal(testing, 24 * testing.signal), recentre=False)
    assert set(table["status"]) == {"unusual"}


@pytest.mark.parametrize("sfreq", [100, 250, 1000])
def test_another_rate_is_resampled(sfreq, model, testing, clean):
    signal = resample_poly(testing.signal, sfreq, round(testing.sfreq), axis=1)
    table = model.predict_files(replace_signal(testing, signal, sfreq))
    assert_allclose(table["p_left"], clean["p_left"], atol=0.15)


def test_no_prediction_depends_on_later_signal(model, testing, clean):
    signal = testing.signal
    signal[:, round((clean["onset"][9] + 2.5) * testing.sfreq) + 1 :] *= np.linspace(1, 3, 16)[
        :, None
    ]
    table = model.predict_files(replace_signal(testing, signal))
    assert_allclose(table["p_left"][:10], clean["p_left"][:10], rtol=1e-5)
    assert not np.allclose(table["p_left"][10:], clean["p_left"][10:], atol=0.01)


def test_only_models_of_train_align_by_default(model, training, testing, clean):
    trials = load_trials(testing, CLASSES)
    unaligned = model.predict_proba(trials)
    assert not np.allclose(clean[PROBABILITY_COLUMNS], unaligned, atol=0.01)
    plain = Model.of(model.decoder, load_trials(training, CLASSES))
    for table in model.predict_files(testing, recentre=False), plain.predict_files(testing):
        assert_allclose(table[PROBABILITY_COLUMNS], unaligned, atol=1e-5)
    aligned = plain.predict_files(testing, recentre=True)
    assert not np.allclose(aligned[PROBABILITY_COLUMNS], unaligned, atol=0.01)


def test_epochs_sorted_by_class_are_aligned_in_gain_only(model, testing):
    trials = load_trials(testing, CLASSES)
    trials = trials[np.argsort(trials.y, kind="stable")]
    untimed = Trials(10 * trials.X, trials.y, preprocessing=trials.preprocessing)
    assert compute_accuracy(model.predict_files(untimed)) >= model.score(trials) - 0.04


def test_an_electrode_that_fails_during_calibration_is_reconstructed(
    training, testing, clean, caplog
):
    caplog.set_level("INFO", "bcibroad")
    model = train_model(damage_channels(training, ["Cz"], "loose", 0.7), CLASSES, runs=0)
    assert "Reconstructed from the other channels: Cz" in caplog.text
    assert compute_accuracy(model.predict_files(testing)) >= compute_accuracy(clean) - 0.07


def test_preprocessing_options_are_stored_and_applied(training, testing, tmp_path):
    options = {"resample": 100.0, "notch": 50.0, "reference": "average", "reject": 300.0}
    train_model(training, CLASSES, "csp+lda", runs=0, **options).save(tmp_path / "model.bci")
    model = load_model(tmp_path / "model.bci")
    assert {name: getattr(model.preprocessing, name) for name in options} == options
    expected = model.predict_files(testing)
    times = np.arange(testing.n_samples) / testing.sfreq
    signal = testing.signal + 1e-4 * np.sin(2 * np.pi * 12 * times)  # Common to all channels.
    assert_allclose(
        model.predict_files(replace_signal(testing, signal))["p_left"], expected["p_left"]
    )
    start = round((expected["onset"][5] + 0.5) * testing.sfreq)
    signal[:, start : start + 256] = 40 * testing.signal[:, start : start + 256]
    table = model.predict_files(replace_signal(testing, signal))
    assert (table["status"][5], table["predicted"].count()) == ("rejected", 29)


def test_a_decimated_model_takes_arrays_at_the_recorded_rate():
    recording = simulate_recording(16, 4, effect=3, sfreq=500)
    model = train_model(recording, CLASSES, "csp+lda", runs=0)
    assert (model.sfreq, model.preprocessing.output_sfreq) == (500, 125)
    trials = load_trials(recording, CLASSES)
    expected = model.predict_files(recording, recentre=False)[PROBABILITY_COLUMNS]
    for X in trials, trials.X:
        assert_allclose(model.predict_proba(X), expected, atol=0.1)


def test_real_eeg_with_a_loose_electrode_and_another_gain_loses_little(shared_data):
    paths = [shared_data / "bciciv_2a" / f"A09{session}_raw.fif.gz" for session in "TE"]
    model = train_model(
        load_trials(paths[0], ["left_hand", "right_hand", "feet", "tongue"]), runs=0
    )
    recording = read_recording(paths[1])
    damaged = damage_channels(replace_signal(recording, 5 * recording.signal), ["C4"], "loose")
    expected = compute_accuracy(model.predict_files(recording, recentre=False))
    assert compute_accuracy(model.predict_files(damaged)) >= expected - 0.05 > 0.7


def test_a_version_1_model_predicts_a_noisy_channel_as_it_did_but_flags_it():
    model = load_model(Path(__file__).parents[1] / "online" / "models" / "0.1.0" / "gates.bci")
    recording = simulate_recording(10, 4, effect=3, sfreq=80.0, session=1)
    loose = damage_channels(recording, ["Cz"], "loose", 0)
    table = model.predict_files(loose)
    expected = model.predict_proba(load_trials(loose, CLASSES, window=model.window))
    assert_allclose(table[PROBABILITY_COLUMNS], expected)
    assert set(table["status"]) == {"unusual"}
    dead = model.predict_files(damage_channels(recording, ["Cz"], "dead", 0))
    assert set(dead["status"]) == {"repaired"}
