"""Scores and models of a session's recordings, described in plain words."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from bcibroad.decoding.registry import make_decoder
from bcibroad.decoding.topomap import plot_patterns
from bcibroad.evaluation.validation import cross_validate_decoder
from bcibroad.io.loading import load_trials
from bcibroad.models.detector.evidence import EvidenceDetector
from bcibroad.models.detector.forecast import POOR_HIT_RATE
from bcibroad.models.model import Model
from bcibroad.utils.errors import InputError

#: Calibration is never called enough with fewer trials of each class. Stopping at the first good
#: estimate would overstate the accuracy.
MIN_TRIALS_PER_CLASS = 15
#: The accuracy that the field commonly requires for control.
USABLE_ACCURACY = 0.7
PATTERN_COUNT = 4


def describe_running_score(runs: Sequence[Path], classes: Sequence[str]) -> str:
    """Cross-validate the trials so far, and say whether they are enough."""
    try:
        trials = load_trials(runs, classes)
        score = cross_validate_decoder(make_decoder("riemann+lpbls"), trials, runs=1)
    except InputError:
        return "There are too few trials for an accuracy yet."
    low, high = score.interval
    is_enough = len(trials) >= MIN_TRIALS_PER_CLASS * len(classes) and (
        low > score.chance and score.accuracy >= USABLE_ACCURACY
    )
    return (
        f"Accuracy so far: {score.accuracy:.0%} (95% interval {low:.0%} to {high:.0%}, chance "
        f"{score.chance:.0%}). {'That is enough to stop.' if is_enough else 'Keep going.'}"
    )


def describe_model(model: Model, path: Path) -> dict[str, Any]:
    """Return the content of the Result step."""
    validation, score = model.validation, None
    if "accuracy" in validation:
        low, high = validation["interval"]
        score = {name: validation[name] for name in ("accuracy", "chance")}
        score |= {"low": low, "high": high}
        if low <= score["chance"]:
            verdict = "That is not clearly better than guessing. Check the signal, and record more."
        elif score["accuracy"] < USABLE_ACCURACY:
            verdict = "That is better than guessing. More trials and practice should improve it."
        else:
            verdict = "The model tells your movements apart well."
        accuracy_text = (
            f"Measured on {validation['n_trials']} trials by cross-validation. "
            f"The 95% interval is {low:.0%} to {high:.0%}.\n{verdict}"
        )
    else:
        accuracy_text = f"The accuracy is not known yet. {validation.get('reason', '')}"
    return {
        "path": str(path),
        "score": score,
        "accuracy_text": accuracy_text,
        "control_text": _describe_control(model),
        "patterns": _render_patterns(model),
    }


def _describe_control(model: Model) -> str:
    detector = model.detector
    if not (isinstance(detector, EvidenceDetector) and (forecast := detector.forecast())):
        return "It is not known until the model has seen cued trials. Practice adds those."
    text = f"About {forecast.hit_rate:.0%} of your attempts should give the right command"
    if forecast.hit_rate:
        text += f", after {forecast.delay:.1f} seconds"
    text += f". At rest, expect {forecast.false_per_minute:.1f} unwanted commands a minute."
    if forecast.hit_rate < POOR_HIT_RATE:
        text += "\nFor more hits, practice, or allow more false activations in the game."
    return text


def _render_patterns(model: Model) -> str:
    """Return the strongest patterns as the data URL of a PNG image."""
    figure = plot_patterns(model.decoder.patterns_[:PATTERN_COUNT], model.ch_names, figure=Figure())
    figure.savefig(image := io.BytesIO(), format="png", dpi=160)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
