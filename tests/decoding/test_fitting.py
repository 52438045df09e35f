"""Shared fits, foreign transformers, and the fitted decoder's public interface."""

import pickle

import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from bcibroad import CSP, Decoder, InputError, make_decoder, simulate_trials
from bcibroad.decoding.decoder import fit_decoders
from bcibroad.decoding.inputs import CachedTrials
from bcibroad.decoding.registry import DECODERS
from bcibroad.decoding.transfer import fit_with_sources, summarize_subject
from bcibroad.features.base import LabeledArray
from tests.synthetic import make_arrays, make_trials

TRIALS = make_trials(*make_arrays(effect=0.2))


def test_a_shared_fit_equals_separate_fits_on_every_prediction_path():
    cached, decoders = CachedTrials.from_trials(TRIALS), [make_decoder(name) for name in DECODERS]
    for decoder, shared in zip(decoders, fit_decoders(decoders, cached[:40]), strict=True):
        expected = decoder.fit(TRIALS[:40]).predict_proba(TRIALS[40:])
        assert_allclose(shared.predict_proba(cached[40:]), expected, atol=1e-5)
        for features in shared.transform(TRIALS[40:]), shared.transform_unchecked(TRIALS.X[40:]):
            assert_allclose(shared.compute_probabilities(features), expected, atol=1e-5)


def test_covariances_are_computed_once_for_all_decoders_folds_and_seeds(monkeypatch):
    precompute, sizes = CSP.precompute_features, []
    monkeypatch.setattr(
        CSP, "precompute_features", lambda step, X: sizes.append(len(X)) or precompute(step, X)
    )
    cached, decoders = CachedTrials.from_trials(TRIALS), list(map(make_decoder, ["csp+lda"] * 2))
    for seed, train in enumerate([np.arange(60) < 40, np.arange(60) >= 20]):
        first, second = fit_decoders(decoders, cached[train], seed=seed)
        assert first.features_ is second.features_
        first.predict(cached[~train])
    assert sizes == [60]


@given(st.sets(st.integers(0, 59), max_size=20), st.lists(st.integers(0, 59), min_size=1))
def test_any_subset_of_a_cache_with_flat_trials_has_its_own_features(flat_rows, rows):
    X = TRIALS.X.copy()
    X[list(flat_rows)] = 0
    subset = CachedTrials.from_trials(TRIALS).with_signals(X)[rows].drop_unusable()[0]
    kept = [row for row in rows if row not in flat_rows]
    assert_array_equal(subset.y, TRIALS.y[kept])
    if kept:
        precomputed = subset.precompute_features(CSP(), np.array(["a", "b"]))
        assert_allclose(precomputed.X, CSP().precompute_features(X[kept]))


@pytest.mark.parametrize("name", ["csp+lda", "riemann+lpbls"])
def test_summaries_of_source_subjects_give_the_same_fit_as_their_trials(name):
    sources = [make_trials(*make_arrays(20, seed=seed, effect=0.3)) for seed in (1, 2, 3)]
    decoder, target = make_decoder(name), CachedTrials.from_trials(TRIALS[:10])
    summaries = [summarize_subject([decoder], CachedTrials.from_trials(s).align()) for s in sources]
    (shared,) = fit_decoders([decoder], target, sources=summaries, align_on=target)
    expected = fit_with_sources(decoder, TRIALS[:10], sources).predict_proba(TRIALS)
    assert_allclose(shared.predict_proba(TRIALS), expected, atol=1e-6)


def test_an_earlier_session_is_aligned_onto_the_target():
    X, y = make_arrays(80, seed=1, effect=0.5)
    X[:, 0] *= 3
    decoder = make_decoder("csp+lda").fit(*make_arrays(effect=0.5), X_target_unlabeled=X[:20])
    assert decoder.score(X[20:], y[20:]) > 0.9


@pytest.mark.parametrize(
    ("features", "learner"),
    [(mne.decoding.CSP(), LinearDiscriminantAnalysis()), (Covariances(), MDM())],
)
def test_any_transformer_predicts_as_in_a_pipeline(features, learner):
    (X, y), (X_test, _) = make_arrays(effect=0.1), make_arrays(effect=0.1, seed=1)
    pipeline = make_pipeline(features, learner)
    decoder = Decoder(features, learner).fit(X, y)
    passthrough = Decoder("passthrough", pipeline).fit(X, y)
    expected = pipeline.fit(X, y).predict(X_test)
    assert_array_equal(decoder.predict(X_test), expected)
    assert_array_equal(passthrough.predict(X_test), expected)
    assert type(decoder.features_) is type(features)
    assert not hasattr(passthrough, "patterns_")


def test_different_transformers_never_share_a_fit():
    decoders = [Decoder(mne.decoding.CSP(n), LinearDiscriminantAnalysis()) for n in (2, 3)]
    fitted = fit_decoders(decoders, CachedTrials.from_trials(TRIALS))
    assert [decoder.transform(TRIALS).shape[1] for decoder in fitted] == [2, 3]


def test_features_that_are_no_transformer_are_refused():
    with pytest.raises(InputError, match="`features` must be a transformer"):
        Decoder("csp", LinearDiscriminantAnalysis()).fit(TRIALS)


def test_a_fitted_decoder_does_not_hold_its_training_signals():
    assert len(pickle.dumps(make_decoder("csp+lda").fit(TRIALS))) < TRIALS.X.nbytes / 10


def test_a_failed_fit_leaves_the_decoder_unfitted():
    decoder = make_decoder("csp+lda").fit(TRIALS)
    with pytest.raises(InputError):
        decoder.fit(TRIALS.X[:, :3], np.zeros(60))
    with pytest.raises(NotFittedError):
        decoder.predict(TRIALS)


def test_refitting_the_learner_leaves_the_original_unchanged():
    decoder = make_decoder("csp+bls").fit(TRIALS)
    expected = decoder.predict_proba(TRIALS)
    flipped = decoder.refit_learner(
        LabeledArray(decoder.training_.X, 1 - decoder.training_.y_encoded)
    )
    assert_allclose(flipped.predict_proba(TRIALS), expected[:, ::-1], atol=1e-6)
    assert_array_equal(decoder.predict_proba(TRIALS), expected)


def test_each_pattern_gets_the_class_in_which_its_source_is_weakest():
    decoder = make_decoder("csp+lda", features__n_filters=2).fit(TRIALS)
    amplified_channels = np.abs(decoder.patterns_).argmax(axis=1)
    assert_array_equal(
        decoder.find_pattern_classes(TRIALS), np.array(["b", "a"])[amplified_channels]
    )


def test_plot_patterns_draws_a_scalp_map_for_each_component():
    trials = simulate_trials(20, n_channels=16)
    decoder = make_decoder("csp+lda", features__n_filters=2)
    info = mne.create_info(list(trials.ch_names), trials.sfreq, "eeg")
    for figure in (
        decoder.fit(trials).plot_patterns(),
        decoder.fit(trials.X, trials.y).plot_patterns(info),
    ):
        assert sum(bool(axes.images) for axes in figure.axes) == 2
        plt.close(figure)
    with pytest.raises(InputError, match="`info` has 3 channels"):
        decoder.plot_patterns(["C3", "Cz", "C4"])
