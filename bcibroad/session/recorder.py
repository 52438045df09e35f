"""Append a live signal and its markers to a BrainVision recording.

BrainVision stores no length, so the files are valid after every write, even if the process is
killed.
"""

import heapq
import os
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bcibroad.data.recording import SIMULATED
from bcibroad.utils.arrays import Array

#: A longer jump in the timestamps starts a new segment, at which filters restart.
MAX_GAP_SECONDS = 0.25
#: How far back a marker's time can lie.
HISTORY_SECONDS = 30
#: The interval of fsync, which bounds the loss in a power failure.
SYNC_SECONDS = 1.0


class Recorder:
    """A BrainVision recording that grows as samples arrive. It never replaces a file.

    Parameters
    ----------
    path : Path
        The header file, which ends in ``.vhdr``.
    ch_names : sequence of str
    sfreq : float
        The sampling rate, in Hz.
    simulated : bool, default=False
        Whether to label the recording as simulated.
    """

    def __init__(
        self, path: Path, ch_names: Sequence[str], sfreq: float, *, simulated: bool = False
    ) -> None:
        self.path, self._sfreq, self._simulated = path, sfreq, simulated
        self.n_samples = self._marker_count = 0
        self._timestamps: deque[float] = deque(maxlen=round(HISTORY_SECONDS * sfreq))
        self._pending_markers: list[tuple[float, str, str, float]] = []
        self._last_sync_time = time.monotonic()
        self._signal_file = path.with_suffix(".eeg").open("xb")
        self._marker_file = path.with_suffix(".vmrk").open("x", encoding="utf-8", buffering=1)
        common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={path.stem}.eeg\n"
        self._marker_file.write(
            f"Brain Vision Data Exchange Marker File, Version 1.0\n\n{common}\n[Marker Infos]\n"
        )
        channels = "".join(
            f"Ch{number}={_escape_field(name)},,1,µV\n" for number, name in enumerate(ch_names, 1)
        )
        with path.open("x", encoding="utf-8") as file:
            file.write(
                f"Brain Vision Data Exchange Header File Version 1.0\n\n{common}"
                f"MarkerFile={path.stem}.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\n"
                f"NumberOfChannels={len(ch_names)}\nSamplingInterval={1e6 / sfreq!r}\n\n"
                f"[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n\n[Channel Infos]\n{channels}"
            )

    def append_samples(self, samples: Array, timestamps: Array) -> None:
        """Write samples of shape (n_channels, n_samples), in volts, and the markers they reach."""
        try:
            self._signal_file.write((samples.T * 1e6).astype("<f4").tobytes())
            self._signal_file.flush()
            previous = self._timestamps[-1] if self._timestamps else -np.inf
            jumps = np.diff(timestamps, prepend=previous) - 1 / self._sfreq
            for index in np.flatnonzero(jumps > MAX_GAP_SECONDS).tolist():
                self._write_marker("New Segment", "", self.n_samples + index)
            if self._simulated and not self.n_samples:
                self._write_marker("Comment", SIMULATED, 0)
            self.n_samples += len(timestamps)
            self._timestamps.extend(timestamps.tolist())
            self._write_pending_markers()
            if time.monotonic() - self._last_sync_time > SYNC_SECONDS:
                self._last_sync_time = time.monotonic()
                os.fsync(self._signal_file.fileno())
                os.fsync(self._marker_file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error

    def add_marker(self, kind: str, description: str, onset: float, duration: float) -> None:
        """Mark the sample nearest to the time ``onset``, once that sample has been written."""
        heapq.heappush(self._pending_markers, (onset, kind, description, duration))
        self._write_pending_markers()

    def close(self) -> None:
        with self._signal_file, self._marker_file:
            pass

    def _write_pending_markers(self) -> None:
        pending, timestamps = self._pending_markers, self._timestamps
        while pending and timestamps and pending[0][0] <= timestamps[-1]:
            onset, kind, description, duration = heapq.heappop(pending)
            distances = np.abs(np.array(timestamps) - onset)
            if distances.min() <= MAX_GAP_SECONDS:  # Otherwise the marker's signal was lost.
                index = self.n_samples - len(timestamps) + int(distances.argmin())
                self._write_marker(kind, description, index, round(duration * self._sfreq))

    def _write_marker(self, kind: str, description: str, index: int, length: int = 1) -> None:
        self._marker_count += 1
        self._marker_file.write(
            f"Mk{self._marker_count}={kind},{_escape_field(description)},{index + 1},{length},0\n"
        )


def _escape_field(text: str) -> str:
    return " ".join(text.split()).replace(",", r"\1")
