"""The features of `riemann+lpbls` in model files of format version 1. They can only predict.

The constants here are part of that format and must not change.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import fft
from sklearn.base import BaseEstimator

from bcibroad.data.covariance import reconstruct_matrices
from bcibroad.features.base import FeatureStep, Fold, FoldedFeatures, LabeledArray
from bcibroad.features.views.base import compute_decision_shares
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

TILT, DAMPING, BROAD_FLOOR, BROAD_ONSET = -0.5, 0.4, 0.05, 0.7
DELAY_FLOOR, WINDOW_WIDTH, BASELINE_WEIGHT, BASELINE_WIDTH = 0.1, 0.7, 0.15, 0.1
DIAGONAL_WEIGHT, COMMON_POWER_FRACTION = 1.5, 0.7


class Version1Views(FeatureStep):
    """A low-rank broadband covariance, and covariances of delay embeddings in several windows."""

    def __init__(self, rank: int = 12, n_sources: int = 6, n_windows: int = 5) -> None:
        self.rank = rank
        self.n_sources = n_sources
        self.n_windows = n_windows

    def fit_folds(
        self,
        target: LabeledArray,
        folds: Sequence[Fold],
        sources: Sequence[Any] = (),
        seed: int = 0,
    ) -> FoldedFeatures:
        raise InputError("The features of a version 1 model cannot be fitted. Use RiemannViews.")

    def precompute_features(self, X: Array) -> Array:
        return fft.dct(X, norm="ortho")

    def transform_precomputed(self, precomputed: Array) -> Array:
        n_times = precomputed.shape[-1]
        start = min(max(round(self.band_[0] * n_times), 1), n_times - 1)
        band = precomputed[..., start : max(round(self.band_[1] * n_times), start + 1)]
        views = [self._compute_broad_view(band)] if self.axes_.size else []
        views.append(np.array([self._compute_delay_views(trial) for trial in band]))
        features = np.hstack([view.reshape(len(band), -1) for view in views])
        return (features - self.mean_) * self.gains_

    def compute_view_shares(
        self, learner: BaseEstimator, training: LabeledArray
    ) -> dict[str, float]:
        n_broad = self.axes_.shape[1] ** 2
        sizes = {"broad, whole trial": n_broad} if n_broad else {}
        for start, stop in pairwise(np.linspace(0, 100, self.n_windows + 1)):
            name = f"delays, {start:.0f}–{stop:.0f}% of the trial"
            sizes[name] = (len(self.mean_) - n_broad) // self.n_windows
        return compute_decision_shares(sizes, learner.coef_, training.X)

    def _compute_broad_view(self, band: Array) -> Array:
        whitener, recentering, _ = self.broad_view_
        n_bins = band.shape[-1]
        signals = fft.idct(whitener @ band * np.linspace(1, 4, n_bins) ** TILT, norm="ortho")
        signals /= (np.mean(signals**2, axis=1, keepdims=True) + 1e-9) ** DAMPING
        emphasis = np.sqrt(_compute_time_prior(np.linspace(0, 1, n_bins), BROAD_ONSET))
        signals = recentering @ signals * emphasis
        values, vectors = np.linalg.eigh(signals @ signals.mT / n_bins)
        values = np.abs(values) + BROAD_FLOOR * values.mean(axis=-1, keepdims=True)
        return reconstruct_matrices(self.axes_.T @ vectors, np.log(values + 1e-6))

    def _compute_delay_views(self, band: Array) -> Array:
        """Return one trial's views (n_windows, n_lags, n_sources, n_sources)."""
        signals = fft.idct(self.source_filters_ @ band, norm="ortho")
        (n_sources, n_times), n_lags = signals.shape, self.n_lags_
        embedded = np.zeros((n_lags, n_sources, n_times + n_lags - 1))
        for lag in range(n_lags):
            embedded[lag, :, lag : lag + n_times] = signals
        whitened = self.delay_whitener_ @ embedded.reshape(n_lags * n_sources, -1)

        times = np.linspace(0, 1, whitened.shape[1])
        centers = (np.arange(self.n_windows) + 0.5) / self.n_windows
        distances = (times - centers[:, None]) * self.n_windows / WINDOW_WIDTH
        windows = np.exp(-0.5 * np.vstack([times / BASELINE_WIDTH, distances]) ** 2)
        windows /= windows.sum(axis=1, keepdims=True)
        covariances = (whitened * windows[:, None]) @ whitened.T
        identity = np.eye(len(whitened))
        means = np.einsum("wii->w", covariances)[:, None, None] / len(identity) + 1e-6
        tangents = (np.log(means) + 2) * identity
        tangents -= 4 * np.linalg.inv(covariances / means + (1 + DELAY_FLOOR) * identity)

        blocks = tangents.reshape(len(windows), n_lags, n_sources, n_lags, n_sources)
        views = np.stack([np.trace(blocks, lag, 1, 3) for lag in range(n_lags)], axis=1)
        views = views[1:] - self.guided_ * BASELINE_WEIGHT * views[0]
        powers = np.einsum("...ii->...i", views)
        powers[:] = DIAGONAL_WEIGHT * (powers - COMMON_POWER_FRACTION * powers.mean(-1)[..., None])
        lags = np.arange(n_lags)
        scales = np.outer(
            _compute_time_prior(centers, 0.0 if self.guided_ else 1.0),
            np.sqrt(np.where(lags, 2, 1) / (n_lags - lags)),
        )
        return views * scales[..., None, None] * np.outer(self.source_scales_, self.source_scales_)


def _compute_time_prior(times: Array, onset: float) -> Array:
    return np.minimum(onset + (1 - onset) * 5 * times, 1) * (1.3 - times)
