"""Rebuild bcibroad/decoding/prior.npz from PhysioNet's EEG Motor Movement/Imagery data set.

The directory must hold runs 3-14 of subjects 1-80 (S001R03.edf and so on), at any depth. The data
set is by Schalk et al. (2004), doi:10.13026/C28G6P, under ODC-By 1.0.
"""

import argparse
import re
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pyriemann.geometry.tangentspace import unupper, upper
from scipy.signal import resample
from sklearn.linear_model import Ridge

from bcibroad import load_trials
from bcibroad.data.alignment import compute_matrix_power
from bcibroad.data.channels import normalize_channel_name
from bcibroad.decoding.prior import (
    PRIOR_CLASSES,
    PRIOR_PATH,
    PRIOR_SUBJECTS,
    Prior,
    compute_band_covariances,
    compute_band_weights,
    compute_band_whiteners,
    compute_clipped_mean,
    compute_tangent_vectors,
)

N_SOURCES = 20
WINDOW, SFREQ = (0.5, 3.0), 80
N_TIMES = round((WINDOW[1] - WINDOW[0]) * SFREQ)
BAND_WEIGHTS = compute_band_weights(N_TIMES, SFREQ).astype(np.float32)
#: Executed and imagined movements. In the runs with the feet, T1 (both fists) is not used.
HAND_RUNS, FEET_RUNS = (3, 4, 7, 8, 11, 12), (5, 6, 9, 10, 13, 14)
REST = len(PRIOR_CLASSES)
HAND_EVENTS, FEET_EVENTS = {"T1": 0, "T2": 1, "T0": REST}, {"T2": 2, "T0": REST}
#: The sources are estimated without the outer channels, which record the eyes and the muscles.
INNER_CHANNELS = re.compile(r"(f|fc|c|cp|p|po)[1-6z]|(t|p|tp)[78]|oz")
#: Ridge penalties of the two fits, relative to the mean variance of a feature.
PENALTIES = (4.0, 5.0)
CREDIT = (
    "Derived from the EEG Motor Movement/Imagery Dataset 1.0.0 on PhysioNet (Schalk, McFarland, "
    "Hinterberger, Birbaumer and Wolpaw, 2004), doi:10.13026/C28G6P, ODC-By 1.0."
)


class Subject(NamedTuple):
    #: Trials on the inner channels, after Euclidean alignment.
    X: np.ndarray
    y: np.ndarray
    runs: np.ndarray
    #: The mean covariance of all channels, with a mean variance of 1.
    covariance: np.ndarray


def load_subject(paths, number):
    """Return the subject, and the names of all channels."""
    signals, y, runs = [], [], []
    for run in sorted(HAND_RUNS + FEET_RUNS):
        events = HAND_EVENTS if run in HAND_RUNS else FEET_EVENTS
        trials = load_trials(paths[f"S{number:03d}R{run:02d}.edf"], list(events), window=WINDOW)
        signals.append(resample(trials.X.astype(np.float32), N_TIMES, axis=2))
        y += [events[marker] for marker in trials.y]
        runs += [run] * len(trials)
    ch_names = np.array(list(map(normalize_channel_name, trials.ch_names)))
    X, inner = np.concatenate(signals), find_inner_channels(ch_names)
    weights = BAND_WEIGHTS.sum(axis=0, keepdims=True)
    covariance = compute_clipped_mean(compute_band_covariances(X, weights))[0].astype(float)
    X = compute_matrix_power(covariance[np.ix_(inner, inner)]).astype(np.float32) @ X[:, inner]
    return Subject(
        X, np.array(y), np.array(runs), covariance / covariance.diagonal().mean()
    ), ch_names


def find_inner_channels(ch_names):
    return [index for index, name in enumerate(ch_names) if INNER_CHANNELS.fullmatch(name)]


def compute_relevance(subject):
    """Return the product of the class differences of two halves of the runs, which has no bias."""
    is_task = subject.y != REST
    y, is_first_half = subject.y[is_task], np.isin(subject.runs[is_task], (3, 5, 8, 10, 11, 14))
    mu_and_beta = np.add.reduceat(BAND_WEIGHTS, [0, 3])
    covariances = compute_band_covariances(subject.X[is_task], mu_and_beta)
    vectors = compute_tangent_vectors(
        covariances, compute_band_whiteners(compute_clipped_mean(covariances))
    )
    halves = np.array(
        [
            [vectors[(y == k) & rows].mean(axis=0) for k in range(REST)]
            for rows in (is_first_half, ~is_first_half)
        ]
    )
    first, second = unupper(halves - halves.mean(axis=1, keepdims=True))
    return (first @ second + second @ first).sum(axis=(0, 1))


def compute_features(subject, covariances, band_whiteners):
    """Return the tangent vectors of the task trials.

    They are not centered on the subject, so that the weights tolerate a poorly known center.
    """
    vectors, is_rest = compute_tangent_vectors(covariances, band_whiteners), subject.y == REST
    # The hands and the feet are in different runs, so the runs' rest periods are equalized.
    in_hand_runs = np.isin(subject.runs, HAND_RUNS)
    hand_rest, feet_rest = (
        vectors[is_rest & rows].mean(axis=0) for rows in (in_hand_runs, ~in_hand_runs)
    )
    vectors[~in_hand_runs] += hand_rest - feet_rest
    return vectors[~is_rest].astype(np.float32)


def fit_pair_weights(features, labels, positive, negative):
    """Fit ridge twice. The second fit stretches the spatial directions that the first one uses."""
    rows = np.isin(labels, (positive, negative))
    targets = np.where(labels[rows] == positive, 1.0, -1.0)
    matrices = unupper(features[rows] - features[rows].mean(axis=0))
    stretch = np.eye(N_SOURCES, dtype=np.float32)
    for penalty in PENALTIES:
        X = upper(stretch @ matrices @ stretch).reshape(len(matrices), -1)
        ridge = Ridge(penalty * np.vdot(X, X) / X.shape[1]).fit(X, targets)
        weights = stretch @ unupper(ridge.coef_.reshape(len(BAND_WEIGHTS), -1)) @ stretch
        stretch = compute_matrix_power((weights @ weights).sum(axis=0), 0.25).astype(np.float32)
    return upper(weights)


def fit_prior(subjects, ch_names):
    directions = np.linalg.eigh(sum(map(compute_relevance, subjects)))[1][:, ::-1][:, :N_SOURCES]
    covariance, inner = (
        np.mean([s.covariance for s in subjects], axis=0),
        find_inner_channels(ch_names),
    )
    filters = compute_matrix_power(covariance[np.ix_(inner, inner)]) @ directions
    projection = directions.T.astype(np.float32)
    covariances = [compute_band_covariances(projection @ s.X, BAND_WEIGHTS) for s in subjects]
    whiteners = compute_band_whiteners(
        np.mean(list(map(compute_clipped_mean, covariances)), axis=0)
    )
    pairs = list(zip(subjects, covariances, strict=True))
    features = np.concatenate([compute_features(*pair, whiteners) for pair in pairs])
    labels = np.concatenate([subject.y[subject.y != REST] for subject in subjects])
    # One typical trial of each hand from each subject: that of median power.
    examples = [
        rows[np.argsort(np.einsum("nbii->n", rows))[len(rows) // 2]]
        for subject, each in pairs
        for rows in (each[subject.y == 0], each[subject.y == 1])
    ]
    weights = np.zeros((REST, REST, *features.shape[1:]))
    for first, second in combinations(range(REST), 2):
        weights[first, second] = fit_pair_weights(features, labels, first, second)
        weights[second, first] = -weights[first, second]
    # Rotate the sources onto the principal axes of the weights.
    matrices = unupper(weights)
    relevances, axes = np.linalg.eigh((matrices @ matrices).sum(axis=(0, 1, 2)))
    axes = axes[:, ::-1]
    return Prior(
        ch_names,
        covariance,
        covariance[:, inner] @ filters @ axes,
        (axes.T @ np.array(examples) @ axes).astype(np.float16),
        upper(axes.T @ matrices @ axes),
        relevances[::-1],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--out", type=Path, default=PRIOR_PATH)
    arguments = parser.parse_args()
    paths = {path.name: path for path in arguments.directory.rglob("S???R??.edf")}
    subjects, ch_names = zip(
        *(load_subject(paths, number) for number in PRIOR_SUBJECTS), strict=True
    )
    np.savez_compressed(arguments.out, **fit_prior(subjects, ch_names[0])._asdict(), credit=CREDIT)


if __name__ == "__main__":
    main()
