"""Calibrate a command detector on a subject's continuous recordings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bcibroad.data.recording import Recording
from bcibroad.models.base import BaseModel
from bcibroad.models.detector import spectra, unlabeled
from bcibroad.models.detector.evidence import (
    Discriminant,
    EvidenceDetector,
    center_log_probabilities,
)
from bcibroad.models.detector.frames import (
    Frames,
    extract_frames,
    find_model_cues,
    get_commands,
    get_frame_step,
)
from bcibroad.models.detector.smoothing import Baseline, LogPowerSmoother
from bcibroad.models.detector.states import StateFilter, StateModel
from bcibroad.models.detector.threshold import measure_operating_curve
from bcibroad.utils.arrays import Array

#: With fewer trials of some command, the detector also uses the decoder's probabilities.
MIN_TRIALS = 5
N_FOLDS = 5
#: Frames that end sooner after a cue may hold its evoked response, and are not learned from.
MIN_LATENCY_SECONDS = 0.5
#: The start of each phase of imagery, in seconds from that of the first.
PHASE_STARTS = (0.0, 0.5, 1.0, 2.0)
#: Deviations are bounded by tanh at this many standard deviations.
SCALE_FACTOR = 1.5
#: The ridge on the features' covariance equals their variance at this many trials of a command.
SHRINKAGE_TRIALS = 40
#: The least relevance of a feature, as a fraction of the mean.
MIN_RELEVANCE = 0.1
_REST, _UNLABELED = -1, -2


def calibrate_detector(
    model: BaseModel, recordings: Sequence[Recording]
) -> EvidenceDetector | None:
    """Fit the command detector of a model, and measure its false rate at each threshold.

    Parameters
    ----------
    model : Model
        With its fitted decoder.
    recordings : sequence of Recording
        The subject's own continuous recordings. Signal without cues counts as rest.

    Returns
    -------
    detector : EvidenceDetector or None
        None if the recordings hold too little rest, or the model has no command.
    """
    commands = get_commands(model)
    labels = [cue.label for each in recordings for cue in find_model_cues(model, each)]
    sfreq = model.preprocessing.output_sfreq
    band, channels = spectra.choose_band(sfreq), spectra.choose_channels(model.ch_names)
    if not commands or band[1] <= spectra.FREQUENCIES[1]:
        return None
    kernel = spectra.make_kernel(sfreq)

    def compute_spectra(X: Array) -> Array:
        return spectra.compute_spectra(X, kernel)[..., channels].swapaxes(0, 1).astype(np.complex64)

    preprocessing = spectra.replace_band(model.preprocessing, band)
    frames = extract_frames(model, recordings, preprocessing, len(kernel), compute_spectra)
    if frames is None:
        return None
    whiteners = spectra.fit_whiteners(frames.values[::3].swapaxes(0, 1))
    powers = spectra.BandPowers(band, channels, kernel, whiteners.astype(complex).view(float))
    frames = replace(frames, values=frames.values.swapaxes(0, 1) @ whiteners.astype(np.complex64))
    has_trials = min(map(labels.count, commands)) >= MIN_TRIALS
    detector = _calibrate_on_trials(model, frames, powers) if has_trials else None
    return detector or _calibrate_on_decoder(model, recordings, frames, powers)


class _FrameLabels(NamedTuple):
    """For each frame: its command or `_REST`, its phase, and its fold."""

    commands: Array
    phases: Array
    folds: Array
    #: For each command.
    trial_counts: Array


def _calibrate_on_trials(
    model: BaseModel, frames: Frames, channel_powers: spectra.BandPowers
) -> EvidenceDetector | None:
    """Learn imagery and rest from the labeled frames, whose values are whitened spectra."""
    commands, sfreq = get_commands(model), model.preprocessing.output_sfreq
    edges = _choose_phase_edges(model, frames)
    labels = _label_frames(frames, commands, edges)
    if not _can_fit_folds(labels, len(commands), len(edges) - 1):
        return None
    durations = tuple(np.minimum(np.diff(edges), 2.0).tolist())
    states = StateModel(len(commands), get_frame_step(model) / sfreq, durations)

    whitened, whiteners = frames.values, channel_powers.filters.view(complex)
    *fold_filters, filters = _fit_fold_filters(whitened, labels, len(commands))
    # Each frame is seen through filters that were fitted without it. Their features then look no
    # more informative than they will be on a new signal.
    sources = np.empty((*whitened.shape[:2], filters.shape[2]), np.complex64)
    for fold, each in enumerate(fold_filters):
        sources[:, labels.folds == fold] = whitened[:, labels.folds == fold] @ each
    features = _compute_log_powers(np.concatenate([sources, whitened], axis=-1), states)

    # The baseline discounts imagery, which the first pass has to locate.
    weights = np.ones((len(features), 1), np.float32)
    scores = np.empty((len(features), 1 + len(commands) * len(durations)))
    for _ in range(2):
        bounded, scales = _bound_deviations(features, weights, frames, states)
        *held_out, discriminant = _fit_discriminants(bounded, scales, labels, len(whiteners))
        for fold, each in enumerate(held_out):
            scores[labels.folds == fold] = each.compute_scores(bounded[labels.folds == fold])
        estimate = StateFilter(states, discriminant.coefficients[1]).update(scores)
        weights = estimate.baseline_weights.astype(np.float32)

    all_filters = np.concatenate([whiteners @ filters, whiteners], axis=-1)
    return EvidenceDetector(
        replace(channel_powers, filters=all_filters.view(float)),
        (weights.T @ features)[0] / weights.sum(),
        discriminant,
        states,
        measure_operating_curve(
            frames.times, estimate.evidence, frames.is_rest, frames.cues, commands
        ),
        edges,
    )


def _calibrate_on_decoder(
    model: BaseModel, recordings: Sequence[Recording], frames: Frames, powers: spectra.BandPowers
) -> EvidenceDetector | None:
    """Take a command to be a typical desynchronization, with a rise of its log probability."""
    decoder, preprocessing, commands = model.decoder, model.preprocessing, get_commands(model)

    def compute_features(segments: Array) -> Array:
        batches = np.array_split(segments, 1 + len(segments) // 64)
        features = [decoder.transform_unchecked(preprocessing.finish_segments(b)) for b in batches]
        return center_log_probabilities(decoder.compute_probabilities(np.concatenate(features)))

    n_times = preprocessing.n_segment_times
    if not (windows := extract_frames(model, recordings, preprocessing, n_times, compute_features)):
        return None
    states = StateModel(len(commands), get_frame_step(model) / preprocessing.output_sfreq, (3.5,))
    outputs = [np.interp(frames.times, windows.times, column) for column in windows.values.T]
    features = np.column_stack([_compute_log_powers(frames.values, states), *outputs])
    ch_names, n_frequencies = [model.ch_names[i] for i in powers.channels], len(powers.filters)
    effects = np.array([unlabeled.assume_band_powers(c, ch_names, n_frequencies) for c in commands])
    means = np.hstack([effects, unlabeled.DECODER_EFFECT * np.equal.outer(commands, model.classes)])
    n_powers, weights = effects.shape[1], np.ones((len(features), 1))
    counts = np.full(len(commands), unlabeled.PRIOR_TRIALS)
    folds = np.arange(len(features)) * N_FOLDS // len(features)

    def fit_discriminant(rows: Array, scales: Array) -> Discriminant:
        precision = unlabeled.DECODER_PRECISION * np.eye(features.shape[1])
        covariance = np.cov(rows[:, :n_powers].T) + unlabeled.RIDGE * np.eye(n_powers)
        precision[:n_powers, :n_powers] = np.linalg.inv(covariance)
        return Discriminant(scales, 0 * scales, means[:, None], precision, counts)

    for _ in range(2):
        bounded, scales = _bound_deviations(features, weights, frames, states)
        discriminant = fit_discriminant(bounded, scales)
        # Scores vary less on the frames that gave the covariance, which would lower the threshold.
        scores = [
            fit_discriminant(bounded[folds != fold], scales).compute_scores(bounded[folds == fold])
            for fold in range(N_FOLDS)
        ]
        estimate = StateFilter(states, discriminant.coefficients[1]).update(np.concatenate(scores))
        weights = estimate.baseline_weights
    # The decoder was fitted on these trials, so they give no forecast.
    curve = measure_operating_curve(frames.times, estimate.evidence, frames.is_rest, [], commands)
    baseline = features[frames.is_rest].mean(axis=0)
    edges = sum(model.window) / 2, model.window[1] + 1  # From when half of the window is imagery.
    return EvidenceDetector(powers, baseline, discriminant, states, curve, edges)


def _compute_log_powers(filtered: Array, states: StateModel) -> Array:
    powers = spectra.compute_powers(filtered)
    n_frames = spectra.BandPowers.smoothing_seconds / states.frame_seconds
    return LogPowerSmoother(n_frames, powers[:16].mean(axis=0)).transform(powers)


def _choose_phase_edges(model: BaseModel, frames: Frames) -> tuple[float, ...]:
    first = max(model.window[0], MIN_LATENCY_SECONDS)
    end = max(float(np.median([cue.end - cue.onset for cue in frames.cues])), first + 0.5)
    return *(first + start for start in PHASE_STARTS if first + start <= end - 0.5), end


def _label_frames(frames: Frames, commands: Sequence[str], edges: Sequence[float]) -> _FrameLabels:
    onsets, ends = np.array([cue[:2] for cue in frames.cues]).T
    trial_commands = np.array([commands.index(cue.label) for cue in frames.cues])
    # A fold is a contiguous part of each class's trials, so that it holds every class.
    trial_folds = np.empty(len(onsets), int)
    for command in range(len(commands)):
        trials = np.flatnonzero(trial_commands == command)
        trial_folds[trials] = np.arange(len(trials)) * N_FOLDS // len(trials)
    trials = np.maximum(np.searchsorted(onsets, frames.times) - 1, 0)
    phases = np.searchsorted(edges, frames.times - onsets[trials]) - 1
    in_trial = (phases >= 0) & (phases < len(edges) - 1) & (frames.times <= ends[trials])
    follows_cue = (frames.times > onsets[trials]) & (phases < 0)
    outside = np.where(frames.is_rest & ~follows_cue, _REST, _UNLABELED)
    frame_commands = np.where(in_trial, trial_commands[trials], outside)
    folds = trial_folds[trials]
    is_rest = frame_commands == _REST
    if np.bincount(folds[is_rest], minlength=1).max() > is_rest.sum() / 2:  # Rest is one block.
        folds[is_rest] = np.arange(is_rest.sum()) * N_FOLDS // is_rest.sum()
    return _FrameLabels(
        frame_commands, np.where(in_trial, phases, 0), folds, np.bincount(trial_commands)
    )


def _can_fit_folds(labels: _FrameLabels, n_commands: int, n_phases: int) -> bool:
    """Whether rest and each phase of each command have usable frames in at least two folds."""
    is_labeled = labels.commands != _UNLABELED
    cells = np.unique(np.column_stack(labels[:3])[is_labeled][::2], axis=0)
    fold_counts = np.unique(cells[:, :2], axis=0, return_counts=True)[1]
    return bool(np.sum(fold_counts > 1) == 1 + n_commands * n_phases)


def _fit_fold_filters(whitened: Array, labels: _FrameLabels, n_commands: int) -> Array:
    """Fit spatial filters without each fold, and lastly on all of them."""
    frames = np.flatnonzero(labels.commands != _UNLABELED)[::2]
    cells = [
        [
            frames[(labels.commands[frames] == command) & (labels.folds[frames] == fold)]
            for command in range(_REST, n_commands)
        ]
        for fold in range(N_FOLDS + 1)
    ]
    sums = np.array([[spectra.sum_cross_spectra(whitened[:, c]) for c in row] for row in cells])
    counts = np.array([list(map(len, row)) for row in cells])[..., None, None, None]
    means = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts)
    filters = np.array([spectra.fit_spatial_filters(each) for each in means], np.complex64)
    # With equal mean log amplitudes, the features do not jump from one fold's frames to the next.
    amplitudes = np.abs(whitened[:, frames[:: 1 + len(frames) // 1000]] @ filters) + 1e-3
    return filters / np.exp(np.log(amplitudes).mean(axis=2, keepdims=True))


def _bound_deviations(
    features: Array, weights: Array, frames: Frames, states: StateModel
) -> tuple[Array, Array]:
    """Return the bounded deviations from each recording's running baseline, and their scales."""
    n_frames = states.baseline_seconds / states.frame_seconds
    deviations = np.concatenate(
        [
            Baseline(n_frames, features[rows][: round(n_frames)].mean(axis=0)).subtract(
                features[rows], weights[rows]
            )
            for rows in frames.recordings
        ]
    )
    scales = SCALE_FACTOR * deviations[::5].std(axis=0) + 1e-3
    deviations /= scales
    return np.tanh(deviations, out=deviations), scales


def _fit_discriminants(
    bounded: Array, scales: Array, labels: _FrameLabels, n_frequencies: int
) -> list[Discriminant]:
    """Fit a discriminant without each fold, and lastly on all of them."""
    n_commands, n_phases = labels.commands.max() + 1, labels.phases.max() + 1
    rows = np.flatnonzero(labels.commands != _UNLABELED)[::2]  # Adjacent frames mostly overlap.
    states = np.maximum(1 + labels.commands * n_phases + labels.phases, 0)
    identity, moments = np.eye(1 + n_commands * n_phases, dtype=np.float32), []
    for fold in range(N_FOLDS + 1):
        in_fold = rows[labels.folds[rows] == fold]
        design = np.hstack([identity[states[in_fold]], bounded[in_fold]])
        moments.append(design.T @ design)
    discriminants, n_states = [], len(identity)
    for moment in np.subtract(np.sum(moments, axis=0), moments):
        counts, sums = moment.diagonal()[:n_states, None], moment[:n_states, n_states:]
        means = sums / counts
        covariance = (moment[n_states:, n_states:] - means.T @ sums) / counts.sum()
        phase_means = means[1:].reshape(n_commands, n_phases, -1)
        effects = phase_means.mean(axis=1) - means[0]
        shrinkage = SHRINKAGE_TRIALS / labels.trial_counts.mean()
        precision = _estimate_precision(covariance, effects, shrinkage, n_frequencies)
        discriminants.append(
            Discriminant(scales, means[0], phase_means, precision, labels.trial_counts)
        )
    return discriminants


def _estimate_precision(
    covariance: Array, effects: Array, shrinkage: float, n_frequencies: int
) -> Array:
    """Invert `covariance` with a ridge that spares the features that a first fit finds relevant.

    This is one step of automatic relevance determination. Few features carry a subject's imagery,
    and with few trials the noise of the others would swamp them.
    """
    variances = covariance.diagonal() + 1e-3
    weights = np.linalg.solve(covariance + np.diag(shrinkage * variances), effects.T)
    relevance = (np.square(weights).sum(axis=1) * variances).reshape(n_frequencies, -1)
    relevance = (spectra.make_coupling(n_frequencies) @ relevance).ravel() + 1e-12
    ridge = shrinkage * variances / (relevance / relevance.mean() + MIN_RELEVANCE)
    return np.linalg.inv(covariance + np.diag(ridge).astype(covariance.dtype))
