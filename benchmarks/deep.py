"""riemann+lpbls against braindecode's networks on BCI Competition IV 2a, unfiltered, 0-4 s.

By default, the CPU time of fitting and predicting one subject on one core. A network's time is
extrapolated from three epochs. With --accuracy, the networks are trained in full on session T of
each subject and scored on session E, which needs a GPU. Requires the extra `deep`.
"""

import argparse

import numpy as np
import torch

from bcibroad import make_decoder
from bcibroad.decoding.registry import DEEP_DECODERS
from benchmarks.recordings import COMPETITION_SFREQ, SUBJECTS_2A, UNFILTERED, load_2a
from benchmarks.timing import format_markdown_table, measure_cpu_seconds

DECODER_NAME = "riemann+lpbls"
TIMED_EPOCHS = 3


def measure_epoch_seconds(name, X, y):
    """Return the CPU time of an epoch, as the difference between two fits."""
    learner = make_decoder(name).learner.set_params(sfreq=COMPETITION_SFREQ, max_epochs=0)
    learner.fit(X, y)  # Imports braindecode.
    setup_seconds = measure_cpu_seconds(lambda: learner.fit(X, y), 1)
    learner.set_params(max_epochs=TIMED_EPOCHS)
    return (measure_cpu_seconds(lambda: learner.fit(X, y), 1) - setup_seconds) / TIMED_EPOCHS


def print_costs(names):
    torch.set_num_threads(1)
    (X, y), (X_test, _) = load_2a(SUBJECTS_2A[0], UNFILTERED)
    decoder = make_decoder(DECODER_NAME, sfreq=COMPETITION_SFREQ)
    seconds = measure_cpu_seconds(lambda: decoder.fit(X, y).predict(X_test))
    rows = [(DECODER_NAME, "", "", f"{seconds:.2f}", 1)]
    for name in names:
        epoch_seconds = measure_epoch_seconds(name, X, y)
        n_epochs = make_decoder(name).learner.max_epochs
        total = n_epochs * epoch_seconds
        rows.append(
            (name, n_epochs, f"{epoch_seconds:.2f}", f"{total:,.0f}", f"{total / seconds:,.0f}")
        )
    print(format_markdown_table(("decoder", "epochs", "s an epoch", "CPU s", "ratio"), rows))


def print_accuracies(names):
    sessions = [load_2a(subject, UNFILTERED) for subject in SUBJECTS_2A]
    print(format_markdown_table(("decoder", *SUBJECTS_2A, "mean"), []))
    for name in DECODER_NAME, *names:
        decoder = make_decoder(name, sfreq=COMPETITION_SFREQ)
        scores = [100 * decoder.fit(*train).score(*test) for train, test in sessions]
        cells = (f"{score:.1f}" for score in (*scores, np.mean(scores)))
        print("|", " | ".join((name, *cells)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=DEEP_DECODERS, help="by default, all")
    parser.add_argument("--accuracy", action="store_true")
    arguments = parser.parse_args()
    if not arguments.accuracy and torch.cuda.is_available():
        parser.error("To measure CPU time, hide the GPU with CUDA_VISIBLE_DEVICES=''.")
    (print_accuracies if arguments.accuracy else print_costs)(arguments.names or DEEP_DECODERS)
