"""The waveform view: the slow signal that is locked to the cue."""

import numpy as np

from bcibroad.data.covariance import compute_mean_covariance
from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband, compute_signals
from bcibroad.features.views.base import (
    View,
    compute_principal_axes,
    fit_ridge,
)
from bcibroad.features.views.geometry import compute_ridge_whitener, damp_bursts
from bcibroad.utils.arrays import Array

#: The view takes this many Hz from the lower edge of the passband.
BANDWIDTH = 10.0
#: The prior on the response's amplitude falls as 1 / frequency above this frequency in Hz.
CORNER_FREQUENCY = 2.0
#: That prior rises after the cue, and then decays to a floor. The times are in seconds.
RISE_TIME, DECAY_TIME, FLOOR = 0.2, 1.0, 0.1
#: With more channels, only this many principal components are used.
MAX_COMPONENTS = 32


class WaveformView(View):
    """The lowest frequencies of the passband as a time series, whitened in space and time.

    Parameters
    ----------
    damping : float, default=0.3
        Each sample is divided by this power of its energy over all channels.
    damping_floor : float, default=0.3
        Added to that energy, whose mean is about 1.
    shrinkage : float, default=3
        Each trial is multiplied by the inverse of its own covariance plus this multiple of the
        identity, which suppresses the directions of its artifacts.
    contrast : float, default=0.5
        Exponent of a direction's relevance in the projection.
    """

    def __init__(
        self,
        damping: float = 0.3,
        damping_floor: float = 0.3,
        shrinkage: float = 3.0,
        contrast: float = 0.5,
    ) -> None:
        self.damping = damping
        self.damping_floor = damping_floor
        self.shrinkage = shrinkage
        self.contrast = contrast

    def fit_embed(self, spectra: Array, passband: Passband) -> Array:
        self.bins_ = passband.select_bins(0, passband.low_frequency + BANDWIDTH)
        frequencies = passband.compute_frequencies(*self.bins_)
        self.mean_ = spectra[..., slice(*self.bins_)].mean(axis=0)
        band = spectra[..., slice(*self.bins_)] - self.mean_
        # Each frequency counts equally in the covariance, whatever the channels' gains.
        amplitudes = _compute_rms(band / _compute_rms(band, (0, 2))[:, None], (0, 1))
        covariance = compute_mean_covariance(band / amplitudes)
        self.whitener_ = compute_ridge_whitener(covariance, 0.01)
        if len(covariance) > MAX_COMPONENTS:
            components = compute_principal_axes(self.whitener_ @ covariance @ self.whitener_.T)[1]
            self.whitener_ = components[:, :MAX_COMPONENTS].T @ self.whitener_
        prior = 1 / np.hypot(frequencies, CORNER_FREQUENCY)
        self.gains_ = prior / _compute_rms(prior, 0) / _compute_rms(self.whitener_ @ band, (0, 1))
        times = passband.tmin + passband.duration * np.arange(0.5, len(prior)) / len(prior)
        decay = np.exp(-np.abs(times) / DECAY_TIME) + FLOOR
        self.window_ = (decay * np.clip(times / RISE_TIME, FLOOR, 1)).astype(np.float32)
        return self.embed(spectra)

    def embed(self, spectra: Array) -> Array:
        """Return weighted signals (n_trials, n_components, n_bins)."""
        band = self.whitener_ @ (spectra[..., slice(*self.bins_)] - self.mean_)
        signals = damp_bursts(compute_signals(band * self.gains_), self.damping, self.damping_floor)
        covariances = signals @ signals.mT / signals.shape[-1]
        covariances += self.shrinkage * np.eye(signals.shape[1], dtype=np.float32)
        return np.linalg.inv(covariances) @ signals * self.window_

    def fit_projection(self, embeddings: LabeledArray) -> float:
        weights, correlation = fit_ridge(embeddings, 1.0)
        values, vectors = compute_principal_axes((weights @ weights.mT).sum(axis=0))
        self.axes_ = vectors * (values + 0.3 * values.mean()) ** self.contrast
        return correlation

    def project(self, embeddings: Array) -> Array:
        return (self.axes_.T @ embeddings).reshape(len(embeddings), -1)


def _compute_rms(values: Array, axis: int | tuple[int, ...]) -> Array:
    """Return the root mean square along ``axis``, with 1 in place of 0."""
    rms = np.sqrt(np.mean(values**2, axis=axis))
    return np.where(rms > 0, rms, 1)
