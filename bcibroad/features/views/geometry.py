"""Whitening, time windows and the tangent map, as all views use them."""

import math

import numpy as np

from bcibroad.data.covariance import (
    compute_correlations,
    find_nonzero_eigenvalues,
    reconstruct_matrices,
)
from bcibroad.utils.arrays import Array

#: Added to powers of whitened signals, so that a flat trial has a finite logarithm.
#: Stored models depend on it.
MIN_POWER = 1e-9


def compute_ridge_power(matrix: Array, exponent: float, ridge: float = 0.0) -> Array:
    """Return (M + ridge * mean eigenvalue * I) ** exponent for a positive semidefinite M."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.abs(values) + (ridge + 1e-7) * (np.abs(values).mean() or 1.0)
    return reconstruct_matrices(vectors, values**exponent)


def compute_ridge_whitener(covariance: Array, ridge: float) -> Array:
    """Return a symmetric whitener of the channels' correlations, applied after their gains.

    Directions outside the range get no weight, because another recording may have signal there.
    """
    correlation, scales = compute_correlations(covariance.astype(float))
    values, vectors = np.linalg.eigh(correlation)
    gains = find_nonzero_eigenvalues(values) / np.sqrt(np.abs(values) + ridge)
    return (reconstruct_matrices(vectors, gains) * scales).astype(np.float32)


def damp_bursts(signals: Array, exponent: float, floor: float = MIN_POWER) -> Array:
    """Divide each sample, in place, by a power of its mean energy over the channels."""
    components = signals.view(np.float32)
    energies = np.einsum("nct,nct->nt", components, components) / signals.shape[1]
    if np.iscomplexobj(signals):
        energies = np.repeat(energies[:, ::2] + energies[:, 1::2], 2, axis=1)
    components *= ((energies + floor) ** -exponent)[:, None]
    return signals


def make_gaussian_windows(n_windows: int, n_times: int, width: float) -> Array:
    """Return evenly spaced windows of unit sum. ``width`` is their SD over their spacing."""
    times = (np.arange(n_times) + 0.5) * n_windows / n_times
    windows = np.exp(-0.5 * ((times - np.arange(0.5, n_windows)[:, None]) / width) ** 2) + 1e-9
    return (windows / windows.sum(axis=1, keepdims=True)).astype(np.float32)


def map_to_tangent_space(covariances: Array, saturation: float) -> Array:
    """Return a bounded approximation of log(C), up to a constant, for whitened Hermitian C.

    With n the size, the map is log(tr C) I - a (I - C / tr C)^m, where m is the power of two
    nearest to ``saturation * n``, and a gives slope 1 at the identity. It takes log2(m) matrix
    products, several times less than an eigendecomposition, and is defined for singular C.
    The input is overwritten.
    """
    size = covariances.shape[-1]
    traces = np.einsum("...ii->...", covariances).real[..., None] + MIN_POWER
    covariances *= -1 / traces[..., None]
    _get_diagonals(covariances)[:] += 1
    n_squarings = max(round(math.log2(saturation * size)), 1)
    for _ in range(n_squarings):
        covariances = covariances @ covariances
    exponent = 2**n_squarings
    covariances *= -size / exponent / (1 - 1 / max(size, 2)) ** (exponent - 1)
    _get_diagonals(covariances)[:] += np.log(traces)
    return covariances


def _get_diagonals(matrices: Array) -> Array:
    """Return a writable view of the diagonals."""
    return np.einsum("...ii->...i", matrices)
