"""The order and timing of a cued run.

The timing follows the Graz protocol of BCI Competition IV data set 2b.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

type Phase = Literal["rest", "fixation", "cue", "imagery", "paused", "finished"]

FIXATION_SECONDS = 3.0
IMAGERY_SECONDS = 4.0
REST_SECONDS = (1.5, 2.5)
MEAN_TRIAL_SECONDS = FIXATION_SECONDS + IMAGERY_SECONDS + sum(REST_SECONDS) / 2
#: Rest at the start of a run and after a pause, in which filters settle.
LEAD_IN_SECONDS = 6.0
TRIALS_BETWEEN_PAUSES = 20
#: Each shuffled block holds this many trials of every class, so a run is balanced at any length.
BLOCK_REPEATS = 5


class CuedRun:
    """The state machine of a cued run: rest, fixation, cue and imagery for each trial.

    The phase ``cue`` lasts until `confirm_cue` gives the time at which the cue appeared.

    Parameters
    ----------
    classes : sequence of str
    trials_per_class : int
    now : float
        The start of the run, in seconds on the signal's clock.
    rng : numpy.random.Generator
    """

    def __init__(
        self, classes: Sequence[str], trials_per_class: int, now: float, rng: np.random.Generator
    ) -> None:
        self._rng = rng
        self._remaining_labels = [
            str(label)
            for start in range(0, trials_per_class, BLOCK_REPEATS)
            for label in rng.permutation([*classes] * min(BLOCK_REPEATS, trials_per_class - start))
        ]
        self.trial_count, self.completed_count = len(self._remaining_labels), 0
        self._is_pause_due = False
        self.phase: Phase = "rest"
        self.phase_start, self._phase_end = now, now + LEAD_IN_SECONDS

    @property
    def label(self) -> str | None:
        """The class that is being cued, or None between trials."""
        return self._remaining_labels[0] if self.phase in ("cue", "imagery") else None

    def advance(self, now: float) -> bool:
        """Enter the next phase if it is due, and return whether the phase changed."""
        if now < self._phase_end:
            return False
        if self.phase == "fixation":
            self._enter_phase("cue", now)
        elif self.phase == "imagery":
            del self._remaining_labels[0]
            self.completed_count += 1
            self._enter_phase("rest", now, self._rng.uniform(*REST_SECONDS))
            self._is_pause_due = self.completed_count % TRIALS_BETWEEN_PAUSES == 0
        elif not self._remaining_labels:
            self._enter_phase("finished", now)
        elif self._is_pause_due:
            self._enter_phase("paused", now)
        else:
            self._enter_phase("fixation", now, FIXATION_SECONDS)
        return True

    def confirm_cue(self, onset: float) -> None:
        self._enter_phase("imagery", onset, IMAGERY_SECONDS)

    def pause(self, now: float) -> None:
        """Stop at once. An interrupted trial is repeated at a random later position."""
        if self.label is not None:
            labels = self._remaining_labels
            position = self._rng.integers(min(len(labels), BLOCK_REPEATS))
            labels.insert(position, labels.pop(0))
        self._enter_phase("paused", now)

    def resume(self, now: float) -> None:
        self._is_pause_due = False
        self._enter_phase("rest", now, LEAD_IN_SECONDS)

    def _enter_phase(self, phase: Phase, now: float, duration: float = np.inf) -> None:
        self.phase, self.phase_start, self._phase_end = phase, now, now + duration
