"""Cut calibration recordings into frames, and label these from the markers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import Recording
from bcibroad.models.base import BaseModel
from bcibroad.models.cues import Cue, find_cues, find_other_tasks, find_rest
from bcibroad.utils.arrays import Array

#: Time between frames, before it is rounded to whole samples.
FRAME_STEP_SECONDS = 0.1
#: A threshold cannot be calibrated on less rest.
MIN_REST_SECONDS = 10.0
#: A frame with this many times the median power holds a gross artifact.
MAX_POWER_RATIO = 20.0
#: On the common time axis, recordings are this many seconds apart.
_RECORDING_INTERVAL = 100.0


@dataclass(frozen=True, eq=False)
class Frames:
    """The usable frames of a subject's recordings, on one time axis.

    Attributes
    ----------
    values : ndarray
        What was computed from the frames.
    times : ndarray of shape (n_frames,)
        The end of each frame, in seconds.
    is_rest : ndarray of bool, shape (n_frames,)
    cues : list of Cue
        The trials of commands.
    recordings : list of slice
        The frames of each recording.
    """

    values: Array
    times: Array
    is_rest: Array
    cues: list[Cue]
    recordings: list[slice]


def get_commands(model: BaseModel) -> list[str]:
    """Return the classes of `model` that are not rest."""
    return [name for name in model.classes if name not in model.rest]


def get_frame_step(model: BaseModel) -> int:
    """Return the number of samples between frames."""
    return max(round(FRAME_STEP_SECONDS * model.preprocessing.output_sfreq), 1)


def find_model_cues(model: BaseModel, recording: Recording) -> list[Cue]:
    """Return the trials of a training recording, those of rest included."""
    events = model.events or {name: name for name in model.classes}
    return find_cues(recording.markers, events, model.window)


def extract_frames(
    model: BaseModel,
    recordings: Sequence[Recording],
    preprocessing: Preprocessing,
    n_times: int,
    transform: Callable[[Array], Array],
) -> Frames | None:
    """Apply `transform` to frames (n, n_channels, n_times) of the preprocessed `recordings`.

    Returns None if they hold less than `MIN_REST_SECONDS` of rest.
    """
    step, sfreq = get_frame_step(model), preprocessing.output_sfreq
    values, time_batches, tasks, other_tasks = [], [], [], []
    offset = 0.0
    for recording in recordings:
        batches = [
            (times, transform(frames), powers)
            for times, frames, powers in _iter_frames(recording, preprocessing, n_times, step)
        ]
        if batches:
            times, transformed, powers = map(np.concatenate, zip(*batches, strict=True))
            is_clean = powers < MAX_POWER_RATIO * np.median(powers)
            values.append(transformed[is_clean])
            time_batches.append(times[is_clean] + offset)
        cues = find_model_cues(model, recording)
        tasks += _shift_cues([cue for cue in cues if cue.label not in model.rest], offset)
        other_tasks += _shift_cues(find_other_tasks(recording.markers, cues, model.window), offset)
        offset += recording.n_samples / recording.sfreq + _RECORDING_INTERVAL
    if not values:
        return None
    times = np.concatenate(time_batches)
    slices = [slice(*pair) for pair in pairwise(np.cumsum([0, *map(len, values)]))]
    # If other markers cover all of the pauses, one of them is the code for rest.
    for excluded in (tasks + other_tasks, tasks):
        is_rest = find_rest(times, excluded)
        if is_rest.sum() * step / sfreq >= MIN_REST_SECONDS:
            cues = [cue for cue in tasks if cue.label in model.classes]
            return Frames(np.concatenate(values), times, is_rest, cues, slices)
    return None


def _iter_frames(
    recording: Recording, preprocessing: Preprocessing, n_times: int, step: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield the end times, samples and powers of the frames that are not NaN, flat or bad."""
    recording = recording.select_channels(preprocessing.ch_names)
    processor, sfreq = preprocessing.make_processor(recording.sfreq), preprocessing.output_sfreq
    bad_spans = np.reshape(recording.bad_spans, (-1, 2, 1)) / recording.sfreq
    for start, chunk in recording.iter_chunks():
        if start == 0 or start in recording.discontinuities:
            processor.reset()
            signal, start_time = chunk[:, :0], start / recording.sfreq
        signal = np.hstack([signal, processor(chunk)])
        if signal.shape[1] < n_times:
            continue
        frames = sliding_window_view(signal, n_times, axis=1)[:, ::step].swapaxes(0, 1)
        onsets = start_time + np.arange(len(frames)) * step / sfreq
        times = onsets + n_times / sfreq
        powers = sliding_window_view(np.einsum("ct,ct->t", signal, signal), n_times)[::step]
        # Below 1 pV, a filter's output is only its decay after the signal has gone flat.
        is_usable = np.isfinite(powers.max(axis=1)) & (powers.min(axis=1) > 1e-24)
        is_usable &= ~((onsets < bad_spans[:, 1]) & (times > bad_spans[:, 0])).any(axis=0)
        if is_usable.any():
            rows = slice(None) if is_usable.all() else is_usable
            yield times[rows], frames[rows], powers[rows].sum(axis=1)
        signal, start_time = signal[:, len(frames) * step :], onsets[-1] + step / sfreq


def _shift_cues(cues: Sequence[Cue], seconds: float) -> list[Cue]:
    return [Cue(cue.onset + seconds, cue.end + seconds, cue.label) for cue in cues]
