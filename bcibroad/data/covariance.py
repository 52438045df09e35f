"""Covariances of trials, and the space that they span."""

import numpy as np

from bcibroad.utils.arrays import Array

#: Trials are centered in batches of this many values, which fit in the CPU cache.
CACHED_VALUES = 2**16
#: Relative to the largest eigenvalue: above 16-bit rounding, and below the weakest real EEG.
RANK_TOLERANCE = 3e-7
#: In a mean covariance, a trial counts with at most this multiple of the median power.
MAX_POWER_RATIO = 3.0


def compute_covariances(X: Array) -> Array:
    """Compute the covariances (..., n_channels, n_channels) of X (..., n_channels, n_times)."""
    n_channels, n_times = X.shape[-2:]
    trials = X.reshape(-1, n_channels, n_times)
    result = np.empty((len(trials), n_channels, n_channels))
    step = max(CACHED_VALUES // (n_channels * n_times), 1)
    for start in range(0, len(trials), step):
        rows = slice(start, start + step)
        centered = trials[rows] - trials[rows].mean(axis=-1, keepdims=True)
        result[rows] = centered @ centered.mT / n_times
    return result.reshape(*X.shape[:-1], n_channels)


def compute_correlations(covariance: Array) -> tuple[Array, Array]:
    """Return the correlation matrices, and the inverse standard deviations (0 where flat)."""
    variances = np.einsum("...ii->...i", covariance)
    is_varying = variances > 1e-14 * variances.max(axis=-1, keepdims=True)
    scales = np.divide(
        1, np.sqrt(np.abs(variances)), out=np.zeros(is_varying.shape), where=is_varying
    )
    return covariance * scales[..., None] * scales[..., None, :], scales


def find_nonzero_eigenvalues(values: Array) -> Array:
    """Mark the nonzero ones among the ascending eigenvalues of correlation matrices.

    Referencing, interpolation and ICA reduce the rank. It is estimated from correlations,
    so that one high-variance channel does not hide the others.
    """
    return values > RANK_TOLERANCE * values[..., -1:]


def compute_whitener(covariance: Array) -> Array:
    """Compute W (rank, n_channels) with W C Wᵀ = I, on the range of the covariance C."""
    correlation, scales = compute_correlations(covariance)
    values, vectors = np.linalg.eigh(correlation)
    kept = find_nonzero_eigenvalues(values)
    return (vectors[:, kept] / np.sqrt(values[kept])).T * scales


def reconstruct_matrices(vectors: Array, values: Array) -> Array:
    """Build symmetric matrices from their eigenvectors (columns) and eigenvalues."""
    return (vectors * values[..., None, :]) @ vectors.mT


def compute_clipping_weights(powers: Array) -> Array:
    """Compute weights that limit each trial to `MAX_POWER_RATIO` times the median power."""
    limit = MAX_POWER_RATIO * np.median(powers) or powers.max() or 1.0
    return limit / np.maximum(powers, limit)


def compute_mean_covariance(signals: Array) -> Array:
    """Compute the mean covariance of centered trials, weighted by `compute_clipping_weights`."""
    weights = compute_clipping_weights(np.einsum("nct,nct->n", signals, signals))
    scaled = signals * np.sqrt(weights)[:, None, None]
    rows = scaled.swapaxes(0, 1).reshape(signals.shape[1], -1)
    return rows @ rows.T / rows.shape[1]
