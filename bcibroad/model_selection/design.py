"""Recover an experiment's design from its trials: crops, blocks, and strata of the class mix."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from bcibroad.data.trials import Trials
from bcibroad.model_selection.duplicates import compute_relative_starts
from bcibroad.utils.arrays import Array

#: Minimum interval between the end of a training trial and the start of a test trial.
MIN_GAP_SECONDS = 1.0
#: Significance level of the tests that the classes of a file are in random order.
ORDER_TEST_LEVEL = 0.01
#: A file whose class mix changes over time is split into strata of this many trials a class.
STRATUM_TRIALS_PER_CLASS = 6


@dataclass(frozen=True)
class TrialLayout:
    """Where and when each trial was recorded. It does not depend on the labels.

    Attributes
    ----------
    file, session, is_test : ndarray of shape (n_trials,)
        As in `Trials`.
    position : ndarray of shape (n_trials,)
        Sorts the trials of a file into recording order; NaN where that is unknown.
    time : ndarray of shape (n_trials,)
        Seconds on a common clock on which files are far apart; NaN where unknown.
    component : ndarray of shape (n_trials,)
        Equal for trials whose ``time`` was recovered from shared samples; otherwise -1.
    min_distance : float
        Trials whose ``time`` differs by less than this are neighbors.
    """

    file: Array
    session: Array
    is_test: Array
    position: Array
    time: Array
    component: Array
    min_distance: float

    @classmethod
    def from_trials(
        cls, trials: Trials, overlaps: Array | None = None, *, independent_trials: bool = False
    ) -> TrialLayout:
        """Lay out ``trials``, given the result of `find_overlaps` if there is one.

        Rows without onsets count as being in recording order, unless ``independent_trials``.
        """
        onset, component = trials.onset, np.full(len(trials), -1)
        distance = trials.X.shape[2] / trials.sfreq + MIN_GAP_SECONDS - 1e-6
        time = onset + trials.file * 2 * (np.nanmax(np.abs(onset), initial=0) + distance)
        if overlaps is not None:
            is_unexplained = ~(np.ptp(time[overlaps[:, :2]], axis=1) < distance)
            if is_unexplained.any():  # These trials' onsets are missing or false.
                root, start = compute_relative_starts(overlaps, len(trials))
                is_recovered = np.isin(root, root[overlaps[is_unexplained, 0]])
                spacing = 2 * (np.abs(start).max() / trials.sfreq + distance)
                origin = np.nanmax(time, initial=0) + (root + 1) * spacing
                time = np.where(is_recovered, origin + start / trials.sfreq, time)
                component = np.where(is_recovered, root, -1)
        position = onset if independent_trials else np.where(np.isnan(onset), trials.number, onset)
        return cls(trials.file, trials.session, trials.is_test, position, time, component, distance)

    def __getitem__(self, rows: Any) -> TrialLayout:
        arrays = {name: value for name, value in vars(self).items() if name != "min_distance"}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})


def find_first_crops(layout: TrialLayout, labels: Array) -> Array:
    """Return, for each row, the lowest row among the crops of its trial.

    The crops of a trial are consecutive rows of one component with the same label.
    """
    order = np.argsort(layout.time, kind="stable")
    component, sequence = layout.component[order], labels[order]
    starts_trial = component < 0
    starts_trial[1:] |= (component[1:] != component[:-1]) | (sequence[1:] != sequence[:-1])
    starts_trial[:1] = True
    first = np.empty(len(order), int)
    first[order] = np.minimum.reduceat(order, np.flatnonzero(starts_trial))[
        starts_trial.cumsum() - 1
    ]
    return first


def find_blocks(layout: TrialLayout, labels: Array, sizes: Array) -> Array:
    """Index the blocks in recording order; -1 for a trial in none.

    A block is a file that lacks some class, or a run of one class in a file whose class changes
    too rarely for a random order. Consecutive blocks of the same classes are one. ``sizes`` is the
    number of rows that each trial stands for.
    """
    classes, files = np.unique(labels), _sort_files(layout)
    starts_block, is_blocked = np.zeros((2, len(labels)), bool)
    for rows in files:
        starts_block[rows[0]] = True
        is_blocked[rows] = len(np.unique(labels[rows])) < len(classes)
    ordered_files = [rows for rows in files if not np.isnan(layout.position[rows]).any()]
    # Rest between all trials hides the blocks of the other classes, so pairs are tested too.
    pairs = list(combinations(classes, 2)) if len(classes) > 2 else []
    for subset in [classes, *map(np.array, pairs)]:
        critical_z = ndtri(ORDER_TEST_LEVEL / (1 if subset is classes else len(pairs)))
        selections = [rows[np.isin(labels[rows], subset)] for rows in ordered_files]
        statistics = np.reshape([_count_runs(labels[rows]) for rows in selections], (-1, 3))
        # The test has no power on a short file, so it is also applied to their sum.
        are_all_blocked = _has_too_few_runs(critical_z, *statistics.sum(axis=0))
        for rows, selected, statistic in zip(ordered_files, selections, statistics, strict=True):
            is_sorted = statistic[0] == len(subset) and sizes[selected].sum() >= 4 * len(subset)
            if are_all_blocked or is_sorted or _has_too_few_runs(critical_z, *statistic):
                if not is_blocked[rows[0]] or is_sorted:
                    starts_block[selected[1:]] |= labels[selected[1:]] != labels[selected[:-1]]
                is_blocked[rows] = True

    block, index, previous = np.full(len(labels), -1), -1, None
    order = np.concatenate(files)
    order = order[is_blocked[order]]
    for rows in np.split(order, np.flatnonzero(starts_block[order]))[1:]:
        key = layout.session[rows[0]], set(labels[rows].tolist())
        if key != previous or np.isnan(layout.position[rows[0]]):
            index += 1
        block[rows], previous = index, key
    return block


def find_strata(layout: TrialLayout, labels: Array, block: Array) -> Array:
    """Index the strata: sets of trials, close in time, within which the classes are compared.

    A stratum is a file, a segment of a file whose class mix changes over time, or a cycle of
    consecutive blocks that has every class. The two sides of a fixed split share none.
    """
    stratum, n_classes = np.full(len(labels), -1), len(np.unique(labels))
    strata = []
    for file_rows in _sort_files(layout):
        for is_test in (False, True):
            rows = file_rows[(block[file_rows] < 0) & (layout.is_test[file_rows] == is_test)]
            is_ordered = len(rows) and not np.isnan(layout.position[rows]).any()
            if is_ordered and _has_changing_class_mix(labels[rows]):
                count = max(len(rows) // (STRATUM_TRIALS_PER_CLASS * n_classes), 2)
                strata += np.array_split(rows, count)
            elif len(rows):
                strata.append(rows)
    side = 2 * layout.session + layout.is_test
    for index in np.unique(side[block >= 0]):
        rows = np.flatnonzero((side == index) & (block >= 0))
        rows = rows[np.argsort(block[rows], kind="stable")]
        blocks = np.split(rows, np.flatnonzero(np.diff(block[rows])) + 1)
        if np.isnan(layout.position[rows]).all():
            blocks = _interleave_blocks(blocks, labels)
        strata += _group_into_cycles(blocks, labels, n_classes)
    for index, rows in enumerate(strata):
        stratum[rows] = index
    return stratum


def _sort_files(layout: TrialLayout) -> list[Array]:
    """Return the rows of each file, in recording order."""
    order = np.lexsort([layout.position, layout.file])
    return np.split(order, np.flatnonzero(np.diff(layout.file[order])) + 1)


def _interleave_blocks(blocks: list[Array], labels: Array) -> list[Array]:
    """Order blocks of unknown time so that their classes alternate."""
    keys = [set(labels[rows].tolist()) for rows in blocks]
    ranks = [keys[:index].count(key) for index, key in enumerate(keys)]
    return [blocks[index] for index in np.argsort(ranks, kind="stable")]


def _group_into_cycles(blocks: list[Array], labels: Array, n_classes: int) -> list[Array]:
    """Join consecutive blocks until they have every class. A remainder joins the last cycle."""
    cycles, pending = [], np.empty(0, int)
    for rows in blocks:
        pending = np.append(pending, rows)
        if len(np.unique(labels[pending])) == n_classes:
            cycles.append(pending)
            pending = pending[:0]
    return [*cycles[:-1], np.concatenate([*cycles[-1:], pending])]


def _has_changing_class_mix(labels: Array) -> bool:
    """Test for equal class proportions in 2, 3, 4, 6, 8, 12, ... equal segments (chi-squared)."""
    classes, y_encoded = np.unique(labels, return_inverse=True)
    counts = [base * 2**exponent for exponent in range(8) for base in (2, 3)]
    counts = [count for count in counts if 4 * len(classes) * count <= len(labels)]
    for count in counts:
        table = np.zeros((count, len(classes)))
        np.add.at(table, (np.arange(len(labels)) * count // len(labels), y_encoded), 1)
        expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / len(labels)
        p = chdtrc((count - 1) * (len(classes) - 1), np.sum((table - expected) ** 2 / expected))
        if p < ORDER_TEST_LEVEL / len(counts):
            return True
    return False


def _count_runs(labels: Array) -> tuple[float, float, float]:
    """Return the run count, and its mean and variance in random order (Wald and Wolfowitz)."""
    size, counts = len(labels), np.unique(labels, return_counts=True)[1].astype(float)
    if len(counts) < 2:
        return 1.0, 1.0, 0.0
    squares, cubes = (counts**2).sum(), (counts**3).sum()
    numerator = squares * (squares + size * (size + 1)) - 2 * size * cubes - size**3
    run_count = 1.0 + int(np.count_nonzero(labels[1:] != labels[:-1]))
    return run_count, size + 1 - squares / size, numerator / (size**2 * (size - 1))


def _has_too_few_runs(critical_z: float, run_count: float, mean: float, variance: float) -> bool:
    return variance > 0 and run_count + 0.5 - mean < critical_z * variance**0.5
