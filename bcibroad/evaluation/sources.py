"""From the data options of an evaluation to one source a subject."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.data.defaults import DEFAULT_BAND
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.trials import Trials
from bcibroad.datasets.iva import IVA_SUBJECTS, IvaSource
from bcibroad.datasets.simulated import DemoSource
from bcibroad.datasets.sources import FileSource, Source
from bcibroad.decoding.prior import PRIOR_SUBJECTS
from bcibroad.evaluation.config import DataSelection, EvaluationConfig, convert_to_tuple
from bcibroad.io.loading import is_recording_input, normalize_inputs
from bcibroad.io.options import ReadOptions
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: The number of subjects that `demo` simulates for a split across subjects.
N_SIMULATED_SUBJECTS = 6
_FILE_OPTIONS = ("events", *vars(ReadOptions()))
#: For each kind of data, the options that it reads. Any other one would be silently ignored.
_ACCEPTED_OPTIONS = {
    "demo": (),
    "train": ("test", *_FILE_OPTIONS),
    "study": ("subject", *_FILE_OPTIONS),
    "bids": ("subject", "task", *_FILE_OPTIONS),
    "dataset": ("subject", "events", "channels", "accept_license"),
    "subject": ("data_dir", "channels"),
}


def make_sources(
    data: DataSelection, options: ReadOptions, config: EvaluationConfig
) -> list[Source]:
    """Make a source for each selected subject. Slow imports are made on demand."""
    kind, events = _get_data_kind(data, options), data.events or None
    subjects = [str(name).strip() for name in convert_to_tuple(data.subject)]
    selects_all = not subjects or "all" in map(str.lower, subjects)
    match kind:
        case "demo":
            if config.split != "cross-subject":
                return [DemoSource("simulated", config.seed)]
            indices = range(N_SIMULATED_SUBJECTS)
            return [DemoSource(f"simulated-{index + 1}", config.seed + index) for index in indices]
        case "subject":
            names = IVA_SUBJECTS if selects_all else dict.fromkeys(map(str.lower, subjects))
            return [IvaSource(name, data.data_dir, options) for name in names]
        case "dataset":
            from bcibroad.datasets.moabb_source import make_dataset_sources

            selected = None if selects_all else subjects
            sources = make_dataset_sources(
                data.dataset, selected, events, options, accept_license=data.accept_license
            )
            if config.pretrained:
                _check_unseen_by_prior(sources)
            return sources
        case "train":
            return [_make_subject_source(data.train, data.test, events, options)]
        case "study":
            from bcibroad.datasets.study import read_study

            sources = list(read_study(data.study or {}, events, options))
        case _:
            from bcibroad.datasets.bids import read_bids

            sources = read_bids(Path(str(data.bids)), events, options, task=data.task)
    return sources if selects_all else _select_subjects(sources, subjects)


def make_preprocessing(sources: Sequence[Source], **options: Any) -> Preprocessing:
    """Make the `Preprocessing` of ``options``. By default, `Trials` are used as they are."""
    defaults = {"band": DEFAULT_BAND, "window": sources[0].default_window, "resample": "auto"}
    for name, default in defaults.items():
        if isinstance(options.setdefault(name, "auto"), str) and options[name] == "auto":
            options[name] = None if all(map(is_preprocessed, sources)) else default
    return Preprocessing(**options)


def is_preprocessed(source: Source) -> bool:
    """Return whether the user passed the subject's data as `Trials`."""
    return isinstance(source, FileSource) and all(
        isinstance(item, Trials) for item in source.train + source.test
    )


def has_test_set(source: Source) -> bool:
    """Predict, without loading it, whether the source has a fixed test set."""
    return (
        bool(source.test)
        if isinstance(source, FileSource)
        else isinstance(source, IvaSource | DemoSource)
    )


def _get_data_kind(data: DataSelection, options: ReadOptions) -> str:
    # The truth value of an array or an MNE object is an error or its length.
    given = [
        name
        for name, value in (vars(data) | vars(options)).items()
        if not isinstance(value, tuple | list | dict | str | bool | None) or value
    ]
    if (kind := next((name for name in _ACCEPTED_OPTIONS if name in given), None)) is None:
        raise InputError(
            "Say which data to use: `demo`, `subject`, `train`, `study`, `bids` or `dataset`."
        )
    if ignored := [name for name in given if name not in (kind, *_ACCEPTED_OPTIONS[kind])]:
        raise InputError(f"`{ignored[0]}` cannot be combined with `{kind}`.")
    return kind


def _check_unseen_by_prior(sources: Sequence[Source]) -> None:
    physionet = (
        source.name for source in sources if source.origin.endswith("PhysionetMotorImagery")
    )
    if seen := [name for name in physionet if int(name) in PRIOR_SUBJECTS]:
        raise InputError(
            f"The prior of `pretrained` was fitted on subjects {format_list(seen, 5)} of this data "
            f"set, so their scores would leak. Pass a `subject` above {max(PRIOR_SUBJECTS)}."
        )


def _make_subject_source(train: Any, test: Any, events: Any, options: ReadOptions) -> Source:
    if isinstance(train, np.ndarray) and not is_recording_input(train):
        raise InputError("`train` takes paths, Raw, Epochs or Trials(X, y, sfreq, ch_names).")
    train, test = normalize_inputs(train), normalize_inputs(() if test is None else test)
    name = "trials" if isinstance(train[0], Trials) else "recording"
    if isinstance(train[0], Path):
        name = train[0].name.partition(".")[0]
    return FileSource(name, train, test, events, options)


def _select_subjects(sources: list[Source], subjects: Sequence[str]) -> list[Source]:
    by_name = {source.name: source for source in sources}
    if unknown := [name for name in subjects if name not in by_name]:
        raise InputError(
            f"There is no subject {format_list(unknown)}. There are {format_list(by_name, 30)}."
        )
    return [by_name[name] for name in dict.fromkeys(subjects)]
