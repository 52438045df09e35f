import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

from bcibroad.model_selection.duplicates import (
    compute_fingerprints,
    compute_relative_starts,
    find_overlaps,
)


@given(st.integers(0, 1000), st.integers(1, 12), st.integers(-150, 150), st.floats(0.1, 10))
def test_a_rescaled_crop_is_found_at_its_lag(seed, n_channels, lag, gain):
    signal = np.random.default_rng(seed).normal(size=(20, n_channels, 500))
    X = signal[..., 150:350].copy()
    X[7] = gain * signal[3, :, 150 + lag : 350 + lag] + 5
    assert find_overlaps(compute_fingerprints(X)).tolist() == [[3, 7, lag]]


@pytest.mark.parametrize("kind", ["narrow band", "line noise", "artifacts", "flat"])
def test_independent_trials_that_look_alike_do_not_overlap(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2, 256))
    if kind == "narrow band":
        X = sosfilt(butter(5, (8, 12), "bandpass", fs=128, output="sos"), X)
    elif kind == "line noise":
        X += 100 * np.sin(2.45 * np.arange(256) + rng.uniform(0, 7, (100, 1, 1)))
    elif kind == "artifacts":
        X[np.arange(100), 0, rng.integers(256, size=100)] = 1000
    else:
        X[:50] = 0
    assert len(find_overlaps(compute_fingerprints(X))) == 0


def test_starts_follow_chains_of_overlaps():
    component, start = compute_relative_starts(np.array([[0, 3, 10], [1, 3, -5]]), 4)
    assert (component.tolist(), start.tolist()) == ([0, 0, 2, 0], [0, 15, 0, 10])
