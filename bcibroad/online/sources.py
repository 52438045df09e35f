"""What a live source of EEG provides, and the reconnection that all sources share."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, Protocol

from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra

logger = logging.getLogger(__name__)

#: A source that is silent for this long may have failed without closing its connection.
SILENCE_SECONDS = 2.0


class Chunk(NamedTuple):
    """The samples that have arrived since the last pull. There may be none."""

    #: Volts, of shape (n_channels, n_samples).
    samples: Array
    #: Of shape (n_samples,), on the clock of `SignalSource.get_time`.
    timestamps: Array
    #: Whether the source has been connected again, so that samples were lost before these.
    is_new_connection: bool = False


class SignalSource(Protocol):
    """A live EEG signal. It reconnects by itself."""

    name: str
    ch_names: tuple[str, ...]
    sfreq: float

    @property
    def is_connected(self) -> bool:
        """Whether the connection is open."""

    def pull(self, timeout: float = 0.0) -> Chunk:
        """Return the new samples, waiting up to `timeout` seconds for the first."""

    def get_time(self) -> float:
        """Return the current time on the clock of the timestamps."""

    def close(self) -> None:
        """Release the connection."""


class Reconnecting[Connection](ABC):
    """Holds a connection, and replaces it in the background when it is lost or silent."""

    def __init__(self, name: str, connection: Connection) -> None:
        self.name = name
        self.connection: Connection | None = connection
        self._last_sample_time = time.monotonic()
        # Connecting takes seconds, during which decisions must go on.
        self._executor = ThreadPoolExecutor(1)
        self._attempt: Future[Connection | None] | None = None

    @property
    def is_connected(self) -> bool:
        """Whether the connection is open."""
        return self.connection is not None

    @staticmethod
    def get_time() -> float:
        """Return the time on the local LSL clock, in seconds."""
        return import_extra("mne_lsl.lsl", "lsl").local_clock()

    def close(self) -> None:
        """Wait for a pending attempt to connect, and drop the connection."""
        self._executor.shutdown()
        self.connection = self._attempt = None

    @abstractmethod
    def _reconnect(self, old: Connection | None) -> Connection | None:
        """Return a new connection, or None if there is none yet. Runs in another thread."""

    def _maintain_connection(self, is_regular: bool = True) -> bool:
        """Start or finish an attempt to reconnect, and return whether the connection is new."""
        is_silent = is_regular and time.monotonic() - self._last_sample_time > SILENCE_SECONDS
        is_lost = self.connection is None or is_silent
        if self._attempt is None:
            if is_lost:
                self._attempt = self._executor.submit(self._reconnect, self.connection)
        elif self._attempt.done():
            new, self._attempt = self._attempt.result(), None
            if new is not None and is_lost:
                logger.info("Connected to %s again.", self.name)
                self.connection, self._last_sample_time = new, time.monotonic()
                return True
        return False


def rename_channels(source: str, declared: Sequence[str], channels: Sequence[str]) -> list[str]:
    """Return the user's names, `channels`, if there are any, and else the `declared` ones."""
    if channels and len(channels) != len(declared):
        raise InputError(
            f"{source} has {len(declared)} channels, but `channels` names {len(channels)}. "
            "Name all of them, in the source's order."
        )
    return list(channels or declared)
