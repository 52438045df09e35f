"""Arrays of trials and labels, in ``.npz`` and ``.mat`` files."""

import math
from pathlib import Path

import numpy as np

from bcibroad.data.limits import check_values
from bcibroad.data.markers import EPOCHS
from bcibroad.data.recording import Marker
from bcibroad.data.units import parse_unit
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.formats.continuous_mat import extract_continuous
from bcibroad.io.formats.variables import (
    CHANNEL_NAMES,
    LABEL_NAMES,
    SFREQ_NAMES,
    SIGNAL_NAMES,
    Variables,
    find_scalar,
    find_strings,
    find_variables,
    format_labels,
    load_variables,
)
from bcibroad.io.options import ReadOptions
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: A time axis with a larger step is in milliseconds.
_MAX_STEP_SECONDS = 0.05


def read(path: Path, options: ReadOptions) -> Contents:
    """Read a three-dimensional array of trials, or a continuous layout."""
    variables = load_variables(path)
    if contents := extract_continuous(path.name, variables):
        return contents
    # EEGLAB's struct has the channels' names under a name that otherwise means the classes.
    variables = {
        "ch_names" if key.endswith("chanlocs.labels") else key: value
        for key, value in variables.items()
        if isinstance(value, np.ndarray)
    }
    X = _find_trials(path.name, variables)
    check_values(path.name, X.size)
    labels = _find_labels(path.name, variables, X.shape)
    ch_names = find_strings(variables, CHANNEL_NAMES)
    times = _find_times(variables, X.shape)
    clock_sfreq = None if times is None else round((len(times) - 1) / (times[-1] - times[0]), 3)
    sfreq = find_scalar(variables, SFREQ_NAMES)
    sfreq = clock_sfreq if sfreq is None else float(sfreq)
    order = _infer_axis_order(path, X.shape, labels, ch_names, sfreq or options.sfreq or math.inf)
    axes = ", ".join(("trials", "channels", "times")[order.index(axis)] for axis in range(3))
    notes = [] if order == (0, 1, 2) else [f"The shape {X.shape} is read as ({axes})."]
    X = X.transpose(order)
    labels = labels or [""] * len(X)
    for test in find_variables(variables, ("xtest",))[:1]:
        test = test.transpose(order)
        test_labels = [
            n for y in find_variables(variables, ("ytest",))[:1] for n in format_labels(y)
        ]
        if len(test_labels) == len(test) or options.labels:
            notes.append(f"The {len(test)} test trials follow the {len(X)} training trials.")
            X, labels = np.concatenate([X, test]), labels + (test_labels or [""] * len(test))
        else:
            notes.append(f"The {len(test)} test trials are left out. `labels` gives their classes.")
    tmin = find_scalar(variables, ("tmin", "xmin"))
    tmin = float((0 if times is None else times[0]) if tmin is None else tmin)
    if not abs(tmin) < 1e6:
        raise InputError(f"In {path.name}, tmin must be the seconds from the cue, got {tmin}.")
    unit = find_scalar(variables, ("unit", "units"))
    unit = unit if parse_unit(unit) else ""
    return Contents(
        channels=[Channel(name, unit=unit) for name in ch_names or [""] * X.shape[1]],
        sfreq=sfreq,
        clock_sfreq=clock_sfreq,
        X=X,
        tmin=tmin,
        markers=[Marker(np.nan, label, 0, EPOCHS) for label in labels],
        notes=notes,
    )


def _find_trials(name: str, variables: Variables) -> Array:
    arrays = {key: v for key, v in variables.items() if v.ndim == 3 and v.dtype.kind in "fiu"}
    candidates = find_variables(arrays, SIGNAL_NAMES) or list(arrays.values())
    if len(candidates) != 1 or not candidates[0].size:
        shapes = format_list(f"{key} {value.shape}" for key, value in variables.items())
        is_label_file = len(variables) <= 2 and not arrays
        raise InputError(
            f"{name} needs one array X of shape (trials, channels, times), with labels in y. It "
            f"has {shapes or 'nothing'}."
            + (" A file of labels goes to `labels`, beside its recording." if is_label_file else "")
        )
    return candidates[0]


def _find_labels(name: str, variables: Variables, shape: tuple[int, ...]) -> list[str]:
    """Return a label per trial, or an empty list if the file has no labels."""
    candidates = find_variables(variables, (*LABEL_NAMES, "ytrain", "events")) or [
        value for key, value in variables.items() if key.casefold().startswith(("y_", "label"))
    ]
    for candidate in candidates:
        if len(labels := format_labels(candidate)) in shape:
            return labels
    if candidates:
        raise InputError(
            f"In {name}, the labels have shape {np.squeeze(candidates[0]).shape} and the trials "
            f"{shape}. Save one label per trial."
        )
    return []


def _find_times(variables: Variables, shape: tuple[int, ...]) -> Array | None:
    """Return the time axis in seconds, if the file has one."""
    for value in find_variables(variables, ("times", "time", "t")):
        if value.dtype.kind in "fiu" and value.size in shape and value.size > 2:
            times = value.ravel().astype(float)
            steps = np.diff(times)
            # Steps of exactly 1 may count samples, and steps over 50 ms may be the trials' onsets.
            if 0 < steps[0] <= 50 and np.allclose(steps, steps[0], rtol=0.02):
                sfreq = find_scalar(variables, SFREQ_NAMES)
                if steps[0] == 1:
                    return times / float(sfreq) if sfreq and times[0] < 0 else None
                return times / 1000 if steps[0] > _MAX_STEP_SECONDS else times
    return None


def _infer_axis_order(
    path: Path, shape: tuple[int, ...], labels: list[str], ch_names: list[str], sfreq: float
) -> tuple[int, ...]:
    """Return the axes of the trials, the channels and the times."""
    # MATLAB users put the trials last, and time first or in the middle.
    has_trials_last = path.suffix.lower() == ".mat" and shape[2] < max(shape[:2])
    preferred = [2, 0, 1] if has_trials_last else [0, 2, 1]
    trial_axis = next(axis for axis in preferred if not labels or shape[axis] == len(labels))
    others = sorted({0, 1, 2} - {trial_axis}, key=lambda axis: (shape[axis], axis))
    # Short trials of a large cap have fewer samples than channels, in the usual order.
    if trial_axis == 0 and shape[1] <= 256 and not shape[2] < sfreq <= shape[1]:
        others = [1, 2]
    if ch_names:
        others.sort(key=lambda axis: shape[axis] != len(ch_names))
        if shape[others[0]] != len(ch_names):
            raise InputError(
                f"{path.name} names {len(ch_names)} channels, but its trials have shape {shape}. "
                "Save one name per channel."
            )
    return trial_axis, *others
