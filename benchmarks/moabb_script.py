"""MOABB's own within-session evaluation of CSP+LDA and TS+LR on the PhysioNet files.

Usage: python -m benchmarks.moabb_script SUBJECTS
"""

import os
import sys
import tempfile

from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP
from pyriemann.tangentspace import TangentSpace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks import DATA


def main(n_subjects, directory):
    os.environ |= {
        "MNE_DATA": directory,
        "MOABB_RESULTS": directory,
    }  # Or MOABB edits MNE's settings.
    from moabb.evaluations import WithinSessionEvaluation
    from moabb.paradigms import LeftRightImagery

    from benchmarks.moabb_physionet import LocalPhysionet

    pipelines = {
        "csp+lda": make_pipeline(Covariances("oas"), CSP(6), LinearDiscriminantAnalysis()),
        "ts+lr": make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression()),
    }
    dataset = LocalPhysionet(DATA / "physionet", range(1, n_subjects + 1))
    evaluation = WithinSessionEvaluation(LeftRightImagery(), [dataset], 0, hdf5_path=directory)
    print(evaluation.process(pipelines).groupby("pipeline")["score"].mean())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(int(sys.argv[1]), temporary_directory)
