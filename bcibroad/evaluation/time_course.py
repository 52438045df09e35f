"""One subject's ERD/ERS maps, and accuracy against the time from the cue."""

from dataclasses import dataclass

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.defaults import DEFAULT_BAND
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import compute_trial_amplitudes, find_artifact_trials, find_flat_channels
from bcibroad.data.trials import Trials
from bcibroad.evaluation.splitters import WithinSessionSplitter
from bcibroad.evaluation.subject import Subject
from bcibroad.features.base import LabeledArray, has_enough_trials
from bcibroad.features.csp import CSP
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: The band and the window to epoch with for `compute_time_course`.
TIME_COURSE_BAND = (4.0, 40.0)
TIME_COURSE_WINDOW = (-1.5, 4.0)
MOTOR_CHANNELS = ("c3", "cz", "c4")
#: The length and the step of the spectrogram's segments, and of the decoded windows.
SEGMENT_SECONDS, SEGMENT_STEP_SECONDS = 0.5, 0.1
WINDOW_SECONDS, WINDOW_STEP_SECONDS = 1.0, 0.25
#: With at least this many channels, the maps use the average reference.
MIN_AVERAGE_REFERENCE_CHANNELS = 8


@dataclass(frozen=True)
class TimeCourse:
    """How a subject's signal and its decodability change around the cue.

    Attributes
    ----------
    ch_names : tuple of str
        C3, Cz and C4, or else up to three channels whose power depends most on the class.
    frequencies : ndarray of shape (n_frequencies,)
        In Hz.
    times : ndarray of shape (n_times,)
        The centers of the segments, in seconds from the cue. Empty without signal before the cue.
    erds : ndarray of shape (n_classes, n_channels, n_frequencies, n_times)
        The change of induced power, as a fraction of the mean power before the cue.
    window_ends : ndarray of shape (n_windows,)
        In seconds from the cue. Empty if the design allows no valid folds for these epochs.
    accuracy : ndarray of shape (n_windows,)
        The balanced accuracy of CSP and LDA, trained and tested on each window.
    """

    ch_names: tuple[str, ...]
    frequencies: Array
    times: Array
    erds: Array
    window_ends: Array
    accuracy: Array


def compute_time_course(trials: Trials, seed: int = 0) -> TimeCourse | None:
    """Compute the ERD/ERS maps and the sliding-window accuracy of one subject.

    Parameters
    ----------
    trials : Trials
        Preferably epoched with `TIME_COURSE_BAND` and `TIME_COURSE_WINDOW`.
    seed : int, default=0
        Seeds the folds.

    Returns
    -------
    time_course : TimeCourse or None
        None if the epochs are too short or too few, or their rate is unknown or too low.
    """
    duration = trials.X.shape[2] / trials.sfreq
    if not (
        duration >= WINDOW_SECONDS + WINDOW_STEP_SECONDS and trials.sfreq > 2 * DEFAULT_BAND[1]
    ):
        return None
    try:
        subject = Subject.from_trials(trials)
    except InputError:
        return None
    is_clean = ~find_artifact_trials(compute_trial_amplitudes(trials.X))
    if len(np.unique(subject.y_encoded[is_clean])) < len(subject.classes):
        return None
    return TimeCourse(
        *_compute_erds(subject, is_clean), *_compute_accuracy(subject, is_clean, seed)
    )


def _compute_erds(subject: Subject, is_clean: Array) -> tuple[tuple[str, ...], Array, Array, Array]:
    from scipy.signal import spectrogram  # Slow to import, and needed only for figures.

    trials, y_encoded = subject.trials, subject.y_encoded[is_clean]
    channels = _select_channels(subject, is_clean)
    signals = trials.X[:, channels]
    if trials.X.shape[1] >= MIN_AVERAGE_REFERENCE_CHANNELS:
        signals = signals - trials.X.mean(axis=1, keepdims=True)
    size, step = (round(s * trials.sfreq) for s in (SEGMENT_SECONDS, SEGMENT_STEP_SECONDS))
    power = []
    for index in range(len(subject.classes)):
        epochs = signals[is_clean][y_encoded == index]
        # The variance over trials excludes the evoked response to the cue.
        frequencies, times, spectra = spectrogram(
            epochs, trials.sfreq, "hann", size, size - step, 2 * size, mode="complex"
        )
        power.append(spectra.var(axis=0, ddof=min(1, len(epochs) - 1)))
    low, high = np.clip(trials.band or TIME_COURSE_BAND, *TIME_COURSE_BAND)
    in_band, times = (frequencies >= low) & (frequencies <= high), times + trials.tmin
    erds = np.array(power)[:, :, in_band]
    if (is_baseline := times + SEGMENT_SECONDS / 2 <= 1e-9).any():
        erds = erds / erds[..., is_baseline].mean(axis=(0, 3), keepdims=True) - 1
    else:
        erds, times = erds[..., :0], times[:0]
    return (
        tuple(trials.ch_names[i].rstrip(".") for i in channels),
        frequencies[in_band],
        times,
        erds,
    )


def _select_channels(subject: Subject, is_clean: Array) -> list[int]:
    trials = subject.trials
    variances = np.vecdot(trials.X, trials.X)
    means = np.array(
        [
            variances[is_clean & (subject.y_encoded == i)].mean(0)
            for i in range(len(subject.classes))
        ]
    )
    usable = np.flatnonzero(~find_flat_channels(means.min(axis=0))).tolist()
    indices = {normalize_channel_name(trials.ch_names[index]): index for index in usable}
    if len(motor := [indices[key] for key in MOTOR_CHANNELS if key in indices]) > 1:
        return motor
    usable.sort(key=lambda index: -np.ptp(np.log(means[:, index])))
    return usable[: len(MOTOR_CHANNELS)]


def _compute_accuracy(subject: Subject, is_clean: Array, seed: int) -> tuple[Array, Array]:
    trials, y_encoded, n_classes = subject.trials, subject.y_encoded, len(subject.classes)
    try:
        folds = list(WithinSessionSplitter(subject, random_state=seed).split())
    except InputError:
        return np.empty(0), np.empty(0)
    folds = [(train[is_clean[train]], test) for train, test in folds]
    if not all(has_enough_trials(y_encoded[train], n_classes) for train, _ in folds):
        return np.empty(0), np.empty(0)
    signals = trials.X
    if not trials.band or trials.band[0] < DEFAULT_BAND[0] or trials.band[1] > DEFAULT_BAND[1]:
        signals = Preprocessing(DEFAULT_BAND, None, trials.sfreq).apply(signals)
    size, csp = round(WINDOW_SECONDS * trials.sfreq), CSP()
    classifier = LinearDiscriminantAnalysis(priors=np.full(n_classes, 1 / n_classes))
    starts = np.arange(0, (signals.shape[2] - size + 0.5) / trials.sfreq, WINDOW_STEP_SECONDS)
    tested = np.concatenate([test for _, test in folds])
    y_true = y_encoded[tested]
    weights = subject.groups[tested].compute_balancing_weights(y_true)
    weights = np.ones(len(tested)) if weights is None else weights
    weights = weights / np.bincount(y_true, weights)[y_true]
    accuracy = []
    for start in np.round(starts * trials.sfreq).astype(int):
        covariances = csp.precompute_features(signals[..., start : start + size])
        y_pred = []
        for train, test in folds:
            csp.fit_subset(LabeledArray(covariances, y_encoded), train)
            features = csp.transform_precomputed(covariances)
            y_pred.append(classifier.fit(features[train], y_encoded[train]).predict(features[test]))
        accuracy.append(np.average(np.concatenate(y_pred) == y_true, weights=weights))
    return trials.tmin + starts + WINDOW_SECONDS, np.array(accuracy)
