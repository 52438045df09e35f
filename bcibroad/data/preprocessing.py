"""The description of how a signal becomes trials, shared by files, epochs and streams."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.filtering import SignalProcessor, check_band, compute_window_samples
from bcibroad.data.filtering import is_same_sfreq as is_same_sfreq
from bcibroad.data.quality import find_flat_trials
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: Epochs are filtered in batches of this many values, which fit in the CPU cache.
_BATCH_VALUES = 2**17
#: ``resample="auto"`` decimates only rates above the first, and to no less than the second, in Hz.
MAX_UNDECIMATED_SFREQ, MIN_DECIMATED_SFREQ = 300.0, 125.0
#: Resampling changes a rate by at most this factor.
MAX_RESAMPLING_FACTOR = 1000


@dataclass(frozen=True)
class Preprocessing:
    """How a signal is filtered and epoched. Files, epochs and live streams all follow it.

    The steps are causal, and in this order: resampling, notch, band-pass, reference, epoching,
    rejection. Input at another rate than `sfreq` is resampled to the rate of the trials.

    Parameters
    ----------
    band : (float, float) or None, default=(8, 30)
        Pass band of a causal 5th-order Butterworth filter, in Hz. None does not filter.
    window : (float, float) or None, default=(0.5, 2.5)
        Seconds from the cue, the end excluded. None keeps epochs whole.
    sfreq : float, optional
        Sampling rate of the input, in Hz. By default, that of the data.
    ch_names : sequence of str, optional
        Exactly these channels, in this order. By default, all usable EEG channels.
    resample : float or "auto", optional
        Sampling rate of the trials, in Hz; by default `sfreq`. "auto" decimates input above
        300 Hz by a whole factor, to at least 125 Hz and four times the band's upper edge.
    notch : float, optional
        The power line frequency to remove, in Hz.
    reference : "average", optional
        Subtract the mean of the channels. By default, the recording's reference is kept.
    reject : float, optional
        Leave out trials in which a filtered channel spans more microvolts, peak to peak.
    filter_start : float, optional
        If given, `band` is applied to each trial separately, starting this many seconds from the
        cue, and not to the continuous signal. `compose` sets it.
    continuous_band : (float, float), optional
        With `filter_start`, a pass band that is applied to the continuous signal first.

    Examples
    --------
    >>> import numpy as np
    >>> from bcibroad import Preprocessing
    >>> preprocessing = Preprocessing(band=(8, 30), window=(0.5, 2.5), sfreq=100)
    >>> epochs = np.random.default_rng(0).normal(size=(10, 3, 400))
    >>> preprocessing.apply(epochs).shape
    (10, 3, 200)
    """

    band: Span | None = DEFAULT_BAND
    window: Span | None = DEFAULT_WINDOW
    sfreq: float | None = None
    ch_names: Sequence[str] | None = None
    _: KW_ONLY
    resample: float | Literal["auto"] | None = None
    notch: float | None = None
    reference: Literal["average"] | None = None
    reject: float | None = None
    filter_start: float | None = None
    continuous_band: Span | None = None

    def __post_init__(self) -> None:
        for name in ("band", "window", "continuous_band"):
            object.__setattr__(self, name, _parse_span(name, getattr(self, name)))
        for name in ("sfreq", "resample", "notch", "reject"):
            if (name, getattr(self, name)) != ("resample", "auto"):
                object.__setattr__(self, name, _parse_positive(name, getattr(self, name)))
        if self.resample == "auto" and self.sfreq:
            object.__setattr__(self, "resample", _choose_decimated_sfreq(self.sfreq, self.band))
        if self.ch_names is not None:
            names = [self.ch_names] if isinstance(self.ch_names, str) else self.ch_names
            object.__setattr__(self, "ch_names", tuple(map(str, names)))
        self._check_parameters()

    def _check_parameters(self) -> None:
        rates = [rate for rate in (self.sfreq, self.resample) if isinstance(rate, float)]
        for band in filter(None, (self.band, self.continuous_band)):
            check_band(band, min(rates, default=math.inf))
        if self.notch and self.sfreq and not self.notch < self.sfreq / 2:
            raise InputError(
                f"`notch` must be below the Nyquist frequency, {self.sfreq / 2:g} Hz, "
                f"got {self.notch:g}."
            )
        if repeated := [name for name, n in Counter(self.ch_names or ()).items() if n > 1]:
            raise InputError(f"`ch_names` must be distinct, but repeats {format_list(repeated)}.")
        if self.reference not in (None, "average"):
            raise InputError(f'`reference` must be "average" or None, got {self.reference!r}.')
        if self.reference and self.ch_names and len(self.ch_names) < 2:
            raise InputError("`reference='average'` needs at least two channels, got one.")
        if self.window and not self.window[0] < self.window[1]:
            raise InputError(
                f"`window` must start before it ends, got {self.window}. Give both in seconds "
                "from the cue, for example `window=(0.5, 2.5)`."
            )
        if self.window and self.sfreq:
            compute_window_samples(self.window, self.output_sfreq)
        if self.filter_start is not None and not (
            self.window and -math.inf < self.filter_start < self.window[1]
        ):
            raise InputError(f"`filter_start` must precede `window`, got {self.filter_start!r}.")

    @property
    def output_sfreq(self) -> float:
        """Sampling rate of the trials, in Hz."""
        if self.sfreq is None:
            raise InputError("Filtering or cropping an array requires its sampling rate, `sfreq`.")
        return self.resample if isinstance(self.resample, float) else self.sfreq

    @property
    def n_times(self) -> int:
        """Number of samples in a trial."""
        start, stop = self._get_window_samples()
        return stop - start

    @property
    def segment_samples(self) -> tuple[int, int]:
        """Start and stop, in samples from the cue, of the signal that one trial depends on."""
        start, stop = self._get_window_samples()
        if self.filter_start is not None:
            start = min(start, round(self.filter_start * self.output_sfreq))
        return start, stop

    @property
    def segment(self) -> Span:
        """`segment_samples` in seconds. It is `window` unless `filter_start` is set."""
        if self.filter_start is None and self.window:
            return self.window
        start, stop = self.segment_samples
        return start / self.output_sfreq, stop / self.output_sfreq

    @property
    def n_segment_times(self) -> int:
        """Number of samples in a segment."""
        return self.segment_samples[1] - self.segment_samples[0]

    def compose(self, later: Preprocessing, *, refilter: bool = False) -> Preprocessing:
        """Combine this preprocessing with one that is applied to its trials.

        Parameters
        ----------
        later : Preprocessing
            Its fields that are None change nothing. If it has a rate, that is the trials'.
        refilter : bool, default=False
            Whether ``later.band`` is applied even to trials that are filtered already. If False,
            an equal band is not applied again, and a different one is refused.

        Returns
        -------
        composed : Preprocessing
            Gives the same trials as the two steps in turn.
        """
        composed = replace(
            self,
            window=later.window or self.window,
            sfreq=self.sfreq or later.sfreq,
            ch_names=later.ch_names or self.ch_names,
            notch=self.notch or later.notch,
            reference=self.reference or later.reference,
            reject=later.reject or self.reject,
        )
        if composed.sfreq:
            own_rate = composed.output_sfreq
            if self.window and later.window:
                n_times = replace(composed, window=self.window).n_times
                _compute_epoch_slice(n_times, own_rate, later.window, self.window[0])
            rate = replace(later, sfreq=later.sfreq or own_rate, notch=None).output_sfreq
            if not is_same_sfreq(rate, own_rate):
                composed = replace(composed, resample=rate)
        if later.band is None or (later.band == self.band and not refilter):
            return composed
        if self.band and (self.filter_start is not None or not refilter):
            raise InputError(
                f"The trials are already filtered at {self.band[0]:g}–{self.band[1]:g} Hz, not "
                f"{later.band[0]:g}–{later.band[1]:g} Hz. Pass `band` where you load them."
            )
        start = self.window[0] if self.window else 0.0
        return replace(
            composed,
            band=later.band,
            filter_start=start if composed.window else None,
            continuous_band=self.band,
        )

    def make_processor(
        self, sfreq: float | None = None, *, step: int | None = None
    ) -> SignalProcessor:
        """Make the stateful filter of a continuous signal.

        Parameters
        ----------
        sfreq : float, optional
            The source's sampling rate in Hz, if it is not the attribute `sfreq`.
        step : int, optional
            The usual length of an input chunk. Short chunks of this length are processed faster.

        Returns
        -------
        processor : SignalProcessor
            Cut segments from its output, and pass them to `finish_segments`.
        """
        band = self.band if self.filter_start is None else self.continuous_band
        output_sfreq = self.output_sfreq
        sfreq = _parse_positive("sfreq", self.sfreq if sfreq is None else sfreq) or output_sfreq
        if not 1 / MAX_RESAMPLING_FACTOR <= sfreq / output_sfreq <= MAX_RESAMPLING_FACTOR:
            raise InputError(
                f"Resampling from {sfreq:g} to {output_sfreq:g} Hz is over the limit of a factor "
                f"of {MAX_RESAMPLING_FACTOR:,}."
            )
        return SignalProcessor(
            sfreq,
            output_sfreq,
            band,
            notch=self.notch,
            average_reference=self.reference == "average",
            step=step,
        )

    def finish_segments(self, X: Array) -> Array:
        """Turn segments of the processed signal into trials.

        Parameters
        ----------
        X : ndarray of shape (..., n_channels, n_segment_times)

        Returns
        -------
        X : ndarray of shape (..., n_channels, n_times)
            The input itself unless `filter_start` is set.
        """
        if self.filter_start is None:
            return X
        per_trial = Preprocessing(self.band, self.window, self.output_sfreq)
        trials = per_trial.apply(X.reshape(-1, *X.shape[-2:]), self.segment[0])
        return trials.reshape(*X.shape[:-1], self.n_times)

    def apply(self, X: ArrayLike, tmin: float = 0.0, sfreq: float | None = None) -> Array:
        """Filter each epoch from its first sample, and crop it to the window.

        Parameters
        ----------
        X : array-like of shape (n_trials, n_channels, n_input_times)
            Unprocessed epochs. Channels are not picked, and no trial is rejected.
        tmin : float, default=0.0
            Time of the first sample, in seconds from the cue.
        sfreq : float, optional
            Their sampling rate in Hz, if it is not the attribute `sfreq`.

        Returns
        -------
        X : ndarray of shape (n_trials, n_channels, n_times)
        """
        X = np.asarray(X)
        if self.filter_start is not None:
            first_step = replace(
                self, band=self.continuous_band, window=self.segment, filter_start=None
            )
            return self.finish_segments(first_step.apply(X, tmin, sfreq))
        if not (self.band or self.window or self.notch or self.reference or self.resample or sfreq):
            return np.asarray(X, dtype=float)
        processor, sfreq = self.make_processor(sfreq), sfreq or self.sfreq or math.nan
        kept = _compute_epoch_slice(X.shape[-1], sfreq, self.window, tmin)
        if processor.ratio == 1:
            if not (self.band or self.notch or self.reference):
                return np.asarray(X[..., kept], dtype=float)
            n_used, n_times = kept.stop, kept.stop - kept.start
        else:
            n_used, n_outputs = X.shape[-1], math.ceil(X.shape[-1] * processor.ratio)
            n_times = self.n_times if self.window else round(X.shape[-1] * processor.ratio)
            start = round(kept.start * processor.ratio)
            # Rounding may take the window past the last output sample.
            kept = np.minimum(np.arange(start, start + n_times), n_outputs - 1)
        trials = np.empty((*X.shape[:2], n_times))
        batch_size = max(1, _BATCH_VALUES // max(1, X.shape[1] * n_used))
        for start in range(0, len(X), batch_size):
            rows = slice(start, start + batch_size)
            trials[rows] = processor.process_epochs(X[rows, :, :n_used])[..., kept]
        trials[find_flat_trials(X)] = 0
        return trials

    def _get_window_samples(self) -> tuple[int, int]:
        if self.window is None:
            raise InputError(
                "Epoching a continuous signal requires a window, such as `window=(0.5, 2.5)`."
            )
        return compute_window_samples(self.window, self.output_sfreq)


def check_sfreq(name: str, sfreq: float, expected: float) -> None:
    """Raise `InputError` unless the signal called `name` has the `expected` sampling rate."""
    if not is_same_sfreq(sfreq, expected):
        actual = f"is sampled at {sfreq:g} Hz" if sfreq else "has no regular sampling rate"
        raise InputError(f"{name} {actual}, but {expected:g} Hz is expected.")


def _choose_decimated_sfreq(sfreq: float, band: Span | None) -> float | None:
    if band is None or sfreq <= MAX_UNDECIMATED_SFREQ:
        return None
    factor = sfreq // max(MIN_DECIMATED_SFREQ, 4 * band[1])
    return sfreq / factor if factor > 1 else None


def _compute_epoch_slice(n_times: int, sfreq: float, window: Span | None, tmin: float) -> slice:
    """Locate the window in epochs of `n_times` samples that start `tmin` seconds from the cue."""
    if window is None:
        return slice(0, n_times)
    start, stop = (sample - round(tmin * sfreq) for sample in compute_window_samples(window, sfreq))
    if start < 0 or stop > n_times:
        tmax = tmin + n_times / sfreq
        raise InputError(
            f"The window {window[0]:g} to {window[1]:g} s does not fit in trials that run from "
            f"{tmin:g} to {tmax:g} s. Choose one inside, such as `window=({tmin:g}, {tmax:g})`."
        )
    return slice(start, stop)


def _parse_span(name: str, value: Any) -> Span | None:
    if value is None:
        return None
    try:
        start, stop = np.asarray_chkfinite(value, dtype=float).tolist()
        return float(start), float(stop)
    except TypeError, ValueError:
        raise InputError(f"`{name}` must be two finite numbers, got {value!r}.") from None


def _parse_positive(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
        raise InputError(f"`{name}` must be a finite number greater than 0, got {value!r}.")
    return float(value)
