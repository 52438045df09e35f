"""Publish decisions on Lab Streaming Layer."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from bcibroad.online.decision import NONE, Decision
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra


class DecisionPublisher:
    """Four LSL outlets for the decisions of a model with `classes`.

    NAME has the command's index and the probabilities; NAME-control, the control signal and the
    evidence; NAME-commands, the command as text; and NAME-events, each command once, at its start.
    """

    def __init__(self, name: str, classes: Sequence[str]) -> None:
        if not name:
            raise InputError("`name` must not be empty.")
        self._lsl, self._classes = import_extra("mne_lsl.lsl", "lsl"), list(classes)
        control = [f"{field}_{label}" for field in ("control", "evidence") for label in classes]
        self._outlets = {
            "events": self._make_outlet(f"{name}-events"),
            "commands": self._make_outlet(f"{name}-commands"),
            "control": self._make_outlet(f"{name}-control", control),
            "decisions": self._make_outlet(name, ["command", *(f"p_{each}" for each in classes)]),
        }

    def publish(self, decision: Decision) -> None:
        """Send `decision`, with its time as the timestamp."""

        def push_values(outlet: str, *parts: Any) -> None:
            values = [np.full(len(self._classes), np.nan) if p is None else p for p in parts]
            self._outlets[outlet].push_sample(np.concatenate(values, dtype=float), decision.time)

        if decision.event is not None:
            self._outlets["events"].push_sample([decision.event], decision.time)
        self._outlets["commands"].push_sample([decision.command], decision.time)
        control = np.zeros(len(self._classes)) if decision.control is None else decision.control
        push_values("control", control, decision.evidence)
        # Last, so that a command does not wait for the decoder.
        index = -1 if decision.command == NONE else self._classes.index(decision.command)
        push_values("decisions", [index], decision.probabilities)

    def close(self) -> None:
        """Withdraw the current command, and close the outlets."""
        if not self._outlets:
            return
        self.publish(Decision(self._lsl.local_clock(), status="no signal"))
        if any(outlet.has_consumers for outlet in self._outlets.values()):
            time.sleep(0.2)  # An outlet that closes drops what it has not sent.
        self._outlets.clear()

    def _make_outlet(self, name: str, ch_names: Sequence[str] = ()) -> Any:
        if not ch_names:
            return self._lsl.StreamOutlet(
                self._lsl.StreamInfo(name, "Markers", 1, 0, "string", name)
            )
        info = self._lsl.StreamInfo(name, "Decisions", len(ch_names), 0, "float64", name)
        info.set_channel_names(list(ch_names))
        return self._lsl.StreamOutlet(info)
