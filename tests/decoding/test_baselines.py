"""The baselines from other libraries. The networks' tests need the extra `deep`."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyriemann.classification import FgMDM
from pyriemann.estimation import Covariances
from sklearn.pipeline import make_pipeline

from bcibroad import InputError, Model, evaluate_decoders, make_decoder, moabb_pipelines
from bcibroad.decoding.registry import BASELINES
from tests.synthetic import make_arrays, make_trials


@pytest.mark.parametrize("name", ["fbcsp+svm", "ts+svm", "fgmdm", "acm+svm"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_baseline_decodes_average_referenced_trials(name, n_classes):
    X, y = make_arrays(48, 4, n_classes=n_classes, effect=2)
    trials = make_trials(X - X.mean(axis=1, keepdims=True), y)
    decoder = make_decoder(name, **({"learner__lags": (2,)} if name == "acm+svm" else {}))
    assert decoder.fit(trials[:30]).score(trials[30:]) > 0.8


def test_fgmdm_predicts_as_pyriemann_does():
    (X, y), (X_test, _) = make_arrays(30, 4, effect=0.1), make_arrays(30, 4, effect=0.1, seed=1)
    expected = make_pipeline(Covariances("oas"), FgMDM()).fit(X, y).predict(X_test)
    assert_array_equal(make_decoder("fgmdm").fit(X, y).predict(X_test), expected)


@pytest.mark.parametrize("name", ["fbcsp+svm", "acm+svm"])
def test_spectral_baselines_separate_classes_of_equal_covariance(name):
    X, y = make_arrays(40, 3, effect=0)
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, (40, 1))
    X[:, 0] += 2e-5 * np.sin(2 * np.pi * (10 + 12 * y[:, None]) * np.arange(128) / 128 + phases)
    assert make_decoder(name, sfreq=128).fit(X[:24], y[:24]).score(X[24:], y[24:]) > 0.9


def test_fbcsp_on_arrays_requires_their_rate():
    with pytest.raises(InputError, match="`sfreq`"):
        make_decoder("fbcsp+svm").fit(*make_arrays())


def test_baselines_run_in_evaluate_but_are_neither_saved_nor_listed_for_moabb(tmp_path):
    trials = make_trials(*make_arrays(40, 4))
    results = evaluate_decoders(
        train=trials[:24], test=trials[24:], decoders=["ts+svm", "fbcsp+svm"], runs=1
    )
    assert (results["accuracy"] > 0.9).all()
    assert not set(moabb_pipelines()) & set(BASELINES)
    for name in "ts+svm", "fbcsp+svm":
        with pytest.raises(InputError, match="cannot"):
            Model.of(make_decoder(name).fit(trials), trials).save(tmp_path / "model.bci")


def test_a_network_without_braindecode_names_the_extra(monkeypatch):
    monkeypatch.setattr("bcibroad.decoding.registry.find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "braindecode", None)
    with pytest.raises(InputError, match=r"\[deep\]"):
        make_decoder("atcnet")


def test_shallownet_learns_a_power_difference_in_a_few_epochs():
    pytest.importorskip("braindecode")
    trials = make_trials(*make_arrays(100, 4, effect=2))
    decoder = make_decoder("shallownet", learner__max_epochs=15, learner__batch_size=16)
    assert decoder.fit(trials[:60]).score(trials[60:]) > 0.9


@pytest.mark.parametrize("name", ["eegnet", "shallownet", "atcnet"])
def test_a_network_is_reproducible_and_independent_of_the_unit(name):
    pytest.importorskip("braindecode")
    X, y = make_arrays(12, 4, 256, n_classes=3)
    decoder = make_decoder(name, sfreq=128, learner__max_epochs=2)
    expected = decoder.fit(X, y).predict_proba(X)
    assert expected.shape == (12, 3)
    assert_allclose(decoder.fit(1e6 * X, y).predict_proba(1e6 * X), expected, atol=0.02)
    assert_allclose(decoder.learner_.predict_proba(X).sum(axis=1), 1, atol=1e-5)
