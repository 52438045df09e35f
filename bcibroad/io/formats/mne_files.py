"""The formats that MNE reads: FIF, BrainVision, EEGLAB, Neuroelectrics' NEDF and more."""

import html
import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import mne
import numpy as np

from bcibroad.data.markers import EPOCHS, UNLABELED, normalize_marker_name
from bcibroad.data.recording import Marker
from bcibroad.io.contents import Contents
from bcibroad.io.formats.variables import check_mat_file
from bcibroad.io.mne_objects import extract_epochs, extract_raw
from bcibroad.io.options import ReadOptions
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import wrap_read_errors

logger = logging.getLogger(__name__)

# MNE reads on after these findings, and reports them only as warnings.
_TRUNCATED = re.compile(r"Invalid tag with only|tag directory missing|buffer could not be read")
_OMITTED_MARKERS = re.compile(r"Omitted (\d+) annotation")
#: Warning filters and log levels are global to the process.
_LOCK = threading.RLock()


def read(path: Path, options: ReadOptions) -> Contents:
    """Open a continuous recording, or read a file of epochs."""
    is_eeglab = path.suffix.lower() == ".set"
    with _capture_warnings(path.name) as caught:
        instance = _open_instance(path)
    if isinstance(instance, mne.BaseEpochs):
        contents = extract_epochs(instance, path.name, trust_types=not is_eeglab)
        if is_eeglab:
            _relabel_eeglab_epochs(contents, path)
        return contents
    omitted = _OMITTED_MARKERS.search(" ".join(str(warning.message) for warning in caught))
    # BrainVision's header has no length, but a truncated file has markers past its end.
    if omitted and path.suffix.lower() == ".vhdr":
        raise InputError(f"{path.name} is truncated: it has markers past its end.")
    with _capture_warnings(path.name):
        try:
            instance.get_data(start=instance.n_times - 1)
        except (ValueError, RuntimeError, AssertionError) as error:
            raise InputError(f"{path.name} is truncated: its last sample is missing.") from error
    contents = extract_raw(instance)
    if omitted:
        contents.notes.append(f"{omitted[1]} markers lie outside the signal, and are left out.")
    return contents


def _open_instance(path: Path) -> Any:
    name = path.name.lower()
    if name.endswith((".fif", ".fif.gz")):
        if "epo.fif" not in name:
            with suppress(ValueError):  # MNE's error for a file without continuous data.
                # Each read of a compressed file would decompress it from its start.
                raw = mne.io.read_raw_fif(path, preload=name.endswith(".gz"))
                raw.annotations.rename({x: _unescape(x) for x in raw.annotations.description})
                return raw
        epochs = mne.read_epochs(path)
        epochs.event_id = {_unescape(label): code for label, code in epochs.event_id.items()}
        return epochs
    if name.endswith((".eeg", ".vmrk")) and path.with_suffix(".vhdr").exists():
        raise InputError(f"{path.name} is part of a BrainVision recording. Name its .vhdr file.")
    if name.endswith(".set"):
        check_mat_file(path)
        try:
            return mne.io.read_raw_eeglab(path)
        except TypeError:  # MNE's error for a file that holds epochs.
            return mne.read_epochs_eeglab(path)
    if name.endswith(".nedf"):  # MNE fails on a part that does not start at a block of 5 samples.
        return mne.io.read_raw_nedf(path, preload=True)
    advice = (
        "Supported formats include EDF, BDF, GDF, FIF, BrainVision (.vhdr), EEGLAB (.set), XDF, "
        "BCI2000 (.dat), tables (.csv, .tsv, .txt) and arrays (.npz, .mat)."
    )
    with wrap_read_errors(path.name, advice):
        return mne.io.read_raw(path)


def _unescape(text: str) -> str:
    """Restore the characters outside Latin-1, which MNE writes to FIF as character references."""
    return re.sub(r"&#\d+;", lambda match: html.unescape(match[0]), text)


@contextmanager
def _capture_warnings(name: str) -> Iterator[list[warnings.WarningMessage]]:
    """Keep MNE off standard output, and raise an error if it warns of a truncated file."""
    mne_logger = logging.getLogger("mne")
    with _LOCK, warnings.catch_warnings(record=True) as caught, mne.use_log_level("warning"):
        warnings.simplefilter("always")
        was_disabled, mne_logger.disabled = mne_logger.disabled, True
        try:
            yield caught
        finally:
            mne_logger.disabled = was_disabled
            for warning in caught:
                logger.debug("%s: %s", name, warning.message)
            if any(_TRUNCATED.search(str(warning.message)) for warning in caught):
                raise InputError(f"{name} is truncated. Get a whole copy.")


def _relabel_eeglab_epochs(contents: Contents, path: Path) -> None:
    """Label each epoch by its event at latency 0. MNE joins the names of all its events."""
    from pymatreader import read_mat

    variables = read_mat(path, variable_names=["EEG", "epoch"])
    epochs = variables.get("EEG", variables).get("epoch")
    names = [marker.name for marker in contents.markers]
    if isinstance(epochs, dict) and {"eventtype", "eventlatency"} <= epochs.keys():
        tolerance = 1000 / float(contents.sfreq or 1)  # Latencies are in milliseconds.
        names = []
        for types, latencies in zip(epochs["eventtype"], epochs["eventlatency"], strict=True):
            offsets = np.abs(np.ravel(latencies).astype(float))
            is_cue = (offsets == offsets.min(initial=np.inf)) & (offsets <= tolerance)
            cues = np.ravel(np.array(types, dtype=object))[is_cue | (len(offsets) == 1)]
            names.append("/".join(dict.fromkeys(map(normalize_marker_name, cues))) or UNLABELED)
    # The events count samples of the concatenated epochs, so there are no true times.
    contents.markers = [Marker(np.nan, name, 0, EPOCHS) for name in names]
    contents.y = None
