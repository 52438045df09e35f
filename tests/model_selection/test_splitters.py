import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from bcibroad import InputError, LeakageSafeKFold, make_decoder
from bcibroad.model_selection.design import _count_runs
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.model_selection.splitters import make_inner_folds
from tests.synthetic import make_arrays, make_trials


def make_folds(y, onset, seed=0, groups=None, **fields):
    """Split trials of 2 s."""
    X = np.random.default_rng(0).normal(size=(len(y), 4, 64))
    trials = make_trials(X, y, sfreq=32.0, onset=np.asarray(onset, float), **fields)
    return list(LeakageSafeKFold(trials, random_state=seed).split(X, groups=groups))


def make_shuffled_labels(size, seed=0):
    return np.random.default_rng(seed).permutation(np.arange(size) % 2)


@given(st.integers(0, 10_000), st.integers(40, 90), st.sampled_from([1.0, 2.0, 4.0, 9.0]))
def test_no_fold_separates_neighbors_and_each_trial_is_tested_once(seed, size, spacing):
    onset = np.random.default_rng(seed).exponential(spacing, size).cumsum()
    folds = make_folds(make_shuffled_labels(size, seed), onset, seed)
    assert_array_equal(np.sort(np.concatenate([test for _, test in folds])), np.arange(size))
    for train, test in folds:
        assert np.abs(onset[train, None] - onset[test]).min() >= 3 - 1e-6


@pytest.mark.parametrize("onset", [np.arange(40) * 3.0, np.full(40, np.nan)])
def test_independent_trials_get_the_folds_of_stratified_k_fold(onset):
    y = make_shuffled_labels(40)
    expected_folds = StratifiedKFold(5, shuffle=True, random_state=7).split(y, y)
    for actual, expected in zip(make_folds(y, onset, 7), expected_folds, strict=True):
        assert_array_equal(np.concatenate(actual), np.concatenate(expected))


def test_adjacent_trials_get_contiguous_folds_with_a_gap():
    folds = make_folds(make_shuffled_labels(100), np.arange(100) * 2.0)
    assert len(folds) == 5
    for train, test in folds:
        assert len(test) == 20
        assert np.count_nonzero(np.diff(test) > 1) <= 1  # One fold may wrap around the end.
        assert 78 <= len(train) <= 79


def test_no_fold_splits_a_block():
    block = np.arange(80) // 8
    folds = make_folds(block % 2, np.arange(80) * 6.0)
    assert len(folds) == 5
    for train, test in folds:
        assert not set(block[train]) & set(block[test])


@pytest.mark.parametrize("n_files", [1, 2])
def test_one_block_or_file_per_class_is_refused(n_files):
    rows = np.arange(40)
    with pytest.raises(InputError, match="no valid score"):
        make_folds(rows // 20, rows * 6.0, file=rows * n_files // 40, files=("u", "v"))


def test_the_same_onset_in_another_file_is_not_a_neighbor():
    rows = np.arange(40)
    folds = make_folds(make_shuffled_labels(40), rows % 20 * 6.0, file=rows // 20, files=("u", "v"))
    assert [len(train) for train, _ in folds] == [32] * 5


def test_no_fold_splits_an_explicit_group():
    groups = np.arange(60) % 6
    for train, test in make_folds(make_shuffled_labels(60), np.full(60, np.nan), groups=groups):
        assert not set(groups[train]) & set(groups[test])


def test_grid_search_keeps_the_blocks_of_epochs_whole():
    block = np.arange(48) // 6
    events = np.column_stack([np.arange(48) * 700, 0 * block, 1 + block % 2])
    X = make_arrays(48, 4)[0]
    epochs = mne.EpochsArray(X, mne.create_info(4, 128, "eeg"), events, verbose="error")
    cv = LeakageSafeKFold(epochs, n_splits=3)
    search = GridSearchCV(make_decoder("csp+lda"), {"features__n_filters": [2]}, cv=cv)
    assert search.fit(X, block % 2).n_splits_ == 3
    assert not any(set(block[train]) & set(block[test]) for train, test in cv.split(X))


def test_rows_of_other_trials_are_refused():
    X, y = make_arrays(20)
    with pytest.raises(InputError, match="X has 10 rows, but `trials` has 20"):
        next(LeakageSafeKFold(make_trials(X, y)).split(X[:10]))


def test_the_runs_statistic_has_the_moments_of_shuffled_labels():
    labels, rng = np.repeat([0, 1, 2], [5, 9, 14]), np.random.default_rng(0)
    run_counts = [_count_runs(rng.permutation(labels))[0] for _ in range(4000)]
    expected = np.mean(run_counts), np.var(run_counts)
    assert _count_runs(labels)[1:] == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("counts", [(7, 8), (5, 35), (8, 8, 8)])
def test_short_files_of_adjacent_trials_get_trainable_folds(counts):
    usable_count = 0
    for seed in range(40):
        y = np.random.default_rng(seed).permutation(np.repeat(range(len(counts)), counts))
        groups = TrialGroups.from_trials(
            make_trials(np.ones((len(y), 1, 256)), y, onset=2.0 * np.arange(len(y)))
        )
        usable_count += sum(len(test) for _, test in make_inner_folds(y, groups, seed)) == len(y)
    assert usable_count >= 38
