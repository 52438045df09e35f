"""Play a recording as an LSL stream, in place of a headset."""

import itertools
import logging
import time
from collections import deque

import numpy as np

from bcibroad.data.recording import BaseRecording, Recording
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra

logger = logging.getLogger(__name__)

CHUNK_SECONDS = 0.04
#: The pause at a discontinuity of the recording, and before each repeat, so that it shows as a gap.
GAP_SECONDS = 1.0


def play_recording(
    recording: BaseRecording,
    name: str = "replay",
    *,
    speed: float = 1.0,
    repeat: bool = False,
    wait: float = 0.0,
) -> None:
    """Send the signal as NAME, in microvolts, and its markers as NAME-markers, until the end.

    The parameters are the options of ``bcibroad replay``. At any ``speed``, timestamps advance
    by the recording's own time.
    """
    if not isinstance(recording, Recording):
        raise InputError(f"{recording.name} holds epochs. Replay a continuous recording.")
    if not (name and speed > 0 and 0 <= wait < np.inf):
        raise InputError(
            "`name` must not be empty, `speed` must be above 0, and `wait` 0 or more seconds; got "
            f"{name!r}, {speed!r} and {wait!r}."
        )
    lsl, sfreq = import_extra("mne_lsl.lsl", "lsl"), recording.sfreq
    info = lsl.StreamInfo(name, "EEG", len(recording.ch_names), sfreq, "float64", name)
    info.set_channel_names(list(recording.ch_names))
    info.set_channel_units("microvolts")
    info.set_channel_types("EEG")
    signal = lsl.StreamOutlet(info)
    cues = lsl.StreamOutlet(
        lsl.StreamInfo(f"{name}-markers", "Markers", 1, 0, "string", f"{name}-markers")
    )
    description = f"{recording.name} (simulated)" if recording.simulated else recording.name
    logger.info('Playing %s as "%s", with its markers as "%s-markers".', description, name, name)
    deadline = time.monotonic() + wait
    while not signal.has_consumers and time.monotonic() < deadline:
        time.sleep(0.05)
    if wait and signal.has_consumers:
        cues.wait_for_consumers(5)  # A consumer of the markers connects to them next.

    start_time, elapsed = lsl.local_clock(), 0.0
    block_size, discontinuities = (
        max(round(CHUNK_SECONDS * sfreq), 2),
        set(recording.discontinuities),
    )
    for _ in itertools.count() if repeat else [0]:
        markers = deque(recording.markers)
        for first, chunk in recording.iter_chunks():
            if first in discontinuities:
                elapsed += GAP_SECONDS
            samples = chunk.T * 1e6
            for start in range(0, len(samples), block_size):
                block, position = samples[start : start + block_size], (first + start) / sfreq
                timestamps = start_time + elapsed + np.arange(len(block)) / sfreq
                elapsed += len(block) / sfreq
                time.sleep(max(start_time + elapsed / speed - lsl.local_clock(), 0))
                while markers and markers[0].onset < position + len(block) / sfreq:
                    marker = markers.popleft()
                    cues.push_sample([marker.name], timestamps[0] + marker.onset - position)
                if len(block) > 1:
                    signal.push_chunk(block, timestamps)
                else:
                    signal.push_sample(block[0], timestamps[0])
        elapsed += GAP_SECONDS
    time.sleep(0.5)  # An outlet that closes drops what it has not sent.
