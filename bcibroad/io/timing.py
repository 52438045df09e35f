"""Derive the rate, the gaps and the markers' samples from timestamps and sample counters."""

import numpy as np

from bcibroad.utils.arrays import Array

#: A clock without jitter shows losses this short.
_MIN_GAP_SECONDS = 0.1
_MIN_TICKS = 20
#: A longer step of a clock is a gap, and not the wait for a burst.
_MAX_BURST_SAMPLES = 1000


def measure_clock_sfreq(times: Array) -> float | None:
    """Return the samples per unit of ``times``, or None if they are not a usable clock."""
    with np.errstate(all="ignore"):
        steps = np.diff(times)
        ticks = steps[steps > 0]
        if len(ticks) < _MIN_TICKS or np.count_nonzero(steps >= 0) < 0.9 * len(steps):
            return None
        # Each interval spans many ticks, and the median ignores those with a loss of samples.
        length = min(_MIN_TICKS * len(steps) // len(ticks), len(steps))
        period = np.median(np.nan_to_num(np.diff(times[::length]))) / length
        if np.mean(np.abs(steps - period) < period / 2) < 0.95:  # Bursts, or coarse ticks.
            period = steps[
                np.abs(steps) < max(_MAX_BURST_SAMPLES * period, 2 * np.median(ticks))
            ].mean()
        sfreq = float(1 / period)
    return sfreq if 0 < sfreq < np.inf else None


def find_clock_gaps(times: Array, sfreq: float, max_jitter: float) -> list[int]:
    """Return the samples at which ``times`` jump by more than their jitter, both in seconds."""
    with np.errstate(all="ignore"):
        errors = np.abs(np.diff(times) - 1 / sfreq)
    is_regular = np.count_nonzero(errors > 0.5 / sfreq) <= len(errors) / 1000
    threshold = max(_MIN_GAP_SECONDS, 1 / sfreq) if is_regular else max_jitter
    return (np.flatnonzero(errors > threshold) + 1).tolist()


def count_lost_samples(counter: Array) -> Array | None:
    """Return the samples lost before each sample, or None if ``counter`` does not count samples."""
    if counter.dtype.kind not in "fiu" or len(counter) < _MIN_TICKS:
        return None
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.round(np.diff(counter.astype(float))))
        step = np.median(steps[:1000])
        if not step > 0 or np.count_nonzero(steps == step) < 0.8 * len(steps):
            return None
        # A counter wraps from its largest value to its smallest.
        steps[steps < 0] += np.round(np.nanmax(counter) - np.nanmin(counter)) + step
        return np.append(0, np.maximum(steps // step - 1, 0))


def convert_times_to_onsets(
    moments: Array, times: Array, sfreq: float, gaps: list[int]
) -> list[float]:
    """Return the sample nearest to each moment, in seconds of signal.

    ``moments`` and the samples' ``times`` are in seconds on the same clock.
    """
    times = np.maximum.accumulate(times)
    nearest = np.round(np.interp(moments, times, np.arange(len(times)))).astype(int)
    offset = moments - times[nearest]
    onsets = nearest / sfreq + np.where((moments < times[0]) | (moments > times[-1]), offset, 0)
    # A marker inside a gap is moved past the end, where epoching counts it as left out.
    in_gap = np.isin(np.searchsorted(times, moments), gaps) & (np.abs(offset) > 1 / sfreq)
    return np.where(in_gap, len(times) / sfreq + moments - times[0], onsets).tolist()
