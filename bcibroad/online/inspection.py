"""Check and repair each window of a live signal, and follow its alignment."""

import math

import numpy as np

from bcibroad.data.quality import check_amplitude, find_flat_channels
from bcibroad.models.adaptation import InspectedWindow, SignalAdapter
from bcibroad.models.model import Model
from bcibroad.online.buffer import SignalBuffer
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError


def make_fault(status: str) -> InspectedWindow:
    """Return the result for a window that cannot be decoded."""
    return InspectedWindow(None, status, (), None)


class WindowInspector:
    """Gives each window its status. A unit or rate that is wrong from the start is refused."""

    def __init__(self, model: Model, recentre: bool | None) -> None:
        self.adapter, self._preprocessing = SignalAdapter(model, recentre), model.preprocessing
        training_powers = model.decoder.reference_.diagonal()
        self.is_varying = ~find_flat_channels(training_powers)
        self._training_powers = np.where(self.is_varying, training_powers, np.nan)
        #: The sample from which the signal has been wrong; infinite once it has been right.
        self._wrong_since: float | None = None

    def get_trial(self, buffer: SignalBuffer, end: int) -> Array | None:
        """Return the decoder's window that ends at the sample `end`, unless it holds a gap."""
        segment = buffer.get_window(end - self._preprocessing.n_segment_times, end)
        return None if segment is None else self._preprocessing.finish_segments(segment)

    def inspect_window(self, buffer: SignalBuffer, end: int) -> InspectedWindow:
        """Check the window that ends at the sample `end`."""
        if (window := self.get_trial(buffer, end)) is None:
            return make_fault("gap")
        powers = self.adapter.compute_powers(window)
        if fault := self._find_wrong_setting(buffer, end, powers):
            return make_fault(fault)
        inspected = self.adapter.inspect(window, powers)
        if inspected.window is None and buffer.was_flat(end - window.shape[1], end):
            return make_fault("flat")
        return inspected

    def _find_wrong_setting(self, buffer: SignalBuffer, end: int, powers: Array) -> str | None:
        """Return the status for a wrong unit or rate. A transient is over within a window."""
        gains = np.sort(powers / self._training_powers)
        if not (count := gains.searchsorted(np.inf)):  # NaN sorts last.
            return None
        status = "amplitude"
        try:
            check_amplitude(math.sqrt(gains[count // 2]) or 1e-30, 1.0, "The samples")
            status = "rate"
            if (sfreq := buffer.measure_sfreq(end)) is not None:
                raise InputError(
                    f"The timestamps show {sfreq:.3g} samples a second, but the declared rate is "
                    f"{buffer.input_sfreq:g} Hz. Correct the source's rate. If it sends in bursts, "
                    "raise `max_gap`."
                )
        except InputError:
            if self._wrong_since is None:
                self._wrong_since = end
            preprocessing = self._preprocessing
            if end - self._wrong_since > preprocessing.n_times + preprocessing.output_sfreq:
                raise
            return status
        self._wrong_since = math.inf
        return None
