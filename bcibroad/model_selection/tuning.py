"""Hyperparameter search for a learner, on features that were refitted in each inner fold."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid

from bcibroad.features.base import FoldedFeatures, LabeledArray
from bcibroad.learners.output_layer import OutputLayer
from bcibroad.model_selection.calibration import compute_score_spread, fit_temperature
from bcibroad.model_selection.scoring import (
    ParameterSet,
    compute_balanced_weights,
    compute_class_scores,
    compute_grid_scores,
    fit_learner,
)
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError

type Grid = Mapping[str, Sequence[Any]]

#: The value of a learner's parameter that requests a search over the decoder's grid.
TUNE: Any = "tune"
#: Standard errors by which a candidate must beat the grid's first.
STANDARD_ERROR_MARGIN = 1.5
#: A whole pipeline may be slow, so its temperature is set on at most this many training trials.
MAX_SPREAD_TRIALS = 30


class TuningResult(NamedTuple):
    learner: BaseEstimator
    best_params: ParameterSet
    temperature: float
    #: To be subtracted from the scores of each class.
    score_bias: Array | float = 0.0


def tune_learner(
    learner: BaseEstimator, grid: Grid, features: FoldedFeatures, seed: int
) -> TuningResult:
    """Select the parameters that are set to `TUNE`, calibrate, and fit ``learner`` in place.

    Without folds, the grid's first values are used.
    """
    training = features.training
    params = learner.get_params()
    seed_names = [name for name in params if name.endswith("random_state")]
    learner.set_params(**{name: seed for name in seed_names if params[name] is None})
    candidates = _list_candidates(params, grid, features)
    if not features.folds:
        fit_learner(learner.set_params(**candidates[0]), training)
        sample = (
            training.X if training.X.ndim == 2 else subsample_rows(training.X, MAX_SPREAD_TRIALS)
        )
        spread = compute_score_spread(compute_class_scores(learner, training, sample))
        return TuningResult(learner, candidates[0], spread)
    scores = np.hstack(
        [compute_grid_scores(learner, candidates, train, test.X) for train, test in features.folds]
    )
    y_encoded = np.concatenate([test.y_encoded for _, test in features.folds])
    weights = compute_balanced_weights(LabeledArray(y_encoded, y_encoded))
    best = _select_candidate(_compute_soft_accuracy(scores, y_encoded) * weights)
    fit_learner(learner.set_params(**candidates[best]), training)
    bias = np.zeros(scores.shape[-1])
    if isinstance(learner, OutputLayer):
        # With more features than trials, class weights leave a bias toward the majority. Its
        # estimate is noisy, so balanced classes are not corrected.
        counts = np.bincount(training.y_encoded)
        bias = min(2 - 2 * counts.min() / counts.max(), 1) * np.average(scores[best], 0, weights)
    temperature = fit_temperature(scores[best] - bias, y_encoded, weights)
    return TuningResult(learner, candidates[best], temperature, bias)


def _list_candidates(
    params: ParameterSet, grid: Grid, features: FoldedFeatures
) -> list[ParameterSet]:
    """List every combination of the parameters to tune. The first is the default."""
    names = [name for name, value in params.items() if isinstance(value, str) and value == TUNE]
    if missing := [name for name in names if not len(grid.get(name, ()))]:
        raise InputError(f'The learner\'s {missing[0]} is "tune", but `grid` has no values for it.')
    values = {name: list(grid[name]) for name in names}
    if "n_neighbors" in values:  # With more neighbors than trials, a class is never unanimous.
        subsets = [features.training, *(train for train, _ in features.folds)]
        min_class_size = min(np.bincount(subset.y_encoded).min() for subset in subsets)
        values["n_neighbors"] = [n for n in values["n_neighbors"] if n <= min_class_size] or [1]
    return list(ParameterGrid(values))


def _select_candidate(accuracies: Array) -> int:
    """Return the candidate whose gain over the first has the highest lower confidence bound."""
    gains = accuracies - accuracies[0]
    standard_errors = gains.std(axis=1) / np.sqrt(gains.shape[1])
    bounds = gains.mean(axis=1) - STANDARD_ERROR_MARGIN * standard_errors
    return int(np.round(bounds, 6).argmax())  # Rounding errors must not break a tie.


def _compute_soft_accuracy(scores: Array, y_encoded: Array) -> Array:
    """Return a sigmoid of each margin, (n_candidates, n_trials). It has no ties on few trials."""
    is_true = np.eye(scores.shape[-1], dtype=bool)[y_encoded]
    margins = scores[:, is_true] - np.where(is_true, -np.inf, scores).max(axis=-1)
    spread = np.sqrt(np.mean(margins**2, axis=1, keepdims=True))
    return expit(4 * margins / np.maximum(spread, 1e-12))
