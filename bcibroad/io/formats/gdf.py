"""GDF 1 and 2 (Schlögl, https://arxiv.org/abs/cs/0608052).

MNE's reader fails on a file without an event table or with a third header, and ignores the
event table's own rate and some spellings of the unit.
"""

import math
import struct
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.data.limits import check_channel_count
from bcibroad.data.markers import GDF_CUES
from bcibroad.data.recording import Marker
from bcibroad.io.annotations import ANNOTATIONS
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.formats.records import keep_eeg_rate, make_channel
from bcibroad.io.options import ReadOptions
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

_SAMPLE_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "i8", 8: "u8"}
_SAMPLE_TYPES |= {16: "f4", 17: "f8"}
#: The codes of ISO/IEEE 11073-10101, which replace the unit's text in GDF 2.
_UNIT_CODES = {4256: "V", 4274: "mV", 4275: "uV", 4276: "nV"}


def read(path: Path, options: ReadOptions) -> Contents:
    """Open a GDF file."""
    size = path.stat().st_size
    with path.open("rb") as file:
        fixed = file.read(256)
        if not fixed.startswith(b"GDF "):
            raise InputError(f"{path.name} is not a GDF file: it does not start with GDF.")
        n_channels = int.from_bytes(fixed[252:254], "little")
        check_channel_count(path.name, n_channels)
        if size < 256 * (n_channels + 1):
            raise InputError(f"{path.name} is truncated inside its header. Get a whole copy.")
        version = float(fixed[4:8])
        fields = np.frombuffer(file.read(256 * n_channels), _make_header_dtype(version, n_channels))
    fields = fields[0]
    data_start, n_records, record_seconds = _parse_fixed_header(fixed, version)
    lengths, types = fields["lengths"].tolist(), fields["types"].tolist()
    if unsupported := set(types) - _SAMPLE_TYPES.keys():
        raise InputError(f"{path.name} has samples of GDF type {min(unsupported)}: not supported.")
    record = np.dtype(
        [("", f"<{_SAMPLE_TYPES[t]}", (n,)) for t, n in zip(types, lengths, strict=True)]
    )
    available = (size - data_start) // record.itemsize
    if available < max(n_records, 1):
        raise InputError(
            f"{path.name} is truncated: it holds {max(available, 0)} of the {n_records} data "
            "records that its header declares. Get a whole copy."
        )
    is_closed = n_records > 0  # A recorder that was not stopped declares -1 records.
    n_records = n_records if is_closed else available

    def read_records(first: int, stop: int) -> Array:
        return np.fromfile(path, record, stop - first, offset=data_start + first * record.itemsize)

    def read_channel(index: int) -> Array:
        records = np.memmap(path, record, "r", data_start, n_records)
        return records[f"f{index}"].ravel() * channels[index].gain + channels[index].offset

    def read_digital(start: int, stop: int) -> list[Array]:
        records = read_records(start // length, math.ceil(stop / length))
        return [records[key].ravel()[start % length :][: stop - start] for key in signal_keys]

    channels = _make_channels(fields, version, options.encoding)
    for index, channel in enumerate(channels):
        channel.read_values = partial(read_channel, index)
    length = keep_eeg_rate(channels, lengths, record_seconds)
    signal_keys = [f"f{index}" for index, channel in enumerate(channels) if channel.is_signal]
    sfreq = length / record_seconds
    table_start = data_start + n_records * record.itemsize if is_closed else size
    return Contents(
        channels=channels,
        sfreq=sfreq,
        n_samples=length * n_records,
        read=read_digital,
        markers=_read_events(path, table_start, version, max(lengths) / record_seconds),
    )


def _parse_fixed_header(fixed: bytes, version: float) -> tuple[int, int, float]:
    """Return the offset of the first data record, the number of records and their duration."""
    if version < 1.9:
        data_start = int.from_bytes(fixed[184:192], "little")
    else:
        data_start = 256 * int.from_bytes(fixed[184:186], "little")
    n_records, numerator, denominator = struct.unpack_from("<qII", fixed, 236)
    seconds = numerator / denominator if version < 2.21 else struct.unpack_from("<d", fixed, 244)[0]
    return data_start, n_records, seconds


def _make_header_dtype(version: float, n_channels: int) -> np.dtype:
    is_old = version < 1.9
    unit = [("units", "S8")] if is_old else [("units", "S6"), ("unit_codes", "<u2")]
    fields = [
        ("labels", "S16"),
        ("transducers", "V80"),
        *unit,
        ("physical_min", "<f8"),
        ("physical_max", "<f8"),
        ("digital_min", "<i8" if is_old else "<f8"),
        ("digital_max", "<i8" if is_old else "<f8"),
        ("filters", "V80"),
        ("lengths", "<u4"),
        ("types", "<u4"),
        ("reserved", "V32"),
    ]
    return np.dtype([(name, dtype, (n_channels,)) for name, dtype in fields])


def _make_channels(fields: Any, version: float, encoding: str | None) -> list[Channel]:
    labels = [
        label.partition(b"\0")[0].decode(encoding or "latin-1", "backslashreplace").strip()
        for label in fields["labels"].tolist()
    ]
    counts, seen = Counter(labels), Counter[str]()
    channels = []
    for index, label in enumerate(labels):
        # As in MNE, repeated labels are numbered: the 2a data set has EEG-0 to EEG-16.
        name = f"{label}-{seen[label]}" if label and counts[label] > 1 else label
        seen[label] += 1
        unit = fields["units"][index].partition(b"\0")[0].decode("latin-1")
        if version >= 1.9:
            unit = _UNIT_CODES.get(int(fields["unit_codes"][index]), unit)
        physical, digital = (
            [float(fields[f"{kind}_{end}"][index]) for end in ("min", "max")]
            for kind in ("physical", "digital")
        )
        channels.append(make_channel(name, unit, physical, digital))
    return channels


def _read_events(path: Path, start: int, version: float, default_sfreq: float) -> list[Marker]:
    """Read the event table, if there is one. Its positions count from 1, at its own rate."""
    table = np.fromfile(path, np.uint8, offset=start).tobytes()
    if not table.strip(b"\0"):
        return []
    mode, short = table[0], int.from_bytes(table[1:4], "little")
    if version < 1.94:
        sfreq, count = float(short), int.from_bytes(table[4:8], "little")
    else:
        count, (sfreq,) = short, struct.unpack("<f", table[4:8].ljust(4, b"\0"))
    has_durations = mode & 2
    if mode not in (1, 3, 5, 7) or len(table) < 8 + count * (12 if has_durations else 6):
        raise InputError(f"{path.name} is truncated or damaged: its event table is incomplete.")
    # The field is too coarse to store a rate such as 250.3 Hz exactly.
    if not sfreq > 0 or abs(sfreq - default_sfreq) < 1:
        sfreq = default_sfreq
    onsets = (np.frombuffer(table, "<u4", count, 8) - 1.0) / sfreq
    codes = np.frombuffer(table, "<u2", count, 8 + 4 * count).tolist()
    durations = np.frombuffer(table, "<u4", count, 8 + 8 * count) if has_durations else onsets * 0
    class_numbers = {name: str(number) for number, name in enumerate(GDF_CUES, 1)}
    return [
        Marker(onset, str(code), duration / sfreq, ANNOTATIONS, class_numbers.get(str(code), ""))
        for onset, code, duration in zip(onsets.tolist(), codes, durations.tolist(), strict=True)
    ]
