"""Find trials that share samples, at any lag, in about linear time.

A copy may have been rescaled, re-referenced, rounded by another format or filtered from another
start. So trials are compared on a few random mixtures of their channels. Each local maximum of
power gives a short descriptor that does not depend on where the trial starts. A k-d tree matches
the descriptors, and each match is verified on the whole overlap.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve_toeplitz
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

from bcibroad.utils.arrays import Array, subsample_rows

N_MIXTURES = 3
#: The probability of matching any two independent trials.
FALSE_POSITIVE_RATE = 1e-6
#: The most that rounding and filter transients subtract from the correlation of a copy.
MAX_DISTANCE = 0.1
#: The shortest overlap that is searched for, as a fraction of a trial.
MIN_OVERLAP = 0.1
_DESCRIPTOR_SIZE, _DESCRIPTOR_RADIUS, _N_NEIGHBORS = 9, 0.12, 6
_MAX_FILTER_ORDER, _NOISE_FLOOR = 8, 0.01


def compute_fingerprints(X: Array) -> Array:
    """Reduce trials (n_trials, n_channels, n_times) to (n_trials, n_mixtures, n_times)."""
    # With enough channels the weights sum to 0, so the reference does not matter.
    is_reference_free = X.shape[1] > N_MIXTURES
    sample = subsample_rows(X, 20)[:, :, :: math.ceil(X.shape[2] / 100)]
    sample = sample - sample.mean(axis=2, keepdims=True)
    if is_reference_free:
        sample -= np.median(sample, axis=1, keepdims=True)
    # Channels are standardized, so that one with a high variance does not hide the others.
    scales = np.median(sample.std(axis=2), axis=0)
    gains = 1 / np.maximum(scales, 0.3 * np.median(scales[scales > 0]) if scales.any() else 1)
    shape = min(N_MIXTURES, len(gains)), len(gains)
    weights = np.random.default_rng(0).normal(size=shape) * gains
    if is_reference_free:
        weights -= weights.sum(axis=1, keepdims=True) * gains / gains.sum()
    mixtures = weights @ X
    return (mixtures - mixtures.mean(axis=2, keepdims=True)).astype(np.float32)


def find_overlaps(fingerprints: Array) -> Array:
    """Find the pairs of trials that share samples.

    Parameters
    ----------
    fingerprints : ndarray of shape (n_trials, n_mixtures, n_times)

    Returns
    -------
    overlaps : ndarray of shape (n_pairs, 3)
        The lower index, the higher index, and the number of samples by which the second trial
        starts later. Where many trials share a sample, the pairs connect them but are not all.
    """
    if len(fingerprints) < 2 or fingerprints.shape[2] < 4:
        return np.empty((0, 3), int)
    signals = _whiten_signals(fingerprints)
    candidates = _match_descriptors(signals)
    # Amplitudes are clipped, so that two similar artifacts do not dominate a correlation.
    magnitudes = np.linalg.norm(signals, axis=1, keepdims=True)
    limits = 2 * np.median(magnitudes, axis=2, keepdims=True)
    signals /= np.maximum(np.maximum(magnitudes, limits), 1e-300)
    n_trials, _, n_times = signals.shape
    sample = _normalize_trials(subsample_rows(signals, 100)).reshape(-1, signals[0].size)
    null_correlations = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    # Short, narrow-band or evoked trials correlate by chance, and get a stricter threshold.
    squares = null_correlations[np.abs(null_correlations) < 1 - 1e-6] ** 2
    degrees_per_sample = 1 / max(squares.mean() if len(squares) else 1, 1e-6) / n_times
    level = FALSE_POSITIVE_RATE / (n_trials**2 * n_times)
    overlaps = [np.empty((0, 3), int)]
    for lag in np.unique(candidates[:, 2]):
        if (length := n_times - abs(lag)) < MIN_OVERLAP * n_times:
            continue
        pairs = candidates[candidates[:, 2] == lag]
        earlier, later = pairs[:, :2].T if lag >= 0 else pairs[:, 1::-1].T
        start = length // 2  # The later trial may begin with a filter's transient.
        degrees = degrees_per_sample * (length - start)
        max_distance = np.clip(0.5 * level ** (2 / max(degrees - 1, 1e-3)), 1e-8, MAX_DISTANCE)
        for batch in gen_batches(len(pairs), 1000):
            first = _normalize_trials(signals[earlier[batch], :, abs(lag) + start :])
            second = _normalize_trials(signals[later[batch], :, start:length])
            correlations = np.abs(np.einsum("nct,nct->n", first, second))
            overlaps.append(pairs[batch][correlations > 1 - max_distance])
    return np.concatenate(overlaps)


def find_duplicates(fingerprints: Array) -> Array:
    """Return the pairs (n_pairs, 2) of trials that are copies, the lower index first."""
    return select_duplicates(find_overlaps(fingerprints))


def select_duplicates(overlaps: Array) -> Array:
    """Return the pairs that start together. Another tool may round a cue to the next sample."""
    return overlaps[np.abs(overlaps[:, 2]) <= 1, :2]


def compute_relative_starts(overlaps: Array, n_trials: int) -> tuple[Array, Array]:
    """Return each trial's connected component of ``overlaps``, and its start in it in samples."""
    adjacency: list[list[tuple[int, int]]] = [[] for _ in range(n_trials)]
    for first, second, lag in overlaps.tolist():
        adjacency[first].append((second, lag))
        adjacency[second].append((first, -lag))
    component, start = [-1] * n_trials, [0] * n_trials
    for root in range(n_trials):
        if component[root] >= 0:
            continue
        component[root], queue = root, [root]
        for trial in queue:
            for neighbor, lag in adjacency[trial]:
                if component[neighbor] < 0:
                    component[neighbor], start[neighbor] = root, start[trial] + lag
                    queue.append(neighbor)
    return np.array(component), np.array(start)


def _whiten_signals(fingerprints: Array) -> Array:
    """Remove offsets, drift and line noise by linear prediction, and decorrelate the mixtures."""
    signals = np.diff(fingerprints.astype(float), axis=2)
    sample = _normalize_trials(subsample_rows(signals, 50))
    n_times = signals.shape[2]
    if (order := min(_MAX_FILTER_ORDER, n_times // 16)) and sample.any():
        sample = sample * np.hanning(n_times)
        lags = range(order + 1)
        covariance = np.array([np.vdot(sample[..., k:], sample[..., : n_times - k]) for k in lags])
        covariance[0] *= 1 + _NOISE_FLOOR
        coefficients = np.append(-solve_toeplitz(covariance[:-1], covariance[1:])[::-1], 1)
        signals = sliding_window_view(signals, order + 1, axis=2) @ coefficients
    sample = _normalize_trials(subsample_rows(signals, 50))
    values, vectors = np.linalg.eigh((sample @ sample.mT).sum(axis=0))
    return (vectors / np.sqrt(np.abs(values) + _NOISE_FLOOR * values[-1] + 1e-300)).T @ signals


def _normalize_trials(signals: Array) -> Array:
    return signals / np.maximum(np.linalg.norm(signals, axis=(1, 2), keepdims=True), 1e-300)


def _match_descriptors(signals: Array) -> Array:
    """Return candidate overlaps, in the format of `find_overlaps`."""
    n_trials, n_mixtures, n_times = signals.shape
    n_taps = min(math.ceil(_DESCRIPTOR_SIZE / n_mixtures), n_times) | 1
    radius = min(max(n_times // 40, n_taps // 2), (n_times - 1) // 2)
    taps = np.linspace(-radius, radius, n_taps).round().astype(int)
    power = np.einsum("nct,nct->nt", signals, signals)
    center = power[:, radius : n_times - radius]
    is_peak = center == sliding_window_view(power, 2 * radius + 1, axis=1).max(axis=2)
    is_peak[np.arange(n_trials), center.argmax(axis=1)] = True
    trial, time = np.nonzero(is_peak & (center > 0))
    if len(trial) < 2:
        return np.empty((0, 3), int)
    descriptors = _normalize_trials(signals[trial[:, None], :, time[:, None] + radius + taps])
    descriptors = descriptors.reshape(len(trial), -1)
    descriptors *= np.sign(descriptors.sum(axis=1, keepdims=True))  # A copy may be inverted.
    tree = KDTree(descriptors, leafsize=32)
    order, neighbors = tree.indices, np.empty((len(trial), _N_NEIGHBORS), int)
    neighbors[order] = tree.query(  # In the tree's order, for the sake of the CPU cache.
        descriptors[order], _N_NEIGHBORS, eps=3, distance_upper_bound=2 * _DESCRIPTOR_RADIUS
    )[1]
    first, rank = np.nonzero(neighbors < len(trial))
    first, second = np.sort([first, neighbors[first, rank]], axis=0)
    is_close = np.linalg.norm(descriptors[first] - descriptors[second], axis=1) < _DESCRIPTOR_RADIUS
    matches = np.column_stack([trial[first], trial[second], time[first] - time[second]])
    return np.unique(matches[is_close & (matches[:, 0] != matches[:, 1])], axis=0)
