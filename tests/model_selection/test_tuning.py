import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from bcibroad import ELMClassifier, InputError, LPBLSClassifier, make_decoder
from bcibroad.features.base import LabeledArray
from bcibroad.model_selection.calibration import fit_temperature
from bcibroad.model_selection.scoring import compute_class_scores, compute_grid_scores, fit_learner
from tests.synthetic import make_arrays


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("learner", "candidates"),
    [
        (LPBLSClassifier(random_state=0), [{"alpha": a, "p": p} for a in (1, 9) for p in (1.5, 2)]),
        (ELMClassifier(random_state=0), [{"alpha": 1, "n_hidden": size} for size in (5, 20)]),
        (KNeighborsClassifier(), [{"n_neighbors": count} for count in (1, 4, 9)]),
    ],
)
def test_a_grid_is_scored_as_separate_fits_would_be(learner, candidates, n_classes):
    rng = np.random.default_rng(0)
    training = LabeledArray(rng.normal(size=(70, 4)), np.arange(70) % 4 % n_classes)
    X_test = rng.normal(size=(20, 4))
    fits = [
        fit_learner(clone(learner).set_params(**candidate), training) for candidate in candidates
    ]
    expected = [compute_class_scores(fit, training, X_test) for fit in fits]
    assert_allclose(compute_grid_scores(learner, candidates, training, X_test), expected, atol=0.01)


def test_the_temperature_that_generated_the_labels_is_recovered():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 3))
    y_encoded = rng.multinomial(1, softmax(scores / 0.4, axis=1)).argmax(axis=1)
    assert fit_temperature(scores, y_encoded, np.ones(5000)) == pytest.approx(0.4, rel=0.06)


def test_a_significantly_better_candidate_replaces_the_default():
    decoder = make_decoder("csp+svm", grid={"C": [1], "gamma": [1e4, 0.1]})
    assert decoder.fit(*make_arrays(effect=0.3)).best_params_ == {"C": 1, "gamma": 0.1}


def test_a_parameter_to_tune_must_be_in_the_grid():
    with pytest.raises(InputError, match="n_groups"):
        make_decoder("csp+lpbls", learner__n_groups="tune").fit(*make_arrays())
