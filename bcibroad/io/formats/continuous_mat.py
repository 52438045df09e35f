"""The continuous ``.mat`` layouts of the BCI competitions and of BNCI Horizon 2020."""

from typing import Any, NamedTuple

import numpy as np

from bcibroad.data.markers import REJECTED, UNLABELED
from bcibroad.data.recording import Marker
from bcibroad.io.annotations import ANNOTATIONS
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.formats.variables import (
    CHANNEL_NAMES,
    SFREQ_NAMES,
    Variables,
    find_scalar,
    find_strings,
    find_variables,
    format_labels,
)
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError


class _GrazDataset(NamedTuple):
    name: str
    #: The time from the start of a trial, which the file marks, to its cue.
    cue_seconds: float
    ch_names: list[str]


_EOG = ["EOG1", "EOG2", "EOG3"]
_MONTAGE_2A = "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz"
#: These files name no channels. The key is the rate and the number of channels.
_GRAZ_DATASETS = {
    (250, 25): _GrazDataset("BNCI 2014-001 (2a)", 2, [*_MONTAGE_2A.split(), *_EOG]),
    (250, 6): _GrazDataset("BNCI 2014-004 (2b)", 3, ["C3", "Cz", "C4", *_EOG]),
    (512, 15): _GrazDataset("BNCI 2014-002", 3, [""] * 15),
}
#: The competitions store int16 in steps of 0.1 µV.
_BERLIN_GAIN = 0.1


def extract_continuous(name: str, variables: Variables) -> Contents | None:
    """Return the contents if the variables have one of the layouts, or else None."""
    if "cnt" in variables and np.ndim(variables["cnt"]) == 2:
        return _extract_berlin(name, variables)
    runs = _find_runs(variables)
    return _extract_bnci(name, runs) if runs else None


def _extract_berlin(name: str, variables: Variables) -> Contents:
    """``cnt`` is (n_samples, n_channels), ``mrk`` has the cues, and ``nfo`` the metadata."""
    signal = variables["cnt"]
    channels = _make_channels(name, signal, find_strings(variables, CHANNEL_NAMES))
    if signal.dtype.kind == "i":
        for channel in channels:
            channel.unit, channel.gain = "uV", _BERLIN_GAIN
    positions = [np.ravel(value) for value in find_variables(variables, ("xpos", "ypos"))]
    has_positions = [len(values) for values in positions] == [len(channels)] * 2
    class_names = find_strings(variables, ("classname", "classes"))
    cues = variables.get("mrk.pos", np.empty(0))
    return Contents(
        channels=channels,
        sfreq=find_scalar(variables, SFREQ_NAMES),
        n_samples=len(signal),
        read=lambda start, stop: signal[start:stop].T,
        markers=_make_cues(name, cues, variables.get("mrk.y"), class_names),
        marker_sfreq=1,
        positions=np.column_stack(positions).astype(float) if has_positions else None,
    )


def _find_runs(variables: Variables) -> list[Variables]:
    """Return the runs of BNCI's ``data``: a cell array of structs, a struct array or a struct."""
    for key, value in variables.items():
        if isinstance(value, list) and value and all(isinstance(run, dict) for run in value):
            if {"X", "trial"} <= value[0].keys():
                return value
        elif key.rpartition(".")[2] == "X" and (prefix := key[:-1]) + "trial" in variables:
            fields = {
                k.removeprefix(prefix): v for k, v in variables.items() if k.startswith(prefix)
            }
            if not isinstance(value, list):
                return [fields] if value.ndim == 2 else []
            return [
                {k: v[i] for k, v in fields.items() if len(v) == len(value)}
                for i in range(len(value))
            ]
    return []


def _extract_bnci(name: str, runs: list[Variables]) -> Contents:
    """Each run has ``X`` of shape (n_samples, n_channels), ``trial``, ``y`` and ``fs``."""
    rates = {float(np.ravel(run["fs"])[0]) if "fs" in run else None for run in runs}
    if len(rates) > 1 or len({run["X"].shape[1] for run in runs}) > 1:
        raise InputError(f"The runs of {name} differ in their rate or their number of channels.")
    sfreq, signal = rates.pop(), np.concatenate([run["X"] for run in runs])
    ch_names = find_strings(
        {k: np.asarray(v) for k, v in runs[0].items() if k != "X"}, CHANNEL_NAMES
    )
    notes, cue_offset = [], 0.0
    if not ch_names and (dataset := _GRAZ_DATASETS.get((round(sfreq or 0), signal.shape[1]))):
        ch_names = dataset.ch_names
        notes.append(f"The channels are named as in {dataset.name}, whose layout the file has.")
        if {"age", "gender"} <= runs[0].keys():  # The original files have these fields.
            cue_offset = dataset.cue_seconds * (sfreq or 0)
            notes.append(f"Each marker is at the cue, {dataset.cue_seconds} s into its trial.")
    starts = np.cumsum([0, *(len(run["X"]) for run in runs[:-1])]).tolist()
    markers = []
    for start, run in zip(starts, runs, strict=True):
        class_names = [str(text).strip() for text in np.ravel(run.get("classes", []))]
        positions = np.ravel(run["trial"]).astype(float) + start + cue_offset
        cues = _make_cues(name, positions, run.get("y"), class_names)
        ends = [*(cue.onset - cue_offset for cue in cues[1:]), start + len(run["X"])]
        markers += cues + [
            Marker(cue.onset, REJECTED, end - cue.onset, ANNOTATIONS)
            for cue, end, flag in zip(cues, ends, np.ravel(run.get("artifacts", [])), strict=False)
            if flag
        ]
    return Contents(
        channels=_make_channels(name, signal, ch_names),
        sfreq=sfreq,
        n_samples=len(signal),
        read=lambda start, stop: signal[start:stop].T,
        markers=markers,
        marker_sfreq=1,
        discontinuities=starts[1:],
        notes=notes,
    )


def _make_channels(name: str, signal: Array, ch_names: list[str]) -> list[Channel]:
    if ch_names and len(ch_names) != signal.shape[1]:
        raise InputError(f"{name} names {len(ch_names)} channels, but has {signal.shape[1]}.")
    return [Channel(ch_name) for ch_name in ch_names or [""] * signal.shape[1]]


def _make_cues(name: str, positions: Array, labels: Any, class_names: list[str]) -> list[Marker]:
    """Return a marker, in samples, for each of MATLAB's positions, which count from 1."""
    onsets = (np.ravel(positions) - 1.0).tolist()
    labels = np.asarray([] if labels is None else labels)
    if labels.ndim == 2 and labels.shape[1] == len(onsets) > 1 < len(labels):
        labels = labels.argmax(axis=0) + 1  # The BBCI toolbox stores a row per class.
    codes = format_labels(labels) or [""] * len(onsets)
    if len(codes) != len(onsets):
        raise InputError(f"{name} has {len(onsets)} cues, but {len(codes)} labels.")
    # Data set 1 of competition IV calls its two classes -1 and 1. All others count from 1.
    numbers = ["-1", "1"] if "-1" in codes else map(str, range(1, len(class_names) + 1))
    aliases = dict(zip(numbers, class_names, strict=False))
    return [
        Marker(onset, code or UNLABELED, 0, ANNOTATIONS, aliases.get(code, ""))
        for onset, code in zip(onsets, codes, strict=True)
    ]
