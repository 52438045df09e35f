"""XDF, as LabRecorder writes it (https://github.com/sccn/xdf/wiki/Specifications)."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyxdf
from scipy.ndimage import median_filter

from bcibroad.data.channels import MARKERS, deduplicate_names
from bcibroad.data.markers import normalize_marker_name
from bcibroad.data.recording import Marker
from bcibroad.data.units import resolve_sfreq
from bcibroad.io.channel_names import infer_role_from_name
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.options import ReadOptions
from bcibroad.io.timing import convert_times_to_onsets, find_clock_gaps, measure_clock_sfreq
from bcibroad.io.triggers import find_markers
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

_MAX_JITTER_SECONDS = 0.5
_MEDIAN_SECONDS = 4
#: A marker stream that lies wholly further than this from the EEG runs on another clock.
_MAX_CLOCK_OFFSET_SECONDS = 60
_SAMPLES_TAG, _FOOTER_TAG = 3, 6

# pyxdf logs what it skips, and `read` checks that itself.
logging.getLogger("pyxdf").addHandler(logging.NullHandler())


def read(path: Path, options: ReadOptions) -> Contents:
    """Read the EEG stream, with the markers of every marker stream."""
    sample_counts = _count_samples(path)
    with np.errstate(all="ignore"):
        loaded, _ = pyxdf.load_xdf(path, dejitter_timestamps=False)
    streams = [stream for stream in loaded if len(stream["time_stamps"])]
    for stream in loaded:  # pyxdf may drop one sample that a stream's footer does not count.
        sample_counts[stream["info"]["stream_id"]] -= len(stream["time_stamps"]) + 1
    if max(sample_counts.values(), default=0) > 0:
        raise InputError(f"{path.name} is damaged: some of its samples cannot be decoded.")

    eeg = _select_eeg_stream(path.name, streams, options.stream)
    declared = float(_get_field(eeg["info"], "nominal_srate"))
    clock_sfreq = measure_clock_sfreq(eeg["time_stamps"])
    sfreq, _ = resolve_sfreq(path.name, declared, options.sfreq, clock_sfreq)
    times = _dejitter_timestamps(eeg["time_stamps"], sfreq)
    contents = Contents(
        channels=_make_channels(eeg),
        n_samples=len(times),
        read=lambda start, stop: eeg["time_series"][start:stop].T,
        sfreq=declared,
        clock_sfreq=clock_sfreq,
        marker_sfreq=sfreq,
        discontinuities=find_clock_gaps(times, sfreq, _MAX_JITTER_SECONDS),
        device=_get_name(eeg),
    )
    if others := [_get_name(s) for s in streams if s is not eeg and not _holds_markers(s)]:
        contents.notes.append(f"The EEG is the stream {_get_name(eeg)}, not {format_list(others)}.")
    mismatches = []
    for stream in filter(_holds_markers, streams):
        moments, names = _extract_events(stream)
        offset = max(
            moments.min(initial=np.inf) - times[-1], times[0] - moments.max(initial=-np.inf)
        )
        if names and offset > _MAX_CLOCK_OFFSET_SECONDS:
            mismatches.append(
                f"The clocks of the streams {_get_name(eeg)} and {_get_name(stream)} differ by "
                f"about {abs(moments[0] - times[0]):.3g} s, so the markers cannot be placed."
            )
            continue
        onsets = convert_times_to_onsets(moments, times, sfreq, contents.discontinuities)
        contents.markers += [
            Marker(onset, name, 0.0, _get_name(stream))
            for onset, name in zip(onsets, names, strict=True)
        ]
    if mismatches and not contents.markers and not options.marker_column:
        raise InputError(
            f"{path.name}: {mismatches[0]} Both programs must take their timestamps from LSL's "
            "local_clock(), not from Unix time."
        )
    contents.notes += mismatches
    return contents


def _count_samples(path: Path) -> Counter[int]:
    """Count each stream's samples. Refuse a truncated file, of which pyxdf would read a part."""
    counts: Counter[int] = Counter()
    size, position = path.stat().st_size, 4
    with path.open("rb") as file:
        if file.read(4) != b"XDF:":
            raise InputError(f"{path.name} is not an XDF file: it does not start with XDF.")
        while position < size:
            file.seek(position)
            position = _read_length(file) + file.tell()
            tag = int.from_bytes(file.read(2), "little")
            if position > size and tag != _FOOTER_TAG:  # A footer holds no samples.
                raise InputError(f"{path.name} is truncated: it ends inside a chunk.")
            if tag == _SAMPLES_TAG:
                stream_id = int.from_bytes(file.read(4), "little")
                counts[stream_id] += (count := _read_length(file))
                if count > position - file.tell():
                    raise InputError(f"{path.name} is damaged: a chunk lacks its samples.")
    return counts


def _read_length(file: BinaryIO) -> int:
    byte_count = int.from_bytes(file.read(1))
    if byte_count not in (1, 4, 8):
        raise InputError(f"{Path(file.name).name} is damaged at byte {file.tell() - 1}.")
    return int.from_bytes(file.read(byte_count), "little")


def _select_eeg_stream(file: str, streams: list[Any], requested: str | None) -> Any:
    signals = [stream for stream in streams if not _holds_markers(stream)]
    if not signals:
        found = format_list(map(_get_name, streams)) or "no samples"
        raise InputError(f"{file} has no EEG stream, only {found}. Select it in LabRecorder.")
    by_name = dict(zip(deduplicate_names(map(_get_name, signals)), signals, strict=True))
    if requested:
        names = [name for name in by_name if name.casefold() == requested.casefold()]
        if not names:
            raise InputError(f'`stream` is "{requested}", but {file} has {format_list(by_name)}.')
        return by_name[names[0]]
    names = (
        [name for name, stream in by_name.items() if _is_eeg(stream)]
        or [name for name, s in by_name.items() if not infer_role_from_name(_get_type(s))]
        or list(by_name)
    )
    if len(names) > 1:
        raise InputError(
            f"{file} has several streams that may be the EEG: {format_list(names)}. Name one, for "
            f"example: `stream={names[0]!r}`"
        )
    return by_name[names[0]]


def _extract_events(stream: Any) -> tuple[Array, list[str]]:
    """Return the time and the name of each marker in a marker stream."""
    times, rows = stream["time_stamps"], stream["time_series"]
    is_sampled = float(_get_field(stream["info"], "nominal_srate")) > 0 and len(times) > 1
    if is_sampled and isinstance(rows, np.ndarray) and np.median(np.diff(times)) < 0.1:
        # The stream repeats its code at every sample, as a trigger channel does.
        sfreq = measure_clock_sfreq(times) or 1
        markers = [
            marker
            for column in rows.T
            for marker in find_markers(column.astype(float), sfreq, "", is_trigger=True)[0]
        ]
        return times[[round(m.onset * sfreq) for m in markers]], [m.name for m in markers]
    return times, [normalize_marker_name("/".join(map(normalize_marker_name, r))) for r in rows]


def _dejitter_timestamps(times: Array, sfreq: float) -> Array:
    """Remove the jitter of bursts and stalls.

    A running median keeps the step where samples were lost. pyxdf's linear fit would spread a
    short dropout over the whole recording, and move every marker.
    """
    regular = np.arange(len(times)) / sfreq
    width = 2 * min(round(_MEDIAN_SECONDS / 2 * sfreq), (len(times) - 1) // 2) + 1
    return regular + median_filter(times - regular, width, mode="nearest")


def _make_channels(stream: Any) -> list[Channel]:
    elements = (_get_field(stream["info"], "desc", "channels") or {}).get("channel", [])
    channels: list[Channel] = []
    for index, values in enumerate(stream["time_series"].T):
        element = elements[index] if index < len(elements) else {}
        label, kind, unit = (_get_field(element, key).strip() for key in ("label", "type", "unit"))
        name = "" if any(channel.name == label for channel in channels) else label
        channels.append(
            Channel(name, kind or ("eeg" if _is_eeg(stream) else ""), unit, values=values)
        )
    return channels


def _get_field(element: Any, *keys: str) -> Any:
    """Return a field of a stream's header, which pyxdf wraps in lists, or an empty string."""
    for key in keys:
        element = (element.get(key) or [""])[0] if isinstance(element, dict) else ""
    return element or ""


def _get_name(stream: Any) -> str:
    return _get_field(stream["info"], "name")


def _get_type(stream: Any) -> str:
    return _get_field(stream["info"], "type")


def _is_eeg(stream: Any) -> bool:
    return _get_type(stream).casefold() in ("eeg", "exg")


def _holds_markers(stream: Any) -> bool:
    is_irregular = float(_get_field(stream["info"], "nominal_srate")) == 0
    return (
        _get_field(stream["info"], "channel_format") == "string"
        or infer_role_from_name(_get_type(stream)) == MARKERS
        or (is_irregular and not _is_eeg(stream))
    )
