"""Convert `mne.io.Raw` and `mne.Epochs`, without importing MNE."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from bcibroad.data.channels import match_channels
from bcibroad.data.markers import EPOCHS, normalize_marker_name
from bcibroad.data.recording import Marker, Recording
from bcibroad.io.annotations import ANNOTATIONS
from bcibroad.io.building import build_recording
from bcibroad.io.channel_types import ELECTRODE
from bcibroad.io.contents import BIOSEMI_STATUS, Channel, Contents
from bcibroad.io.options import DEFAULT_READ_OPTIONS
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError

#: An overlap of fewer samples gives no reliable correlation.
_MIN_OVERLAP_SAMPLES = 16


def convert_raw(raw: Any, name: str, *, use_stim_channels: bool = True) -> Recording:
    """Wrap the `mne.io.Raw` of a curated data set, whose channel types and unit are trusted."""
    contents = extract_raw(raw, trust_types=True)
    contents.check_unit = False
    if not use_stim_channels:
        for channel in contents.channels:
            channel.read_values = None
    recording = build_recording(contents, name, DEFAULT_READ_OPTIONS)
    assert isinstance(recording, Recording)
    return recording


def extract_raw(raw: Any, *, trust_types: bool = False) -> Contents:
    """Return the contents of an `mne.io.Raw`, with its projectors applied."""
    if not all(projector["active"] for projector in raw.info["projs"]):
        raw = raw.copy().apply_proj(verbose="error")
    contents, annotations = _extract_info(raw.info, trust_types), raw.annotations
    contents.markers = [
        Marker(float(onset), normalize_marker_name(text), float(duration), ANNOTATIONS)
        for onset, text, duration in zip(
            annotations.onset - raw.first_time,
            annotations.description,
            annotations.duration,
            strict=True,
        )
    ]
    contents.n_samples = int(raw.n_times)
    contents.read = lambda start, stop: raw.get_data(start=start, stop=stop, verbose="error")
    for index, channel in enumerate(contents.channels):
        channel.read_values = partial(_read_codes, raw, index, channel.type)
    return contents


def _read_codes(raw: Any, index: int, kind: str) -> Array:
    values = raw.get_data(picks=[index], verbose="error")[0]
    # MNE converts the codes of a channel that it takes for EEG from microvolts to volts.
    return values * 1e6 if kind != "stim" and 0 < np.abs(values).max() < 0.1 else values


def extract_epochs(epochs: Any, name: str, *, trust_types: bool = True) -> Contents:
    """Return the contents of `mne.Epochs`, or of a list of parts of one `mne.Epochs`."""
    parts = list(epochs) if isinstance(epochs, Sequence) else [epochs]
    first = parts[0]
    arrays = [part.get_data(copy=False, verbose="error") for part in parts]  # Drops bad epochs.
    for index, part in enumerate(parts[1:], 1):
        if not np.array_equal(part.times, first.times):
            raise InputError(f"Items 0 and {index} of {name} differ in their rate or their times.")
        if part.ch_names != first.ch_names:
            arrays[index] = arrays[index][:, match_channels(part.ch_names, first.ch_names, name)]
    X = np.asarray(arrays[0] if len(parts) == 1 else np.concatenate(arrays), dtype=float)
    codes = np.concatenate([part.events[:, 2] for part in parts])
    labels = []
    for part in parts:
        names = {code: normalize_marker_name(label) for label, code in part.event_id.items()}
        labels += [names[code] for code in part.events[:, 2]]
    onsets = _compute_epoch_onsets(parts, X).tolist()
    contents = _extract_info(first.info, trust_types)
    contents.X, contents.tmin = X, float(first.tmin)
    contents.markers = [
        Marker(t, label, 0, EPOCHS) for t, label in zip(onsets, labels, strict=True)
    ]
    # MNE names an event by its code if it was given no name.
    contents.y = codes if labels == list(map(str, codes)) else None
    return contents


def _compute_epoch_onsets(parts: list[Any], X: Array) -> Array:
    """Return each cue in seconds, or NaN if the epochs are only numbered."""
    samples = np.concatenate([part.events[:, 0] for part in parts])
    selection = np.concatenate([part.selection for part in parts])
    order = np.argsort(samples, kind="stable")
    steps = np.diff(samples[order])
    # EpochsArray numbers its events 0, 1, 2, ..., and `selection` skips the same dropped epochs.
    is_numbered = (steps <= 1).all() or np.array_equal(steps, np.diff(selection[order]))
    # Events count the samples of the recording, whose rate the epochs may no longer have.
    onsets = samples / float(np.ravel(parts[0]._raw_sfreq)[0])
    shifts = np.round(np.diff(onsets[order]) * parts[0].info["sfreq"]).astype(int)
    if is_numbered or not _has_consistent_overlaps(X, order, shifts):
        return np.full(len(samples), np.nan)
    return onsets


def _has_consistent_overlaps(X: Array, order: Array, shifts: Array) -> bool:
    """Return whether epochs that overlap according to their onsets do share their samples."""
    n_times = X.shape[2]
    correlations = []
    for index in subsample_rows(np.flatnonzero(shifts <= n_times - _MIN_OVERLAP_SAMPLES), 15):
        earlier, later, shift = X[order[index]], X[order[index + 1]], shifts[index]
        pair = np.stack([earlier[:, shift:], later[:, : n_times - shift]])
        pair -= pair.mean(axis=2, keepdims=True)
        with np.errstate(invalid="ignore"):  # Flat channels have no correlation.
            correlations += list(np.vecdot(*pair) / np.linalg.norm(pair, axis=2).prod(axis=0))
    finite = [value for value in correlations if np.isfinite(value)]
    return not finite or bool(np.median(finite) >= 0.5)


def _extract_info(info: Any, trust_types: bool) -> Contents:
    positions = project_positions(np.array([channel["loc"][:3] for channel in info["chs"]]))
    channels = []
    for name, kind, x in zip(
        info["ch_names"], info.get_channel_types(), positions[:, 0], strict=True
    ):
        if kind == "eeg" and (trust_types or np.isfinite(x)):
            kind = ELECTRODE
        elif kind == "stim" and name == "Status":
            kind = BIOSEMI_STATUS
        channels.append(
            Channel(name, kind, "V", role="marked bad" if name in info["bads"] else None)
        )
    return Contents(channels=channels, sfreq=float(info["sfreq"]), positions=positions)


def project_positions(xyz: Array) -> Array:
    """Project head coordinates (n_channels, 3) equidistantly from the vertex; NaN if unknown."""
    xyz = np.where(xyz.any(axis=1, keepdims=True), xyz, np.nan)
    known = xyz[np.isfinite(xyz).all(axis=1)]
    # MNE's origin lies between the ears, about 4 cm below the center of a real head. Spherical
    # template montages have it at the center.
    radii = np.linalg.norm(known, axis=1)
    x, y, z = (xyz - [0, 0, 0.04 if len(known) and np.ptp(radii) > 1e-3 else 0]).T
    radius, angle = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
