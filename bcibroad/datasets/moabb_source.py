"""MOABB's motor-imagery data sets, as continuous recordings for our own filter."""

import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from inspect import signature
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from bcibroad.data.defaults import DEFAULT_WINDOW
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.markers import (
    Events,
    compute_natural_sort_key,
    label_markers,
    match_markers,
    parse_events,
)
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.recording import Recording
from bcibroad.data.trials import Trials
from bcibroad.datasets.iva_files import get_mne_data_directory
from bcibroad.datasets.sources import Source, assign_sessions, compute_digest
from bcibroad.io.mne_objects import convert_raw
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra
from bcibroad.utils.text import format_list

#: Code prefixes of the data sets whose trials MOABB concatenates class by class.
CLASS_SORTED_DATASETS = ("Cho2017", "Nguyen2017", "Wairagkar2018")
#: MOABB cuts each trial of Nguyen2017 into this many overlapping crops.
NGUYEN_CROP_COUNT = 3
#: If a greater fraction of the windows reach a cue of another class, the window is refused.
MAX_OVERRUN_FRACTION = 0.1
_PATCH_LOCK = threading.RLock()


def make_dataset_sources(
    name: Any,
    subjects: Sequence[int | str] | None = None,
    events: Events = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    accept_license: bool = False,
) -> list[Source]:
    """Make one source per subject of a MOABB data set.

    Parameters
    ----------
    name : str or MOABB data set
        Such as ``"BNCI2014_001"``. A name gives only the imagined runs of a data set that also
        has executed ones.
    subjects : list of int, optional
        By default, all.
    events : list of str, or dict, optional
        The data set's classes to keep, as in ``load_trials``. By default, all.
    options : ReadOptions, optional
    accept_license : bool, default=False
        Accept the license of a data set that requires it before a download.
    """
    with _isolate_moabb():
        dataset = _make_dataset(name) if isinstance(name, str) else name
    if accept_license and hasattr(dataset, "accept"):
        dataset.accept = True
    if dataset.paradigm != "imagery":
        raise InputError(
            f"{dataset.code} is a {dataset.paradigm} data set, not motor imagery. "
            f"{_format_dataset_names()}"
        )
    classes = parse_events(events) or {event: event for event in dataset.event_id}
    for event, found in match_markers(dataset.event_id, classes).items():
        if not found:
            raise InputError(
                f'{dataset.code} has no marker "{event}". It has {format_list(dataset.event_id)}.'
            )
    known = {str(subject): subject for subject in dataset.subject_list}
    selected = [str(subject).strip().lstrip("0") or "0" for subject in subjects or ["all"]]
    selected = list(known if selected == ["all"] else dict.fromkeys(selected))
    if unknown := [subject for subject in selected if subject not in known]:
        raise InputError(
            f"{dataset.code} has no subject {format_list(unknown)}. "
            f"It has {format_list(known, 200)}."
        )
    return [MoabbSource(dataset, known[subject], classes, options) for subject in selected]


@dataclass
class MoabbSource(Source):
    """One subject of a MOABB data set. Each run counts as a file."""

    dataset: Any
    subject: int
    events: dict[str, str]
    options: ReadOptions = DEFAULT_READ_OPTIONS
    independent_trials = True  # It concerns only the trials whose onsets `load` removes.

    def __post_init__(self) -> None:
        self.name, self.origin = str(self.subject), f"MOABB's data set {self.dataset.code}"
        self.simulated = self.dataset.code.startswith("Fake")
        # The cue is the start of MOABB's interval, or the event if the interval starts before it.
        start, stop = self.dataset.interval
        end = min(stop - max(start, 0), DEFAULT_WINDOW[1])
        self.default_window = max(end - (DEFAULT_WINDOW[1] - DEFAULT_WINDOW[0]), 0.0), float(end)

    def load(self, preprocessing: Preprocessing) -> Trials:
        preprocessing = self._resolve_channels(preprocessing)
        sessions = self._load_sessions()
        # MOABB starts the names of sessions and runs with their chronological index.
        runs = [
            (session, run)
            for session in sorted(sessions, key=compute_natural_sort_key)
            for run in sorted(sessions[session], key=compute_natural_sort_key)
        ]
        recordings = [
            self._convert_run(sessions[session][run], f"session {session} run {run}")
            for session, run in runs
        ]
        selected = (recording.select_channels(preprocessing.ch_names) for recording in recordings)
        trials = epoch_recordings(selected, self.events, preprocessing, skip_unmarked=True)
        trials.X[:] *= self.dataset.unit_factor / 1e6  # MOABB's factor gives microvolts.
        trials = self._leave_out_overruns(trials, recordings)
        if self.dataset.code.startswith(CLASS_SORTED_DATASETS):
            note = f"MOABB sorts the trials of {self.dataset.code} by class, so their order is lost"
            onset = np.full(len(trials), np.nan)
            trials = replace(trials, onset=onset, notes=(*trials.notes, note))
        if self.dataset.code.startswith("Nguyen2017"):
            is_later_crop = trials.number % NGUYEN_CROP_COUNT > 0
            trials = trials.leave_out(np.where(is_later_crop, "overlaps the crop before it", ""))
        trials = replace(trials, simulated=self.simulated)
        return assign_sessions(trials, [session for session, _ in runs])

    def _load_sessions(self) -> dict[str, dict[str, Any]]:
        try:
            with _isolate_moabb(), _lock_first_load(self.dataset.code, self.subject):
                return self.dataset.get_data([self.subject])[self.subject]
        except Exception as error:  # MOABB's loaders and downloaders raise errors of every type.
            if not getattr(self.dataset, "accept", True):
                raise InputError(
                    f"Downloading {self.dataset.code} requires accepting its license, which "
                    "MOABB's page of the data set links to. To accept, pass `accept_license=True`."
                ) from error
            raise InputError(
                f"MOABB could not load subject {self.name} of {self.dataset.code}: "
                f"{' '.join(str(error).split())[:300]}\nCheck the network and the files in "
                f"{get_mne_data_directory()}. To try bcibroad with no network, use `demo=True`."
            ) from error

    def _convert_run(self, raw: Any, name: str) -> Recording:
        # get_data has moved the annotations, but not the stimulus channel, to the interval's start.
        recording = convert_raw(raw, name, use_stim_channels=False)
        shift = -min(self.dataset.interval[0], 0)
        markers = (marker._replace(onset=marker.onset + shift) for marker in recording.markers)
        return replace(recording, markers=tuple(markers))

    def _leave_out_overruns(self, trials: Trials, recordings: list[Recording]) -> Trials:
        """Leave out the few trials whose window reaches another class's cue; refuse if many do."""
        end = trials.tmin + trials.X.shape[2] / trials.sfreq
        delays = np.full(len(trials), np.inf)
        for file, recording in enumerate(recordings):
            rows = np.flatnonzero(trials.file == file)
            classes = dict(label_markers(recording.markers, self.events))
            for index, cue in enumerate(recording.markers):
                if cue.name in self.dataset.event_id:
                    delay = cue.onset - trials.onset[rows]
                    is_other = (trials.y[rows] != classes.get(index)) & (delay > 1 / trials.sfreq)
                    delays[rows] = np.minimum(delays[rows], np.where(is_other, delay, np.inf))
        is_overrun = delays < end - 1 / trials.sfreq
        if is_overrun.mean() > MAX_OVERRUN_FRACTION:
            raise InputError(
                f"In {self.dataset.code}, a cue of another class follows after as little as "
                f"{delays.min():.2f} s, but the window ends at {end:g} s. Pass a shorter `window`."
            )
        return trials.leave_out(np.where(is_overrun, "reaches a cue of another class", ""))

    def compute_fingerprint(self) -> str:
        import joblib

        files = []
        # MOABB's own data sets are fixed by its version. A user's subclass may point at any file.
        if not type(self.dataset).__module__.startswith("moabb."):
            with suppress(Exception), _isolate_moabb():
                files = [Path(path) for path in self.dataset.data_path(self.subject)]
        settings = {key: value for key, value in vars(self.dataset).items() if key != "metadata"}
        options = version("moabb"), self.subject, self.events, self.options
        return compute_digest(joblib.hash(settings), options, files=files)


def _make_dataset(name: str) -> Any:
    def normalize_name(text: str) -> str:
        return re.sub(r"[\W_]", "", text).casefold()

    if normalize_name(name) in ("bnci2003004", "bciciiiiva", "iva"):
        raise InputError(
            f"{name} is BCI Competition III IVa, and MOABB's copy lacks its test trials. "
            "Use `subject='al'` instead of `dataset`: it gives the competition's split."
        )
    for found, dataset in _get_dataset_classes().items():
        if normalize_name(found) == normalize_name(name):
            with suppress(TypeError):  # a base class, or one that needs arguments
                has_imagined = {"imagined", "executed"} <= signature(dataset).parameters.keys()
                return dataset(imagined=True, executed=False) if has_imagined else dataset()
    raise InputError(f'MOABB has no data set "{name}". {_format_dataset_names()}')


def _get_dataset_classes() -> dict[str, Any]:
    base = import_extra("moabb.datasets.base", "moabb").BaseDataset
    members = vars(import_extra("moabb.datasets", "moabb")).items()
    return {name: cls for name, cls in members if isinstance(cls, type) and issubclass(cls, base)}


def _format_dataset_names() -> str:
    names = []
    for name, dataset in sorted(_get_dataset_classes().items()):
        if not name.startswith("Fake") and name != "BNCI2003_004":
            with suppress(TypeError), _isolate_moabb():
                if dataset().paradigm == "imagery":
                    names.append(name)
    return f"Its motor-imagery data sets are {format_list(names, 200)}."


@contextmanager
def _lock_first_load(code: str, subject: int) -> Iterator[None]:
    """Let one process at a time download from a data set, whose subjects may share a file."""
    from filelock import FileLock  # MOABB depends on it.

    directory = get_mne_data_directory() / ".bcibroad" / compute_digest(code)
    is_loaded_path = directory / f"{subject}.loaded"
    with ExitStack() as stack:
        if not is_loaded_path.exists():
            with suppress(OSError):  # Nothing is downloaded into a read-only directory.
                directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(directory / "lock"))
        yield
        with suppress(OSError):
            is_loaded_path.touch()


@contextmanager
def _isolate_moabb() -> Iterator[None]:
    """Keep MOABB from writing MNE's settings, turning TLS checks off, and printing results."""
    import mne
    import pooch

    download = pooch.HTTPDownloader.__call__

    def download_with_verification(downloader: Any, *args: Any, **kwargs: Any) -> Any:
        downloader.kwargs["verify"] = downloader.kwargs.get("verify") or True
        return download(downloader, *args, **kwargs)

    directory = get_mne_data_directory()
    with suppress(OSError):  # MOABB reports a directory that it needs and cannot have
        directory.mkdir(parents=True, exist_ok=True)
    with (
        _PATCH_LOCK,
        mock.patch.dict(os.environ, MNE_DATA=str(directory)),
        mock.patch.object(pooch.HTTPDownloader, "__call__", download_with_verification),
        mne.use_log_level("error"),
        redirect_stdout(sys.stderr),
    ):
        yield
