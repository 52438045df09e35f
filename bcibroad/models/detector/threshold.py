"""From evidence to commands, and the threshold that gives a requested false rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bcibroad.models.cues import Cue, find_first_commands
from bcibroad.utils.arrays import Array

#: False activations a minute of rest.
DEFAULT_FALSE_RATE = 1.0
#: The results of `Trigger.propose_commands` that are not the index of a command.
NO_COMMAND, UNCHANGED = -1, -2
#: Rates of fewer false activations than this are taken from a fitted tail, of at least this scale.
TAIL_PEAKS, MIN_TAIL_SCALE = 8, 0.2
_N_THRESHOLDS = 100


@dataclass(frozen=True)
class Trigger:
    """A Schmitt trigger on the largest evidence.

    Attributes
    ----------
    hysteresis : float
        A command ends when all evidence is this far below the threshold.
    margin : float
        A command starts only if its evidence exceeds every other command's by this much.
    """

    hysteresis: float = 1.0
    margin: float = 1.0

    def propose_commands(self, evidence: Array, threshold: float | Array) -> Array:
        """Map `evidence` (..., n_commands) to a command's index, `NO_COMMAND` or `UNCHANGED`."""
        ordered = np.sort(evidence)
        best = ordered[..., -1]
        is_clear = evidence.shape[-1] == 1 or best - ordered[..., -2] >= self.margin
        otherwise = np.where(best < threshold - self.hysteresis, NO_COMMAND, UNCHANGED)
        return np.where((best >= threshold) & is_clear, evidence.argmax(axis=-1), otherwise)


class ControlForecast(NamedTuple):
    """The expected self-paced control, from an out-of-fold replay of the calibration."""

    #: The fractions of attempts whose first command is the right one, and a wrong one.
    hit_rate: float
    wrong_rate: float
    false_per_minute: float
    #: Median seconds from the cue to a hit; NaN if there is none.
    delay: float


@dataclass(frozen=True, eq=False)
class OperatingCurve:
    """What each threshold gave on the calibration.

    Attributes
    ----------
    thresholds : ndarray of shape (n_thresholds,)
        Ascending, from the median evidence at rest.
    false_rates : ndarray of shape (n_thresholds,)
        False activations a minute, strictly descending.
    outcomes : ndarray of shape (n_thresholds, 3) or None
        Hit rate, wrong rate and delay. None if no trial was replayed out of fold.
    rest_minutes : float
        The rest that `false_rates` are measured on.
    """

    thresholds: Array
    false_rates: Array
    outcomes: Array | None
    rest_minutes: float

    def __post_init__(self) -> None:
        if not (np.diff(self.false_rates) < 0).all() or not np.isfinite(self.thresholds).all():
            raise ValueError("the false rate must fall as the threshold rises")

    def find_threshold(self, false_rate: float) -> float:
        """Return the threshold that gives `false_rate` false activations a minute."""
        return float(np.interp(-np.log(false_rate), -np.log(self.false_rates), self.thresholds))

    def forecast(self, false_rate: float) -> ControlForecast | None:
        """Return the outcomes at the threshold for `false_rate`, if they are known."""
        if self.outcomes is None:
            return None
        threshold = self.find_threshold(false_rate)
        hit_rate, wrong_rate, delay = (
            float(np.interp(threshold, self.thresholds, column)) for column in self.outcomes.T
        )
        false_rate = min(false_rate, float(self.false_rates[0]))
        return ControlForecast(hit_rate, wrong_rate, false_rate, delay)


def measure_operating_curve(
    times: Array, evidence: Array, is_rest: Array, cues: Sequence[Cue], commands: Sequence[str]
) -> OperatingCurve:
    """Apply a range of thresholds to `evidence` (n_frames, n_commands), and score the commands."""
    rest_minutes = float(is_rest.sum() * np.median(np.diff(times)) / 60)
    best = evidence.max(axis=1)
    lowest = np.median(best[is_rest])
    thresholds = np.linspace(lowest, best.max() + 4, _N_THRESHOLDS)
    labels = np.array([commands.index(cue.label) for cue in cues])
    counts, outcomes = [], []
    for proposals in Trigger().propose_commands(evidence, thresholds[:, None]):
        frames = np.flatnonzero(proposals != UNCHANGED)
        codes = proposals[frames]
        starts = frames[(codes != NO_COMMAND) & (np.diff(codes, prepend=NO_COMMAND) != 0)]
        counts.append(is_rest[starts].sum())
        if cues:
            first, delays = find_first_commands(times[starts], proposals[starts], cues)
            is_hit = first == labels
            delay = np.median(delays[is_hit]) if is_hit.any() else np.nan
            outcomes.append((is_hit.mean(), np.mean(~is_hit & (first != NO_COMMAND)), delay))
    false_rates = _estimate_false_counts(thresholds, np.array(counts)) / rest_minutes
    return OperatingCurve(
        thresholds, false_rates, np.array(outcomes) if cues else None, rest_minutes
    )


def _estimate_false_counts(thresholds: Array, counts: Array) -> Array:
    """Make `counts` strictly descending, and fit an exponential tail to the highest false peaks."""
    # A low threshold has few false activations only because its commands never end.
    envelope = np.maximum.accumulate(counts[::-1])[::-1].clip(0.5)
    is_frequent = envelope > min(TAIL_PEAKS, envelope[0] / 2)
    anchor = max(int(is_frequent.sum()) - 1, 0)
    steps = np.append(np.flatnonzero(np.diff(envelope[: anchor + 1])), anchor)
    log_counts = np.interp(thresholds, thresholds[steps], np.log(envelope[steps]))
    # The scale of an exponential tail is the peaks' mean excess over its start.
    excess = np.trapezoid(np.floor(envelope[anchor:]), thresholds[anchor:]) / envelope[anchor]
    decay = np.maximum(thresholds - thresholds[anchor], 0) / max(excess, MIN_TAIL_SCALE)
    # Averaging over the uncertainty of that scale makes the tail heavier, the fewer the peaks.
    shape = max(envelope[anchor] / 2, 1)
    return np.exp(log_counts - shape * np.log1p(decay / shape) - 1e-6 * np.arange(len(counts)))
