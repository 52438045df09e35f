"""Start a decoder from the pretrained prior, and correct the prior with any labels that it has."""

import math
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import ridge_regression
from sklearn.utils.class_weight import compute_sample_weight

from bcibroad.data.alignment import compute_matrix_power
from bcibroad.decoding.adapters import wrap_transformer
from bcibroad.decoding.fitting import TrainingSet
from bcibroad.decoding.prior import (
    compute_band_covariances,
    compute_band_weights,
    compute_band_whiteners,
    compute_clipped_mean,
    compute_tangent_vectors,
    load_prior,
    match_prior_class,
    project_prior,
)
from bcibroad.features.base import LabeledArray
from bcibroad.model_selection.scoring import compute_class_scores, fit_learner
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: The prior's example trials together count as this many of the subject's trials.
PRIOR_REFERENCE_TRIALS = 2
#: Before any label, the prior's scores are scaled by this. It fits a new subject less well.
PRIOR_GAIN = 0.6
#: Prior variances of the corrections to the intercept, to that gain, to the gain of each band, and
#: to the weights of the tangent vectors.
CORRECTION_VARIANCES = (0.02, 0.1, 0.15, 1.0)
#: The correction favors the sources that the prior uses, by this power of their relevance.
RELEVANCE_EXPONENT = 0.1
#: The amplitude weights at a trial's start and end. The rhythms are most lateralized early.
TAPER = (1.25, 0.7)
#: Converts the corrected scores, which estimate targets of ±1, to logits.
LOGIT_GAIN = 1.6
#: The subject's own decoder is included from this many trials of each class. Its weight rises
#: toward the maximum, and is half of that at `HALF_WEIGHT_TRIALS`.
MIN_BASE_TRIALS, MAX_BASE_WEIGHT, HALF_WEIGHT_TRIALS = 4, 0.95, 40


class FittedSteps(NamedTuple):
    """What fitting gives a decoder."""

    features: Any
    learner: BaseEstimator
    training: LabeledArray
    temperature: float
    score_bias: Array | float = 0.0


class PretrainedFeatures(BaseEstimator):
    """The prior's features, followed by those of ``base``, a fitted feature step or None.

    The columns are a constant, the prior's score for each class, each band's part of that
    score, and the tangent vector of the prior's sources in each band.
    """

    def __init__(self, base: Any = None) -> None:
        self.base = base

    def fit(self, training: TrainingSet) -> Self:
        """Adapt the prior to the montage and to the trials that define the subject's reference."""
        prior, trials = load_prior(), training.reference_trials
        if not (trials.sfreq and trials.preprocessing.ch_names):
            raise InputError("With arrays, `pretrained=True` requires `ch_names` and `sfreq`.")
        picks, directions = project_prior(prior, trials.preprocessing.ch_names)
        self.band_weights_ = compute_band_weights(trials.X.shape[2], trials.sfreq)
        self.taper_ = np.linspace(*TAPER, trials.X.shape[2])
        if len(trials):  # Only the prior's frequencies count, whatever the pass band.
            weights = self.band_weights_.sum(axis=0, keepdims=True)
            covariances = compute_band_covariances(trials.X[:, picks], weights)
            reference = compute_clipped_mean(covariances[:, 0])
        else:
            reference = training.reference[np.ix_(picks, picks)]
        selection = np.eye(trials.X.shape[1])[picks]
        self.filters_ = directions @ compute_matrix_power(reference) @ selection
        self.patterns_ = directions @ compute_matrix_power(reference, 0.5) @ selection

        overlap = directions @ directions.T
        examples = overlap @ prior.examples @ overlap
        covariances = np.concatenate([self._compute_covariances(trials.X), examples])
        weights = np.full(len(covariances), PRIOR_REFERENCE_TRIALS / len(examples))
        weights[: len(trials)] = 1
        if trials.y is not None and len(trials):  # A frequent class must not shift the center.
            weights[: len(trials)] = compute_sample_weight("balanced", trials.y)
        self.band_whiteners_ = compute_band_whiteners(compute_clipped_mean(covariances, weights))
        vectors = compute_tangent_vectors(covariances, self.band_whiteners_)
        self.mean_ = np.average(vectors, axis=0, weights=weights)

        matches = list(map(match_prior_class, training.classes))
        known = [(index, match) for index, match in enumerate(matches) if match is not None]
        self.coef_ = np.zeros((len(matches), *self.mean_.shape))
        for (index, positive), (_, negative) in product(known, known):
            self.coef_[index] += 2 / len(known) * prior.weights[positive, negative]
        if not (len(training.trials) or training.sources or self.coef_.any(axis=(1, 2)).all()):
            raise InputError(
                "Without labeled trials, `pretrained=True` decodes only left_hand, right_hand and "
                f"feet, got {format_list(training.classes)}. Name the classes with `events`."
            )

        scales = prior.relevances**RELEVANCE_EXPONENT
        self.scales_ = np.outer(scales, scales)[np.triu_indices(len(scales))]
        blocks = self._compute_blocks(vectors)
        norms = [np.sqrt(np.average(np.vecdot(b, b), weights=weights)) or 1.0 for b in blocks]
        self.gains_ = np.sqrt(CORRECTION_VARIANCES) / np.maximum(norms, 1e-6)
        return self

    def transform(self, X: Array) -> Array:
        """Return the features of preprocessed trials, which are not validated."""
        features = self.transform_prior(X)
        if self.base is None:
            return features
        base_features = wrap_transformer(self.base).transform_unchecked(X)
        return np.hstack([features, base_features], dtype=base_features.dtype)

    def compute_spatial_maps(self, learner: PretrainedClassifier) -> tuple[Array, Array]:
        """Return the filters and patterns of ``base``, or else the prior's six strongest."""
        if self.base is None:
            return self.filters_[:6], self.patterns_[:6]
        return wrap_transformer(self.base).compute_spatial_maps(learner.base_)

    def compute_view_shares(
        self, learner: PretrainedClassifier, training: LabeledArray
    ) -> dict[str, float]:
        """Return the shares of the views of ``base`` and of the prior, which sum to 1."""
        if self.base is None:
            return {"pretrained prior": 1.0}
        shares = self.base.compute_view_shares(learner.base_, learner.select_base(training))
        prior_share = learner.prior_gain / LOGIT_GAIN
        scaled = {name: (1 - prior_share) * share for name, share in shares.items()}
        return scaled | {"pretrained prior": prior_share}

    def transform_prior(self, X: Array) -> Array:
        """Return only the prior's columns."""
        vectors = compute_tangent_vectors(self._compute_covariances(X), self.band_whiteners_)
        blocks = self._compute_blocks(vectors)
        return np.hstack([gain * block for gain, block in zip(self.gains_, blocks, strict=True)])

    def _compute_covariances(self, X: Array) -> Array:
        return compute_band_covariances(self.filters_ @ X * self.taper_, self.band_weights_)

    def _compute_blocks(self, vectors: Array) -> list[Array]:
        centered = vectors - self.mean_
        band_scores = np.vecdot(centered[:, None], self.coef_)
        # Adding the mean over the bands makes a correction in one band carry over to the others.
        coupled = (centered + centered.mean(axis=1, keepdims=True)) * self.scales_
        blocks = np.ones((len(vectors), 1)), band_scores.sum(axis=2), band_scores, coupled
        return [block.reshape(len(block), math.prod(block.shape[1:])) for block in blocks]


class PretrainedClassifier(ClassifierMixin, BaseEstimator):
    """A weighted mean of two logits: the prior's, corrected by ridge, and those of ``base``.

    Parameters
    ----------
    initial_coef : ndarray of shape (n_classes, n_prior_features)
        The weights of the first columns before any label, toward which ridge shrinks.
    base : classifier or None
        The learner of the remaining columns.
    base_gain, prior_gain : float
        The factors of the two parts' scores.
    """

    def __init__(
        self, initial_coef: Array, base: BaseEstimator | None, base_gain: float, prior_gain: float
    ) -> None:
        self.initial_coef = initial_coef
        self.base = base
        self.base_gain = base_gain
        self.prior_gain = prior_gain

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        """Fit on class indices ``y``. A row whose columns of one part are all 0 skips that part."""
        training = LabeledArray(X, y, sample_weight)
        n_classes, n_columns = self.initial_coef.shape
        X, y, weights = training.take(training.X[:, 0] != 0)
        self.coef_ = self.initial_coef
        if len(y):
            X = X[:, :n_columns].astype(float)
            residuals = 2 * (np.eye(n_classes)[y] - 1 / n_classes) - X @ self.coef_.T
            self.coef_ = self.coef_ + ridge_regression(X, residuals, 1.0, sample_weight=weights)
        return self.fit_base(training)

    def fit_base(self, training: LabeledArray) -> Self:
        """Fit a clone of ``base`` on its part of ``training``."""
        self.base_ = None
        if self.base is not None:
            self.base_ = fit_learner(clone(self.base), self.select_base(training))
        return self

    def select_base(self, training: LabeledArray) -> LabeledArray:
        """Return the rows and columns of ``training`` that belong to ``base``."""
        columns = training.X[:, self.initial_coef.shape[1] :]
        return training._replace(X=columns).take(columns.any(axis=1))

    def compute_class_scores(self, training: LabeledArray, features: Array) -> Array:
        """Return logits of shape (n_trials, n_classes)."""
        n_columns = self.coef_.shape[1]
        logits = self.prior_gain * features[:, :n_columns] @ self.coef_.T
        if self.base_ is None:
            return logits
        scores = compute_class_scores(self.base_, training, features[:, n_columns:])
        return logits + self.base_gain * scores


def add_prior(training: TrainingSet, base: FittedSteps | None) -> FittedSteps:
    """Return the steps of a decoder that combines the prior with ``base``, if there is one."""
    features, n_classes = PretrainedFeatures().fit(training), len(training.classes)
    rows = LabeledArray(
        features.transform_prior(training.trials.X), training.trials.encode_labels(training.classes)
    )
    initial_coef = np.eye(n_classes, rows.X.shape[1], 1) * PRIOR_GAIN / features.gains_[1]
    learner = PretrainedClassifier(initial_coef, None, 0.0, LOGIT_GAIN)
    fit_learner(learner, rows)
    if base is None:
        return FittedSteps(features, learner, rows, 1.0)

    if base.training.X.ndim != 2:
        raise InputError("`pretrained=True` requires a feature step whose output is a 2-D array.")
    n_trials = len(base.training.X)
    weight = MAX_BASE_WEIGHT / (1 + (HALF_WEIGHT_TRIALS / n_trials) ** 2)
    learner.prior_gain, learner.base_gain = (1 - weight) * LOGIT_GAIN, weight / base.temperature
    features.base, learner.base, learner.base_ = base.features, clone(base.learner), base.learner
    X, y_encoded, weights = base.training
    if not training.sources:
        X = np.hstack([rows.X, X], dtype=X.dtype)
    else:  # The base's rows include other subjects', for which the prior has no columns.
        weights = np.append(np.ones(len(rows.X)), np.ones(n_trials) if weights is None else weights)
        X, y_encoded = scipy.linalg.block_diag(rows.X, X), np.append(rows.y_encoded, y_encoded)
    bias = learner.base_gain * base.score_bias
    return FittedSteps(features, learner, LabeledArray(X, y_encoded, weights), 1.0, bias)
