"""riemann+lpbls beside the baselines, on the same arrays and folds.

python -m benchmarks.accuracy [--tasks NAME…] [--baselines NAME…] [--physionet FIRST LAST]
"""

import argparse
import warnings
from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import threadpool_limits

from bcibroad import make_decoder
from benchmarks import recordings
from benchmarks.recordings import MOABB_COMPETITION, UNFILTERED, Epoching
from benchmarks.timing import format_markdown_table

DECODER_NAME = "riemann+lpbls"
NARROW = Epoching((8, 30), (0.5, 2.5))
PRE_CUE = Epoching(None, (-2, 0))


def compute_score(model, X, y):
    """Return the AUC for two classes and the accuracy for more, as MOABB does."""
    if len(model.classes_) > 2:
        return model.score(X, y)
    if hasattr(model, "decision_function"):
        return roc_auc_score(y, model.decision_function(X))
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def score_folds(model, X, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return np.mean([compute_score(clone(model).fit(X[a], y[a]), X[b], y[b]) for a, b in folds])


def score_later_sessions(model, train, test):
    return clone(model).fit(*train).score(*test)


def score_each_session(model, *sessions):
    return np.mean([score_folds(model, *session) for session in sessions])


def score_flipped_labels(model, train, test, n_draws=3):
    (X, y), rng = train, np.random.default_rng(0)
    draws = [y ^ (rng.permutation(len(y)) < 0.2 * len(y)) for _ in range(n_draws)]
    return np.mean([score_later_sessions(model, (X, labels), test) for labels in draws])


def score_shuffled_labels(model, train, test):
    X, y = train
    return score_later_sessions(model, (X, np.random.default_rng(0).permutation(y)), test)


def score_few_trials(model, *sessions):
    """Score right hand against feet after the first 28, 56 and 84 training trials."""
    (X, y), test = ((X[(y == 1) | (y == 2)], y[(y == 1) | (y == 2)]) for X, y in sessions)
    return np.mean([score_later_sessions(model, (X[:n], y[:n]), test) for n in (28, 56, 84)])


def iter_2a(epoching, _):
    return (recordings.load_2a(subject, epoching) for subject in recordings.SUBJECTS_2A)


def iter_2b(epoching, _):
    return (recordings.load_2b(subject, epoching) for subject in recordings.SUBJECTS_2B)


def iter_physionet(runs, subject_range):
    first, last = subject_range
    files = recordings.find_physionet_files(runs)
    return ([recordings.load_physionet(files[k])] for k in files if first <= k <= last)


#: The subjects' sessions, the protocol, and the rate that the decoders are given.
TASKS = {
    "2a-unfiltered": (partial(iter_2a, UNFILTERED), score_later_sessions, 125),
    "2b-unfiltered": (partial(iter_2b, UNFILTERED), score_later_sessions, 125),
    "2a-causal": (partial(iter_2a, recordings.WIDE_CAUSAL), score_later_sessions, 125),
    "2b-causal": (partial(iter_2b, recordings.WIDE_CAUSAL), score_later_sessions, 125),
    "2a-moabb": (partial(iter_2a, MOABB_COMPETITION), score_later_sessions, None),
    "2b-moabb": (partial(iter_2b, MOABB_COMPETITION), score_later_sessions, None),
    "2a-narrow": (partial(iter_2a, NARROW), score_later_sessions, None),
    "2a-within": (partial(iter_2a, MOABB_COMPETITION), score_each_session, None),
    "2a-few-trials": (partial(iter_2a, NARROW), score_few_trials, None),
    "left-right": (partial(iter_physionet, recordings.LEFT_RIGHT_RUNS), score_each_session, None),
    "fists-feet": (partial(iter_physionet, recordings.FISTS_FEET_RUNS), score_each_session, None),
    "2b-flipped": (partial(iter_2b, UNFILTERED), score_flipped_labels, 125),
    "2a-shuffled": (partial(iter_2a, UNFILTERED), score_shuffled_labels, 125),
    "2a-pre-cue": (partial(iter_2a, PRE_CUE), score_later_sessions, 125),
}


def score_task(task, models, subject_range):
    """Return the scores (n_models, n_subjects)."""
    iter_subjects, protocol, sfreq = TASKS[task]
    models = [clone(model).set_params(sfreq=sfreq) for model in models]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        scores = [[protocol(m, *data) for m in models] for data in iter_subjects(subject_range)]
    return np.transpose(scores)


def format_gain(scores, baseline_scores):
    """Format the mean difference in points, its standard error, and the subjects who gain."""
    gains = 100 * (scores - baseline_scores)
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return f"{gains.mean():+.1f} ± {error:.1f} ({np.sum(gains > 0)} of {len(gains)})"


def make_parser(description, tasks):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=tasks)
    parser.add_argument("--physionet", nargs=2, type=int, default=(1, 80), help="subject range")
    return parser


def main():
    parser = make_parser(__doc__, list(TASKS))
    parser.add_argument("--baselines", nargs="*", default=["ts+lr"])
    options = parser.parse_args()
    names = [*options.baselines, DECODER_NAME]
    print(format_markdown_table(["task", *names, "gain over the best", "by subject"], []))
    for task in options.tasks:
        *baselines, scores = score_task(task, map(make_decoder, names), options.physionet)
        means = [f"{100 * row.mean():.1f}" for row in (*baselines, scores)]
        gain = format_gain(scores, max(baselines, key=np.mean)) if baselines else ""
        subjects = " ".join(f"{100 * score:.1f}" for score in scores)
        print("|", " | ".join([task, *means, gain, subjects]), "|", flush=True)


if __name__ == "__main__":
    main()
