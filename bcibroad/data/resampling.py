"""Polyphase resampling: causal for continuous signals, and without delay for epochs."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from bcibroad.utils.arrays import Array

#: Rates are related by the nearest fraction with at most this denominator.
MAX_DENOMINATOR = 10_000
#: Stop-band attenuation of the anti-aliasing filter, in dB.
ATTENUATION = 60.0
#: The pass band ends at most at this fraction of the lower rate.
MAX_PASS_FRACTION = 0.42
#: Decimation computes this many output samples a channel in one product.
BLOCK_SIZE = 16


class Resampler:
    """A causal resampler whose output does not depend on how the signal is split into chunks.

    After n input samples, ``ceil(n * ratio)`` have been returned. Each channel starts as if it had
    always held its first sample. A non-finite sample gives NaN for the length of the filter.

    Parameters
    ----------
    sfreq, output_sfreq : float
        The two sampling rates, in Hz.
    max_frequency : float, optional
        The highest frequency of interest. A lower one allows a shorter filter, with less delay.

    Attributes
    ----------
    ratio : Fraction
        Output samples per input sample.
    """

    def __init__(
        self, sfreq: float, output_sfreq: float, max_frequency: float | None = None
    ) -> None:
        self.ratio = compute_resampling_ratio(sfreq, output_sfreq)
        self._up, self._down = self.ratio.as_integer_ratio()
        pass_fraction = (max_frequency or math.inf) / min(sfreq, output_sfreq)
        self._taps = _design_low_pass(self._up, self._down, min(pass_fraction, MAX_PASS_FRACTION))
        self._min_history = math.ceil(len(self._taps) / self._up)
        self.reset()

    def reset(self) -> None:
        """Discard the past samples, as after a discontinuity."""
        self._history: Array | None = None
        self._n_seen = 0

    def __call__(self, chunk: Array) -> Array:
        """Resample the next chunk, of shape (n_channels, n_samples)."""
        if not chunk.size:
            return chunk
        # The input of upfirdn must start at a multiple of `down`, to keep the filter's phase.
        n_history = self._min_history + (self._n_seen - self._min_history) % self._down
        if self._history is None:
            self._history = np.repeat(chunk[:, :1], self._min_history + self._down, axis=1)
        samples = np.hstack([self._history, chunk])
        self._history = samples[:, -self._history.shape[1] :].copy()
        start = math.ceil(n_history * self.ratio)
        stop = math.ceil((n_history + chunk.shape[1]) * self.ratio)
        self._n_seen += chunk.shape[1]
        used = samples[:, -n_history - chunk.shape[1] :]
        if self._up == 1 and stop - start >= BLOCK_SIZE:
            output = self._decimate(used[:, start * self._down - len(self._taps) + 1 :])
            if np.isfinite(output).all():  # Otherwise a NaN has spread over its whole block.
                return output
        return scipy.signal.upfirdn(self._taps, used, self._up, self._down)[:, start:stop]

    def _decimate(self, samples: Array) -> Array:
        """Compute what ``upfirdn`` does several times faster, as products with a banded matrix."""
        matrix = np.zeros((len(self._taps) + (BLOCK_SIZE - 1) * self._down, BLOCK_SIZE))
        for column in range(BLOCK_SIZE):
            matrix[column * self._down :][: len(self._taps), column] = self._taps[::-1]
        n_outputs = (samples.shape[1] - len(self._taps)) // self._down + 1
        windows = sliding_window_view(samples, len(matrix), axis=1)[:, :: self._down]
        output = np.empty((len(samples), n_outputs))
        blocks = (windows[:, ::BLOCK_SIZE] @ matrix).reshape(len(samples), -1)
        output[:, : blocks.shape[1]], output[:, -BLOCK_SIZE:] = blocks, windows[:, -1] @ matrix
        return output

    def resample_epochs(self, rows: Array) -> Array:
        """Resample whole rows (n_rows, n_samples) with the same filter, and no delay."""
        window = self._taps / self._up
        return scipy.signal.resample_poly(rows, self._up, self._down, -1, window, padtype="edge")


def compute_resampling_ratio(sfreq: float, output_sfreq: float) -> Fraction:
    """Return the number of output samples per input sample."""
    return Fraction(output_sfreq / sfreq).limit_denominator(MAX_DENOMINATOR)


@lru_cache(maxsize=16)
def _design_low_pass(up: int, down: int, pass_fraction: float) -> Array:
    """Design the shortest Kaiser filter that keeps aliases and images out of the pass band."""
    factor = max(up, down)
    n_taps, beta = scipy.signal.kaiserord(ATTENUATION, 2 * (1 - 2 * pass_fraction) / factor)
    taps = scipy.signal.firwin(n_taps | 1, 1 / factor, window=("kaiser", beta))
    # Unequal DC gains of the phases would turn an electrode's offset into a tone.
    phases = np.arange(len(taps)) % up
    return taps / np.bincount(phases, taps)[phases]
