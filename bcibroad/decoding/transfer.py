"""Transfer learning: summaries of source subjects, which are computed once for all targets."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from bcibroad.data.trials import Trials, concatenate_trials
from bcibroad.decoding.adapters import make_step, make_step_key
from bcibroad.decoding.inputs import CachedTrials
from bcibroad.utils.arrays import Array


class SourceSubject(NamedTuple):
    """What decoders need of a source subject's labeled trials."""

    #: The result of `FeatureStep.summarize`, by `make_step_key`.
    summaries: dict[str, Any]
    #: The labels that the summaries' class indices stand for.
    classes: Array
    n_trials: int
    #: The typical standard deviation of a channel.
    amplitude: float


def summarize_subject(
    decoders: Iterable[BaseEstimator], trials: CachedTrials, classes: Array | None = None
) -> SourceSubject:
    """Summarize a source subject for the feature step of each of ``decoders``.

    Parameters
    ----------
    decoders : iterable of Decoder
    trials : CachedTrials
        Labeled trials, already aligned if the target's will be.
    classes : ndarray of shape (n_classes,), default=None
        The sorted classes of the study. By default, those of ``trials``.

    Returns
    -------
    source : SourceSubject
    """
    classes = np.unique(trials.get_labels()) if classes is None else classes
    trials = trials.drop_unusable()[0]
    steps = (make_step(decoder.features, trials.sfreq, trials.tmin) for decoder in decoders)
    summaries = {
        key: step.summarize(trials.precompute_features(step, classes))
        for key, step in {make_step_key(step): step for step in steps}.items()
    }
    return SourceSubject(summaries, classes, len(trials), trials.amplitude)


def fit_with_sources[D: BaseEstimator](
    decoder: D, target: Trials, sources: Sequence[Trials] = (), *, labeled: bool = True
) -> D:
    """Fit a clone of ``decoder`` on ``target`` and ``sources``, one `Trials` for each subject.

    If ``labeled`` is False, ``target`` serves only for Euclidean alignment.
    """
    if not sources:
        return clone(decoder).fit(target)
    subjects = np.repeat(np.arange(len(sources)), [len(source) for source in sources])
    target_params = {"X_target_labeled" if labeled else "X_target_unlabeled": target}
    return clone(decoder).fit(concatenate_trials(sources), subjects=subjects, **target_params)
