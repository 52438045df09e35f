"""Causal running means of frames. One frame at a time and a whole recording give the same."""

import math

import numpy as np

from bcibroad.utils.arrays import Array

_BLOCK_SIZE = 32
#: Whitened powers are about 1. The floor keeps the logarithm of a flat channel finite.
_MIN_POWER = 1e-6
#: The weight of a baseline's initial value, as a fraction of its time constant.
_INITIAL_WEIGHT = 0.2


class ExponentialMean:
    """An exponential moving average over rows, with the time constant `n_frames`."""

    def __init__(self, n_frames: float, initial: Array) -> None:
        self.value = initial
        decay, indices = math.exp(-1 / n_frames), np.arange(_BLOCK_SIZE)
        self._rate = 1 - decay
        lags = np.abs(indices[:, None] - indices)
        self._input_weights = np.tril((1 - decay) * decay**lags).astype(initial.dtype)
        self._state_weights = (decay ** (indices[:, None] + 1)).astype(initial.dtype)

    def update(self, rows: Array) -> Array:
        """Return the average after each of `rows` (n, n_columns)."""
        if len(rows) > _BLOCK_SIZE:  # Products of blocks are several times faster than lfilter.
            starts = range(0, len(rows), _BLOCK_SIZE)
            return np.concatenate([self.update(rows[i : i + _BLOCK_SIZE]) for i in starts])
        if (count := len(rows)) == 1:  # The live case, where the number of calls sets the time.
            self.value = self.value + self._rate * (rows[0] - self.value)
            return self.value[None]
        means = self._input_weights[:count, :count].dot(rows)
        means += self._state_weights[:count] * self.value
        self.value = means[-1]
        return means


class LogPowerSmoother(ExponentialMean):
    """Smooths powers, and takes their logarithm."""

    def transform(self, powers: Array) -> Array:
        """Return the smoothed log power after each of `powers` (n, n_features)."""
        return np.log(self.update(powers) + _MIN_POWER)


class Baseline:
    """A weighted running mean of features, which follows their drift."""

    def __init__(self, n_frames: float, initial: Array) -> None:
        self._sums = ExponentialMean(n_frames, _INITIAL_WEIGHT * initial)
        self._weights = ExponentialMean(n_frames, np.full(1, _INITIAL_WEIGHT, initial.dtype))

    @property
    def value(self) -> Array:
        """The current mean."""
        return self._sums.value / self._weights.value

    def subtract(self, features: Array, weights: Array) -> Array:
        """Add `features` (n, n_features) with `weights` (n, 1), and return their deviations."""
        return features - self._sums.update(features * weights) / self._weights.update(weights)
