"""The PhysioNet files on disk, as a MOABB data set."""

import mne
from moabb.datasets.base import BaseDataset

CLASSES = {"T1": "left_hand", "T2": "right_hand", "T0": "rest"}
RUNS = (4, 8, 12)


class LocalPhysionet(BaseDataset):
    """Imagined left and right fist, and rest. ``runs_as_sessions`` makes three sessions of it."""

    def __init__(self, directory, subjects, runs_as_sessions=False):
        super().__init__(
            subjects=list(subjects),
            sessions_per_subject=len(RUNS) if runs_as_sessions else 1,
            events={name: code for code, name in enumerate(CLASSES.values(), 1)},
            code="LocalPhysionet",
            interval=[0, 3],
            paradigm="imagery",
        )
        self.directory, self.runs_as_sessions = directory, runs_as_sessions

    def data_path(self, subject, path=None, force_update=False, update_path=None, verbose=None):
        return [self.directory / f"S{subject:03}R{run:02}.edf" for run in RUNS]

    def _get_single_subject_data(self, subject):
        runs = {}
        for index, path in enumerate(self.data_path(subject)):
            runs[str(index)] = mne.io.read_raw_edf(path, preload=True, verbose="error")
            runs[str(index)].annotations.rename(CLASSES)
        if self.runs_as_sessions:
            return {index: {"0": raw} for index, raw in runs.items()}
        return {"0": runs}
