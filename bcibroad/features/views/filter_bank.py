"""The filter-bank view: cross-spectra in several bands and time windows."""

import math
from itertools import pairwise

import numpy as np

from bcibroad.data.covariance import compute_mean_covariance
from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband
from bcibroad.features.views.base import (
    View,
    compute_principal_axes,
    fit_ridge,
    make_batches,
)
from bcibroad.features.views.geometry import (
    compute_ridge_whitener,
    damp_bursts,
    make_gaussian_windows,
    map_to_tangent_space,
)
from bcibroad.utils.arrays import Array

#: Band edges are evenly spaced in log(frequency + this offset in Hz).
FREQUENCY_OFFSET = 4.0
#: One more band takes the rest of the passband, up to this frequency in Hz.
MAX_FREQUENCY = 128.0
#: Width of the taper at each edge of a band, as a fraction of the band.
TRANSITION_WIDTH = 0.75
#: Each band is scaled by this power of its width.
BANDWIDTH_EXPONENT = 0.2


class FilterBankView(View):
    """Tangent matrices of the cross-spectra in overlapping bands and Gaussian windows.

    A Hermitian matrix is stored as the real matrix Re + ``phase_weight`` * Im, in which the
    symmetric and the antisymmetric part stay orthogonal.

    Parameters
    ----------
    n_windows : int, default=4
        Number of time windows.
    band : (float, float), default=(4, 48)
        Range of the narrow bands in Hz, within the trials' passband.
    band_density : float, default=5
        Number of bands per unit of log frequency.
    window_width : float, default=0.7
        Standard deviation of a window over the windows' spacing.
    ridge : float, default=0.003
        Added to the eigenvalues of each band's correlation matrix before whitening.
    damping : float, default=0.2
        Each sample is divided by this power of its energy over all channels.
    saturation : float, default=0.4
        See `map_to_tangent_space`.
    phase_weight : float, default=0.7
        Weight of the imaginary parts.
    contrast : float, default=0.55
        Exponent of a direction's relevance in the projection. It is less with few channels.
    max_features : int, default=6000
        Only this many entries, those that the projection amplifies most, become features.

    Attributes
    ----------
    filters_, covariance_ : ndarray of shape (n_channels, n_channels)
        Spatial filters by falling relevance, and the mean covariance, of the most relevant band.
    """

    def __init__(
        self,
        n_windows: int = 4,
        band: tuple[float, float] = (4.0, 48.0),
        band_density: float = 5.0,
        window_width: float = 0.7,
        ridge: float = 0.003,
        damping: float = 0.2,
        saturation: float = 0.4,
        phase_weight: float = 0.7,
        contrast: float = 0.55,
        max_features: int = 6000,
    ) -> None:
        self.n_windows = n_windows
        self.band = band
        self.band_density = band_density
        self.window_width = window_width
        self.ridge = ridge
        self.damping = damping
        self.saturation = saturation
        self.phase_weight = phase_weight
        self.contrast = contrast
        self.max_features = max_features

    def fit_embed(self, spectra: Array, passband: Passband) -> Array:
        bins_per_hz = 2 * passband.duration
        limits = np.add(passband.select_bins(*self.band), FREQUENCY_OFFSET * bins_per_hz)
        n_bands = max(round(self.band_density * math.log(limits[1] / limits[0])), 1)
        edges = np.geomspace(limits[0], limits[1], n_bands + 1) - FREQUENCY_OFFSET * bins_per_hz
        top = passband.select_bins(0, MAX_FREQUENCY)[1]
        if top > 1.2 * edges[-1]:
            edges = np.append(edges, top)
        widths = np.minimum(np.diff(edges), np.diff(edges)[n_bands - 1])
        self.covariances_ = []
        bins = np.arange(passband.start, passband.stop)
        self.starts_, self.bases_, self.whiteners_, self.windows_ = [], [], [], []
        for (low, high), width in zip(pairwise(edges), widths, strict=True):
            transition = max(TRANSITION_WIDTH * width, 2)
            ramp = np.minimum(bins - low, high - bins) / transition + 0.5
            taper = np.sin(np.pi / 2 * np.minimum(ramp[ramp > 0], 1)).astype(np.float32)
            start = int(bins[ramp > 0][0])
            covariance = compute_mean_covariance(spectra[..., start : start + len(taper)] * taper)
            basis = _make_baseband_basis(taper)
            self.covariances_.append(covariance)
            self.starts_.append(start)
            self.bases_.append(basis)
            self.whiteners_.append(compute_ridge_whitener(covariance, self.ridge))
            self.windows_.append(
                make_gaussian_windows(self.n_windows, basis.shape[1] // 2, self.window_width)
            )
        # A wider band has more samples, so less of its variance is estimation noise.
        self.gains_ = widths.astype(np.float32)[:, None, None, None] ** BANDWIDTH_EXPONENT
        return self.embed(spectra)

    def embed(self, spectra: Array) -> Array:
        """Return tangent matrices (n_trials, n_bands, n_windows, n_channels, n_channels)."""
        shape = len(self.bases_), self.n_windows, spectra.shape[1], spectra.shape[1]
        embeddings = np.empty((len(spectra), *shape), np.float32)
        for batch in make_batches(embeddings):
            cross_spectra = np.empty(embeddings[batch].shape, np.complex64)
            bands = zip(self.starts_, self.bases_, self.whiteners_, self.windows_, strict=True)
            for index, (start, basis, whitener, windows) in enumerate(bands):
                baseband = whitener @ spectra[batch, :, start : start + len(basis)] @ basis
                baseband = damp_bursts(baseband.view(np.complex64), self.damping)[:, None]
                np.matmul(baseband * windows[:, None], baseband.conj().mT, cross_spectra[:, index])
            tangents = map_to_tangent_space(cross_spectra, self.saturation)
            np.multiply(tangents.imag, self.phase_weight, embeddings[batch])
            embeddings[batch] += tangents.real
            embeddings[batch] *= self.gains_
        return embeddings

    def fit_projection(self, embeddings: LabeledArray) -> float:
        weights, correlation = fit_ridge(embeddings, 1.0)
        relevance = (weights @ weights.mT + weights.mT @ weights).sum(axis=(0, 2))
        # A source tends to be informative in more than one band.
        values, vectors = compute_principal_axes(relevance + relevance.mean(axis=0) / 2)
        gains = values ** (self.contrast * max(1 - 2 / values.shape[-1], 0))
        self.axes_ = np.ascontiguousarray((vectors * gains[:, None])[:, None])
        products = np.repeat((gains[:, :, None] * gains[:, None])[:, None], self.n_windows, axis=1)
        self.columns_ = np.sort(np.argsort(-products, None, "stable")[: self.max_features])
        best = values[:, 0].argmax()
        self.filters_ = vectors[best].T @ self.whiteners_[best]
        self.covariance_ = self.covariances_[best]
        return correlation

    def project(self, embeddings: Array) -> Array:
        features = np.empty((len(embeddings), len(self.columns_)), np.float32)
        for batch in make_batches(embeddings):
            projected = self.axes_.mT @ embeddings[batch] @ self.axes_
            projected.reshape(len(projected), -1).take(self.columns_, 1, features[batch], "clip")
        return features


def _make_baseband_basis(taper: Array) -> Array:
    """Return the map from a band's cosine coefficients to its critically sampled analytic signal.

    Real and imaginary parts are interleaved. Unlike a Fourier transform, the cosine transform
    does not wrap the trial's end onto its start.
    """
    n_times = math.ceil(len(taper) / 2)
    phases = np.outer(np.arange(len(taper)), np.arange(0.5, n_times)) * np.pi / n_times
    basis = taper[:, None] * np.exp(1j * phases) / math.sqrt(2 * len(taper))
    return basis.astype(np.complex64).view(np.float32)
