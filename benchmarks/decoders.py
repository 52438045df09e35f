"""Each decoder's fit and predict against its peer, at the usual size and ten times it.

A peer is pyRiemann + scikit-learn doing the same work: covariances once, 5 inner folds over our
grid with CSP inside them, and temperature scaling where there is nothing to search. No package
has CSP with a broad learner or an ELM, so those are compared with the SVM's search.
"""

import sys

from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP
from pyriemann.tangentspace import TangentSpace
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from bcibroad import make_decoder, simulate_trials
from bcibroad.decoding.registry import DECODERS
from benchmarks.timing import format_markdown_table, measure_cpu_seconds

#: Trials, channels, and the sampling rate of the 2 s window.
SIZES = {
    "usual": (100, 14, 128),
    "10× trials": (1000, 14, 128),
    "10× channels": (100, 140, 128),
    "10× length": (100, 14, 1280),
}


def make_search(name, learner):
    grid = {f"learner__{key}": list(values) for key, values in make_decoder(name).grid.items()}
    search = GridSearchCV(Pipeline([("csp", CSP(6)), ("learner", learner)]), grid)
    return make_pipeline(Covariances(), search)


def make_calibrated(*steps):
    return CalibratedClassifierCV(make_pipeline(*steps), method="temperature", ensemble=False)


def make_peers():
    tangent = (Covariances("oas"), TangentSpace())
    return {
        "CSP+LDA": make_pipeline(
            Covariances(), make_calibrated(CSP(6), LinearDiscriminantAnalysis())
        ),
        "CSP+KNN": make_search("csp+knn", KNeighborsClassifier()),
        "CSP+SVM": make_search("csp+svm", SVC()),
        "TS+LR": make_pipeline(*tangent, make_calibrated(LogisticRegression())),
        "TS+SVM": make_decoder("ts+svm").learner,
    }


def get_peer_name(name):
    if name == "riemann+lpbls":
        return "TS+SVM"
    return name.upper() if name.upper() in make_peers() else "CSP+SVM"


def measure_seconds(estimator, trials):
    repeats = 3 if trials.X.size < 1e6 else 1
    fit = measure_cpu_seconds(lambda: estimator.fit(trials.X, trials.y), repeats)
    return fit, measure_cpu_seconds(lambda: estimator.predict(trials.X), 2 * repeats)


def main(names):
    cells = {(step, name): [] for step in ("fit", "predict") for name in names}
    for n_trials, n_channels, sfreq in SIZES.values():
        trials = simulate_trials(n_trials, n_channels, seed=11, sfreq=sfreq)
        peers = {
            peer: measure_seconds(make_peers()[peer], trials)
            for peer in set(map(get_peer_name, names))
        }
        for name in names:
            pairs = zip(
                measure_seconds(make_decoder(name), trials), peers[get_peer_name(name)], strict=True
            )
            for step, (seconds, peer_seconds) in zip(("fit", "predict"), pairs, strict=True):
                cells[step, name].append(
                    f"{1000 * seconds:,.{int(seconds < 0.01)}f} ({peer_seconds / seconds:.1f}×)"
                )
    for step in ("fit", "predict"):
        rows = [(f"`{name}`", get_peer_name(name), *cells[step, name]) for name in names]
        print(format_markdown_table((step, "peer", *SIZES), rows), end="\n\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(DECODERS))
