import numpy as np
import pytest

from bcibroad import Trials
from bcibroad.evaluation.time_course import compute_time_course

SFREQ = 100


def make_trials(tmin=-1.5, ch_names=("C3", "Cz", "C4", "Pz")):
    """A 12 Hz rhythm whose amplitude halves from 1 to 3 s, at the first channel in one class."""
    rng = np.random.default_rng(0)
    times, y = np.arange(tmin, 4, 1 / SFREQ), np.resize(["left", "right"], 60)
    X = np.sin(2 * np.pi * (12 * times + rng.uniform(size=(60, 4, 1))))
    X[np.ix_(y == "right", [0], (times >= 1) & (times < 3))] /= 2
    X += rng.normal(0, 0.1, X.shape)
    X[y == "left", 1] += 3 * np.sin(2 * np.pi * 20 * times) * (times > 0)  # Evoked, not induced.
    return Trials(1e-5 * X, y, SFREQ, ch_names, window=(tmin, 4))


def test_halving_a_rhythm_is_a_power_change_of_minus_75_percent():
    course = compute_time_course(make_trials())
    assert course.ch_names == ("C3", "Cz", "C4")
    during = course.erds[..., (course.times > 1.3) & (course.times < 2.7)].mean(axis=-1)
    at_rhythm = during[..., course.frequencies == 12][..., 0]
    assert at_rhythm == pytest.approx(np.array([[0, 0, 0], [-0.75, 0, 0]]), abs=0.06)
    assert abs(during[0, 1, course.frequencies == 20][0]) < 0.3


def test_accuracy_is_at_chance_before_the_cue_and_perfect_after_it():
    course = compute_time_course(make_trials())
    assert course.window_ends[[0, -1]].tolist() == [-0.5, 4]
    assert course.accuracy[course.window_ends <= 0].max() < 0.7
    assert course.accuracy[course.window_ends == 2.5] == 1


def test_epochs_without_a_baseline_give_accuracy_but_no_maps():
    course = compute_time_course(make_trials(0.5, ("a", "b", "c", "d")))
    assert course.erds.size == 0
    assert course.window_ends[0] == 1.5
    assert course.ch_names[:2] == ("b", "a")


def test_epochs_shorter_than_two_windows_give_no_time_course():
    assert compute_time_course(make_trials(tmin=3)) is None


def test_runs_with_opposite_class_counts_give_chance_accuracy_on_noise():
    rng = np.random.default_rng(0)
    y = np.concatenate([rng.permutation(60) < 50, rng.permutation(60) < 10])
    X = rng.normal(0, 1e-5, (120, 3, 200))
    X[60:, 0] *= 2  # The second run is recognizable.
    file, onset = np.repeat([0, 1], 60), np.tile(8.0 * np.arange(60), 2)
    trials = Trials(X, y, SFREQ, window=(0, 2), file=file, files=("a", "b"), onset=onset)
    assert compute_time_course(trials).accuracy.mean() == pytest.approx(0.5, abs=0.1)
