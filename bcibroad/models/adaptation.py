"""Channel repair and alignment on past signal, for trials of files and live windows alike."""

from statistics import median
from typing import NamedTuple

import numpy as np

from bcibroad.data.alignment import EuclideanAlignment
from bcibroad.data.quality import MAX_AMPLITUDE_RATIO, exceeds_threshold, find_flat_channels
from bcibroad.data.repair import ChannelRepair, RepairResult
from bcibroad.models.base import BaseModel
from bcibroad.utils.arrays import Array

#: The least time between two updates of the alignment, in seconds.
MIN_HOP_SECONDS = 2.0
#: The alignment uses this many of the latest windows, and the calibration counts as this many.
MEMORY_WINDOWS, PRIOR_WINDOWS = 240, 20
#: The gain has changed if the median power of the last so many windows is off by the given factor.
#: Bursts of muscle activity stay below these limits.
GAIN_STEP_RATIOS = {5: 9.0, 30: 2.0}
#: A window is unusual past these power ratios to the running mean: of its median channel in either
#: direction, and of any channel.
MAX_MEDIAN_POWER_RATIO, MAX_POWER_RATIO = 3.0**2, 10.0**2


class InspectedWindow(NamedTuple):
    """A window after channel repair, and the alignment that applies to it."""

    #: Repaired, but not aligned. None unless `status` is "ok", "repaired" or "unusual".
    window: Array | None
    status: str
    bad_channels: tuple[int, ...]
    #: Later updates do not change it. Its ``matrix_`` is computed on first use.
    alignment: EuclideanAlignment | None


class SignalAdapter:
    """Repair each window's bad channels, and align it onto the calibration's covariance.

    The covariance of the past signal is estimated as a gain times a shape. The gain follows a
    step within seconds, and the shape follows drift within minutes. No labels are used.

    Parameters
    ----------
    model : Model
    recentre : bool, optional
        Whether to align. By default, ``model.recentre``.
    reference : ndarray of shape (n_channels, n_channels), optional
        The covariance to align onto. By default, that of the model's continuous calibration.
    gain_only : bool, default=False
        Whether to keep the shape fixed, for windows that are not in time order.

    Attributes
    ----------
    hop : int
        Of a continuous signal, pass `update` the windows that end at ``n_segment_times + k * hop``
        output samples. Files and streams then get the same alignment.
    repair : ChannelRepair
    channel_powers : ndarray of shape (n_channels,)
        The variances to expect of the next window, before alignment.
    """

    def __init__(
        self,
        model: BaseModel,
        recentre: bool | None = None,
        *,
        reference: Array | None = None,
        gain_only: bool = False,
    ) -> None:
        if reference is None:
            reference = model.decoder.reference_ if model.reference is None else model.reference
        self._preprocessing = preprocessing = model.preprocessing
        self.recentre = model.recentre if recentre is None else recentre
        self.hop = max(model.n_times, round(MIN_HOP_SECONDS * preprocessing.output_sfreq))
        self.repair = ChannelRepair(
            reference, preprocessing.reference == "average", unusable_only=model.repair != "suspect"
        )
        self._repairs_noise = model.repair != "flat"
        self.channel_powers = reference.diagonal()
        self._reference, self._gain_only = reference, gain_only
        self._is_non_flat = ~find_flat_channels(reference.diagonal())
        self._powers: list[float] = []
        self._shape = EuclideanAlignment(
            reference, prior_weight=PRIOR_WINDOWS, max_trials=MEMORY_WINDOWS
        )
        self._alignment: EuclideanAlignment | None = None

    def update(self, window: Array) -> None:
        """Add a preprocessed window (n_channels, n_times) to the past signal, if it is usable."""
        if not self.recentre or (repaired := self._repair_window(window).window) is None:
            return
        powers = self.compute_powers(repaired)
        power = self._compare_powers(powers, self._reference.diagonal())[0]
        self._powers = [*self._powers[1 - MEMORY_WINDOWS :], power]
        power_gain = median(self._powers)
        for count, ratio in GAIN_STEP_RATIOS.items():
            if not 1 / ratio < median(self._powers[-count:]) / power_gain < ratio:
                self._powers = self._powers[-count:]
                power_gain = median(self._powers)
        if not self._gain_only:
            # Channels that were flat in the calibration must not take part in the alignment.
            self._shape.partial_fit(repaired * self._is_non_flat[:, None] / np.sqrt(power_gain))
        covariance = power_gain * self._shape.reference_
        self.channel_powers = covariance.diagonal()
        self._alignment = EuclideanAlignment(covariance, target=self._reference)

    def inspect(self, window: Array, powers: Array | None = None) -> InspectedWindow:
        """Repair and check a window (n_channels, n_times), whose `powers` may be known."""
        repaired, bad_channels, status = self._repair_window(window)
        if repaired is not None and exceeds_threshold(repaired, self._preprocessing.reject):
            repaired, status = None, "rejected"
        if repaired is not None:
            if bad_channels or powers is None:
                powers = self.compute_powers(repaired)
            typical, largest = self._compare_powers(powers, self.channel_powers)
            if max(typical, 1 / typical) > MAX_MEDIAN_POWER_RATIO or largest > MAX_POWER_RATIO:
                status = "unusual"
        return InspectedWindow(repaired, status, bad_channels, self._alignment)

    def _repair_window(self, window: Array) -> RepairResult:
        if not self._repairs_noise and np.isfinite(powers := self.compute_powers(window)).all():
            ratios = powers[self._is_non_flat] / self._reference.diagonal()[self._is_non_flat]
            if ratios.min() > MAX_AMPLITUDE_RATIO**-2:
                return RepairResult(window, (), "ok")
        return self.repair.repair_window(window)

    def compute_powers(self, window: Array) -> Array:
        """Return the variance of each channel of a preprocessed window."""
        if self._preprocessing.band is None:
            return window.var(axis=1)
        return np.vecdot(window, window) / window.shape[1]

    def _compare_powers(self, powers: Array, expected: Array) -> tuple[float, float]:
        """Return the median and the maximum of the channels' ratios."""
        ratios = np.sort(powers[self._is_non_flat] / expected[self._is_non_flat])
        return ratios.item(len(ratios) // 2), ratios.item(-1)
