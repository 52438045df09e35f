"""Studies: subjects and their recordings, as a table or a dict."""

import glob
import os
import re
import unicodedata
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from bcibroad.data.markers import Events, compute_natural_sort_key, normalize_marker_name
from bcibroad.datasets.sources import FileSource
from bcibroad.io.loading import normalize_inputs
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.io.table import read_rows
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths
from bcibroad.utils.text import format_list

MAX_ROWS = 100_000

_COLUMNS = {
    "subject": r"(subject|participant)s?(id)?",
    "path": r"(file)?paths?|files?(name)?",
    "session": r"sessions?(id)?",
}


class _Row(NamedTuple):
    subject: str
    path: str
    session: str


def read_study(
    study: FilePath | Mapping[Any, Any],
    events: Events = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> list[FileSource]:
    """Make one source per subject of a study. No recording is opened before it is loaded.

    Parameters
    ----------
    study : path or dict
        A table with the columns ``subject``, ``path`` and optionally ``session``, whose paths are
        relative to it and may hold wildcards. Or a dict from each subject to a path, Raw, Epochs,
        Trials, a list of these, or a dict from each session to any of those.
    events : list of str or dict, optional
        As in `load_trials`.
    options : ReadOptions, optional

    Returns
    -------
    sources : list of FileSource
    """
    if not isinstance(study, Mapping):
        study = _read_study_table(*normalize_paths(study))
    if not study or len(set(map(str, study))) < len(study):
        raise InputError(f"`study` needs subjects with distinct names, got {list(study)}.")
    return [_make_source(str(name), inputs, events, options) for name, inputs in study.items()]


def _make_source(name: str, inputs: Any, events: Events, options: ReadOptions) -> FileSource:
    if not isinstance(inputs, Mapping):
        return FileSource(name, inputs, (), events, options)
    items = {session: normalize_inputs(value) for session, value in inputs.items()}
    sessions = [session for session, value in items.items() for _ in value]
    return FileSource(name, list(chain(*items.values())), (), events, options, sessions=sessions)


def _read_study_table(path: Path) -> dict[str, dict[str, list[Path]]]:
    """Return the files of each session of each subject, with sessions in chronological order."""
    names: dict[str, str] = {}
    subjects: dict[str, dict[str, list[Path]]] = {}
    subject_of_file: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in _parse_rows(path):
        # "S1" and "s1" are one subject, whose trials must not be on both sides of a split.
        name = names.setdefault(_normalize_name(row.subject), row.subject)
        session = spellings.setdefault(_normalize_name(row.session), row.session)
        for file in _resolve_paths(path.parent, row.path):
            if (real_path := os.path.realpath(file)) in subject_of_file:
                raise InputError(
                    f"{path.name} lists {row.path} twice, for {subject_of_file[real_path]} and "
                    f"for {name}. List each file once."
                )
            subject_of_file[real_path] = name
            subjects.setdefault(name, {}).setdefault(session, []).append(file)
    for name, sessions in subjects.items():
        if "" in sessions and len(sessions) > 1:
            raise InputError(
                f"In {path.name}, some files of {name} have a session and some have none. "
                "Fill in the session on every row."
            )
        order = list(sessions)
        if _are_numbered(list(map(_normalize_name, order))):
            order.sort(key=lambda session: compute_natural_sort_key(_normalize_name(session)))
        subjects[name] = {session or "1": sessions[session] for session in order}
    return subjects


def _normalize_name(name: str) -> str:
    return normalize_marker_name(unicodedata.normalize("NFKC", name)).casefold().rstrip(".")


def _parse_rows(path: Path) -> list[_Row]:
    cells = read_rows(path, MAX_ROWS + 1)
    if len(cells) > MAX_ROWS:
        raise InputError(f"{path.name} has over {MAX_ROWS:,} rows, the limit for a study file.")
    first, columns = _find_header(path.name, cells)
    rows = []
    for line in cells[first:]:
        row = _Row(*(line[columns[name]] if name in columns else "" for name in _Row._fields))
        if not any(row) or line[0].startswith(("# ", "```")) or line == cells[first - 1]:
            continue
        if not (row.subject and row.path) or "\0" in row.path:
            raise InputError(
                f'In {path.name}, the row "{", ".join(filter(None, line))[:200]}" has no '
                f"{'valid path' if row.subject else 'subject'}. Fill it in, or delete the row."
            )
        rows.append(row)
    if not rows:
        raise InputError(f"{path.name} has no rows below its header. Add one per recording.")
    return rows


def _find_header(name: str, cells: list[list[str]]) -> tuple[int, dict[str, int]]:
    """Return the index of the first row below the header, and that of each known column."""
    for number, line in enumerate(cells[:100], 1):
        words = [re.sub(r"[\W_]", "", _normalize_name(cell)) for cell in line]
        columns = {}
        for column, pattern in _COLUMNS.items():
            matches = [index for index, word in enumerate(words) if re.fullmatch(pattern, word)]
            if matches:
                columns[column] = words.index(column) if column in words else matches[0]
        if "subject" in columns and "path" in columns:
            return number, columns
    raise InputError(
        f"{name} needs a header with the columns subject and path, and optionally session. "
        f"Its first row has {format_list(filter(None, cells[0] if cells else []))}."
    )


def _resolve_paths(directory: Path, cell: str) -> list[Path]:
    """Resolve a cell's path or wildcard. A missing file fails when its subject is loaded."""
    cell = cell.strip('"')  # as Windows copies a path
    # macOS stores accents as separate characters, and Windows separates directories by backslashes.
    spellings = cell, unicodedata.normalize("NFD", cell), cell.replace("\\", "/")
    paths = [directory / path for path in normalize_paths(spellings)]
    if existing := [path for path in paths if os.path.exists(path)]:  # noqa: PTH110 (never raises)
        return existing[:1]
    matches = glob.glob(os.path.expanduser(spellings[-1]), root_dir=directory)  # noqa: PTH111, PTH207
    return [directory / match for match in sorted(matches, key=compute_natural_sort_key)] or paths[
        -1:
    ]


def _are_numbered(sessions: list[str]) -> bool:
    """Whether the names give the order, as "day 2" and "2024-03-01" do, and "1/3/24" may not."""
    shapes = {re.sub(r"\s*\d+", "0", session) for session in sessions}
    pattern = r"\D*(\d+\D*|\d{4}(\D\d+)+)"
    return len(shapes) == 1 and all(re.fullmatch(pattern, session) for session in sessions)
