from dataclasses import replace
from pathlib import Path

import pytest

from bcibroad import load_model, simulate_recording, train_model
from bcibroad.data.recording import Recording

#: A simulated subject whose two hands are both easy to tell from rest.
SUBJECT = {"n_channels": 8, "seed": 4, "effect": 5}


@pytest.fixture(scope="session")
def simulate_session():
    def simulate_session(n_trials, session, **changes):
        return simulate_recording(n_trials, session=session, **SUBJECT | changes)

    return simulate_session


@pytest.fixture(scope="session")
def training(simulate_session):
    return simulate_session(50, 0)


@pytest.fixture(scope="session")
def testing(simulate_session):
    return simulate_session(12, 1)


@pytest.fixture(scope="session")
def csp_model(training):
    """A calibrated model whose probabilities are quick to compute."""
    return train_model(training, ["left", "right"], "csp+lda", runs=0)


@pytest.fixture(scope="session")
def uncalibrated_model(csp_model):
    return replace(csp_model, detector=None, recentre=False)


@pytest.fixture(scope="session")
def gated_model():
    """A version 1 model: 4 channels at 80 Hz, and a window of 1 s."""
    return load_model(Path(__file__).parent / "models" / "0.1.0" / "gates.bci")


@pytest.fixture(scope="session")
def replace_signal():
    def replace_signal(recording, signal, **fields):
        names = "name", "sfreq", "ch_names", "markers"
        return Recording.from_array(signal, **{n: getattr(recording, n) for n in names} | fields)

    return replace_signal


@pytest.fixture(scope="session")
def rest_signal(simulate_session):
    """Three minutes in which the subject of `training` imagines nothing."""
    return simulate_session(25, 3, effect=0).signal
