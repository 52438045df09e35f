"""The output of the live decoder for one window."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched, groupby
from typing import Any, NamedTuple

import numpy as np

from bcibroad.data.alignment import EuclideanAlignment
from bcibroad.decoding.decoder import Decoder
from bcibroad.utils.arrays import Array

NONE = "none"
#: The statuses under which a command can be given.
USABLE_STATUSES = ("ok", "repaired")
_BATCH_SIZE = 64


class PendingWindow(NamedTuple):
    """A repaired window, with the decoder and the alignment that were current at its end."""

    samples: Array
    decoder: Decoder
    alignment: EuclideanAlignment | None

    def align(self) -> Array:
        """Return the decoder's input, of shape (n_channels, n_times)."""
        return self.samples if self.alignment is None else self.alignment.matrix_ @ self.samples


@dataclass(slots=True, eq=False)
class Decision:
    """What the signal up to one time says. Arrays are in the order of the model's classes.

    Attributes
    ----------
    time : float
        The end of the window, on the clock of the timestamps or in seconds of signal.
    command : str
        A class, repeated while it holds, or "none".
    event : str or None
        The class, in the one decision at which a command starts.
    status : str
        "ok", "repaired", or the fault that forbids a command.
    evidence : ndarray of shape (n_classes,) or None
        0 at rest, and 1 at the threshold. None during a fault.
    control : ndarray of shape (n_classes,) or None
        A smooth signal from 0 to 1 for each class. None during a fault.
    bad_channels : tuple of str
        The channels that were reconstructed, or that prevent decoding.
    probabilities : ndarray of shape (n_classes,) or None
        The decoder's, or None if the window cannot be decoded. Where the command does not depend
        on them, they are computed when first read.

    Examples
    --------
    >>> from bcibroad import Decision
    >>> Decision(2.0, status="gap").to_dict(["left", "right"])["command"]
    'none'
    """

    time: float
    command: str = NONE
    event: str | None = None
    status: str = "ok"
    evidence: Array | None = None
    control: Array | None = None
    bad_channels: tuple[str, ...] = ()
    _probabilities: Array | PendingWindow | None = field(default=None, repr=False)

    @property
    def probabilities(self) -> Array | None:
        if isinstance(self._probabilities, PendingWindow):
            resolve_probabilities([self])
        assert not isinstance(self._probabilities, PendingWindow)
        return self._probabilities

    def to_dict(self, classes: Sequence[str]) -> dict[str, Any]:
        """Return the decision as ``bcibroad stream`` prints it, with arrays keyed by `classes`."""

        def name_values(values: Array | None) -> dict[str, float] | None:
            return None if values is None else dict(zip(classes, values.tolist(), strict=True))

        return {
            "time": self.time,
            "command": self.command,
            "event": self.event,
            "probabilities": name_values(self.probabilities),
            "evidence": name_values(self.evidence),
            "control": name_values(self.control),
            "status": self.status,
            "bad_channels": list(self.bad_channels),
        }


def resolve_probabilities(decisions: Iterable[Decision]) -> None:
    """Compute the pending probabilities of `decisions` in batches, and release their windows."""
    pending = [(d, w) for d in decisions if isinstance(w := d._probabilities, PendingWindow)]
    for decoder, group in groupby(pending, lambda pair: pair[1].decoder):
        for batch in batched(group, _BATCH_SIZE, strict=False):
            features = decoder.transform_unchecked(np.array([w.align() for _, w in batch]))
            for (decision, _), row in zip(
                batch, decoder.compute_probabilities(features), strict=True
            ):
                decision._probabilities = row
