"""The command detector of trained models, and its state on one signal."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from bcibroad.models.detector.smoothing import Baseline, LogPowerSmoother
from bcibroad.models.detector.spectra import BandPowers
from bcibroad.models.detector.states import StateEstimate, StateFilter, StateModel
from bcibroad.models.detector.threshold import (
    DEFAULT_FALSE_RATE,
    ControlForecast,
    OperatingCurve,
    Trigger,
)
from bcibroad.utils.arrays import Array

#: When learning online, a class's mean counts as at most this many trials.
MAX_TRIAL_COUNT = 60
#: After a fault, a larger common change of the log powers is taken as a change of gain.
MAX_LOG_GAIN = 1.0


@dataclass(frozen=True, eq=False)
class Discriminant:
    """Linear discriminant analysis of rest and of each phase of each command.

    Attributes
    ----------
    scales : ndarray of shape (n_features,)
        Deviations from the baseline are divided by these, and bounded by tanh.
    rest_mean : ndarray of shape (n_features,)
    phase_means : ndarray of shape (n_commands, n_phases, n_features)
    precision : ndarray of shape (n_features, n_features)
    trial_counts : ndarray of shape (n_commands,)
        The number of trials in each command's means.
    """

    scales: Array
    rest_mean: Array
    phase_means: Array
    precision: Array
    trial_counts: Array

    @cached_property
    def coefficients(self) -> tuple[Array, Array]:
        """Weights (n_features, n_states) and biases of the log likelihoods against rest."""
        # Each mean is a time course that all commands share, plus a constant pattern of its own.
        shared = self.phase_means.mean(axis=0)
        patterns = self.phase_means.mean(axis=1, keepdims=True) - shared.mean(axis=0)
        means = np.vstack([self.rest_mean, *(shared + patterns)]).astype(float)
        weights = (means - means[0]) @ self.precision
        return np.ascontiguousarray(weights.T), -np.vecdot(weights, means + means[0]) / 2

    def compute_scores(self, bounded: Array) -> Array:
        """Map bounded features (n, n_features) to log likelihoods (n, n_states) against rest."""
        weights, biases = self.coefficients
        return bounded.dot(weights) + biases


@dataclass(frozen=True, eq=False)
class EvidenceDetector:
    """Accumulates evidence for each command against rest, in a hidden Markov model.

    `train_model` calibrates it, and `LiveDecoder` applies it.

    Attributes
    ----------
    powers : BandPowers
        The features. If `uses_decoder`, the decoder's centered log probabilities follow them.
    baseline : ndarray of shape (n_features,)
        The features' mean in the calibration.
    discriminant : Discriminant
    states : StateModel
    curve : OperatingCurve
    phase_edges : tuple of float
        The start of each phase and the end of the last, in seconds from the cue.
    cued_gain : float
        Converts the sum of a trial's frame scores to log odds.
    trigger : Trigger
    """

    powers: BandPowers
    baseline: Array
    discriminant: Discriminant
    states: StateModel
    curve: OperatingCurve
    phase_edges: tuple[float, ...]
    cued_gain: float = 0.14
    trigger: Trigger = field(default_factory=Trigger)

    def __post_init__(self) -> None:
        states, discriminant = self.states, self.discriminant
        shape = states.n_commands, len(states.phase_seconds), len(self.baseline)
        if not (
            discriminant.phase_means.shape == shape
            and np.isfinite(discriminant.compute_scores(self.baseline / discriminant.scales)).all()
            and 0.01 < states.frame_seconds < 1
            and 0 < states.n_substates <= 10
            and self.powers.filters[:, 0].size <= 2 * shape[2]
        ):
            raise ValueError("the parts of the detector do not match")

    @property
    def uses_decoder(self) -> bool:
        """Whether it was calibrated with too few labeled trials to do without the decoder."""
        return self.powers.filters[:, 0].size < 2 * len(self.baseline)

    def forecast(self, false_rate: float = DEFAULT_FALSE_RATE) -> ControlForecast | None:
        """Return the expected control at `false_rate`, or None if it is unknown."""
        return self.curve.forecast(false_rate)

    def drop_forecast(self) -> Self:
        """Return a copy with no forecast, for a design that allows no valid score."""
        return replace(self, curve=replace(self.curve, outcomes=None))

    def learn_trial(self, command: int, times: Array, bounded: Array) -> Self:
        """Return a copy that has learned from one more trial of `command`.

        `bounded` (n, n_features) are the trial's `EvidenceTracker.bounded_features`, at `times`
        seconds from its cue.
        """
        means, counts = self.discriminant.phase_means.copy(), self.discriminant.trial_counts.copy()
        counts[command] = min(counts[command] + 1, MAX_TRIAL_COUNT)
        phases = np.searchsorted(self.phase_edges, times) - 1
        for phase, mean in enumerate(means[command]):
            if (in_phase := phases == phase).any():
                mean += (bounded[in_phase].mean(axis=0) - mean) / counts[command]
        discriminant = replace(self.discriminant, phase_means=means, trial_counts=counts)
        return replace(self, discriminant=discriminant)


class EvidenceTracker:
    """Applies an `EvidenceDetector` to consecutive frames of one signal.

    Attributes
    ----------
    detector : EvidenceDetector
        It may be replaced by the result of its ``learn_trial``.
    bounded_features : ndarray of shape (1, n_features)
        The latest frame's input to the discriminant.
    """

    def __init__(self, detector: EvidenceDetector) -> None:
        self.detector, self._has_started = detector, False
        self._baseline = self._make_baseline(detector.baseline)

    def restart(self, history: Array) -> None:
        """Start at rest, at first and after a fault. `history` has the latest frames' powers."""
        detector, states = self.detector, self.detector.states
        self._filter = StateFilter(states, detector.discriminant.coefficients[1])
        self._weight = np.ones((1, 1))
        n_frames = detector.powers.smoothing_seconds / states.frame_seconds
        self._smoother = LogPowerSmoother(n_frames, history.mean(axis=0))
        baseline, n_powers = self._baseline.value, history.shape[1]
        log_gain = np.median(self._smoother.transform(history).mean(axis=0) - baseline[:n_powers])
        if not self._has_started or abs(log_gain) > MAX_LOG_GAIN:
            baseline[:n_powers] += log_gain
            self._baseline, self._has_started = self._make_baseline(baseline), True

    def update(self, powers: Array, probabilities: Array | None = None) -> StateEstimate:
        """Take the next frame's powers (1, n_powers), and the decoder's output if it is used."""
        discriminant, features = self.detector.discriminant, self._smoother.transform(powers)
        if probabilities is not None:
            features = np.hstack([features, center_log_probabilities(probabilities[None])])
        deviations = self._baseline.subtract(features, self._weight)
        self.bounded_features = np.tanh(deviations / discriminant.scales)
        estimate = self._filter.update(discriminant.compute_scores(self.bounded_features))
        self._weight = estimate.baseline_weights
        return estimate

    def _make_baseline(self, initial: Array) -> Baseline:
        states = self.detector.states
        return Baseline(states.baseline_seconds / states.frame_seconds, initial.astype(float))


def center_log_probabilities(probabilities: Array) -> Array:
    """Map the decoder's probabilities (n, n_classes) to the features of a detector on them."""
    logarithms = np.log(probabilities + 1e-6)
    return logarithms - logarithms.mean(axis=1, keepdims=True)
