"""Give unlabeled cues their classes from separate label files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcibroad.data.markers import GDF_CUES, GDF_UNLABELED, UNLABELED, normalize_marker_name
from bcibroad.data.recording import Marker, Recording, StoredEpochs
from bcibroad.io.formats.variables import LABEL_NAMES, find_variables, format_labels, load_variables
from bcibroad.io.options import ReadOptions
from bcibroad.io.table import read_rows
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import normalize_paths
from bcibroad.utils.text import format_list, wrap_read_errors

#: The words of a label file's name that do not identify its recording.
_GENERIC_WORDS = {"true", "label", "labels", "class", "classes", "y", "eeg", "raw"}


class LabelFiles:
    """Pairs the files in ``options.labels`` with ``inputs``: by name, or else in order."""

    def __init__(self, options: ReadOptions, inputs: Sequence[object]) -> None:
        self._options, self._last_index = options, len(inputs) - 1
        paths = normalize_paths(options.labels or ())
        stems = {i: item.stem for i, item in enumerate(inputs) if isinstance(item, Path)}
        self._paired: dict[int, Path] = {}
        for index, stem in stems.items():
            matches = [
                path for path in paths if set() < _split_words(path.stem) <= _split_words(stem)
            ]
            # Subjects' directories may hold files of the same name.
            directory = Path(str(inputs[index])).absolute().parent
            matches = [path for path in matches if path.parent == directory] or matches
            if len(matches) > 1:
                raise InputError(f"`labels` has several files for {stem}: {format_list(matches)}.")
            if matches:
                self._paired[index] = matches[0]
        # A name like a recording's, but with other numbers, belongs to another subject or session.
        patterns = {re.sub(r"\d+", "0", stem.casefold()) for stem in stems.values()}
        self._unpaired = [
            path
            for path in paths
            if not self._paired and re.sub(r"\d+", "0", path.stem.casefold()) not in patterns
        ]
        if len(self._unpaired) == len(inputs):
            self._paired, self._unpaired = dict(enumerate(self._unpaired)), []

    def get_options(self, index: int) -> ReadOptions:
        """Return the options for one input, whose ``labels`` is the file that it would get."""
        return replace(self._options, labels=self._paired.get(index) or self._unpaired[:1])

    def apply(self, index: int, recording: Recording | StoredEpochs) -> Recording | StoredEpochs:
        """Label one input's cues. Call it for each input in order."""
        count = len(find_unlabeled_cues(recording.markers))
        path = self._paired.get(index) or (
            self._unpaired.pop(0) if count and self._unpaired else None
        )
        if index == self._last_index and self._unpaired:
            raise InputError(
                f"`labels` has {format_list(p.name for p in self._unpaired)}, but no recording "
                "with unlabeled cues is left. Give each label file the name of its recording."
            )
        if path and count:
            return _label_cues(recording, path, self._options.encoding)
        if path:
            note = f"{path.name} is not used, because no cue lacks a class."
        elif 0 < count < len(recording.markers) or (count and isinstance(recording, Recording)):
            note = f"{count} cues have no class. `labels` reads the classes from another file."
        else:
            return recording
        return replace(recording, notes=(*recording.notes, note))


def find_unlabeled_cues(markers: Sequence[Marker]) -> list[int]:
    """Return the indices of the cues whose class the recording does not give."""
    return [i for i, marker in enumerate(markers) if marker.name in ("", UNLABELED, GDF_UNLABELED)]


def _split_words(stem: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", stem.casefold())) - _GENERIC_WORDS


def _label_cues(
    recording: Recording | StoredEpochs, path: Path, encoding: str | None
) -> Recording | StoredEpochs:
    markers, labels = list(recording.markers), _read_labels(path, encoding)
    unlabeled = find_unlabeled_cues(markers)
    is_gdf = markers[unlabeled[0]].name == GDF_UNLABELED
    # IVa's label files cover all cues, including those that the recording labels.
    cues = [i for i, m in enumerate(markers) if not is_gdf or m.name in (*GDF_CUES, GDF_UNLABELED)]
    if len(labels) not in (len(unlabeled), len(cues)):
        raise InputError(
            f"{path.name} has {len(labels)} labels, but {recording.name} has {len(unlabeled)} cues "
            "without a class. Check that the two files belong together."
        )
    # GDF's cues of the classes 1 to 4 have the codes 769 to 772.
    codes = {str(number): code for number, code in enumerate(GDF_CUES, 1) if is_gdf}
    aliases = {m.name: m.alias for m in markers} | {code: n for n, code in codes.items()}
    for index, label in zip(cues if len(labels) == len(cues) else unlabeled, labels, strict=True):
        name, marker = codes.get(label, label), markers[index]
        if marker.name not in ("", UNLABELED, GDF_UNLABELED, name):
            raise InputError(
                f"{path.name} gives the class {label} to a cue that {recording.name} labels "
                f"{marker.name}. Check that the two files belong together."
            )
        markers[index] = marker._replace(name=name or marker.name, alias=aliases.get(name, ""))
    notes = (*recording.notes, f"{len(unlabeled)} cues have their classes from {path.name}.")
    return replace(recording, markers=tuple(markers), notes=notes)


def _read_labels(path: Path, encoding: str | None) -> list[str]:
    """Read one label per cue from an array file, or from a table of one column or row."""
    suffix = path.suffix.lower()
    if suffix not in (".mat", ".npz", ".npy"):
        rows = [list(filter(None, row)) for row in read_rows(path, encoding=encoding)]
        if len(rows) > 1 and max(map(len, rows)) > 1:
            raise InputError(f"{path.name} must have one label per line, and no other column.")
        labels = [normalize_marker_name(cell) for row in rows for cell in row]
        has_header = bool(labels) and labels[0].casefold() in LABEL_NAMES
        return ["" if label.casefold() == "nan" else label for label in labels[has_header:]]
    with wrap_read_errors(path.name):
        variables = {"y": np.load(path)} if suffix == ".npy" else load_variables(path)
        found = find_variables(variables, ("truey", "ytest", *LABEL_NAMES))
        if not found and len(variables) != 1:
            raise InputError(f"{path.name} has {format_list(variables)}. Name its labels y.")
        return format_labels([*found, *variables.values()][0])
