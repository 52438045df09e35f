"""A new PhysioNet subject, decoded from all the others, against pyRiemann's recentering."""

import argparse
import warnings

import numpy as np
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from pyriemann.transfer import TLCenter, encode_domains
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from bcibroad import evaluate_decoders, load_trials, make_decoder
from benchmarks.accuracy import DECODER_NAME, compute_score, format_gain
from benchmarks.recordings import find_physionet_files
from benchmarks.timing import format_markdown_table

CALIBRATION_TRIALS = 20


def score_decoder(study, align):
    """Return each subject's AUC after no calibration trials and after `CALIBRATION_TRIALS`."""
    results = evaluate_decoders(
        study=study,
        split="cross-subject",
        align=align,
        calibration=[0, CALIBRATION_TRIALS],
        decoders=[DECODER_NAME],
        runs=1,
        controls=False,
    )
    return results.pivot(index="calibration", columns="subject", values="auc")[list(study)].values


def score_peers(subjects):
    """Return each subject's AUC for pooled TS+LR, and for TS+LR on the calibration alone."""
    y = np.concatenate([trials.y for trials in subjects])
    indices = np.repeat(np.arange(len(subjects)), [len(trials) for trials in subjects])
    covariances = Covariances("oas").transform(np.concatenate([trials.X for trials in subjects]))
    centered = TLCenter("0").fit_transform(*encode_domains(covariances, y, indices.astype(str)))
    # Every subject's mean is now the identity, so one tangent space serves all the folds.
    features = TangentSpace().fit_transform(centered)
    scores = []
    for index, trials in enumerate(subjects):
        is_target, test = indices == index, trials[CALIBRATION_TRIALS:]
        pooled = LogisticRegression(max_iter=1000).fit(features[~is_target], y[~is_target])
        decisions = pooled.decision_function(features[is_target][CALIBRATION_TRIALS:])
        calibrated = make_decoder("ts+lr").fit(trials[:CALIBRATION_TRIALS])
        scores.append([roc_auc_score(test.y, decisions), compute_score(calibrated, test, test.y)])
    return np.transpose(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--physionet", nargs=2, type=int, default=(1, 80), help="subject range")
    first, last = parser.parse_args().physionet
    study = {
        str(number): load_trials(paths, ["T1", "T2"], band=(8, 32), window=(0, 3))
        for number, paths in find_physionet_files().items()
        if first <= number <= last
    }
    with warnings.catch_warnings(action="ignore"):  # Riemannian means that stop early.
        pooled, calibrated = score_peers(list(study.values()))
    rows = [
        ("TS+LR, calibration alone", "none", CALIBRATION_TRIALS, calibrated),
        ("recentering + TS+LR, pooled", "all", 0, pooled),
    ]
    for align in "all", "past":
        pairs = zip((0, CALIBRATION_TRIALS), score_decoder(study, align), strict=True)
        rows += [(DECODER_NAME, align, count, aucs) for count, aucs in pairs]
    cells = [(*row, f"{100 * aucs.mean():.1f}", format_gain(aucs, pooled)) for *row, aucs in rows]
    print(format_markdown_table(["decoder", "align", "calibration", "AUC", "gain"], cells))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
