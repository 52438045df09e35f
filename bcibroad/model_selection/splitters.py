"""Cross-validation folds without data leakage between dependent trials."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, StratifiedGroupKFold, StratifiedKFold

from bcibroad.data.trials import Trials
from bcibroad.features.base import N_FOLDS, Fold, has_enough_trials
from bcibroad.io.loading import load_trials
from bcibroad.model_selection.design import TrialLayout
from bcibroad.model_selection.duplicates import compute_fingerprints, find_overlaps
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

CONFOUNDED_MESSAGE = (
    "There is no valid score, because class is confounded with time: some class was recorded in "
    "one stretch (one block, or consecutive files), so drift alone would separate it from the "
    "others. Record the classes in mixed order, or in at least two alternating blocks each, and "
    "list files in recording order. If the rows of an array were sorted after the recording, pass "
    "`independent_trials=True`."
)


class LeakageSafeKFold(BaseCrossValidator):
    """Stratified, shuffled folds that keep dependent EEG trials on one side.

    No training trial shares samples with a test trial or lies within 1 s of one, and no fold splits
    a block of one class [1]_. Where runs differ much in their class proportions, the training
    trials are subsampled to equal counts in each. For independent trials the folds are those of
    :class:`~sklearn.model_selection.StratifiedKFold` with ``shuffle=True``.

    Parameters
    ----------
    trials : Trials or mne.Epochs
        The trials whose rows will be split. Their labels, onsets and files determine the folds.
    n_splits : int, default=5
        Number of folds. There are fewer if a class has fewer blocks, and more if contiguous
        folds would leave too few training trials.
    random_state : int, default=0
        Seed of the shuffle.
    independent_trials : bool, default=False
        Whether rows without onsets are in another order than that of the recording. If False,
        rows that are sorted by class are refused.

    References
    ----------
    .. [1] Lemm, Blankertz, Dickhaus and Müller (2011). Introduction to machine learning for brain
       imaging. NeuroImage 56(2), 387-399.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from bcibroad import LeakageSafeKFold, make_decoder, simulate_trials
    >>> trials = simulate_trials(30, n_channels=4)
    >>> cv = LeakageSafeKFold(trials, n_splits=3)
    >>> cross_val_score(make_decoder("csp+lda"), trials.X, trials.y, cv=cv).shape
    (3,)
    """

    def __init__(
        self,
        trials: Any,
        n_splits: int = N_FOLDS,
        *,
        random_state: int = 0,
        independent_trials: bool = False,
    ) -> None:
        if not isinstance(n_splits, int | np.integer) or n_splits < 2:
            raise InputError(f"`n_splits` must be an integer of at least 2, got {n_splits!r}.")
        self.trials = trials
        self.n_splits = n_splits
        self.random_state = random_state
        self.independent_trials = independent_trials

    def split(
        self, X: Any = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Fold]:
        """Generate the training and test rows of each fold.

        Parameters
        ----------
        X : array-like of shape (n_trials, ...), optional
            Only its length is checked.
        y : array-like of shape (n_trials,), optional
            Labels to stratify on. By default, those of ``trials``.
        groups : array-like of shape (n_trials,), optional
            Groups that no fold splits, instead of the detected blocks.

        Yields
        ------
        train, test : ndarray of int
            Row indices.
        """
        trials = self.trials
        if not isinstance(trials, Trials):
            trials = load_trials(trials, band=None, window=None)
        arguments: dict[str, Any] = {"X": X, "y": y, "groups": groups}
        for name, value in arguments.items():
            if value is not None and len(value) != len(trials):
                raise InputError(
                    f"{name} has {len(value)} rows, but `trials` has {len(trials)} usable "
                    "trials. Build the cross-validator from the trials that are split."
                )
        y_encoded = np.unique(trials.y if y is None else y, return_inverse=True)[1]
        overlaps = find_overlaps(compute_fingerprints(trials.X))
        layout = TrialLayout.from_trials(
            trials, overlaps, independent_trials=self.independent_trials
        )
        trial_groups = TrialGroups.from_layout(layout, y_encoded)
        if groups is not None:
            trial_groups = trial_groups.replace_blocks(groups)
        yield from make_outer_folds(y_encoded, trial_groups, self.random_state, self.n_splits)

    def get_n_splits(
        self, X: Any = None, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> int:
        """Return the number of folds that :meth:`split` generates."""
        return len(list(self.split(X, y, groups)))


def make_outer_folds(
    y_encoded: Array, groups: TrialGroups, seed: int, n_splits: int = N_FOLDS
) -> list[Fold]:
    """Make folds that test every trial once, or raise `InputError` if the design allows none."""
    if not (folds := _make_folds(y_encoded, groups, seed, n_splits)):
        raise InputError(CONFOUNDED_MESSAGE)
    if not all(has_enough_trials(y_encoded[train], y_encoded.max() + 1) for train, _ in folds):
        raise InputError(
            "There are too few trials once neighbors and blocks are kept in one fold: a fold has "
            "fewer than 2 training trials of some class. Shorten `window`, or record more trials."
        )
    return [
        (train[groups[train].select_balanced_rows(y_encoded[train], seed)], test)
        for train, test in folds
    ]


def make_inner_folds(y_encoded: Array, groups: TrialGroups, seed: int) -> list[Fold]:
    """Make the folds for hyperparameter search: those that can be trained on, possibly none."""
    folds = _make_folds(y_encoded, groups, seed, N_FOLDS)
    return [fold for fold in folds if has_enough_trials(y_encoded[fold[0]], y_encoded.max() + 1)]


def _make_folds(y_encoded: Array, groups: TrialGroups, seed: int, n_splits: int) -> list[Fold]:
    if not len(y_encoded):
        return []
    fold_groups = groups.compute_fold_groups()
    max_size = np.unique(fold_groups, return_counts=True)[1].max()
    group_counts = (len(np.unique(fold_groups[y_encoded == code])) for code in np.unique(y_encoded))
    n_folds = min(n_splits, *group_counts)
    has_long_chains = max_size > 1 and (n_folds < 2 or max_size > len(y_encoded) / n_splits)
    if has_long_chains and not groups.is_blocked.any():
        return _make_contiguous_folds(y_encoded, groups, seed, n_splits)
    if n_folds < 2:
        return []
    if max_size == 1:
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(
            y_encoded, y_encoded
        )
    else:
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=seed)
        folds = splitter.split(y_encoded, y_encoded, fold_groups)
    return [(groups.drop_neighbors(train, test), test) for train, test in folds if len(test)]


def _make_contiguous_folds(
    y_encoded: Array, groups: TrialGroups, seed: int, n_splits: int
) -> list[Fold]:
    """Split time from a random start, into more folds if too few training trials remain."""
    order = np.argsort(groups.time, kind="stable")
    starts = np.random.default_rng(seed).permutation(len(order))[:10]
    for n_folds, start in product([n_splits, 2 * n_splits, 4 * n_splits], starts):
        tests = map(np.sort, np.array_split(np.roll(order, start), min(n_folds, len(order))))
        folds = [(groups.drop_neighbors(np.setdiff1d(order, test), test), test) for test in tests]
        if all(has_enough_trials(y_encoded[train], y_encoded.max() + 1) for train, _ in folds):
            break
    return folds
