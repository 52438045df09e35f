"""The hidden Markov model that accumulates evidence: rest, and the phases of each command."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcibroad.models.detector.smoothing import ExponentialMean
from bcibroad.utils.arrays import Array


@dataclass(frozen=True)
class StateModel:
    """The structure and the constants of the hidden Markov model.

    Rest has no duration and no phases, so the timing of the calibration's cues plays no part.

    Attributes
    ----------
    n_commands : int
    frame_seconds : float
        Time between frames.
    phase_seconds : tuple of float
        Mean duration of each phase of imagery.
    n_substates : int
        States in a phase. More make its duration more regular.
    onset_probability : float
        Probability, for each frame of rest, that a given command starts.
    gain : float
        Exponent of the likelihoods. It is below 1 because consecutive frames are correlated.
    max_score_range : float
        No state's log likelihood is further below the best one's, which bounds an artifact's
        effect.
    highpass_fraction, highpass_seconds : float
        This fraction of the scores' running mean is subtracted, as their noise is mostly slow.
    baseline_seconds : float
        Time constant with which the features' drift is followed.
    min_baseline_weight : float
        Weight in the baseline of a frame of certain imagery. It is above 0, so that a lasting
        change of the signal cannot hold a command for ever.
    """

    n_commands: int
    frame_seconds: float
    phase_seconds: tuple[float, ...]
    n_substates: int = 3
    onset_probability: float = 0.004
    gain: float = 0.13
    max_score_range: float = 5.0
    highpass_fraction: float = 0.45
    highpass_seconds: float = 1.5
    baseline_seconds: float = 40.0
    min_baseline_weight: float = 0.1

    def make_transitions(self) -> Array:
        """Make the transition matrix. State 0 is rest, and each command is a chain from it."""
        exits = self.frame_seconds * self.n_substates / np.array(self.phase_seconds)
        exits = np.tile(np.repeat(np.minimum(exits, 1), self.n_substates), self.n_commands)
        states = np.arange(1, len(exits) + 1).reshape(self.n_commands, -1)
        successors = np.column_stack([states[:, 1:], np.zeros(self.n_commands, int)])
        transitions = np.diag(np.append(1 - self.n_commands * self.onset_probability, 1 - exits))
        transitions[0, states[:, 0]] = self.onset_probability
        transitions[states.ravel(), successors.ravel()] = exits
        return transitions


class StateEstimate(NamedTuple):
    """The output of `StateFilter` for n frames."""

    #: (n, n_commands): log odds of each command against all other states.
    evidence: Array
    #: (n, n_commands): each frame's own log likelihood of each command against rest.
    scores: Array
    #: (n, 1): each frame's weight in the baseline. Likely imagery counts little, so that sustained
    #: use does not become the baseline.
    baseline_weights: Array


class StateFilter:
    """The forward algorithm of a `StateModel`. It starts at rest."""

    def __init__(self, model: StateModel, mean_scores: Array) -> None:
        self._model, self._transitions = model, model.make_transitions()
        n_phases, identity = len(model.phase_seconds), np.eye(model.n_commands)
        self._score_columns = np.append(0, np.arange(1, len(mean_scores)).repeat(model.n_substates))
        self._phase_means = np.pad(identity.repeat(n_phases, axis=0) / n_phases, [(1, 0), (0, 0)])
        self._state_sums = self._phase_means[self._score_columns] * n_phases
        self._slow_scores = ExponentialMean(
            model.highpass_seconds / model.frame_seconds, mean_scores
        )
        self._posterior = np.eye(len(self._transitions))[0]

    def update(self, scores: Array) -> StateEstimate:
        """Filter `scores` (n, 1 + n_commands * n_phases), the log likelihoods against rest."""
        model = self._model
        scores = scores - model.highpass_fraction * self._slow_scores.update(scores)
        relative = np.maximum(
            scores - np.maximum.reduce(scores, 1)[:, None], -model.max_score_range
        )
        posteriors = np.exp(model.gain * relative).take(self._score_columns, axis=1)
        posterior, transitions = self._posterior, self._transitions
        for row in posteriors:
            row *= posterior.dot(transitions)
            row /= np.add.reduce(row)
            posterior = row
        self._posterior = posterior
        commands = posteriors.dot(self._state_sums)
        return StateEstimate(
            np.log(commands / (1 - commands)),
            scores.dot(self._phase_means),
            np.minimum(np.maximum(4 * posteriors[:, :1] ** 2, model.min_baseline_weight), 1),
        )
