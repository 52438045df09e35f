"""Epoch one recording: filter it, cut trials, and leave out those that cannot be decoded."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bcibroad.data.channels import find_channels
from bcibroad.data.filtering import SignalProcessor
from bcibroad.data.limits import check_values
from bcibroad.data.preprocessing import Preprocessing, is_same_sfreq
from bcibroad.data.quality import exceeds_threshold
from bcibroad.data.recording import Recording, StoredEpochs
from bcibroad.data.trials import REJECTED, Trials, describe_resampling
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError


class EpochingResult(NamedTuple):
    """A recording's trials, and its channels that are flat, or not finite, in all of them."""

    trials: Trials
    flat_channels: tuple[str, ...]
    nan_channels: tuple[str, ...]


def epoch_recording(
    recording: Recording | StoredEpochs,
    labels: Sequence[tuple[int, str]],
    preprocessing: Preprocessing,
    *,
    keep_bad: bool = False,
) -> Trials:
    """Filter a recording, and extract a trial at each labeled marker.

    Parameters
    ----------
    recording : Recording or StoredEpochs
    labels : sequence of (int, str)
        Indices into ``recording.markers``, each with its class: see `label_markers`.
    preprocessing : Preprocessing
        If it has a rate, a recording at any other is resampled.
    keep_bad : bool, default=False
        Whether to keep the trials that hold NaN, are flat or exceed ``reject``, for
        `ChannelRepair`. Up to a quarter of ``preprocessing.ch_names`` may then be missing from
        the recording, and are NaN.

    Returns
    -------
    trials : Trials
        Trials that cannot be decoded are counted in ``left_out``.
    """
    if not keep_bad:
        return epoch_and_inspect(recording, labels, preprocessing).trials
    required = preprocessing.ch_names or recording.ch_names
    is_present = np.array(find_channels(recording.ch_names, required, recording.name)) >= 0
    present = replace(preprocessing, ch_names=np.array(required)[is_present].tolist())
    trials = epoch_and_inspect(recording, labels, present, keep_bad=True).trials
    return trials if is_present.all() else trials.insert_missing_channels(required)


def epoch_and_inspect(
    recording: Recording | StoredEpochs,
    labels: Sequence[tuple[int, str]],
    preprocessing: Preprocessing,
    *,
    keep_bad: bool = False,
) -> EpochingResult:
    """Epoch a recording. Without ``ch_names``, drop the channels that are NaN in every trial."""
    if (required := preprocessing.ch_names) and required != recording.ch_names:
        recording = recording.select_channels(required)
    sfreq = preprocessing.sfreq or recording.sfreq
    preprocessing = replace(preprocessing, sfreq=sfreq, ch_names=recording.ch_names)
    notes = recording.notes
    if not is_same_sfreq(recording.sfreq, preprocessing.output_sfreq):
        notes += (describe_resampling(recording.sfreq, preprocessing.output_sfreq),)
    cues, onset, y, reasons = _resolve_cues(recording, labels)
    try:
        if isinstance(recording, StoredEpochs):
            rows = np.flatnonzero(reasons == "")
            X, ranges, preprocessing = _crop_epochs(recording, cues[rows], preprocessing)
        else:
            processor = preprocessing.make_processor(recording.sfreq)
            starts = np.round(cues * float(processor.ratio)) + preprocessing.segment_samples[0]
            spans = starts, starts + float(preprocessing.n_segment_times)
            _mark_invalid_spans(recording, *spans, processor.ratio, reasons)
            rows = np.flatnonzero(reasons == "")
            X, ranges = _cut_signal(recording, starts[rows].astype(int), preprocessing, processor)
    except InputError as error:
        raise InputError(f"{recording.name}: {error}") from None

    names = np.array(recording.ch_names, dtype=object)
    # The resampler extends a dropout into the samples that follow it.
    is_finite = np.isfinite(ranges) & np.isfinite(X[..., 0]) & np.isfinite(X[..., -1])
    is_nan_channel = ~is_finite.any(axis=0) & is_finite.any()
    is_kept = ~is_nan_channel | bool(required)
    if not keep_bad:
        reasons[rows[exceeds_threshold(X, preprocessing.reject)]] = REJECTED
        reasons[rows[~ranges[:, is_kept].any(axis=1)]] = "flat"
        reasons[rows[~is_finite[:, is_kept].all(axis=1)]] = "holds NaN"
    is_valid = reasons == ""
    is_flat_channel = ~ranges[is_valid[rows]].any(axis=0) & is_valid.any()

    trials = Trials(
        _compact_rows(X, np.flatnonzero(is_valid[rows])),
        y[is_valid],
        preprocessing=preprocessing,
        onset=onset[is_valid],
        number=np.flatnonzero(is_valid),
        files=(recording.name,),
        left_out=dict(Counter(reasons[~is_valid])),
        left_out_channels=recording.left_out_channels
        | dict.fromkeys(names[~is_kept], f"all NaN in {recording.name}"),
        simulated=recording.simulated,
        positions=recording.positions,
        notes=tuple(f"{recording.name}: {note}" for note in notes),
    ).pick(required or list(names[is_kept]))
    return EpochingResult(trials, tuple(names[is_flat_channel]), tuple(names[is_nan_channel]))


def _resolve_cues(
    recording: Recording | StoredEpochs, labels: Sequence[tuple[int, str]]
) -> tuple[Array, Array, Array, Array]:
    """Return each trial's sample or epoch index, onset, class and exclusion reason, by time."""
    classes: dict[int, set[str]] = {}
    is_continuous = isinstance(recording, Recording)
    # A cue that is stored twice, as an annotation and on a stimulus channel, is one trial.
    for index, label in labels:
        cue = round(recording.markers[index].onset * recording.sfreq) if is_continuous else index
        classes.setdefault(cue, set()).add(label)
    cues = np.array(sorted(classes), dtype=int)
    if is_continuous:
        onset = cues / recording.sfreq
    else:
        onset = np.array([recording.markers[cue].onset for cue in cues], dtype=float)
        order = np.argsort(onset, kind="stable")
        cues, onset = cues[order], onset[order]
    y = np.array([min(classes[cue]) for cue in cues], dtype=str)
    reasons = ["marked as two classes" if len(classes[cue]) > 1 else "" for cue in cues]
    return cues, onset, y, np.array(reasons, dtype=object)


def _mark_invalid_spans(
    recording: Recording, starts: Array, stops: Array, ratio: Fraction, reasons: Array
) -> None:
    """Set the reason of each span, in output samples, that the recording does not cover."""
    gaps = sorted(math.ceil(gap * ratio) for gap in recording.discontinuities)
    spans_gap = np.searchsorted(gaps, starts, "right") < np.searchsorted(gaps, stops)
    reasons[spans_gap] = "spans a gap in the recording"
    for start, stop in np.array(recording.bad_spans) * float(ratio):
        reasons[(starts < stop) & (stops > start)] = "in a BAD span"
    n_samples = math.ceil(recording.n_samples * ratio)
    reasons[(starts < 0) | (stops > n_samples)] = "runs off the recording"


def _cut_signal(
    recording: Recording, starts: Array, preprocessing: Preprocessing, processor: SignalProcessor
) -> tuple[Array, Array]:
    """Return the filtered trials, and the peak-to-peak range of their unfiltered channels."""
    shape, n_times = (len(starts), len(recording.ch_names)), preprocessing.n_segment_times
    check_values("The trials", math.prod(shape) * n_times)
    if not len(starts):
        return np.empty((*shape, min(preprocessing.n_times, 2**31))), np.empty(shape)
    X = np.empty((*shape, n_times))
    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    up, down = processor.ratio.as_integer_ratio()
    input_starts, n_input_times = starts * down // up, math.ceil((n_times - 1) * down / up) + 1
    n_samples = min(int(input_starts[-1]) + n_input_times + 1, recording.n_samples)
    gaps, output_begin = set(recording.discontinuities), 0
    for begin, chunk in recording.iter_chunks(n_samples):
        if begin in gaps:
            processor.reset()
            output_begin = math.ceil(begin * processor.ratio)
        output = processor(chunk)
        for row, offset, samples in _iter_overlaps(output, output_begin, starts, n_times):
            X[row, :, offset : offset + samples.shape[1]] = samples
        for row, _, samples in _iter_overlaps(chunk, begin, input_starts, n_input_times):
            np.minimum(low[row], samples.min(axis=1), out=low[row])
            np.maximum(high[row], samples.max(axis=1), out=high[row])
        output_begin += output.shape[1]
    with np.errstate(invalid="ignore", over="ignore"):
        return preprocessing.finish_segments(X), high - low


def _iter_overlaps(
    chunk: Array, begin: int, starts: Array, n_times: int
) -> Iterator[tuple[int, int, Array]]:
    """Yield each trial that `chunk` overlaps: its row, the offset into it, and the samples."""
    end = begin + chunk.shape[1]
    for row in range(*np.searchsorted(starts, [begin - n_times + 1, end])):
        start = max(starts[row], begin)
        yield row, start - starts[row], chunk[:, start - begin : starts[row] + n_times - begin]


def _crop_epochs(
    epochs: StoredEpochs, rows: Array, preprocessing: Preprocessing
) -> tuple[Array, Array, Preprocessing]:
    """Like `_cut_signal`; also return everything that has been applied to the trials."""
    span = epochs.tmin, epochs.tmin + epochs.X.shape[2] / epochs.sfreq
    applied = remaining = replace(preprocessing, window=preprocessing.window or span)
    X = epochs.X[rows]
    if epochs.band:
        Preprocessing(epochs.band, span, epochs.sfreq).compose(applied)  # Refuses another band.
        applied, remaining = replace(applied, band=epochs.band), replace(applied, band=None)
    trials = np.ascontiguousarray(remaining.apply(X, epochs.tmin, epochs.sfreq))
    unfiltered = Preprocessing(None, applied.window, epochs.sfreq).apply(X, epochs.tmin)
    with np.errstate(invalid="ignore", over="ignore"):
        return trials, np.ptp(unfiltered, axis=2), applied


def _compact_rows(X: Array, rows: Array) -> Array:
    """Return ``X[rows]`` for ascending rows, in place, which needs no second copy."""
    for target, source in enumerate(rows):
        if target != source:
            X[target] = X[source]
    return X[: len(rows)]
