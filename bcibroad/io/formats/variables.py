"""Load the variables of ``.npz`` and ``.mat`` files, and find them by their usual names."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.data import limits
from bcibroad.data.markers import normalize_marker_name
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

type Variables = dict[str, Any]

# The names that a variable may have, in lowercase and without underscores, by priority.
SIGNAL_NAMES = ("x", "data", "trials", "epochs", "eeg", "signal", "signals", "cnt", "xtrain")
LABEL_NAMES = ("y", "labels", "label", "classes", "class", "classlabel", "targets", "target")
SFREQ_NAMES = ("sfreq", "fs", "srate", "samplerate", "samplingrate", "fsample", "rate")
CHANNEL_NAMES = ("chnames", "channels", "channelnames", "clab", "chans", "electrodes")

_MAT_HEADER_BYTES = 128


def load_variables(path: Path) -> Variables:
    """Return the arrays by name. A field of a MATLAB struct is named like ``eeg.fs``."""
    if path.suffix.lower() == ".npz":
        return _load_npz(path)
    from pymatreader import read_mat
    from scipy.io.matlab import matfile_version, whosmat

    check_mat_file(path)
    if matfile_version(path)[0] < 2:  # Later versions are HDF5.
        for _, shape, _ in whosmat(path):
            limits.check_values(path.name, int(min(np.prod(shape, dtype=float), 1e18)))
    return _flatten_struct(read_mat(path))


def check_mat_file(path: Path) -> None:
    """Refuse a version 5 MAT-file that ends inside a variable."""
    size, position = path.stat().st_size, _MAT_HEADER_BYTES
    with path.open("rb") as file:
        header = file.read(_MAT_HEADER_BYTES)
        if not header.startswith(b"MATLAB 5") or header[126:] == b"MI":
            return
        while position + 8 <= size:
            file.seek(position + 4)
            position += 8 + int.from_bytes(file.read(4), "little")
    if position > size:
        raise InputError(f"{path.name} is truncated: it ends inside a variable. Get a whole copy.")


def find_variables(variables: Variables, names: tuple[str, ...]) -> list[Any]:
    """Return the variables that have one of ``names``, in the order of ``names``."""
    keys = {key: key.rpartition(".")[2].replace("_", "").casefold() for key in variables}
    return [variables[key] for name in names for key in variables if keys[key] == name]


def find_scalar(variables: Variables, names: tuple[str, ...]) -> Any:
    """Return the first single value that has one of ``names``, or None."""
    found = (value for value in find_variables(variables, names) if isinstance(value, np.ndarray))
    return next((value.item() for value in found if value.size == 1), None)


def find_strings(variables: Variables, names: tuple[str, ...]) -> list[str]:
    """Return the first array of text that has one of ``names``, or an empty list."""
    for value in find_variables(variables, names):
        if isinstance(value, np.ndarray) and value.dtype.kind in "US":
            return [text.strip() for text in value.astype(str).ravel().tolist()]
    return []


def format_labels(labels: Array) -> list[str]:
    """Return one marker name per label, or per one-hot row. NaN gives an empty name."""
    labels = np.squeeze(labels)
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim > 1:
        return []
    values = np.strings.decode(labels.astype(bytes)) if labels.dtype.kind == "S" else labels
    return ["" if v != v else normalize_marker_name(v) for v in values.ravel().tolist()]


def _load_npz(path: Path) -> Variables:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.check_file_size(path.name, size, limits.MAX_WHOLE_FILE_BYTES)
        for name in archive.namelist():
            with archive.open(name) as member:
                if b"'|O'" in member.read(128):
                    raise InputError(
                        f"{path.name} holds Python objects, and loading those could run code. Save "
                        "labels and names as plain arrays, for example: y=np.asarray(y, dtype=str)"
                    )
    with np.load(path, allow_pickle=False) as archive:
        return {key: np.asarray(value) for key, value in archive.items()}


def _flatten_struct(struct: dict[str, Any], prefix: str = "") -> Variables:
    """Cell arrays of anything but scalars stay lists."""
    variables: Variables = {}
    for key, value in struct.items():
        if isinstance(value, dict):
            variables |= _flatten_struct(value, f"{prefix}{key}.")
        elif not key.startswith("__"):
            is_ragged = isinstance(value, list) and not all(map(np.isscalar, value))
            variables[prefix + key] = value if is_ragged else np.asarray(value)
    return variables
