import pickle

import mne
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import butter, sosfilt, sosfilt_zi
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from bcibroad import InputError, Preprocessing, make_decoder, simulate_trials
from bcibroad.decoding.registry import DECODERS
from tests.synthetic import make_arrays, make_epochs, make_trials

every_decoder = pytest.mark.parametrize("name", DECODERS)
every_feature_step = pytest.mark.parametrize("name", ["csp+lpbls", "ts+lr", "riemann+lpbls"])


def apply_average_reference(X):
    return X - X.mean(axis=1, keepdims=True)


def remove_component(X):
    axis = np.random.default_rng(5).normal(size=(8, 1))
    return X - axis @ axis.T / (axis.T @ axis) @ X


DEGENERATE_INPUTS = {
    "average reference": apply_average_reference,
    "average reference in float32": lambda X: apply_average_reference(X.astype(np.float32)),
    "interpolated": lambda X: np.concatenate([X, X[:, 2:5].mean(axis=1, keepdims=True)], axis=1),
    "ICA-cleaned": remove_component,
    "flat channel": lambda X: np.concatenate([X, np.full_like(X[:, :1], 0.01)], axis=1),
    "duplicated channel": lambda X: X[:, [0, 0, 1, 2, 3, 4, 5, 6, 7]],
    "fewer samples than channels": lambda X: (
        np.random.default_rng(1).normal(size=(50, 8)) @ X[..., :40]
    ),
    "three channels": lambda X: X[:, :3],
    "one channel": lambda X: X[:, :1],
}


@every_feature_step
@pytest.mark.parametrize("kind", DEGENERATE_INPUTS)
def test_rank_deficient_and_small_montages_are_decoded(name, kind):
    (X, y), (X_test, y_test) = make_arrays(), make_arrays(seed=1)
    decoder = make_decoder(name).fit(DEGENERATE_INPUTS[kind](X), y)
    assert decoder.score(DEGENERATE_INPUTS[kind](X_test), y_test) > 0.9


@every_decoder
@pytest.mark.parametrize("n_classes", [2, 3])
def test_string_labels_are_decoded_and_probabilities_agree_with_predictions(name, n_classes):
    labels = np.array(["right", "left", "feet"])
    X, y = make_arrays(n_classes=n_classes, effect=0.4)
    X_test, y_test = make_arrays(n_classes=n_classes, effect=0.4, seed=1)
    decoder = make_decoder(name).fit(X, labels[y])
    probabilities = decoder.predict_proba(X_test)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(decoder.classes_[probabilities.argmax(axis=1)], decoder.predict(X_test))
    assert decoder.score(X_test, labels[y_test]) > 0.85
    assert decoder.filters_.shape == decoder.patterns_.shape
    assert decoder.patterns_.shape[1] == 8


@every_decoder
def test_units_and_offsets_change_no_prediction(name):
    (X, y), (X_test, _) = make_arrays(effect=0.15), make_arrays(effect=0.15, seed=1)
    offsets = 45e3 * np.arange(8)[:, None]
    in_volts = make_decoder(name).fit(X, y).predict_proba(X_test)
    in_microvolts = (
        make_decoder(name).fit(1e6 * X + offsets, y).predict_proba(1e6 * X_test + offsets)
    )
    assert_allclose(in_microvolts, in_volts, atol=1e-3)


@every_decoder
def test_a_rare_class_is_still_predicted(name):
    X, y = make_arrays(200, effect=0.15)
    rows = np.append(np.flatnonzero(y == 0), np.flatnonzero(y == 1)[:20])
    X_test, y_test = make_arrays(200, effect=0.15, seed=1)
    predicted = make_decoder(name).fit(X[rows], y[rows]).predict(X_test)
    assert balanced_accuracy_score(y_test, predicted) > 0.7
    assert predicted.mean() > 0.28


@every_decoder
def test_two_trials_of_each_class_are_enough_to_fit(name):
    (X, y), (X_test, _) = make_arrays(4), make_arrays(seed=1)
    assert np.isfinite(make_decoder(name).fit(X, y).predict_proba(X_test)).all()


@every_feature_step
def test_random_labels_give_low_confidence(name):
    (X, y), (X_test, _) = make_arrays(100, 24, effect=0), make_arrays(100, 24, effect=0, seed=1)
    assert make_decoder(name).fit(X, y).predict_proba(X_test).max(axis=1).mean() < 0.65


@every_feature_step
def test_probabilities_match_the_accuracy(name):
    (X, y), (X_test, y_test) = make_arrays(200, effect=0.1), make_arrays(1000, effect=0.1, seed=1)
    decoder = make_decoder(name).fit(X, y)
    confidence = decoder.predict_proba(X_test).max(axis=1).mean()
    assert confidence == pytest.approx(decoder.score(X_test, y_test), abs=0.06)


@every_feature_step
def test_a_prediction_depends_on_no_other_trial(name):
    (X, y), (X_test, _) = make_arrays(effect=0.2), make_arrays(6, seed=1, effect=0.2)
    decoder = make_decoder(name).fit(X, y)
    separate = np.vstack([decoder.predict_proba(trial[None]) for trial in X_test])
    assert_allclose(separate, decoder.predict_proba(X_test), atol=1e-6)


@pytest.mark.parametrize("factor", [1e6, 1e3, 1e-6])
def test_input_in_another_unit_is_refused(factor):
    X, y = make_arrays()
    with pytest.raises(InputError, match="units differ"):
        make_decoder("csp+lda").fit(X, y).predict(X * factor)


def test_a_declared_unit_is_converted():
    X, y = make_arrays(effect=0.2)
    decoder = make_decoder("csp+lda", unit="uV").fit(X * 1e6, y)
    assert_allclose(decoder.predict_proba(make_epochs(X, y)), decoder.predict_proba(X * 1e6))


def test_flat_trials_are_ignored_in_fit_and_get_equal_probabilities():
    X, y = make_arrays(effect=0.2)
    padded = np.concatenate([X, np.zeros_like(X[:2])])
    with_flat = make_decoder("csp+lda").fit(padded, np.append(y, [0, 1])).predict_proba(padded)
    assert_allclose(with_flat[:-2], make_decoder("csp+lda").fit(X, y).predict_proba(X))
    assert_allclose(with_flat[-2:], 0.5)


def test_epochs_are_matched_by_channel_name_without_their_other_channels():
    X, y = make_arrays(effect=0.2)
    epochs = make_epochs(X, y)
    epochs.set_channel_types({"E6": "eog", "E7": "stim"}, verbose="error")
    epochs.info["bads"] = ["E5"]
    decoder = make_decoder("csp+lda").fit(epochs)
    other = make_epochs(X, y).reorder_channels(epochs.ch_names[::-1]).rename_channels(str.lower)
    expected = make_decoder("csp+lda").fit(X[:, :5], y).predict_proba(X[:, :5])
    assert decoder.ch_names_ == ("E0", "E1", "E2", "E3", "E4")
    assert_allclose(decoder.predict_proba(other), expected)


def test_epochs_go_through_scikit_learns_cross_validation():
    X, y = make_arrays(30, effect=0.15)
    decoder = make_decoder("csp+lda")
    assert_allclose(cross_val_score(decoder, make_epochs(X, y), y), cross_val_score(decoder, X, y))


def test_band_and_window_filter_and_cut_from_the_cue():
    X, y = make_arrays(n_times=384, effect=0.2)
    sos = butter(5, (8, 30), "bandpass", fs=128, output="sos")
    state = sosfilt_zi(sos)[:, None, None] * X[..., :1]
    cut = sosfilt(sos, X, zi=state)[0][..., 128:320]
    expected = make_decoder("csp+lda").fit(cut, y).predict_proba(cut)
    arrays = make_decoder("csp+lda", band=(8, 30), window=(1, 2.5), sfreq=128).fit(X, y)
    epochs = make_epochs(X, y, tmin=-0.5)
    on_epochs = make_decoder("csp+lda", band=(8, 30), window=(0.5, 2)).fit(epochs)
    assert_allclose(arrays.predict_proba(X), expected, atol=1e-8)
    assert_allclose(on_epochs.predict_proba(epochs), expected, atol=1e-8)


def test_parameters_set_by_a_grid_search_take_effect():
    X, y = make_arrays(effect=0.1)
    grid = {"features__n_filters": [2], "learner__p": [1.1], "learner__alpha": [0.5, 1e4]}
    search = GridSearchCV(make_decoder("csp+lpbls"), grid, cv=3, scoring="neg_log_loss").fit(X, y)
    best = search.best_estimator_
    assert len(best.filters_) == 2
    assert (best.learner_.p, best.learner_.alpha_) == (1.1, search.best_params_["learner__alpha"])
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0


@every_decoder
def test_an_unfitted_decoder_raises_not_fitted_error(name):
    for method in ("predict", "predict_proba", "decision_function"):
        with pytest.raises(NotFittedError):
            getattr(make_decoder(name), method)(make_arrays()[0])


@every_decoder
def test_a_clone_or_a_pickle_predicts_the_same(name):
    X, y = make_arrays(30, effect=0.2)
    decoder = make_decoder(name, random_state=3).fit(X, y)
    for copy in (clone(decoder).fit(X, y), pickle.loads(pickle.dumps(decoder))):
        assert_array_equal(copy.predict_proba(X), decoder.predict_proba(X))


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda X, y: (X[0], y), "n_trials, n_channels, n_times"),
        (lambda X, y: (X * [np.nan, *[1] * 127], y), "NaN"),
        (lambda X, y: (X, 0 * y), "one class only"),
        (lambda X, y: (X, np.arange(60) == 0), "too few"),
        (lambda X, y: (0 * X, y), "no usable trial"),
        (lambda X, y: (X, None), "labels"),
    ],
)
def test_bad_training_input_is_refused_by_its_cause(corrupt, message):
    with pytest.raises(InputError, match=message):
        make_decoder().fit(*corrupt(*make_arrays()))


def test_other_channels_are_refused():
    X, y = make_arrays()
    decoder = make_decoder("csp+lda").fit(make_trials(X, y))
    for X_test, message in [
        (X[:, :5], "5 channels"),
        (make_epochs(X[:, :7], y), "no channel E7"),
    ]:
        with pytest.raises(InputError, match=message):
            decoder.predict(X_test)


def test_epochs_at_another_rate_are_resampled():
    trials = simulate_trials(40, n_channels=8, sfreq=128, effect=2)
    decoder = make_decoder("csp+lda").fit(trials)
    predicted = decoder.predict(trials.to_epochs().resample(256, verbose="error"))
    assert np.mean(predicted == decoder.predict(trials)) > 0.9


def test_an_unknown_decoder_lists_the_known_ones():
    with pytest.raises(InputError, match=r"csp\+lpbls, csp\+bls"):
        make_decoder("csp+magic")


@every_feature_step
@pytest.mark.parametrize("labeled", [False, True])
def test_transfer_aligns_the_target_through_a_pipeline(name, labeled):
    sources = [make_arrays(30, seed=seed, effect=0.5) for seed in range(4)]
    X, y = (np.concatenate(part) for part in zip(*sources, strict=True))
    X_test, y_test = make_arrays(80, seed=9, effect=0.5)
    X_test[:, 0] *= 3  # This subject's first channel has a high variance, like the first class.
    target = {"X_target_unlabeled": X_test[:20]}
    if labeled:
        target = {"X_target_labeled": X_test[:20], "y_target_labeled": y_test[:20]}
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(make_decoder(name))
        pipeline.fit(X, y, subjects=np.repeat(range(4), 30), **target)
    assert pipeline.score(X_test[20:], y_test[20:]) > 0.9
    assert make_decoder(name).fit(X, y).score(X_test[20:], y_test[20:]) < 0.8


def test_concatenated_epochs_bring_their_own_labels():
    X, y = make_arrays()
    epochs = mne.concatenate_epochs(
        [make_epochs(X[:30], y[:30]), make_epochs(X[30:], y[30:])], verbose="error"
    )
    assert make_decoder("csp+lda").fit(epochs).score(X, np.array(["a", "b"])[y]) > 0.95


def test_band_and_window_apply_to_trials_unless_they_have_them_already():
    X, y = make_arrays(n_times=384, effect=0.2)
    decoder = make_decoder("csp+lda", band=(8, 30), window=(1, 2.5), sfreq=128)
    expected = decoder.fit(X, y).predict_proba(X)
    raw = make_trials(X, y)
    for trials in (raw, *(raw.preprocess(Preprocessing((8, 30), w)) for w in [(0.5, 3), (1, 2.5)])):
        assert_allclose(decoder.fit(trials).predict_proba(trials), expected)
    with pytest.raises(InputError, match="already filtered"):
        decoder.fit(raw.preprocess(Preprocessing((4, 40), None)))


def test_the_array_of_epochs_is_cut_where_the_epochs_were():
    epochs = make_epochs(*make_arrays(n_times=384, effect=0.2), tmin=-1)
    decoder = make_decoder("csp+lda", window=(0.5, 1.5)).fit(epochs)
    assert_allclose(decoder.predict_proba(epochs.get_data()), decoder.predict_proba(epochs))


def test_a_few_trials_in_another_unit_get_no_confident_prediction():
    X, y = make_arrays()
    decoder, is_scaled = make_decoder("csp+lda").fit(X, y), np.arange(60)[:, None, None] >= 55
    with pytest.raises(InputError, match="units differ"):
        decoder.predict(np.where(is_scaled, 1e6 * X, X))
    assert_allclose(decoder.predict_proba(np.where(is_scaled, 1e-6 * X, X))[55:], 0.5)
