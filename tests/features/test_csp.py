import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP as ReferenceCSP
from scipy.linalg import eigh

from bcibroad import CSP
from bcibroad.data.covariance import compute_covariances, compute_whitener
from bcibroad.features.base import LabeledArray
from tests.synthetic import make_arrays


def test_covariances_are_pyriemanns():
    X, _ = make_arrays()
    assert_allclose(compute_covariances(X + 1e-3), Covariances().fit_transform(X), atol=1e-20)


def test_filters_are_three_generalized_eigenvectors_from_each_end():
    X, y = make_arrays(n_channels=12)
    first, second = (compute_covariances(X[y == code]).mean(axis=0) for code in (0, 1))
    expected = eigh(first, (first + second) / 2)[1].T[[-1, 0, -2, 1, -3, 2]]
    assert_allclose(np.abs(CSP().fit(X, y).filters_), np.abs(expected), rtol=1e-6)


def test_the_first_pattern_is_the_source_that_the_first_class_raises():
    X, y = make_arrays(n_trials=200)
    source = (np.eye(8) + 0.2 * np.random.default_rng(0).normal(size=(8, 8)))[:, 0]
    assert np.corrcoef(CSP().fit(X, y).patterns_[0], source)[0, 1] > 0.99


@given(st.integers(0, 1000), st.integers(0, 4))
def test_features_do_not_change_under_any_remixing_that_keeps_the_rank(seed, n_extra):
    X, y = make_arrays(seed=seed)
    remixed = np.random.default_rng(seed).normal(size=(8 + n_extra, 8)) @ X
    assert_allclose(CSP().fit_transform(remixed, y), CSP().fit_transform(X, y), atol=1e-5)


def test_the_whitener_keeps_low_variance_channels_beside_a_high_variance_one():
    X, _ = make_arrays()
    X[:, 0] *= 1e5
    mean = compute_covariances(X).mean(axis=0)
    whitener = compute_whitener(mean)
    assert_allclose(whitener @ mean @ whitener.T, np.eye(8), atol=1e-9)


def test_each_folds_features_ignore_the_labels_of_its_validation_trials():
    X, y = make_arrays()
    fold = np.arange(48), np.arange(48, 60)
    flipped = np.append(y[:48], 1 - y[48:])
    one, other = (
        CSP().fit_folds(LabeledArray(compute_covariances(X), c), [fold]) for c in (y, flipped)
    )
    assert_allclose(one.folds[0][1].X, other.folds[0][1].X)
    assert not np.allclose(one.training.X, other.training.X)


def test_a_number_of_filters_below_one_is_refused():
    with pytest.raises(ValueError, match="n_filters"):
        CSP(0).fit(*make_arrays())


def test_two_class_filters_are_parallel_to_pyriemanns():
    X, y = make_arrays()
    expected = ReferenceCSP(8, metric="euclid").fit(compute_covariances(X), y).filters_
    correlations = np.corrcoef(CSP(8).fit(X, y).filters_, expected)[:8, 8:]
    assert_allclose(np.abs(correlations).max(axis=1), 1)


def test_transform_refuses_nan_and_wrong_shapes():
    X, y = make_arrays()
    csp = CSP().fit(X, y)
    for invalid, message in (X * np.nan, "NaN"), (X[0], "shape"), (X[:, 1:], "8 channels"):
        with pytest.raises(ValueError, match=message):
            csp.transform(invalid)
