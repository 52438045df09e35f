import numpy as np
from numpy.testing import assert_array_equal
from pyriemann.spatialfilters import CSP
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from bcibroad import Preprocessing
from bcibroad.data.demo import simulate_trials
from bcibroad.datasets.simulated import DemoSource


def score_csp_lda(train, test):
    pipeline = make_pipeline(CSP(6), LinearDiscriminantAnalysis()).fit(
        train.X @ train.X.mT, train.y
    )
    return pipeline.score(test.X @ test.X.mT, test.y)


def test_the_demo_is_neither_at_chance_nor_perfect():
    trials = DemoSource().load(Preprocessing((8, 30), (0.5, 2.5)))
    assert trials.simulated
    assert 0.7 <= score_csp_lda(trials.take(~trials.is_test), trials.take(trials.is_test)) <= 0.9


def test_a_seed_is_one_subject_and_subjects_are_related():
    assert_array_equal(simulate_trials(4, 3).X, simulate_trials(4, 3).X)
    first, second = (simulate_trials(80, 8, seed=seed, effect=3) for seed in (1, 2))
    assert not np.allclose(first.X, second.X, atol=1e-7)
    assert score_csp_lda(first, second) > 0.65


def test_imagining_a_hand_weakens_the_rhythm_over_the_other_hemisphere():
    trials = simulate_trials(80, 2, effect=3)
    c3, c4 = np.log(trials.X.var(axis=2)).T
    assert (c4 - c3)[trials.y == "left"].mean() < (c4 - c3)[trials.y == "right"].mean() - 0.2


def test_without_an_effect_the_classes_are_at_chance():
    train, test = (simulate_trials(150, 8, effect=0, session=day) for day in (0, 1))
    assert abs(score_csp_lda(train, test) - 0.5) < 0.1
