import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from bcibroad import load_trials, make_decoder
from bcibroad.features.base import LabeledArray
from bcibroad.features.riemann import RiemannViews
from bcibroad.model_selection.groups import TrialGroups
from bcibroad.model_selection.splitters import make_inner_folds

SFREQ = 100
CLASSES = ["left_hand", "right_hand", "feet", "tongue"]


def simulate_rhythm(rng, band, *shape):
    sos = signal.butter(4, band, "bandpass", fs=SFREQ, output="sos")
    signals = signal.sosfiltfilt(sos, rng.normal(size=(*shape[:-1], shape[-1] + 200)))[
        ..., 100:-100
    ]
    return signals / signals.std()


def make_mixing_matrix(n_channels, subject=0):
    shared = np.eye(n_channels) + 0.3 * np.random.default_rng(0).normal(size=(n_channels,) * 2)
    return shared + 0.05 * np.random.default_rng(subject + 1).normal(size=shared.shape)


def simulate_arrays(
    n_trials=60, n_channels=10, n_classes=2, *, n_times=200, gain=1.5, subject=0, seed=0
):
    """Class k adds a 10–13 Hz rhythm to source k. Class 0 adds none."""
    rng = np.random.default_rng([seed, subject])
    y = np.arange(n_trials) % n_classes
    sources = simulate_rhythm(rng, (8, 30), n_trials, n_channels, n_times)
    added = gain * simulate_rhythm(rng, (10, 13), n_trials, n_times) * (y > 0)[:, None]
    sources[np.arange(n_trials), y % n_channels] += added
    return make_mixing_matrix(n_channels, subject) @ sources, y


def fit_decoder(X, y, **options):
    return make_decoder("riemann+lpbls").fit(X, y, **options)


@pytest.fixture(scope="module")
def fitted():
    return fit_decoder(*simulate_arrays())


@pytest.mark.parametrize(
    ("n_trials", "n_channels", "n_classes"),
    [(20, 1, 2), (20, 2, 2), (20, 3, 2), (20, 7, 2), (40, 128, 2), (45, 3, 3), (60, 22, 4)],
)
def test_one_default_serves_any_number_of_channels_and_classes(n_trials, n_channels, n_classes):
    decoder = fit_decoder(*simulate_arrays(n_trials, n_channels, n_classes, gain=2))
    assert decoder.score(*simulate_arrays(40, n_channels, n_classes, gain=2, seed=1)) > 0.85


DEGENERATE_INPUTS = {
    "average reference": lambda X: X - X.mean(axis=1, keepdims=True),
    "the same in single precision": lambda X: (X - X.mean(axis=1, keepdims=True)).astype("f4"),
    "a flat channel": lambda X: np.hstack([X, np.full_like(X[:, :1], 7)]),
    "every channel twice": lambda X: np.hstack([X, X]),
    "a high-variance channel": lambda X: np.hstack([1e4 * X[:, :1], X[:, 1:]]),
    "offsets": lambda X: X + 1e3 * np.arange(X.shape[1])[:, None],
    "fewer samples than channels": lambda X: np.tile(X, (1, 9, 1))[..., :80],
    "a high-amplitude trial": lambda X: np.vstack([1e3 * X[:1], X[1:]]),
}


@pytest.mark.parametrize("n_channels", [3, 10])
@pytest.mark.parametrize("change", DEGENERATE_INPUTS.values(), ids=DEGENERATE_INPUTS)
def test_degenerate_input_is_decoded(change, n_channels):
    (X, y), (X_test, y_test) = (
        simulate_arrays(40, n_channels, gain=2.5, seed=seed) for seed in (0, 1)
    )
    decoder = fit_decoder(change(X), y)
    assert decoder.score(change(X_test), y_test) > 0.85
    assert np.isfinite([decoder.filters_, decoder.patterns_]).all()


def interpolate_channel(X, channel):
    return np.where(
        np.c_[: X.shape[1]] == channel, X[:, [channel - 1, channel + 1]].mean(1)[:, None], X
    )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("step", [1e-12, 1e-3], ids=["exact", "16 bits"])
def test_sessions_with_different_interpolated_channels_are_decoded(step, aligned):
    (X, y), (X_test, y_test) = (simulate_arrays(60, 16, gain=2, seed=seed) for seed in (0, 1))
    X, X_test = (
        step * np.round(interpolate_channel(Z, k) / step) for Z, k in [(X, 5), (X_test, 9)]
    )
    assert (
        fit_decoder(X, y, X_target_unlabeled=X_test if aligned else None).score(X_test, y_test)
        > 0.9
    )


@settings(max_examples=15)
@given(st.integers(4, 12), st.integers(1, 9), st.integers(2, 40), st.none() | st.floats(1, 2000))
def test_any_shape_gives_probabilities(n_trials, n_channels, n_times, sfreq):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_trials, n_channels, n_times))
    decoder = make_decoder("riemann+lpbls", sfreq=sfreq).fit(X, np.arange(n_trials) % 2)
    probabilities = decoder.predict_proba(rng.normal(size=(3, n_channels, n_times)))
    assert_allclose(probabilities.sum(axis=1), 1)


def test_identical_trials_favor_no_class():
    X = np.repeat(simulate_arrays(1)[0], 12, axis=0)
    assert_allclose(fit_decoder(X, np.arange(12) % 2).predict_proba(X[:1]), 0.5, atol=0.01)


@pytest.mark.parametrize("n_channels", [3, 10])
def test_units_channel_gains_and_channel_order_change_nothing(n_channels):
    (X, y), (X_test, _) = (
        simulate_arrays(40, n_channels, gain=0.7),
        simulate_arrays(10, n_channels, seed=1),
    )
    rng = np.random.default_rng(0)
    change = np.diag(1e-6 * rng.uniform(0.2, 5, n_channels))[rng.permutation(n_channels)]
    expected = fit_decoder(X, y).predict_proba(X_test)
    assert_allclose(fit_decoder(change @ X, y).predict_proba(change @ X_test), expected, atol=0.02)
    assert_allclose(fit_decoder(1e-6 * X, y).predict_proba(1e-6 * X_test), expected, atol=1e-6)


def test_a_prediction_does_not_depend_on_its_batch(fitted):
    X, _ = simulate_arrays(8, seed=1)
    expected = [fitted.decision_function(trial[None])[0] for trial in X]
    assert_allclose(fitted.decision_function(X), expected, atol=1e-10)


def test_a_pickled_decoder_predicts_the_same(fitted):
    X, _ = simulate_arrays(8, seed=1)
    assert_allclose(pickle.loads(pickle.dumps(fitted)).predict_proba(X), fitted.predict_proba(X))


def test_the_stopband_is_not_used():
    def simulate_stopband_effect(seed):
        X, y = simulate_arrays(80, 3, gain=0, seed=seed)
        X[:, 0] += 0.1 * y[:, None] * simulate_rhythm(np.random.default_rng(seed), (2, 4), 80, 200)
        return X, y

    def compute_slow_power(X):
        return signal.periodogram(X[:, 0], SFREQ, "hann")[1][:, 4:9].sum(axis=1)

    X, y = simulate_stopband_effect(1)
    assert roc_auc_score(y, compute_slow_power(X)) > 0.99
    assert roc_auc_score(y, fit_decoder(*simulate_stopband_effect(0)).decision_function(X)) < 0.7


def test_classes_of_equal_covariance_are_separated_by_frequency():
    def simulate_frequency_effect(seed):
        rng, y = np.random.default_rng(seed), np.arange(60) % 2
        X = simulate_rhythm(rng, (8, 30), 60, 3, 200)
        for code, band in enumerate([(10, 13), (20, 23)]):
            X[y == code, 0] += simulate_rhythm(rng, band, 30, 200)
        return X, y

    assert fit_decoder(*simulate_frequency_effect(0)).score(*simulate_frequency_effect(1)) > 0.9


def test_the_first_pattern_is_the_simulated_source(fitted):
    assert abs(np.corrcoef(fitted.patterns_[0], make_mixing_matrix(10)[:, 1])[0, 1]) > 0.95
    assert_allclose(np.vecdot(fitted.filters_, fitted.patterns_), 1)


def test_a_fold_is_fitted_without_the_labels_that_it_scores():
    X, y = simulate_arrays(40, gain=0)
    step, folds = RiemannViews(), make_inner_folds(y, TrialGroups.from_count(40), 0)
    flipped = y.copy()
    flipped[folds[0][1]] ^= 1
    one, other = (
        step.fit_folds(LabeledArray(step.precompute_features(X), z), folds[:1])
        for z in (y, flipped)
    )
    assert_allclose(one.folds[0][1].X, other.folds[0][1].X)
    assert not np.array_equal(one.training.X, other.training.X)
    assert_allclose(step.transform(X), other.training.X, atol=1e-5)


@pytest.mark.parametrize(("n_trials", "n_folds"), [(30, 5), (80, 2), (200, 1)])
def test_many_trials_need_fewer_inner_folds(n_trials, n_folds):
    X, y = simulate_arrays(n_trials, 3, n_times=40)
    step, folds = RiemannViews(), make_inner_folds(y, TrialGroups.from_count(n_trials), 0)
    assert len(step.fit_folds(LabeledArray(step.precompute_features(X), y), folds).folds) == n_folds


@pytest.mark.parametrize("gain", [0, 0.6])
def test_confidence_matches_accuracy_on_noise_and_on_a_weak_effect(gain):
    X, y = simulate_arrays(300, gain=gain, seed=99)
    decoders = [fit_decoder(*simulate_arrays(80, gain=gain, seed=seed)) for seed in range(8)]
    probabilities = np.array([decoder.predict_proba(X) for decoder in decoders])
    accuracy = np.mean(probabilities.argmax(axis=-1) == y)
    assert probabilities.max(axis=-1).mean() == pytest.approx(accuracy, abs=0.08)


def simulate_sources(n_subjects, n_classes=2):
    X, y = zip(
        *(simulate_arrays(30, 10, n_classes, subject=k) for k in range(n_subjects)), strict=True
    )
    return np.concatenate(X), np.concatenate(y), np.repeat(np.arange(n_subjects), 30)


@pytest.mark.parametrize(("n_subjects", "n_classes"), [(2, 2), (4, 3)])
def test_source_subjects_decode_a_new_one_without_labels(n_subjects, n_classes):
    X, y, subjects = simulate_sources(n_subjects, n_classes)
    X_test, y_test = simulate_arrays(60, 10, n_classes, subject=9)
    assert (
        fit_decoder(X, y, subjects=subjects, X_target_unlabeled=50 * X_test).score(
            50 * X_test, y_test
        )
        > 0.85
    )


@pytest.mark.parametrize("n_calibration", [20, 44])
def test_calibration_trials_teach_a_source_that_the_source_subjects_lack(n_calibration):
    X, y, subjects = simulate_sources(3)
    X_test, y_test = simulate_arrays(100, subject=9)
    X_test = make_mixing_matrix(10, 9) @ np.roll(
        np.linalg.inv(make_mixing_matrix(10, 9)) @ X_test, 3, axis=1
    )
    first = {"X_target_labeled": X_test[:n_calibration], "y_target_labeled": y_test[:n_calibration]}
    uncalibrated = fit_decoder(X, y, subjects=subjects, X_target_unlabeled=X_test[:n_calibration])
    assert uncalibrated.score(X_test[50:], y_test[50:]) < 0.75
    assert fit_decoder(X, y, subjects=subjects, **first).score(X_test[50:], y_test[50:]) > 0.85


def test_one_calibration_trial_and_a_subject_without_a_class_keep_the_accuracy():
    X, y, subjects = simulate_sources(4, 3)
    kept = (subjects != 0) | (y != 2)
    X_test, y_test = simulate_arrays(60, 10, 3, subject=9)
    target = {
        "X_target_labeled": X_test[:1],
        "y_target_labeled": y_test[:1],
        "X_target_unlabeled": X_test,
    }
    assert (
        fit_decoder(X[kept], y[kept], subjects=subjects[kept], **target).score(X_test, y_test)
        > 0.85
    )


def test_one_source_subject_is_enough_to_calibrate_on():
    step, (X, y) = RiemannViews(), simulate_arrays(40)
    summary = step.summarize(LabeledArray(step.precompute_features(X), y))
    folded = step.fit_folds(LabeledArray(np.empty(0), np.empty(0, int)), [], [summary])
    ((fitted, scored),) = folded.folds
    assert (len(folded.training.X), len(fitted.X), len(scored.X)) == (40, 30, 10)


def test_a_parameter_below_one_is_refused_by_name():
    with pytest.raises(ValueError, match="n_windows"):
        make_decoder("riemann+lpbls", features__n_windows=0).fit(*simulate_arrays(10))


def test_it_beats_the_tangent_space_on_real_eeg(shared_data):
    gains = []
    for subject in 3, 9:
        files = [shared_data / f"physionet/S{subject:03d}R{run:02d}.edf" for run in (4, 8, 12)]
        trials = load_trials(files, ["T1", "T2"], (8, 32), (0, 3))
        auc, baseline_auc = (
            cross_val_score(make_decoder(name), trials.X, trials.y, scoring="roc_auc").mean()
            for name in ("riemann+lpbls", "ts+lr")
        )
        gains.append(auc - baseline_auc)
    assert np.mean(gains) > 0.1


def add_cue_response(X, y):
    """Add a slow deflection, 0.4 s after the cue, whose sign is the class."""
    deflection = np.exp(-(((np.arange(X.shape[-1]) / SFREQ - 0.4) / 0.15) ** 2))
    return X + np.c_[2 * y - 1][..., None] * np.c_[np.arange(X.shape[1]) == 0] * deflection


@pytest.mark.parametrize("sfreq", [SFREQ, None])
def test_a_cue_response_is_decoded_from_the_waveform_view(sfreq):
    y = np.arange(120) % 2
    X = add_cue_response(np.random.default_rng(0).normal(size=(120, 4, 200)), y)
    decoder = make_decoder("riemann+lpbls", sfreq=sfreq).fit(X[:60], y[:60])
    assert decoder.score(X[60:], y[60:]) > 0.9
    assert decoder.view_shares_["waveform"] > 0.6
    assert sum(decoder.view_shares_.values()) == pytest.approx(1)


def test_the_views_follow_from_the_numbers_of_channels_and_trials():
    many_channels = fit_decoder(*simulate_arrays(20, 40)).features_.groups_
    many_trials = fit_decoder(*simulate_arrays(200, 4)).features_.groups_
    assert many_channels["filter bank"].filters.shape == (8, 40)
    assert "broadband" in many_channels
    assert list(many_trials) == ["filter bank"]


def test_the_parameters_override_the_sizes():
    views = RiemannViews(rank=3, n_sources=5, n_windows=2).fit(*simulate_arrays(20))
    bank = views.groups_["filter bank"]
    assert views.patterns_.shape == (3, 10)
    assert len(bank.mean) == len(bank.view.bases_) * 2 * 5**2


def test_the_sampling_rate_barely_changes_the_scores():
    X, y = simulate_arrays(80, 6, gain=0.8)
    scores = []
    for factor in 1, 5:
        resampled = signal.resample_poly(X, factor, 1, axis=-1)
        decoder = make_decoder("riemann+lpbls", sfreq=factor * SFREQ).fit(resampled[:40], y[:40])
        scores.append(decoder.decision_function(resampled[40:]))
    assert np.corrcoef(scores)[0, 1] > 0.97


def test_trials_of_another_length_are_refused():
    X, y = simulate_arrays(10)
    with pytest.raises(ValueError, match="200 samples as in fit, got 150"):
        RiemannViews().fit(X, y).transform(X[..., :150])


def test_it_decodes_four_classes_of_a_later_session(shared_data):
    train, test = (
        load_trials(shared_data / f"bciciv_2a/A01{session}_raw.fif.gz", CLASSES, (0.5, 45), (0, 4))
        for session in "TE"
    )
    assert make_decoder("riemann+lpbls").fit(train).score(test) > 0.88


@pytest.mark.parametrize("frequency", [5, 40, 75])
def test_a_rhythm_anywhere_in_an_unfiltered_signal_is_decoded(frequency):
    rng, y = np.random.default_rng(0), np.arange(160) % 2
    X = rng.normal(size=(160, 3, 500))
    phases = 2 * np.pi * (frequency * np.arange(500) / 250 + rng.random((160, 1)))
    X[:, 0] += np.c_[y] * np.sin(phases)
    decoder = make_decoder("riemann+lpbls", sfreq=250).fit(X[:100], y[:100])
    assert decoder.score(X[100:], y[100:]) > 0.9
