"""The checked input of decoders, with the feature work that folds, runs and decoders share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d

from bcibroad.data.alignment import EuclideanAlignment
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import (
    check_amplitude,
    compute_amplitude,
    compute_trial_amplitudes,
    find_artifact_trials,
    find_flat_trials,
)
from bcibroad.data.trials import Trials
from bcibroad.decoding.adapters import make_step_key
from bcibroad.features.base import FeatureStep, LabeledArray
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: One trial that is this many times larger than the training trials is in another unit, since no
#: artifact is as large. One that is as much smaller counts as flat.
MAX_TRIAL_AMPLITUDE_RATIO = 1e4


class SignalCache:
    """Trials of shape (n_trials, n_channels, n_times), and label-free results for each."""

    def __init__(self, X: Array) -> None:
        self.X = X
        self.is_flat = find_flat_trials(X)
        self._precomputed: dict[str, Array] = {}

    @cached_property
    def amplitudes(self) -> Array:
        return compute_trial_amplitudes(self.X)

    def precompute_features(self, step: FeatureStep, rows: Array) -> Array:
        """Return ``step.precompute_features`` of ``rows``, none of which may be flat."""
        if (key := make_step_key(step)) not in self._precomputed:
            X = select_rows(self.X, np.flatnonzero(~self.is_flat))
            self._precomputed[key] = step.precompute_features(X) if len(X) else X
        return select_rows(self._precomputed[key], np.cumsum(~self.is_flat)[rows] - 1)


@dataclass(frozen=True, eq=False)
class CachedTrials:
    """Checked, preprocessed trials whose subsets share the work of each feature step.

    Every method of `Decoder` accepts them in place of `Trials`.

    Attributes
    ----------
    cache : SignalCache
    rows : ndarray of shape (n_trials,)
        Index of each trial into the cache.
    y : ndarray of shape (n_trials,) or None
    groups : TrialGroups
        The blocks and neighbors that inner folds keep together.
    preprocessing : Preprocessing
        What has been applied. A field that is unknown is None.
    tmin : float
        Seconds from the cue to the first sample.
    positions : ndarray of shape (n_channels, 2) or None
        As in `Trials`.
    """

    cache: SignalCache
    rows: Array
    y: Array | None
    groups: TrialGroups
    preprocessing: Preprocessing
    tmin: float = 0.0
    positions: Array | None = None
    _features: dict[FeatureStep, Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_trials(
        cls, trials: Trials, y: ArrayLike | None = None, groups: TrialGroups | None = None
    ) -> CachedTrials:
        """Wrap ``trials``. By default ``y`` is their labels, and ``groups`` follows from them."""
        labels = trials.y if y is None and trials.has_labels else y
        if labels is not None:
            labels = column_or_1d(labels)
            check_consistent_length(trials.X, labels)
        if groups is None and labels is not None and trials.preprocessing.sfreq:
            groups = TrialGroups.from_trials(trials, labels)
        groups = groups or TrialGroups.from_count(len(trials))
        cache, rows = SignalCache(trials.X), np.arange(len(trials))
        return cls(cache, rows, labels, groups, trials.preprocessing, trials.tmin, trials.positions)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Any) -> CachedTrials:
        return self.take(rows)

    @cached_property
    def X(self) -> Array:
        """The signals, of shape (n_trials, n_channels, n_times)."""
        return select_rows(self.cache.X, self.rows)

    @property
    def sfreq(self) -> float | None:
        return self.preprocessing.output_sfreq if self.preprocessing.sfreq else None

    @property
    def is_flat(self) -> Array:
        return self.cache.is_flat[self.rows]

    @cached_property
    def amplitude(self) -> float:
        """The typical standard deviation of a channel."""
        return compute_amplitude(self.cache.X[subsample_rows(self.rows[~self.is_flat], 15)])

    @cached_property
    def trial_amplitudes(self) -> Array:
        """The standard deviation of each channel, of shape (n_trials, n_channels)."""
        return self.cache.amplitudes[self.rows]

    def take(self, rows: Any, groups: TrialGroups | None = None) -> CachedTrials:
        """Return the trials at these indices, mask or slice, optionally with other ``groups``."""
        return replace(
            self,
            rows=self.rows[rows],
            y=None if self.y is None else self.y[rows],
            groups=self.groups[rows] if groups is None else groups,
        )

    def with_labels(self, y: ArrayLike) -> CachedTrials:
        """Return the same signals with other labels. The cache is shared."""
        return replace(self, y=np.asarray(y))

    def with_signals(self, X: Array) -> CachedTrials:
        """Return the same trials with other signals, such as aligned ones, and a new cache."""
        return replace(self, cache=SignalCache(X), rows=np.arange(len(X)))

    def align(self, target: Array | None = None) -> CachedTrials:
        """Map the trials' mean covariance onto ``target``, or onto the identity."""
        return self.with_signals(EuclideanAlignment(target=target).fit_transform(self.X))

    def concatenate(self, later: CachedTrials) -> CachedTrials:
        """Append the trials of another recording. The result has labels only if both do."""
        joined = self.with_signals(np.concatenate([self.X, later.X]))
        y = None if self.y is None or later.y is None else np.concatenate([self.y, later.y])
        return replace(joined, y=y, groups=self.groups.concatenate(later.groups))

    def drop_unusable(self) -> tuple[CachedTrials, dict[str, int]]:
        """Return the trials that are fit for training, and the count of the others by reason."""
        kept = np.flatnonzero(~self.is_flat)
        is_artifact = find_artifact_trials(self.trial_amplitudes[kept])
        counts = {"flat": len(self) - len(kept), "gross artifact": int(is_artifact.sum())}
        left_out = {reason: count for reason, count in counts.items() if count}
        return (self[kept[~is_artifact]] if left_out else self), left_out

    def find_decodable_rows(self, amplitude: float) -> Array:
        """Return the rows that hold a signal, after checking their unit against ``amplitude``."""
        rows = np.flatnonzero(~self.is_flat)
        if not len(rows):
            return rows
        check_amplitude(self.amplitude, amplitude)
        ratios = self.trial_amplitudes[rows] / amplitude
        medians = np.median(ratios, axis=1)
        if medians.max() > MAX_TRIAL_AMPLITUDE_RATIO:
            check_amplitude(medians.max(), 1.0, f"The samples of trial {rows[medians.argmax()]}")
        return rows[ratios.max(axis=1) > 1 / MAX_TRIAL_AMPLITUDE_RATIO]

    def get_labels(self) -> Array:
        """Return ``y``, or raise `InputError` if the trials are unlabeled."""
        if self.y is None and len(self):
            raise InputError("X has no labels, so the decoder requires y to be passed.")
        return np.empty(0) if self.y is None else self.y

    def encode_labels(self, classes: Array) -> Array:
        """Return the index of each label into the sorted ``classes``."""
        y = self.get_labels()
        if unknown := sorted(set(y.tolist()) - set(classes.tolist())):
            raise InputError(
                f"The target's trials have the labels {unknown}, but the classes of the other "
                f"trials are {classes.tolist()}."
            )
        return np.searchsorted(classes, y) if len(y) else np.empty(0, int)

    def precompute_features(self, step: FeatureStep, classes: Array) -> LabeledArray:
        """Return the step's label-free features with the encoded labels. No trial may be flat."""
        precomputed = self.cache.precompute_features(step, self.rows) if len(self) else self.X
        return LabeledArray(precomputed, self.encode_labels(classes))

    def compute_features(self, step: FeatureStep) -> Array:
        """Return a fitted step's features of the non-flat trials, computed once for each step."""
        if step not in self._features:
            precomputed = self.cache.precompute_features(step, self.rows[~self.is_flat])
            self._features[step] = step.transform_precomputed(precomputed)
        return self._features[step]


def select_rows(array: Array, rows: Array) -> Array:
    """Return ``array[rows]``, as a view if the indices are consecutive."""
    if len(rows) and (np.diff(rows) == 1).all():
        return array[rows[0] : rows[-1] + 1]
    return array[rows]


def check_classes(labels: Array, min_count: int, name: str = "The training trials") -> Array:
    """Return the sorted classes, if there are two or more with ``min_count`` trials each."""
    classes, counts = np.unique(labels, return_counts=True)
    if labels.dtype.kind not in "iuUb":  # These types are always valid, and the check is slow.
        check_classification_targets(labels)
    listing = format_list(f"{label} ({n})" for label, n in zip(classes, counts, strict=True))
    if len(classes) < 2:
        found = f"one class only, {listing}" if listing else "no usable trial"
        raise InputError(f"{name} hold {found}. At least two classes are required.")
    if counts.min() < min_count:
        raise InputError(
            f"{name} are too few: {listing}. Each class needs at least {min_count} trials."
        )
    return classes
