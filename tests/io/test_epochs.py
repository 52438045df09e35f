import mne
import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad.io.loading import read_recording
from tests.synthetic import make_arrays, make_epochs


def get_epoch_onsets(epochs):
    return [marker.onset for marker in read_recording(epochs).markers]


@pytest.mark.parametrize("step", [1, 2, 10])
def test_numbers_that_the_samples_contradict_are_not_times(step):
    parts = [make_epochs(*make_arrays(20, seed=seed)) for seed in range(2)]
    for part in parts:
        part.events[:, 0] *= step
    assert np.isnan(get_epoch_onsets(mne.concatenate_epochs(parts, verbose="error"))).all()


@pytest.mark.parametrize("step", [10, 100, 300])
def test_epochs_cut_from_one_signal_keep_their_times(step):
    signal = make_arrays(1, n_times=9000)[0][0]
    raw = mne.io.RawArray(signal, mne.create_info(8, 100, "eeg"), verbose="error")
    events = np.array([[100 + step * number, 0, 1] for number in range(20)])
    assert_allclose(
        get_epoch_onsets(mne.Epochs(raw, events, tmax=2, preload=True, verbose="error")),
        events[:, 0] / 100,
    )
