import numpy as np
import pytest
from numpy.testing import assert_allclose

from bcibroad import InputError, simulate_trials
from bcibroad.data.quality import (
    check_amplitude,
    compute_amplitude,
    compute_trial_amplitudes,
    find_artifact_trials,
)

X = simulate_trials(30, 8).X


def test_trial_amplitudes_are_standard_deviations():
    assert_allclose(compute_trial_amplitudes(X + 0.045), X.std(axis=2), rtol=1e-4)


@pytest.mark.parametrize("gain", [1e-3, 1, 1e6])
def test_only_gross_artifacts_are_marked_at_any_gain(gain):
    signal = gain * X
    signal[:, 7] = 0
    signal[3] *= 1000
    signal[9, 2] *= 50
    signal[12] *= 4
    assert np.flatnonzero(find_artifact_trials(compute_trial_amplitudes(signal))).tolist() == [3, 9]


def test_flat_channels_do_not_lower_the_amplitude():
    assert compute_amplitude(np.pad(X, [(0, 0), (0, 20), (0, 0)])) == compute_amplitude(X)


def test_another_unit_is_refused_and_another_gain_is_not():
    check_amplitude(24.0, 1.0)
    with pytest.raises(InputError, match="1,000 times smaller"):
        check_amplitude(1e-3, 1.0)
