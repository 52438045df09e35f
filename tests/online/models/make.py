"""Write the fixtures of a new format version: small models, and the probabilities they give.

    python tests/online/models/make.py DIRECTORY_NAME

Every later release must load these files, so an existing directory is never written to.
"""

import sys
from pathlib import Path

import numpy as np

from bcibroad import (
    LiveDecoder,
    Model,
    make_decoder,
    moabb_pipelines,
    simulate_recording,
    simulate_trials,
    train_model,
)

SIMULATION = {"n_channels": 4, "effect": 5, "sfreq": 80.0}
CLASSES, WINDOW = ["left", "right"], (0.5, 1.5)


def write_fixtures(output_directory):
    """Create `output_directory`, and raise FileExistsError if it exists."""
    output_directory.mkdir()
    recording = simulate_recording(40, **SIMULATION)
    trials = simulate_trials(16, window=WINDOW, **SIMULATION)
    sources = [simulate_trials(12, seed=seed, window=WINDOW, **SIMULATION) for seed in (1, 2)]
    models = {name: train_model(trials, decoder=name, runs=0) for name in moabb_pipelines()}
    models["detector"] = train_model(recording, CLASSES, window=WINDOW, runs=1)
    models["transfer"] = train_model(trials, decoder="riemann+lpbls", others=sources, runs=0)
    few_sources = make_decoder("riemann+lpbls", features__n_sources=2)  # As with many channels.
    models["broad-view"] = train_model(trials, decoder=few_sources, runs=0)
    wide = simulate_trials(16, band=(0.5, 35), window=(0, 1), **SIMULATION)
    waveform = make_decoder("riemann+lpbls").fit(wide)
    models["waveform"] = Model.of(waveform, wide)
    models["pretrained"] = train_model(trials, pretrained=True, runs=0)
    models["pretrained-unlabeled"] = train_model(recording, window=WINDOW, pretrained=True)
    X = simulate_trials(6, session=1, window=WINDOW, **SIMULATION).X
    for name, model in models.items():
        model.save(output_directory / f"{name}.bci")
    expected = {name: model.predict_proba(X) for name, model in models.items()}
    np.savez(output_directory / "expected.npz", X=X, **expected)
    signal = simulate_recording(8, session=1, **SIMULATION).signal.astype(np.float32)
    decisions = LiveDecoder(models["detector"], step=0.5).push(signal)
    np.savez(
        output_directory / "expected-live.npz",
        signal=signal,
        probabilities=[decision.probabilities for decision in decisions],
        commands=[decision.command for decision in decisions],
    )


if __name__ == "__main__":
    write_fixtures(Path(__file__).parent / sys.argv[1])
