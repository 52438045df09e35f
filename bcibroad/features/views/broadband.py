"""The broadband view: covariances of all channels over the mu and beta bands."""

import numpy as np
from scipy import fft

from bcibroad.data.covariance import compute_mean_covariance
from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband, compute_signals
from bcibroad.features.views.base import (
    View,
    compute_principal_axes,
    fit_ridge,
    make_batches,
)
from bcibroad.features.views.geometry import (
    compute_ridge_power,
    compute_ridge_whitener,
    damp_bursts,
    make_gaussian_windows,
    map_to_tangent_space,
)
from bcibroad.utils.arrays import Array, subsample_rows

#: Frequency ranges in Hz: that of the view, and that of the mu rhythm.
BAND, MU_BAND = (8.0, 32.0), (9.0, 14.0)
#: There is one window for each second of a trial, up to this number.
MAX_WINDOWS = 3
#: The fraction of a trial that precedes the desynchronization.
ONSET_FRACTION = 0.15
#: The whitener and the prior are estimated from at most this many trials.
MAX_REFERENCE_TRIALS = 100
#: The ridge nearly interpolates few trials, which cancels strong sources that carry no class.
PENALTY_PER_TRIAL = 3e-4


class BroadbandView(View):
    """Tangent matrices of all channels in a few time windows, along a few sources.

    With many channels and few trials the labels cannot locate the sources alone, so a label-free
    prior favors directions that look like sensorimotor sources.

    Parameters
    ----------
    rank : int, default=12
        Number of sources in each window.
    damping : float, default=0.3
        Each sample is divided by this power of its energy over all channels.
    saturation : float, default=0.3
        See `map_to_tangent_space`.
    contrast : float, default=0.65
        Exponent of a source's relevance in the projection.
    mu_prior, variance_prior, change_prior : float, default=0.25, 0.1, 0.15
        Exponents of the prior's factors: a direction's fraction of mu power, its variance at the
        sensors, and the squared change of its power after the start of the trial.

    Attributes
    ----------
    filters_ : ndarray of shape (n_channels, n_channels)
        Spatial filters, the most relevant first.
    covariance_ : ndarray of shape (n_channels, n_channels)
        The channels' mean covariance in the band.
    """

    def __init__(
        self,
        rank: int = 12,
        damping: float = 0.3,
        saturation: float = 0.3,
        contrast: float = 0.65,
        mu_prior: float = 0.25,
        variance_prior: float = 0.1,
        change_prior: float = 0.15,
    ) -> None:
        self.rank = rank
        self.damping = damping
        self.saturation = saturation
        self.contrast = contrast
        self.mu_prior = mu_prior
        self.variance_prior = variance_prior
        self.change_prior = change_prior

    def fit_embed(self, spectra: Array, passband: Passband) -> Array:
        self.bins_ = passband.select_bins(*BAND)
        frequencies = passband.compute_frequencies(*self.bins_)
        sample = subsample_rows(spectra, MAX_REFERENCE_TRIALS)
        self.covariance_ = compute_mean_covariance(sample[..., slice(*self.bins_)])
        self.whitener_ = compute_ridge_whitener(self.covariance_, 0.005)
        signals = self._compute_damped_signals(sample)
        mean = compute_mean_covariance(signals)
        self.recentering_ = compute_ridge_power(mean, -0.5, 0.05)
        self.prior_ = self._compute_prior(signals, mean, frequencies)
        times = np.linspace(0, 1, len(frequencies), dtype=np.float32)
        n_windows = min(max(round(passband.duration), 1), MAX_WINDOWS)
        self.windows_ = make_gaussian_windows(n_windows, len(times), 0.6)
        # Imagery sets in over the first fifth of a trial, and then fades.
        self.windows_ *= np.minimum(0.7 + 1.5 * times, 1) * (1.3 - times)
        return self.embed(spectra)

    def embed(self, spectra: Array) -> Array:
        """Return tangent matrices (n_trials, n_windows, n_channels, n_channels)."""
        embeddings = np.empty((len(spectra), len(self.windows_), *self.prior_.shape), np.float32)
        for batch in make_batches(embeddings):
            signals = (self.recentering_ @ self._compute_damped_signals(spectra[batch]))[:, None]
            covariances = signals * self.windows_[:, None] @ signals.mT
            tangents = map_to_tangent_space(covariances, self.saturation)
            np.matmul(self.prior_ @ tangents, self.prior_.T, embeddings[batch])
        return embeddings

    def fit_projection(self, embeddings: LabeledArray) -> float:
        weights, correlation = fit_ridge(embeddings, PENALTY_PER_TRIAL * len(embeddings.X))
        relevance = (weights @ weights).sum(axis=0)
        values, vectors = compute_principal_axes(relevance)
        self.axes_ = vectors[..., : self.rank] * values[:, None, : self.rank] ** self.contrast
        sources = compute_principal_axes(relevance.sum(axis=0))[1]
        self.filters_ = sources.T @ self.prior_ @ self.recentering_ @ self.whitener_
        return correlation

    def project(self, embeddings: Array) -> Array:
        return (self.axes_.mT @ embeddings @ self.axes_).reshape(len(embeddings), -1)

    def _compute_damped_signals(self, spectra: Array) -> Array:
        signals = compute_signals(self.whitener_ @ spectra[..., slice(*self.bins_)])
        return damp_bursts(signals, self.damping)

    def _compute_prior(self, signals: Array, mean: Array, frequencies: Array) -> Array:
        """Return the map that scales each whitened direction by its prior relevance."""
        whitener = compute_ridge_power(mean, -0.5, 1e-4)
        is_mu = (MU_BAND[0] <= frequencies) & (frequencies < MU_BAND[1])
        mu = compute_mean_covariance(fft.dct(signals, norm="ortho")[..., is_mu | ~is_mu.any()])
        prior = compute_ridge_power(whitener @ (mu + 0.04 * mean) @ whitener, self.mu_prior)
        filters = self.recentering_ @ self.whitener_ * np.sqrt(self.covariance_.diagonal())
        prior @= compute_ridge_power(filters @ filters.T, -self.variance_prior, 0.01)
        onset = compute_mean_covariance(signals[..., : int(ONSET_FRACTION * len(is_mu)) + 1])
        change = whitener @ (onset - mean) @ whitener
        prior = compute_ridge_power(change @ change.T, self.change_prior, 1.0) @ prior
        return prior / np.linalg.norm(prior)
