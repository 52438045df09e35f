"""Match markers to the events that the user names, and suggest events."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from bcibroad.data.recording import Marker
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

type Events = Sequence[Any] | Mapping[Any, Any] | None

#: The `Marker.source` of stored epochs, whose names match by tags as they do in MNE.
EPOCHS = "epochs"
#: The name of a cue whose class the file does not give.
UNLABELED = "unlabeled"
#: The name of the mark on a trial that the recording's authors rejected.
REJECTED = "artifact_trial"

# Codes of the GDF event table.
GDF_TRIAL_START = "768"
GDF_CUES = {"769": "left", "770": "right", "771": "feet", "772": "tongue"}
GDF_UNLABELED = "783"
GDF_REJECTED = "1023"

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE | re.ASCII)
_NOT_A_TASK = re.compile(
    r"t0|0|rest.*|idle|baseline|none|pause|break|relax|fix.*|eyes?_.*"
    rf"|.*(start|end|stop).*|{UNLABELED}|{REJECTED}"
)


def normalize_marker_name(value: object) -> str:
    """Return a marker's name without padding, and a number in its shortest spelling."""
    name = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return f"{float(name) + 0:.15g}" if len(name) < 40 and _NUMBER.fullmatch(name) else name


@lru_cache(maxsize=4096)
def compute_match_key(name: str) -> str:
    """Return a name without the letter case, spaces and number spelling that matching ignores."""
    normalized = normalize_marker_name(unicodedata.normalize("NFKC", name))
    return normalized.replace(" ", "").casefold().rstrip(".")


def compute_natural_sort_key(name: str) -> list[Any]:
    """Return a sort key that puts ``run2`` before ``run10``."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def parse_events(events: Events) -> dict[str, str] | None:
    """Map each marker to its class, from ``["T1=left", "T2"]`` or from a mapping."""
    if isinstance(events, str):
        events = [events]
    if events is None or not len(events):
        return None
    if isinstance(events, Mapping):
        pairs = [(str(marker), str(label)) for marker, label in events.items()]
    else:
        parts = [str(event).rpartition("=") for event in events]
        pairs = [(marker if sign else label, label) for marker, sign, label in parts]
    classes: dict[str, str] = {}
    for marker, label in pairs:
        name, label = normalize_marker_name(marker), label.strip()
        if not name or not label:
            raise InputError(
                f'The event "{marker}={label}" lacks a marker or a class. Write each with no '
                "space around the sign, for example: `events=['T1=left', 'T2=right']`"
            )
        if classes.setdefault(name, label) != label:
            raise InputError(
                f'The marker "{name}" is given two classes, {classes[name]} and {label}. '
                "Name each marker once in `events`."
            )
    return classes


def match_markers(markers: Iterable[Marker | str], events: Iterable[str]) -> dict[str, list[str]]:
    """Return the names of the markers that each event matches.

    Letter case, spaces and the spelling of numbers are ignored, unless two events differ in
    nothing else. ``SOURCE:NAME`` matches in one column or stream only. If no whole name matches,
    an alias or the tags between slashes do: ``S1`` or ``1`` for BrainVision's ``Stimulus/S  1``.
    For stored epochs, tags always match, as in MNE: ``left`` includes ``left/feedback``.
    """
    kinds = (Marker(0, m) if isinstance(m, str) else _get_kind(m) for m in markers)
    return {
        event: list(dict.fromkeys(kind.name for kind in matched))
        for event, matched in _match_kinds(kinds, list(events)).items()
    }


def label_markers(markers: Sequence[Marker], events: Events) -> list[tuple[int, str]]:
    """Return the index and class of each marker that ``events`` names; of all, if it is None."""
    classes = parse_events(events)
    if classes is None:
        return [(index, marker.name) for index, marker in enumerate(markers)]
    kinds = list(map(_get_kind, markers))
    matches = _match_kinds(kinds, list(classes))
    sources = {event: {kind.source for kind in found} for event, found in matches.items() if found}
    labels: dict[Marker, dict[str, None]] = defaultdict(dict)
    for event, candidates in sources.items():
        if len(candidates) > 1:  # The cues come from the one source that has all of the events.
            candidates = candidates.intersection(*sources.values())
        if len(candidates) != 1:
            names = sorted({f"{kind.source}:{kind.name}" for kind in matches[event]})
            raise InputError(
                f'The event "{event}" is ambiguous: it matches {format_list(names)}. Write one of '
                "these in `events`, or name the source of the cues in `marker_column`."
            )
        for kind in matches[event]:
            if kind.source in candidates:
                labels[kind][classes[event]] = None
    return [(index, label) for index, kind in enumerate(kinds) for label in labels.get(kind, ())]


def _get_kind(marker: Marker) -> Marker:
    """Return the marker without its times, so that all markers of one kind are equal."""
    return Marker(0, marker.name, 0, marker.source, marker.alias)


def _match_kinds(all_kinds: Iterable[Marker], events: list[str]) -> dict[str, list[Marker]]:
    kinds = list(dict.fromkeys(all_kinds))
    key_counts = Counter(map(compute_match_key, events))
    exact = {}
    for event in events:
        normalize = str if key_counts[compute_match_key(event)] > 1 else compute_match_key
        exact[event] = [
            kind
            for kind in kinds
            if normalize(event) in (normalize(kind.name), normalize(f"{kind.source}:{kind.name}"))
        ]
    claimed = {kind for matched in exact.values() for kind in matched}
    matches = {}
    for event, matched in exact.items():
        tags = set(map(compute_match_key, event.split("/")))
        matches[event] = matched + [
            kind
            for kind in kinds
            if kind not in claimed
            and (not matched or kind.source == EPOCHS)
            and key_counts[compute_match_key(event)] == 1
            and (tags <= _get_tags(kind.name) or (kind.alias and tags <= _get_tags(kind.alias)))
        ]
    return matches


def _get_tags(name: str) -> set[str]:
    tags = set(map(compute_match_key, name.split("/")))
    return tags | {str(int(tag[1:])) for tag in tags if re.fullmatch(r"s[0-9]{1,9}", tag)}


def count_markers(markers: Iterable[Marker]) -> dict[str, int]:
    """Count the markers in natural order, each kind under the shortest event that selects it."""
    kinds = Counter(_get_kind(marker) for marker in markers if marker.name)
    sources, aliases = defaultdict(set), defaultdict(set)
    for kind in kinds:
        sources[kind.name].add(kind.source)
        aliases[kind.name, kind.source].add(kind.alias)
    counts: Counter[str] = Counter()
    for kind, count in kinds.items():
        if len(aliases[kind.name, kind.source]) > 1:
            counts[kind.alias or kind.name] += count
        elif len(sources[kind.name]) > 1:
            counts[f"{kind.source}:{kind.name}"] += count
        else:
            counts[kind.name] += count
    return {name: counts[name] for name in sorted(counts, key=compute_natural_sort_key)}


def suggest_events(markers: Sequence[Marker]) -> list[str]:
    """Return ``events`` for the markers that look most like the cues of classes."""
    counts = count_markers(markers)
    gdf_cues = [f"{code}={label}" for code, label in GDF_CUES.items() if code in counts]
    if len(gdf_cues) > 1 or {GDF_TRIAL_START, GDF_UNLABELED} <= counts.keys():
        return gdf_cues
    last_tags = {name: compute_match_key(name).split("/")[-1] for name in counts}
    tasks = [name for name in counts if not _NOT_A_TASK.fullmatch(last_tags[name])]
    names = tasks if len(tasks) > 1 else [name for name in counts if name != UNLABELED]
    # Cues occur about equally often. A marker that opens or closes every trial is more frequent.
    repeated = [name for name in names if counts[name] > 1] or names
    groups = [
        [name for name in repeated if low <= counts[name] < 1.45 * low]
        for low in sorted({counts[name] for name in repeated})
    ]
    largest = max(groups, key=len, default=[])
    chosen = largest if len(largest) > 1 else sorted(names, key=lambda name: -counts[name])[:2]
    class_names = {m.name: m.alias for m in markers if re.fullmatch(r"[^\W\d][^/]*", m.alias)}
    chosen = [class_names.get(name, name) for name in chosen[:8]]
    return [f"{name}={name.replace('=', '')}" if "=" in name else name for name in chosen]


def describe_markers(markers: Sequence[Marker], several_files: bool = False) -> str:
    """Return the end of a message about ``events``: the markers, and how to name them."""
    subject = "They have" if several_files else "It has"
    if not (counts := count_markers(markers)):
        return (
            f"{subject} no markers at all. Trials need annotations, a stimulus channel, a marker "
            "stream, a marker or state column (see `marker_column`), a BIDS events file, or labels."
        )
    lines = [f"{subject} {format_list(f'{name} ({count})' for name, count in counts.items())}."]
    if counts.keys() & {UNLABELED, GDF_UNLABELED}:
        lines.append("Cues without a class need their label file in `labels`.")
    if events := suggest_events(markers):
        if len(events) == 2 and all(re.fullmatch(r"\w*\d", event) for event in events):
            events = [f"{events[0]}=left", f"{events[1]}=right"]
        lines.append(f"Name the classes, for example: `events={[e[:80] for e in events]}`")
    return "\n".join(lines)
