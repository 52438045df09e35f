"""What a session does with the signal on the screens that have no cues."""

import math
import time
from typing import Any

import numpy as np

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.online.sources import Chunk
from bcibroad.session.context import SessionContext
from bcibroad.session.electrodes import classify_electrodes, describe_electrodes
from bcibroad.session.server import Message

TRACE_BAND = (1.0, 40.0)
TRACE_SFREQ = 100.0
TRACE_INTERVAL_SECONDS = 0.08
#: Traces are clipped here, so that one loose electrode does not cover the others.
MAX_TRACE_MICROVOLTS = 200
QUALITY_WINDOW_SECONDS, QUALITY_INTERVAL_SECONDS = 2.0, 0.5
#: The unlabeled signal that the pretrained start needs.
BASELINE_SECONDS = 120.0


class Activity:
    """A screen that only records. Subclasses process the signal and the page's messages."""

    #: The name of the recording's file.
    run_name = "signal"
    is_uncued = True
    is_finished = False

    def __init__(self, context: SessionContext) -> None:
        self.context = context

    def process_chunk(self, chunk: Chunk) -> None:
        """Process the newest samples, of which there may be none."""

    def handle_message(self, message: Message) -> None:
        """Act on a message of the page."""

    def pause(self) -> bool:
        """Stop presenting, and return whether something was interrupted."""
        return False

    def close(self) -> None:
        """Release what the activity holds."""


class SignalCheck(Activity):
    """Live traces, and the quality of each electrode."""

    def __init__(self, context: SessionContext) -> None:
        super().__init__(context)
        sfreq, channel_count = context.source.sfreq, len(context.source.ch_names)
        band = TRACE_BAND[0], min(TRACE_BAND[1], 0.45 * sfreq)
        self._processor = Preprocessing(band, sfreq=sfreq).make_processor()
        self._decimation = max(int(sfreq / TRACE_SFREQ), 1)
        self._window = self._unsent = np.empty((channel_count, 0))
        self._next_trace_time = self._next_quality_time = 0.0

    def process_chunk(self, chunk: Chunk) -> None:
        source, now = self.context.source, time.monotonic()
        window_length = round(QUALITY_WINDOW_SECONDS * source.sfreq)
        self._window = np.hstack([self._window, chunk.samples])[:, -window_length:]
        self._unsent = np.hstack([self._unsent, chunk.samples])
        count = self._unsent.shape[1] // self._decimation * self._decimation
        if count and now >= self._next_trace_time:
            self._next_trace_time = now + TRACE_INTERVAL_SECONDS
            samples, self._unsent = np.split(self._unsent, [count], axis=1)
            microvolts = np.nan_to_num(1e6 * self._processor(samples)[:, :: self._decimation])
            microvolts = microvolts.clip(-MAX_TRACE_MICROVOLTS, MAX_TRACE_MICROVOLTS).round()
            self.context.send_to_page(
                "traces", microvolts=microvolts.tolist(), sfreq=source.sfreq / self._decimation
            )
        if self._window.shape[1] == window_length and now >= self._next_quality_time:
            self._next_quality_time = now + QUALITY_INTERVAL_SECONDS
            statuses = classify_electrodes(self._window, source.sfreq)
            self.context.update_state(quality=describe_electrodes(source.ch_names, statuses))


class Baseline(Activity):
    """Two minutes of rest, on which the pretrained model is aligned."""

    run_name = "baseline"

    def __init__(self, context: SessionContext) -> None:
        super().__init__(context)
        self._remaining_seconds, self._is_paused = BASELINE_SECONDS, False

    def process_chunk(self, chunk: Chunk) -> None:
        if not self._is_paused:
            self._remaining_seconds -= len(chunk.timestamps) / self.context.source.sfreq
        self.is_finished |= self._remaining_seconds <= 0
        run: dict[str, Any] = {
            "phase": "paused" if self._is_paused else "fixation",
            "is_paused": self._is_paused,
            "progress": f"{math.ceil(self._remaining_seconds)} s left",
            "score_text": "Relax, with your eyes open and on the cross.",
        }
        self.context.update_state(run=run)

    def handle_message(self, message: Message) -> None:
        self._is_paused &= message["type"] != "resume_run"
        self.is_finished |= message["type"] == "finish_run"

    def pause(self) -> bool:
        was_running, self._is_paused = not self._is_paused, True
        return was_running
