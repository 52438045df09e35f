"""Wolpaw's information transfer rate."""

import numpy as np
from scipy.special import xlogy

from bcibroad.utils.arrays import Array


def compute_bits_per_trial(accuracy: Array | float, n_classes: Array | int) -> Array:
    """Compute Wolpaw's information transfer per trial. It is 0 at or below chance."""
    accuracy = np.clip(accuracy, 1 / n_classes, 1)
    entropy = -xlogy(accuracy, accuracy) - xlogy(1 - accuracy, (1 - accuracy) / (n_classes - 1))
    return np.maximum(np.log(n_classes) - entropy, 0) / np.log(2)
