"""What could predict a trial's class besides the brain: shared samples, block, run and time.

Folds, scores, chance, intervals and permutations all follow from `TrialGroups`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.trials import Trials
from bcibroad.model_selection.design import (
    MIN_GAP_SECONDS,
    TrialLayout,
    find_blocks,
    find_first_crops,
    find_strata,
)
from bcibroad.utils.arrays import Array

__all__ = ["MIN_GAP_SECONDS", "TrialGroups"]

#: Scores are weighted when the stratum alone gives a balanced accuracy this far above chance.
MAX_SCORING_CONFOUND = 0.05
#: The same limit for subsampling the training trials, which costs more than weighting.
MAX_TRAINING_CONFOUND = 0.2


@dataclass(frozen=True)
class TrialGroups:
    """The dependence between trials.

    Attributes
    ----------
    time : ndarray of shape (n_trials,)
        Seconds on a common clock; NaN where unknown.
    cluster : ndarray of shape (n_trials,)
        Equal for the trials that got their label together: a block, or the crops of one trial.
        Clusters, not trials, are what intervals count and permutations exchange.
    stratum : ndarray of shape (n_trials,)
        See `find_strata`. Classes are balanced, and labels permuted, within a stratum.
    is_blocked : ndarray of shape (n_trials,)
        Whether the trial's cluster is a block. No fold splits the stratum of a block.
    min_distance : float
        Trials whose ``time`` differs by less than this are neighbors, and do not train each other.
    """

    time: Array
    cluster: Array
    stratum: Array
    is_blocked: Array
    min_distance: float = 0.0

    @classmethod
    def from_layout(cls, layout: TrialLayout, labels: Array) -> TrialGroups:
        """Find the groups that the order of ``labels`` implies."""
        if not len(labels):
            return cls.from_count(0)
        first, trial, sizes = np.unique(
            find_first_crops(layout, labels), return_inverse=True, return_counts=True
        )
        block = find_blocks(layout[first], labels[first], sizes)
        stratum = find_strata(layout[first], labels[first], block)[trial]
        block = block[trial]
        cluster = np.where(block < 0, trial, len(first) + block)
        return cls(layout.time, cluster, stratum, block >= 0, layout.min_distance)

    @classmethod
    def from_trials(cls, trials: Trials, y: Array | None = None) -> TrialGroups:
        """Find the groups from onsets and files alone, which suffices for inner folds."""
        layout = TrialLayout.from_trials(trials, independent_trials=True)
        return cls.from_layout(layout, trials.y if y is None else y)

    @classmethod
    def from_count(cls, n_trials: int) -> TrialGroups:
        """Make the groups of independent trials."""
        zeros = np.zeros(n_trials, int)
        return cls(np.full(n_trials, np.nan), np.arange(n_trials), zeros, zeros.astype(bool))

    def __getitem__(self, rows: Any) -> TrialGroups:
        arrays = self.time, self.cluster, self.stratum, self.is_blocked
        time, cluster, stratum, is_blocked = (array[rows] for array in arrays)
        return TrialGroups(time, cluster, stratum, is_blocked, self.min_distance)

    def replace_blocks(self, groups: ArrayLike) -> TrialGroups:
        """Use scikit-learn's ``groups`` instead of the detected blocks."""
        index = np.unique(groups, return_inverse=True)[1]
        return replace(self, cluster=index, stratum=index, is_blocked=np.ones(len(index), bool))

    def concatenate(self, later: TrialGroups) -> TrialGroups:
        """Append the trials of another recording."""
        distance = max(self.min_distance, later.min_distance)
        shift = np.nanmax(self.time, initial=0) - np.nanmin(later.time, initial=0) + 2 * distance
        return TrialGroups(
            np.append(self.time, later.time + shift),
            np.append(self.cluster, later.cluster + self.cluster.max(initial=0) + 1),
            np.append(self.stratum, later.stratum + self.stratum.max(initial=0) + 1),
            np.append(self.is_blocked, later.is_blocked),
            distance,
        )

    def drop_neighbors(self, rows: Array, other_rows: Array) -> Array:
        """Return the ``rows`` that are neither neighbors of ``other_rows`` nor crops of theirs."""
        times = np.sort(self.time[other_rows])
        times = times[~np.isnan(times)]
        first = np.searchsorted(times, self.time[rows] - self.min_distance, side="right")
        rows = rows[first >= np.searchsorted(times, self.time[rows] + self.min_distance)]
        return rows[self.is_blocked[rows] | ~np.isin(self.cluster[rows], self.cluster[other_rows])]

    def compute_fold_groups(self) -> Array:
        """Index each cycle of blocks, and each chain of neighbors outside the blocks."""
        order = np.argsort(self.time, kind="stable")
        starts_chain = ~(np.diff(self.time[order], prepend=np.nan) < self.min_distance)
        chain = np.empty(len(order), int)
        chain[order] = starts_chain.cumsum() - 1
        return np.where(self.is_blocked, -1 - self.stratum, chain)

    def has_unrepeated_class(self, labels: Array) -> bool:
        """Return whether some class occurs in a single cycle of blocks, and nowhere else."""
        cycle = np.where(self.is_blocked, self.stratum, -1)
        by_class = (cycle[labels == label] for label in np.unique(labels))
        return any(cycles.min() == cycles.max() >= 0 for cycles in by_class)

    def count_blocks(self) -> int:
        return len(np.unique(self.cluster[self.is_blocked]))

    def count_distinct(self) -> int:
        """Count the trials, except those that share over half their samples with a counted one."""
        count, previous = 0, -np.inf
        for time in np.sort(self.time):
            if not time - previous < (self.min_distance - MIN_GAP_SECONDS) / 2:
                count, previous = count + 1, time
        return count

    def compute_effective_size(self, weights: Array) -> float:
        """Compute Kish's effective sample size of a weighted mean, with clusters as the units."""
        totals = np.bincount(self.cluster, weights)
        return min(float(totals.sum() ** 2 / np.sum(totals**2)), self.count_distinct())

    def compute_balancing_weights(self, labels: Array) -> Array | None:
        """Weight the trials so that every class counts equally in every stratum.

        Returns
        -------
        weights : ndarray of shape (n_trials,) or None
            None if the stratum says next to nothing about the class. The trials of a stratum
            that lacks a class have weight 0.
        """
        counts, stratum, y_encoded = self._count_by_stratum(labels)
        if _compute_confound(counts) <= MAX_SCORING_CONFOUND:
            return None
        # A stratum counts with the harmonic mean of its class counts, which minimizes the variance.
        harmonic_mean = 1 / np.mean(1 / np.maximum(counts, 1), axis=1) * counts.all(axis=1)
        return harmonic_mean[stratum] / counts[stratum, y_encoded]

    def select_balanced_rows(self, labels: Array, seed: int) -> Array:
        """Subsample training trials at random, if necessary, so that no stratum favors a class."""
        counts, stratum, y_encoded = self._count_by_stratum(labels)
        rows = np.arange(len(labels))
        if _compute_confound(counts) <= MAX_TRAINING_CONFOUND:
            return rows
        cell = stratum * counts.shape[1] + y_encoded
        order = np.lexsort([np.random.default_rng(seed).random(len(rows)), cell])
        rank = np.empty(len(rows), int)
        rank[order] = rows - np.searchsorted(cell[order], cell[order])
        limit = counts.min(axis=1)[stratum]
        is_selected = (rank < limit) | (self.is_blocked & (limit > 0))
        can_train = np.bincount(y_encoded[is_selected], minlength=1).min() >= 2
        return rows[is_selected] if can_train else rows

    def permute_labels(self, labels: Array, rng: np.random.Generator) -> Array:
        """Permute labels as the experiment could have assigned them.

        Clusters of one class exchange their labels within their stratum. A block of several classes
        is shuffled internally.
        """
        _, first, member = np.unique(self.cluster, return_index=True, return_inverse=True)
        is_mixed = np.bincount(member, labels != labels[first][member]) > 0
        permuted = _shuffle_within(labels[first], np.where(is_mixed, -1, self.stratum[first]), rng)
        return np.where(is_mixed[member], _shuffle_within(labels, member, rng), permuted[member])

    def _count_by_stratum(self, labels: Array) -> tuple[Array, Array, Array]:
        """Return the table (n_strata, n_classes) of counts, and each trial's row and column."""
        strata, stratum = np.unique(self.stratum, return_inverse=True)
        classes, y_encoded = np.unique(labels, return_inverse=True)
        counts = np.zeros((len(strata), len(classes)), int)
        np.add.at(counts, (stratum, y_encoded), 1)
        return counts, stratum, y_encoded


def _compute_confound(counts: Array) -> float:
    """Return the balanced accuracy, above chance, of the best guess from the stratum alone."""
    return float((counts / counts.sum(axis=0)).max(axis=1).sum() - 1) / counts.shape[1]


def _shuffle_within(values: Array, group: Array, rng: np.random.Generator) -> Array:
    shuffled = np.empty_like(values)
    shuffled[np.argsort(group, kind="stable")] = values[np.lexsort([rng.random(len(group)), group])]
    return shuffled
