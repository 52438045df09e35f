"""The kinds of command detector, and of their parts."""

from bcibroad.models.detector import EvidenceDetector, GateDetector
from bcibroad.models.detector.evidence import Discriminant
from bcibroad.models.detector.spectra import BandPowers
from bcibroad.models.detector.states import StateModel
from bcibroad.models.detector.threshold import OperatingCurve, Trigger
from bcibroad.models.schema.base import Kind

KINDS = (
    Kind("gate-detector", GateDetector, ("gates",)),
    Kind(
        "evidence-detector",
        EvidenceDetector,
        (
            *("powers", "baseline", "discriminant", "states"),
            *("curve", "phase_edges", "cued_gain", "trigger"),
        ),
    ),
    Kind("band-powers", BandPowers, ("band", "channels", "kernel", "filters", "smoothing_seconds")),
    Kind(
        "discriminant",
        Discriminant,
        ("scales", "rest_mean", "phase_means", "precision", "trial_counts"),
    ),
    Kind(
        "state-model",
        StateModel,
        (
            *("n_commands", "frame_seconds", "phase_seconds", "n_substates", "onset_probability"),
            *("gain", "max_score_range", "highpass_fraction", "highpass_seconds"),
            *("baseline_seconds", "min_baseline_weight"),
        ),
    ),
    Kind(
        "operating-curve", OperatingCurve, ("thresholds", "false_rates", "outcomes", "rest_minutes")
    ),
    Kind("trigger", Trigger, ("hysteresis", "margin")),
)
