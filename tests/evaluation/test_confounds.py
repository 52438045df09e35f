"""Over signal without a class effect, every design is refused or scores at chance."""

from dataclasses import replace

import mne
import numpy as np
import pytest
from scipy.signal import lfilter

from bcibroad import InputError, LeakageSafeKFold, Trials, evaluate_decoders, make_decoder
from bcibroad.api import run_evaluation_job
from bcibroad.evaluation.metrics import FoldPrediction, compute_wilson_interval, score_predictions
from bcibroad.evaluation.splitters import WithinSessionSplitter
from bcibroad.evaluation.subject import Subject
from bcibroad.evaluation.validation import cross_validate_decoder, select_training_trials
from tests.synthetic import make_trials

N_CHANNELS = 6
OPTIONS = {"decoders": "csp+knn", "runs": 1}


def simulate_null_signal(file, seed=0, *, n_times=64, run_effect=0.5, drift=0.0, trial_effect=0.0):
    """Noise whose channel gains depend on the file, on time and on the trial."""
    rng, n_trials = np.random.default_rng(seed), len(file)
    log_gains = run_effect * rng.normal(size=(file.max() + 1, N_CHANNELS))[file]
    log_gains += drift * rng.normal(size=(n_trials, N_CHANNELS)).cumsum(axis=0) / np.sqrt(n_trials)
    log_gains += trial_effect * rng.normal(size=(n_trials, N_CHANNELS))
    noise = lfilter([1], [1, -0.6], rng.normal(size=(n_trials, N_CHANNELS, n_times)))
    return 1e-5 * np.exp(log_gains)[..., None] * noise


def make_runs(labels_by_run, seed=0, *, has_onsets=True, **effects):
    y = np.concatenate(labels_by_run)
    file = np.repeat(range(len(labels_by_run)), list(map(len, labels_by_run)))
    files = tuple(f"run{index}" for index in range(len(labels_by_run)))
    onset = 6.0 * np.arange(len(y)) if has_onsets else None
    return make_trials(
        simulate_null_signal(file, seed, **effects), y, file=file, files=files, onset=onset
    )


def shuffle_labels(counts, seed=0):
    return np.random.default_rng(seed).permutation(np.repeat(range(len(counts)), counts))


def crop_trials(X, y, step, n_crops=4):
    length = X.shape[2] - (n_crops - 1) * step
    crops = np.stack([X[..., k * step : k * step + length] for k in range(n_crops)], axis=1)
    return crops.reshape(-1, X.shape[1], length), y.repeat(n_crops)


def assert_at_chance(evaluation):
    row = evaluation.summary.iloc[0]
    assert row["chance"] == pytest.approx(0.5)
    assert row["low"] < 0.5
    assert row["accuracy"] < 0.68


@pytest.mark.parametrize("order", ["consecutive", "tiled", "shuffled"])
@pytest.mark.parametrize("container", ["npz", "epochs"])
def test_overlapping_crops_score_at_chance(order, container, tmp_path):
    X = simulate_null_signal(np.zeros(40, int), n_times=260, trial_effect=0.5)
    X, y = crop_trials(X, shuffle_labels([20, 20]), 20)
    rows = {
        "consecutive": np.arange(160),
        "tiled": np.arange(160).reshape(40, 4).T.ravel(),
        "shuffled": np.random.default_rng(0).permutation(160),
    }[order]
    if container == "npz":
        np.savez(train := tmp_path / "crops.npz", X=X[rows], y=y[rows], sfreq=100)
    else:  # With made-up onsets.
        events = np.column_stack([1000 * np.arange(160), 0 * y, y[rows] + 1])
        info = mne.create_info(N_CHANNELS, 100, "eeg")
        train = mne.EpochsArray(X[rows], info, events, verbose="error")
    evaluation = run_evaluation_job(train=train, window=(0.5, 2), **OPTIONS)
    assert_at_chance(evaluation)
    (subject,) = evaluation.subjects
    predictions = evaluation.get_predictions(subject)
    assert predictions.groupby(rows[predictions["trial"]] // 4)["fold"].nunique().max() == 1
    assert evaluation.results["n_effective"].item() == 20
    assert "160 rows share samples" in " ".join(evaluation.notes[subject])


def test_crops_are_found_under_the_transient_of_a_narrow_filter(tmp_path):
    X = simulate_null_signal(np.zeros(20, int), n_times=190)
    X, y = crop_trials(X, shuffle_labels([10, 10]), 30)
    np.savez(tmp_path / "crops.npz", X=X, y=y, sfreq=100)
    options = {"band": (8, 12), "window": (0, 1), "controls": False, **OPTIONS}
    assert evaluate_decoders(train=tmp_path / "crops.npz", **options)["n_effective"].item() == 10


def test_shuffled_sliding_windows_of_one_recording_never_train_on_their_own_samples():
    signal = simulate_null_signal(np.zeros(1, int), n_times=6500)[0]
    starts = np.random.default_rng(0).permutation(np.arange(0, 6400, 32))
    X = np.array([signal[:, start : start + 64] for start in starts])
    folds = list(LeakageSafeKFold(make_trials(X, starts // 640 % 2, sfreq=64.0)).split())
    assert min(np.abs(starts[train, None] - starts[test]).min() for train, test in folds) >= 128


def test_crops_on_both_sides_of_a_fixed_split_do_not_train():
    X, y = crop_trials(simulate_null_signal(np.zeros(30, int), n_times=124), np.arange(30) % 2, 20)
    is_test = (np.arange(120) % 4 == 0) & (np.arange(120) < 40)
    train, test = make_trials(X[~is_test], y[~is_test]), make_trials(X[is_test], y[is_test])
    assert evaluate_decoders(train=train, test=test, **OPTIONS)["n_train"].item() == 80


def test_an_array_sorted_by_class_has_no_score_unless_its_trials_are_independent():
    trials = make_runs([np.arange(40) // 20], has_onsets=False)
    with pytest.raises(InputError, match="`independent_trials=True`"):
        evaluate_decoders(train=trials, **OPTIONS)
    with pytest.raises(InputError, match="confounded with time"):
        cross_validate_decoder(make_decoder("csp+lda"), trials)
    assert_at_chance(run_evaluation_job(train=trials, independent_trials=True, **OPTIONS))


@pytest.mark.parametrize("split", ["within", "cross-run"])
def test_runs_with_opposite_class_counts_score_at_chance(split):
    trials = make_runs([shuffle_labels([24, 5]), shuffle_labels([5, 24], 1)])
    evaluation = run_evaluation_job(train=trials, split=split, **OPTIONS)
    assert_at_chance(evaluation)
    assert evaluation.results["n_train"].item() < 30
    predictions = evaluation.get_predictions("trials")
    assert predictions.groupby(["file", "label"])["weight"].sum().std() == pytest.approx(0)
    is_correct = predictions["label"] == predictions["predicted"]
    expected = np.average(is_correct, weights=predictions["weight"])
    assert evaluation.results["accuracy"].item() == pytest.approx(expected)
    assert "class proportions differ" in evaluation.notes["trials"][0]


def test_a_real_effect_survives_the_balancing_of_runs():
    trials = make_runs([shuffle_labels([30, 10]), shuffle_labels([10, 30], 1)], run_effect=0.2)
    trials.X[trials.y == "a", 0] *= 4
    assert evaluate_decoders(train=trials, decoders="csp+lda", runs=1)["accuracy"].item() > 0.9


def test_a_model_is_trained_on_equal_class_counts_only_where_runs_differ():
    unequal = make_runs([shuffle_labels([24, 5]), shuffle_labels([5, 24], 1)])
    selected = select_training_trials(unequal)
    assert np.bincount(2 * selected.file + (selected.y == "a")).tolist() == [5] * 4
    ordinary = make_runs([shuffle_labels([7, 8]), shuffle_labels([8, 7], 1)])
    assert select_training_trials(ordinary) is ordinary


def test_a_class_mix_that_changes_within_a_file_scores_at_chance():
    y = np.concatenate([shuffle_labels([105, 45]), shuffle_labels([45, 105], 1)])
    X = simulate_null_signal(np.arange(300) // 150)
    evaluation = run_evaluation_job(train=make_trials(X, y), **OPTIONS)
    assert evaluation.summary["accuracy"].item() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("split", ["within", "cross-run"])
@pytest.mark.parametrize("order", ["000111", "0110", "0001"])
def test_consecutive_files_of_one_class_are_refused(order, split):
    trials = make_runs([np.full(8, int(label)) for label in order])
    with pytest.raises(InputError, match="confounded with time"):
        evaluate_decoders(train=trials, split=split, **OPTIONS)


@pytest.mark.parametrize("split", ["within", "cross-run"])
def test_alternating_files_of_one_class_get_an_interval_that_counts_files(split):
    trials = make_runs([np.full(8, index % 2) for index in range(6)])
    results = evaluate_decoders(train=trials, split=split, **OPTIONS)
    assert (results["n_test"].item(), results["n_effective"].item()) == (48, 3)


def test_a_test_set_with_one_block_per_class_is_refused():
    train, test = make_runs([shuffle_labels([15, 15])]), make_runs([np.arange(30) // 15], 1)
    with pytest.raises(InputError, match="confounded with time"):
        evaluate_decoders(train=train, test=test, **OPTIONS)


def test_a_test_set_without_one_of_the_classes_is_not_a_block():
    train, test = make_runs([shuffle_labels([10, 10, 10])]), make_runs([shuffle_labels([9, 9])], 1)
    results = evaluate_decoders(train=train, test=test, **OPTIONS)
    assert (results["n_effective"].item(), results.attrs["notes"]) == (18, {})


def test_files_that_hold_only_some_classes_get_a_valid_permutation_test():
    runs = [shuffle_labels([5, 5], index) + 2 * (index % 2) for index in range(4)]
    trials = make_runs(runs, run_effect=0)
    trials.X[np.arange(40), np.concatenate(runs)] *= 3
    evaluation = run_evaluation_job(train=trials, decoders="csp+lda", runs=1, permutations=9)
    assert evaluation.summary["p"].item() == 0.1
    assert evaluation.permutations["balanced_accuracy"].max() < 0.75


def draw_design(rng):
    n_runs, kind = rng.integers(1, 7), rng.choice(["mixed", "unequal", "blocks", "one class"])
    runs = []
    for _ in range(n_runs):
        size = int(rng.integers(40, 80) // n_runs + 4)
        if kind == "blocks":
            runs.append(np.arange(size) // rng.integers(3, size) % 2)
        else:
            fraction = {"mixed": 0.5, "unequal": rng.uniform(0.1, 0.9)}.get(kind, rng.integers(2))
            runs.append((rng.random(size) < fraction).astype(int))
    n_crops = rng.choice([1, 3])
    effects = dict(
        zip(["run_effect", "drift", "trial_effect"], rng.uniform(0, 0.6, 3), strict=True)
    )
    trials = make_runs(runs, rng, has_onsets=rng.random() < 0.5, n_times=80, **effects)
    if n_crops > 1:
        X, y = crop_trials(trials.X, trials.y, 8, n_crops)
        file = trials.file.repeat(n_crops)
        return Trials(X, y, trials.sfreq, file=file, files=trials.files)
    return replace(trials, file=0 * trials.file) if rng.random() < 0.3 else trials


def test_random_designs_are_refused_or_score_at_chance():
    rng, excesses, miss_count = np.random.default_rng(0), [], 0
    for _ in range(40):
        try:
            score = cross_validate_decoder(make_decoder("csp+lda"), draw_design(rng), runs=1)
        except InputError:
            continue
        excesses.append(score.balanced_accuracy - 0.5)
        miss_count += score.interval[0] > score.chance
    assert len(excesses) >= 24
    assert miss_count == 0
    assert np.mean(excesses) < 0.02


def test_the_interval_of_cross_validation_covers_chance_on_noise():
    """A nearest-mean classifier on 46 trials of noise, whose folds correlate as a decoder's do."""
    subject = Subject.from_trials(make_runs([shuffle_labels([23, 23])]))
    splits, y = WithinSessionSplitter(subject).make_splits()[None], subject.y_encoded
    features, correct_counts = np.random.default_rng(0).normal(size=(400, 46, 20)), np.zeros(400)
    for train, test, _ in splits:
        means = [features[:, train[y[train] == label]].mean(axis=1) for label in (0, 1)]
        margins = np.einsum("stf,sf->st", features[:, test], means[1] - means[0])
        correct_counts += np.sum((margins > 0) == y[test], axis=1)
    predictions = [FoldPrediction(np.eye(2)[y[split.test]], {}) for split in splits]
    n_effective = score_predictions(subject, splits, predictions, decoder="", run=0).n_effective
    naive, corrected = (
        np.mean(
            np.ptp(np.sign(np.array(compute_wilson_interval(correct_counts / 46, n)) - 0.5), axis=0)
            == 0
        )
        for n in (46, n_effective)
    )
    assert corrected <= 0.05 < 0.07 < naive
