"""The command detector: when the signal shows a command, and when it shows rest."""

from bcibroad.models.detector.calibration import calibrate_detector
from bcibroad.models.detector.evidence import EvidenceDetector
from bcibroad.models.detector.forecast import format_forecast
from bcibroad.models.detector.gates import GateDetector

type Detector = EvidenceDetector | GateDetector

__all__ = ["Detector", "EvidenceDetector", "GateDetector", "calibrate_detector", "format_forecast"]
