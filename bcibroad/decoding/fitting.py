"""The work that all decoders share when they are fitted on the same trials."""

from collections.abc import Sequence
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from bcibroad.data.alignment import compute_matrix_power, compute_reference_covariance
from bcibroad.decoding.adapters import TransformerStep, make_step, make_step_key
from bcibroad.decoding.inputs import CachedTrials, check_classes
from bcibroad.decoding.prior import PRIOR_CLASSES
from bcibroad.decoding.transfer import SourceSubject
from bcibroad.features.base import FeatureStep, Fold, FoldedFeatures
from bcibroad.model_selection.splitters import make_inner_folds
from bcibroad.utils.arrays import Array, subsample_rows
from bcibroad.utils.errors import InputError

#: Training trials in the mean covariance of a decoder that does not align.
MAX_REFERENCE_TRIALS = 40


class FittedStep(NamedTuple):
    step: FeatureStep
    features: FoldedFeatures
    seconds: float


class TrainingSet:
    """Usable training trials and source subjects, with the feature steps fitted on them so far.

    The parameters are those of `fit_decoders`.
    """

    def __init__(
        self,
        training: CachedTrials,
        sources: Sequence[SourceSubject] = (),
        align_on: CachedTrials | None = None,
        classes: Array | None = None,
    ) -> None:
        self.trials, self.left_out = training.drop_unusable()
        self.sources = sources
        if sources:
            classes = sources[0].classes
            if any(not np.array_equal(source.classes, classes) for source in sources):
                raise InputError("All source subjects must have the same classes.")
        elif classes is None and not len(training):
            classes = np.array(PRIOR_CLASSES[:2])
        self.classes = check_classes(self.trials.get_labels(), 1) if classes is None else classes

        self._align_on = None if align_on is None else align_on.drop_unusable()[0]
        #: The trials that define the target's mean covariance, as the feature steps see them.
        self.reference_trials = self.trials
        self.whitener = None
        if self._align_on is not None:
            if not len(self._align_on):
                raise InputError("Every trial of the target is flat.")
            self.amplitude = self._align_on.amplitude
            self.whitener = compute_matrix_power(self.reference)
            self.trials = self.trials.with_signals(self.whitener @ self.trials.X)
            self.reference_trials = self._align_on.with_signals(self.whitener @ self._align_on.X)
        elif len(self.trials):
            self.amplitude = self.trials.amplitude
        else:  # Without any trial of the target, the caller has aligned all input, or none.
            self.amplitude = float(np.median([source.amplitude for source in sources] or 1))

        self._folds: dict[int, list[Fold]] = {}
        self._fitted_steps: dict[tuple[str, int], FittedStep] = {}

    @cached_property
    def reference(self) -> Array:
        """The target's mean covariance before whitening. Evaluation never pays for it."""
        if self._align_on is not None:
            return compute_reference_covariance(self._align_on.X)
        X = self.trials.cache.X[subsample_rows(self.trials.rows, MAX_REFERENCE_TRIALS)]
        return compute_reference_covariance(X) if len(X) else self.amplitude**2 * np.eye(X.shape[1])

    @property
    def min_class_size(self) -> int:
        y_encoded = self.trials.encode_labels(self.classes)
        return int(np.bincount(y_encoded, minlength=len(self.classes)).min())

    def fit_step(self, features: Any, seed: int) -> FittedStep:
        """Fit a clone of ``features`` on each inner fold and on all trials, or reuse that fit."""
        start = perf_counter()
        if not self.sources:
            check_classes(self.trials.get_labels(), 2)
        step = make_step(features, self.trials.sfreq, self.trials.tmin)
        key = make_step_key(step)
        if (key, seed) not in self._fitted_steps or isinstance(step, TransformerStep):
            target = self.trials.precompute_features(step, self.classes)
            if seed not in self._folds:
                self._folds[seed] = make_inner_folds(target.y_encoded, self.trials.groups, seed)
            summaries = [source.summaries[key] for source in self.sources]
            folded = step.fit_folds(target, self._folds[seed], summaries, seed)
            self._fitted_steps[key, seed] = FittedStep(step, folded, perf_counter() - start)
        return self._fitted_steps[key, seed]
