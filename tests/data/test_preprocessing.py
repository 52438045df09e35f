import json
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bcibroad import InputError, Preprocessing, load_trials, simulate_recording
from bcibroad.data.gathering import epoch_recordings

RECORDING = simulate_recording(6, 3, sfreq=100)
EVENTS = ["left", "right"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"band": (8, 50), "sfreq": 100}, "Nyquist"),
        ({"band": (30, 8)}, "lower edge"),
        ({"band": (0, 30)}, "lower edge"),
        ({"band": 8}, "`band` must be two finite numbers"),
        ({"window": (0, np.inf)}, "`window` must be two finite numbers"),
        ({"window": (2, 1)}, "`window` must start before"),
        ({"window": (0, 0.01), "sfreq": 100}, "fewer than two samples"),
        ({"sfreq": -1}, "`sfreq` must be"),
        ({"resample": 50}, "Nyquist"),
        ({"resample": "fast"}, "`resample` must be"),
        ({"notch": 60, "sfreq": 100}, "`notch` must be below"),
        ({"reference": "Cz"}, "`reference` must be"),
        ({"reference": "average", "ch_names": ["C3"]}, "two channels"),
        ({"ch_names": ["C3", "C4", "C3"]}, "repeats C3"),
        ({"reject": 0}, "`reject` must be"),
    ],
)
def test_invalid_parameters_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        Preprocessing(**parameters)


def test_a_json_round_trip_gives_an_equal_object():
    preprocessing = Preprocessing([8, 30], np.array([0, 2]), np.int64(100), ["C3"])
    restored = Preprocessing(**json.loads(json.dumps(asdict(preprocessing))))
    assert {restored} == {preprocessing}


def test_a_window_may_end_with_the_epoch_but_not_after_it():
    X = np.random.default_rng(0).normal(size=(1, 3, 400))
    assert_array_equal(Preprocessing(None, (0, 4), 100).apply(X), X)
    with pytest.raises(InputError, match=r"`window=\(0, 4\)`"):
        Preprocessing(None, (0, 4.01), 100).apply(X)


def test_a_windows_length_does_not_depend_on_how_its_start_rounds():
    assert [Preprocessing(None, (t, t + 1), 125).n_times for t in (0, 0.5, 1.5)] == [125] * 3


@pytest.mark.parametrize(
    ("first_band", "later_band"), [(None, (8, 30)), ((4, 40), (8, 30)), ((8, 30), None)]
)
def test_a_composition_gives_the_trials_of_the_two_steps_in_turn(first_band, later_band):
    first = load_trials(RECORDING, EVENTS, first_band, (-0.503, 4))
    later = Preprocessing(later_band, (0.5, 2.5), 100)
    composed = first.preprocessing.compose(later, refilter=True)
    expected = later.apply(first.X, first.tmin)
    assert_allclose(epoch_recordings([RECORDING], EVENTS, composed).X, expected, atol=1e-18)


@pytest.mark.parametrize(
    ("later", "message"),
    [
        (Preprocessing((4, 40)), "already filtered at 8–30 Hz"),
        (Preprocessing(None, (0, 2)), "does not fit"),
    ],
)
def test_an_incompatible_composition_is_refused(later, message):
    with pytest.raises(InputError, match=message):
        Preprocessing(sfreq=100).compose(later)
