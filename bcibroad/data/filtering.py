"""Causal filtering, shared by files and streams."""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np
import scipy  # Loads scipy.signal on first use, which halves the time of `inspect`.

from bcibroad.data.defaults import Span
from bcibroad.data.resampling import Resampler
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

ORDER = 5
#: For longer chunks, one matrix product is slower than ``sosfilt``.
MAX_STEP = 128
#: The notch's center frequency divided by its width at -3 dB.
NOTCH_QUALITY = 30.0
#: The resampler keeps frequencies up to this multiple of the band's upper edge.
BAND_MARGIN = 1.2


class IIRFilter:
    """A causal filter that carries its state from chunk to chunk.

    Each channel starts as if it had always held its first sample, so a DC offset leaves no
    transient. A non-finite sample comes out as NaN, and its channel restarts after it.
    The output does not depend on how the signal is split into chunks.

    Parameters
    ----------
    sos : ndarray of shape (n_sections, 6)
        Second-order sections, as SciPy designs them.
    step : int, optional
        Chunks of this length are filtered by one matrix product, which has less overhead.
    passes_dc : bool, default=False
        Whether the gain at 0 Hz is 1, and not 0.
    """

    def __init__(self, sos: Array, step: int | None = None, *, passes_dc: bool = False) -> None:
        self._sos, self._step = sos, step if step and step <= MAX_STEP else 0
        self._passes_dc = passes_dc
        if self._step:
            # The output and the next state are linear in the samples and the state.
            basis = np.eye(self._step + 2 * len(sos))
            self._matrix = np.hstack(self._filter_rows(*np.hsplit(basis, [self._step])))
        self.reset()

    def reset(self) -> None:
        """Discard the state, as after a discontinuity."""
        # Subtracting a channel's first sample equals starting in its steady state, and rounds
        # less. A NaN offset marks a channel that has yet to start.
        self._offset: Array = np.empty((0, 1))

    def __call__(self, chunk: Array) -> Array:
        """Filter the next chunk, of shape (n_channels, n_samples)."""
        if not chunk.size:
            return chunk
        if not len(self._offset):
            self._offset = chunk[:, :1].copy()
            self._state: Array = np.zeros((len(chunk), 2 * len(self._sos)))
        state = self._state
        with np.errstate(invalid="ignore"):
            if chunk.shape[1] == self._step:
                result = np.concatenate([chunk - self._offset, state], axis=1) @ self._matrix
                filtered, self._state = result[:, : self._step], result[:, self._step :]
            else:
                filtered, self._state = self._filter_rows(chunk - self._offset, state)
            if self._passes_dc:
                filtered += self._offset
        # Feedback carries a non-finite sample to the end of the chunk.
        if not (is_finite := np.isfinite(filtered[:, -1])).all():
            for channel in np.flatnonzero(~is_finite).tolist():
                filtered[channel] = self._filter_finite_runs(
                    channel, chunk[channel], state[channel]
                )
        return filtered

    def _filter_rows(self, rows: Array, state: Array) -> tuple[Array, Array]:
        initial = state.reshape(len(rows), -1, 2).swapaxes(0, 1)
        filtered, final = scipy.signal.sosfilt(self._sos, rows, zi=initial)
        return filtered, final.swapaxes(0, 1).reshape(state.shape)

    def _filter_finite_runs(self, channel: int, samples: Array, state: Array) -> Array:
        """Filter each finite run of one channel, and keep the state of the last."""
        filtered = np.full(len(samples), np.nan)
        offset = self._offset[channel, 0]
        is_finite = np.isfinite(samples)
        edges = np.flatnonzero(np.diff(is_finite, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            if start or not np.isfinite(offset):
                offset, state = samples[start], np.zeros(state.shape)
            filtered[start:stop], state = self._filter_rows(
                samples[None, start:stop] - offset, state
            )
            if self._passes_dc:
                filtered[start:stop] += offset
        self._offset[channel] = offset if is_finite[-1] else np.nan
        self._state[channel] = state
        return filtered


class SignalProcessor:
    """Resample, notch, band-pass and re-reference a continuous signal, causally and in chunks.

    `Preprocessing.make_processor` makes one. The output does not depend on the chunks' lengths.
    Non-finite samples give NaN in their own channel only.

    Attributes
    ----------
    ratio : Fraction
        After n input samples, ``ceil(n * ratio)`` have been returned.
    """

    def __init__(
        self,
        sfreq: float,
        output_sfreq: float,
        band: Span | None,
        *,
        notch: float | None = None,
        average_reference: bool = False,
        step: int | None = None,
    ) -> None:
        self._stages: list[IIRFilter | Resampler] = []
        self._average_reference, self.ratio = average_reference, Fraction(1)
        # The notch runs at the output rate, which is cheaper, unless its frequency would alias.
        if notch and output_sfreq <= 2 * notch < sfreq:
            self._stages.append(IIRFilter(_design_notch(notch, sfreq), step, passes_dc=True))
        if not is_same_sfreq(sfreq, output_sfreq):
            resampler = Resampler(sfreq, output_sfreq, band and BAND_MARGIN * band[1])
            self._stages.append(resampler)
            self.ratio, step = resampler.ratio, step and round(step * resampler.ratio)
        sections = []
        if notch and 2 * notch < min(sfreq, output_sfreq):
            sections.append(_design_notch(notch, output_sfreq))
        if band:
            check_band(band, sfreq)
            sections.append(_design_band_pass(band, output_sfreq))
        if sections:
            self._stages.append(IIRFilter(np.vstack(sections), step, passes_dc=not band))

    def reset(self) -> None:
        """Discard the filters' state, as after a discontinuity."""
        for stage in self._stages:
            stage.reset()

    def __call__(self, chunk: Array) -> Array:
        """Process the next chunk, of shape (n_channels, n_samples)."""
        chunk = np.asarray(chunk, dtype=float)
        for stage in self._stages:
            chunk = stage(chunk)
        return subtract_average(chunk) if self._average_reference else chunk

    def process_epochs(self, X: Array) -> Array:
        """Process each epoch of X (n_epochs, n_channels, n_times), resampling without delay."""
        self.reset()
        rows = np.asarray(X, dtype=float).reshape(-1, X.shape[-1])
        for stage in self._stages:
            rows = stage.resample_epochs(rows) if isinstance(stage, Resampler) else stage(rows)
        X = rows.reshape(*X.shape[:-1], rows.shape[-1])
        return subtract_average(X) if self._average_reference else X


def subtract_average(X: Array) -> Array:
    """Re-reference X (..., n_channels, n_times) to the mean of the channels that are finite."""
    if np.isfinite(mean := X.mean(axis=-2, keepdims=True)).all():
        return X - mean
    is_finite = np.isfinite(X)
    total = X.sum(axis=-2, where=is_finite, keepdims=True)
    return X - total / np.maximum(is_finite.sum(axis=-2, keepdims=True), 1)


def is_same_sfreq(first: float, second: float) -> bool:
    """Return whether two sampling rates differ by no more than their rounding in a header."""
    return math.isclose(first, second, rel_tol=1e-4)


def check_band(band: Span, sfreq: float) -> None:
    """Raise `InputError` unless `band` lies between 0 Hz and the Nyquist frequency."""
    low, high = band
    if not 0 < low < high:
        raise InputError(
            f"The band {low:g}–{high:g} Hz needs a lower edge above 0 and below its upper "
            "edge, for example `band=(8, 30)`."
        )
    if not high < sfreq / 2:
        raise InputError(
            f"The band {low:g}–{high:g} Hz reaches the Nyquist frequency, {sfreq / 2:g} Hz for "
            f"data sampled at {sfreq:g} Hz. Choose a `band` that ends below {sfreq / 2:g}."
        )


def compute_window_samples(window: Span, sfreq: float) -> tuple[int, int]:
    """Return the window's start and stop (excluded), in samples from the cue."""
    begin, end = map(float, window)
    if not (
        math.isfinite((end - begin) * sfreq + begin * sfreq) and round((end - begin) * sfreq) >= 2
    ):
        raise InputError(
            f"The window {begin:g} to {end:g} s holds fewer than two samples at {sfreq:g} Hz. Give "
            "its start and then its end, in seconds from the cue, for example `window=(0.5, 2.5)`."
        )
    start = round(begin * sfreq)
    return start, start + round((end - begin) * sfreq)


def _design_notch(frequency: float, sfreq: float) -> Array:
    return np.concatenate(scipy.signal.iirnotch(frequency, NOTCH_QUALITY, sfreq))[None]


@lru_cache(maxsize=32)
def _design_band_pass(band: Span, sfreq: float) -> Array:
    return scipy.signal.butter(ORDER, band, "bandpass", fs=sfreq, output="sos")
