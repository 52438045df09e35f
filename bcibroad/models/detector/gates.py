"""The detector of version 1 models: the decoder's probabilities, and a gate for each command."""

from dataclasses import dataclass

from bcibroad.decoding.decoder import Decoder


@dataclass(frozen=True)
class GateDetector:
    """A two-class decoder for each command, whose first class is rest.

    Version 1 models hold no signal to calibrate an `EvidenceDetector` on, so they keep these.
    """

    gates: dict[str, Decoder]

    def __post_init__(self) -> None:
        if any(len(gate.classes_) != 2 for gate in self.gates.values()):
            raise ValueError("a gate must have two classes")
