"""The evidence for each command, frame by frame, under each kind of detector."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import logit

from bcibroad.decoding.decoder import Decoder
from bcibroad.models.detector import EvidenceDetector
from bcibroad.models.detector.evidence import EvidenceTracker
from bcibroad.models.detector.frames import get_commands, get_frame_step
from bcibroad.models.detector.threshold import DEFAULT_FALSE_RATE, Trigger
from bcibroad.models.model import Model
from bcibroad.online.decision import PendingWindow
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: The default `threshold` of a model with gates, and of one that has never seen rest.
DEFAULT_THRESHOLD, UNGATED_THRESHOLD = 0.7, 0.9
#: A gate's prior odds of rest against its command.
REST_ODDS = 2.0
#: The bound on the features' root mean square, in standard deviations of the training trials'.
MAX_DEVIATION = 5.0
#: The past that is kept for learning to refer to.
LEARNING_SECONDS = 40.0


class FrameEvidence(NamedTuple):
    """What one frame says of each command."""

    #: On the scale of the tracker's threshold. None if the frame is unlike the training trials.
    evidence: Array | None
    #: The frame's own log likelihood of each command against rest.
    scores: Array
    #: The decoder's, if the tracker has computed them.
    probabilities: Array | None


class CalibratedTracker:
    """Evidence from an `EvidenceDetector`: the log odds of each command."""

    default_dwell = 0.0

    def __init__(self, model: Model, detector: EvidenceDetector) -> None:
        self._tracker, self.frame_step = EvidenceTracker(detector), get_frame_step(model)
        self.trigger, self.rest_level = detector.trigger, float(detector.curve.thresholds[0])
        self.cue_latency, self.cued_gain = detector.phase_edges[0], detector.cued_gain
        self._history: deque[tuple[float, Array]] = deque(
            maxlen=math.ceil(LEARNING_SECONDS / detector.states.frame_seconds)
        )
        self.threshold, self._is_running, self._uses_decoder = (
            math.inf,
            False,
            detector.uses_decoder,
        )

    def set_threshold(self, false_rate: float | None, threshold: float | None) -> None:
        """Set the threshold for `false_rate`, and multiply its odds as `threshold` does 0.7's."""
        shift = 0.0 if threshold is None else logit(threshold) - logit(DEFAULT_THRESHOLD)
        curve = self._tracker.detector.curve
        self.threshold = curve.find_threshold(false_rate or DEFAULT_FALSE_RATE) + shift

    def reset(self) -> None:
        """Discard the accumulated evidence."""
        self._is_running = False

    def update(
        self, time: float, window: PendingWindow, get_signal: Callable[[int | None], Array]
    ) -> FrameEvidence:
        """Take a frame. ``get_signal(n)`` gives the last n samples in the detector's band."""
        powers, probabilities = self._tracker.detector.powers, None
        if self._uses_decoder:
            features = window.decoder.transform_unchecked(window.align()[None])
            probabilities = window.decoder.compute_probabilities(features)[0]
        if self._is_running:
            frames = powers.transform(get_signal(len(powers.kernel))[powers.channels][None])
        else:
            signal = sliding_window_view(get_signal(None)[powers.channels], len(powers.kernel), 1)
            frames = powers.transform(signal[:, :: -self.frame_step][:, ::-1].swapaxes(0, 1))
        if not self._is_running:
            self._tracker.restart(frames)
            self._is_running = True
        estimate = self._tracker.update(frames[-1:], probabilities)
        self._history.append((time, self._tracker.bounded_features[0]))
        return FrameEvidence(estimate.evidence[0], estimate.scores[0], probabilities)

    def learn_trial(self, command: int, onset: float) -> EvidenceDetector:
        """Learn from the recent trial of `command` that started at `onset`."""
        times, features = (np.array([frame[i] for frame in self._history]) for i in (0, 1))
        detector = self._tracker.detector.learn_trial(command, times - onset, features)
        self._tracker.detector = detector
        return detector


class GateTracker:
    """Evidence from a version 1 model's gates, or from the decoder alone.

    It is the lesser of the most likely class's probability and its gate's. Nothing accumulates,
    so the dwell time takes that role.
    """

    default_dwell, rest_level, trigger = 0.5, 0.0, Trigger(hysteresis=0, margin=0)

    def __init__(self, model: Model, gates: dict[str, Decoder], frame_step: int) -> None:
        self._commands = [model.classes.index(name) for name in get_commands(model)]
        self._gates = {
            model.classes.index(name): (gate, FeatureRange(gate)) for name, gate in gates.items()
        }
        self._range = FeatureRange(model.decoder)
        self.frame_step, self.threshold = frame_step, math.inf
        self.cue_latency = sum(model.window) / 2
        self.cued_gain = frame_step / model.preprocessing.output_sfreq

    def set_threshold(self, false_rate: float | None, threshold: float | None) -> None:
        """Set the probability that a command needs."""
        if false_rate is not None:
            raise InputError(
                "`false_rate` needs a model that was calibrated on continuous recordings with "
                "rest, by this version of bcibroad. Train it again, or use `threshold` and `dwell`."
            )
        default = DEFAULT_THRESHOLD if self._gates else UNGATED_THRESHOLD
        self.threshold = default if threshold is None else threshold

    def reset(self) -> None:
        """Do nothing, as no evidence is accumulated."""

    def update(self, time: float, window: PendingWindow, get_signal: object) -> FrameEvidence:
        """Take a frame."""
        if window.decoder is not self._range.decoder:
            self._range = FeatureRange(window.decoder)
        X = window.align()[None]
        features = window.decoder.transform_unchecked(X)
        probabilities = window.decoder.compute_probabilities(features)[0]
        commands = probabilities[self._commands]
        scores = np.log((commands + 1e-6) / (1.05 - commands.sum()))
        if features not in self._range:
            return FrameEvidence(None, scores, probabilities)
        evidence, best = np.full(len(probabilities), -1.0), probabilities.argmax()
        evidence[best] = probabilities[best]
        if best in self._gates and evidence[best] >= self.threshold:
            gate, gate_range = self._gates[best]
            features = gate.transform_unchecked(X)
            rest, imagery = gate.compute_probabilities(features)[0].tolist()
            opening = imagery / (imagery + REST_ODDS * rest) if features in gate_range else -1
            evidence[best] = min(evidence[best], opening)
        return FrameEvidence(evidence[self._commands], scores, probabilities)


class FeatureRange:
    """``features in FeatureRange(decoder)`` if they lie near those of its training trials."""

    def __init__(self, decoder: Decoder) -> None:
        self.decoder, features = decoder, decoder.training_.X
        if not len(features):  # A pretrained decoder may have no trials to compare with.
            features = np.zeros((1, features.shape[1]))
        self._mean, deviation = features.mean(axis=0), features.std(axis=0)
        varies = deviation > 1e-9 * deviation.max()
        self._weights = varies / np.where(varies, deviation, 1) ** 2 / max(varies.sum(), 1)

    def __contains__(self, features: Array) -> bool:
        return bool(np.square(features[0] - self._mean).dot(self._weights) < MAX_DEVIATION**2)
