"""Apply a model to the trials of new recordings."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bcibroad.data.channels import MAX_BAD_FRACTION, find_channels
from bcibroad.data.epoching import epoch_recording
from bcibroad.data.markers import (
    Events,
    describe_markers,
    label_markers,
    normalize_marker_name,
    parse_events,
)
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import check_amplitude, compute_amplitude
from bcibroad.data.recording import BaseRecording, Recording, StoredEpochs
from bcibroad.data.trials import Trials
from bcibroad.decoding.prior import match_prior_class
from bcibroad.io.loading import RecordingInputs, iter_recordings
from bcibroad.io.options import ReadOptions
from bcibroad.models.adaptation import SignalAdapter
from bcibroad.models.base import BaseModel
from bcibroad.models.destination import check_destination
from bcibroad.models.fingerprints import find_training_trials
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath
from bcibroad.utils.text import format_list

if TYPE_CHECKING:
    import pandas as pd

logger = logging.getLogger(__name__)

#: The status of a trial that the model was trained on, and that must not be scored.
TRAINING_TRIAL = "training_trial"
STATUS_MESSAGES = {
    "repaired": "bad channels were reconstructed from the others in {}",
    "unusual": "{} are far from the expected amplitude, so their predictions are unreliable",
    TRAINING_TRIAL: "the model was trained on {}, so they are not scored",
    "bad_channels": "{} have too many bad channels to be predicted",
    "flat": "{} are flat, and are not predicted",
    "nan": "{} hold NaN in every channel, and are not predicted",
    "rejected": "{} exceed the model's rejection threshold, and are not predicted",
}
#: The header of a table of predictions, also after a spreadsheet has saved it.
_HEADER = re.compile(rb"\W*file\W+onset\W.*predicted\W+p_")


def predict_files(
    model: BaseModel,
    files: RecordingInputs,
    events: Events = None,
    *,
    recentre: bool | None = None,
    sfreq: float | None = None,
    unit: str | None = None,
    labels: FilePath | Sequence[FilePath] | None = None,
    marker_column: str | Sequence[str] | None = None,
    stream: str | None = None,
    encoding: str | None = None,
    drop_rejected: bool = False,
) -> pd.DataFrame:
    """Predict each trial of new recordings, as ``bcibroad predict`` does.

    Parameters
    ----------
    files : path, mne.io.Raw, mne.Epochs, Trials, or list of these
        Their channels are matched to the model's by name, and any rate is resampled. Up to a
        quarter of the channels may be missing or bad, and are reconstructed in each trial.
    events : list of str or dict, optional
        The cues, if they are not the training markers. A cue that is given no class of the
        model has no label. By default, every epoch of stored epochs is a trial.
    recentre : bool, optional
        Whether to align each trial on the signal up to its end. By default, ``model.recentre``.
    sfreq, unit, labels, marker_column, stream, encoding, drop_rejected
        See `load_trials`.

    Returns
    -------
    predictions : pandas.DataFrame
        One row per trial: ``file``, ``onset``, ``predicted``, ``p_CLASS`` for each class,
        ``label``, ``status`` and ``bad_channels``. A trial that cannot be decoded has no
        prediction, and its status says why.

    Examples
    --------
    >>> from bcibroad import simulate_recording, train_model
    >>> model = train_model(simulate_recording(20, 4), ["left", "right"], runs=0)
    >>> len(model.predict_files(simulate_recording(6, 4, session=1)))
    6
    """
    import pandas as pd

    options = ReadOptions(
        channels=model.ch_names,
        sfreq=sfreq,
        unit=unit,
        labels=labels,
        marker_column=marker_column,
        stream=stream,
        encoding=encoding,
        drop_rejected=drop_rejected,
    )
    recordings = iter_recordings(files, options, all_channels=True)
    tables = [_predict_recording(model, each, events, recentre) for each in recordings]
    return pd.concat(tables, ignore_index=True)


def resolve_events(model: BaseModel, recording: BaseRecording, events: Events) -> dict[str, str]:
    """Map each cue's marker to its class, or to its own name if it has no class of the model."""
    if (requested := parse_events(events)) is None:
        if model.events and label_markers(recording.markers, model.events):
            return dict(model.events)
        return {name: name for name in model.classes}
    if model.decoder.pretrained:  # Any of the prior's names for a class stands for it.
        classes = {match_prior_class(name): name for name in model.classes}
        classes.pop(None, None)
        for marker, name in requested.items():
            if name not in model.classes:
                requested[marker] = classes.get(match_prior_class(name), name)
    for marker, name in requested.items():
        if name not in model.classes and normalize_marker_name(name) != marker:
            raise InputError(
                f'The model has no class "{name}". It has {format_list(model.classes)}.'
            )
    if not label_markers(recording.markers, requested):
        raise InputError(
            f"{recording.name} has none of the markers {format_list(requested)}. "
            + describe_markers(recording.markers)
        )
    return {
        marker: name if name in model.classes else model.events.get(marker, name)
        for marker, name in requested.items()
    }


def make_prediction_table(
    model: BaseModel, probabilities: Array, labels: Sequence[str], **leading_columns: Any
) -> pd.DataFrame:
    """Build a table of predictions. A row whose `probabilities` are NaN predicts no class."""
    import pandas as pd

    classes = model.classes
    predicted = np.array(classes, dtype=object)[probabilities.argmax(axis=1)]
    predicted[np.isnan(probabilities[:, 0])] = None
    return pd.DataFrame(
        leading_columns
        | {"predicted": predicted}
        | {f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)}
        | {"label": [label if label in classes else None for label in labels]}
    )


def check_table_path(path: FilePath) -> Path:
    """Return the resolved `path`, or raise `InputError` if a table must not be written there."""

    def is_prediction_table(existing: Path) -> bool:
        with existing.open("rb") as file:
            return bool(_HEADER.match(file.readline(2**16)))

    return check_destination(path, "a table of bcibroad's predictions", is_prediction_table)


@np.errstate(over="ignore", invalid="ignore")  # Such samples give their trial a status.
def _predict_recording(
    model: BaseModel, recording: Recording | StoredEpochs, events: Events, recentre: bool | None
) -> pd.DataFrame:
    if model.repair != "flat":
        recording = _drop_marked_channels(model, recording)
    trials = _extract_trials(model, recording, events)
    if isinstance(recording, Recording):
        adapter = SignalAdapter(model, recentre)
        past_signals = _iter_past_windows(model, recording, adapter, trials)
    else:  # Epochs hold no rest, so they are aligned onto the training trials.
        has_times = np.isfinite(trials.onset).all()
        reference = model.decoder.reference_
        adapter = SignalAdapter(model, recentre, reference=reference, gain_only=not has_times)
        past_signals = (trial[None] for trial in trials.X)

    is_training = find_training_trials(model, trials.X)
    X, statuses, bad_channels = np.empty(trials.X.shape), [], []
    is_decodable = np.zeros(len(trials), bool)
    for row, past_windows in enumerate(past_signals):
        for past_window in past_windows:
            adapter.update(past_window)
        window, status, channels, alignment = adapter.inspect(trials.X[row])
        if window is not None:
            X[row] = window if alignment is None else alignment.matrix_ @ window
            is_decodable[row] = True
        statuses.append(TRAINING_TRIAL if is_training[row] else status)
        names = [model.ch_names[channel] for channel in channels]
        bad_channels.append(names if status not in ("flat", "nan") else [])
    _log_faults(recording.name, statuses, bad_channels)

    probabilities = np.full((len(trials), len(model.classes)), np.nan)
    if is_decodable.any():
        features = model.decoder.transform_unchecked(X if is_decodable.all() else X[is_decodable])
        probabilities[is_decodable] = model.decoder.compute_probabilities(features)
    table = make_prediction_table(
        model, probabilities, trials.y.tolist(), file=recording.name, onset=trials.onset
    )
    return table.assign(status=statuses, bad_channels=[", ".join(names) for names in bad_channels])


def _drop_marked_channels[R: BaseRecording](model: BaseModel, recording: R) -> R:
    """Drop the channels that the file marks as bad, if few enough are left to reconstruct."""
    picks = find_channels(recording.ch_names, model.ch_names, recording.name)
    names = [recording.ch_names[pick] for pick in picks if pick >= 0]
    good = [name for name in names if recording.left_out_channels.get(name) != "marked bad"]
    if len(good) == len(names) or len(good) < (1 - MAX_BAD_FRACTION) * len(picks):
        return recording
    return recording.select_channels(good)


def _extract_trials(
    model: BaseModel, recording: Recording | StoredEpochs, events: Events
) -> Trials:
    """Return the trials on the model's channels, where missing ones are NaN."""
    name = recording.name
    labels = label_markers(recording.markers, resolve_events(model, recording, events))
    if isinstance(recording, StoredEpochs) and not events:
        labels = list((dict.fromkeys(range(len(recording.X)), "") | dict(labels)).items())
    if not labels:
        raise InputError(
            f"{name} has none of the model's markers, "
            f"{format_list(model.events or model.classes)}. {describe_markers(recording.markers)}"
            "\nWithout cues, use `bcibroad predict --sliding` or predict_sliding."
        )
    trials = epoch_recording(recording, labels, model.preprocessing, keep_bad=True)
    for note in trials.notes:
        logger.info("%s", note)
    reasons = format_list(f"{reason} ({count})" for reason, count in trials.left_out.items())
    if not len(trials):
        raise InputError(f"No usable trial is left in {name}. Left out: {reasons}.")
    if reasons:
        logger.warning("%s: trials left out: %s.", name, reasons)
    amplitude = compute_amplitude(np.nan_to_num(subsample_rows(trials.X, 15), posinf=0, neginf=0))
    check_amplitude(amplitude, model.decoder.amplitude_, f"The trials of {name}")
    return trials


def _iter_past_windows(
    model: BaseModel, recording: Recording, adapter: SignalAdapter, trials: Trials
) -> Iterator[Iterator[Array]]:
    """For each trial, yield the new windows that live decoding would have aligned on by its end."""
    preprocessing = model.preprocessing
    windows = _iter_windows(recording, preprocessing, adapter.hop) if adapter.recentre else iter(())
    starts = np.round(trials.onset * trials.sfreq) + preprocessing.segment_samples[0]
    for count in np.diff(starts // adapter.hop + 1, prepend=0).astype(int):
        yield (window for window in islice(windows, count) if window is not None)


def _iter_windows(
    recording: Recording, preprocessing: Preprocessing, hop: int
) -> Iterator[Array | None]:
    """Yield the preprocessed window that starts at each multiple of `hop`; None across a gap."""
    picks = np.array(find_channels(recording.ch_names, preprocessing.ch_names or ()))
    processor, length = preprocessing.make_processor(recording.sfreq), preprocessing.n_segment_times
    gaps = set(recording.discontinuities)
    buffer, offset, start = np.empty((len(picks), 0)), 0, 0
    for begin, chunk in recording.iter_chunks():
        if begin in gaps:
            processor.reset()
            buffer, offset = buffer[:, :0], math.ceil(begin * processor.ratio)
        chunk = chunk[picks]
        chunk[picks < 0] = np.nan
        n_used = np.clip(start - offset, 0, buffer.shape[1])
        buffer, offset = np.hstack([buffer[:, n_used:], processor(chunk)]), offset + n_used
        while start + length <= offset + buffer.shape[1]:
            segment = buffer[:, start - offset : start - offset + length]
            yield preprocessing.finish_segments(segment) if start >= offset else None
            start += hop


def _log_faults(name: str, statuses: Sequence[str], bad_channels: Sequence[Sequence[str]]) -> None:
    if counts := Counter(channel for channels in bad_channels for channel in channels):
        channels = format_list(f"{channel} ({count})" for channel, count in counts.most_common())
        logger.info("%s: bad channels, with their number of trials: %s.", name, channels)
    for status, count in Counter(statuses).items():
        if status != "ok":
            level = logging.INFO if status == "repaired" else logging.WARNING
            message = STATUS_MESSAGES[status].format(f"{count} of these {len(statuses)} trials")
            logger.log(level, "%s: %s.", name, message)
