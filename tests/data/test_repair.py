from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from bcibroad import InputError, Preprocessing, simulate_recording, simulate_trials
from bcibroad.data.epoching import epoch_recording
from bcibroad.data.filtering import subtract_average
from bcibroad.data.markers import label_markers
from bcibroad.data.repair import ChannelRepair, compute_clean_covariance, conform_trials

TRAIN, TEST = (simulate_trials(40, 16, session=session) for session in (0, 1))
REPAIR = ChannelRepair.from_trials(TRAIN)
FAULTS = ["nan", "dead", "loose", "pop"]


def add_fault(window, channels, fault):
    window, rng = window.copy(), np.random.default_rng(0)
    for channel in channels:
        if fault == "loose":
            window[channel] += rng.normal(0, 5e-5, window.shape[1])
        elif fault == "pop":
            window[channel, 100:120] += 2e-4 * np.hanning(20) * rng.choice([-1, 1])
        else:
            window[channel] = np.nan if fault == "nan" else 0
    return window


@pytest.mark.parametrize("n_channels", [1, 2, 3, 8, 64])
def test_clean_windows_of_another_session_are_returned_as_they_are(n_channels):
    train, test = (simulate_trials(30, n_channels, session=session) for session in (0, 1))
    assert ChannelRepair.from_trials(train).repair_trials(test).X is test.X


@given(
    row=st.integers(0, 39),
    channels=st.sets(st.integers(0, 15), min_size=1, max_size=4),
    fault=st.sampled_from(FAULTS[:3]),
    gain=st.sampled_from([0.5, 1, 24]),
)
def test_up_to_a_quarter_of_the_channels_are_named_and_reconstructed(row, channels, fault, gain):
    clean, bad = gain * TEST.X[row], sorted(channels)
    result = REPAIR.repair_window(gain * add_fault(TEST.X[row], bad, fault))
    assert (result.status, list(result.bad_channels)) == ("repaired", bad)
    assert_array_equal(np.delete(result.window, bad, axis=0), np.delete(clean, bad, axis=0))
    assert np.var(result.window[bad] - clean[bad]) < 0.7 * np.var(clean[bad])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
@pytest.mark.parametrize("sample", [0, 1, 255])
def test_a_single_invalid_sample_is_found(value, sample):
    window = TEST.X[0].copy()
    window[5, sample] = value
    result = REPAIR.repair_window(window)
    assert result.bad_channels == (5,)
    assert np.abs(result.window).max() < 1e-3


def test_offsets_of_unfiltered_windows_are_ignored():
    window = TEST.X[0] + np.linspace(-0.05, 0.05, 16)[:, None]
    assert REPAIR.repair_window(window).status == "ok"
    assert REPAIR.repair_window(add_fault(window, [4], "dead")).bad_channels == (4,)


def test_moderate_noise_is_left_as_it_is_on_request():
    lenient = ChannelRepair(compute_clean_covariance(TRAIN.X), unusable_only=True)
    loose = add_fault(TEST.X[0], [0], "loose")
    noisy = TEST.X[0] + 0.15 * (loose - TEST.X[0])
    assert (
        REPAIR.repair_window(noisy).bad_channels
        == lenient.repair_window(loose).bad_channels
        == (0,)
    )
    assert lenient.repair_window(noisy).window is noisy


def test_a_pop_is_removed():
    result = REPAIR.repair_window(add_fault(TEST.X[0], [2], "pop"))
    assert result.bad_channels == (2,)
    assert np.abs(result.window).max() < 1.5 * np.abs(TEST.X[0]).max()


def test_a_reconstructed_window_has_the_spectrum_of_a_clean_covariance():
    repaired = [REPAIR.repair_window(add_fault(x, [0], "nan")).window for x in TEST.X]
    smallest, expected = (np.linalg.eigvalsh(X @ X.mT)[:, 0] for X in (np.array(repaired), TEST.X))
    assert_allclose(np.median(smallest / expected), 1, atol=0.2)


@pytest.mark.parametrize("fault", FAULTS[:3])
@pytest.mark.parametrize("n_bad", [5, 8, 12, 15])
def test_too_many_bad_channels_give_no_window(fault, n_bad):
    result = REPAIR.repair_window(add_fault(TEST.X[0], range(n_bad), fault))
    assert (result.window, result.status) == (None, "bad_channels")


@pytest.mark.parametrize(
    ("fault", "status"), [("nan", "nan"), ("dead", "flat"), ("loose", "bad_channels")]
)
def test_a_fault_in_every_channel_gives_its_own_status(fault, status):
    result = REPAIR.repair_window(add_fault(TEST.X[0], range(16), fault))
    assert (result.window, result.status) == (None, status)


@pytest.mark.parametrize("fault", ["nan", "loose"])
@pytest.mark.parametrize("is_ours", [True, False], ids=["our reference", "the amplifier's"])
def test_a_bad_channel_is_reconstructed_under_an_average_reference(fault, is_ours):
    preprocessing = replace(TRAIN.preprocessing, reference="average" if is_ours else None)
    train = replace(TRAIN, X=subtract_average(TRAIN.X), preprocessing=preprocessing)
    clean = subtract_average(TEST.X[0])
    window = add_fault(clean, [1], fault)
    result = ChannelRepair.from_trials(train).repair_window(
        subtract_average(window) if is_ours else window
    )
    assert result.bad_channels == (1,)
    assert np.var(result.window - clean) < 0.05 * np.var(clean)


def test_a_channel_that_is_flat_in_training_is_ignored():
    train = replace(TRAIN, X=np.array([add_fault(x, [3], "dead") for x in TRAIN.X]))
    result = ChannelRepair.from_trials(train).repair_window(add_fault(TEST.X[0], [3], "nan"))
    assert result.status == "ok"
    assert_array_equal(result.window, add_fault(TEST.X[0], [3], "dead"))


def test_training_trials_with_a_loose_electrode_are_repaired_and_noted():
    X = TRAIN.X.copy()
    X[25:] = [add_fault(x, [0], "loose") for x in X[25:]]
    X[0] = add_fault(X[0], range(8), "dead")
    trials = ChannelRepair.from_trials(replace(TRAIN, X=X)).repair_trials(replace(TRAIN, X=X))
    assert trials.notes == ("Reconstructed from the other channels: C3 in 15 of 40 trials",)
    assert trials.left_out == {"too many bad channels": 1}
    assert_allclose(trials.X[24:, 0].std(), TRAIN.X[25:, 0].std(), rtol=0.2)


def test_epoching_keeps_missing_channels_as_nan_up_to_a_quarter():
    recording = simulate_recording(4, 6)
    labels = label_markers(recording.markers, ["left", "right"])
    preprocessing = Preprocessing(ch_names=["X", "Y", *recording.ch_names[::-1]])
    trials = epoch_recording(recording, labels, preprocessing, keep_bad=True)
    assert np.isnan(trials.X[:, :2]).all()
    assert_array_equal(trials.X[:, :1:-1], simulate_trials(4, 6).X)
    with pytest.raises(InputError, match=r"no channels X, Y and CP3\. At most 2"):
        epoch_recording(simulate_recording(4, 5), labels, preprocessing, keep_bad=True)


def test_another_subjects_trials_get_the_targets_rate_and_channels():
    full = simulate_trials(10, 16, seed=1, sfreq=250)
    trials = conform_trials(full.pick(full.ch_names[:0:-1]), TRAIN)
    assert (trials.sfreq, trials.ch_names, len(trials.notes)) == (128, TRAIN.ch_names, 2)
    expected = conform_trials(full, TRAIN).X
    assert_allclose(trials.X[:, 1:], expected[:, 1:])
    assert np.corrcoef(trials.X[:, 0].ravel(), expected[:, 0].ravel())[0, 1] > 0.8
