"""Probability calibration by temperature scaling (Guo et al., 2017)."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from bcibroad.utils.arrays import Array


def compute_probabilities(scores: Array, temperature: float) -> Array:
    """Return the softmax of ``scores / temperature``, without SciPy's overhead for each call."""
    odds = np.exp((scores - scores.max(axis=-1, keepdims=True)) / temperature)
    return odds / odds.sum(axis=-1, keepdims=True)


def compute_score_spread(scores: Array) -> float:
    """Return the RMS range of a row's scores, the temperature where no fold is available."""
    return float(np.sqrt(np.mean(np.ptp(scores, axis=-1) ** 2))) or 1.0


def fit_temperature(scores: Array, y_encoded: Array, weights: Array) -> float:
    """Minimize the log loss of out-of-fold ``scores`` of shape (n_trials, n_classes).

    The targets are smoothed by one pseudo-error, shared by the other classes, so that a few
    trials without an error do not give probabilities of 0 and 1.
    """
    n_trials, n_classes = scores.shape
    pseudo_count = 1 / (n_classes - 1)
    counts = np.eye(n_classes)[y_encoded] * n_trials + pseudo_count
    targets = counts / (n_trials + n_classes * pseudo_count) * weights[:, None]
    spread = compute_score_spread(scores)

    def compute_loss(log_temperature: float) -> float:
        return -np.vdot(targets, log_softmax(scores / (spread * np.exp(log_temperature)), axis=1))

    best = minimize_scalar(compute_loss, bounds=(-4, 4), method="bounded", options={"xatol": 1e-3})
    return spread * float(np.exp(best.x))
