"""IVa as a MOABB data set, and the competition's split as a MOABB cross-validation."""

from collections.abc import Iterator, Sequence
from typing import Any

import mne
import numpy as np
from sklearn.model_selection import LeaveOneGroupOut

from bcibroad.datasets.iva import IVA_SUBJECTS, read_iva
from bcibroad.datasets.iva_files import fetch_iva
from bcibroad.utils.arrays import Array
from bcibroad.utils.extras import import_extra
from bcibroad.utils.files import FilePath

BaseDataset: Any = import_extra("moabb.datasets.base", "moabb").BaseDataset

_CLASSES = {"right": "right_hand", "foot": "feet"}
# Signal kept around a session's trials, for MOABB's zero-phase filter to settle in.
_MARGIN_SECONDS = 10


class BCICIII_IVa(BaseDataset):
    """BCI Competition III, data set IVa, with the true labels of its test trials.

    Subjects 1 to 5 are aa, al, av, aw and ay. Session ``0train`` holds the competition's training
    trials and ``1test`` its test trials. The events are ``right_hand`` and ``feet``.

    Parameters
    ----------
    subjects : list of int, optional
        By default, all five.
    data_dir : path, optional
        As in `load_iva`.

    Examples
    --------
    >>> from bcibroad import BCICIII_IVa
    >>> BCICIII_IVa(subjects=[2]).event_id
    {'right_hand': 1, 'feet': 2}
    """

    def __init__(
        self, subjects: Sequence[int] | None = None, data_dir: FilePath | None = None
    ) -> None:
        super().__init__(
            subjects=list(range(1, len(IVA_SUBJECTS) + 1)),
            sessions_per_subject=2,
            events={"right_hand": 1, "feet": 2},
            code="BCICIII-IVa",
            interval=[0, 3.5],
            paradigm="imagery",
            selected_subjects=subjects,
        )
        self.data_dir = data_dir

    def data_path(
        self,
        subject: int,
        path: FilePath | None = None,
        force_update: bool = False,
        update_path: bool | None = None,
        verbose: Any = None,
    ) -> list[Any]:
        """Return the signal and label files. They may be the user's, so none is replaced."""
        return list(
            fetch_iva(IVA_SUBJECTS[self.all_subjects.index(subject)], path or self.data_dir)
        )

    def _get_single_subject_data(self, subject: int) -> dict[str, dict[str, Any]]:
        recording, is_test = read_iva(*self.data_path(subject))
        onsets, names, durations = map(
            np.array, zip(*(m[:3] for m in recording.markers), strict=True)
        )
        sessions = {}
        for session, rows in {"0train": ~is_test, "1test": is_test}.items():
            sfreq = recording.sfreq
            start = max(0, round((onsets[rows][0] - _MARGIN_SECONDS) * sfreq))
            stop = round((onsets[rows][-1] + _MARGIN_SECONDS) * sfreq)
            info = mne.create_info(list(recording.ch_names), sfreq, "eeg")
            raw = mne.io.RawArray(recording.read(start, stop), info, verbose="error")
            classes = [_CLASSES[name] for name in names[rows]]
            cues = mne.Annotations(onsets[rows] - start / sfreq, durations[rows], classes)
            sessions[session] = {"0": raw.set_annotations(cues)}
        return sessions


class CompetitionSplit(LeaveOneGroupOut):
    """Train on a subject's earlier sessions, and test on the last, once.

    As ``CrossSessionEvaluation(..., cv_class=CompetitionSplit)``, it scores IVa as the competition
    did. MOABB's default also trains on the test trials, to score the training trials.

    Examples
    --------
    >>> from bcibroad import CompetitionSplit
    >>> list(CompetitionSplit().split(range(3), groups=["0train", "0train", "1test"]))
    [(array([0, 1]), array([2]))]
    """

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Yield the indices of the training trials and of the test trials."""
        is_test = np.asarray(groups) == np.asarray(groups)[-1]
        yield np.flatnonzero(~is_test), np.flatnonzero(is_test)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return 1."""
        return 1
