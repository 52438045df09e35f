"""Studies in the BIDS layout."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mne_bids import get_entities_from_fname

from bcibroad.data.markers import Events, compute_natural_sort_key, label_markers
from bcibroad.datasets.sources import FileSource, Source
from bcibroad.io.loading import iter_recordings
from bcibroad.io.options import DEFAULT_READ_OPTIONS, ReadOptions
from bcibroad.io.sidecars import read_tsv
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths
from bcibroad.utils.text import format_list

_EXTENSIONS = [".edf", ".bdf", ".vhdr", ".set", ".fif", ".gdf", ".xdf"]


class _Run(NamedTuple):
    path: Path
    subject: str
    session: str
    task: str


def read_bids(
    root: FilePath,
    events: Events = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    task: str | Sequence[str] | None = None,
) -> list[Source]:
    """Make one source per subject of a BIDS data set.

    Parameters
    ----------
    root : path
        The directory that holds the ``sub-*`` directories.
    events : list of str or dict, optional
        As in `load_trials`. Runs that have none of these markers are skipped.
    options : ReadOptions, optional
    task : str or list of str, optional
        The tasks to use. By default, the only one that has the markers.

    Returns
    -------
    sources : list of Source
    """
    (root,) = normalize_paths(root)
    runs = _find_runs(root)
    tasks = sorted({run.task for run in runs})
    selected = [task] if isinstance(task, str) else task or tasks
    if unknown := [name for name in selected if name not in tasks]:
        raise InputError(f"{root} has no task {format_list(unknown)}. It has {format_list(tasks)}.")
    if not task and len(tasks) > 1:
        selected = [name for name in tasks if _has_markers(runs, name, events, options)]
        if not selected:
            raise InputError(f"No recording in {root} has any of the markers in `events`.")
        if len(selected) > 1:
            raise InputError(
                f"{root} has the tasks {format_list(selected)}, which all have the markers. "
                f"Choose with `task`, for example `task={selected[0]!r}`."
            )
    subjects: dict[str, list[_Run]] = {}
    for run in runs:
        if run.task in selected:
            subjects.setdefault(run.subject, []).append(run)
    sources: list[Source] = []
    for name, subject_runs in subjects.items():
        paths, _, sessions, _ = zip(*_sort_by_acquisition_time(root, subject_runs), strict=True)
        sources.append(
            FileSource(name, paths, (), events, options, sessions=sessions, skip_unmarked=True)
        )
    return sources


def _find_runs(root: Path) -> list[_Run]:
    # mne_bids.find_matching_paths silently omits files whose names break a minor rule.
    paths = [*root.glob("sub-*/eeg/sub-*_eeg.*"), *root.glob("sub-*/ses-*/eeg/sub-*_eeg.*")]
    runs = []
    for path in sorted(paths, key=lambda path: compute_natural_sort_key(path.name)):
        entities = get_entities_from_fname(path.name, on_error="ignore")
        # MNE reads the later parts of a split file together with the first.
        if path.suffix.lower() in _EXTENSIONS and (entities["split"] or "1").lstrip("0") == "1":
            session = entities["session"] or path.parents[1].name.partition("ses-")[2] or "1"
            runs.append(_Run(path, entities["subject"], session, entities["task"] or ""))
    if not runs:
        raise InputError(
            f"{root} has no EEG recordings in the BIDS layout, such as "
            "sub-01/eeg/sub-01_task-imagery_eeg.edf. Name the directory that holds the sub-* "
            "directories, or list the files in a `study` table."
        )
    return runs


def _has_markers(runs: list[_Run], task: str, events: Events, options: ReadOptions) -> bool:
    """Return whether any run of `task` has one of the markers. Unreadable runs have none."""
    for path in (run.path for run in runs if run.task == task):
        with suppress(InputError):
            (recording,) = iter_recordings(path, options, all_channels=True)
            if label_markers(recording.markers, events):
                return True
    return False


def _sort_by_acquisition_time(root: Path, runs: list[_Run]) -> list[_Run]:
    """Sort one subject's runs by their scans or sessions tables, if every run has a time."""
    directory, times = root / runs[0].path.relative_to(root).parts[0], {}
    with suppress(InputError, OSError):  # The file names still give an order.
        for table in (*directory.glob("*_sessions.tsv"), *directory.rglob("*_scans.tsv")):
            for row in read_tsv(table):
                key = Path(row.get("filename") or row.get("session_id") or "").name
                times[key] = row.get("acq_time")
    keys = {run: times.get(run.path.name) or times.get(f"ses-{run.session}") or "" for run in runs}
    return sorted(runs, key=keys.__getitem__) if all(keys.values()) else runs
