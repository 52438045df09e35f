"""Fit any learner with balanced classes, and compute its scores for one parameter set or many."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.validation import has_fit_parameter

from bcibroad.features.base import LabeledArray
from bcibroad.learners.alpha_path import compute_path_outputs
from bcibroad.learners.base import Learner, encode_signed_targets
from bcibroad.learners.robust import RobustLearner
from bcibroad.utils.arrays import Array, subsample_rows

type ParameterSet = dict[str, Any]

#: An SVM's cost grows faster than its training set, so it is tuned on at most this many trials.
MAX_SVM_TRIALS = 600
_BINARY_SIGNS = np.array([-0.5, 0.5])


def compute_balanced_weights(samples: LabeledArray) -> Array:
    """Rescale the sample weights so that all classes have the same total, and keep their sum."""
    weights = np.ones(len(samples.y_encoded)) if samples.weights is None else samples.weights
    totals = np.bincount(samples.y_encoded, weights)
    return weights * (totals.sum() / (np.count_nonzero(totals) * totals[samples.y_encoded]))


def fit_learner(learner: BaseEstimator, training: LabeledArray) -> BaseEstimator:
    """Fit in place. `compute_class_scores` balances the learners that take no sample weights."""
    if has_fit_parameter(learner, "sample_weight"):
        weights = compute_balanced_weights(training)
        return learner.fit(training.X, training.y_encoded, sample_weight=weights)
    return learner.fit(training.X, training.y_encoded)


def compute_class_scores(learner: BaseEstimator, training: LabeledArray, features: Array) -> Array:
    """Return scores of shape (n_trials, n_classes) from a learner fitted on ``training``."""
    if isinstance(learner, Learner):
        return expand_binary_scores(learner.compute_outputs(features))
    if hasattr(learner, "compute_class_scores"):
        return learner.compute_class_scores(training, features)
    if isinstance(learner, KNeighborsClassifier):
        return _balance_votes(learner.predict_proba(features), training)
    n_classes = training.y_encoded.max() + 1
    scores = np.zeros((len(features), n_classes))
    if hasattr(learner, "decision_function"):
        scores = expand_binary_scores(learner.decision_function(features))
    elif hasattr(learner, "predict_proba"):
        scores = np.log(np.maximum(learner.predict_proba(features), 1e-12))
    if features.ndim == 2 and scores.any() and scores.shape[1] == n_classes:
        return scores - np.log(getattr(learner, "priors_", 1.0))
    # The `predict` of a whole pipeline takes precedence where its own scores disagree with it.
    one_hot = np.eye(n_classes)[np.asarray(learner.predict(features), int)]
    if scores.shape != one_hot.shape:
        return one_hot
    agrees = np.array_equal(scores.argmax(axis=1), one_hot.argmax(axis=1))
    return scores if agrees and scores.any() else scores + (np.ptp(scores) + 1) * one_hot


def expand_binary_scores(outputs: Array) -> Array:
    """Give the single output of a binary classifier a column for each class."""
    if outputs.ndim == 1:
        outputs = outputs[:, None]
    return outputs * _BINARY_SIGNS if outputs.shape[-1] == 1 else outputs


def compute_grid_scores(
    learner: BaseEstimator,
    candidates: Sequence[ParameterSet],
    training: LabeledArray,
    features: Array,
) -> Array:
    """Return `compute_class_scores` for each candidate, (n_candidates, n_trials, n_classes)."""
    if isinstance(learner, RobustLearner) and learner.has_fixed_hyperparameters(candidates[0]):
        targets = encode_signed_targets(training.y_encoded, training.y_encoded.max() + 1)
        weights = compute_balanced_weights(training)
        return expand_binary_scores(
            compute_path_outputs(learner, candidates, training.X, targets, weights, features)
        )
    is_uniform_knn = isinstance(learner, KNeighborsClassifier) and learner.weights == "uniform"
    if is_uniform_knn and set(candidates[0]) == {"n_neighbors"}:
        counts = np.array([candidate["n_neighbors"] for candidate in candidates])
        return _balance_votes(count_neighbor_votes(learner, counts, training, features), training)
    if isinstance(learner, SVC) and len(training.X) > MAX_SVM_TRIALS:
        stratified = subsample_rows(np.argsort(training.y_encoded, kind="stable"), MAX_SVM_TRIALS)
        first_of_each_class = np.unique(training.y_encoded, return_index=True)[1]
        training = training.take(np.union1d(stratified, first_of_each_class))
    learner = clone(learner)
    fits = (fit_learner(learner.set_params(**candidate), training) for candidate in candidates)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        return np.array([compute_class_scores(fit, training, features) for fit in fits])


def count_neighbor_votes(
    learner: KNeighborsClassifier, counts: Array, training: LabeledArray, features: Array
) -> Array:
    """Return the votes, (n_counts, n_trials, n_classes), for each number of neighbors."""
    counts = np.minimum(counts, len(training.X))
    search = clone(learner).set_params(n_neighbors=int(counts.max()))
    nearest = search.fit(training.X, training.y_encoded).kneighbors(features, return_distance=False)
    one_hot = np.eye(training.y_encoded.max() + 1)[training.y_encoded[nearest.T]]
    return one_hot.cumsum(axis=0)[counts - 1]


def _balance_votes(votes: Array, training: LabeledArray) -> Array:
    fractions = votes / np.bincount(training.y_encoded)
    return fractions / fractions.sum(axis=-1, keepdims=True)
