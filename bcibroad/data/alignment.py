"""Euclidean alignment: whiten a session or subject by its mean covariance."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from bcibroad.data.covariance import (
    RANK_TOLERANCE,
    compute_clipping_weights,
    compute_correlations,
    compute_covariances,
    compute_mean_covariance,
    find_nonzero_eigenvalues,
    reconstruct_matrices,
)
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: Before any fit, a trial whose power is further from the prior's is rescaled to the prior's.
MAX_PRIOR_RATIO = 2.0


class EuclideanAlignment(TransformerMixin, BaseEstimator):
    """Align trials so that their mean covariance is the identity, or a given matrix.

    With R the mean covariance of the fitted trials, each trial X becomes T^(1/2) R^(-1/2) X,
    where T is `target` [1]_. No labels are used. A trial counts with at most three times the
    median power, so that an artifact cannot dominate R. Rank-deficient data stay so.

    Parameters
    ----------
    prior : ndarray of shape (n_channels, n_channels), optional
        The covariance to start from, such as that of the training trials. Once there are
        trials, it is rescaled to their median power, so their gain does not matter. Until then, a
        trial with over twice or under half its power is rescaled to that power.
    target : ndarray of shape (n_channels, n_channels), optional
        The mean covariance after alignment. By default, the identity.
    prior_weight : float, default=1.0
        The number of trials that `prior` counts as.
    max_trials : int, optional
        Use only this many of the latest trials, to follow drift. They displace the prior too.

    Attributes
    ----------
    reference_ : ndarray of shape (n_channels, n_channels)
        R. With a prior, it and the two matrices are available before fitting.
    matrix_ : ndarray of shape (n_channels, n_channels)
        The alignment: ``transform(X)`` is ``matrix_ @ X``.
    inverse_matrix_ : ndarray of shape (n_channels, n_channels)
        Maps aligned signals back to the channels.

    References
    ----------
    .. [1] H. He and D. Wu, "Transfer learning for brain-computer interfaces: a Euclidean space
       data alignment approach", IEEE Trans. Biomed. Eng. 67(2), 399-410, 2020.

    Examples
    --------
    >>> import numpy as np
    >>> from bcibroad import EuclideanAlignment
    >>> X = np.random.default_rng(0).normal(size=(20, 2, 100)) * [[5], [2]]
    >>> EuclideanAlignment().fit_transform(X).var(axis=2).mean(axis=0).round(6)
    array([1., 1.])
    """

    def __init__(
        self,
        prior: Array | None = None,
        *,
        target: Array | None = None,
        prior_weight: float = 1.0,
        max_trials: int | None = None,
    ) -> None:
        self.prior = prior
        self.target = target
        self.prior_weight = prior_weight
        self.max_trials = max_trials

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Estimate the mean covariance, discarding earlier trials.

        Parameters
        ----------
        X : Trials, Epochs or array-like of shape (n_trials, n_channels, n_times)
            An array of shape (n_channels, n_times) is one trial.
        y : ignored

        Returns
        -------
        self : EuclideanAlignment
        """
        for name in ("_sum", "_reference", "_matrix", "_target_root"):
            self.__dict__.pop(name, None)
        return self.partial_fit(X)

    def partial_fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Add trials to the mean covariance. The parameters are those of `fit`."""
        X = self._validate_signals(X)
        if not self.prior_weight >= 0:
            raise InputError(f"`prior_weight` must be at least 0, got {self.prior_weight!r}.")
        if not (self.max_trials is None or self.max_trials >= 1):
            raise InputError(f"`max_trials` must be at least 1, got {self.max_trials!r}.")
        if not hasattr(self, "_sum"):
            self._sum = _ClippedSum(self.max_trials)
        total, powers = self._sum.add_covariances(compute_covariances(X.reshape(-1, *X.shape[-2:])))
        prior_weight = 0.0
        if self.prior is not None:
            prior_weight = min(self.prior_weight, (self.max_trials or np.inf) - len(powers))
            scale = np.median(powers) / np.trace(self.prior) or 1.0
            total = total + prior_weight * scale * self.prior
        self._reference = total / (len(powers) + prior_weight)
        self.__dict__.pop("_matrix", None)
        return self

    def transform(self, X: Any) -> Array:
        """Align trials.

        Parameters
        ----------
        X : Trials, Epochs or array-like of shape (..., n_channels, n_times)

        Returns
        -------
        aligned : ndarray of shape (..., n_channels, n_times)
        """
        X = self._validate_signals(X)
        aligned = self.matrix_ @ X
        if not hasattr(self, "_reference"):  # Only the trial itself can show another gain.
            ratios = X.var(axis=-1).sum(axis=-1) / np.trace(self.reference_)
            is_other_gain = (ratios > MAX_PRIOR_RATIO) | (ratios < 1 / MAX_PRIOR_RATIO)
            aligned /= np.sqrt(np.where(is_other_gain & (ratios > 0), ratios, 1))[..., None, None]
        return aligned

    def transform_past(self, X: Any) -> Array:
        """Align each trial on the prior and the trials before it, then add it to the mean.

        No trial influences its own alignment or an earlier one, as in live use.

        Parameters
        ----------
        X : Trials, Epochs or array-like of shape (n_trials, n_channels, n_times)
            In recording order.

        Returns
        -------
        aligned : ndarray of shape (n_trials, n_channels, n_times)
        """
        X = self._validate_signals(X)
        aligned = np.empty(X.shape)
        for index, trial in enumerate(X):
            aligned[index] = self.transform(trial)
            self.partial_fit(trial)
        return aligned

    @property
    def reference_(self) -> Array:
        if (reference := getattr(self, "_reference", self.prior)) is None:
            raise NotFittedError("Call fit, or construct the EuclideanAlignment with a `prior`.")
        return reference

    @property
    def matrix_(self) -> Array:
        if not hasattr(self, "_matrix"):
            self._matrix: Array = compute_matrix_power(self.reference_)
            if self.target is not None:
                if not hasattr(self, "_target_root"):
                    self._target_root = compute_matrix_power(self.target, 0.5)
                self._matrix = self._target_root @ self._matrix
        return self._matrix

    @property
    def inverse_matrix_(self) -> Array:
        root = compute_matrix_power(self.reference_, 0.5)
        return root if self.target is None else root @ compute_matrix_power(self.target)

    def _validate_signals(self, X: Any) -> Array:
        X = np.asarray(X.get_data() if hasattr(X, "get_data") else X, dtype=float)
        if X.ndim not in (2, 3) or not X.size:
            raise InputError(
                f"X must have the shape (n_trials, n_channels, n_times), got {X.shape}."
            )
        if not np.isfinite(X).all():
            raise InputError("X holds NaN or infinity.")
        if self.__sklearn_is_fitted__() and X.shape[-2] != len(self.reference_):
            raise InputError(
                f"X has {X.shape[-2]} channels, but the alignment has {len(self.reference_)}."
            )
        return X

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_reference") or self.prior is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class _ClippedSum:
    """The sum of the latest covariances, weighted by `compute_clipping_weights`."""

    def __init__(self, max_count: int | None) -> None:
        self._max_count = max_count
        self._covariances: list[Array] = []
        self._powers, self._weights, self._total = np.empty(0), np.empty(0), np.zeros(())

    def add_covariances(self, covariances: Array) -> tuple[Array, Array]:
        """Return the new sum, and the power of each of its terms."""
        self._covariances.extend(covariances)
        powers = np.append(self._powers, np.einsum("nii->n", covariances))
        start = max(len(powers) - (self._max_count or len(powers)), 0)
        weights = np.append(np.zeros(start), compute_clipping_weights(powers[start:]))
        # Few weights change, so the sum is updated, unless cancellation would cost precision.
        changes = weights - np.append(self._weights, np.zeros(len(covariances)))
        if np.abs(changes) @ powers >= weights @ powers:
            changes, self._total = weights, np.zeros(covariances.shape[1:])
        for index in np.flatnonzero(changes):
            self._total = self._total + changes[index] * self._covariances[index]
        del self._covariances[:start]
        self._powers, self._weights = powers[start:], weights[start:]
        return self._total, self._powers


def compute_reference_covariance(X: Array) -> Array:
    """Compute the mean covariance (n_channels, n_channels) of trials, robustly to artifacts."""
    return compute_mean_covariance(X - X.mean(axis=-1, keepdims=True))


def compute_matrix_power(covariances: Array, exponent: float = -0.5) -> Array:
    """Raise positive semidefinite matrices to a power on their range.

    Parameters
    ----------
    covariances : ndarray of shape (..., n_channels, n_channels)
        They may be rank deficient.
    exponent : float, default=-0.5
        Exponent of the nonzero eigenvalues.

    Returns
    -------
    powers : ndarray of shape (..., n_channels, n_channels)
    """
    values, vectors = np.linalg.eigh(covariances)
    in_range = values > 0
    # Scaling to correlations raises the condition number by at most the number of channels.
    if not (values[..., 0] > values.shape[-1] * RANK_TOLERANCE * values[..., -1]).all():
        correlations = compute_correlations(covariances)[0]
        in_range &= find_nonzero_eigenvalues(np.linalg.eigvalsh(correlations))
    powers = np.power(values, exponent, out=np.zeros(values.shape), where=in_range)
    return reconstruct_matrices(vectors, powers)
