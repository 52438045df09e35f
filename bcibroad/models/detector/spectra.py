"""The detector's features: band powers of short frames, for channels and for spatial filters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.defaults import Span
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.utils.arrays import Array

#: The evoked response to a cue and eye movements lie below this band.
BAND = (8.0, 45.0)
FREQUENCIES = (9, 11, 13, 15, 18, 21, 24, 27, 31, 35, 40)
MAINS_FREQUENCIES = (50, 60)
FRAME_SECONDS = 0.4
#: More channels add cost and variance, but no accuracy.
MAX_CHANNELS = 24
#: Spatial filters for each class against the others, and for imagery against rest.
N_FILTERS = 2
#: Shrinkage of the class covariances toward the identity, after whitening.
SHRINKAGE = 0.05
#: The weight of the adjacent frequency's estimates.
FREQUENCY_COUPLING = 0.6

_ROW_DISTANCES = {"c": 0.0, "fcc": 1, "ccp": 1, "cfc": 1, "fc": 2, "cp": 2, "ffc": 3, "cpp": 3}
_ROW_DISTANCES |= {"t": 2, "f": 4.5, "p": 4}


@dataclass(frozen=True, eq=False)
class BandPowers:
    """Power at each frequency, of each of that frequency's spatial filters.

    Attributes
    ----------
    band : (float, float)
        Pass band of the continuous signal that the frames are cut from, in Hz.
    channels : ndarray of shape (n_used_channels,)
        Indices into the model's channels.
    kernel : ndarray of shape (n_frame_times, 2 * n_frequencies)
        Tapered complex sinusoids, with real and imaginary parts interleaved.
    filters : ndarray of shape (n_frequencies, n_used_channels, 2 * n_filters)
        Complex spatial filters, interleaved likewise.
    smoothing_seconds : float
        Time constant with which powers are smoothed before their logarithm is taken.
    """

    band: Span
    channels: Array
    kernel: Array
    filters: Array
    smoothing_seconds: float = 0.25

    @cached_property
    def _complex_filters(self) -> Array:
        return np.ascontiguousarray(self.filters, dtype=float).view(complex)

    def transform(self, frames: Array) -> Array:
        """Map frames (n, n_used_channels, n_frame_times) to powers (n, n_features)."""
        return compute_powers(compute_spectra(frames, self.kernel) @ self._complex_filters)


def choose_band(sfreq: float) -> Span:
    """Limit `BAND` to what the sampling rate `sfreq` holds."""
    return BAND[0], min(BAND[1], 0.45 * sfreq)


def replace_band(preprocessing: Preprocessing, band: Span) -> Preprocessing:
    """Return `preprocessing` with `band` as the only band-pass of the continuous signal."""
    return replace(preprocessing, band=band, filter_start=None, continuous_band=None)


def choose_channels(ch_names: Sequence[str]) -> Array:
    """Return the indices of up to `MAX_CHANNELS` channels, the nearest to the motor cortex."""
    rows, columns = np.array([locate_electrode(name) for name in ch_names]).T
    distances = np.nan_to_num(rows + 1.5 * np.maximum(np.abs(columns) - 2, 0), nan=9)
    # Channels of unknown position are taken from all over the montage.
    tie_breaks = np.arange(len(ch_names)) * (5**0.5 - 1) / 2 % 1
    return np.sort(np.lexsort((tie_breaks, distances))[:MAX_CHANNELS])


def make_kernel(sfreq: float) -> Array:
    """Make the `BandPowers.kernel` for the sampling rate `sfreq`."""
    n_times = int(FRAME_SECONDS * sfreq)
    times = np.arange(n_times)[:, None] / sfreq
    # A Hann taper that is skewed toward the newest samples responds sooner.
    taper = np.sin(np.pi * ((np.arange(n_times)[:, None] + 0.5) / n_times) ** 2) ** 2
    frequencies = [f for f in FREQUENCIES if f < choose_band(sfreq)[1]]
    sinusoids = np.exp(2j * np.pi * times * frequencies)
    phases = 2 * np.pi * times * [f for f in MAINS_FREQUENCIES if f < sfreq / 2]
    nuisance = np.hstack([np.ones_like(times), times, np.cos(phases), np.sin(phases)])
    fitted = np.linalg.lstsq(np.sqrt(taper) * nuisance, np.sqrt(taper) * sinusoids)[0]
    return np.ascontiguousarray(taper * (sinusoids - nuisance @ fitted)).view(float)


def compute_spectra(frames: Array, kernel: Array) -> Array:
    """Map frames (n, n_channels, n_frame_times) to spectra (n_frequencies, n, n_channels)."""
    return (frames @ kernel).view(complex).transpose(2, 0, 1)


def compute_powers(spectra: Array) -> Array:
    """Map spectra (n_frequencies, n, n_filters) to powers (n, n_frequencies * n_filters)."""
    return np.square(np.abs(spectra)).transpose(1, 0, 2).reshape(spectra.shape[1], -1)


def fit_whiteners(spectra: Array) -> Array:
    """Compute symmetric whiteners (n_frequencies, n_channels, n_channels), robust to artifacts."""
    powers = np.vecdot(spectra, spectra).real[..., None]
    limits = 10 * np.median(powers, axis=1, keepdims=True)
    clipped = spectra * np.sqrt(limits / np.maximum(powers, limits))
    covariances = (clipped.mT @ clipped.conj()).real.astype(float) / spectra.shape[1]
    values, vectors = np.linalg.eigh(covariances)
    # The ridge keeps the null space of a rank-deficient signal from being amplified.
    scales = (np.abs(values) + 1e-4 * values.mean(axis=1, keepdims=True)) ** -0.5
    return (vectors * scales[:, None]) @ vectors.mT


def sum_cross_spectra(whitened: Array) -> Array:
    """Sum whitened spectra's outer products (n_frequencies, n_channels, n_channels).

    Frames of high power are damped, so that bursts and artifacts do not dominate the sum.
    """
    powers = np.vecdot(whitened, whitened).real[..., None] / whitened.shape[-1] + 0.3
    return (whitened * np.minimum(powers**-0.5, 4 / powers)).mT @ whitened.conj()


def fit_spatial_filters(cross_spectra: Array) -> Array:
    """Fit common spatial patterns at each frequency.

    Parameters
    ----------
    cross_spectra : ndarray of shape (1 + n_commands, n_frequencies, n_channels, n_channels)
        Mean whitened cross-spectra of rest, and then of each command.

    Returns
    -------
    filters : ndarray of shape (n_frequencies, n_channels, n_filters)
        Directions in which each command has least power, and those that best tell imagery from
        rest.
    """
    _, n_frequencies, n_channels, _ = cross_spectra.shape
    shrunk = cross_spectra + SHRINKAGE * np.eye(n_channels)
    rest, *commands = np.einsum("fg,kgij->kfij", make_coupling(n_frequencies), shrunk)
    imagery = np.sum(commands, axis=0)
    contrast = _solve_eigenproblem(imagery, rest)
    filters = [contrast[..., :N_FILTERS], contrast[..., -1:]]
    if len(commands) > 1:
        filters += [_solve_eigenproblem(each, imagery)[..., :N_FILTERS] for each in commands]
    return np.concatenate(filters, axis=-1).conj()


def make_coupling(n_frequencies: int) -> Array:
    """Make the weights (n_frequencies, n_frequencies) with which frequencies share estimates."""
    indices = np.arange(n_frequencies)
    return FREQUENCY_COUPLING ** np.abs(indices[:, None] - indices)


def _solve_eigenproblem(matrices: Array, metrics: Array) -> Array:
    """Return the generalized eigenvectors, in ascending order of their eigenvalues."""
    inverse_factors = np.linalg.inv(np.linalg.cholesky(metrics))
    adjoints = inverse_factors.conj().mT
    return adjoints @ np.linalg.eigh(inverse_factors @ matrices @ adjoints)[1]


def locate_electrode(name: str) -> tuple[float, float]:
    """Return a 10-05 electrode's distance from the row of Cz, and its column; NaN if it is far.

    The distance is in 5% steps. The column is -2 for C3, 0 for Cz and 2 for C4.
    """
    match = re.fullmatch(r"([a-z]+?)(z|\d+)h?", normalize_channel_name(name))
    if not match or match[1] not in _ROW_DISTANCES:
        return np.nan, np.nan
    number = 0 if match[2] == "z" else int(match[2])
    return _ROW_DISTANCES[match[1]], -(number + 1) / 2 if number % 2 else number / 2
