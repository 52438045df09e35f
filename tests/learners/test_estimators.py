import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import RidgeCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from bcibroad import ELMClassifier, ELMRegressor, InputError, LPBLSClassifier, LPBLSRegressor
from bcibroad.learners import basis, tuning
from bcibroad.learners.incremental import IncrementalELMClassifier, IncrementalELMRegressor
from bcibroad.learners.losses import LOSSES
from bcibroad.learners.nodes import BroadNodes, SigmoidNodes

REGRESSORS = [LPBLSRegressor, ELMRegressor, IncrementalELMRegressor]
CLASSIFIERS = [LPBLSClassifier, ELMClassifier, IncrementalELMClassifier]


@parametrize_with_checks([estimator_class() for estimator_class in [*REGRESSORS, *CLASSIFIERS]])
def test_the_defaults_pass_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", ["lp", *LOSSES])
def test_weights_act_as_repeats(regression_data, loss):
    X, y = regression_data
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    model = LPBLSRegressor(n_enhancement=20, loss=loss, alpha=0.5, scale=0.5, random_state=0)
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    tolerance = 1e-2 if loss == "exp_laplace" else 1e-6
    assert_allclose(model.fit(X, y, counts).predict(X), repeated.predict(X), atol=tolerance)


@pytest.mark.parametrize("p", [1.5, 2, 3])
def test_each_output_is_fitted_as_if_alone(regression_data, p):
    X, y = regression_data
    targets = np.column_stack([y, 50 * X[:, 0] ** 2])
    model = LPBLSRegressor(p, n_enhancement=20, alpha=0.1, random_state=0)
    alone = [clone(model).fit(X, target).predict(X) for target in targets.T]
    assert_allclose(model.fit(X, targets).predict(X).T, alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("estimator_class", REGRESSORS)
@given(st.floats(-6, 6), st.floats(-6, 6), st.floats(-100, 100))
def test_the_defaults_do_not_depend_on_units(estimator_class, log_x, log_y, offset):
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((40, 2)), 0.1 * rng.standard_normal(40)
    y, model = np.sin(X[:, 0]) + noise, estimator_class(random_state=0)
    expected, moved = model.fit(X, y).predict(X), (X + offset) * 10**log_x
    actual = model.fit(moved, (y + offset) * 10**log_y).predict(moved) / 10**log_y - offset
    assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("left_out", [1000, 100])
def test_the_automatic_penalty_has_the_least_leave_one_out_error(monkeypatch, left_out):
    monkeypatch.setattr(tuning, "MAX_LOO_ROWS", left_out)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 3))
    y = np.sin(X[:, 0]) + rng.standard_normal(600)
    model = ELMRegressor(40, random_state=0).fit(X, y)
    ridges = model.alpha_ / 2 * np.logspace(-3, 3, 19)
    errors = RidgeCV(ridges, store_cv_results=True).fit(model.nodes_.transform(X), y).cv_results_
    assert errors.mean(axis=0)[9] <= errors.mean(axis=0).min() * (1 + 1e-3 * (left_out < 600))


@pytest.mark.parametrize(("alpha", "dtype"), [(10.0, np.float32), (1e-7, np.float64)])
def test_float32_is_kept_where_it_is_accurate(regression_data, alpha, dtype):
    X, y = regression_data[0].astype(np.float32), regression_data[1]
    model = ELMRegressor(60, alpha=alpha, random_state=0)
    double = clone(model).fit(X.astype(float), y).predict(X.astype(float))
    single = model.fit(X, y).predict(X)
    assert (model.coef_.dtype, single.dtype) == (dtype, np.float32)
    assert_allclose(single, double, atol=1e-4)


def test_a_large_fit_never_holds_all_its_nodes():
    X = np.random.default_rng(0).standard_normal((200_000, 2))
    tracemalloc.start()
    model = ELMRegressor(200, random_state=0).fit(X, np.sin(X[:, 0]))
    score = model.score(X, np.sin(X[:, 0]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert score > 0.999
    assert peak < 200_000 * 200 * 8 / 4


def test_newton_in_blocks_gives_the_same_weights(regression_data, monkeypatch):
    model = LPBLSRegressor(n_enhancement=20, alpha=0.1, random_state=0)
    whole = model.fit(*regression_data).coef_
    monkeypatch.setattr(basis, "BLOCK_SIZE", 0)
    monkeypatch.setattr(basis.Problem.iter_blocks, "__defaults__", (np.float64, 1))
    assert_allclose(model.fit(*regression_data).coef_, whole, atol=1e-5)


@pytest.mark.parametrize("estimator_class", REGRESSORS)
def test_constant_inputs_give_one_answer_and_constant_targets_are_returned(
    regression_data, estimator_class
):
    X, y = regression_data
    flat = estimator_class(random_state=0).fit(np.full_like(X, 0.1), y).predict(X)
    assert_allclose(flat, y.mean(), atol=0.05)
    assert np.ptp(flat) < 1e-9
    assert_allclose(estimator_class(random_state=0).fit(X, np.full_like(y, 3)).predict(X + 1), 3)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LPBLSRegressor(0.5), "'p' parameter"),
        (LPBLSRegressor(np.nan), "'p' parameter"),
        (LPBLSRegressor(alpha=-1), "'alpha' parameter"),
        (ELMRegressor(loss="cauchy"), "exp_laplace"),
        (ELMRegressor(10**10), "fewer nodes"),
        (LPBLSRegressor(n_groups=10**5, group_size=10**5), "fewer nodes"),
        (IncrementalELMRegressor(10**6), "fewer nodes"),
    ],
)
def test_impossible_settings_are_refused(regression_data, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*regression_data)


@pytest.mark.parametrize("estimator_class", CLASSIFIERS)
def test_one_class_is_refused(regression_data, estimator_class):
    with pytest.raises(InputError, match="one class"):
        estimator_class().fit(regression_data[0], ["left"] * 120)


def test_no_node_depends_on_how_many_follow(regression_data):
    X, _ = regression_data
    few, many = (SigmoidNodes(n, 0).fit_transform(X) for n in (5, 50))
    assert_allclose(few, many[:, :5])
    few, many = (BroadNodes(2, 3, n, 0).fit_transform(X) for n in (5, 50))
    assert_allclose(few, many[:, :11], atol=1e-12)


def test_feature_nodes_are_linear_and_span_the_unit_range(regression_data):
    X, _ = regression_data
    features = BroadNodes(3, 4, 0, 0).fit_transform(X)
    assert_allclose([features.min(axis=0), features.max(axis=0) - 1], 0, atol=1e-12)
    assert np.linalg.matrix_rank(np.column_stack([X, np.ones(len(X)), features])) == 4


def compute_rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_p_1_5_has_a_fifth_of_blss_error_on_sinc_with_impulses():
    rng = np.random.default_rng(0)
    X = rng.uniform(-10, 10, (1000, 1))
    y = np.sinc(X[:, 0] / np.pi)
    noisy = y[:500] + (rng.random(500) < 0.03) * rng.normal(0, 10 * y.std(), 500)
    robust, plain = (LPBLSRegressor(p, random_state=0).fit(X[:500], noisy) for p in (1.5, 2))
    assert compute_rmse(robust, X[500:], y[500:]) < compute_rmse(plain, X[500:], y[500:]) / 5


def test_elrelm_halves_elms_error_on_yacht_with_outliers(shared_data):
    table, errors = np.loadtxt(shared_data / "uci" / "yacht.txt"), []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        train, test = np.split(rng.permutation(table), [200])
        train[:40, -1] = rng.uniform(train[:, -1].min(), train[:, -1].max(), 40)
        for loss in ("exp_laplace", "squared"):
            model = ELMRegressor(loss=loss, random_state=seed).fit(train[:, :-1], train[:, -1])
            errors.append(compute_rmse(model, test[:, :-1], test[:, -1]))
    assert np.mean(errors[::2]) < np.mean(errors[1::2]) / 2
