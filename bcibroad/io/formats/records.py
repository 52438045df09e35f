"""What EDF and GDF share: calibrated channels in data records, each at its own rate."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from bcibroad.io.channel_names import infer_role_from_name, is_electrode_name
from bcibroad.io.contents import Channel

#: A slower channel cannot hold the beta band.
_MIN_EEG_SFREQ = 60


def make_channel(
    label: str, unit: str, physical_range: Sequence[float], digital_range: Sequence[float]
) -> Channel:
    """Return a channel that maps ``digital_range`` onto ``physical_range``."""
    (physical_min, physical_max), (digital_min, digital_max) = physical_range, digital_range
    gain = ((physical_max - physical_min) or 1) / ((digital_max - digital_min) or 1)
    offset = physical_min - digital_min * gain
    if not math.isfinite(gain) or not abs(gain) + abs(offset) < 1e30:
        raise ValueError(f"the physical or digital range of {label} is not valid")
    # The unit was decoded as Latin-1. These are the micro sign in UTF-8, Shift JIS and GBK.
    unit = re.sub("\xc2\xb5|\xce\xbc|\x83\xca|\xa6\xcc", "u", unit.strip())
    return Channel(label.strip(), unit=unit, gain=gain, offset=offset)


def keep_eeg_rate(channels: list[Channel], lengths: list[int], record_seconds: float) -> int:
    """Return the EEG's samples per record, and leave out the channels that have another number."""
    ranks = [
        (
            not infer_role_from_name(channel.name),
            length >= _MIN_EEG_SFREQ * record_seconds,
            is_electrode_name(channel.name) or "eeg" in channel.name.casefold(),
        )
        for channel, length in zip(channels, lengths, strict=True)
    ]
    best = max(ranks)
    counts = Counter(length for length, rank in zip(lengths, ranks, strict=True) if rank == best)
    eeg_length = max(counts, key=lambda length: (counts[length], length))
    for channel, length in zip(channels, lengths, strict=True):
        if length != eeg_length:
            other_rate = f"sampled at {length / record_seconds:g} Hz"
            channel.role, channel.is_signal = (
                infer_role_from_name(channel.name) or other_rate,
                False,
            )
    return eeg_length
