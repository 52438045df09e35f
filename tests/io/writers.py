"""Encoders of file formats, written from their specifications, and shared test helpers."""

import struct
from collections import Counter

import numpy as np


def get_cues(recording):
    return [(marker.onset, marker.name) for marker in recording.markers]


def count_names(recording):
    return Counter(marker.name for marker in recording.markers)


def format_table(*columns, header="", separator=","):
    return header + "\n".join(separator.join(map(str, row)) for row in zip(*columns, strict=True))


def encode_xdf(*streams):
    """Encode streams of (header fields, timestamps, rows)."""

    def encode_length(number):
        return b"\x04" + struct.pack("<I", number)

    def encode_chunk(tag, content):
        return encode_length(len(content) + 2) + struct.pack("<H", tag) + content

    def encode_value(value):
        if isinstance(value, str):
            return encode_length(len(value)) + value.encode()
        return struct.pack("<d", value)

    parts = [b"XDF:", encode_chunk(1, b"<info><version>1.0</version></info>")]
    for number, (fields, times, rows) in enumerate(streams):
        stream_id = struct.pack("<I", number)
        channel_format = "string" if isinstance(rows[0][0], str) else "double64"
        fields = {"channel_count": len(rows[0]), "channel_format": channel_format} | fields
        header = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        samples = [
            struct.pack("<Bd", 8, time) + b"".join(map(encode_value, row))
            for time, row in zip(times, rows, strict=True)
        ]
        parts.append(encode_chunk(2, stream_id + f"<info>{header}</info>".encode()))
        parts.append(encode_chunk(3, stream_id + encode_length(len(samples)) + b"".join(samples)))
    return b"".join(parts)


def encode_gdf(counts, labels, events, version=1.25, sfreq=100, unit=b"uV", event_sfreq=None):
    """Encode int16 counts of 0.1 ``unit`` in 1 s records, and events (onset, code, duration)."""
    n_channels, is_old = len(counts), version < 1.9
    extra_blocks = int(version >= 2.1)  # The optional third header.
    blocks = 1 + n_channels + extra_blocks
    fixed = bytearray(256)
    fixed[:8] = b"GDF %.2f" % version
    fixed[8:11], fixed[168:184] = b"X X", b"2020010112000000" if is_old else bytes(16)
    struct.pack_into("<q", fixed, 184, 256 * blocks if is_old else blocks)
    struct.pack_into("<q", fixed, 236, counts.shape[1] // sfreq)
    fixed[244:252] = struct.pack("<II", 1, 1) if version < 2.21 else struct.pack("<d", 1)
    struct.pack_into("<I", fixed, 252, n_channels)
    digital = "<q" if is_old else "<d"
    fields = [
        bytes(80),
        *([unit.ljust(8)] if is_old else [bytes(6), struct.pack("<H", 4275)]),
        *(struct.pack("<d", value) for value in (-3276.8, 3276.7)),
        *(struct.pack(digital, value) for value in (-32768, 32767)),
        bytes(80),
        *(struct.pack("<I", value) for value in (sfreq, 3)),
        bytes(32),
    ]
    header = b"".join(label.encode().ljust(16) for label in labels)
    header += b"".join(field * n_channels for field in fields) + bytes(256 * extra_blocks)
    records = counts.astype("<i2").reshape(n_channels, -1, sfreq).swapaxes(0, 1).tobytes()
    if events is None:
        return bytes(fixed) + header + records
    rate, (onsets, codes, durations) = event_sfreq or sfreq, np.array(events).T
    short, long = (rate, len(events)) if version < 1.94 else (len(events), rate)
    table = (
        b"\x03" + short.to_bytes(3, "little") + struct.pack("<I" if version < 1.94 else "<f", long)
    )
    columns = (
        (onsets * rate + 1, "<u4"),
        (codes, "<u2"),
        (codes * 0, "<u2"),
        (durations * rate, "<u4"),
    )
    table += b"".join(np.round(values).astype(dtype).tobytes() for values, dtype in columns)
    return bytes(fixed) + header + records + table


def encode_bci2000(counts, target_codes, data_format="int16", gain="0.1"):
    """Encode channels at 100 Hz. TargetCode has 8 bits, and starts at bit 3 of byte 0."""
    count = len(counts)
    names = " ".join(["C3", "EEG%20Cz", "C4", *(f"E{n}" for n in range(3, count))])
    sections = (
        "[ State Vector Definition ]\r\nRunning 1 0 0 0\r\nTargetCode 8 0 0 3\r\n"
        "Feedback 1 0 1 3\r\n[ Parameter Definition ]\r\n"
        "Source:Signal%20Properties float SamplingRate= 100Hz 256Hz 0 % // rate\r\n"
        f"Source list ChannelNames= {count} {names} // names\r\n"
        "Source floatlist SourceChOffset= { a b c } 0 0 100 0 % % // offsets\r\n"
        f"Source floatlist SourceChGain= {count} {f'{gain} ' * count}0.003 % % // gains\r\n\r\n"
    )
    first_line = "BCI2000V= 1.1 HeaderLen= {:5d} SourceCh= {} StatevectorLen= 2 DataFormat= {}\r\n"
    size = len(first_line.format(0, count, data_format) + sections)
    frames = np.zeros(counts.shape[1], [("signal", data_format, count), ("states", "<u2")])
    frames["signal"] = counts.T
    frames["states"] = 1 | target_codes << 3 | np.roll(target_codes > 0, 50) << 11
    return (first_line.format(size, count, data_format) + sections).encode() + frames.tobytes()


def encode_nedf(counts, triggers):
    """Encode C3 and C4 at 500 Hz. ``triggers`` maps samples to codes."""
    header = (
        "<nedf><NEDFversion>1.4</NEDFversion><EEGSettings>"
        "<TotalNumberOfChannels>2</TotalNumberOfChannels><EEGSamplingRate>500</EEGSamplingRate>"
        f"<NumberOfRecordsOfEEG>{counts.shape[1]}</NumberOfRecordsOfEEG>"
        "<EEGMontage><Channel1>C3</Channel1><Channel2>C4</Channel2></EEGMontage>"
        "</EEGSettings><NumberOfChannelsOfAccelerometer>3</NumberOfChannelsOfAccelerometer></nedf>"
    )
    samples = (
        bytes(0 if index % 5 else 6)
        + b"".join(value.to_bytes(3, signed=True) for value in values)
        + triggers.get(index, 0).to_bytes(4)
        for index, values in enumerate(counts.T.tolist())
    )
    return header.encode().ljust(10240, b"\0") + b"".join(samples)
