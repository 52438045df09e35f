"""How Riemannian broad learning combines source subjects with the target subject."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcibroad.features.base import Fold, LabeledArray, has_enough_trials
from bcibroad.features.groups import MAX_SOURCES
from bcibroad.features.spectra import Passband
from bcibroad.features.views.base import View
from bcibroad.utils.arrays import Array

#: Limits on the source trials in a fit. Subjects, and then their trials, are drawn at random.
MAX_SOURCE_SUBJECTS, MAX_SOURCE_TRIALS = 30, 1400
#: All source subjects together weigh at most as much as this many of the target's trials.
SOURCE_WEIGHT_IN_TRIALS = 300
#: A source subject's trial weighs at most this fraction of one of the target's.
MAX_SOURCE_WEIGHT = 0.5
#: Fewer source subjects than this cannot select the broadband sources among `MAX_SOURCES` channels.
MIN_SUBJECTS = 10
#: With fewer target trials, the inner fold holds out source subjects.
MIN_TARGET_TRIALS = 40


class SubjectSpectra(NamedTuple):
    """One subject's labeled spectra, without the coefficients above the passband."""

    trials: LabeledArray
    passband: Passband
    n_times: int


def truncate_spectra(trials: LabeledArray, passband: Passband) -> SubjectSpectra:
    """Keep a margin above the passband, since the pooled passband may end later."""
    kept = trials.X[..., : passband.stop + passband.stop // 8].copy()
    return SubjectSpectra(trials._replace(X=kept), passband, trials.X.shape[-1])


def pool_spectra(
    target: LabeledArray, folds: Sequence[Fold], sources: Sequence[SubjectSpectra], seed: int
) -> tuple[LabeledArray, Passband, list[Fold]]:
    """Return the weighted trials of all subjects, their median passband, and inner folds."""
    passbands = [source.passband for source in sources]
    start, stop, duration, tmin = np.median(passbands, axis=0).tolist()
    passband = Passband(int(start), int(stop), duration, tmin)
    rng = np.random.default_rng(seed)
    drawn = rng.permutation(len(sources))[:MAX_SOURCE_SUBJECTS].tolist()
    subjects = [sources[index].trials for index in drawn]
    fraction = MAX_SOURCE_TRIALS / sum(len(subject.X) for subject in subjects)
    if fraction < 1:
        subjects = [_draw_trials(subject, fraction, rng) for subject in subjects]
    ends = np.cumsum([len(subject.X) for subject in subjects])
    subjects, n_source_trials = [*subjects, target], ends[-1]

    y_encoded = np.concatenate([subject.y_encoded for subject in subjects])
    spectra = np.zeros((len(y_encoded), subjects[0].X.shape[1], passband.stop), np.float32)
    for subject, rows in zip(subjects, np.split(spectra, ends), strict=True):
        if len(rows):
            rows[..., : subject.X.shape[-1]] = subject.X[..., : passband.stop]
    weights = np.ones(len(y_encoded))
    weights[:n_source_trials] = min(SOURCE_WEIGHT_IN_TRIALS / n_source_trials, MAX_SOURCE_WEIGHT)

    if folds and len(target.X) >= MIN_TARGET_TRIALS:
        held_out = [n_source_trials + validation for _, validation in folds]
        training = [np.append(np.arange(n_source_trials), n_source_trials + t) for t, _ in folds]
    else:  # A quarter of the subjects, or of the only subject's trials.
        n_held_out = ends[(len(ends) - 1) // 4] if len(ends) > 1 else math.ceil(ends[0] / 4)
        held_out, training = [np.arange(n_held_out)], [np.arange(n_held_out, len(y_encoded))]
    return (
        LabeledArray(spectra, y_encoded, weights),
        passband,
        _drop_small_folds(list(zip(training, held_out, strict=True)), y_encoded),
    )


def adapt_views(
    views: dict[str, View], n_subjects: int, n_target_trials: int, n_channels: int
) -> None:
    """Weaken the projections, since the directions that they select differ between subjects."""
    target_fraction = n_target_trials / (n_target_trials + SOURCE_WEIGHT_IN_TRIALS)
    bank = views["filter bank"]
    bank.set_params(
        contrast=target_fraction * bank.contrast,
        n_windows=math.ceil(bank.n_windows / 2),
        max_features=2 * bank.max_features,
    )
    if n_subjects < MIN_SUBJECTS and n_channels <= MAX_SOURCES:
        broadband = views["broadband"]
        broadband.set_params(contrast=target_fraction * broadband.contrast, rank=n_channels)


def _draw_trials(subject: LabeledArray, fraction: float, rng: np.random.Generator) -> LabeledArray:
    """Return a random fraction of each class."""
    y_encoded = subject.y_encoded
    classes = (np.flatnonzero(y_encoded == label) for label in np.unique(y_encoded))
    drawn = [rng.permutation(rows)[: math.ceil(fraction * len(rows))] for rows in classes]
    return subject.take(np.sort(np.concatenate(drawn)))


def _drop_small_folds(folds: list[Fold], y_encoded: Array) -> list[Fold]:
    return [fold for fold in folds if has_enough_trials(y_encoded[fold[0]], y_encoded.max() + 1)]
