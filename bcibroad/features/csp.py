"""Common spatial patterns, for recordings of any rank."""

import math
from numbers import Integral
from typing import Self

import numpy as np
from sklearn.utils import check_scalar

from bcibroad.data.covariance import compute_covariances, compute_whitener
from bcibroad.features.base import LabeledArray, PoolingStep
from bcibroad.utils.arrays import Array


class CSP(PoolingStep):
    """Log-variance of common spatial patterns, half from each end of the eigenvalue spectrum.

    Parameters
    ----------
    n_filters : int, default=6
        Number of spatial filters, or the rank of the trials if that is lower. With three classes
        or more, each class is contrasted with the rest and gets an equal number, at least two.

    Attributes
    ----------
    filters_ : ndarray of shape (n_filters, n_channels)
        Spatial filters, whose outputs have variance 1 in training.
    patterns_ : ndarray of shape (n_filters, n_channels)
        Covariance of each filter's output with the channels [2]_.

    References
    ----------
    .. [1] H. Ramoser, J. Müller-Gerking and G. Pfurtscheller, "Optimal spatial filtering of single
       trial EEG during imagined hand movement", IEEE Trans. Rehabil. Eng. 8(4), 2000.
    .. [2] S. Haufe et al., "On the interpretation of weight vectors of linear models in
       multivariate neuroimaging", NeuroImage 87, 2014.

    Examples
    --------
    >>> from bcibroad import CSP, simulate_trials
    >>> trials = simulate_trials(20, n_channels=8)
    >>> CSP(n_filters=4).fit_transform(trials.X, trials.y).shape
    (20, 4)
    """

    def __init__(self, n_filters: int = 6) -> None:
        self.n_filters = n_filters

    def precompute_features(self, X: Array) -> Array:
        return compute_covariances(X)

    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        check_scalar(self.n_filters, "n_filters", Integral, min_val=1)
        membership = np.zeros((trials.y_encoded.max() + 1, len(trials.X)))
        membership[trials.y_encoded[rows], rows] = 1
        means = np.tensordot(membership / membership.sum(axis=1, keepdims=True), trials.X, 1)
        grand_mean = means.mean(axis=0)
        whitener = compute_whitener(grand_mean)
        means = whitener @ means @ whitener.T
        if len(means) == 2:
            filters = _compute_filters(means[0], means[1], self.n_filters)
        else:
            count = max(2, math.ceil(self.n_filters / len(means)))
            rest_means = (means.sum(axis=0) - means) / (len(means) - 1)
            pairs = zip(means, rest_means, strict=True)
            filters = np.vstack([_compute_filters(mean, rest, count) for mean, rest in pairs])
        filters = filters @ whitener
        patterns = filters @ grand_mean
        # An eigenvector's sign is arbitrary, so it is fixed to make patterns comparable.
        signs = np.sign(np.take_along_axis(patterns, np.abs(patterns).argmax(1)[:, None], 1))
        self.filters_, self.patterns_ = filters * signs, patterns * signs
        return self

    def transform_precomputed(self, precomputed: Array) -> Array:
        return _compute_log_variances(np.vecdot(self.filters_ @ precomputed, self.filters_))

    def transform_unchecked(self, X: Array) -> Array:
        # Filtering first avoids the covariance of all channels.
        sources = self.filters_ @ X
        sources -= sources.sum(axis=-1, keepdims=True) / X.shape[-1]
        return _compute_log_variances(np.vecdot(sources, sources) / X.shape[-1])


def _compute_log_variances(variances: Array) -> Array:
    return np.log(np.maximum(variances, 1e-10))


def _compute_filters(first: Array, second: Array, count: int) -> Array:
    """Return unit filters for two whitened means, alternating between the spectrum's ends."""
    # A weighted sum of the two is the identity, so their difference has the same eigenvectors.
    filters = np.linalg.eigh(first - second)[1].T
    order = np.arange(len(filters))
    return filters[np.column_stack([order[::-1], order]).ravel()[: min(count, len(filters))]]
