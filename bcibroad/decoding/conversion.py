"""Arrays, MNE objects and `Trials` as the input of a decoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.channels import match_channels
from bcibroad.data.defaults import DEFAULT_BAND, DEFAULT_WINDOW, Span
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import StoredEpochs
from bcibroad.data.trials import Trials
from bcibroad.data.units import check_sfreq_and_unit, parse_unit
from bcibroad.decoding.inputs import CachedTrials
from bcibroad.io.loading import is_recording_input, iter_recordings, read_trials
from bcibroad.io.mne_objects import project_positions
from bcibroad.io.options import ReadOptions
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

#: Windows count as equal within this tolerance, which is two samples at 100 Hz.
WINDOW_TOLERANCE_SECONDS = 0.02


def convert_input(
    data: Any,
    y: ArrayLike | None,
    preprocessing: Preprocessing,
    *,
    unit: str | None = None,
    tmin: float = 0.0,
    fitted: Preprocessing | None = None,
    classes: Array | None = None,
    is_training: bool = True,
) -> tuple[CachedTrials, float]:
    """Check and preprocess any input of a decoder. No row of an array or of epochs is dropped.

    Parameters
    ----------
    data : array-like of shape (n_trials, n_channels, n_times), Epochs, Raw or Trials
    y : array-like of shape (n_trials,) or None
        Overrides the labels of ``data``.
    preprocessing : Preprocessing
        What to apply. Its ``sfreq`` is the rate of arrays, and is required of other input.
    unit : str or None, default=None
        The unit of arrays.
    tmin : float, default=0.0
        Seconds from the cue to the first sample of arrays.
    fitted : Preprocessing or None, default=None
        That of the training trials, which ``data`` must not contradict.
    classes : ndarray or None, default=None
        The markers at which continuous input is epoched. By default, all of them.
    is_training : bool, default=True
        Whether to find the groups that inner folds need.

    Returns
    -------
    trials : CachedTrials
    tmin : float
        Seconds from the cue to the first sample of arrays that are laid out like ``data``.
    """
    if isinstance(data, CachedTrials):
        return data, data.tmin
    is_container, declares_band = is_recording_input(data), False
    if isinstance(data, Trials):
        trials, declares_band = data, data.window is not None
        tmin = 0.0 if data.window == preprocessing.window else data.tmin
    elif is_container:
        options = ReadOptions(channels=preprocessing.ch_names)
        recording, *others = iter_recordings(data, options)
        if isinstance(recording, StoredEpochs) and not others:
            trials, tmin = _convert_epochs(recording), recording.tmin
        else:
            trials = _epoch_recordings([recording, *others], fitted or preprocessing, classes)
    else:
        trials = _convert_array(data, preprocessing, unit)
    _check_signals(trials.X)

    if trials.window is None and preprocessing.window:
        duration = trials.X.shape[2] / trials.preprocessing.compose(preprocessing).output_sfreq
        trials = replace(
            trials, preprocessing=replace(trials.preprocessing, window=(tmin, tmin + duration))
        )
    if is_container or preprocessing.band or preprocessing.window:
        trials = trials.preprocess(preprocessing)
    if fitted is not None:
        # Only Trials that were cut from a recording declare that they are unfiltered.
        is_unfiltered = fitted.window is not None and preprocessing.window is None
        if (trials.band or declares_band) and (fitted.band or is_unfiltered):
            _check_span("band", trials.band, fitted.band, 0)
        if trials.preprocessing.reference and fitted.window and not fitted.reference:
            raise InputError(
                "The trials have an average reference, but the training trials had none. "
                "Load both with the same `reference`."
            )
        if trials.window and fitted.window:
            _check_span("window", trials.window, fitted.window, WINDOW_TOLERANCE_SECONDS)
    groups = None if is_training else TrialGroups.from_count(len(trials))
    cached = CachedTrials.from_trials(trials, y, groups)
    return (cached if trials.window else replace(cached, tmin=tmin)), tmin


def _convert_array(data: ArrayLike, preprocessing: Preprocessing, unit: str | None) -> Trials:
    X = np.asarray(data, dtype=float)
    if X.ndim != 3:
        raise InputError(
            f"X must have the shape (n_trials, n_channels, n_times), got {X.shape}. "
            "For one trial, pass X[None]."
        )
    if (ch_names := preprocessing.ch_names) and len(ch_names) != X.shape[1]:
        raise InputError(f"X has {X.shape[1]} channels, but the decoder expects {len(ch_names)}.")
    check_sfreq_and_unit(None, unit)
    volts_per_unit = parse_unit(unit)
    return Trials(X * volts_per_unit if volts_per_unit else X, None, preprocessing.sfreq, ch_names)


def _convert_epochs(epochs: StoredEpochs) -> Trials:
    return Trials(
        epochs.X,
        [marker.name for marker in epochs.markers] if epochs.y is None else epochs.y,
        epochs.sfreq,
        epochs.ch_names,
        onset=[marker.onset for marker in epochs.markers],
        positions=epochs.positions,
    )


def _epoch_recordings(
    recordings: list[Any], preprocessing: Preprocessing, classes: Array | None
) -> Trials:
    if classes is None:
        classes = np.unique([marker.name for each in recordings for marker in each.markers])
    if not isinstance(recordings[0], StoredEpochs):
        band = preprocessing.band or (None if preprocessing.window else DEFAULT_BAND)
        preprocessing = replace(
            preprocessing, band=band, window=preprocessing.window or DEFAULT_WINDOW
        )
    return read_trials(recordings, list(map(str, classes)), preprocessing)


def _check_signals(X: Array) -> None:
    if not X.size or X.shape[2] < 2:
        raise InputError(
            f"X must have a trial, a channel and two samples, got the shape {X.shape}."
        )
    if not (is_finite := np.isfinite(X).all(axis=(1, 2))).all():
        raise InputError(
            f"X holds NaN or infinity in {np.sum(~is_finite)} trials, first in trial "
            f"{is_finite.argmin()}. Remove those trials, as load_trials does."
        )
    if X.shape[1] == X.shape[2] and X.any() and np.allclose(X, X.mT, atol=1e-6 * X.max()):
        raise InputError(
            f"X holds symmetric matrices of shape {X.shape[1:]}, such as covariances. The decoder "
            "requires the signals, of shape (n_trials, n_channels, n_times)."
        )


def _check_span(name: str, span: Span | None, expected: Span | None, tolerance: float) -> None:
    if not np.allclose(span or np.inf, expected or np.inf, rtol=0, atol=tolerance):
        raise InputError(
            f"The trials were loaded with `{name}={span}`, but the decoder was fitted on trials "
            f"with `{name}={expected}`. Load them with the same `{name}`."
        )


def get_event_codes(data: Any) -> Array | None:
    """Return the event codes of `mne.Epochs`, or of a list of them, and None for other input."""
    parts = data if isinstance(data, list) else [data]
    if not all(hasattr(part, "event_id") for part in parts):
        return None
    return np.concatenate([part.events[:, 2] for part in parts])


def check_start_time(tmin: float, expected: float) -> None:
    """Refuse epochs of another window. MNE's default start, 0, says nothing about the cue."""
    if tmin and expected and abs(tmin - expected) > WINDOW_TOLERANCE_SECONDS:
        raise InputError(
            f"The trials start {tmin:g} s after the cue, but the training trials started at "
            f"{expected:g} s. Epoch both with the same `window`."
        )


def match_shape(trials: CachedTrials, n_channels: int, n_times: int | None) -> CachedTrials:
    """Return ``trials`` in this shape. MNE includes a window's end, so one sample may differ."""
    shape = trials.cache.X.shape
    if shape[1] != n_channels:
        raise InputError(f"X has {shape[1]} channels, but the decoder expects {n_channels}.")
    if n_times is None or shape[2] == n_times:
        return trials
    if abs(shape[2] - n_times) > 1:
        raise InputError(
            f"X has {shape[2]} samples in a trial, but the decoder was fitted on {n_times}. "
            "Epoch both with the same `window`."
        )
    return trials.with_signals(trials.X.take(range(n_times), axis=2, mode="clip"))


def get_channel_layout(
    info: Any, ch_names: Sequence[str] | None
) -> tuple[Sequence[str], Array | None]:
    """Return the names and positions in an `mne.Info` or list, on ``ch_names`` if given."""
    if not hasattr(info, "ch_names"):
        return list(info), None
    picks = match_channels(info.ch_names, ch_names or info.ch_names, "`info`")
    positions = project_positions(np.array([info["chs"][pick]["loc"][:3] for pick in picks]))
    return ch_names or info.ch_names, positions if np.isfinite(positions).all() else None
