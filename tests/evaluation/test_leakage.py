"""No information about the test trials may reach a decoder."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    cohen_kappa_score,
    roc_auc_score,
)

from bcibroad import InputError, Trials, evaluate_decoders, make_decoder
from bcibroad.api import run_evaluation_job
from bcibroad.decoding.registry import DEFAULT_DECODERS
from bcibroad.evaluation.metrics import _compute_auc
from bcibroad.model_selection.duplicates import compute_fingerprints, find_duplicates
from tests.synthetic import make_arrays, make_channel_names, make_trials

FAST = ["csp+lda", "riemann+lpbls"]


def simulate_subject(*sizes, **settings):
    return make_trials(*make_arrays(*sizes, **settings))


def compute_predictions(**options):
    return run_evaluation_job(runs=1, **options).get_predictions("trials")


def test_evaluate_predicts_as_make_decoder_does():
    train, test = simulate_subject(effect=0.15), simulate_subject(effect=0.15, seed=1)
    table = compute_predictions(
        train=train, test=test, decoders=[*DEFAULT_DECODERS, "ts+lr"], seed=5
    )
    for name, rows in table.groupby("decoder"):
        decoder = make_decoder(name, sfreq=128, random_state=5).fit(train.X, train.y)
        assert_allclose(rows[["p_a", "p_b"]], decoder.predict_proba(test.X), atol=1e-5)


@pytest.mark.parametrize("align", ["none", "past", "all"])
def test_only_align_all_lets_later_test_trials_change_a_prediction(align):
    train, test = simulate_subject(effect=0.15), simulate_subject(effect=0.15, seed=1)
    X = np.concatenate([test.X[:30], make_arrays(30, seed=2, effect=3)[0]])
    changed = replace(test, X=X, y=test.y[::-1])
    one, other = (
        compute_predictions(train=train, test=tested, align=align, decoders=FAST).query(
            "trial < 30"
        )["p_a"]
        for tested in (test, changed)
    )
    assert np.allclose(one, other, atol=1e-6) == (align != "all")


def test_random_labels_score_at_chance():
    results = evaluate_decoders(
        train=simulate_subject(200, 16, 64, effect=0), decoders=FAST, runs=1
    )
    assert results["accuracy"].between(0.38, 0.62).all()


def simulate_blocks(n_blocks):
    """Each block has gains of its own, and the classes do not differ."""
    X, _ = make_arrays(160, effect=0)
    block = np.arange(160) * n_blocks // 160
    gains = np.exp(0.3 * np.random.default_rng(0).normal(size=(n_blocks, 8, 1)))
    return make_trials(gains[block] * X, block % 2, onset=5.0 * np.arange(160))


def test_drift_between_blocks_is_not_taken_for_a_task():
    blocked = simulate_blocks(10)
    untimed = replace(blocked, onset=np.full(160, np.nan))
    timed, ordered, inflated = (
        evaluate_decoders(train=trials, decoders="csp+knn", runs=1, independent_trials=independent)[
            "accuracy"
        ].item()
        for trials, independent in [(blocked, True), (untimed, False), (untimed, True)]
    )
    assert inflated > 0.95
    assert timed == ordered < 0.7


@pytest.mark.parametrize("split", ["within", "cross-run"])
def test_one_file_per_class_has_no_score(split):
    trials = replace(simulate_blocks(2), file=np.arange(160) // 80, files=("left", "right"))
    with pytest.raises(InputError, match="no valid score"):
        evaluate_decoders(train=trials, split=split)


@pytest.mark.parametrize("transform", [lambda X: X, lambda X: 3 * np.round(X, 6)])
def test_a_test_trial_that_is_also_a_training_trial_is_refused(transform):
    train, test = simulate_subject(), simulate_subject(seed=1)
    test.X[7] = transform(train.X[20])
    with pytest.raises(InputError, match="both the training and the test set: 1 "):
        evaluate_decoders(train=train, test=test)


def test_trials_given_twice_are_refused():
    with pytest.raises(InputError, match="given twice: 60 "):
        evaluate_decoders(train=simulate_subject().take(np.arange(120) % 60))


@pytest.mark.parametrize("noise", [1.0, 0.02])
def test_trials_that_share_a_waveform_are_not_duplicates(noise):
    X, _ = make_arrays(400, 2, 16)
    assert len(find_duplicates(compute_fingerprints(noise * X + 1e-5 * np.sin(np.arange(16))))) == 0


def test_files_in_different_units_are_refused():
    train, test = simulate_subject(), simulate_subject(seed=1)
    with pytest.raises(InputError, match="units differ"):
        evaluate_decoders(train=train, test=replace(test, X=1e6 * test.X))


def test_results_can_be_recomputed_from_the_predictions():
    X, y = make_arrays(90, n_classes=3, effect=0.1)
    evaluation = run_evaluation_job(
        train=make_trials(X, np.minimum(y, 1)), decoders="csp+bls", runs=2
    )
    for run, rows in evaluation.get_predictions("trials").groupby("run"):
        result, pair = evaluation.results.iloc[run], (rows["label"], rows["predicted"])
        aucs = [roc_auc_score(fold["label"], fold["p_b"]) for _, fold in rows.groupby("fold")]
        assert_array_equal(np.sort(rows["trial"]), np.arange(90))
        assert (result["n_train"], result["n_test"], result["chance"]) == (72, 90, 2 / 3)
        assert_allclose(
            result[["accuracy", "balanced_accuracy", "kappa", "auc"]].astype(float),
            [
                accuracy_score(*pair),
                balanced_accuracy_score(*pair),
                cohen_kappa_score(*pair),
                np.mean(aucs),
            ],
        )


def test_the_interval_counts_trials_and_not_runs():
    train, test = simulate_subject(effect=0.1), simulate_subject(effect=0.1, seed=1)
    row = run_evaluation_job(train=train, test=test, decoders="csp+lda", runs=5).summary.iloc[0]
    expected = binomtest(round(60 * row["accuracy"]), 60).proportion_ci(method="wilson")
    assert_allclose([row["low"], row["high"]], expected)


def test_a_rereferenced_or_shifted_duplicate_is_refused():
    X, y = make_arrays(n_times=129)
    X += 3 * make_arrays(n_times=129, seed=5)[0][:, :1]
    train = make_trials(X[..., 1:], y)
    for copy in (train.X - train.X.mean(axis=1, keepdims=True), X[..., :-1]):
        with pytest.raises(InputError, match="both the training and the test set"):
            evaluate_decoders(train=train, test=make_trials(copy, y))


@pytest.mark.parametrize(("spacing", "message"), [(0.5, "overlap a test"), (6.0, "share some")])
def test_alternate_trials_of_one_blocked_recording_are_no_test_set(spacing, message):
    trials = replace(simulate_blocks(10), onset=spacing * np.arange(160))
    with pytest.raises(InputError, match=message):
        evaluate_decoders(train=trials.take(slice(0, None, 2)), test=trials.take(slice(1, None, 2)))


@pytest.mark.parametrize("n_files", [1, 2])
def test_rest_between_the_trials_does_not_hide_one_block_per_class(n_files):
    rows = np.arange(80)
    layout = {"file": rows * n_files // 80, "files": ("u", "v"), "onset": 6.0 * rows}
    with pytest.raises(InputError, match="no valid score"):
        evaluate_decoders(
            train=make_trials(make_arrays(80)[0], rows % 2 * (1 + rows // 40), **layout)
        )


def test_permutations_of_blocks_give_a_null_distribution_around_chance():
    blocks = simulate_blocks(16)
    blocks.X[blocks.y == "a", 0] *= 10
    evaluation = run_evaluation_job(train=blocks, decoders="csp+lda", runs=1, permutations=9)
    assert evaluation.summary["accuracy"].item() > 0.9
    assert evaluation.permutations["balanced_accuracy"].mean() == pytest.approx(0.5, abs=0.15)
    assert evaluation.summary["p"].item() == 0.1


def test_trials_from_arrays_are_cleaned_and_cropped_only_on_request():
    X, y = make_arrays(n_times=256)
    X[0], X[1, 2, 200] = 0, np.nan
    trials = Trials(X, y.tolist(), 128, make_channel_names(X))
    evaluation = run_evaluation_job(train=trials, decoders="csp+lda", runs=1, window=(1, 2))
    assert (evaluation.options["band"], evaluation.options["window"]) == (None, (1, 2))
    assert evaluation.subjects["trials"].left_out == {"holds NaN": 1, "flat": 1}


def test_gross_artifacts_are_left_out_of_training_and_counted():
    train, test = simulate_subject(effect=0.3), simulate_subject(effect=0.3, seed=1)
    clean = evaluate_decoders(train=train, test=test, decoders="csp+lda", runs=1)
    train.X[:2, 3] *= 1000
    results = evaluate_decoders(train=train, test=test, decoders="csp+lda", runs=1)
    assert results["accuracy"].item() >= clean["accuracy"].item() - 0.04
    assert results["n_train"].item() == 58
    assert "2 (gross artifact)" in results.attrs["notes"]["trials"][0]


def test_a_marker_sent_twice_does_not_narrow_the_interval():
    X, y = make_arrays(30, n_times=130, effect=0.1)
    doubled = np.stack([X[..., :128], X[..., 2:]], axis=1).reshape(60, 8, 128)
    onset = np.arange(60) // 2 * 6 + np.arange(60) % 2 / 64
    results = evaluate_decoders(
        train=make_trials(doubled, y.repeat(2), onset=onset), decoders="csp+lda", runs=1
    )
    assert (results["n_test"].item(), results["n_distinct"].item()) == (60, 30)
    assert results["n_effective"].item() <= 15


def test_skipping_the_calibration_of_probabilities_changes_no_score():
    options = {
        "train": simulate_subject(40, effect=0.1),
        "decoders": ["csp+lda", "ts+lr"],
        "runs": 1,
    }
    columns = ["accuracy", "auc", "kappa"]
    assert_allclose(
        evaluate_decoders(**options)[columns], run_evaluation_job(**options).results[columns]
    )


@given(st.integers(0, 1000), st.integers(2, 4))
def test_weighted_auc_with_ties_matches_scikit_learn(seed, n_classes):
    rng = np.random.default_rng(seed)
    y, weights = rng.permutation(np.arange(20) % n_classes), rng.uniform(0.1, 1, 20)
    counts = rng.integers(1, 4, (20, n_classes))
    probabilities = counts / counts.sum(axis=1, keepdims=True)
    scores = probabilities[:, 1] if n_classes == 2 else probabilities
    expected = roc_auc_score(y, scores, sample_weight=weights, multi_class="ovr")
    assert _compute_auc(y, probabilities, weights) == pytest.approx(expected)
