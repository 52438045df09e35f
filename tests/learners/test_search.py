import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from bcibroad import ELMClassifier, ELMRegressor, InputError, LPBLSClassifier, LPBLSRegressor
from bcibroad.learners import path
from bcibroad.learners.base import encode_signed_targets
from bcibroad.learners.grid import broad_grid, elm_grid
from bcibroad.learners.search import BroadSearchCV

GRID = {
    "n_groups": [3, 1],
    "group_size": [1, 4],
    "n_enhancement": [0, 9, 41],
    "p": [1.5, 2, 2.5, 3],
}


@pytest.mark.parametrize("n_train", [28, 90])
@pytest.mark.parametrize("alpha", [2.0**-30, 1.0])
def test_every_grid_point_equals_the_estimator_with_its_parameters(
    classification_data, n_train, alpha
):
    X, labels = classification_data
    targets = encode_signed_targets(np.unique(labels, return_inverse=True)[1][:n_train], 3)
    outputs = broad_grid(X[:n_train], targets, X[90:], **GRID, alpha=alpha, seed=3)
    cells = itertools.product(*GRID.values())
    for cell, actual in zip(cells, outputs.reshape(-1, 30, 3), strict=True):
        model = LPBLSClassifier(alpha=alpha, random_state=3, **dict(zip(GRID, cell, strict=True)))
        expected = model.fit(X[:n_train], labels[:n_train]).decision_function(X[90:])
        # At p = 3, an objective within 10⁻⁶ pins outputs in flat directions to its cube root.
        assert np.linalg.norm(actual - expected) < 1e-2 * np.linalg.norm(expected), cell


def test_every_size_of_elm_is_the_estimator_with_that_size(regression_data):
    X, y = regression_data
    sizes, alpha = [1, 20, 150], 2.0**-30
    outputs = elm_grid(X[:60], y[:60, None], X[60:], n_hidden=sizes, alpha=alpha, seed=1)
    for size, actual in zip(sizes, outputs[..., 0], strict=True):
        model = ELMRegressor(size, alpha=alpha, random_state=1).fit(X[:60], y[:60])
        assert_allclose(actual, model.predict(X[60:]), rtol=1e-4, atol=1e-4)


@given(
    st.integers(0, 99),
    st.integers(5, 60),
    st.sampled_from([1, 1.1, 1.5, 2, 2.5, 3, 6]),
    st.sampled_from([2.0**-30, 1e-3, 10]),
    st.sampled_from([1e-2, 1, 1e3]),
)
def test_every_prefix_is_within_a_millionth_of_its_minimum(seed, n_samples, p, alpha, unit):
    rng = np.random.default_rng(seed)
    nodes = np.tanh(rng.standard_normal((n_samples, 3)) @ rng.standard_normal((3, 30)))
    layer, y = np.column_stack([np.ones(n_samples), nodes]), unit * rng.standard_t(3, n_samples)
    sizes = np.array([2, 10, 20, 31])
    actual = path.solve_prefixes(layer[None], y[:, None], sizes, np.array([p]), alpha)

    def compute_objective(w):
        return (np.abs(y - layer[:, : len(w)] @ w) ** p).sum() + alpha / 2 * w[1:] @ w[1:]

    for size, weights in zip(sizes, actual[0, :, 0, 0], strict=True):
        best = compute_objective(path._solve_by_newton(nodes[:, : size - 1], y, p, alpha))
        assert compute_objective(weights) <= best * (1 + 1e-6) + 1e-10 * unit
        assert not weights[size:].any()


@pytest.mark.parametrize(
    ("learner", "scoring"),
    [
        (LPBLSClassifier, None),
        (LPBLSClassifier, "balanced_accuracy"),
        (ELMClassifier, "roc_auc"),
        (LPBLSRegressor, None),
        (LPBLSRegressor, "neg_mean_absolute_error"),
        (ELMRegressor, "neg_mean_squared_error"),
    ],
)
def test_the_search_agrees_with_grid_search_cv(
    regression_data, classification_data, learner, scoring
):
    X, y = regression_data if "Regressor" in learner.__name__ else classification_data
    y = y == "left" if scoring == "roc_auc" else y
    grid = {"alpha": [0.01, 3.0]}
    if "ELM" in learner.__name__:
        grid["n_hidden"] = [30, 5]
    else:
        grid |= {"p": [1.5, 2], "n_enhancement": [20, 3], "group_size": [1, 3], "n_groups": [2, 1]}
    actual, expected = (
        search(learner(random_state=0), grid, scoring=scoring, cv=GroupKFold(2)).fit(
            X, y, groups=np.arange(120) // 10
        )
        for search in (BroadSearchCV, GridSearchCV)
    )
    assert actual.cv_results_["params"] == expected.cv_results_["params"]
    for key in ("split1_test_score", "mean_test_score"):
        assert_allclose(actual.cv_results_[key], expected.cv_results_[key], atol=1e-3)
    assert actual.best_params_ == expected.best_params_
    assert actual.score(X, y) == expected.score(X, y)


def test_the_search_passes_scikit_learns_checks():
    for learner in (ELMClassifier, ELMRegressor):
        search = BroadSearchCV(learner(random_state=0), {"n_hidden": [5, 50]}, cv=2)
        check_estimator(search, on_skip=None)


def test_the_search_nests_and_finds_its_own_penalty(classification_data):
    search = BroadSearchCV(LPBLSClassifier(random_state=0), {"n_enhancement": [5, 30]}, cv=3)
    assert cross_val_score(search, *classification_data, cv=3).mean() > 0.55
    assert set(search.fit(*classification_data).best_params_) == {"alpha", "n_enhancement"}


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (BroadSearchCV(ELMRegressor(loss="l1"), {}), "GridSearchCV"),
        (BroadSearchCV(ELMRegressor(), {"p": [2]}), "n_hidden"),
        (BroadSearchCV(ELMRegressor(), {}, scoring="accuracy"), "r2"),
        (BroadSearchCV(ELMRegressor(), {"alpha": ["auto", 1]}), "numbers only"),
        (BroadSearchCV(ELMRegressor(), {"n_hidden": [10**7]}), "fewer nodes"),
    ],
)
def test_a_search_that_cannot_be_run_is_refused(regression_data, search, message):
    with pytest.raises(InputError, match=message):
        search.fit(*regression_data)
