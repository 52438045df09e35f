"""Inspect a recording: its suspect channels, and the options that give its trials."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bcibroad.data.markers import suggest_events
from bcibroad.data.recording import UNCERTAIN, Recording, StoredEpochs
from bcibroad.data.units import UnknownRateError
from bcibroad.io.channel_names import is_trigger_name
from bcibroad.io.labels import find_unlabeled_cues
from bcibroad.io.loading import iter_recordings
from bcibroad.io.options import ReadOptions
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

_MAX_AMPLITUDE_RATIO = 10
_MIN_RAIL_VOLTS = 1e-3
_PLACEHOLDER_SFREQ = 250
_BLOCK_VALUES = 2**21


@dataclass(frozen=True)
class Inspection:
    """The result of `inspect_file`.

    Attributes
    ----------
    recording : Recording or StoredEpochs
        On all channels.
    has_sfreq : bool
        If False, the rate is unknown, and the recording's times are not valid.
    suspect_channels : dict of str to str
        The fault of each suspect EEG channel.
    notes : list of str
    suggested_options : dict of str to list of str
        The values of ``events``, and of any other option that the trials need.
    """

    recording: Recording | StoredEpochs
    has_sfreq: bool
    suspect_channels: dict[str, str]
    notes: list[str]
    suggested_options: dict[str, list[str]]


def inspect_file(path: Path, options: ReadOptions) -> Inspection:
    """Open and check a file, even if its rate or its EEG channels are in doubt."""
    notes, has_sfreq = [], True
    try:
        recording = _open_file(path, options)
    except UnknownRateError as error:
        options = replace(options, sfreq=error.clock_sfreq or _PLACEHOLDER_SFREQ)
        recording, has_sfreq = _open_file(path, options), False
        if error.clock_sfreq:
            notes.append(f"The timestamps suggest about {error.clock_sfreq:.3g} Hz.")
    if options.channels:
        recording = recording.select_channels(options.channels)
    notes += recording.notes
    if has_sfreq and (pairs := find_paired_markers(recording)):
        notes.append(
            f"{format_list(sorted(pairs))} come in pairs, {max(pairs.values()):.1f} s apart. "
            "Each marker of a pair starts a trial."
        )
    eeg = [name for name in recording.ch_names if name not in recording.left_out_channels]
    suspects = find_suspect_channels(recording.select_channels(eeg)) if eeg else {}
    suggested = {"channels": eeg} if UNCERTAIN in recording.left_out_channels.values() else {}
    suggested |= _suggest_marker_options(path, options, recording)
    return Inspection(recording, has_sfreq, suspects, notes, suggested)


def _open_file(path: Path, options: ReadOptions) -> Recording | StoredEpochs:
    return next(iter_recordings(path, options, all_channels=True))


def _suggest_marker_options(
    path: Path, options: ReadOptions, recording: Recording | StoredEpochs
) -> dict[str, list[str]]:
    """Return ``events``, after the ``labels`` or ``marker_column`` that they need."""
    suggested, markers = {}, recording.markers
    label_file = path.with_suffix(".mat")
    if find_unlabeled_cues(markers) and label_file != path and label_file.is_file():
        with suppress(InputError):
            markers = _open_file(path, replace(options, labels=label_file)).markers
            suggested["labels"] = [str(label_file)]
    elif not markers and (pins := list(filter(is_trigger_name, recording.left_out_channels))):
        markers = _open_file(path, replace(options, marker_column=pins)).markers
        suggested["marker_column"] = sorted({marker.source for marker in markers})
    events = suggest_events(markers)
    return suggested | {"events": events} if events else {}


def find_suspect_channels(recording: Recording | StoredEpochs) -> dict[str, str]:
    """Return the fault of each channel that is flat, railed, incomplete or unlike the others."""
    measures = [_measure_segments(block) for block in _iter_segments(recording)]
    if not measures:
        return {}
    deviations, is_constant, levels = (np.concatenate(part) for part in zip(*measures, strict=True))
    has_nan = ~np.isfinite(deviations)
    is_valid = ~has_nan & ~is_constant
    amplitudes = np.ma.median(np.ma.array(deviations, mask=~is_valid), axis=0).filled(np.nan)
    ratios = amplitudes / (np.nanmedian(amplitudes) if is_valid.any() else np.nan)
    faults = {}
    for index, name in enumerate(recording.ch_names):
        constant = is_constant[:, index]
        if has_nan[:, index].any():
            faults[name] = f"NaN in {_format_fraction(has_nan[:, index])} of the recording"
        elif constant.mean() > 0.05:
            is_railed = np.median(np.abs(levels[constant, index])) > _MIN_RAIL_VOLTS
            extent = "" if constant.all() else f" in {_format_fraction(constant)} of the recording"
            faults[name] = ("railed" if is_railed else "flat") + extent
        elif ratios[index] > _MAX_AMPLITUDE_RATIO:
            faults[name] = f"{ratios[index]:.0f} times the amplitude of the other channels"
        elif 0 < ratios[index] < 1 / _MAX_AMPLITUDE_RATIO:
            faults[name] = f"1/{1 / ratios[index]:.0f} the amplitude of the other channels"
    return faults


def find_paired_markers(recording: Recording | StoredEpochs) -> dict[str, float]:
    """Return the markers that always come in close pairs, with the seconds between the two."""
    onsets = defaultdict(list)
    for marker in recording.markers:
        onsets[marker.name].append(marker.onset)
    intervals = {name: np.diff(times) for name, times in onsets.items() if len(times) > 5}
    return {
        name: float(np.median(gaps[::2]))
        for name, gaps in intervals.items()
        if gaps[::2].max() < min(5, gaps[1::2].min() / 2)
    }


def _iter_segments(recording: Recording | StoredEpochs) -> Iterator[Array]:
    """Yield the epochs, or each second, in blocks of shape (n_segments, n_channels, n_times)."""
    if isinstance(recording, StoredEpochs):
        block_count = min(len(recording.X), recording.X.size // _BLOCK_VALUES)
        yield from np.array_split(recording.X, max(1, block_count))
        return
    for _, chunk in recording.iter_chunks():
        length = min(chunk.shape[1], max(8, round(recording.sfreq)))
        if length > 1:
            whole = chunk[:, : chunk.shape[1] // length * length]
            yield whole.reshape(len(chunk), -1, length).swapaxes(0, 1)


def _measure_segments(segments: Array) -> tuple[Array, Array, Array]:
    """Return each segment's standard deviation, whether it is constant, and its last value."""
    with np.errstate(all="ignore"):
        repeat_counts = (segments[..., 1:] == segments[..., :-1]).sum(axis=2)
        is_constant = repeat_counts >= 0.9 * (segments.shape[2] - 1)
        return segments.std(axis=2), is_constant, segments[..., -1]


def _format_fraction(mask: Array) -> str:
    return f"{mask.mean():.0%}" if mask.mean() >= 0.01 else "under 1%"
