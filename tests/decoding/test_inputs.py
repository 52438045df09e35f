"""MNE objects, labels, and input that contradicts the training trials."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, cross_validate

from bcibroad import (
    InputError,
    Preprocessing,
    Trials,
    load_trials,
    make_decoder,
    simulate_recording,
)
from bcibroad.decoding import fitting
from tests.synthetic import make_arrays, make_channel_names, make_epochs

EVENTS = ["left", "right"]


@pytest.fixture(scope="module")
def recording():
    return simulate_recording(24, 6, sfreq=100, effect=3)


@pytest.fixture(scope="module")
def decoder(recording):
    return make_decoder("csp+lda").fit(load_trials(recording, EVENTS))


def make_numbered_epochs(X, y):
    epochs = make_epochs(X, y)
    return mne.EpochsArray(X, epochs.info, epochs.events, verbose="error")


def test_integer_labels_keep_their_type():
    X, y = make_arrays()
    for data in make_numbered_epochs(X, y), Trials(X, y + 1, 128, make_channel_names(X)):
        predicted = make_decoder("csp+lda").fit(data).predict(data)
        assert predicted.dtype.kind == "i"
        assert_array_equal(predicted, y + 1)


@pytest.mark.parametrize("make", [make_epochs, make_numbered_epochs])
@pytest.mark.parametrize("fit_on_codes", [False, True])
def test_epochs_are_scored_with_or_without_their_event_codes(make, fit_on_codes):
    X, y = make_arrays(effect=0.05)
    epochs = make(X, y)
    expected = make_decoder("csp+lda").fit(X, y).score(X, y)
    decoder = make_decoder("csp+lda").fit(epochs, y + 1 if fit_on_codes else None)
    assert 0.5 < expected < 1
    assert decoder.score(epochs) == decoder.score(epochs, epochs.events[:, 2]) == expected


def test_labels_given_to_score_override_those_of_the_input():
    X, y = make_arrays()
    epochs = make_epochs(X, y)
    assert make_decoder("csp+lda").fit(epochs).score(epochs, np.array(["b", "a"])[y]) == 0
    assert make_decoder("csp+lda").fit(X, y).score(X, y.astype(float)) == 1


def test_raw_is_epoched_at_its_annotations(recording, decoder):
    info = mne.create_info(list(recording.ch_names), recording.sfreq, "eeg")
    raw = mne.io.RawArray(recording.signal, info, verbose="error")
    cues = [marker for marker in recording.markers if marker.name in EVENTS]
    raw.set_annotations(mne.Annotations([m.onset for m in cues], 0, [m.name for m in cues]))
    expected = decoder.predict_proba(load_trials(recording, EVENTS))
    assert_allclose(make_decoder("csp+lda").fit(raw).predict_proba(raw), expected, atol=1e-9)


def test_inner_folds_keep_blocks_whole_inside_cross_validate(monkeypatch):
    X, y = make_arrays(96)
    blocks = np.arange(96) // 8
    events = np.column_stack([np.arange(96) * 640, 0 * y, blocks % 2 + 1])
    epochs = mne.EpochsArray(X, make_epochs(X, y).info, events, verbose="error")
    make_inner_folds, splits = fitting.make_inner_folds, []

    def record_folds(*arguments):
        splits.extend(folds := make_inner_folds(*arguments))
        return folds

    monkeypatch.setattr(fitting, "make_inner_folds", record_folds)
    cross_validate(make_decoder("csp+lda"), epochs, events[:, 2], cv=KFold(3))
    assert len(splits) >= 9
    assert all(not set(train // 8) & set(test // 8) for train, test in splits)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"band": (4, 40)}, "`band="),
        ({"band": None}, "`band=None`"),
        ({"window": (1, 3)}, "`window="),
        ({"window": (0.5, 0.54)}, "`window="),
    ],
)
def test_trials_of_another_band_or_window_are_refused(options, message, recording, decoder):
    with pytest.raises(InputError, match=message):
        decoder.predict(load_trials(recording, EVENTS, **options))


def test_filtered_trials_are_refused_after_a_fit_on_unfiltered_ones(recording):
    decoder = make_decoder("csp+lda").fit(load_trials(recording, EVENTS, band=None))
    with pytest.raises(InputError, match="`band=None`"):
        decoder.predict(load_trials(recording, EVENTS))


def test_the_average_reference_of_the_training_trials_is_applied_to_new_ones(recording, decoder):
    trials = load_trials(recording, EVENTS)
    referenced = trials.preprocess(Preprocessing(None, None, reference="average"))
    fitted = make_decoder("csp+lda").fit(referenced)
    assert_allclose(fitted.predict_proba(trials), fitted.predict_proba(referenced), atol=1e-9)
    with pytest.raises(InputError, match="same `reference`"):
        decoder.predict(referenced)


def test_epochs_of_another_window_are_refused(recording, decoder):
    with pytest.raises(InputError, match="start 1 s after the cue"):
        decoder.predict(load_trials(recording, EVENTS, window=(1, 3)).to_epochs())


def test_input_that_does_not_state_its_preprocessing_is_accepted(recording, decoder):
    trials = load_trials(recording, EVENTS)
    bare = Trials(trials.X, trials.y, trials.sfreq, trials.ch_names)
    with_last_sample = np.pad(trials.X, [(0, 0), (0, 0), (0, 1)])
    for data in trials.X, bare, bare.to_epochs(), trials.to_epochs(), with_last_sample:
        assert_allclose(decoder.predict_proba(data), decoder.predict_proba(trials))


def test_arrays_of_another_length_are_refused(recording, decoder):
    with pytest.raises(InputError, match="4 samples"):
        decoder.predict(load_trials(recording, EVENTS).X[..., :4])


def test_covariance_matrices_are_refused(recording, decoder):
    trials = load_trials(recording, EVENTS)
    covariances = trials.X @ trials.X.mT
    with pytest.raises(InputError, match="covariances"):
        decoder.predict(covariances)
    with pytest.raises(InputError, match="covariances"):
        make_decoder().fit(covariances, trials.y)


@pytest.mark.parametrize("name", ["csp+lda", "riemann+lpbls"])
def test_gross_artifacts_are_left_out_of_training_and_counted(name, recording):
    trials = load_trials(recording, EVENTS)
    X = trials.X.copy()
    X[:2] *= 1000
    decoder = make_decoder(name).fit(replace(trials, X=X))
    assert decoder.left_out_ == {"gross artifact": 2}
    expected = make_decoder(name).fit(trials[2:]).predict_proba(trials)
    assert_allclose(decoder.predict_proba(trials), expected, atol=1e-6)
