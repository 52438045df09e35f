"""CPU time of riemann+lpbls beside TS+SVM, and how its time and memory grow.

python -m benchmarks.peers_speed [--growth]
"""

import argparse
import tracemalloc
import warnings
from functools import partial

from bcibroad import make_decoder, simulate_trials
from bcibroad.decoding.baselines import make_tangent_svm
from benchmarks import recordings
from benchmarks.accuracy import DECODER_NAME
from benchmarks.timing import format_markdown_table, measure_cpu_seconds


def split_trials(X, y, n_train):
    return (X[:n_train], y[:n_train]), (X[n_train:], y[n_train:])


def load_cases():
    """Return band-passed (training, test) trials by description."""
    physionet = recordings.load_physionet(recordings.find_physionet_files()[1])
    simulated = simulate_trials(280, 118)
    return {
        "2b, subject 1": recordings.load_2b(1, recordings.MOABB_COMPETITION),
        "2a, subject 1": recordings.load_2a(1, recordings.MOABB_COMPETITION),
        "PhysioNet, subject 1": split_trials(*physionet, 36),
        "simulated": split_trials(simulated.X, simulated.y, 224),
    }


def fit_and_predict(model, train, test):
    return model.fit(*train).predict(test[0])


def compare_speed():
    rows = []
    for name, (train, test) in load_cases().items():
        decoder = make_decoder(DECODER_NAME)
        seconds, baseline_seconds = (
            measure_cpu_seconds(partial(fit_and_predict, model, train, test))
            for model in (decoder, make_tangent_svm())
        )
        window_seconds = measure_cpu_seconds(partial(decoder.transform_unchecked, test[0][:1]), 50)
        sizes = train[0].shape[1], f"{len(train[1])} + {len(test[1])}"
        times = f"{seconds:.3f}", f"{baseline_seconds:.3f}", f"{baseline_seconds / seconds:.1f}"
        rows.append((name, *sizes, *times, f"{1e3 * window_seconds:.2f}"))
    header = ["data", "channels", "trials", f"{DECODER_NAME}, s", "TS+SVM, s", "ratio"]
    return format_markdown_table([*header, "one trial's features, ms"], rows)


def measure_growth():
    rows = []
    for n_trials, n_channels in (200, 3), (2000, 3), (200, 128), (2000, 128):
        trials = simulate_trials(n_trials, n_channels)
        tracemalloc.start()
        seconds = measure_cpu_seconds(
            partial(make_decoder(DECODER_NAME).fit, trials.X, trials.y), 1
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        rows.append((n_trials, n_channels, f"{seconds:.1f}", round(peak_bytes / 2**20)))
    return format_markdown_table(["simulated trials", "channels", "fit, s", "peak, MiB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--growth", action="store_true", help="fit on 200 and on 2,000 trials")
    with warnings.catch_warnings(action="ignore"):  # Riemannian means that stop early.
        print(measure_growth() if parser.parse_args().growth else compare_speed())
