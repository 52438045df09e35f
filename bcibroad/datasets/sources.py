"""Sources: picklable descriptions of one subject's data, loaded in the process that needs it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.data.defaults import DEFAULT_WINDOW, Span
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.markers import Events, parse_events
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.trials import Trials, concatenate_trials
from bcibroad.io.loading import RecordingInputs, iter_recordings, normalize_inputs, read_trials
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.io.sidecars import find_sidecar_files
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: A larger file is identified by its size and modification times, not by its content.
MAX_HASHED_BYTES = 32 * 2**20


class Source(ABC):
    """One subject's data.

    Attributes
    ----------
    name : str
        The subject's name in the results.
    origin : str
        The public data set that it is part of, if any, as a paper would name it.
    simulated : bool
        Whether the source is a simulation. A simulated file shows in ``Trials.simulated``.
    default_window : (float, float)
        The window to use when the user gives none.
    independent_trials : bool
        Whether the trials are known not to be stored in recording order.
    options : ReadOptions
    """

    name: str
    origin: str = ""
    simulated: bool = False
    default_window: Span = DEFAULT_WINDOW
    independent_trials: bool = False
    options: ReadOptions = DEFAULT_READ_OPTIONS

    @abstractmethod
    def load(self, preprocessing: Preprocessing) -> Trials:
        """Load every session's trials, with ``is_test`` set where there is a fixed split.

        ``preprocessing.ch_names`` overrides the source's channels, and may name any channel.
        """

    @abstractmethod
    def compute_fingerprint(self) -> str:
        """Return a digest that changes whenever the data, or the way it is read, does."""

    def download(self) -> None:  # noqa: B027 (most sources are local)
        """Fetch any remote files, so that worker processes do not each download them."""

    def _resolve_channels(self, preprocessing: Preprocessing) -> Preprocessing:
        return replace(preprocessing, ch_names=preprocessing.ch_names or self.options.channels)


class FileSource(Source):
    """One subject's recordings: files, or objects in memory.

    Parameters
    ----------
    name : str
    train, test : path, Raw, Epochs, Trials, or a list of these
        Test recordings make a fixed split.
    events : list of str or dict, optional
        As in `load_trials`.
    options : ReadOptions, optional
    sessions : sequence of str, optional
        The session of each recording, training ones first. Sessions count as recorded in the order
        of their first appearance. By default, `train` is one session and `test` another.
    skip_unmarked : bool, default=False
        Whether to skip recordings that have none of the markers, such as resting runs.
    """

    def __init__(
        self,
        name: str,
        train: RecordingInputs,
        test: RecordingInputs = (),
        events: Events = None,
        options: ReadOptions = DEFAULT_READ_OPTIONS,
        *,
        sessions: Sequence[str] | None = None,
        skip_unmarked: bool = False,
    ) -> None:
        self.name, self.options, self.skip_unmarked = name, options, skip_unmarked
        # Paths are absolute, because a worker process may have another working directory.
        self.train, self.test = (
            tuple(i.absolute() if isinstance(i, Path) else i for i in normalize_inputs(inputs))
            for inputs in (train, test)
        )
        self.events = parse_events(events)
        self._has_sessions = sessions is not None
        if sessions is None:
            sessions = ["1"] * len(self.train) + ["2"] * len(self.test)
        if len(sessions) != len(self.train + self.test):
            raise InputError(f"{name} needs one session per recording, but has {len(sessions)}.")
        self.sessions = tuple(map(str, sessions))

    def load(self, preprocessing: Preprocessing) -> Trials:
        preprocessing = self._resolve_channels(preprocessing)
        items = self.train + self.test
        order = sorted(range(len(items)), key=lambda i: self.sessions.index(self.sessions[i]))
        ordered: list[Any] = [items[index] for index in order]
        options = replace(self.options, channels=preprocessing.ch_names)
        if all(isinstance(item, Trials) for item in items):
            read = partial(
                read_trials, events=self.events, preprocessing=preprocessing, options=options
            )
            if self.test:
                return _make_fixed_split(read(self.train), read(self.test)).drop_unusable()
            trials = read(ordered).drop_unusable()
            if not self._has_sessions:
                return trials  # They have their own sessions and split.
            item_of_file = np.repeat(np.array(order), [len(item.files) for item in ordered])
        else:
            recordings = iter_recordings(ordered, options)
            trials = epoch_recordings(
                recordings, self.events, preprocessing, skip_unmarked=self.skip_unmarked
            )
            item_of_file = np.array(order)
        is_test = item_of_file[trials.file] >= len(self.train)
        if self.test and (is_test.all() or not is_test.any()):
            raise InputError(
                f"No usable trial is left in the {'training' if is_test.any() else 'test'} files "
                f"of {self.name}. Left out: {format_list(trials.left_out)}. Check `window`."
            )
        sessions = [self.sessions[index] for index in item_of_file]
        return replace(assign_sessions(trials, sessions), is_test=is_test)

    def compute_fingerprint(self) -> str:
        files, digests = list(map(Path, self.options.labels or ())), []  # type: ignore[arg-type]
        for item in self.train + self.test:
            is_path = isinstance(item, Path)
            files += [item, *find_sidecar_files(item)] if is_path else []
            digests.append(None if is_path else _hash_object(item))
        settings = self.events, self.sessions, self.options, self.skip_unmarked
        return compute_digest(len(self.train), settings, digests, files=files)


def assign_sessions(trials: Trials, sessions: Sequence[str]) -> Trials:
    """Put each of ``trials.files`` in its session. A session without trials is not counted."""
    names = tuple(dict.fromkeys(sessions[file] for file in np.unique(trials.file)))
    indices = np.array([names.index(name) if name in names else -1 for name in sessions])
    return replace(trials, sessions=names, session=indices[trials.file])


def compute_digest(*options: object, files: Iterable[Path] = ()) -> str:
    """Hash the ``repr`` of `options`, and the names and contents of `files`."""
    digest = hashlib.sha256(repr(options).encode())
    for path in files:
        try:
            stat = path.stat()
            if path.is_file() and stat.st_size <= MAX_HASHED_BYTES:
                with path.open("rb") as file:
                    state: object = hashlib.file_digest(file, "sha256").digest()
            else:
                state = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        except OSError, ValueError:
            state = "unreadable"
        digest.update(repr((path.name, state)).encode())
    return digest.hexdigest()[:32]


def _make_fixed_split(train: Trials, test: Trials) -> Trials:
    is_test = np.arange(len(train) + len(test)) >= len(train)
    trials = replace(concatenate_trials([train, test]), is_test=is_test)
    train_keys, test_keys = (set(zip(t.file, t.number, strict=True)) for t in (train, test))
    if train.files == test.files and train_keys.isdisjoint(test_keys):
        # Two subsets of the same recordings, whose trials may be each other's neighbors.
        file = np.append(train.file, test.file)
        return replace(trials, file=file, files=train.files, left_out=train.left_out)
    session = np.append(train.session, test.session + len(train.sessions))
    sessions = (*train.sessions, *(f"test {name}" for name in test.sessions))
    return replace(trials, session=session, sessions=sessions)


def _hash_object(item: Any) -> str:
    """Hash a recording in memory by its content, as an unloaded Raw holds only a file name."""
    import joblib

    if isinstance(item, Trials):
        return str(joblib.hash(item))
    try:
        (recording,) = iter_recordings([item], all_channels=True)
    except InputError:
        return "unreadable"  # Loading reports the cause, for this subject alone.
    fields = {name: value for name, value in vars(recording).items() if not callable(value)}
    chunks = recording.iter_chunks() if hasattr(recording, "iter_chunks") else ()
    return str(joblib.hash([fields, [joblib.hash(chunk) for chunk in chunks]]))
