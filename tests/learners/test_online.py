import pickle
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from bcibroad import (
    ELMRegressor,
    InputError,
    LPBLSClassifier,
    LPBLSRegressor,
    Model,
    load_model,
    make_decoder,
    simulate_trials,
)


def make_small_model(p=2, **settings):
    settings = {"alpha": 0.2, "random_state": 0, **settings}
    return LPBLSRegressor(p, n_groups=2, group_size=3, n_enhancement=10, **settings)


def compute_gradient(model, X, y, weights=1.0):
    """The gradient of the batch objective on the model's nodes, which is 0 only at the minimum."""
    errors = y - model.predict(X)
    slopes = weights * model.p * np.sign(errors) * np.abs(errors) ** (model.p - 1)
    return np.append(slopes.sum(), slopes @ model.nodes_.transform(X) - model.alpha_ * model.coef_)


@given(
    st.lists(
        st.tuples(st.sampled_from(["rows", "nodes", "groups"]), st.integers(1, 20)), max_size=6
    ),
    st.sampled_from([1.0, 0.97, 0.5]),
    st.sampled_from([1e-3, 1.0]),
)
def test_any_sequence_of_updates_gives_ridge_on_the_same_nodes(updates, forgetting, alpha):
    rng = np.random.default_rng(0)
    X, y, weights = rng.standard_normal((150, 3)), rng.standard_normal(150), rng.uniform(1, 2, 150)
    model, seen = make_small_model(alpha=alpha, forgetting_factor=forgetting), 20
    model.partial_fit(X[:20], y[:20], weights[:20])
    for kind, count in updates:
        if kind == "rows":
            rows, seen = slice(seen, seen + count), seen + count
            model.partial_fit(X[rows], y[rows], weights[rows])
        elif kind == "nodes":
            model.add_enhancement_nodes(count)
        else:
            model.add_feature_groups(count)
    decayed = weights[:seen] * forgetting ** np.arange(seen)[::-1]
    ridge = Ridge(alpha / 2).fit(model.nodes_.transform(X[:seen]), y[:seen], decayed)
    assert_allclose(model.coef_, ridge.coef_, atol=1e-7 if forgetting > 0.9 else 1e-4)


@pytest.mark.parametrize("p", [1.5, 3])
@pytest.mark.parametrize("forgetting", [1.0, 0.98])
def test_updates_reach_the_fresh_minimum_at_other_p(regression_data, p, forgetting):
    X, y = regression_data
    model = make_small_model(p, forgetting_factor=forgetting).partial_fit(X[:60], y[:60])
    model.add_feature_groups(1).add_enhancement_nodes(7)
    for row in range(60, 70):
        model.partial_fit(X[[row]], y[[row]])
    decayed = forgetting ** np.arange(70)[::-1]
    assert_allclose(compute_gradient(model, X[:70], y[:70], decayed), 0, atol=2e-3)
    assert len(model.coef_) == 9 + 17


def test_added_enhancement_nodes_are_those_of_a_larger_model(regression_data):
    X, y = regression_data
    grown = make_small_model().fit(X, y).add_enhancement_nodes(5).add_enhancement_nodes(10)
    fresh = make_small_model().set_params(n_enhancement=25).fit(X, y)
    assert_allclose(grown.coef_, fresh.coef_, atol=1e-9)


@pytest.mark.parametrize("p", [1.5, 2])
def test_with_forgetting_memory_is_bounded_and_a_change_is_followed(p):
    X = np.random.default_rng(0).standard_normal((3000, 2))
    model, sizes = make_small_model(p, forgetting_factor=0.95), []
    for start in range(0, 3000, 50):
        batch = X[start : start + 50]
        model.partial_fit(batch, batch[:, 0] * (1 if start < 2800 else -1))
        sizes.append(len(pickle.dumps(model)))
    assert max(sizes[30:]) < 1.02 * sizes[15]
    assert model.score(X, -X[:, 0]) > 0.95


def test_the_automatic_penalty_is_chosen_again_as_a_stream_grows(regression_data):
    X, y = regression_data
    model = ELMRegressor(50, random_state=0).partial_fit(X[:10], np.resize([1.0, -1], 10))
    model.partial_fit(X[10:], y[10:])
    assert model.score(X[10:], y[10:]) > 0.6


def test_parameters_changed_between_updates_take_effect(regression_data):
    X, y = regression_data
    model = (
        make_small_model()
        .fit(X[:100], y[:100])
        .set_params(p=3, alpha=5.0)
        .partial_fit(X[100:], y[100:])
    )
    assert model.alpha_ == 5
    assert_allclose(compute_gradient(model, X, y), 0, atol=1e-3)


def test_the_model_keeps_its_own_copy_of_the_samples(regression_data):
    X, y = regression_data
    buffer, values = X.copy(), y.copy()
    model = (
        make_small_model().fit(buffer[:100], values[:100]).partial_fit(buffer[100:], values[100:])
    )
    buffer[:], values[:] = 0, 0
    assert_allclose(compute_gradient(model.add_enhancement_nodes(3), X, y), 0, atol=1e-8)


def test_classes_may_arrive_late_if_they_are_named(classification_data):
    X, labels = classification_data
    first = labels == "left"
    model = LPBLSClassifier(2, alpha=1.0, random_state=0)
    model.partial_fit(X[first], labels[first], classes=["left", "right", "feet"])
    assert model.partial_fit(X[~first], labels[~first]).score(X, labels) > 0.8
    with pytest.raises(InputError, match="tongue"):
        model.partial_fit(X[:1], np.array(["tongue"]))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.full((1, 3), np.nan), np.ones(1), "NaN"),
        (np.ones((1, 3)), np.full(1, np.inf), "infinity"),
        (np.ones((1, 4)), np.ones(1), "4 features"),
        (np.ones((1, 3)), np.ones((1, 2)), "2 outputs"),
    ],
)
def test_a_refused_update_leaves_the_model_unchanged(regression_data, X, y, message):
    inputs, targets = regression_data
    model = make_small_model().fit(inputs[:100], targets[:100])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    model.partial_fit(inputs[100:], targets[100:])
    assert_allclose(compute_gradient(model, inputs, targets), 0, atol=1e-8)


def test_impossible_updates_are_refused(regression_data):
    X, y = regression_data
    with pytest.raises(InputError, match="at least 2 samples"):
        make_small_model().partial_fit(X[:1], y[:1])
    with pytest.raises(NotFittedError):
        make_small_model().add_enhancement_nodes(1)
    with pytest.raises(ValueError, match="count"):
        make_small_model().fit(X, y).add_feature_groups(0)
    with pytest.raises(InputError, match="fewer nodes"):
        make_small_model().fit(X, y).add_enhancement_nodes(10**10)


@pytest.mark.parametrize("p", [1.5, 2])
@pytest.mark.parametrize("alpha", ["auto", 0.3])
def test_a_restored_training_state_continues_as_the_original(classification_data, p, alpha):
    X, labels = classification_data
    model = LPBLSClassifier(
        p, n_enhancement=10, alpha=alpha, forgetting_factor=0.99, random_state=0
    )
    model.fit(X[:40], labels[:40], np.linspace(1, 2, 40)).partial_fit(X[40:60], labels[40:60])
    restored = clone(model)
    for name, value in vars(model).items():
        if name.endswith("_"):
            setattr(restored, name, deepcopy(value))
    restored.set_training_state(**model.get_training_state())
    for learner in (model, restored):
        learner.partial_fit(X[60:70], labels[60:70]).add_enhancement_nodes(5)
        learner.partial_fit(X[70:90], labels[70:90])
    assert restored.alpha_ == model.alpha_
    assert_allclose(restored.decision_function(X), model.decision_function(X), atol=1e-7)


@pytest.mark.parametrize("name", ["csp+lpbls", "csp+bls"])
def test_the_learner_of_a_loaded_model_updates_and_grows_as_before_saving(name, tmp_path):
    trials = simulate_trials(30, 6, effect=3)
    decoder = make_decoder(name, random_state=0).fit(trials)
    Model.of(decoder, trials).save(tmp_path / "model.bci")
    loaded = load_model(tmp_path / "model.bci").decoder
    features = np.random.default_rng(0).normal(size=(8, 6))
    expected, actual = (
        learner.partial_fit(features, np.arange(8) % 2).add_enhancement_nodes(4).coef_
        for learner in (decoder.learner_, loaded.learner_)
    )
    assert_allclose(actual, expected, atol=1e-7)
