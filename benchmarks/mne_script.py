"""Inspect, train and predict as MNE's CSP example would. It tunes nothing and learns no rest.

Usage: python -m benchmarks.mne_script inspect|train|predict RECORDING MODEL
"""

import pickle
import sys
from pathlib import Path

import mne


def extract_trials(raw):
    raw.filter(8, 30, method="iir", iir_params={"order": 5, "ftype": "butter"}, phase="forward")
    epochs = mne.Epochs(raw, event_id=["left", "right"], tmin=0.5, tmax=2.5, baseline=None)
    return epochs.get_data(), epochs.events[:, 2]


def main(command, recording, model):
    raw = mne.io.read_raw(recording, preload=True)
    if command == "inspect":
        print(raw.info, raw.annotations.count(), raw.get_data().std(axis=1))
    elif command == "predict":
        print(pickle.loads(Path(model).read_bytes()).predict_proba(extract_trials(raw)[0]))
    else:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
        from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
        from sklearn.pipeline import make_pipeline

        X, y = extract_trials(raw)
        pipeline = make_pipeline(mne.decoding.CSP(6), LinearDiscriminantAnalysis())
        print(cross_val_score(pipeline, X, y, cv=RepeatedStratifiedKFold(n_repeats=3)).mean())
        Path(model).write_bytes(pickle.dumps(pipeline.fit(X, y)))


if __name__ == "__main__":
    main(*sys.argv[1:])
