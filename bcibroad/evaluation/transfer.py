"""Source subjects: what each contributes to others' decoders, and whether they can be pooled."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcibroad.data.alignment import EuclideanAlignment, compute_reference_covariance
from bcibroad.data.channels import normalize_channel_name
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.decoding.decoder import Decoder
from bcibroad.decoding.transfer import SourceSubject, summarize_subject
from bcibroad.evaluation.subject import Subject
from bcibroad.model_selection.duplicates import compute_fingerprints, find_duplicates
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError


class SourceSummary(NamedTuple):
    """A source subject's feature summaries, and the mean covariance before alignment."""

    subject: SourceSubject
    reference: Array


class SubjectProfile(NamedTuple):
    """The properties that decide whether a subject can be pooled with others."""

    ch_names: tuple[str, ...]
    sfreq: float
    classes: tuple[str, ...]
    fingerprints: Array


def summarize_source(
    subject: Subject, decoders: Iterable[Decoder], *, align: bool
) -> tuple[SourceSummary, SubjectProfile]:
    """Summarize a subject once for all targets. With ``align``, each session is whitened first."""
    trials, cached = subject.trials, subject.cached
    if align:
        X = np.empty_like(trials.X)
        for session in np.unique(trials.session):
            rows = trials.session == session
            X[rows] = EuclideanAlignment().fit_transform(trials.X[rows])
        cached = cached.with_signals(X)
    classes, fingerprints = tuple(subject.classes.tolist()), compute_fingerprints(trials.X)
    return (
        SourceSummary(summarize_subject(decoders, cached), compute_reference_covariance(trials.X)),
        SubjectProfile(trials.ch_names, trials.sfreq, classes, fingerprints),
    )


def find_incompatible_subjects(profiles: Mapping[str, SubjectProfile]) -> dict[str, str]:
    """Return the reason for each subject who differs too much from the majority to be pooled."""
    classes = Counter(p.classes for p in profiles.values()).most_common(1)[0][0]
    channels = {name: set(map(normalize_channel_name, p.ch_names)) for name, p in profiles.items()}
    counts = Counter(channel for names in channels.values() for channel in names)
    majority_channels = {channel for channel, count in counts.items() if 2 * count > len(profiles)}
    reasons = {}
    for name, profile in profiles.items():
        if profile.classes != classes:
            reasons[name] = (
                f"The classes are {', '.join(profile.classes)} here, and {', '.join(classes)} for "
                "most subjects. Give them the same names with `events`."
            )
        elif 2 * len(majority_channels & channels[name]) <= len(majority_channels):
            reasons[name] = "Most of the channels that the other subjects share are missing here."
    return reasons


def find_common_format(profiles: Sequence[SubjectProfile]) -> Preprocessing:
    """Return the most frequent rate, and the channels that all have, in the order of the first."""
    first, *others = (profile.ch_names for profile in profiles)
    common = set(map(normalize_channel_name, first))
    common.intersection_update(*(map(normalize_channel_name, names) for names in others))
    if not common:
        raise InputError("The subjects have no channel in common.")
    sfreq = Counter(profile.sfreq for profile in profiles).most_common(1)[0][0]
    ch_names = [name for name in first if normalize_channel_name(name) in common]
    return Preprocessing(None, None, sfreq, ch_names)


def find_duplicate_subjects(profiles: Mapping[str, SubjectProfile]) -> dict[str, str]:
    """Return the reason for each subject who has trials of an earlier one."""
    n_times = min(profile.fingerprints.shape[2] for profile in profiles.values())
    fingerprints = [profile.fingerprints[..., :n_times] for profile in profiles.values()]
    names = np.repeat(list(profiles), list(map(len, fingerprints)))
    return {
        later: f"The same trials are also given for subject {earlier}. Give each recording once."
        for earlier, later in names[find_duplicates(np.concatenate(fingerprints))].tolist()
        if earlier != later
    }
