import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeCV

from bcibroad import ELMRegressor, InputError
from bcibroad.learners import tuning
from bcibroad.learners.incremental import IncrementalELMClassifier, IncrementalELMRegressor


def make_elm(n_hidden):
    return ELMRegressor(n_hidden, alpha=0.01, random_state=0)


def test_the_curve_is_the_leave_one_out_error_of_each_size(regression_data):
    X, y = regression_data
    targets = np.column_stack([y, X[:, 0] ** 2])
    model = IncrementalELMRegressor(40, alpha=0.01, random_state=0).fit(X, targets)
    nodes, ridge = (
        make_elm(40).fit(X, y).nodes_.transform(X),
        RidgeCV([0.005], store_cv_results=True),
    )
    errors = [ridge.fit(nodes[:, :size], targets).cv_results_.mean() for size in range(1, 41)]
    assert_allclose(model.error_curve_, errors, rtol=1e-6)


def test_the_curve_from_a_sample_of_rows_is_close_to_the_exact_one(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * rng.standard_normal(3000)
    model = IncrementalELMRegressor(60, alpha=1.0, random_state=0)
    sampled = model.fit(X, y).error_curve_
    monkeypatch.setattr(tuning, "MAX_LOO_ROWS", 3000)
    assert_allclose(sampled, model.fit(X, y).error_curve_, rtol=0.01)


def test_held_out_rows_choose_the_size_that_refitting_would(regression_data):
    X, y = regression_data
    model = IncrementalELMRegressor(60, alpha=0.01, random_state=0)
    model.fit(X[:80], y[:80], X_val=X[80:], y_val=y[80:])
    refits = [make_elm(size).fit(X[:80], y[:80]) for size in range(1, 61)]
    errors = [np.mean((refit.predict(X[80:]) - y[80:]) ** 2) for refit in refits]
    assert_allclose(model.error_curve_, errors, rtol=1e-6)
    assert model.n_hidden_ == np.argmin(errors) + 1 == model.nodes_.transform(X).shape[1]
    assert_allclose(model.predict(X), refits[model.n_hidden_ - 1].predict(X), atol=1e-7)


def test_a_size_that_interpolates_is_not_chosen(regression_data):
    X, y = regression_data
    model = IncrementalELMRegressor(100, alpha=0, random_state=0).fit(X[:30], y[:30])
    assert model.n_hidden_ < 29


def test_the_classifier_learns_three_classes(classification_data):
    X, labels = classification_data
    model = IncrementalELMClassifier(random_state=0).fit(X[:90], labels[:90])
    assert model.score(X[90:], labels[90:]) > 0.6


def test_validation_rows_need_their_targets(regression_data):
    with pytest.raises(InputError, match="both"):
        IncrementalELMRegressor().fit(*regression_data, X_val=regression_data[0])
