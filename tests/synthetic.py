"""Small simulated trials with a known class effect."""

import mne
import numpy as np

from bcibroad import Trials


def make_arrays(n_trials=60, n_channels=8, n_times=128, n_classes=2, seed=0, effect=1.0):
    """Mixed white sources, in volts. Class k amplifies source k. The mixing ignores the seed."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n_trials) % n_classes)
    n_sources = max(n_channels, n_classes)
    sources = rng.normal(size=(n_trials, n_sources, n_times))
    sources[np.arange(n_trials), y] *= 1 + effect
    mixing = np.eye(n_channels, n_sources)
    mixing += 0.2 * np.random.default_rng(0).normal(size=mixing.shape)
    return 1e-5 * mixing @ sources, y


def make_channel_names(X):
    return tuple(f"E{index}" for index in range(X.shape[1]))


def make_trials(X, y, **fields):
    labels = np.array(["a", "b", "c", "d"])[y]
    return Trials(X, labels, fields.pop("sfreq", 128.0), make_channel_names(X), **fields)


def make_epochs(X, y, sfreq=128.0, tmin=0.0):
    events = np.column_stack([np.arange(len(y)), np.zeros_like(y), y + 1])
    event_id = {"abcd"[code]: int(code) + 1 for code in np.unique(y)}
    info = mne.create_info(list(make_channel_names(X)), sfreq, "eeg")
    return mne.EpochsArray(X, info, events, tmin, event_id, verbose="error")
