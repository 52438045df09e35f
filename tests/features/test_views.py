import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from bcibroad.features.base import LabeledArray
from bcibroad.features.spectra import Passband, compute_spectra
from bcibroad.features.views import base
from bcibroad.features.views.filter_bank import FilterBankView
from bcibroad.features.views.geometry import compute_ridge_whitener, map_to_tangent_space

TIMES = np.arange(400) / 100
PASSBAND = Passband(64, 256, duration=4.0, tmin=0.0)


def simulate_embeddings(n_trials, effect):
    """Return rows of total variance 1, whose first column depends on the class."""
    y = np.arange(n_trials) % 2
    X = np.random.default_rng(0).normal(size=(n_trials, 30)) + effect * np.outer(y, np.eye(30)[0])
    return LabeledArray(X / np.sqrt(X.var(axis=0).sum()), y)


def embed_added_signal(added):
    """Return the change in the filter bank's embedding when ``added`` is added to noise."""
    noise = np.random.default_rng(0).normal(size=(40, 2, len(TIMES)))
    view = FilterBankView()
    baseline = view.fit_embed(compute_spectra(noise), PASSBAND)
    return (view.embed(compute_spectra(noise + added)) - baseline).mean(axis=0)


@pytest.mark.parametrize("scale", [0.1, 30])
@pytest.mark.parametrize("size", [3, 22])
def test_the_tangent_map_approximates_the_logarithm_at_any_scale(size, scale):
    halves = np.random.default_rng(0).normal(size=(size, 2 * size)).view(complex)
    logarithm = 0.02 * (halves + halves.conj().T) / np.sqrt(size)
    covariances = np.array([scale * linalg.expm(logarithm), np.eye(size)])
    tangent, origin = map_to_tangent_space(covariances, 0.4)
    assert_allclose(tangent - origin, logarithm + np.log(scale) * np.eye(size), atol=3e-3)


def test_the_tangent_map_is_finite_for_singular_matrices():
    assert np.isfinite(map_to_tangent_space(np.array([np.ones((5, 5)), np.zeros((5, 5))]), 1)).all()


def test_the_whitener_ignores_directions_outside_the_range():
    average_reference = np.eye(4) - 0.25
    whitener = compute_ridge_whitener(average_reference, 0)
    assert_allclose(whitener @ np.ones(4), 0, atol=1e-6)
    assert_allclose(whitener @ average_reference @ whitener.T, average_reference, atol=1e-6)


def test_ridge_weights_are_parallel_to_scikit_learns():
    X, y, _ = simulate_embeddings(20, 1)
    expected = Ridge(0.5).fit(X, y).coef_
    weights = base.fit_ridge(LabeledArray(X, y), 0.5)[0]
    assert_allclose(weights[0], expected / np.linalg.norm(expected), atol=1e-5)


def test_ridge_weights_in_blocks_agree_with_those_of_one_block(monkeypatch):
    embeddings = simulate_embeddings(300, 2)
    expected = base.fit_ridge(embeddings, 1)[0]
    monkeypatch.setattr(base, "MAX_BLOCK_TRIALS", 100)
    assert np.vdot(base.fit_ridge(embeddings, 1)[0], expected) > 0.95


@pytest.mark.parametrize("effect", [0, 3])
def test_the_leave_one_out_correlation_agrees_with_refitting(effect):
    X, y, _ = embeddings = simulate_embeddings(60, effect)
    scores = cross_val_predict(Ridge(2), X, y - 0.5, cv=LeaveOneOut()) + (y - 0.5) / 59
    expected = np.corrcoef(scores, y)[0, 1]
    assert base.fit_ridge(embeddings, 2)[1] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(("frequency", "time", "cell"), [(9, 0.5, (0, 0)), (29, 3.5, (4, 3))])
def test_a_burst_raises_the_power_in_its_band_and_window(frequency, time, cell):
    burst = np.sin(2 * np.pi * frequency * TIMES) * np.exp(-(((TIMES - time) / 0.3) ** 2))
    powers = embed_added_signal(np.outer([3, 0], burst))[..., 0, 0]
    assert np.unravel_index(powers.argmax(), powers.shape) == cell


def test_the_sign_of_a_phase_lag_is_in_the_antisymmetric_part():
    phases = 2 * np.pi * 9 * TIMES
    leading, lagging = (
        embed_added_signal(np.array([np.sin(phases), sign * np.cos(phases)]))[0].mean(axis=0)
        for sign in (1, -1)
    )
    assert abs(leading[0, 1]) > 0.3
    assert_allclose([leading[1, 0], lagging[0, 1]], -leading[0, 1], rtol=0.2)
