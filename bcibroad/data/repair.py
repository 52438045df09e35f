"""Detect the bad channels of each window, and reconstruct them from the others."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bcibroad.data.channels import MAX_BAD_FRACTION, find_channels
from bcibroad.data.covariance import compute_mean_covariance
from bcibroad.data.filtering import subtract_average
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import MAX_AMPLITUDE_RATIO, compute_trial_amplitudes, find_flat_channels
from bcibroad.data.trials import Trials
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.text import format_list

#: A channel whose residual variance exceeds the typical channel's by this factor is reconstructed.
SUSPECT_RESIDUAL_RATIO = 10.0
#: Past this factor it is unusable, and counts toward the limit on bad channels.
UNUSABLE_RESIDUAL_RATIO = 100.0
#: A channel with less than this fraction of the typical channel's relative power is flat.
FLAT_POWER_RATIO = 0.02
#: The range of the typical relative residual, as a multiple of the typical relative power.
RESIDUAL_SCALE_RANGE = (0.1, 3.0)
#: Added to the diagonal of the correlation matrix, which may be rank deficient.
RIDGE = 1e-3
#: Variances are estimated from at least this many evenly spaced samples.
MIN_SAMPLES = 64
#: A substitute residual is made uncorrelated with this many of the nearest channels.
N_DECORRELATED_CHANNELS = 16
#: A training trial is typical if each channel's relative amplitude is in this range.
TYPICAL_AMPLITUDE_RANGE = (0.3, 2.5)
_REASONS = {"bad_channels": "too many bad channels", "flat": "flat", "nan": "holds NaN"}


class RepairResult(NamedTuple):
    """A window after `ChannelRepair`."""

    #: None unless `status` is "ok" or "repaired".
    window: Array | None
    #: Indices of the channels that were reconstructed, or that prevent a reconstruction.
    bad_channels: tuple[int, ...]
    #: "ok", "repaired", "bad_channels" (too many), "flat" or "nan" (every channel is).
    status: str


class ChannelRepair:
    """Reconstruct missing, flat and noisy channels by regression on the others.

    Volume conduction makes each EEG channel predictable from the rest. A channel is bad if it is
    not finite, if it is flat, or if its prediction error is far larger than the other channels',
    each relative to the training data. No electrode positions or labels are needed, the gain does
    not matter, and no window influences another.

    Parameters
    ----------
    reference : ndarray of shape (n_channels, n_channels)
        Mean covariance of the filtered training windows. Channels that are flat in it are ignored.
    average_reference : bool, default=False
        Whether the windows have been re-referenced to their average, bad channels included.
    unusable_only : bool, default=False
        Whether to leave moderately noisy channels as they are.

    Attributes
    ----------
    max_bad_channels : int
        A quarter of the channels, or one of three.
    """

    def __init__(
        self, reference: Array, average_reference: bool = False, *, unusable_only: bool = False
    ) -> None:
        self._max_ratio = UNUSABLE_RESIDUAL_RATIO if unusable_only else SUSPECT_RESIDUAL_RATIO
        self._average_reference = average_reference
        self._channels = np.flatnonzero(~find_flat_channels(reference.diagonal()))
        n_channels = len(self._channels)
        self.max_bad_channels = max(int(MAX_BAD_FRACTION * n_channels), int(n_channels > 2))
        covariance = reference[np.ix_(self._channels, self._channels)]
        self._variances = covariance.diagonal()
        regularized = covariance + RIDGE * np.diag(self._variances)
        if average_reference:  # A bad channel shifts the average, so a common signal is no error.
            regularized += 1e6 * self._variances.mean()
        self._precision = np.linalg.inv(regularized)
        self._residual_filters = _make_residual_filters(self._precision)
        # Spatially white noise has at least this ratio of relative residual to relative power.
        white_ratio = np.median(self._precision.diagonal() * self._variances) if n_channels else 0
        self._max_typical_ratio = max(SUSPECT_RESIDUAL_RATIO, 0.7 * white_ratio)
        self._last_solution: tuple[tuple[int, ...], Array, Array, Array] | None = None

    @classmethod
    def from_trials(cls, trials: Trials) -> ChannelRepair:
        """Learn from training trials, fewer than half of which may have a bad channel."""
        return cls(compute_clean_covariance(trials.X), trials.preprocessing.reference is not None)

    def repair_trials(self, trials: Trials, *, keep_unusable: bool = False) -> Trials:
        """Repair each trial, and name the channels in a note.

        A trial that cannot be repaired is left out and counted, unless `keep_unusable`.
        """
        X, reasons = trials.X, np.full(len(trials), "", dtype=object)
        counts: Counter[str] = Counter()
        for row, original in enumerate(trials.X):
            window, bad_channels, status = self.repair_window(original)
            if window is None:
                reasons[row] = "" if keep_unusable else _REASONS[status]
            elif window is not original:
                X = X.copy() if X is trials.X else X
                X[row] = window
                counts.update(trials.ch_names[channel] for channel in bad_channels)
        notes = trials.notes
        if counts:
            listing = format_list(f"{name} in {count}" for name, count in counts.most_common())
            notes += (f"Reconstructed from the other channels: {listing} of {len(X)} trials",)
        return replace(trials, X=X, notes=notes).leave_out(reasons)

    def repair_window(self, window: Array) -> RepairResult:
        """Check a filtered window (n_channels, n_times). A clean one is returned as it is."""
        n_channels, n_times = window.shape
        with np.errstate(invalid="ignore", over="ignore"):
            means = window @ np.full(n_times, 1 / n_times)  # Not finite if any sample is not.
            samples = window[:, :: max(n_times // MIN_SAMPLES, 1)] - means[:, None]
            has_ignored_channels = len(self._channels) < n_channels
            if has_ignored_channels:
                samples = samples[self._channels]
            powers = _compute_powers(samples) / self._variances
            residuals = _compute_powers(self._residual_filters @ samples)
        is_checked = not has_ignored_channels or (len(samples) and np.isfinite(means).all())
        if is_checked and self._is_clean(residuals, powers):
            return RepairResult(window, (), "ok")

        is_finite, is_nan = np.isfinite(means), ~np.isfinite(powers)
        samples[is_nan] = powers[is_nan] = 0
        is_flat = powers < MAX_AMPLITUDE_RATIO**-2
        if is_flat.all():
            status = "nan" if len(samples) and is_nan.all() else "flat"
            return RepairResult(None, tuple(self._channels.tolist()), status)
        # The lower quartile is a good channel's even if most channels are noisy.
        is_flat |= powers < FLAT_POWER_RATIO * _compute_quantile(powers[~is_flat], 0.25)
        is_bad, is_usable = self._find_noisy_channels(samples, powers, is_flat)
        bad_channels = tuple(self._channels[is_bad].tolist())
        if not is_usable:
            return RepairResult(None, bad_channels, "bad_channels")
        if not is_finite.all():
            window = np.where(is_finite[:, None], window, 0)
        if not bad_channels:
            return RepairResult(window, (), "ok")
        return RepairResult(self.reconstruct(window, bad_channels), bad_channels, "repaired")

    def reconstruct(self, window: Array, bad_channels: Sequence[int]) -> Array:
        """Return a copy of `window` (n_channels, n_times) in which `bad_channels` are replaced.

        The regression alone would leave the covariance singular, which Riemannian features read
        as an extreme loss of power. So each channel also gets a residual of the usual size and
        spectrum: that of a good channel, reversed in time and uncorrelated with its neighbors.
        """
        bad_channels = tuple(bad_channels)
        is_bad = np.isin(self._channels, bad_channels)
        if self._last_solution is None or self._last_solution[0] != bad_channels:
            self._last_solution = bad_channels, *self._solve_regression(is_bad)
        _, weights, residual_filters, mixing = self._last_solution
        good = window[self._channels[~is_bad]]
        centered = good - good.mean(axis=1, keepdims=True)
        residuals = residual_filters @ centered
        deviations = residuals.std(axis=1)
        # The residuals of median size are the least likely to hold an artifact.
        start = (len(good) - len(mixing)) // 2
        donors = np.argsort(deviations).take(range(start, start + len(mixing)), mode="wrap")
        substitutes = residuals[donors, ::-1]
        if window.shape[1] >= 8 * N_DECORRELATED_CHANNELS:
            nearest = np.argsort(np.abs(weights).max(axis=0))[-N_DECORRELATED_CHANNELS:]
            basis = np.linalg.qr(centered[nearest].T).Q
            substitutes = substitutes - substitutes @ basis @ basis.T
            norms = np.maximum(substitutes.std(axis=1), np.finfo(float).tiny)
            substitutes *= (deviations[donors] / norms)[:, None]
        repaired = np.where(np.isfinite(window), window, 0)
        repaired[self._channels[is_bad]] = weights @ good + mixing @ substitutes
        return subtract_average(repaired) if self._average_reference else repaired

    def _solve_regression(self, is_bad: Array) -> tuple[Array, Array, Array]:
        """Return the weights, the good channels' residual filters, and the error's mixing."""
        error_covariance = np.linalg.inv(self._precision[np.ix_(is_bad, is_bad)])
        cross = self._precision[np.ix_(is_bad, ~is_bad)]
        weights = -error_covariance @ cross
        marginal = self._precision[np.ix_(~is_bad, ~is_bad)] + cross.T @ weights
        return weights, _make_residual_filters(marginal), np.linalg.cholesky(error_covariance)

    def _is_clean(self, residuals: Array, powers: Array) -> bool:
        """Return whether no channel is suspect. NaN, which sorts last, gives False."""
        residuals, powers, middle = np.sort(residuals), np.sort(powers), (len(powers) - 1) // 2
        return bool(
            residuals[-1] < SUSPECT_RESIDUAL_RATIO * min(residuals[middle], powers[middle])
            and powers[0] > max(FLAT_POWER_RATIO * powers[middle], MAX_AMPLITUDE_RATIO**-2)
        )

    def _find_noisy_channels(
        self, samples: Array, powers: Array, is_flat: Array
    ) -> tuple[Array, bool]:
        """Return the mask of flat and noisy channels, and whether the others can replace them.

        A noisy channel inflates its neighbors' residuals, so the worst is excluded before the next
        is measured, and all are compared with the residuals that remain at the end.
        """
        budget = self.max_bad_channels - np.count_nonzero(is_flat)
        if budget < 0:
            return is_flat, False
        precision, is_good = self._precision.copy(), ~is_flat
        for channel in np.flatnonzero(is_flat).tolist():
            _marginalize(precision, channel)
        suspects: dict[int, float] = {}
        while True:
            filters = _make_residual_filters(precision[np.ix_(is_good, is_good)])
            residuals = _compute_powers(filters @ samples[is_good])
            is_exhausted = len(suspects) > budget or len(residuals) == 1
            if is_exhausted or self._is_clean(residuals, powers[is_good]):
                break
            worst = int(np.flatnonzero(is_good)[residuals.argmax()])
            suspects[worst], is_good[worst] = residuals.max(), False
            _marginalize(precision, worst)

        typical, power = _compute_quantile(residuals, 0.5), _compute_quantile(powers[is_good], 0.25)
        scale = np.clip(typical, *np.multiply(RESIDUAL_SCALE_RANGE, power))
        ratios = np.array(list(suspects.values())) / scale
        is_usable = (
            np.count_nonzero(ratios > UNUSABLE_RESIDUAL_RATIO) <= budget
            and typical < self._max_typical_ratio * power
        )
        noisy = np.array(list(suspects), dtype=int)[ratios > self._max_ratio]
        is_bad = is_flat.copy()
        is_bad[noisy[:budget] if is_usable else noisy] = True
        return is_bad, bool(is_usable)


def compute_clean_covariance(X: Array) -> Array:
    """Estimate the mean covariance from those trials of X in which no channel is an outlier."""
    X = subsample_rows(X, 60)
    amplitudes = compute_trial_amplitudes(X)
    with np.errstate(invalid="ignore", divide="ignore"):
        ratios = amplitudes / np.median(amplitudes, axis=0)
    low, high = TYPICAL_AMPLITUDE_RANGE
    is_typical = ~((ratios < low) | (ratios > high)).any(axis=1)
    X = X[is_typical] if is_typical.mean() > 0.25 else X
    return compute_mean_covariance(X - X.mean(axis=-1, keepdims=True))


def conform_trials(trials: Trials, target: Trials) -> Trials:
    """Give another subject's trials the rate and channels of `target`.

    Up to a quarter of the channels may be missing. They are reconstructed by the regression that
    holds in `target`.
    """
    trials = trials.preprocess(
        Preprocessing(None, None, target.preprocessing.sfreq and target.sfreq)
    )
    picks = np.array(find_channels(trials.ch_names, target.ch_names, format_list(trials.files, 3)))
    if not (missing := np.flatnonzero(picks < 0).tolist()):
        return trials.pick(target.ch_names)
    trials, repair = (
        trials.insert_missing_channels(target.ch_names),
        ChannelRepair.from_trials(target),
    )
    for trial in trials.X:
        trial[:] = repair.reconstruct(trial, missing)
    names = format_list(target.ch_names[channel] for channel in missing)
    note = f"{format_list(trials.files, 3)}: {names} missing, and reconstructed from the others"
    return replace(trials, notes=(*trials.notes, note))


def _compute_powers(rows: Array) -> Array:
    return np.vecdot(rows, rows) / rows.shape[1]


def _make_residual_filters(precision: Array) -> Array:
    """Return the filters that give each channel's prediction error, scaled to unit variance."""
    return precision / np.sqrt(precision.diagonal())[:, None]


def _marginalize(precision: Array, channel: int) -> None:
    """Turn `precision`, in place, into that of the channels other than `channel`."""
    precision -= np.outer(precision[channel], precision[channel] / precision[channel, channel])


def _compute_quantile(values: Array, fraction: float) -> float:
    """Return the lower quantile, at a tenth of the overhead of `numpy.quantile`."""
    return np.sort(values)[int(fraction * (len(values) - 1))]
