"""The tangent space of shrunk covariances: the features of the field's usual baseline.

pyRiemann is imported on use, since it loads pyplot, which would slow the loading of every model.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from bcibroad.data.covariance import compute_covariances
from bcibroad.features.base import LabeledArray, PoolingStep
from bcibroad.utils.arrays import Array, subsample_rows

#: The mean is only a point of reference, and more trials or iterations barely change a prediction.
MAX_TRIALS = 300
TOLERANCE = 0.3


class TangentSpace(PoolingStep):
    """OAS covariances, mapped to the tangent space at their Riemannian mean ``mean_``."""

    uses_labels = False

    def precompute_features(self, X: Array) -> Array:
        """Return scikit-learn's ``oas`` estimates (Chen et al., 2010), vectorized over trials."""
        sample, (n_channels, n_times) = compute_covariances(X), X.shape[1:]
        mean_variance = np.trace(sample, axis1=1, axis2=2)[:, None, None] / n_channels
        energy = np.mean((sample / mean_variance) ** 2, axis=(1, 2), keepdims=True)
        shrinkage = (energy + 1) / np.maximum((n_times + 1) * (energy - 1 / n_channels), energy + 1)
        return (1 - shrinkage) * sample + shrinkage * mean_variance * np.eye(n_channels)

    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        """Start midway between the arithmetic and the harmonic mean."""
        from pyriemann.geometry.mean import mean_kullback_sym

        self.mean_ = mean_kullback_sym(trials.X[subsample_rows(rows, MAX_TRIALS)])
        return self

    def transform_training_set(self, precomputed: Array) -> Array:
        """Iterate to the Riemannian mean only if the mean tangent vector exceeds `TOLERANCE`."""
        from pyriemann.geometry.mean import mean_riemann

        features = self.transform_precomputed(precomputed)
        if np.linalg.norm(subsample_rows(features, MAX_TRIALS).mean(axis=0)) < TOLERANCE:
            return features
        self.mean_ = mean_riemann(
            subsample_rows(precomputed, MAX_TRIALS), tol=TOLERANCE, init=self.mean_
        )
        return self.transform_precomputed(precomputed)

    def transform_precomputed(self, precomputed: Array) -> Array:
        from pyriemann.geometry.tangentspace import tangent_space

        return tangent_space(precomputed, self.mean_)

    def compute_spatial_maps(self, learner: BaseEstimator) -> tuple[Array, Array]:
        """Return the two extreme eigenvectors of each class's symmetric matrix of weights."""
        from pyriemann.geometry.base import invsqrtm, sqrtm
        from pyriemann.geometry.tangentspace import unupper

        axes = np.linalg.eigh(unupper(learner.coef_))[1]
        extremes = np.concatenate(axes.mT[:, [-1, 0]])
        return extremes @ invsqrtm(self.mean_), extremes @ sqrtm(self.mean_)
