import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.transfer import TLCenter, encode_domains
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from bcibroad import EuclideanAlignment, InputError, Trials
from bcibroad.data.alignment import compute_reference_covariance


def make_session(n_trials=30, n_channels=4, seed=0):
    rng = np.random.default_rng(seed)
    mixing = np.eye(n_channels) + 0.2 * rng.normal(size=(n_channels, n_channels))
    return mixing @ rng.normal(size=(n_trials, n_channels, 200))


def compute_sample_covariances(X):
    return np.array([np.atleast_2d(np.cov(trial, bias=True)) for trial in X])


PRIOR = compute_reference_covariance(make_session(seed=1))


@given(st.integers(1, 20), st.integers(1, 6), st.integers(-6, 3))
def test_aligned_trials_have_the_identity_as_their_mean(n_trials, n_channels, exponent):
    aligned = EuclideanAlignment().fit_transform(
        make_session(n_trials, n_channels) * 10.0**exponent
    )
    assert_allclose(compute_sample_covariances(aligned).mean(axis=0), np.eye(n_channels), atol=1e-4)


def test_alignment_equals_pyriemanns_euclidean_recentering():
    X = make_session()
    covariances, y = encode_domains(compute_sample_covariances(X), np.zeros(30), ["a"] * 30)
    expected = TLCenter("a", metric="euclid").fit_transform(covariances, y)
    actual = compute_sample_covariances(EuclideanAlignment().fit_transform(X))
    assert_allclose(actual, expected, atol=1e-12)


def test_a_target_becomes_the_mean_and_the_inverse_restores_the_signal():
    X = make_session()
    alignment = EuclideanAlignment(target=PRIOR).fit(X)
    assert_allclose(compute_reference_covariance(alignment.transform(X)), PRIOR, atol=1e-12)
    assert_allclose(alignment.inverse_matrix_ @ alignment.transform(X), X, atol=1e-12)


def test_rank_deficient_data_are_aligned_on_their_range():
    X = make_session()
    alignment = EuclideanAlignment().fit(X - X.mean(axis=1, keepdims=True))
    assert_allclose(alignment.matrix_ @ alignment.inverse_matrix_, np.eye(4) - 1 / 4, atol=1e-9)


def test_a_high_variance_channel_does_not_prevent_the_alignment_of_the_others():
    aligned = EuclideanAlignment().fit_transform(make_session() * np.c_[[1e4, 1, 1, 1]])
    assert_allclose(compute_reference_covariance(aligned), np.eye(4), atol=1e-4)


@given(
    st.lists(st.integers(1, 29), unique=True, max_size=25),
    st.sampled_from([None, 7]),
    st.integers(0, 29),
)
def test_partial_fit_in_any_batches_equals_fit(splits, max_trials, artifact_row):
    X, alignment = make_session(), EuclideanAlignment(PRIOR, max_trials=max_trials)
    X[artifact_row] *= 1e8
    for batch in np.split(X, sorted(splits)):
        alignment.partial_fit(batch)
    assert_allclose(alignment.matrix_, clone(alignment).fit(X).matrix_)


def test_fit_discards_earlier_trials():
    alignment = EuclideanAlignment().fit(make_session(n_channels=2)).fit(make_session())
    assert_allclose(alignment.reference_, compute_reference_covariance(make_session()))


def test_past_alignment_never_uses_the_trial_itself_or_later_ones():
    X = make_session()
    aligned = EuclideanAlignment(PRIOR).transform_past(X)
    assert_allclose(aligned[0], EuclideanAlignment(PRIOR).transform(X[0]))
    assert_allclose(aligned[10], EuclideanAlignment(PRIOR).fit(X[:10]).transform(X[10]))


def test_the_reference_tends_to_the_sessions_own_whatever_the_priors_amplitude():
    X = make_session()
    actual = EuclideanAlignment(1e4 * PRIOR).fit(X).reference_
    assert_allclose(actual, compute_reference_covariance(X), atol=0.05)


@pytest.mark.parametrize("gain", [0.5, 24])
def test_past_alignment_removes_a_gain_from_the_first_trial_on(gain):
    X, alignment = make_session(seed=1), EuclideanAlignment(PRIOR, target=PRIOR, prior_weight=20)
    assert_allclose(
        clone(alignment).transform_past(gain * X), alignment.transform_past(X), rtol=0.1
    )


def test_only_the_latest_trials_count_with_max_trials():
    X = make_session()
    alignment = EuclideanAlignment(PRIOR, prior_weight=5, max_trials=10).fit(X)
    assert_allclose(alignment.reference_, compute_reference_covariance(X[-10:]))


def test_an_artifact_does_not_dominate_the_reference():
    X = make_session(60)
    clean = compute_reference_covariance(X)
    X[0, 0] *= 1e3
    assert_allclose(compute_reference_covariance(X), clean, atol=0.3)
    assert_allclose(EuclideanAlignment().fit(X).reference_, clean, atol=0.3)


def test_trials_and_epochs_are_aligned_as_their_arrays():
    trials = Trials(make_session(), sfreq=100)
    expected = EuclideanAlignment().fit_transform(trials.X)
    assert_allclose(EuclideanAlignment().fit_transform(trials), expected)
    assert_allclose(EuclideanAlignment().fit_transform(trials.to_epochs()), expected)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(4), "shape"),
        (np.full((1, 4, 9), np.nan), "NaN"),
        (np.ones((1, 3, 9)), "3 channels"),
    ],
)
def test_invalid_input_is_refused(X, message):
    with pytest.raises(InputError, match=message):
        EuclideanAlignment(PRIOR).partial_fit(X)


def test_transform_needs_a_fit_or_a_prior():
    with pytest.raises(NotFittedError):
        EuclideanAlignment().transform(make_session())
