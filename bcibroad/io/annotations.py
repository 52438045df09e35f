"""Separate the cues from the annotations that mark bad spans, gaps and rejected trials."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import permutations

import numpy as np

from bcibroad.data.markers import (
    GDF_CUES,
    GDF_REJECTED,
    GDF_TRIAL_START,
    GDF_UNLABELED,
    REJECTED,
)
from bcibroad.data.recording import SIMULATED, Marker, Recording
from bcibroad.utils.text import format_list

#: The `Marker.source` of a file's annotations or event table.
ANNOTATIONS = "annotations"

# MNE's, EEGLAB's and BrainVision's names for a discontinuity, and GDF's "start of a new segment".
_DISCONTINUITY = re.compile(r"(bad |edge )?boundary|edge|new segment/?.*|32766")
#: The largest delay between an event's annotation and its pulse on a trigger channel.
_MAX_ECHO_SECONDS = 0.05
_MAX_COMPARED_SOURCES = 16


def sort_annotations(recording: Recording, sources: Collection[str] | None = None) -> Recording:
    """Move bad spans and gaps out of the markers, and sort those of ``sources`` by time."""
    gaps, bad_spans = set(recording.discontinuities), list(recording.bad_spans)
    simulated, notes = recording.simulated, list(recording.notes)
    timed = [m for m in recording.markers if abs(m.onset) + abs(m.duration) < 1e12]  # Not NaN.
    if untimed_count := len(recording.markers) - len(timed):
        notes.append(f"{untimed_count} markers have no valid time, and are left out.")
    unique: dict[tuple[object, ...], Marker] = {}
    for marker in sorted(timed):
        name = marker.name.casefold().removeprefix("comment/")
        start = round(marker.onset * recording.sfreq)
        stop = round((marker.onset + marker.duration) * recording.sfreq)
        if name == SIMULATED.casefold():
            simulated = True
        elif name == "bad_acq_skip":
            gaps |= {start, stop}
            bad_spans.append((start, stop))
        elif _DISCONTINUITY.fullmatch(name):
            # EEGLAB's boundary lies half a sample early, and lasts as long as what was removed.
            gaps.add(round(marker.onset * recording.sfreq + 0.25))
        elif name.startswith("bad"):
            bad_spans.append((start, max(stop, start + 1)))
        elif name and (sources is None or marker.source in sources):
            unique[start, marker.name, marker.source, marker.alias] = marker
    markers, shared_names = _drop_echoes(list(unique.values()))
    if shared_names:
        notes.append(
            f"The markers {format_list(shared_names)} have several sources. Trials come from the "
            "source that has all of `events`; SOURCE:NAME selects another."
        )
    return replace(
        recording,
        markers=tuple(markers),
        discontinuities=tuple(sorted(gap for gap in gaps if 0 < gap < recording.n_samples)),
        bad_spans=tuple(bad_spans),
        simulated=simulated,
        notes=tuple(notes),
    )


def _drop_echoes(markers: list[Marker]) -> tuple[list[Marker], list[str]]:
    """Drop markers that another source repeats. Also return the names that several still use."""
    onsets: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for marker in markers:
        onsets[marker.name][marker.source].append(marker.onset)
    for by_source in onsets.values():
        for original, echo in permutations(sorted(by_source)[:_MAX_COMPARED_SOURCES], 2):
            if original in by_source and echo in by_source:
                times, echoes = np.array([*by_source[original], np.inf]), np.array(by_source[echo])
                following = times[np.searchsorted(times, echoes - _MAX_ECHO_SECONDS)]
                if (following <= echoes + _MAX_ECHO_SECONDS).all():
                    del by_source[echo]
    kept = [marker for marker in markers if marker.source in onsets[marker.name]]
    return kept, [name for name, by_source in onsets.items() if len(by_source) > 1]


def mark_rejected_trials(recording: Recording, drop: bool) -> Recording:
    """Count the trials that are marked as rejected. If ``drop``, make each a bad span."""
    cues = [m.onset for m in recording.markers if m.name in (*GDF_CUES, GDF_UNLABELED)]
    names = (REJECTED, GDF_REJECTED) if cues else (REJECTED,)
    if not (marks := [marker for marker in recording.markers if marker.name in names]):
        return recording
    finding = f"{len(marks)} trials are marked as rejected ({marks[0].name})"
    if not drop:
        note = f"{finding}. They are kept, as in the BCI competitions; `drop_rejected` drops them."
        return replace(recording, notes=(*recording.notes, note))
    starts = [m.onset for m in recording.markers if m.name == GDF_TRIAL_START]
    duration = recording.n_samples / recording.sfreq
    spans = []
    for mark in marks:
        if starts:
            end = [*starts, duration][np.searchsorted(starts, mark.onset, "right")]
        else:  # The first cue from the mark on belongs to the rejected trial.
            end = [*cues, duration, duration][np.searchsorted(cues, mark.onset) + 1]
        if mark.duration >= 1:
            end = min(end, mark.onset + mark.duration)
        spans.append((round(mark.onset * recording.sfreq), round(end * recording.sfreq)))
    notes = (*recording.notes, f"{finding}, and are left out as BAD spans.")
    return replace(recording, bad_spans=(*recording.bad_spans, *spans), notes=notes)
