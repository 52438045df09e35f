"""Signal-quality checks, for trials and live windows alike."""

import numpy as np

from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError

#: A channel is flat if its variance is at most this fraction of the largest channel's.
FLAT_VARIANCE_RATIO = 1e-12
#: Amplitudes that differ by a greater factor are in different units.
MAX_AMPLITUDE_RATIO = 100.0
#: Blinks and muscle activity stay below this multiple of a channel's median amplitude.
MAX_ARTIFACT_RATIO = 20.0


def find_flat_trials(X: Array) -> Array:
    """Mark the trials of X (n_trials, n_channels, n_times) that are constant in every channel."""
    is_flat = (X[..., 0] == X[..., -1]).all(axis=1)  # Rules out nearly every trial cheaply.
    is_flat[is_flat] = ~np.ptp(X[is_flat], axis=2).any(axis=1)
    return is_flat


def find_flat_channels(variances: Array) -> Array:
    """Mark the flat channels, given variances of shape (..., n_channels)."""
    return ~(variances > FLAT_VARIANCE_RATIO * variances.max(axis=-1, keepdims=True))


def compute_amplitude(X: Array) -> float:
    """Estimate the median standard deviation of the non-flat channels of trials; 0 if none."""
    variances = subsample_rows(X, 15).var(axis=2)
    non_flat = variances[~find_flat_channels(variances)]
    return float(np.median(np.sqrt(non_flat))) if len(non_flat) else 0.0


def compute_trial_amplitudes(X: Array) -> Array:
    """Estimate each channel's standard deviation, (n_trials, n_channels), in one pass over X."""
    # Rounding in this form matters only beside offsets a million times the signal.
    variances = np.vecdot(X, X) / X.shape[-1] - X.mean(axis=-1) ** 2
    return np.sqrt(np.maximum(variances, 0))


def find_artifact_trials(amplitudes: Array) -> Array:
    """Mark the trials with a gross artifact. No labels are used, and the gain does not matter.

    Parameters
    ----------
    amplitudes : ndarray of shape (n_trials, n_channels)
        From `compute_trial_amplitudes`, for the training trials only.

    Returns
    -------
    is_artifact : ndarray of bool, shape (n_trials,)
        True where a channel exceeds `MAX_ARTIFACT_RATIO` times both its own median amplitude
        and the median channel's.
    """
    if not len(amplitudes):
        return np.zeros(0, bool)
    medians = np.median(amplitudes, axis=0)
    limits = MAX_ARTIFACT_RATIO * np.maximum(medians, np.median(medians))
    return ((amplitudes > limits) & (limits > 0)).any(axis=1)


def exceeds_threshold(X: Array, reject: float | None) -> Array:
    """Mark the windows of X (..., n_channels, n_times) that span over `reject` microvolts."""
    if reject is None:
        return np.zeros(X.shape[:-2], bool)
    return (np.ptp(X, axis=-1) > reject * 1e-6).any(axis=-1)


def check_amplitude(
    amplitude: float,
    expected: float,
    name: str = "The trials",
    expected_name: str = "the training trials",
) -> None:
    """Raise `InputError` for a signal in another unit, which would give one class throughout."""
    if amplitude and not 1 / MAX_AMPLITUDE_RATIO <= amplitude / expected <= MAX_AMPLITUDE_RATIO:
        ratio = amplitude / expected
        size = f"{ratio:,.0f} times larger" if ratio > 1 else f"{1 / ratio:,.0f} times smaller"
        raise InputError(
            f"{name} are {size} than {expected_name}, so the units differ (volts "
            "against microvolts, for example). Use one unit, or declare it with `unit`."
        )
