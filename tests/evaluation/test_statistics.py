from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bcibroad.evaluation.statistics import (
    adjust_p_values,
    compare_decoders,
    pivot_by_subject,
    run_mean_permutation_tests,
    run_sign_flip_test,
)


def make_scores(n_subjects, seed=0):
    rng = np.random.default_rng(seed)
    means = rng.uniform(0.5, 0.8, (n_subjects, 1)) + rng.normal(0, 0.03, (n_subjects, 3))
    return pd.DataFrame(means + np.array([0.02, 0, 0]), columns=["a", "b", "c"])


def enumerate_p_value(differences):
    sums = np.abs(np.array(list(product([1, -1], repeat=len(differences)))) @ differences)
    return np.mean(sums >= sums[0] - 1e-12)


@pytest.mark.parametrize("n_subjects", [2, 5, 10])
def test_intervals_match_the_paired_t_test_and_p_matches_enumeration(n_subjects):
    scores = make_scores(n_subjects)
    table = compare_decoders(scores)
    assert list(table["first"] + table["second"]) == ["ab", "ac", "bc"]
    for row in table.itertuples():
        first, second = scores[row.first], scores[row.second]
        assert_allclose([row.low, row.high], stats.ttest_rel(first, second).confidence_interval())
        assert_allclose(row.p, enumerate_p_value((first - second).to_numpy()))
        assert (row.wins, row.losses) == ((first > second).sum(), (first < second).sum())


def test_sampled_signs_approximate_the_t_test_and_never_give_zero():
    differences = np.random.default_rng(1).normal(0.2, 1, 40)
    expected = stats.ttest_1samp(differences, 0).pvalue
    assert run_sign_flip_test(differences) == pytest.approx(expected, abs=0.015)
    assert 0 < run_sign_flip_test(np.ones(40)) < 1e-4


def test_equivalent_decoders_rarely_differ_after_correction():
    p = np.random.default_rng(0).uniform(size=(1000, 6))
    assert 0.03 < np.mean([(adjust_p_values(row) < 0.05).any() for row in p]) < 0.07


def test_a_baseline_is_tested_against_the_others_only():
    table = compare_decoders(make_scores(8), baseline="b")
    assert list(table["first"] + table["second"]) == ["ba", "bc"]
    assert table["p_holm"].min() == min(2 * table["p"].min(), 1)


def test_equal_scores_give_p_1_whatever_their_rounding():
    row = compare_decoders(pd.DataFrame({"a": [0.1 + 0.2] * 8, "b": [0.3] * 8})).iloc[0]
    assert (row["p"], row["wins"], row["losses"]) == (1, 0, 0)


def test_a_subject_without_a_score_is_left_out_of_that_pair():
    scores = make_scores(8)[["a", "b"]]
    incomplete = scores.copy()
    incomplete.loc[0, "a"] = np.nan
    pd.testing.assert_frame_equal(compare_decoders(incomplete), compare_decoders(scores[1:]))


def test_one_subject_gives_no_test():
    assert compare_decoders(make_scores(1))[["low", "high", "p", "p_holm"]].isna().all(axis=None)


def test_holm_correction_matches_a_worked_example():
    assert_allclose(
        adjust_p_values(np.array([0.01, 0.04, np.nan, 0.03, 0.005])),
        [0.03, 0.06, np.nan, 0.06, 0.02],
    )


@given(st.lists(st.floats(0, 1), min_size=1, max_size=20))
def test_holm_keeps_the_order_and_lies_between_p_and_bonferroni(values):
    p = np.array(values)
    corrected = adjust_p_values(p)
    assert (p <= corrected).all()
    assert (corrected <= np.minimum(len(p) * p, 1)).all()
    assert (np.diff(corrected[np.argsort(p)]) >= 0).all()


def test_tables_keep_the_order_of_subjects_and_decoders():
    rows = [(s, c, d, len(s) + c) for s in ("zz", "a") for c in (0, 5) for d in ("y", "x")]
    tables = pivot_by_subject(
        pd.DataFrame(rows, columns=["subject", "calibration", "decoder", "v"]), "v"
    )
    assert list(tables) == [0, 5]
    assert tables[5].to_dict("split") == {
        "index": ["zz", "a"],
        "columns": ["y", "x"],
        "data": [[7, 7], [6, 6]],
    }


def test_the_mean_of_the_first_run_is_compared_with_the_mean_of_each_permutation():
    def make_table(index_name, rows):
        frame = pd.DataFrame(rows, columns=["subject", index_name, "balanced_accuracy"])
        return frame.assign(decoder="d", calibration=pd.array([None] * len(rows), "Int64"))

    results = make_table("run", [("a", 0, 0.6), ("b", 0, 0.8), ("a", 1, 1.0), ("b", 1, 1.0)])
    null = {"a": [0.9, 0.7, 0.5], "b": [0.3, 0.7, 0.5]}  # Only the second reaches 0.7 on average.
    rows = [(name, n, score) for name in null for n, score in enumerate(null[name], 1)]
    (test,) = run_mean_permutation_tests(results, make_table("permutation", rows)).itertuples()
    assert_allclose([test.observed, test.null, test.p], [0.7, 0.6, 2 / 4])
