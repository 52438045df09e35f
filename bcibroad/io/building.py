"""Build a recording from any reader's `Contents`: decide its channels, rate, unit and markers."""

import re
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from bcibroad.data.channels import MARKERS
from bcibroad.data.limits import check_channel_count
from bcibroad.data.markers import compute_match_key
from bcibroad.data.recording import CHUNK_VALUES, Marker, Recording, StoredEpochs
from bcibroad.data.units import parse_unit, resolve_sfreq, resolve_unit
from bcibroad.io.annotations import mark_rejected_trials, sort_annotations
from bcibroad.io.channel_names import COUNTER, infer_role_from_name, is_trigger_name
from bcibroad.io.channel_types import classify_channels, name_channels
from bcibroad.io.contents import BIOSEMI_STATUS, Channel, Contents
from bcibroad.io.devices import Roles
from bcibroad.io.options import ReadOptions
from bcibroad.io.timing import count_lost_samples
from bcibroad.io.triggers import decode_biosemi_status, find_markers, split_by_trial
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

_PROBE_SAMPLES = 1024
#: Wireless links often lose a packet, which moves a window too little to drop its trial.
_MAX_SPLICED_SAMPLES = 2
_TRIAL_NUMBER = re.compile(r"trial[ _]?(id|no|nr|num|number|index)?", re.IGNORECASE)


def build_recording(
    contents: Contents, name: str, options: ReadOptions
) -> Recording | StoredEpochs:
    """Return the recording on all its signal channels, in volts."""
    channels = contents.channels
    check_channel_count(name, len(channels))
    signals = [index for index, channel in enumerate(channels) if channel.is_signal]
    if not signals or not (contents.n_samples if contents.X is None else contents.X.size):
        raise InputError(f"{name} holds no samples.")
    sfreq, rate_notes = resolve_sfreq(name, contents.sfreq, options.sfreq, contents.clock_sfreq)
    probe = dict(zip(signals, _read_probe(contents, signals), strict=True))
    roles = _classify_channels(contents, probe)
    names = name_channels([channel.name for channel in channels])
    divisor = sfreq / (contents.marker_sfreq or contents.sfreq or sfreq)
    markers = [
        marker._replace(onset=marker.onset / divisor, duration=marker.duration / divisor)
        for marker in contents.markers
    ]
    markers += contents.events or []
    marker_sources = None if contents.events is None else {m.source for m in contents.events}
    if options.marker_column and contents.X is None:
        marker_sources = _find_marker_sources(name, options.marker_column, channels, names, markers)
        roles = [MARKERS if n in marker_sources else r for n, r in zip(names, roles, strict=True)]
    scales, unit_notes = _resolve_scales(contents, roles, probe, options.unit)
    gains = np.array([[channels[index].gain] for index in signals]) * scales
    offsets = np.array([[channels[index].offset] for index in signals]) * scales
    fields: dict[str, Any] = {
        "name": name,
        "sfreq": sfreq,
        "ch_names": tuple(names[index] for index in signals),
        "left_out_channels": {n: role for n, role in zip(names, roles, strict=True) if role},
        "positions": contents.positions,
        "markers": tuple(markers),
        "notes": (*contents.notes, *rate_notes, *unit_notes),
    }
    if contents.X is not None:
        X = _convert_to_volts(contents.X, gains, offsets)
        return StoredEpochs(X=X, tmin=contents.tmin, y=contents.y, **fields)

    read, n_samples = contents.read, contents.n_samples
    assert read is not None
    recording = Recording(
        n_samples=n_samples,
        read=lambda start, stop: _convert_to_volts(
            read(min(start, n_samples), min(stop, n_samples)), gains, offsets
        ),
        discontinuities=tuple(contents.discontinuities),
        **fields,
    )
    by_name = dict(zip(names, channels, strict=True))
    recording = _add_channel_markers(_add_counter_gaps(recording, by_name), by_name, marker_sources)
    return mark_rejected_trials(sort_annotations(recording, marker_sources), options.drop_rejected)


def _classify_channels(contents: Contents, probe: dict[int, Array]) -> Roles:
    """Return each channel's role. ``probe`` has samples of the channels that are not in memory."""
    channels = contents.channels
    if contents.has_roles:
        return [channel.role for channel in channels]
    indices = [i for i, channel in enumerate(channels) if channel.values is not None or i in probe]
    inferred = classify_channels(
        [channels[index].name for index in indices],
        types=[channels[index].type for index in indices],
        units=[channels[index].unit for index in indices],
        samples=[probe[i] if (values := channels[i].values) is None else values for i in indices],
        device=contents.device,
        has_raw_columns=any(channel.values is not None for channel in channels),
    )
    roles = dict(zip(indices, inferred, strict=True))
    return [channel.role or roles.get(index) for index, channel in enumerate(channels)]


def _read_probe(contents: Contents, signals: list[int]) -> Array:
    """Read a short, non-flat part of the signal, in the channels' declared units."""
    gains = np.array([[contents.channels[index].gain] for index in signals])
    if contents.X is not None:
        trials = subsample_rows(contents.X, 8)[..., :_PROBE_SAMPLES]
        return np.concatenate(trials[..., : trials.shape[2] // 64 * 64 or None], axis=1) * gains
    assert contents.read is not None
    for fraction in (0.5, 0.25, 0.75, 0):
        start = int(fraction * max(contents.n_samples - _PROBE_SAMPLES, 0))
        stop = min(start + _PROBE_SAMPLES, contents.n_samples)
        with np.errstate(all="ignore"):
            probe = np.multiply(contents.read(start, stop), gains)
            if 2 * np.count_nonzero(np.ptp(probe, axis=1) > 0) > len(probe):
                break
    return probe


def _resolve_scales(
    contents: Contents, roles: Roles, probe: dict[int, Array], unit: str | None
) -> tuple[Array, tuple[str, ...]]:
    """Return the volts per unit of each signal channel, of shape (n_signals, 1), and notes."""
    declared = {index: parse_unit(contents.channels[index].unit) for index in probe}
    scales: dict[float | None, float] = {}
    notes: list[str] = []
    # The EEG decides for all channels that declare the same unit, or none.
    for scale in dict.fromkeys(declared.values()):
        eeg = [probe[i] for i in probe if declared[i] == scale and not roles[i]]
        if not eeg or (scale and not unit and not contents.check_unit):
            scales[scale] = scale or parse_unit(unit) or 1e-6
        else:
            scales[scale], scale_notes = resolve_unit(np.array(eeg), unit, scale)
            notes += scale_notes
    return np.array([[scales[scale]] for scale in declared.values()]), tuple(notes)


def _convert_to_volts(stored: Any, gains: Array, offsets: Array) -> Array:
    """Calibrate a list of rows, or an array whose second last axis is the channels."""
    is_array = isinstance(stored, np.ndarray)
    if is_array and stored.dtype == float and (gains == 1).all() and not offsets.any():
        return stored
    with np.errstate(all="ignore"):
        if is_array:  # Filters need contiguous rows, but transposing a whole signal is slow.
            is_whole = stored.ndim == 2 and stored.size > CHUNK_VALUES
            volts = np.multiply(stored, gains, dtype=float, order="K" if is_whole else "C")
        else:
            volts = np.empty((len(stored), len(stored[0])))
            for row, gain, out in zip(stored, gains, volts, strict=True):
                np.multiply(row, gain, out=out)
        if offsets.any():
            volts += offsets
    return volts


def _find_marker_sources(
    file: str, requested: Any, channels: list[Channel], names: list[str], markers: list[Marker]
) -> set[str]:
    """Return the channels and streams that ``marker_column`` names, or numbers from 1."""
    streams = list(dict.fromkeys(marker.source for marker in markers))
    spellings = [(stream, stream) for stream in streams]
    for number, (name, channel) in enumerate(zip(names, channels, strict=True), 1):
        # pandas calls the second of two columns "Other.1", and bcibroad "Other (2)".
        repeat = re.fullmatch(r"(.*) \((\d+)\)", name)
        variant = f"{repeat[1]}.{int(repeat[2]) - 1}" if repeat else name
        spellings += [(text, name) for text in (name, channel.name, variant)]
        if str(number) not in names:
            spellings.append((str(number), name))
    sources = set()
    for text in requested:
        key = compute_match_key(text)
        if not (found := {name for other, name in spellings if compute_match_key(other) == key}):
            raise InputError(
                f'`marker_column` names "{text}", but {file} has only '
                f"{format_list(filter(None, streams + names), 64)}."
            )
        sources |= found
    return sources


def _read_values(channel: Channel) -> Array | None:
    if channel.read_values is not None:
        return np.round(channel.read_values())  # Calibration leaves a code of 1 at 0.99998.
    return channel.values


def _add_counter_gaps(recording: Recording, channels: dict[str, Channel]) -> Recording:
    counters = (name for name, role in recording.left_out_channels.items() if role == COUNTER)
    for name in islice(counters, 3):
        values = _read_values(channels[name]) if name in recording.ch_names else None
        if values is not None and (losses := count_lost_samples(values)) is not None:
            if not losses.any():
                break
            gaps = np.flatnonzero(losses > _MAX_SPLICED_SAMPLES).tolist()
            note = (
                f"The counter {name} shows {np.count_nonzero(losses)} losses of samples. The "
                f"{len(gaps)} of more than {_MAX_SPLICED_SAMPLES} samples are gaps."
            )
            gaps += recording.discontinuities
            return replace(recording, discontinuities=tuple(gaps), notes=(*recording.notes, note))
    return recording


def _add_channel_markers(
    recording: Recording, channels: dict[str, Channel], sources: set[str] | None
) -> Recording:
    names = [name for name, role in recording.left_out_channels.items() if role == MARKERS]
    # Neuromag systems store each trigger line, and their sum under one of these names.
    sums = [name for name in names if name in ("STI 014", "STI101")][:1]
    declared = [
        n for n in names if channels[n].type == "stim" or infer_role_from_name(n) == MARKERS
    ]
    markers: dict[str, list[Marker]] = {}
    notes, gaps = list(recording.notes), list(recording.discontinuities)
    for name in [n for n in names if n in sources] if sources is not None else sums or names:
        if (values := _read_values(channels[name])) is None or not len(values):
            continue
        if channels[name].type == BIOSEMI_STATUS:
            values, resumes = decode_biosemi_status(values)
            gaps += resumes.tolist()
        markers[name], channel_notes = find_markers(
            values,
            recording.sfreq * (len(values) / recording.n_samples),
            name,
            is_trigger=channels[name].type == "stim" or is_trigger_name(name),
        )
        notes += channel_notes
    # Remarks and round numbers beside a named marker column would clash with its codes.
    if sources is None and (recording.markers or any(map(markers.get, declared))):
        if ignored := [name for name in markers if name not in declared and markers[name]]:
            notes.append(
                f"The codes in {format_list(ignored)} are markers only by `marker_column`."
            )
        markers = {name: found for name, found in markers.items() if name in declared}
    found = [marker for from_channel in markers.values() for marker in from_channel]
    for name, channel in channels.items():
        if _TRIAL_NUMBER.fullmatch(name) and channel.values is not None:
            found = split_by_trial(found, channel.values, recording.sfreq)
    return replace(
        recording,
        markers=(*recording.markers, *found),
        discontinuities=tuple(gaps),
        notes=tuple(notes),
    )
