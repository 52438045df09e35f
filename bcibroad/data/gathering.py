"""Epoch several recordings and concatenate their trials."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.epoching import EpochingResult, epoch_and_inspect
from bcibroad.data.markers import (
    Events,
    describe_markers,
    label_markers,
    match_markers,
    parse_events,
)
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import check_amplitude, compute_amplitude
from bcibroad.data.recording import Marker, Recording, StoredEpochs
from bcibroad.data.trials import Trials, concatenate_trials
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list


def epoch_recordings(
    recordings: Iterable[Recording | StoredEpochs],
    events: Events,
    preprocessing: Preprocessing,
    *,
    skip_unmarked: bool = False,
) -> Trials:
    """Epoch each recording, and concatenate the trials on the channels that are usable in all.

    ``Trials.file`` counts the recordings. One that has none of the markers is an error, unless
    ``skip_unmarked``. With ``preprocessing.ch_names``, no channel is left out.
    """
    classes, channels = parse_events(events), preprocessing.ch_names
    stored_labels: dict[str, object] = {}
    results: list[EpochingResult] = []
    names: list[str] = []
    notes: list[str] = []
    file_indices: list[int] = []
    markers: list[Marker] = []
    matched: set[str] = set()
    for recording in recordings:
        names.append(recording.name)
        markers += recording.markers
        matches = match_markers(recording.markers, classes or ())
        matched |= {marker for marker, found in matches.items() if found}
        if classes is None:
            _check_has_labels(recording)
            if isinstance(recording, StoredEpochs) and (y := recording.y) is not None:
                stored_labels |= dict(zip((m.name for m in recording.markers), y, strict=True))
        elif not any(matches.values()):
            if skip_unmarked:
                notes.append(f"{recording.name}: skipped, as it has none of the markers")
                continue
            raise _make_missing_markers_error([recording.name], list(classes), recording.markers)
        # The first recording sets the rate, to which the others are resampled.
        preprocessing = replace(preprocessing, sfreq=preprocessing.sfreq or recording.sfreq)
        labels = label_markers(recording.markers, classes)
        results.append(epoch_and_inspect(recording, labels, preprocessing))
        file_indices.append(len(names) - 1)
    if not names:
        raise InputError("No file was given. Name at least one recording.")
    if unknown := [marker for marker in classes or () if marker not in matched]:
        raise _make_missing_markers_error(names, unknown, markers)
    trials = concatenate_trials(
        _drop_flat_channels(results) if channels is None else _check_requested_channels(results)
    )
    if not len(trials):
        reasons = format_list(f"{reason} ({count})" for reason, count in trials.left_out.items())
        raise InputError(
            f"No usable trial is left in {format_list(names, 3)}. Left out: {reasons or 'none'}. "
            "Check `window` and `events`; `bcibroad inspect` shows what a file holds."
        )
    _check_amplitudes([result.trials for result in results if len(result.trials)])
    trials = replace(
        trials,
        files=tuple(names),
        file=np.array(file_indices)[trials.file],
        notes=(*trials.notes, *notes),
    )
    if set(trials.y) <= stored_labels.keys():  # Labels keep the type that they were stored with.
        trials = replace(trials, y=np.array([stored_labels[name] for name in trials.y]))
    return trials


def _check_has_labels(recording: Recording | StoredEpochs) -> None:
    """Without ``events``, only epochs that carry their classes give trials."""
    if isinstance(recording, Recording) or not all(marker.name for marker in recording.markers):
        raise InputError(
            f"Which markers of {recording.name} are classes? {describe_markers(recording.markers)}"
        )


def _make_missing_markers_error(
    files: list[str], unknown: list[str], markers: Sequence[Marker]
) -> InputError:
    quoted = " or ".join(f'"{marker}"' for marker in unknown)
    return InputError(
        f"{format_list(files, 3)} {'have' if len(files) > 1 else 'has'} no marker {quoted}. "
        + describe_markers(markers, several_files=len(files) > 1)
    )


def _check_requested_channels(results: list[EpochingResult]) -> list[Trials]:
    parts = []
    for result in results:
        file = result.trials.files[0]
        if result.nan_channels:
            raise InputError(
                f"{file} has only NaN in {format_list(result.nan_channels)}. "
                "Choose `channels` that every file has recorded."
            )
        flat = (
            [f"{file}: flat in {format_list(result.flat_channels)}"] if result.flat_channels else []
        )
        parts.append(replace(result.trials, notes=(*result.trials.notes, *flat)))
    return parts


def _drop_flat_channels(results: list[EpochingResult]) -> list[Trials]:
    """Leave out channels that are flat in only some files, as they would identify the file."""
    non_flat = {
        normalize_channel_name(name)
        for result in results
        for name in result.trials.ch_names
        if len(result.trials) and name not in result.flat_channels
    }
    parts = []
    for trials, flat, _ in results:
        dropped = {
            name: f"flat in {trials.files[0]}"
            for name in flat
            if normalize_channel_name(name) in non_flat
        }
        kept = trials.pick([name for name in trials.ch_names if name not in dropped])
        parts.append(replace(kept, left_out_channels=trials.left_out_channels | dropped))
    return parts


def _check_amplitudes(parts: list[Trials]) -> None:
    """Refuse files whose amplitudes differ by a factor that only a wrong unit explains."""
    if len(parts) > 1:
        amplitudes = sorted((compute_amplitude(part.X), part.files[0]) for part in parts)
        (low, smallest), (high, largest) = amplitudes[0], amplitudes[-1]
        check_amplitude(high, low or high, f"The trials of {largest}", f"those of {smallest}")
