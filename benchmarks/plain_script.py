"""What a researcher would write without bcibroad: KNN and SVM on CSP, tuned by GridSearchCV.

Usage: python -m benchmarks.plain_script DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
from pyriemann.estimation import Covariances
from pyriemann.spatialfilters import CSP
from scipy.io import loadmat
from scipy.signal import butter, sosfilt
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

SEARCHES = [
    (KNeighborsClassifier(), {"learner__n_neighbors": range(1, 21)}),
    (SVC(), {"learner__gamma": 2.0 ** np.arange(-7, 8)}),
]


def main(directory):
    data = loadmat(directory / "data_set_IVa_al.mat", simplify_cells=True)
    y = loadmat(directory / "true_labels_al.mat", simplify_cells=True)["true_y"]
    signal = sosfilt(butter(5, (8, 30), "bandpass", fs=100, output="sos"), data["cnt"].T)
    X = np.array([signal[:, cue + 49 : cue + 249] for cue in data["mrk"]["pos"].astype(int)])
    covariances, test = Covariances().fit_transform(X), np.isnan(data["mrk"]["y"])
    for run in range(10):
        folds = StratifiedKFold(5, shuffle=True, random_state=run)
        for learner, grid in SEARCHES:
            pipeline = Pipeline([("csp", CSP(6)), ("learner", learner)])
            search = GridSearchCV(pipeline, grid, cv=folds).fit(covariances[~test], y[~test])
            print(search.score(covariances[test], y[test]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
