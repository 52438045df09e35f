"""The public recordings as arrays (X, y): trials in recording order, in µV, with integer labels."""

import os
from pathlib import Path
from typing import NamedTuple

import mne
import numpy as np

from bcibroad import load_trials
from benchmarks import DATA

PHYSIONET = Path(os.environ.get("BCIBROAD_PHYSIONET", DATA / "physionet"))
PHYSIONET_SFREQ, COMPETITION_SFREQ = 160, 125
LEFT_RIGHT_RUNS, FISTS_FEET_RUNS = (4, 8, 12), (6, 10, 14)
SUBJECTS_2A, SUBJECTS_2B = (1, 2, 5, 7, 9), (1, 3, 5, 7, 9)
CLASSES = ("left_hand", "right_hand", "feet", "tongue")


class Epoching(NamedTuple):
    """A band in Hz (None for no filter), a window in seconds from the cue, and the filter type."""

    band: tuple[float, float] | None
    window: tuple[float, float]
    is_causal: bool = False


UNFILTERED = Epoching(None, (0, 4))
WIDE_CAUSAL = Epoching((0.5, 45), (0, 4), is_causal=True)
MOABB_COMPETITION = Epoching((8, 32), (0, 4))
MOABB_PHYSIONET = Epoching((8, 32), (0, 3))
DEFAULTS = Epoching((8, 30), (0.5, 2.5), is_causal=True)


def find_2a_files(subject):
    """Return the paths of sessions T and E."""
    return [DATA / "bciciv_2a" / f"A{subject:02d}{session}_raw.fif.gz" for session in "TE"]


def find_2b_files(subject):
    """Return the paths of sessions 1 to 5."""
    return sorted((DATA / "bciciv_2b").glob(f"B{subject:02d}0[1-5][TE]_raw.fif.gz"))


def find_physionet_files(runs=LEFT_RIGHT_RUNS):
    """Map the number of each subject that has all of ``runs`` to the paths of these runs."""
    files = {path.name: path for path in PHYSIONET.rglob("S???R??.edf")}
    subjects = sorted({int(name[1:4]) for name in files})
    names = {subject: [f"S{subject:03d}R{run:02d}.edf" for run in runs] for subject in subjects}
    return {
        subject: [files[name] for name in run_names]
        for subject, run_names in names.items()
        if files.keys() >= set(run_names)
    }


def load_arrays(paths, epoching, events=CLASSES):
    """Return the trials of the files, with each label as its index in ``events``."""
    return concatenate_arrays(_load_file(path, epoching, events) for path in paths)


def load_2a(subject, epoching):
    """Return the training session and the test session."""
    return [load_arrays([path], epoching) for path in find_2a_files(subject)]


def load_2b(subject, epoching):
    """Return sessions 1-3 and sessions 4-5."""
    paths = find_2b_files(subject)
    return [load_arrays(part, epoching, CLASSES[:2]) for part in (paths[:3], paths[3:])]


def load_physionet(paths, epoching=MOABB_PHYSIONET):
    return load_arrays(paths, epoching, ("T1", "T2"))


def concatenate_arrays(pairs):
    return tuple(map(np.concatenate, zip(*pairs, strict=True)))


def _load_file(path, epoching, events):
    labels = {name: index for index, name in enumerate(events)}
    if epoching.is_causal:
        trials = load_trials(path, list(events), band=epoching.band, window=epoching.window)
        return trials.X * 1e6, np.array([labels[name] for name in trials.y])
    with mne.use_log_level("error"):
        raw = mne.io.read_raw(path, preload=True).pick("eeg")
        if epoching.band:  # MOABB's zero-phase filter.
            raw.filter(*epoching.band, method="iir")
        cues, _ = mne.events_from_annotations(raw, labels)
        start, stop = epoching.window
        stop -= 1 / raw.info["sfreq"]
        epochs = mne.Epochs(raw, cues, None, start, stop, None, reject_by_annotation=False)
        return epochs.get_data(units="uV"), epochs.events[:, 2]
