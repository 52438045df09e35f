"""One subject's validated trials, with the work that all folds and runs share."""

from dataclasses import dataclass, replace

import numpy as np

from bcibroad.data.quality import check_amplitude, compute_amplitude
from bcibroad.data.trials import Trials
from bcibroad.decoding.inputs import CachedTrials, check_classes
from bcibroad.model_selection.design import TrialLayout
from bcibroad.model_selection.duplicates import (
    compute_fingerprints,
    find_overlaps,
    select_duplicates,
)
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

MIN_TRIALS_PER_CLASS = 4


@dataclass(frozen=True)
class Subject:
    """Trials that can give a leakage-free score.

    Attributes
    ----------
    trials : Trials
        With the true labels.
    classes : ndarray of shape (n_classes,)
        The sorted class names.
    y_encoded : ndarray of shape (n_trials,)
        Indices into ``classes``, which may have been permuted.
    layout : TrialLayout
    groups : TrialGroups
    cached : CachedTrials
        The decoders' input, labeled with ``classes[y_encoded]``.
    """

    trials: Trials
    classes: Array
    y_encoded: Array
    layout: TrialLayout
    groups: TrialGroups
    cached: CachedTrials

    @classmethod
    def from_trials(
        cls, trials: Trials, *, independent_trials: bool = False, unfiltered: Trials | None = None
    ) -> Subject:
        """Validate ``trials``, or raise `InputError`.

        ``unfiltered`` are the stored epochs that they were cut from. Shared samples are searched
        for in those, where no filter transient hides them.
        """
        labels = trials.y.astype(str)
        name = "The training trials" if trials.is_test.any() else "The trials"
        try:
            classes = check_classes(labels[~trials.is_test], MIN_TRIALS_PER_CLASS, name)
        except InputError as error:
            reasons = _format_left_out(trials)
            raise InputError(f"{error} Left out: {reasons}." if reasons else str(error)) from None
        if len(unseen := np.setdiff1d(labels, classes)):
            raise InputError(
                f"The test trials have the class {format_list(unseen)}, but no training trial does."
            )
        y_encoded = np.searchsorted(classes, labels)
        _check_units(trials)
        overlaps = find_overlaps(_compute_fingerprints(trials, unfiltered))
        _check_duplicates(trials, select_duplicates(overlaps))
        layout = TrialLayout.from_trials(trials, overlaps, independent_trials=independent_trials)
        groups = TrialGroups.from_layout(layout, y_encoded)
        cached = CachedTrials.from_trials(trials, labels, groups)
        return cls(trials, classes, y_encoded, layout, groups, cached)

    def find_groups(self, rows: Array) -> TrialGroups:
        """Find the groups among ``rows`` without reading the label of any other trial."""
        return TrialGroups.from_layout(self.layout[rows], self.trials.y[rows])

    def permute_labels(self, rng: np.random.Generator) -> Subject:
        """Return the subject with labels from the null distribution of the design."""
        y_encoded = self.groups.permute_labels(self.y_encoded, rng)
        return replace(
            self, y_encoded=y_encoded, cached=self.cached.with_labels(self.classes[y_encoded])
        )

    @property
    def notes(self) -> tuple[str, ...]:
        """What was inferred, dropped or repaired, and what the design implies for the score."""
        trials = self.trials
        notes = list(trials.notes)
        if total := sum(trials.left_out.values()):
            noun = "trial" if total == 1 else "trials"
            notes.append(f"{total} {noun} left out ({_format_left_out(trials)}).")
        if channels := trials.left_out_channels:
            reasons = ", ".join(f"{name} ({reason})" for name, reason in channels.items())
            notes.append(f"Channels left out: {reasons}.")
        for reason, count in self.cached[~trials.is_test].drop_unusable()[1].items():
            notes.append(f"Left out of training, but scored where tested: {count} ({reason}).")
        return (*notes, *self.design_notes)

    @property
    def design_notes(self) -> tuple[str, ...]:
        """How crops, blocks and unequal runs were handled."""
        notes = []
        if crop_count := np.count_nonzero(self.layout.component >= 0):
            notes.append(
                f"{crop_count} rows share samples with other rows, as crops do. No row is tested "
                "on a decoder that was trained on its samples."
            )
        if (block_count := self.groups.count_blocks()) > 1:
            notes.append(
                f"The classes were recorded in {block_count} blocks. No fold splits a block, and "
                "the interval counts blocks, not trials."
            )
        sides = (self.trials.is_test == side for side in np.unique(self.trials.is_test))
        weights = (
            self.groups[side].compute_balancing_weights(self.y_encoded[side]) for side in sides
        )
        if any(side_weights is not None for side_weights in weights):
            notes.append(
                "The class proportions differ between runs or over time, which a decoder could "
                "exploit. So scores count every class equally within each run or segment, and "
                "training trials are subsampled where the difference is large."
            )
        return tuple(notes)


def _format_left_out(trials: Trials) -> str:
    return ", ".join(f"{count} {reason}" for reason, count in trials.left_out.items())


def _check_units(trials: Trials) -> None:
    first, *others = files = np.unique(trials.file)
    amplitudes = {
        file: compute_amplitude(trials.X[np.flatnonzero(trials.file == file)[:20]])
        for file in files
    }
    for file in others:
        names = f"The trials of {trials.files[file]}", f"those of {trials.files[first]}"
        check_amplitude(amplitudes[file], amplitudes[first], *names)


def _compute_fingerprints(trials: Trials, unfiltered: Trials | None) -> Array:
    if unfiltered is not None and unfiltered.sfreq == trials.sfreq:
        index = {
            key: row for row, key in enumerate(zip(unfiltered.file, unfiltered.number, strict=True))
        }
        rows = [index.get(key, -1) for key in zip(trials.file, trials.number, strict=True)]
        if min(rows) >= 0:
            return compute_fingerprints(unfiltered.X)[rows]
    return compute_fingerprints(trials.X)


def _check_duplicates(trials: Trials, pairs: Array) -> None:
    crosses_split = trials.is_test[pairs[:, 0]] != trials.is_test[pairs[:, 1]]
    # A marker may be sent twice, and no fold separates those two trials.
    are_neighbors = (np.ptp(trials.file[pairs], axis=1) == 0) & (
        np.ptp(trials.onset[pairs], axis=1) < 1
    )
    if len(pairs := pairs[crosses_split | ~are_neighbors]):
        first, second = (trials.files[file] for file in trials.file[pairs[0]])
        location = "in both the training and the test set" if crosses_split.any() else "given twice"
        raise InputError(
            f"The same trials are {location}: {len(np.unique(pairs[:, 1]))} have the samples of "
            f"another, first in {first} and {second}. A decoder would be scored on its training "
            "trials. Give each recording once."
        )
