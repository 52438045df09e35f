"""The field's usual baselines, assembled from pyRiemann and scikit-learn as MOABB does.

pyRiemann is imported on use, since it loads pyplot, which would slow every command's start.
"""

from itertools import product
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import mutual_info_classif
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from bcibroad.features.base import LabeledArray, PoolingStep
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

SVM_GRID = {"C": [0.5, 1.0, 1.5], "kernel": ["linear", "rbf"]}


def make_svm_search() -> GridSearchCV:
    """Return the search over `SVM_GRID` that MOABB's tangent-space pipelines use."""
    return GridSearchCV(SVC(), SVM_GRID, cv=StratifiedKFold(3, shuffle=True, random_state=0))


def make_tangent_svm() -> Pipeline:
    """Return TS+SVM: OAS covariances, their tangent space, and a tuned SVM."""
    from pyriemann.estimation import Covariances
    from pyriemann.tangentspace import TangentSpace

    return make_pipeline(Covariances("oas"), TangentSpace(), make_svm_search())


def make_fgmdm() -> Pipeline:
    """Return FgMDM: minimum distance to the mean of OAS covariances, after geodesic filtering."""
    from pyriemann.classification import FgMDM
    from pyriemann.estimation import Covariances

    return make_pipeline(Covariances("oas"), FgMDM())


class AugmentedCovarianceSVM(ClassifierMixin, BaseEstimator):
    """ACM+TS+SVM: TS+SVM on delay-embedded trials, with a search over the order and the lag.

    Parameters
    ----------
    orders : tuple of int, default=(2, 4, 7, 10)
        Numbers of delayed copies. The two largest that respect ``max_size`` are searched.
    lags : tuple of int, default=(2, 5, 8)
        Samples between the copies.
    max_size : int, default=128
        The largest covariance matrix. Its cost grows with the cube of its size.
    """

    def __init__(
        self,
        orders: tuple[int, ...] = (2, 4, 7, 10),
        lags: tuple[int, ...] = (2, 5, 8),
        max_size: int = 128,
    ) -> None:
        self.orders = orders
        self.lags = lags
        self.max_size = max_size

    def fit(self, X: Array, y: Array) -> Self:
        from pyriemann.estimation import TimeDelayCovariances

        orders = sorted(order for order in self.orders if order * X.shape[1] <= self.max_size)
        pipelines = [] if orders else [make_tangent_svm()]
        for order, lag in product(orders[-2:], self.lags):
            covariances = TimeDelayCovariances(list(range(lag, order * lag, lag)), "oas")
            pipelines.append(make_tangent_svm().set_params(covariances=covariances))
        fits = (pipeline.fit(X, y) for pipeline in pipelines)
        self.pipeline_ = max(fits, key=lambda pipeline: pipeline[-1].best_score_)
        self.classes_ = self.pipeline_.classes_
        return self

    def decision_function(self, X: Array) -> Array:
        return self.pipeline_.decision_function(X)

    def predict(self, X: Array) -> Array:
        return self.pipeline_.predict(X)


class FilterBankCSP(PoolingStep):
    """FBCSP: CSP in each 4 Hz band from 4 to 40 Hz, then selection by mutual information.

    Parameters
    ----------
    n_filters : int, default=4
        CSP filters in each band.
    n_features : int, default=10
        Features that are selected for two classes. Each further class adds as many.
    sfreq : float or None, default=None
        The sampling rate in Hz. `Decoder` sets it from the trials.
    """

    def __init__(
        self, n_filters: int = 4, n_features: int = 10, sfreq: float | None = None
    ) -> None:
        self.n_filters = n_filters
        self.n_features = n_features
        self.sfreq = sfreq

    def precompute_features(self, X: Array) -> Array:
        from pyriemann.estimation import Covariances
        from scipy.signal import butter, sosfiltfilt

        if self.sfreq is None:
            raise InputError("FBCSP's filter bank requires the sampling rate of arrays, `sfreq`.")
        bands = [(low, low + 4) for low in range(4, 40, 4) if low + 4 < self.sfreq / 2]
        filters = (butter(4, band, "bandpass", fs=self.sfreq, output="sos") for band in bands)
        signals = (sosfiltfilt(sos, X, padlen=X.shape[2] // 4) for sos in filters)
        return np.stack([Covariances("oas").transform(signal) for signal in signals], axis=1)

    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        from pyriemann.spatialfilters import CSP

        covariances, y, _ = trials.take(rows)
        self.csps_ = [CSP(self.n_filters).fit(band, y) for band in covariances.swapaxes(0, 1)]
        self.selected_: Array | slice = slice(None)
        information = mutual_info_classif(
            self.transform_precomputed(covariances), y, random_state=0
        )
        self.selected_ = np.argsort(-information, kind="stable")[: self.n_features * y.max()]
        self.filters_ = np.vstack([csp.filters_ for csp in self.csps_])[self.selected_]
        self.patterns_ = np.vstack([csp.patterns_ for csp in self.csps_])[self.selected_]
        return self

    def transform_precomputed(self, precomputed: Array) -> Array:
        pairs = zip(self.csps_, precomputed.swapaxes(0, 1), strict=True)
        return np.hstack([csp.transform(band) for csp, band in pairs])[:, self.selected_]
