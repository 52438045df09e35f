"""Load the subjects that a model is trained on: the target, and the sources of transfer."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bcibroad.data.channels import MAX_BAD_FRACTION, match_channels
from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.markers import describe_markers, label_markers
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import BaseRecording, Marker, Recording
from bcibroad.data.repair import conform_trials
from bcibroad.data.trials import Trials
from bcibroad.io.loading import RecordingInputs, iter_recordings, normalize_inputs, read_trials
from bcibroad.io.options import ReadOptions
from bcibroad.models.fingerprints import compute_trial_fingerprints, match_rows
from bcibroad.models.model import REST_NAMES
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

#: The most windows that sample a continuous signal, and their least spacing in seconds.
MAX_TILED_WINDOWS, MIN_TILE_STEP = 240, 1.0
#: If the cues span more seconds, the signal around them, such as eye calibration, is not sampled.
MIN_CUED_SECONDS = 120.0
MIN_UNLABELED_SECONDS = 10.0


@dataclass
class Subject:
    """One subject's trials, and the continuous recordings that they were cut from."""

    #: Windows without labels if the recordings have no cues.
    trials: Trials
    recordings: list[Recording]
    #: The requested markers that occur in this subject's data, each with its class.
    events: dict[str, str]


def load_subjects(
    target: RecordingInputs,
    sources: Sequence[RecordingInputs],
    events: dict[str, str] | None,
    preprocessing: Preprocessing,
    options: ReadOptions,
    *,
    pretrained: bool = False,
) -> tuple[Subject, list[Trials]]:
    """Load the target subject, on channels that every source can supply, and the sources."""
    if not sources:
        tiling = preprocessing if pretrained and not events else None
        return _load_subject(target, events, preprocessing, options, tiling=tiling), []
    # The label files belong to the target's recordings.
    source_options = replace(options, labels=None)
    subjects = [
        _load_subject(source, events, preprocessing, source_options, is_transfer=True)
        for source in sources
    ]
    # Without cues, the target's windows take the band and length of the sources' trials.
    tiling = replace(preprocessing, band=subjects[0].trials.band, window=subjects[0].trials.window)
    subject = _load_subject(target, events, preprocessing, options, is_transfer=True, tiling=tiling)
    if unknown := set(events or ()).difference(*(each.events for each in [subject, *subjects])):
        raise InputError(
            f"No recording has the marker {format_list(sorted(unknown))}. Check `events`."
        )
    if len({each.trials.band for each in [subject, *subjects]}) > 1:
        raise InputError("The subjects' trials are filtered differently. Load all with one `band`.")
    for source in subjects:
        subject.trials = _drop_unshared_channels(subject.trials, source.trials)
    source_trials = [source.trials for source in subjects]
    fingerprints = compute_trial_fingerprints(subject.trials.X)
    for trials in source_trials:
        known = compute_trial_fingerprints(conform_trials(trials, subject.trials).X)
        if match_rows(fingerprints, known).any():
            raise InputError(
                f"{format_list(trials.files, 3)} is given in `others`, but holds this subject's "
                "trials. Give each recording once."
            )
    return subject, source_trials


def tile_recordings(
    recordings: Sequence[Recording], events: dict[str, str], preprocessing: Preprocessing
) -> Trials:
    """Cut unlabeled, evenly spaced windows from continuous recordings."""
    start, stop = preprocessing.window or DEFAULT_WINDOW
    tiled = []
    for recording in recordings:
        first, last = -start, (recording.n_samples - 1) / recording.sfreq - stop
        markers = recording.markers
        cues = [markers[index].onset for index, _ in label_markers(markers, events)]
        if events and cues and max(cues) - min(cues) > MIN_CUED_SECONDS:
            first, last = max(first, min(cues)), min(last, max(cues))
        count = min(int((last - first) / MIN_TILE_STEP) + 1, MAX_TILED_WINDOWS // len(recordings))
        onsets = np.linspace(first, last, max(count, 1))
        tiled.append(replace(recording, markers=tuple(Marker(each, "window") for each in onsets)))
    windows = epoch_recordings(tiled, ["window"], preprocessing)
    return replace(windows, y=np.full(len(windows), ""))


def _load_subject(
    inputs: RecordingInputs,
    events: dict[str, str] | None,
    preprocessing: Preprocessing,
    options: ReadOptions,
    *,
    is_transfer: bool = False,
    tiling: Preprocessing | None = None,
) -> Subject:
    """Load a subject. With `tiling`, recordings that have no cues give unlabeled windows."""
    items = normalize_inputs(inputs)
    opened = list(iter_recordings(items, options))
    markers = [marker for recording in opened for marker in recording.markers]
    present = {
        marker: name
        for marker, name in (events or {}).items()
        if label_markers(markers, {marker: name})
    }
    if all(isinstance(item, Trials) for item in items):
        # Trials keep their own band, window and rate, unless others were asked for.
        defaults = {"band": DEFAULT_BAND, "window": DEFAULT_WINDOW, "resample": "auto"}
        unset: dict[str, Any] = {
            name: None for name in defaults if getattr(preprocessing, name) == defaults[name]
        }
        trials = read_trials(items, present or None, replace(preprocessing, **unset), options)
        return Subject(trials.drop_unusable(), [], events or {})
    if is_transfer and events and tiling:
        _check_no_cues_are_ignored(opened, events, present)
    recordings = [recording for recording in opened if isinstance(recording, Recording)]
    if tiling and not present and len(recordings) == len(opened):
        names = format_list((recording.name for recording in recordings), 3)
        seconds = sum(recording.n_samples / recording.sfreq for recording in recordings)
        if seconds < MIN_UNLABELED_SECONDS:
            raise InputError(
                f"{names} holds {seconds:.0f} s of signal. Without cues it takes at least "
                f"{MIN_UNLABELED_SECONDS:g} s, and two minutes are better."
            )
        logger.info("%s: no labels are used, so the signal serves only for alignment.", names)
        return Subject(tile_recordings(recordings, {}, tiling), recordings, {})
    # In transfer, subjects may differ in their markers.
    trials = epoch_recordings(opened, present if is_transfer and present else events, preprocessing)
    return Subject(trials, recordings, present)


def _check_no_cues_are_ignored(
    recordings: Sequence[BaseRecording], events: dict[str, str], present: dict[str, str]
) -> None:
    """Refuse a target that lacks some classes, but has repeated markers that could be them."""
    markers = [marker for recording in recordings for marker in recording.markers]
    labeled = dict(label_markers(markers, events))
    counts = Counter(marker.name for index, marker in enumerate(markers) if index not in labeled)
    repeated = [name for name in counts if counts[name] > 1 and name.casefold() not in REST_NAMES]
    missing = sorted(set(events.values()) - set(present.values()))
    # Without any class, one repeated marker carries no label. Nor can one cue be a whole class.
    if missing and len(repeated) + (len(labeled) > 1) >= 2:
        raise InputError(
            f"{format_list((recording.name for recording in recordings), 3)} has no cue of "
            f"{format_list(missing)}, but other repeated markers, whose labels would be ignored. "
            f"Add them to `events`, as in `events=['{repeated[0]}={missing[0]}']`. "
            + describe_markers(markers)
        )


def _drop_unshared_channels(target: Trials, source: Trials) -> Trials:
    """Drop the target's channels that `source` lacks, if they are too many to reconstruct."""
    names = target.ch_names
    picks = match_channels(source.ch_names, names, max_missing=len(names))
    missing = [name for name, pick in zip(names, picks, strict=True) if pick < 0]
    if len(missing) <= MAX_BAD_FRACTION * len(names):
        return target
    source_name = format_list(source.files, 3)
    if len(missing) == len(names):
        raise InputError(
            f"{source_name} has none of this subject's channels, {format_list(names)}."
        )
    reasons = target.left_out_channels | dict.fromkeys(missing, f"not in {source_name}")
    shared = target.pick([name for name in names if name not in missing])
    return replace(shared, left_out_channels=reasons)
