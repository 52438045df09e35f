from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from bcibroad.report.spectra import compute_decibels, select_channels


def make_subject(powers, frequencies=(8, 9, 10)):
    """A subject whose two classes have flat spectra of these µV²/Hz at each channel."""
    spectra = 1e-12 * np.array(list(powers.values())).T[..., None] * np.ones(len(frequencies))
    return SimpleNamespace(
        ch_names=list(powers), spectra=spectra, frequencies=np.array(frequencies)
    )


def test_spectra_are_matched_by_channel_name_and_skip_flat_channels():
    subjects = [
        make_subject({"C3": (1, 10), "C4": (5, 5)}),
        make_subject({"C4": (5, 5), "EEG c3.": (100, 1000)}, frequencies=(8, 10)),
        make_subject({"C3": (0, 0), "C4": (5, 5)}),
    ]
    assert_allclose(
        compute_decibels(subjects, "c3", np.array([9]))[..., 0], [[0, 10], [20, 30]], atol=1e-9
    )


def test_without_motor_channels_the_most_class_dependent_are_selected():
    powers = {"a": (1, 1), "b": (1, 2), "c": (9, 1), "d": (1, 4)}
    assert list(select_channels([make_subject(powers)])) == ["c", "d", "b"]
    motor = {"C4": (1, 1), "C3": (1, 1)}
    assert list(select_channels([make_subject(powers | motor)])) == ["c3", "c4"]
