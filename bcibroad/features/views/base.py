"""The protocol of a view."""

import math
from abc import ABC, abstractmethod

import numpy as np
from sklearn.base import BaseEstimator

from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband
from bcibroad.utils.arrays import Array

#: The ridge regression runs on interleaved blocks of at most this many trials, for linear time.
MAX_BLOCK_TRIALS = 600
#: Trials are embedded in batches of about this many values, which stay in the processor's cache.
BATCH_VALUES = 2**16


class View(BaseEstimator, ABC):
    """A feature group in two stages: a label-free embedding, then a supervised projection.

    The projection amplifies the spatial directions that a ridge regression on the embeddings
    uses, which is one step toward a nuclear-norm penalty. Inner folds refit only the projection.
    Every hyperparameter that a prediction reads is a parameter or a fitted attribute, so that a
    model file stores it.
    """

    @abstractmethod
    def fit_embed(self, spectra: Array, passband: Passband) -> Array:
        """Fit the embedding on spectra (n_trials, n_channels, n_bins), and apply it to them."""

    @abstractmethod
    def embed(self, spectra: Array) -> Array:
        """Return one array for each trial."""

    @abstractmethod
    def fit_projection(self, embeddings: LabeledArray) -> float:
        """Fit the projection, and return the leave-one-out correlation from `fit_ridge`."""

    @abstractmethod
    def project(self, embeddings: Array) -> Array:
        """Return the features (n_trials, n_features) of embeddings."""


def make_batches(rows: Array) -> list[slice]:
    """Split the first axis of ``rows`` into slices of about `BATCH_VALUES` values."""
    size = max(BATCH_VALUES // math.prod(rows.shape[1:]), 1)
    return [slice(start, start + size) for start in range(0, len(rows), size)]


def _compute_kernel(rows: Array) -> Array:
    """Return the centered linear kernel of ``rows``, scaled to a mean diagonal of 1."""
    kernel = (rows @ rows.T).astype(float)
    rounding_error = 1e-6 * kernel.diagonal().mean() or 1.0
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    return kernel / max(kernel.diagonal().mean(), rounding_error)


def fit_ridge(embeddings: LabeledArray, penalty: float) -> tuple[Array, float]:
    """Regress the one-hot classes on the embeddings.

    Returns
    -------
    weights : ndarray of shape (n_targets, ...)
        Scaled to a total norm of 1. Two classes have one target.
    correlation : float
        Of the leave-one-out scores with the targets.
    """
    n_trials, y_encoded = len(embeddings.X), embeddings.y_encoded
    rows = embeddings.X.reshape(n_trials, -1)
    sample_weights = np.ones(n_trials) if embeddings.weights is None else embeddings.weights
    targets = np.eye(y_encoded.max() + 1)[y_encoded, int(y_encoded.max() == 1) :]
    targets -= np.average(targets, axis=0, weights=sample_weights)
    n_blocks = math.ceil(n_trials / MAX_BLOCK_TRIALS)
    blocks = np.argsort(np.argsort(y_encoded, kind="stable")) % n_blocks
    dual, scores = np.empty_like(targets), np.empty_like(targets)
    for index in range(n_blocks):
        block = blocks == index if n_blocks > 1 else slice(None)
        # The large constant is an intercept without a penalty.
        kernel = _compute_kernel(rows[block]) + 1e3 + np.diag(penalty / sample_weights[block])
        inverse = np.linalg.inv(kernel)
        solution = inverse @ targets[block]
        dual[block] = solution - solution.mean(axis=0)
        # Leaving a trial out shifts the intercept against its class, which is undone here.
        residuals = solution / inverse.diagonal()[:, None]
        scores[block] = targets[block] * len(kernel) / (len(kernel) - 1) - residuals
    weights = (dual.T.astype(np.float32) @ rows).reshape(-1, *embeddings.X.shape[1:])
    norms = np.linalg.norm(scores) * np.linalg.norm(targets) + 1e-3
    return weights / (np.linalg.norm(weights) or 1.0), float(np.vdot(scores, targets) / norms)


def compute_principal_axes(relevance: Array) -> tuple[Array, Array]:
    """Return the eigenvalues (descending, relative to the largest of all) and the eigenvectors."""
    values, vectors = np.linalg.eigh(relevance)
    values = np.abs(values[..., ::-1]) + 1e-20
    return values / values.max(), vectors[..., ::-1]


def compute_decision_shares(sizes: dict[str, int], coef: Array, X: Array) -> dict[str, float]:
    """Return the covariance of each named group of columns' score with the whole, as a fraction."""
    coef, centered = np.atleast_2d(coef).T, X - X.mean(axis=0)
    covariances = np.vecdot(coef, centered.T @ (centered @ coef))
    groups = np.split(covariances, np.cumsum(list(sizes.values()))[:-1])
    shares = np.maximum([group.sum() for group in groups], 1e-300)
    return dict(zip(sizes, (shares / shares.sum()).tolist(), strict=True))
