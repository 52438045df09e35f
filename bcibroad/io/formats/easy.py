"""Neuroelectrics' ``.easy`` tables: EEG in nanovolts, other sensors, the marker and the time."""

import re
from pathlib import Path

from bcibroad.data.channels import MARKERS
from bcibroad.io.channel_names import AUXILIARY, CLOCK
from bcibroad.io.channel_types import ELECTRODE
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.options import ReadOptions
from bcibroad.io.table import read_table
from bcibroad.io.timing import find_clock_gaps, measure_clock_sfreq
from bcibroad.utils.errors import InputError

_SFREQ = 500.0
_DEVICE_CHANNEL_COUNTS = (8, 20, 32)
#: Three accelerometer axes and one additional channel, each optional.
_SENSOR_COUNTS = (0, 1, 3, 4)
_MAX_JITTER_SECONDS = 2.0


def read(path: Path, options: ReadOptions) -> Contents:
    """Read an ``.easy`` file, with the channel names from the ``.info`` file beside it."""
    table = read_table(path, options.encoding)
    width = sum(map(bool, table.rows[len(table.rows) // 2]))  # Rows may end with a separator.
    columns = table.read_columns(0, [True] * len(table.rows[0]), ".")[:width]
    if invalid := next(filter(None, (column.invalid_cell for column in columns)), None):
        raise InputError(f'{path.name} has "{invalid[1][:40]}" in row {invalid[0] + 1}.')
    info = path.with_suffix(".info")
    text = info.read_text(options.encoding or "utf-8", "replace") if info.is_file() else ""
    names = re.findall(r"(?m)^\s*Channel \d+: *(.*?)\s*$", text)
    counts = [
        n for n in (len(names), *_DEVICE_CHANNEL_COUNTS) if n and width - 2 - n in _SENSOR_COUNTS
    ]
    if not counts:
        raise InputError(
            f"{path.name} has {width} columns, which is not the layout of a device with 8, 20 or "
            "32 channels. Put its .info file beside it."
        )
    names = names if counts[0] == len(names) else [""] * counts[0]
    channels = [Channel(name, ELECTRODE, "nV") for name in names]
    channels += [Channel(f"Sensor {n + 1}", role=AUXILIARY) for n in range(width - 2 - len(names))]
    channels += [Channel("Marker", role=MARKERS), Channel("Timestamp", role=CLOCK)]
    for channel, column in zip(channels, columns, strict=True):
        channel.values = column.values
    times = columns[-1].values / 1000
    clock_sfreq = measure_clock_sfreq(times)
    return Contents.from_columns(
        channels,
        sfreq=_SFREQ,
        clock_sfreq=clock_sfreq,
        discontinuities=find_clock_gaps(times, clock_sfreq or _SFREQ, _MAX_JITTER_SECONDS),
    )
