import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import fft, signal

from bcibroad.features.spectra import Passband, compute_spectra, estimate_passband


def simulate_filtered_noise(band, sfreq, seconds=3):
    noise = np.random.default_rng(0).normal(size=(20, 4, 3 * seconds * sfreq))
    sos = signal.butter(5, band, "bandpass", fs=sfreq, output="sos")
    return signal.sosfiltfilt(sos, noise)[..., seconds * sfreq : 2 * seconds * sfreq]


def estimate_edges(X, sfreq):
    start, stop, duration, _ = estimate_passband(compute_spectra(X), sfreq, 0)
    return start / (2 * duration), stop / (2 * duration)


@pytest.mark.parametrize("sfreq", [100, 250, 1000])
@pytest.mark.parametrize("band", [(8, 32), (4, 40), (8, 13), (1, 45)])
def test_the_passband_is_estimated_at_any_rate(band, sfreq):
    assert_allclose(estimate_edges(simulate_filtered_noise(band, sfreq), sfreq), band, 0.2, 0.4)


@pytest.mark.parametrize("sfreq", [100, 250, 1000])
def test_the_usual_band_needs_no_rate(sfreq):
    assert_allclose(estimate_edges(simulate_filtered_noise((8, 32), sfreq), None), (8, 32), 0.12)


def test_an_unfiltered_signal_with_drift_and_line_noise_fills_the_band():
    X = np.random.default_rng(0).normal(size=(20, 4, 750)).cumsum(axis=-1)
    low, high = estimate_edges(X + 10 * np.sin(2 * np.pi * 50.1 * np.arange(750) / 250), 250)
    assert low < 1
    assert high > 48


def test_offsets_and_channel_gains_do_not_move_the_passband():
    X = simulate_filtered_noise((8, 32), 160)
    assert estimate_edges(X * np.c_[[1, 1, 1, 1e3]] + 1e4, 160) == estimate_edges(X, 160)


def test_a_large_offset_costs_no_precision():
    X = simulate_filtered_noise((8, 32), 160)
    assert_allclose(compute_spectra(X + 1e6)[..., 1:], fft.dct(X, norm="ortho")[..., 1:], atol=1e-5)


@given(st.integers(1, 200), st.integers(1, 200), st.floats(0, 100), st.floats(0, 100))
def test_selected_bins_are_a_nonempty_part_of_the_passband(start, width, low, high):
    first, stop = Passband(start, start + width, 2.0, 0.0).select_bins(low, high)
    assert start <= first < stop <= start + width
