"""The simulated subject of ``session --demo``, as a signal source."""

import time

import numpy as np

from bcibroad.data.head import SimulatedHead
from bcibroad.online.sources import Chunk
from bcibroad.session.game import STEPS
from bcibroad.utils.arrays import Array

CHANNEL_COUNT = 17
#: Scales the desynchronization, as ``effect`` does in `simulate_recording`.
EFFECT = 3.0
#: The time constant with which the rhythm follows the imagery.
RESPONSE_SECONDS = 0.3
BLOCK_SECONDS = 60
#: On a slow machine the simulated clock falls behind, instead of skipping a phase of a trial.
MAX_CHUNK_SECONDS = 0.5


class SimulatedSource:
    """A simulated subject whose motor rhythm weakens while `imagery` names a direction.

    Parameters
    ----------
    speed : float, default=1.0
        Seconds of signal per second of real time.
    session : int, default=0
        Seeds the noise, so that a later session does not repeat an earlier one's samples.
    """

    name, is_connected = "simulated subject", True

    def __init__(self, speed: float = 1.0, session: int = 0) -> None:
        self._head = SimulatedHead(CHANNEL_COUNT, session=session)
        self.ch_names: tuple[str, ...] = self._head.ch_names
        self.sfreq, self.speed = self._head.sfreq, speed
        #: A key of `STEPS`, whose order is that of the head's motor areas, or None at rest.
        self.imagery: str | None = None
        self._sources = self._simulate_block()
        self._activation: Array = np.zeros((len(STEPS), 1))
        self._sample_count, self._samples_due = 0, 0.0
        self._last_pull_time = time.monotonic()

    def get_time(self) -> float:
        return self._sample_count / self.sfreq

    def pull(self, timeout: float = 0.0) -> Chunk:
        time.sleep(min(timeout, MAX_CHUNK_SECONDS / self.speed / 2))
        now = time.monotonic()
        elapsed, self._last_pull_time = now - self._last_pull_time, now
        self._samples_due += min(elapsed * self.speed, MAX_CHUNK_SECONDS) * self.sfreq
        count = int(self._samples_due) - self._sample_count
        if count > self._sources.shape[1]:
            self._sources = np.hstack([self._sources, self._simulate_block()])
        sources, self._sources = np.split(self._sources, [count], axis=1)
        target = np.array([[direction == self.imagery] for direction in STEPS])
        decay = np.exp(-np.arange(count + 1) / (RESPONSE_SECONDS * self.sfreq))
        activation = target + (self._activation - target) * decay
        self._activation = activation[:, -1:]
        sources[: len(STEPS)] *= np.exp(-EFFECT * self._head.erd_depth * activation[:, 1:])
        timestamps = self.get_time() + np.arange(count) / self.sfreq
        self._sample_count += count
        return Chunk(self._head.project(sources), timestamps, False)

    def close(self) -> None:
        """Do nothing: the simulation holds no resource."""

    def _simulate_block(self) -> Array:
        return self._head.simulate_sources(round(BLOCK_SECONDS * self.sfreq))
