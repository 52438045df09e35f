"""The trials and the rest periods of a recording, according to its markers."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcibroad.data.defaults import Span
from bcibroad.data.markers import label_markers
from bcibroad.data.recording import Marker
from bcibroad.utils.arrays import Array

#: The duration of a trial whose marker has none.
IMAGERY_SECONDS = 4.0
#: A command belongs to a trial from this long after its cue to this long after its end.
REACTION_SECONDS, GRACE_SECONDS = 0.3, 0.5
#: Rest starts this long after the end of a trial.
RECOVERY_SECONDS = 1.5

_REST_MARKER = re.compile(
    r"t?0|(none|rest|idle|relax|neutral|baseline|pause|break|fix|cross|blank|eyes?.?open).*",
    re.IGNORECASE,
)


class Cue(NamedTuple):
    """A trial. Its times are in seconds from the start of the signal."""

    onset: float
    end: float
    label: str


def find_cues(markers: Sequence[Marker], events: Mapping[str, str], window: Span) -> list[Cue]:
    """Return the trials that `events` names, in order. Each ends at the next at the latest."""
    labeled = {markers[i].onset: (markers[i], label) for i, label in label_markers(markers, events)}
    onsets = sorted(labeled)
    cues = []
    for onset, next_onset in zip(onsets, [*onsets[1:], np.inf], strict=False):
        marker, label = labeled[onset]
        cues.append(Cue(onset, min(onset + _get_duration(marker, window), next_onset), label))
    return cues


def find_other_tasks(markers: Sequence[Marker], cues: Sequence[Cue], window: Span) -> list[Cue]:
    """Return the periods that are neither rest nor one of `cues`, such as other classes' trials.

    A marker starts one if it lasts as long as a trial and encloses no other such marker, or if
    it always occurs at least a trial's interval away from `cues`.
    """
    onsets = np.array([cue.onset for cue in cues])
    long_onsets = np.union1d(onsets, [m.onset for m in markers if m.duration >= window[1]])
    min_distance = 0.75 * np.quantile(np.diff(onsets), 0.1) if len(cues) > 1 else np.inf
    by_name = defaultdict(list)
    for marker in markers:
        if not _REST_MARKER.fullmatch(marker.name):
            by_name[marker.name].append(marker)
    tasks = []
    for name, group in by_name.items():
        starts, durations = np.array([(marker.onset, marker.duration) for marker in group]).T
        distances = _compute_distances(starts, onsets)
        # The margin lets consecutive trials overlap by a rounding error.
        last, first = np.searchsorted(long_onsets, [starts + durations - 0.1, starts + 0.1])
        is_alternative_cue = np.quantile(distances, 0.05, method="lower") >= min_distance
        is_task = np.where(durations >= window[1], last <= first, is_alternative_cue)
        tasks += [
            Cue(marker.onset, marker.onset + _get_duration(marker, window), name)
            for marker, is_selected in zip(group, is_task & (distances > 0.1), strict=True)
            if is_selected
        ]
    return sorted(tasks)


def find_rest(times: Array, tasks: Sequence[Cue]) -> Array:
    """Mark the ascending `times` at which a command would belong to none of `tasks`."""
    is_rest = np.ones(len(times), bool)
    for task in tasks:
        start = np.searchsorted(times, task.onset + REACTION_SECONDS)
        is_rest[start : np.searchsorted(times, task.end + RECOVERY_SECONDS, "right")] = False
    return is_rest


def find_first_commands(times: Array, codes: Array, cues: Sequence[Cue]) -> tuple[Array, Array]:
    """Find the first command of each trial.

    Parameters
    ----------
    times, codes : ndarray of shape (n_commands,)
        When each command starts, in ascending order, and its class index.
    cues : sequence of Cue

    Returns
    -------
    codes, delays : ndarray of shape (n_cues,)
        The class index and the seconds from the cue; -1 and NaN for a trial with no command.
    """
    onsets, ends = np.array([cue[:2] for cue in cues]).reshape(-1, 2).T
    first = np.searchsorted(times, onsets + REACTION_SECONDS)
    starts = np.append(times, np.inf)[first]
    is_answered = starts <= ends + GRACE_SECONDS
    first_codes = np.where(is_answered, np.append(codes, -1)[first], -1)
    return first_codes, np.where(is_answered, starts - onsets, np.nan)


def _get_duration(marker: Marker, window: Span) -> float:
    # A duration that ends before the window does is only the cue's time on the screen.
    return marker.duration if marker.duration >= window[1] else max(IMAGERY_SECONDS, window[1])


def _compute_distances(times: Array, sorted_times: Array) -> Array:
    """Compute the distance from each of `times` to the nearest of `sorted_times`."""
    padded = np.concatenate([[-1e18], sorted_times, [1e18]])
    following = np.searchsorted(padded, times)
    return np.minimum(padded[following] - times, times - padded[following - 1])
