"""Describe how live control with a model is expected to go."""

import math
from typing import Any

from bcibroad.models.detector.evidence import EvidenceDetector
from bcibroad.models.detector.threshold import DEFAULT_FALSE_RATE

#: Advice is given below this hit rate.
POOR_HIT_RATE = 0.5
#: The false rate that the advice offers in exchange for hits.
RELAXED_FALSE_RATE = 3
#: With fewer trials of a command, more calibration is the first remedy.
SUFFICIENT_TRIALS = 40


def format_forecast(model: Any) -> list[str]:
    """Return sentences on the expected control of a `Model`, and on how to improve it."""
    detector = model.detector
    if not isinstance(detector, EvidenceDetector):
        if detector or model.rest:
            return []
        return [
            "The model has never seen rest, and may give commands then. For self-paced control, "
            "train on continuous recordings with pauses of at least 2 s between the trials."
        ]
    rest = f"{detector.curve.rest_minutes:.1f} min of rest"
    if (forecast := detector.forecast()) is None:
        return [
            f"Self-paced control is set for {DEFAULT_FALSE_RATE:g} false activation a minute, on "
            f"{rest}. The labeled trials do not allow an estimate of its hits."
        ]
    delay = "" if math.isnan(forecast.delay) else f", after {forecast.delay:.1f} s"
    lines = [
        f"Expected self-paced control: {forecast.hit_rate:.0%} hits{delay}; "
        f"{forecast.wrong_rate:.0%} wrong commands; {forecast.false_per_minute:.1f} false "
        f"activations a minute (out-of-fold replay, with {rest})."
    ]
    if forecast.hit_rate >= POOR_HIT_RATE:
        return lines
    if forecast.wrong_rate > forecast.hit_rate / 2:
        lines.append(
            "The classes are hard to tell apart. Check the electrodes around C3 and C4, imagine "
            "the feeling of the movement and not its image, or try another pair of classes, such "
            "as a hand against the feet."
        )
    elif relaxed := detector.forecast(RELAXED_FALSE_RATE):
        lines.append(
            f"Imagery is hard to tell from rest. `false_rate={RELAXED_FALSE_RATE}` would give "
            f"{relaxed.hit_rate:.0%} hits, and `mode='cued'` answers every cue."
        )
    if detector.discriminant.trial_counts.min() < SUFFICIENT_TRIALS:
        lines.append(f"More calibration helps: record {SUFFICIENT_TRIALS} trials of each class.")
    return lines
