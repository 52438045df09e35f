"""The one decision of which channels are EEG, for every format and for live streams."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from bcibroad.data.channels import MARKERS, deduplicate_names
from bcibroad.data.recording import UNCERTAIN
from bcibroad.data.units import measure_amplitude, parse_unit
from bcibroad.io.channel_names import (
    AUXILIARY,
    CLOCK,
    COUNTER,
    infer_role_from_name,
    is_electrode_name,
)
from bcibroad.io.devices import Roles, match_device_layout
from bcibroad.utils.arrays import Array

#: The type of a channel that is known to be an electrode. Many writers call every channel "eeg".
ELECTRODE = "electrode"

_EEG_TYPES = (ELECTRODE, "eeg", "exg", "csd", "ecog", "seeg", "dbs")
_OTHER_UNITS = re.compile(
    r"m?g|m/s.*|(deg|°|rad)[a-z]*( ?/ ?s)?|dps|n|nm|kg|%|percent|bpm|(deg|°) ?c|celsius"
    r"|[km]?ohms?|[uµμ]s|mmhg|k?pa|[uµμ]t|hz|m?s|[mc]m|px|pixels|boolean"
)
#: A stem and a number, such as "Channel 3", "E12" or "7".
_NUMBERED_NAME = re.compile(r"(.*?)[\W_]*\d+\W*")
_NUMBERED_ELECTRODE = re.compile(r"(a|e|electrode|ch|chan|channel)[ _]?\d+", re.IGNORECASE)
#: The amplitudes of a recording's electrodes are within this factor of their median.
_MAX_AMPLITUDE_RATIO = 10
_MIN_CAP_SERIES = 8


def classify_channels(
    ch_names: Sequence[str],
    *,
    types: Sequence[str] | None = None,
    units: Sequence[str] | None = None,
    samples: Sequence[Array] | Array | None = None,
    device: str = "",
    has_raw_columns: bool = True,
) -> Roles:
    """Return None for each EEG channel, and the role of each other channel.

    The evidence, strongest first: the declared type and unit, the name, a documented device
    layout, and the signal. Where it leaves doubt, the role is `UNCERTAIN`.

    Parameters
    ----------
    ch_names : list of str
        An empty string for an unnamed channel.
    types, units : list of str or None, default=None
        As the source declares them; an empty string where it does not.
    samples : array-like of shape (n_channels, n_samples) or None, default=None
        At least a second of signal, in the source's own unit.
    device : str, default=""
        The name of the stream or the title of the file.
    has_raw_columns : bool, default=True
        Whether counters, clocks and codes may be among the channels under any name, as in a table
        or a stream.

    Returns
    -------
    roles : list of str or None
    """
    count = len(ch_names)
    types = [kind.casefold() for kind in types or [""] * count]
    units = units or [""] * count
    roles = _infer_declared_roles(ch_names, types, units)
    is_named = [is_electrode_name(name) for name in ch_names]
    if all(role or named for role, named in zip(roles, is_named, strict=True)):
        return roles
    if samples is None:  # No evidence from the signal: all channels look alike.
        samples, has_raw_columns = np.tile([0.0, 1.0], (count, 1)), False
    is_anonymous = not any(roles) and not any(is_named)
    if has_raw_columns:
        roles = [
            role or (None if named else infer_role_from_values(values))
            for role, named, values in zip(roles, is_named, samples, strict=True)
        ]
    candidates = [index for index, role in enumerate(roles) if not role]
    expected = _find_eeg_by_name([ch_names[index] for index in candidates])
    suspects = [index for index, is_eeg in zip(candidates, expected, strict=True) if not is_eeg]
    ratios = _compute_amplitude_ratios(samples, candidates, suspects)
    resembles_eeg = np.abs(np.log(ratios)) <= np.log(_MAX_AMPLITUDE_RATIO)

    if is_anonymous and has_raw_columns and not suspects:
        if layout := match_device_layout(list(samples), roles, resembles_eeg, device):
            return layout
        if re.search("obci|openbci", device.casefold()):  # The GUI streams its EEG alone.
            return roles
    # A writer that gives some channels another type has chosen the type EEG deliberately.
    are_types_chosen = any(
        kind not in (*_EEG_TYPES, "") and role != MARKERS
        for kind, role in zip(types, roles, strict=True)
    )
    for index in suspects:
        if re.fullmatch(r"EXG?\d", ch_names[index]):  # BioSemi's, mostly at eyes and muscles.
            roles[index] = "external electrode"
        elif types[index] == ELECTRODE:
            continue
        elif np.isnan(ratios[index]):
            roles[index] = "flat, and not named as an electrode"
        elif not resembles_eeg[index]:
            roles[index] = "unlike the EEG in name and amplitude"
        elif _NUMBERED_ELECTRODE.fullmatch(ch_names[index]):
            continue
        elif not (are_types_chosen and types[index] in _EEG_TYPES):
            roles[index] = UNCERTAIN
    if not any(is_named[index] for index in candidates):
        numbered = [index for index in candidates if index not in suspects]
        for index in _find_amplitude_outliers(numbered, ratios, ch_names, types, has_raw_columns):
            roles[index] = UNCERTAIN
    return roles


def name_channels(ch_names: Sequence[str]) -> list[str]:
    """Give each channel a distinct name. An unnamed channel is ``Channel N``, by its position."""
    return deduplicate_names(name or f"Channel {index}" for index, name in enumerate(ch_names, 1))


def infer_role_from_values(values: Array) -> str | None:
    """Return the role of a column of numbers or strings whose values cannot be EEG."""
    if values.dtype.kind not in "fiu":
        first_text = next(filter(None, values), "")
        if not first_text:
            return "empty"
        if re.search(r"\d:\d\d\b.*\d|\d[-/.]\d\d?[-/.]\d", first_text[:100]):
            return CLOCK
        return MARKERS if np.count_nonzero(values[1:] != values[:-1]) < len(values) / 5 else "text"
    # The first samples settle it for nearly every EEG channel.
    head = values[:200]
    if min(np.count_nonzero(head[1:] > head[:-1]), np.count_nonzero(head[1:] < head[:-1])) > 40:
        return None
    values = np.nan_to_num(values.astype(float), nan=0, posinf=0, neginf=0)
    rises = np.count_nonzero(values[1:] > values[:-1])
    falls = np.count_nonzero(values[1:] < values[:-1])
    if rises >= 8 and rises > 20 * falls:
        return COUNTER if np.mean(np.isin(np.diff(values), (1, 2))) > 0.9 else CLOCK
    # EEG changes at every sample, unless it is flat or saturated at the amplifier's large limit.
    if 0 < rises + falls < len(values) / 20 and np.abs(values).max() < 2**16:
        is_coded = np.array_equal(values, np.round(values)) or len(np.unique(values)) <= 16
        return MARKERS if is_coded else None
    return None


def _infer_declared_roles(
    ch_names: Sequence[str], types: Sequence[str], units: Sequence[str]
) -> Roles:
    # Without any EEG type, "misc" and its like are defaults: mne.create_info gives them.
    has_eeg_type = bool(set(types) & set(_EEG_TYPES))
    has_volts = any(map(parse_unit, set(units)))
    roles: Roles = []
    for name, kind, unit in zip(ch_names, types, units, strict=True):
        role = None if kind in ("", "misc", *_EEG_TYPES) else infer_role_from_name(kind)
        role = role or infer_role_from_name(name)
        if not role and has_eeg_type and kind and kind not in _EEG_TYPES:
            role = f"of type {kind}"
        if not role and unit and not parse_unit(unit):
            differs = has_volts and not is_electrode_name(name)
            role = f"in {unit}" if differs or _OTHER_UNITS.fullmatch(unit.casefold()) else None
        roles.append(role)
    # Emotiv stores a marker's code in MarkerValueInt, and what sent it in MarkerType.
    keys = [re.sub(r"[\W_]", "", name.casefold()) for name in ch_names]
    if "markervalueint" in keys and "markertype" in keys:
        roles[keys.index("markertype")] = AUXILIARY
    return roles


def _find_eeg_by_name(names: list[str]) -> list[bool]:
    """Return whether each name follows the scheme of the recording's EEG channels."""
    is_eeg = [is_electrode_name(name) for name in names]
    # Emotiv prefixes all its columns with "EEG", so beside electrodes only a number may follow.
    pattern = r"eeg\W*$|eeg.*\d" if any(is_eeg) else "eeg"
    is_eeg = [
        a or bool(re.search(pattern, n[:200], re.I)) for a, n in zip(is_eeg, names, strict=True)
    ]
    matches = [_NUMBERED_NAME.fullmatch(name[:200].casefold() or "0") for name in names]
    stems = [match[1] if match else None for match in matches]
    series = Counter(stem for stem in stems if stem is not None)
    if 2 * (series.total() + sum(is_eeg)) <= len(names) and sum(is_eeg) < 2:
        return [True] * len(names)  # The names follow no scheme, so they are no evidence.
    # A series is the EEG if it is the largest and no other names are electrodes, or if it is a
    # cap's: A1 to A32, or E1 to E256.
    named_stems = [stem for stem, named in zip(stems, is_eeg, strict=True) if named]
    has_cap = any(
        len(stem) < 2 and n - named_stems.count(stem) >= _MIN_CAP_SERIES
        for stem, n in series.items()
    )
    accepted = {
        stem
        for stem, n in series.items()
        if (has_cap and len(stem) < 2)
        or (n == max(series.values()) > 1 and len(named_stems) - named_stems.count(stem) < 2)
    }
    is_eeg = [named or stem in accepted for named, stem in zip(is_eeg, stems, strict=True)]
    return is_eeg if any(is_eeg) else [True] * len(names)


def _compute_amplitude_ratios(
    samples: Sequence[Array] | Array, candidates: list[int], suspects: list[int]
) -> Array:
    """Return each candidate's amplitude relative to the EEG's; NaN if it is flat or excluded."""
    amplitudes = np.full(len(samples), np.nan)
    if numeric := [index for index in candidates if len(samples[index])]:
        step = max(1, len(samples[numeric[0]]) // 16 // 64) * 64
        starts = np.arange(0, len(samples[numeric[0]]), step)[:, None]
        rows = np.minimum(starts + np.arange(64), len(samples[numeric[0]]) - 1).ravel()
        amplitudes[numeric] = measure_amplitude(np.array([samples[i][rows] for i in numeric]), 0)
    live = [i for i in candidates if i not in suspects and np.isfinite(amplitudes[i])]
    # Devices put their EEG first, and may have more other sensors than electrodes.
    reference = live[: max(3, len(live) // 3)]
    return amplitudes / (np.median(amplitudes[reference]) if reference else np.nan)


def _find_amplitude_outliers(
    indices: list[int],
    ratios: Array,
    ch_names: Sequence[str],
    types: Sequence[str],
    has_raw_columns: bool,
) -> list[int]:
    """Return the channels without electrode names whose amplitude suggests another sensor.

    A loose or dead electrode is an outlier too. So if the source calls the channels EEG, only
    the last ones are in doubt, where devices put their other sensors.
    """
    live = [index for index in indices if np.isfinite(ratios[index])]
    is_small, is_large = ratios < 1 / _MAX_AMPLITUDE_RATIO, ratios > _MAX_AMPLITUDE_RATIO
    outliers = [index for index in live if is_small[index] or is_large[index]]
    if has_raw_columns and not any(ch_names[i] or types[i] in _EEG_TYPES for i in live):
        return outliers
    trailing: list[int] = []
    for index in reversed(live):
        is_unnamed = has_raw_columns and not ch_names[index]
        if types[index] == ELECTRODE or not (is_small[index] or (is_large[index] and is_unnamed)):
            break
        trailing.append(index)
    # In a file of channels, as opposed to a table or a stream, it takes a sensor's three axes.
    return trailing if has_raw_columns or len(trailing) >= 3 else []
