"""The recent past of a live signal, preprocessed for the decoder and for the detector."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.utils.arrays import Array

#: A channel that holds one value for this long is flat or railed.
FLAT_SECONDS = 0.2
#: A larger sample is no voltage in any unit, and would make the filter ring for minutes.
MAX_SAMPLE = 1e12
#: The sampling rate is measured over up to this many seconds of timestamps.
RATE_SECONDS = 8.0
#: The measured rate may differ from the declared one by this fraction, apart from jitter.
MAX_RATE_ERROR = 0.05


class SignalBuffer:
    """Processes chunks, and keeps the last `length` output samples.

    Samples are indexed from the first of the signal. They are never overwritten, so a window stays
    valid for as long as a decision refers to it.

    Parameters
    ----------
    preprocessings : sequence of Preprocessing
        One for each version of the signal to keep. They have the same output rate.
    sfreq : float
        The sampling rate of the input.
    is_varying : ndarray of bool, shape (n_channels,)
        The channels that were not flat in training.
    length, step : int
        Output samples to keep, and input samples in a usual chunk.
    max_gap : float
        The jitter of the timestamps, at most.

    Attributes
    ----------
    n_samples : int
        The output samples so far.
    first_valid : int
        The first sample after the latest gap.
    """

    def __init__(
        self,
        preprocessings: Sequence[Preprocessing],
        sfreq: float,
        is_varying: Array,
        length: int,
        step: int,
        max_gap: float,
    ) -> None:
        self._processors = [each.make_processor(sfreq, step=step) for each in preprocessings]
        self.input_sfreq, self._sfreq = sfreq, preprocessings[0].output_sfreq
        self._is_varying, self._length, self._max_gap = is_varying, length, max_gap
        self._n_flat = max(round(FLAT_SECONDS * sfreq), 8)
        self._n_rate_samples = round(RATE_SECONDS * self._sfreq)
        self._signals = np.empty((len(preprocessings), len(is_varying), 0))
        self._times = np.empty(self._n_rate_samples)
        self.n_samples = self._offset = 0
        #: Spans of output samples in which most channels were flat.
        self._flat_spans: deque[tuple[int, int]] = deque(maxlen=1000)
        self.restart()

    def restart(self) -> None:
        """Mark a gap before the next sample."""
        self.first_valid, self._n_inputs = self.n_samples, 0
        self._last_samples = np.full((len(self._is_varying), 1), np.nan)
        self._repeat_counts = np.zeros_like(self._last_samples, int)
        for processor in self._processors:
            processor.reset()

    def append(self, samples: Array, timestamps: Array | None) -> None:
        """Add `samples` (n_channels, n) in volts, and discard those older than `length`."""
        samples = np.ascontiguousarray(samples)  # It is read several times.
        if not np.vdot(samples, samples) < MAX_SAMPLE**2:
            samples = np.where(np.abs(samples) < MAX_SAMPLE, samples, np.nan)
        samples = self._mask_flat_samples(samples)
        outputs = [processor(samples) for processor in self._processors]
        count, start = outputs[0].shape[1], self.n_samples - self._offset
        if start + count > self._signals.shape[2]:
            start = self._reallocate(count)
        for signal, output in zip(self._signals, outputs, strict=True):
            signal[:, start : start + count] = output
        times = self._get_times(self.n_samples, self.n_samples + count)
        if timestamps is None:
            times.fill(np.nan)
        else:
            ratio, first = self._processors[0].ratio, self.n_samples - self.first_valid
            positions = np.arange(first, first + count) * ratio.denominator // ratio.numerator
            times[:] = timestamps[positions - self._n_inputs]
        self.n_samples, self._n_inputs = self.n_samples + count, self._n_inputs + samples.shape[1]

    def get_window(self, start: int, stop: int, version: int = 0) -> Array | None:
        """Return samples (n_channels, stop - start), or None if some precede a gap or are gone."""
        if start < max(self.first_valid, self._offset):
            return None
        return self._signals[version, :, start - self._offset : stop - self._offset]

    def get_time(self, stop: int) -> float:
        """Return the time at which the sample before `stop` ends."""
        timestamp = self._get_times(stop - 1, stop).item()
        return stop / self._sfreq if math.isnan(timestamp) else timestamp + 1 / self._sfreq

    def was_flat(self, start: int, stop: int) -> bool:
        """Whether most channels were flat at some time between two samples."""
        return any(first < stop and last > start for first, last in self._flat_spans)

    def measure_sfreq(self, stop: int) -> float | None:
        """Return the rate that the timestamps before `stop` show, unless it is as declared."""
        times = self._get_times(max(stop - self._n_rate_samples, self.first_valid), stop)
        expected, elapsed = (len(times) - 1) / self._sfreq, times.item(-1) - times.item(0)
        if not abs(elapsed - expected) > self._max_gap + MAX_RATE_ERROR * expected:
            return None
        if np.diff(times).min() < -self._max_gap:  # The clock was set back, or a backlog was sent.
            return None
        return self.input_sfreq * expected / max(elapsed, 1e-3)

    def _get_times(self, start: int, stop: int) -> Array:
        shift = self._n_rate_samples - self._offset
        return self._times[start + shift : stop + shift]

    def _reallocate(self, count: int) -> int:
        end = self.n_samples - self._offset
        kept = min(self._length, end)
        signals = np.empty((*self._signals.shape[:2], 2 * self._length + count))
        signals[..., :kept] = self._signals[..., end - kept : end]
        # The times start `_n_rate_samples` before the signals.
        self._times = np.append(
            self._times[end - kept : end + self._n_rate_samples], np.empty(signals.shape[2] - kept)
        )
        self._signals, self._offset = signals, self.n_samples - kept
        return kept

    def _mask_flat_samples(self, samples: Array) -> Array:
        """Set a channel to NaN while it is flat, as its filtered decay resembles imagery."""
        extended = np.concatenate([self._last_samples, samples], axis=1)
        is_repeat, self._last_samples = samples == extended[:, :-1], extended[:, -1:]
        if not np.count_nonzero(is_repeat):
            self._repeat_counts.fill(0)
            return samples
        indices = np.arange(samples.shape[1])
        last_changes = np.where(is_repeat, -1 - self._repeat_counts, indices)
        counts = indices - np.maximum.accumulate(last_changes, axis=1)
        self._repeat_counts = counts[:, -1:]
        is_flat = (counts >= self._n_flat) & self._is_varying[:, None]
        if not is_flat.any():
            return samples
        if len(columns := np.flatnonzero(2 * is_flat.sum(axis=0) > self._is_varying.sum())):
            first, last = self.n_samples + columns[[0, -1]] * self._sfreq / self.input_sfreq
            self._flat_spans.append((int(first), int(last) + 1))
        return np.where(is_flat, np.nan, samples)
