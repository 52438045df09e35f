"""Recognize the trials that a model was trained on, although it stores no signal."""

import numpy as np

from bcibroad.models.base import BaseModel
from bcibroad.utils.arrays import Array

#: The length of a fingerprint. It is part of the file format.
N_VALUES = 16
#: A trial matches a training trial within this fraction of the usual distance between two. That
#: covers the rounding of another file format.
MAX_RELATIVE_DISTANCE = 0.05
#: With few features the fraction is lower, so that a chance match is no more likely than this.
MAX_CHANCE = 1e-12


def compute_trial_fingerprints(X: Array) -> Array:
    """Reduce trials (n_trials, n_channels, n_times) to a few samples, whatever their gain."""
    times = np.linspace(0, X.shape[2] - 1, N_VALUES).astype(int)
    samples = X[:, np.arange(N_VALUES) % X.shape[1], times]
    with np.errstate(invalid="ignore", over="ignore"):
        return samples / np.linalg.norm(samples, axis=1, keepdims=True)


def find_training_trials(model: BaseModel, X: Array) -> Array:
    """Mark the preprocessed trials of X (n_trials, n_channels, n_times) that trained `model`."""
    if model.fingerprints is not None:
        return match_rows(compute_trial_fingerprints(X), model.fingerprints)
    # Models that train_model has not made know only the features of their training trials.
    is_training = np.isfinite(X).all(axis=(1, 2))
    if is_training.any():
        features = model.decoder.transform_unchecked(X[is_training])
        shape = features.shape[1], min(features.shape[1], N_VALUES)
        projection = np.random.default_rng(0).normal(size=shape)
        training = model.decoder.training_.X @ projection
        is_training[is_training] = match_rows(features @ projection, training)
    return is_training


def match_rows(rows: Array, known: Array) -> Array:
    """Mark the `rows` that are far closer to a row of `known` than those are to each other."""
    if len(known) < 2:
        return np.zeros(len(rows), bool)
    spacing = np.median([np.sort(np.linalg.norm(known - row, axis=1))[1] for row in known[:50]])
    radius = spacing * min(MAX_RELATIVE_DISTANCE, MAX_CHANCE ** (1 / known.shape[1])) + 1e-9
    return np.array([np.linalg.norm(known - row, axis=1).min() < radius for row in rows], bool)
