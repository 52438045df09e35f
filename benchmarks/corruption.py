"""Accuracy on BCI Competition IV 2b when training trials have flipped labels or simulated bursts.

python -m benchmarks.corruption
"""

import argparse

import numpy as np

from bcibroad import make_decoder
from benchmarks import recordings
from benchmarks.timing import format_markdown_table

DECODERS = ("csp+lda", "csp+svm", "csp+bls", "csp+lpbls", "csp+elm", "csp+elrelm")


def flip_labels(X, y, rows, rng):
    labels = y.copy()
    labels[rows] = 1 - y[rows]
    return X, labels


def add_bursts(X, y, rows, rng):
    """Mix another trial's channel, at ten times its amplitude, into the channels."""
    bursts = 10 * X[rng.integers(len(X), size=len(rows)), rng.integers(X.shape[1], size=len(rows))]
    corrupted = X.copy()
    corrupted[rows] += rng.standard_normal((len(rows), X.shape[1], 1)) * bursts[:, None]
    return corrupted, y


def compute_accuracies(subjects, corrupt, fraction, runs):
    """Return each decoder's mean test accuracy in percent."""
    scores = []
    for index, ((X, y), test) in enumerate(subjects):
        for seed in range(runs):
            rng = np.random.default_rng([index, seed])
            training = corrupt(X, y, rng.choice(len(y), round(fraction * len(y)), False), rng)
            decoders = (make_decoder(name, random_state=seed).fit(*training) for name in DECODERS)
            scores.append([decoder.score(*test) for decoder in decoders])
    return 100 * np.mean(scores, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    subjects = [
        recordings.load_2b(number, recordings.DEFAULTS) for number in recordings.SUBJECTS_2B
    ]
    conditions = {
        "as recorded": (flip_labels, 0),
        "20% flipped labels": (flip_labels, 0.2),
        "20% simulated bursts": (add_bursts, 0.2),
    }
    rows = [
        [name, *(f"{score:.1f}" for score in compute_accuracies(subjects, *condition, runs))]
        for name, condition in conditions.items()
    ]
    print(format_markdown_table(["training trials", *(f"`{name}`" for name in DECODERS)], rows))


if __name__ == "__main__":
    main()
