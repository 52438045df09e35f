"""braindecode's networks as scikit-learn classifiers, for use as baselines."""

from fractions import Fraction
from typing import Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin

from bcibroad.utils.arrays import Array
from bcibroad.utils.extras import import_extra


class DeepClassifier(ClassifierMixin, BaseEstimator):
    """One of braindecode's networks with its default layers, trained by Adam without augmentation.

    The channels are standardized on the training trials. A CUDA GPU is used if there is one.

    Parameters
    ----------
    network : str
        The name of a class in ``braindecode.models``.
    network_sfreq : float
        The sampling rate in Hz that its kernel lengths were designed for.
    max_epochs : int, default=500
        Passes over the training trials. The last epoch's weights are kept.
    batch_size : int, default=64
    learning_rate : float, default=0.001
    sfreq : float or None, default=None
        The rate of the trials, which are resampled to ``network_sfreq`` unless it is None.
        `Decoder` sets it from the trials.
    random_state : int or None, default=None
        Seeds the initial weights, the batches and dropout.
    """

    def __init__(
        self,
        network: str,
        network_sfreq: float,
        max_epochs: int = 500,
        *,
        batch_size: int = 64,
        learning_rate: float = 1e-3,
        sfreq: float | None = None,
        random_state: int | None = None,
    ) -> None:
        self.network = network
        self.network_sfreq = network_sfreq
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.sfreq = sfreq
        self.random_state = random_state

    def fit(self, X: Array, y: Array) -> Self:
        braindecode, torch = import_extra("braindecode", "deep"), import_extra("torch", "deep")
        self.classes_, y_encoded = np.unique(y, return_inverse=True)
        deviations = np.sqrt(X.var(axis=2).mean(axis=0))[:, None]
        self.scale_ = np.where(deviations > 0, deviations, np.inf)
        X = self._standardize(X)
        weights = len(y) / len(self.classes_) / np.bincount(y_encoded)
        with torch.random.fork_rng():
            if self.random_state is not None:
                torch.manual_seed(self.random_state)
            network = getattr(import_extra("braindecode.models", "deep"), self.network)(
                n_chans=X.shape[1], n_times=X.shape[2], n_outputs=len(self.classes_)
            )
            self.net_ = braindecode.EEGClassifier(
                network,
                criterion__weight=torch.tensor(weights, dtype=torch.float32),
                optimizer=torch.optim.Adam,
                lr=self.learning_rate,
                max_epochs=self.max_epochs,
                batch_size=min(self.batch_size, len(X)),  # Incomplete batches are dropped.
                train_split=None,
                classes=np.arange(len(self.classes_)),
                device="cuda" if torch.cuda.is_available() else "cpu",
                verbose=0,
            ).fit(X, y_encoded)
        return self

    def predict_proba(self, X: Array) -> Array:
        return self.net_.predict_proba(self._standardize(X)).astype(float)

    def predict(self, X: Array) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def _standardize(self, X: Array) -> Array:
        X = (X - X.mean(axis=2, keepdims=True)) / self.scale_
        if self.sfreq is not None:
            ratio = Fraction(self.network_sfreq / self.sfreq).limit_denominator(100)
            X = scipy.signal.resample_poly(X, ratio.numerator, ratio.denominator, axis=2)
        return X.astype(np.float32)
