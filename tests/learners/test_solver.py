import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import ParameterGrid

from bcibroad import ELMRegressor, LPBLSRegressor
from bcibroad.learners.alpha_path import compute_path_outputs
from bcibroad.learners.losses import LOSSES, HuberLoss, Loss, PowerLoss


def compute_objective(model, X, y, loss):
    return (
        loss.compute_values(np.abs(y - model.predict(X))).sum()
        + model.alpha_ / 2 * model.coef_ @ model.coef_
    )


def solve_with_cvxpy(nodes, y, alpha, data_term):
    coef, intercept = cp.Variable(nodes.shape[1]), cp.Variable()
    total = data_term(y - nodes @ coef - intercept) + alpha / 2 * cp.sum_squares(coef)
    cp.Problem(cp.Minimize(total)).solve(cp.CLARABEL)
    return total.value


@pytest.mark.filterwarnings("ignore::UserWarning:cvxpy")
@pytest.mark.parametrize("p", [1, 1.2, 1.5, 2, 2.5, 3, 4])
@pytest.mark.parametrize("shape", ["tall", "wide", "duplicated"])
@pytest.mark.parametrize("alpha", [1e-3, 10])
def test_the_objective_is_an_independent_solvers_minimum(regression_data, p, shape, alpha):
    X, y = regression_data
    if shape == "wide":
        X, y = X[:25], y[:25]
    if shape == "duplicated":
        X = np.hstack([X, X])
    model = LPBLSRegressor(p, n_groups=2, n_enhancement=30, alpha=alpha, random_state=0).fit(X, y)
    best = solve_with_cvxpy(model.nodes_.transform(X), y, alpha, lambda e: cp.sum(cp.abs(e) ** p))
    actual = compute_objective(model, X, y, PowerLoss(p))
    assert best * (1 - 1e-4) <= actual <= best * (1 + 1e-6)


def test_huber_reaches_an_independent_solvers_minimum(regression_data):
    X, y = regression_data
    model = ELMRegressor(30, loss="huber", scale=0.1, alpha=0.1, random_state=0).fit(X, y)
    best = solve_with_cvxpy(model.nodes_.transform(X), y, 0.1, lambda e: cp.sum(cp.huber(e, 0.1)))
    assert compute_objective(model, X, y, LOSSES["huber"].with_scale(0.1)) == pytest.approx(
        best, rel=1e-6
    )


@pytest.mark.parametrize("n_samples", [120, 20])
@pytest.mark.parametrize("learner", [LPBLSRegressor(2, n_enhancement=20), ELMRegressor(50)])
def test_the_squared_loss_is_ridge_on_the_nodes(regression_data, learner, n_samples):
    X, y = (array[:n_samples] for array in regression_data)
    model = learner.set_params(alpha=1.0, random_state=0).fit(X, y)
    ridge = Ridge(alpha=0.5).fit(model.nodes_.transform(X), y)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-10)
    assert model.intercept_ == pytest.approx(ridge.intercept_)


@pytest.mark.parametrize("n_samples", [120, 20])
def test_the_papers_tiny_penalty_is_solved_as_by_svd(regression_data, n_samples):
    X, y = (array[:n_samples] for array in regression_data)
    model = LPBLSRegressor(2, n_enhancement=60, alpha=2.0**-30, random_state=0).fit(X, y)
    nodes = model.nodes_.transform(X + 0.1)
    ridge = Ridge(alpha=2.0**-31, solver="svd").fit(model.nodes_.transform(X), y)
    assert_allclose(model.predict(X + 0.1), ridge.predict(nodes), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("alpha", [2.0**-30, 10])
def test_a_high_power_leaves_an_exact_fit_for_a_better_one(regression_data, seed, alpha):
    X, y = regression_data[0][:30], 1e4 * regression_data[1][:30]
    curve = LPBLSRegressor(10, alpha=alpha, random_state=seed).fit(X, y).objective_curve_
    assert curve[-1] < curve[0]


def test_a_fit_that_stops_early_warns(regression_data):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        LPBLSRegressor(1.2, alpha=1e-3, max_iter=1, random_state=0).fit(*regression_data)


@given(st.integers(0, 99), st.integers(3, 60), st.floats(-9, 2), st.floats(-2, 1))
def test_elrelms_objective_never_rises(seed, n_samples, log_alpha, log_scale):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((n_samples, 2)), rng.standard_t(2, n_samples)
    settings = {"alpha": 10**log_alpha, "scale": 10**log_scale, "random_state": seed}
    model = ELMRegressor(20, loss="exp_laplace", **settings).fit(X, y)
    assert (np.diff(model.objective_curve_) <= 0).all()
    loss = LOSSES["exp_laplace"].with_scale(model.scale_)
    assert model.objective_curve_[-1] == pytest.approx(
        compute_objective(model, X, y, loss), rel=1e-4
    )


@pytest.mark.parametrize("name", ["bisquare", "welsch"])
def test_smooth_bounded_losses_end_at_a_local_minimum(regression_data, name):
    X, y = regression_data
    model = LPBLSRegressor(n_groups=1, n_enhancement=15, loss=name, scale=0.5, alpha=0.1)
    nodes = model.set_params(random_state=0).fit(X, y).nodes_.transform(X)
    loss = LOSSES[name].with_scale(0.5)

    def compute_total(w):
        return loss.compute_values(np.abs(y - nodes @ w[1:] - w[0])).sum() + 0.05 * w[1:] @ w[1:]

    actual = np.append(model.intercept_, model.coef_)
    assert minimize(compute_total, actual).fun == pytest.approx(compute_total(actual), rel=1e-6)


def test_welm_is_ridge_reweighted_once_by_the_papers_rule(regression_data):
    X, y = regression_data
    model = ELMRegressor(30, loss="weighted", alpha=0.2, random_state=0).fit(X, y)
    nodes = model.nodes_.transform(X)
    errors = y - Ridge(0.1).fit(nodes, y).predict(nodes)
    spread = np.ptp(np.quantile(errors, [0.25, 0.75], method="inverted_cdf")) / 1.349
    weights = np.interp(np.abs(errors) / spread, [2.5, 3], [1, 0]).clip(1e-4)
    assert weights.min() < 1
    assert_allclose(model.coef_, Ridge(0.1).fit(nodes, y, weights).coef_, atol=1e-7)


@pytest.mark.parametrize(
    "loss", [PowerLoss(1.3), *(loss.with_scale(0.7) for loss in LOSSES.values())]
)
def test_the_irls_weight_is_the_slope_over_the_residual(loss):
    sizes = np.linspace(0.05, 2, 12)
    slope = (loss.compute_values(sizes + 1e-6) - loss.compute_values(sizes - 1e-6)) / 2e-6
    assert_allclose(loss.compute_weights(sizes) * sizes, slope, atol=1e-6)


class LogCoshLoss(Loss):
    def compute_values(self, magnitudes):
        return np.logaddexp(magnitudes, -magnitudes) - np.log(2)

    def compute_weights(self, magnitudes):
        magnitudes = np.maximum(magnitudes, 1e-9)
        return np.tanh(magnitudes) / magnitudes


def test_a_user_defined_loss_is_minimized(regression_data):
    X, y = regression_data
    model = ELMRegressor(10, loss=LogCoshLoss(), random_state=0).fit(X, y)
    slopes = np.tanh(y - model.predict(X))
    assert_allclose(slopes @ model.nodes_.transform(X), model.alpha_ * model.coef_, atol=1e-3)


def test_a_loss_instance_equals_its_name_and_scale(regression_data):
    named = ELMRegressor(20, loss="huber", scale=0.2, random_state=0).fit(*regression_data)
    instance = ELMRegressor(20, loss=HuberLoss(0.2), random_state=0).fit(*regression_data)
    assert_allclose(instance.coef_, named.coef_)


@pytest.mark.parametrize("n_samples", [120, 15])
def test_path_outputs_equal_separate_fits(regression_data, n_samples):
    X, y = regression_data
    train, weights = slice(n_samples), np.linspace(1, 2, n_samples)
    model = LPBLSRegressor(n_groups=1, random_state=0)
    grid = list(ParameterGrid({"alpha": [1.0, 10.0], "p": [1.5, 2], "n_enhancement": [5, 20]}))
    outputs = compute_path_outputs(model, grid, X[train], y[train, None], weights, X)
    for parameters, actual in zip(grid, outputs[..., 0], strict=True):
        assert model.has_fixed_hyperparameters(parameters)
        expected = model.set_params(**parameters).fit(X[train], y[train], weights).predict(X)
        assert_allclose(actual, expected, atol=0.02)
