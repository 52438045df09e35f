"""The protocol between a decoder and its map from trials to features."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y

from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

N_FOLDS = 5
#: Training indices and validation indices.
type Fold = tuple[Array, Array]


class LabeledArray(NamedTuple):
    """Rows of any shape, with their classes encoded as 0, 1, …"""

    X: Array
    y_encoded: Array
    #: Sample weights, or None for equal ones. Class balancing is applied on top of them.
    weights: Array | None = None

    def take(self, rows: Array | slice) -> LabeledArray:
        weights = None if self.weights is None else self.weights[rows]
        return LabeledArray(self.X[rows], self.y_encoded[rows], weights)


class FoldedFeatures(NamedTuple):
    """A learner's training set, and the (training, validation) pairs that it is tuned on."""

    training: LabeledArray
    folds: list[tuple[LabeledArray, LabeledArray]]


class FeatureStep(TransformerMixin, BaseEstimator, ABC):
    """A transformer of trials in two stages: a stateless one, then a fitted one.

    The output of the stateless stage, `precompute_features`, is shared by all folds and runs.
    """

    @abstractmethod
    def precompute_features(self, X: Array) -> Array:
        """Return one row for each trial of X (n_trials, n_channels, n_times). Needs no fit."""

    @abstractmethod
    def transform_precomputed(self, precomputed: Array) -> Array:
        """Return the features (n_trials, n_features) of rows from `precompute_features`."""

    def transform_unchecked(self, X: Array) -> Array:
        """Apply `transform` without input validation."""
        return self.transform_precomputed(self.precompute_features(X))

    def summarize(self, subject: LabeledArray) -> Any:
        """Return what `fit_folds` needs of a source subject's precomputed rows. Needs no fit."""
        return subject

    @abstractmethod
    def fit_folds(
        self,
        target: LabeledArray,
        folds: Sequence[Fold],
        sources: Sequence[Any] = (),
        seed: int = 0,
    ) -> FoldedFeatures:
        """Fit on the target subject's precomputed rows and the source subjects' summaries.

        Whatever uses the labels is refitted for each fold, without its validation trials.
        ``target`` may be empty if there are ``sources``.
        """

    def compute_spatial_maps(self, learner: BaseEstimator) -> tuple[Array, Array]:
        """Return filters and patterns, each (n_components, n_channels), for a fitted learner."""
        return self.filters_, self.patterns_

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit on labeled trials.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Band-passed trials.
        y : array-like of shape (n_trials,)
            Labels of at least two classes.

        Returns
        -------
        self : object
        """
        trials, labels = check_X_y(_check_trials(X), y, allow_nd=True, ensure_all_finite=False)
        classes, y_encoded = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise InputError(f"`y` must have at least two classes, got {classes.tolist()}.")
        self.fit_folds(LabeledArray(self.precompute_features(trials), y_encoded), [])
        self.n_features_in_ = trials.shape[1]
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Compute each trial's features.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_times)
            Trials with the channels and the preprocessing of the training trials.

        Returns
        -------
        features : ndarray of shape (n_trials, n_features)
        """
        check_is_fitted(self)
        trials = _check_trials(X)
        if trials.shape[1] != (expected := getattr(self, "n_features_in_", trials.shape[1])):
            raise InputError(f"`X` must have {expected} channels as in fit, got {trials.shape[1]}.")
        return self.transform_unchecked(trials)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = True
        return tags


class PoolingStep(FeatureStep):
    """A step that treats source subjects' trials as more training trials."""

    #: If False, no label can leak, and one fit serves every fold.
    uses_labels = True

    @abstractmethod
    def fit_subset(self, trials: LabeledArray, rows: Array) -> Self:
        """Fit on the precomputed ``trials`` at the indices ``rows``."""

    def transform_training_set(self, precomputed: Array) -> Array:
        """Transform all training trials. A subclass may use the result to refine its fit."""
        return self.transform_precomputed(precomputed)

    def fit_folds(
        self,
        target: LabeledArray,
        folds: Sequence[Fold],
        sources: Sequence[Any] = (),
        seed: int = 0,
    ) -> FoldedFeatures:
        trials = target
        if sources:
            trials, folds = _pool_subjects([*sources, target], seed)
        self.fit_subset(trials, np.arange(len(trials.X)))
        training = LabeledArray(self.transform_training_set(trials.X), trials.y_encoded)
        pairs = []
        for train, validation in folds:
            features = training
            if self.uses_labels:
                refitted = clone(self).fit_subset(trials, train)
                features = LabeledArray(refitted.transform_precomputed(trials.X), trials.y_encoded)
            pairs.append((features.take(train), features.take(validation)))
        return FoldedFeatures(training, pairs)


def has_enough_trials(y_encoded: Array, n_classes: int) -> bool:
    """Return whether there are two trials of every class."""
    return bool(np.bincount(y_encoded, minlength=n_classes).min() >= 2)


def _check_trials(X: ArrayLike) -> Array:
    """Return X as a finite array of floats with three dimensions."""
    trials = check_array(X, allow_nd=True, dtype=float, input_name="X")
    if trials.ndim != 3:
        raise InputError(f"`X` must have shape (trials, channels, times), got {trials.shape}.")
    return trials


def _pool_subjects(subjects: list[LabeledArray], seed: int) -> tuple[LabeledArray, list[Fold]]:
    """Return the trials of all subjects, and folds that each hold out whole subjects."""
    subjects = [subject for subject in subjects if len(subject.X)]
    y_encoded = np.concatenate([subject.y_encoded for subject in subjects])
    order = np.random.default_rng(seed).permutation(len(subjects))
    indices = np.repeat(order % N_FOLDS, [len(subject.X) for subject in subjects])
    folds = [
        (np.flatnonzero(indices != k), np.flatnonzero(indices == k)) for k in np.unique(indices)
    ]
    pooled = LabeledArray(np.concatenate([subject.X for subject in subjects]), y_encoded)
    n_classes = y_encoded.max() + 1
    return pooled, [fold for fold in folds if has_enough_trials(y_encoded[fold[0]], n_classes)]


can_train = has_enough_trials
