"""Trials as cosine spectra, and the band that they were filtered to."""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from bcibroad.utils.arrays import Array, subsample_rows

#: The passband is estimated from at most this many trials.
MAX_PASSBAND_TRIALS = 24
#: The passband ends where the amplitude falls below this fraction of its typical value.
EDGE_AMPLITUDE_RATIO = 0.33
#: Minimum number of coefficients in a band, if the trials have as many.
MIN_BINS = 8
#: Geometric mean, in Hz, of the estimated edges of an 8-32 Hz band. It gives an unknown rate.
NOMINAL_CENTER_FREQUENCY = 15.5
#: Without a rate, the upper edge of a wide band is taken to be this frequency in Hz.
NOMINAL_MAX_FREQUENCY = 48.0


class Passband(NamedTuple):
    """The coefficients that hold signal. Coefficient k has the frequency k / (2 * duration)."""

    start: int
    stop: int
    #: Length of a trial in seconds.
    duration: float
    #: Time of a trial's first sample, in seconds from the cue.
    tmin: float

    @property
    def low_frequency(self) -> float:
        return self.start / (2 * self.duration)

    def select_bins(self, low: float, high: float) -> tuple[int, int]:
        """Return the part between two frequencies in Hz, or all if that part is too narrow."""
        start = max(round(2 * self.duration * low), self.start)
        stop = min(round(2 * self.duration * high), self.stop)
        return (start, stop) if stop - start >= MIN_BINS else (self.start, self.stop)

    def compute_frequencies(self, start: int, stop: int) -> Array:
        return np.arange(start, stop, dtype=np.float32) / (2 * self.duration)


def compute_spectra(signals: Array) -> Array:
    """Return the orthonormal cosine transform of the last axis, in single precision."""
    # Removing the offset first keeps the precision for signals far smaller than it.
    shifted = np.empty(signals.shape, np.float32)
    np.subtract(signals, signals[..., :1], out=shifted, casting="same_kind")
    spectra = fft.dct(shifted, norm="ortho", overwrite_x=True)
    spectra[..., 0] = 0
    return spectra


def compute_signals(spectra: Array) -> Array:
    """Invert the cosine transform. A band's coefficients give that band, critically sampled."""
    return fft.idct(spectra, norm="ortho")


def estimate_passband(spectra: Array, sfreq: float | None, tmin: float) -> Passband:
    """Estimate the band of spectra (n_trials, n_channels, n_times), and their duration.

    The views whiten their input, which would undo the user's filter if its stopbands were kept.
    """
    n_times = spectra.shape[-1]
    padded = np.pad(subsample_rows(spectra, MAX_PASSBAND_TRIALS), [(0, 0), (0, 0), (2, 2)])
    # A Hann window, applied in the frequency domain, stops leakage from the trials' ends.
    amplitudes = np.abs(2 * padded[..., 2:-2] - padded[..., :-4] - padded[..., 4:])
    totals = amplitudes.sum(axis=-1)
    amplitudes = np.tensordot(1 / np.maximum(totals, 1e-6 * totals.max() or 1.0), amplitudes, 2)
    amplitudes = ndimage.median_filter(amplitudes, 5, mode="nearest") + 1e-12
    start = max(_find_signal_bins(amplitudes)[0], 1)
    # EEG decays with frequency, which must not be mistaken for a low-pass filter.
    stop = _find_signal_bins(amplitudes * np.arange(1, n_times + 1))[-1] + 1
    stop = min(max(stop, start + MIN_BINS), n_times)
    start = max(min(start, stop - MIN_BINS), 1)
    if sfreq is not None:
        return Passband(start, stop, n_times / sfreq, tmin)
    bins_per_hz = max(
        math.sqrt(start * stop) / NOMINAL_CENTER_FREQUENCY, stop / NOMINAL_MAX_FREQUENCY
    )
    return Passband(start, stop, bins_per_hz / 2, tmin)


def _find_signal_bins(amplitudes: Array) -> list[int]:
    typical = np.quantile(amplitudes, 0.5, weights=amplitudes, method="inverted_cdf")
    return np.flatnonzero(amplitudes > EDGE_AMPLITUDE_RATIO * typical).tolist()
