from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import train_test_split

from bcibroad import InputError, Preprocessing, Trials, load_trials, simulate_recording
from bcibroad.data.trials import concatenate_trials

X = np.random.default_rng(0).normal(0, 1e-5, (6, 2, 300))


@pytest.mark.parametrize("y", [[1, 2] * 3, ["a", "b"] * 3, pd.Series(["a", "b"] * 3), [True] * 6])
def test_labels_keep_their_type(y):
    trials = concatenate_trials([Trials(X, y, 100, ["C3", "C4"])] * 2)[:6]
    assert trials.y.dtype == np.array(list(y)).dtype
    assert trials.y.tolist() == list(y)


def test_integer_labels_survive_a_round_trip_through_epochs():
    epochs = Trials(X, [7, 3] * 3, 100, ["C3", "C4"]).to_epochs()
    assert epochs.events[:, 2].tolist() == load_trials(epochs).y.tolist() == [7, 3] * 3


@pytest.mark.parametrize("rows", [[1, 4], slice(1, None, 3), np.arange(6) % 3 == 1])
def test_indexing_selects_every_per_trial_attribute(rows):
    trials = Trials(X, list("abcdef"), 100, onset=np.arange(6) * 5.0)[rows]
    assert_array_equal(trials.X, X[[1, 4]])
    assert (trials.y.tolist(), trials.onset.tolist()) == (["b", "e"], [5, 20])
    assert trials.number.tolist() == [1, 4]


def test_scikit_learn_splits_trials_into_trials():
    train, test = train_test_split(Trials(X, list("abcdef"), 100), test_size=2, shuffle=False)
    assert (len(train), test.y.tolist()) == (4, ["e", "f"])


def test_numpy_reads_trials_as_their_signal():
    assert np.asarray(Trials(X)) is X


def test_epochs_have_the_samples_times_and_labels_of_the_trials():
    trials = load_trials(simulate_recording(6, 3), ["left", "right"])
    epochs = trials.to_epochs()
    assert_array_equal(epochs["left"].get_data(), trials.X[trials.y == "left"])
    assert_allclose(epochs.events[:, 0] / 128, trials.onset)
    assert (epochs.tmin, tuple(epochs.ch_names)) == (0.5, trials.ch_names)


def test_repeated_trials_become_numbered_epochs():
    trials = Trials(X, [1, 2] * 3, 100, onset=np.arange(6) * 5.0)[[0, 0, 1]]
    assert trials.to_epochs().events[:, 0].tolist() == [0, 1, 2]


def test_whole_epochs_keep_the_time_of_their_first_sample():
    epochs = Trials(X, [1, 2] * 3, 100, ["C3", "C4"], window=(-1, 2)).to_epochs()
    whole = load_trials(epochs, band=None, window=None)
    assert_array_equal(whole.preprocess(Preprocessing(None, (0, 1))).X, X[..., 100:200])


def test_preprocess_applies_only_what_is_missing():
    filtered = Trials(X, None, 100, ["C3", "C4"]).preprocess(Preprocessing(window=(0, 3)))
    cropped = filtered.preprocess(Preprocessing(ch_names=["c4"]))
    assert_array_equal(cropped.X, filtered.X[:, 1:, 50:250])
    assert (cropped.band, cropped.window, cropped.ch_names) == ((8, 30), (0.5, 2.5), ("c4",))


def test_flat_and_nan_trials_are_dropped_and_counted():
    signal = X.copy()
    signal[0], signal[1, 0, 99] = 3e-5, np.nan
    trials = Trials(signal, sfreq=100).preprocess(Preprocessing()).drop_unusable()
    assert (trials.number.tolist(), trials.left_out) == ([2, 3, 4, 5], {"flat": 1, "holds NaN": 1})


def test_notes_are_carried_from_the_recordings():
    recording = replace(simulate_recording(4, 2), name="run", notes=("the unit is inferred",))
    assert load_trials(recording, ["left"])[:1].notes == ("run: the unit is inferred",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((X[0],), "shape"), ((X, [1, 2]), "6 trials"), ((X, None, 100, ["C3"]), "2 channels")],
)
def test_mismatched_shapes_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Trials(*arguments)
