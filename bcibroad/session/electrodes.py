"""The quality of each electrode's signal, and what to do about a bad one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.signal import periodogram

from bcibroad.data.quality import find_flat_channels
from bcibroad.decoding.topomap import get_channel_positions
from bcibroad.utils.arrays import Array
from bcibroad.utils.text import format_list

#: Above the band of blinks, which are no fault of an electrode.
NOISE_BAND = (5.0, 40.0)
#: Root mean squares, in volts. Scalp EEG has 3 to 30 µV in `NOISE_BAND`.
MIN_AMPLITUDE, MAX_AMPLITUDE, MAX_MAINS_AMPLITUDE = 0.2e-6, 75e-6, 20e-6
#: An electrode is also noisy at this multiple of the median electrode's amplitude.
MAX_RELATIVE_AMPLITUDE = 4.0
MAINS_FREQUENCIES = (50, 60)
ADVICE = {
    "flat": "no signal. Check the lead, and that the electrode touches the scalp.",
    "noisy": "noisy. Part the hair, add gel or saline, and relax the jaw and neck.",
    "mains": "mains hum. Improve the contact, also of the ground and reference electrodes, and "
    "unplug the laptop's charger.",
}


def classify_electrodes(window: Array, sfreq: float) -> list[str]:
    """Return good, flat, noisy or mains for each row of an unfiltered window in volts."""
    window = np.where(np.isfinite(window).all(axis=1, keepdims=True), window, 0)
    frequencies, density = periodogram(window, sfreq, "hann", detrend="linear")

    def compute_rms(low: float, high: float) -> Array:
        is_inside = (frequencies >= low) & (frequencies <= high)
        return np.sqrt(density[:, is_inside].sum(axis=1) * frequencies[1])

    amplitudes = compute_rms(*NOISE_BAND)
    mains = np.max([compute_rms(center - 1.5, center + 1.5) for center in MAINS_FREQUENCIES], 0)
    is_flat = find_flat_channels(amplitudes**2) | (amplitudes < MIN_AMPLITUDE)
    median = np.inf if is_flat.all() else np.median(amplitudes[~is_flat])
    is_noisy = amplitudes > min(MAX_AMPLITUDE, MAX_RELATIVE_AMPLITUDE * median)
    return np.select([is_flat, is_noisy, mains > MAX_MAINS_AMPLITUDE], [*ADVICE], "good").tolist()


def describe_electrodes(ch_names: Sequence[str], statuses: Sequence[str]) -> dict[str, Any]:
    """Return the head map and the advice that the page shows."""
    positions = get_channel_positions(ch_names)
    if np.isfinite(positions).any():
        positions = positions / max(0.8, np.nanmax(np.hypot(*positions.T)))
    else:  # Unnamed channels are shown in their order, on a grid.
        size = int(np.ceil(np.sqrt(len(ch_names))))
        rows, columns = np.divmod(np.arange(len(ch_names)), size)
        positions = (np.column_stack([columns, rows]) - (size - 1) / 2) * [1.5, -1.5] / size
    names_by_status = {
        status: [name for name, own in zip(ch_names, statuses, strict=True) if own == status]
        for status in ADVICE
    }
    good_count = statuses.count("good")
    return {
        "summary": f"{good_count} of {len(ch_names)} electrodes are good."
        + (" You are ready." if good_count == len(ch_names) else " Improve the others if you can."),
        "electrodes": [
            {"name": name.removeprefix("Channel ")[:5], "x": x, "y": y, "status": status}
            for name, (x, y), status in zip(ch_names, positions.tolist(), statuses, strict=True)
            if np.isfinite(x)
        ],
        "advice": [
            {"status": status, "text": f"{format_list(names, 12)}: {ADVICE[status]}"}
            for status, names in names_by_status.items()
            if names
        ],
    }
