"""EDF and BDF, with their "+" variants (https://www.edfplus.info/specs).

edfio parses the header. It loads a BDF file whole, and exposes neither the times of the data
records nor annotations in another encoding than UTF-8, so the records are sliced here.
"""

import math
import re
from functools import partial
from itertools import accumulate
from pathlib import Path

import edfio
import numpy as np

from bcibroad.data.limits import check_channel_count
from bcibroad.data.markers import normalize_marker_name
from bcibroad.data.recording import Marker
from bcibroad.io.annotations import ANNOTATIONS
from bcibroad.io.contents import BIOSEMI_STATUS, Channel, Contents
from bcibroad.io.formats.records import keep_eeg_rate, make_channel
from bcibroad.io.options import ReadOptions
from bcibroad.io.timing import convert_times_to_onsets
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

# edfio hides annotation signals, so they are passed to it under this label.
_TAL_LABEL = "Annotation TALs"
# A time-stamped annotation list: an onset, an optional duration, and texts that end in byte 20.
_TAL = re.compile(r"([+-][0-9]+(?:\.[0-9]*)?)(?:\x15([0-9]+(?:\.[0-9]*)?))?\x14(.*)", re.DOTALL)
_BLOCK_BYTES = 2**24


class _EdfFile:
    """The header of a file, and access to ranges of its data records."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            header = file.read(256).replace(b"\0", b" ").replace(b",", b".")
            if not header[252:256].strip().isdigit():
                raise InputError(f"{path.name} is truncated or not EDF: it has no valid header.")
            declared_records, n_signals = int(header[236:244]), int(header[252:256])
            check_channel_count(path.name, n_signals)
            header += file.read(256 * n_signals).replace(b"\0", b" ")
        if len(header) < 256 * (n_signals + 1):
            raise InputError(f"{path.name} is truncated inside its header. Get a whole copy.")
        # Devices also write decimal commas in the numeric fields, and a wrong header size.
        numeric = 256 + 104 * n_signals
        header = header[:numeric] + header[numeric:].replace(b",", b".")
        header = re.sub(b"[EB]DF Annotations", _TAL_LABEL.encode(), header)
        self.is_bdf = header[1:8] == b"BIOSEMI" or path.suffix.lower() == ".bdf"
        self.has_pauses, self._header_size = header[195:197] == b"+D", len(header)
        # The header alone is passed as a file with 0 records.
        parts = header[:184], b"%-8d" % len(header), header[192:236], b"0".ljust(8), header[244:]
        edf = edfio.read_edf(b"".join(parts), header_encoding="latin-1")
        self.signals, self.record_seconds = edf.signals, edf.data_record_duration
        if not self.record_seconds > 0 and {s.label for s in self.signals} != {_TAL_LABEL}:
            raise InputError(f"{path.name} is damaged: its data records have no duration.")
        sizes = [(2 + self.is_bdf) * signal.samples_per_data_record for signal in self.signals]
        self._offsets = [0, *accumulate(sizes)]
        if min(sizes, default=0) < 1:
            raise InputError(f"{path.name} is damaged: its header declares an empty signal.")
        self.n_records, remainder = divmod(path.stat().st_size - len(header), self._offsets[-1])
        # A recorder that was not stopped declares -1 or 0 records, and may end inside one.
        if self.n_records < max(declared_records, 1):
            raise InputError(
                f"{path.name} is truncated: it holds {self.n_records} of the {declared_records} "
                "data records that its header declares. Get a whole copy."
            )
        surplus = (self.n_records - declared_records) * self._offsets[-1] + remainder
        if declared_records > 0 and surplus:
            raise InputError(
                f"{path.name} is damaged: it has {surplus:,} bytes more than its header declares, "
                "as after a faulty transfer or when two files are concatenated. Get the original."
            )

    def read_records(self, start: int, stop: int) -> Array:
        """Return data records as bytes of shape (n_records, record_size)."""
        size = self._offsets[-1]
        count = (min(stop, self.n_records) - start) * size
        content = np.fromfile(self.path, np.uint8, count, offset=self._header_size + start * size)
        return content.reshape(count // size, size)

    def slice_signal(self, records: Array, index: int) -> Array:
        """Return a copy of one signal's bytes in ``records``."""
        return records[:, self._offsets[index] : self._offsets[index + 1]].copy()

    def read_signal_bytes(self, index: int) -> Array:
        """Return one signal's bytes in all records, without loading the file whole."""
        step = max(1, _BLOCK_BYTES // self._offsets[-1])
        blocks = (self.read_records(s, s + step) for s in range(0, self.n_records, step))
        return np.vstack([self.slice_signal(records, index) for records in blocks])

    def decode_samples(self, content: Array) -> Array:
        """Convert a signal's bytes to little-endian integers of 16 or 24 bits."""
        if not self.is_bdf:
            return content.view("<i2").ravel()
        # Each word overlaps the previous sample by one byte, which the shift removes.
        padded = np.concatenate([np.zeros(1, np.uint8), content.ravel()])
        return np.ndarray(content.size // 3, "<i4", padded, strides=(3,)) >> 8


def read(path: Path, options: ReadOptions) -> Contents:
    """Open an EDF or BDF file."""
    file = _EdfFile(path)
    indices = [index for index, signal in enumerate(file.signals) if signal.label != _TAL_LABEL]
    if not indices:
        raise InputError(f"{path.name} holds annotations but no signal. Name the recording.")
    channels = [_make_channel(file, index, options.encoding) for index in indices]
    lengths = [file.signals[index].samples_per_data_record for index in indices]
    length = keep_eeg_rate(channels, lengths, file.record_seconds)
    kept = [index for index, channel in zip(indices, channels, strict=True) if channel.is_signal]
    _check_tail(file)

    def read_digital(start: int, stop: int) -> list[Array]:
        records = file.read_records(start // length, math.ceil(stop / length))
        rows = (file.decode_samples(file.slice_signal(records, index)) for index in kept)
        return [row[start % length :][: stop - start] for row in rows]

    contents = Contents(
        channels=channels,
        sfreq=length / file.record_seconds,
        n_samples=length * file.n_records,
        read=read_digital,
    )
    record_times = _add_annotations(contents, file, options.encoding)
    if record_times:
        _apply_record_times(contents, file, record_times, options.sfreq)
    return contents


def _make_channel(file: _EdfFile, index: int, encoding: str | None) -> Channel:
    signal = file.signals[index]
    label = signal.label.encode("latin-1").decode(encoding or "latin-1", "backslashreplace")
    physical_range = signal.physical_min, signal.physical_max
    channel = make_channel(
        label, signal.physical_dimension, physical_range, (signal.digital_min, signal.digital_max)
    )
    # BioSemi's Status channel is a bit field, to which some writers give the EEG's calibration.
    is_wide = abs(physical_range[1] - physical_range[0]) >= 2**16
    if file.is_bdf and is_wide and channel.name.casefold() in ("status", "trigger"):
        channel.gain, channel.offset, channel.type = 1, 0, BIOSEMI_STATUS
    channel.read_values = partial(_read_signal, file, index, channel)
    return channel


def _read_signal(file: _EdfFile, index: int, channel: Channel) -> Array:
    return file.decode_samples(file.read_signal_bytes(index)) * float(channel.gain) + channel.offset


def _check_tail(file: _EdfFile) -> None:
    """Refuse a file whose last second is zero bytes, as an interrupted download leaves it."""
    count = math.ceil(min(1 / file.record_seconds, file.n_records))
    is_zero = [
        not file.read_records(start, start + count).any() for start in (0, file.n_records - count)
    ]
    if is_zero == [False, True]:
        raise InputError(
            f"{file.path.name} is damaged: its last data records are filled with zero bytes, as "
            "after an interrupted download. Get a whole copy."
        )


def _add_annotations(contents: Contents, file: _EdfFile, encoding: str | None) -> dict[int, float]:
    """Add the annotations, on the file's clock. Return the time of each data record."""
    record_times: dict[int, float] = {}
    for index in (i for i, signal in enumerate(file.signals) if signal.label == _TAL_LABEL):
        for record, content in enumerate(file.read_signal_bytes(index)):
            # Undecodable bytes become escapes, which keep different names distinct.
            text = content.tobytes().rstrip(b"\0").decode(encoding or "utf-8", "backslashreplace")
            for match in filter(None, map(_TAL.match, text.split("\0"))):
                onset, duration = float(match[1]), float(match[2] or 0)
                texts = match[3].split("\x14")
                if not texts[0]:  # An empty first text gives the time of the record.
                    record_times.setdefault(record, onset)
                # MNE appends "@@" and the channel's name to an annotation of one channel.
                names = (normalize_marker_name(text.partition("@@")[0]) for text in texts if text)
                contents.markers += [Marker(onset, name, duration, ANNOTATIONS) for name in names]
    if any("\\x" in marker.name for marker in contents.markers):
        contents.notes.append(
            f"Some annotations are not {encoding or 'UTF-8'}, and are shown with escapes. "
            "`encoding` decodes them, for example `encoding='cp1252'` or `encoding='gbk'`."
        )
    return record_times


def _apply_record_times(
    contents: Contents, file: _EdfFile, record_times: dict[int, float], given_sfreq: float | None
) -> None:
    """Check the records' times against the header, and convert the markers to signal time."""
    length = contents.n_samples // file.n_records
    sfreq, name = length / file.record_seconds, file.path.name
    if len(record_times) < file.n_records and (file.has_pauses or len(record_times) > 1):
        raise InputError(
            f"{name} is damaged: {file.n_records - len(record_times)} of its {file.n_records} "
            "data records have no valid time. Get the original."
        )
    starts = np.array([record_times[record] for record in sorted(record_times)])
    steps = np.diff(starts)
    tolerance = 0.5 / sfreq + 1e-3 * file.record_seconds
    is_off = np.abs(steps - file.record_seconds) > tolerance
    moments = np.array([marker.onset for marker in contents.markers])
    onsets = (moments - starts[0]).tolist()
    if is_off.any() and file.has_pauses and (steps[is_off] > file.record_seconds).all():
        contents.discontinuities = (length * (np.flatnonzero(is_off) + 1)).tolist()
        times = (starts[:, None] + np.arange(length) / sfreq).ravel()
        onsets = convert_times_to_onsets(moments, times, sfreq, contents.discontinuities)
    elif is_off.any():
        is_uniform = np.ptp(steps) <= tolerance and steps[0] > 0
        if not (is_uniform and given_sfreq):
            advice = "Give the true rate as `sfreq`." if is_uniform else "Get the original."
            raise InputError(
                f"In {name}, data record {is_off.argmax() + 2} starts {steps[is_off][0]:g} s after "
                f"the previous one, but the header declares {file.record_seconds:g} s. {advice}"
            )
        contents.marker_sfreq = contents.clock_sfreq = length / steps.mean()
    contents.markers = [m._replace(onset=t) for m, t in zip(contents.markers, onsets, strict=True)]
