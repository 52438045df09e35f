"""The scores of one decoder in one run, and their confidence interval."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from bcibroad.evaluation.splitters import Split
from bcibroad.evaluation.subject import Subject
from bcibroad.utils.arrays import Array

#: In cross-validation two trials each train the other's decoder, so their errors correlate. That
#: up to doubles the variance (Nadeau and Bengio, 2003, Machine Learning 52, 239-281).
CROSS_VALIDATION_VARIANCE_RATIO = 2


class FoldPrediction(NamedTuple):
    """One decoder's output on the test trials of one split."""

    probabilities: Array
    params: dict[str, Any]
    seconds: float = 0.0
    patterns: Array | None = None
    pattern_classes: Array | None = None
    #: Training trials that the decoder left out as artifacts.
    n_left_out: int = 0


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """One decoder's run on one subject: a row of ``results.csv``, and its predictions.

    Attributes
    ----------
    n_effective, n_effective_balanced : float
        The sample sizes of the intervals of ``accuracy`` and ``balanced_accuracy``.
    weights : ndarray of shape (n_test,)
        The weight of each test trial in the scores. All are 1 unless runs differ in class mix.
    rows, folds : ndarray of shape (n_test,)
        The index and the fold of each test trial.
    probabilities : ndarray of shape (n_test, n_classes)
    patterns : ndarray of shape (n_components, n_channels) or None
        Spatial patterns of the first fold, if they were requested.
    pattern_classes : ndarray of shape (n_components,) or None
        The class with the least power in each component.
    """

    decoder: str
    run: int
    calibration: int | None
    n_train: int
    n_test: int
    n_distinct: int
    n_effective: float
    n_effective_balanced: float
    accuracy: float
    balanced_accuracy: float
    auc: float
    kappa: float
    chance: float
    params: str
    seconds: float
    best_of_run: float | None = None
    weights: Array
    rows: Array
    folds: Array
    probabilities: Array
    patterns: Array | None = None
    pattern_classes: Array | None = None


def score_predictions(
    subject: Subject,
    splits: Sequence[Split],
    predictions: Sequence[FoldPrediction],
    *,
    decoder: str,
    run: int,
    calibration: int | None = None,
    n_source_trials: int = 0,
) -> RunResult:
    """Pool the folds' predictions. AUC is averaged instead, as folds' scores share no scale."""
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    probabilities = np.concatenate([prediction.probabilities for prediction in predictions])
    y_true, y_pred = subject.y_encoded[rows], probabilities.argmax(axis=1)
    # A class that is absent from the whole test set makes no block of it.
    groups = subject.groups[rows] if len(rows) == len(subject.trials) else subject.find_groups(rows)
    weights = groups.compute_balancing_weights(y_true)
    weights = np.ones(len(rows)) if weights is None or not weights.any() else weights
    # scikit-learn's metrics take longer to validate their input than most decoders take to fit.
    class_totals = np.bincount(y_true, weights, len(subject.classes))
    accuracy = float(np.average(y_true == y_pred, weights=weights))
    agreement = class_totals[y_pred] @ weights / weights.sum() ** 2
    balanced_weights = weights / class_totals[y_true]
    masks = [folds == fold for fold in range(len(splits))]
    aucs = [_compute_auc(y_true[mask], probabilities[mask], weights[mask]) for mask in masks]
    if np.isnan(aucs).all():
        aucs = [_compute_auc(y_true, probabilities, weights)]
    is_cross_validated = np.isin(splits[0].train, rows).any()
    variance_ratio = CROSS_VALIDATION_VARIANCE_RATIO if is_cross_validated else 1
    training_sizes = [len(s.train) - p.n_left_out for s, p in zip(splits, predictions, strict=True)]
    params = [prediction.params for prediction in predictions]
    return RunResult(
        decoder=decoder,
        run=run,
        calibration=calibration,
        n_train=n_source_trials + round(np.mean(training_sizes)),
        n_test=len(rows),
        n_distinct=groups.count_distinct(),
        n_effective=groups.compute_effective_size(weights) / variance_ratio,
        n_effective_balanced=groups.compute_effective_size(balanced_weights) / variance_ratio,
        accuracy=accuracy,
        balanced_accuracy=float(np.average(y_true == y_pred, weights=balanced_weights)),
        auc=np.nan if np.isnan(aucs).all() else float(np.nanmean(aucs)),
        kappa=(accuracy - agreement) / (1 - agreement) if agreement < 1 - 1e-12 else np.nan,
        chance=class_totals.max() / weights.sum(),
        params=json.dumps(params[0] if len(params) == 1 else params, sort_keys=True, default=repr),
        seconds=sum(prediction.seconds for prediction in predictions),
        weights=weights,
        rows=rows,
        folds=folds,
        probabilities=probabilities,
        patterns=predictions[0].patterns,
        pattern_classes=predictions[0].pattern_classes,
    )


def compute_wilson_interval(fraction: ArrayLike, n_trials: ArrayLike) -> tuple[Array, Array]:
    """Compute Wilson's 95% interval. Unlike SciPy's, it takes counts that are not integers."""
    fraction = np.asarray(fraction)
    shrinkage = ndtri(0.975) ** 2 / np.asarray(n_trials)
    center = (fraction + shrinkage / 2) / (1 + shrinkage)
    radius = np.sqrt(shrinkage * fraction * (1 - fraction) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.clip(center - radius, 0, 1), np.clip(center + radius, 0, 1)


def _compute_auc(y_true: Array, probabilities: Array, weights: Array) -> float:
    """Average the one-vs-rest AUC over the classes present; NaN if there is only one."""
    if len(present := np.unique(y_true[weights > 0])) < 2:
        return np.nan
    areas = []
    for column in [1] if probabilities.shape[1] == 2 else present:
        rank = np.unique(probabilities[:, column], return_inverse=True)[1]
        positive, negative = (
            np.bincount(rank, weights * mask) for mask in (y_true == column, y_true != column)
        )
        wins = positive @ (negative.cumsum() - negative / 2)  # A tie counts half.
        areas.append(wins / (positive.sum() * negative.sum()))
    return float(np.mean(areas))
