"""From evidence to output: self-paced commands, answers to cues, and a control signal."""

import math
from collections import deque

import numpy as np

from bcibroad.models.detector.threshold import NO_COMMAND, UNCHANGED, Trigger
from bcibroad.utils.arrays import Array

#: The log odds at which a cue is answered. The bound falls linearly to 0 at the end of the trial.
CUED_BOUND = 1.75
#: The time constant of each of the control signal's two smoothing stages.
CONTROL_SECONDS = 0.3


class SelfPacedSelector:
    """Holds the command that `trigger` has proposed for `n_frames` frames in a row."""

    def __init__(self, trigger: Trigger, n_frames: int) -> None:
        self._trigger, self._n_frames = trigger, n_frames
        self.reset()

    def reset(self) -> None:
        """Withdraw the command."""
        self._candidate, self._frame_count = NO_COMMAND, 0

    def select_command(self, evidence: Array, threshold: float) -> int:
        """Take a frame's evidence, and return the index of the command or `NO_COMMAND`."""
        proposal = NO_COMMAND
        if self._candidate != NO_COMMAND or max(evidence.tolist()) >= threshold:  # Mostly neither.
            proposal = int(self._trigger.propose_commands(evidence, threshold))
        if proposal not in (UNCHANGED, self._candidate):
            self._candidate, self._frame_count = proposal, 0
        self._frame_count += 1
        return self._candidate if self._frame_count >= self._n_frames else NO_COMMAND


class CuedSelector:
    """Answers each cue once, by a sequential probability ratio test with a falling bound.

    Attributes
    ----------
    progress : ndarray of shape (n_commands,)
        Each command's log odds, as a fraction of `CUED_BOUND`.
    """

    def __init__(self, n_commands: int, latency: float, gain: float, frame_seconds: float) -> None:
        self._latency, self._gain, self._frame_seconds = latency, gain, frame_seconds
        self._cues: deque[tuple[float, float]] = deque(maxlen=10_000)
        self._onset = self._end = -math.inf
        self._answer, self._is_open = NO_COMMAND, False
        self._totals = self.progress = np.zeros(n_commands)

    def add_cue(self, onset: float, end: float) -> None:
        """Queue a trial."""
        self._cues.append((onset, end))

    def reset(self) -> None:
        """Withdraw the answer, and discard the evidence for one that is still due."""
        self._answer = NO_COMMAND
        self._totals = self.progress = np.zeros(len(self._totals))

    def select_command(self, time: float, scores: Array) -> int:
        """Take a frame's scores, and return the answer that stands at `time`, or `NO_COMMAND`."""
        while self._cues and self._cues[0][0] < time:
            (self._onset, self._end), self._is_open = self._cues.popleft(), True
            self.reset()
        end = min(self._end, self._cues[0][0]) if self._cues else self._end
        if time > end + 1e-6:
            self._is_open = False
            self.reset()
        is_last_frame = time + self._frame_seconds > end
        if self._is_open and (time > self._onset + self._latency or is_last_frame):
            totals = self._totals = self._totals + self._gain * scores
            others = np.where(np.eye(len(totals), dtype=bool), -np.inf, totals)
            # A single command competes with rest.
            log_odds = totals - np.logaddexp.reduce(others, axis=1) if len(totals) > 1 else totals
            self.progress = log_odds / CUED_BOUND
            remaining = max(end - time, 0) / max(end - self._onset - self._latency, 1e-6)
            is_forced = is_last_frame and (len(totals) > 1 or totals[0] > 0)
            if is_forced or self.progress.max() >= remaining:
                self._answer, self._is_open = int(totals.argmax()), False
        return self._answer


class ControlSmoother:
    """Turns frame scores into a smooth share of each command, beside that of rest."""

    def __init__(self, n_commands: int, frame_seconds: float) -> None:
        self._rate = 1 - math.exp(-frame_seconds / CONTROL_SECONDS)
        self._scores = self._control = [0.0] * n_commands

    def reset(self) -> None:
        """Start again from rest."""
        self._scores = self._control = [0.0] * len(self._control)

    def update(self, scores: list[float]) -> list[float]:
        """Take a frame's scores, and return the control signal, from 0 to 1."""
        # With so few values, Python's floats are several times faster than arrays.
        self._scores = self._smooth(self._scores, scores)
        odds = [math.exp(min(score, 50)) for score in self._scores]
        total = 1 + sum(odds)
        self._control = self._smooth(self._control, [each / total for each in odds])
        return self._control

    def _smooth(self, old: list[float], new: list[float]) -> list[float]:
        return [a + self._rate * (b - a) for a, b in zip(old, new, strict=True)]
