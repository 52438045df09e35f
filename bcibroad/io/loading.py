"""The one loader: from paths, MNE objects or `Trials` to recordings and trials."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.markers import (
    EPOCHS,
    Events,
    describe_markers,
    label_markers,
    normalize_marker_name,
)
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import BaseRecording, Marker, Recording, StoredEpochs
from bcibroad.data.trials import Trials, concatenate_trials
from bcibroad.io.building import build_recording
from bcibroad.io.labels import LabelFiles
from bcibroad.io.mne_objects import extract_epochs, extract_raw
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.io.readers import read_file
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths

if TYPE_CHECKING:
    import mne

type RecordingInput = FilePath | mne.io.BaseRaw | mne.BaseEpochs | Trials | Recording | StoredEpochs
type RecordingInputs = RecordingInput | Iterable[RecordingInput]

logger = logging.getLogger(__name__)


def load_trials(
    files: RecordingInputs,
    events: Events = None,
    band: Span | None = DEFAULT_BAND,
    window: Span | None = DEFAULT_WINDOW,
    *,
    channels: Sequence[str] | None = None,
    sfreq: float | None = None,
    unit: str | None = None,
    labels: FilePath | Sequence[FilePath] | None = None,
    marker_column: str | Sequence[str] | None = None,
    stream: str | None = None,
    encoding: str | None = None,
    drop_rejected: bool = False,
    resample: float | Literal["auto"] | None = None,
    notch: float | None = None,
    reference: Literal["average"] | None = None,
    reject: float | None = None,
) -> Trials:
    """Read one subject's recordings, filter them, and cut a trial at each cue.

    Parameters
    ----------
    files : path, mne.io.Raw, mne.Epochs, Trials, or list of these
        The recordings, in time order.
    events : list of str, dict or None, default=None
        The markers that are classes: ``["T1", "T2"]``, ``["T1=left", "T2=right"]`` or
        ``{"T1": "left", "T2": "right"}``. For epochs, None takes all of their events.
    band : (float, float) or None, default=(8, 30)
        The pass band in Hz. None does not filter.
    window : (float, float) or None, default=(0.5, 2.5)
        Seconds from the cue, excluding the end. None keeps stored epochs whole.
    channels : list of str or None, default=None
        Exactly these channels, in this order. None takes the EEG that is usable in every file.
    sfreq : float or None, default=None
        The sampling rate in Hz, for files that declare none or a wrong one.
    unit : {"V", "mV", "uV", "nV"} or None, default=None
        The unit, for files that declare none or a wrong one. None infers it from the amplitude.
    labels : path, list of paths or None, default=None
        Files with the class of each cue, for recordings whose labels are stored separately.
    marker_column : str, list of str or None, default=None
        The columns or channels that hold the markers. None detects them.
    stream : str or None, default=None
        The name of the EEG stream, for XDF files that have several.
    encoding : str or None, default=None
        The text encoding of tables and annotations. None means UTF-8.
    drop_rejected : bool, default=False
        Whether to leave out the trials that the file marks as rejected.
    resample, notch, reference, reject : default=None
        Further steps of `Preprocessing`: the trials' rate in Hz, the power line frequency in Hz,
        ``"average"``, and the largest peak-to-peak amplitude in microvolts.

    Returns
    -------
    trials : Trials
        ``trials.X`` has shape (n_trials, n_channels, n_times), in volts.

    See Also
    --------
    read_recording : Read one recording without filtering or epoching it.

    Examples
    --------
    >>> from bcibroad import load_trials, simulate_recording
    >>> recording = simulate_recording(10, 4, sfreq=100)
    >>> load_trials(recording, ["left", "right"], window=(0.5, 2.5)).X.shape
    (10, 4, 200)
    """
    options = ReadOptions(
        channels=channels,
        sfreq=sfreq,
        unit=unit,
        labels=labels,
        marker_column=marker_column,
        stream=stream,
        encoding=encoding,
        drop_rejected=drop_rejected,
    )
    preprocessing = Preprocessing(
        band, window, resample=resample, notch=notch, reference=reference, reject=reject
    )
    return read_trials(files, events, preprocessing, options)


def read_recording(
    path: RecordingInput,
    *,
    channels: Sequence[str] | None = None,
    sfreq: float | None = None,
    unit: str | None = None,
    labels: FilePath | Sequence[FilePath] | None = None,
    marker_column: str | Sequence[str] | None = None,
    stream: str | None = None,
    encoding: str | None = None,
    drop_rejected: bool = False,
) -> Recording | StoredEpochs:
    """Read the EEG and the markers of one recording, without filtering it.

    Parameters
    ----------
    path : path, mne.io.Raw, mne.Epochs or Trials
        The recording.
    channels, sfreq, unit, labels, marker_column, stream, encoding, drop_rejected
        See `load_trials`.

    Returns
    -------
    recording : Recording or StoredEpochs
        Both have ``ch_names``, ``sfreq``, ``markers`` (each with ``onset`` in seconds and
        ``name``) and ``notes``. A continuous recording has ``signal`` of shape
        (n_channels, n_samples), and epochs have ``X`` of shape (n_trials, n_channels, n_times),
        both in volts.

    Examples
    --------
    >>> import mne
    >>> import numpy as np
    >>> from bcibroad import read_recording
    >>> info = mne.create_info(["C3", "C4", "VEOG"], 100, ["eeg", "eeg", "eog"])
    >>> signal = np.random.default_rng(0).normal(0, 1e-5, (3, 500))
    >>> recording = read_recording(mne.io.RawArray(signal, info, verbose=False))
    >>> recording.ch_names, recording.signal.shape, recording.left_out_channels
    (('C3', 'C4'), (2, 500), {'VEOG': 'EOG'})
    """
    options = ReadOptions(
        channels=channels,
        sfreq=sfreq,
        unit=unit,
        labels=labels,
        marker_column=marker_column,
        stream=stream,
        encoding=encoding,
        drop_rejected=drop_rejected,
    )
    inputs = normalize_inputs(path)
    if len(inputs) != 1:
        raise InputError(f"`path` must be one recording, got {len(inputs)}.")
    (recording,) = iter_recordings(inputs, options)
    for note in recording.notes:
        logger.info("%s: %s", recording.name, note)
    return recording


def read_trials(
    inputs: RecordingInputs,
    events: Events,
    preprocessing: Preprocessing,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Trials:
    """Load the trials of any inputs. `Trials` get only the preprocessing that they still lack."""
    items = normalize_inputs(inputs)
    preprocessing = replace(preprocessing, ch_names=preprocessing.ch_names or options.channels)
    if items and all(isinstance(item, Trials) for item in items):
        trials = concatenate_trials([item.preprocess(preprocessing) for item in items])
        trials = trials.drop_unusable() if preprocessing.reject else trials
        if events is None:
            return trials
        markers = _convert_trials(trials, "Trials").markers
        if not (labels := dict(label_markers(markers, events))):
            raise InputError(f"No trial has one of `events`. {describe_markers(markers)}")
        return replace(trials[list(labels)], y=np.array(list(labels.values())))
    recordings = iter_recordings(items, replace(options, channels=preprocessing.ch_names))
    return epoch_recordings(recordings, events, preprocessing)


def iter_recordings(
    inputs: RecordingInputs,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    all_channels: bool = False,
) -> Iterator[Recording | StoredEpochs]:
    """Open each input in turn, under a name that distinguishes it from the others.

    Parameters
    ----------
    inputs : path, mne.io.Raw, mne.Epochs, Trials, recording, or list of these
    options : ReadOptions
    all_channels : bool, default=False
        Whether to keep every channel, instead of the EEG or ``options.channels``.
    """
    items = normalize_inputs(inputs)
    if not items:
        raise InputError("No recording was given. Name at least one.")
    names = _make_display_names(items)
    label_files = LabelFiles(options, items)
    for index, (item, name) in enumerate(zip(items, names, strict=True)):
        recording = _open_input(item, name, label_files.get_options(index))
        recording = label_files.apply(index, recording)
        yield recording if all_channels else recording.select_channels(options.channels)


def is_recording_input(value: object) -> bool:
    """Return whether `normalize_inputs` takes ``value``, as opposed to an array of samples."""
    if isinstance(value, list | tuple):
        return bool(value) and _is_single_input(value[0])
    return _is_single_input(value)


def normalize_inputs(inputs: RecordingInputs) -> list[Any]:
    """Return the inputs as a list, with paths as `Path`. No file is opened."""
    items: list[Any] = [inputs]
    if isinstance(inputs, Iterable) and not _is_single_input(inputs):
        items = list(inputs)
    for item in items:
        if not _is_single_input(item):
            raise InputError(
                f"A recording must be a path, an mne.io.Raw, mne.Epochs or Trials, got "
                f"{type(item).__name__}. Wrap arrays as Trials(X, y, sfreq, ch_names)."
            )
    # scikit-learn's splitters index Epochs into a list with one epoch in each item.
    if len(items) > 1 and all(_is_epochs(item) and len(item.events) == 1 for item in items):
        return [_convert_epochs(items, "Epochs", DEFAULT_READ_OPTIONS)]
    return [normalize_paths(i)[0] if isinstance(i, str | os.PathLike) else i for i in items]


def _is_single_input(value: object) -> bool:
    is_native = isinstance(value, str | os.PathLike | Trials | BaseRecording)
    return is_native or _is_raw(value) or _is_epochs(value)


def _is_raw(value: object) -> bool:
    # An instance implies that its module is loaded, so other inputs never import MNE.
    return isinstance(value, getattr(sys.modules.get("mne.io.base"), "BaseRaw", ()))


def _is_epochs(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("mne.epochs"), "BaseEpochs", ()))


def _open_input(item: Any, name: str, options: ReadOptions) -> Recording | StoredEpochs:
    if isinstance(item, Path):
        return read_file(item, name, options)
    if isinstance(item, Recording | StoredEpochs):
        return item
    if isinstance(item, Trials):
        return _convert_trials(item, name)
    if _is_raw(item):
        return build_recording(extract_raw(item), name, options)
    return _convert_epochs(item, name, options)


def _convert_epochs(epochs: Any, name: str, options: ReadOptions) -> Recording | StoredEpochs:
    # Estimators take Epochs and their get_data() interchangeably, so no unit is inferred.
    contents = replace(extract_epochs(epochs, name), check_unit=False)
    return build_recording(contents, name, options)


def _convert_trials(trials: Trials, name: str) -> StoredEpochs:
    return StoredEpochs(
        name=name,
        X=trials.X,
        y=trials.y,
        sfreq=trials.sfreq,
        ch_names=tuple(trials.ch_names),
        tmin=trials.tmin,
        band=trials.band,
        markers=tuple(
            Marker(onset, normalize_marker_name(label), 0, EPOCHS)
            for onset, label in zip(trials.onset.tolist(), trials.y, strict=True)
        ),
        positions=trials.positions,
        simulated=trials.simulated,
    )


def _make_display_names(items: list[Any]) -> list[str]:
    """Name files by the shortest distinct ends of their paths, and objects by type and index."""
    paths = {item.absolute() for item in items if isinstance(item, Path)}
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(paths):
        depth += 1
    names = []
    for index, item in enumerate(items, 1):
        if isinstance(item, Path):
            names.append(Path(*item.absolute().parts[-depth:]).as_posix())
        elif isinstance(item, BaseRecording):
            names.append(item.name)
        else:
            kind = "Raw" if _is_raw(item) else "Epochs" if _is_epochs(item) else "Trials"
            names.append(f"{kind} {index}" if len(items) > 1 else kind)
    return names
