"""Find the markers in a trigger channel, a marker column or a state column."""

import re
from itertools import groupby, pairwise

import numpy as np

from bcibroad.data.markers import compute_match_key, normalize_marker_name
from bcibroad.data.recording import Marker
from bcibroad.utils.arrays import Array

_EMPTY_VALUES = ("", "inf", "nan", "n/a", "na", "null")
#: The lines of a trigger port settle within this time.
_MAX_EDGE_SECONDS = 0.05
#: Values that are held at least this long are states, among which 0 is a state too.
_MIN_STATE_SECONDS = 1.0


def find_markers(
    values: Array, sfreq: float, source: str, *, is_trigger: bool
) -> tuple[list[Marker], list[str]]:
    """Return one marker per run of equal values, and notes on the changes that are not markers.

    Parameters
    ----------
    values : ndarray of shape (n_samples,)
        Numbers or strings.
    sfreq : float
    source : str
        The name of the channel.
    is_trigger : bool
        Whether the values are the bits of hardware lines, which idle at 0.
    """
    if values.dtype.kind == "f":
        fill = 0 if is_trigger else np.inf
        values = np.nan_to_num(values, nan=fill, posinf=fill, neginf=fill)
    starts = _find_run_starts(values)
    if is_trigger and len(starts) > max(len(values) / 5, 10):
        return [], [f"{source} changes too often to be a trigger, and gives no markers."]
    if is_trigger and len(starts) < 2:
        return [], []
    runs, notes = [(starts, values[starts])], []
    if values.dtype.kind in "fiu" and _is_bit_field(codes := values[starts]):
        max_edge_samples = max(2, _MAX_EDGE_SECONDS * sfreq)
        codes, edge_count = _merge_edges(
            codes.astype(int), np.diff(starts, append=len(values)), max_edge_samples, is_trigger
        )
        if edge_count:
            notes.append(
                f"In {source}, {edge_count} brief values on pulses' edges are not markers."
            )
        starts, codes = starts[kept := _find_run_starts(codes)], codes[kept]
        lines = _split_independent_bits(codes) if is_trigger else [codes]
        if len(lines) > 1:
            bits = ", ".join(str(line.max()) for line in lines[1:])
            notes.append(f"In {source}, {bits} changes on its own, and is a separate marker.")
        if is_trigger and (returns := _find_returns(lines[0])):
            lines[0][returns] = 0
            notes.append(f"In {source}, {len(returns)} returns to a held code are not markers.")
        runs = [(starts, line) for line in lines]
    markers = [marker for run in runs for marker in _convert_runs(*run, len(values), sfreq, source)]
    pulses = [marker for marker in markers if marker.name != "0"]
    is_held = bool(pulses) and np.median([m.duration for m in pulses]) >= _MIN_STATE_SECONDS
    return markers if is_held and not is_trigger else pulses, notes


def decode_biosemi_status(status: Array) -> tuple[Array, Array]:
    """Return the trigger codes of BioSemi's Status channel, and the samples that follow a pause.

    Bits 0 to 15 are the trigger lines, and bit 16 rises when the recording resumes.
    """
    words = np.nan_to_num(status).astype(int)
    resumes = np.flatnonzero(np.diff(words >> 16 & 1) > 0) + 1
    codes = words & 0xFFFF
    # Unconnected lines are pulled high. Most cables connect only the low byte.
    return codes & ~(np.bitwise_and.reduce(codes) & 0xFF00), resumes


def split_by_trial(markers: list[Marker], trial_numbers: Array, sfreq: float) -> list[Marker]:
    """Split a state where the trial number changes, as successive trials may share a class."""
    if trial_numbers.dtype.kind == "f":
        trial_numbers = np.nan_to_num(trial_numbers)
    starts = _find_run_starts(trial_numbers) / sfreq
    split = []
    for marker in markers:
        onset, end = marker.onset, marker.onset + marker.duration
        # A trial number that changes slightly after the state does not start another trial.
        limits = np.searchsorted(starts, [onset + _MIN_STATE_SECONDS, end - _MIN_STATE_SECONDS])
        bounds = [onset, *starts[slice(*limits)].tolist(), end]
        split += [marker._replace(onset=a, duration=b - a) for a, b in pairwise(bounds)]
    return split


def _find_run_starts(values: Array) -> Array:
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def _is_bit_field(codes: Array) -> bool:
    return bool(np.all((codes >= 0) & (codes < 2**32) & (codes == np.round(codes))))


def _merge_edges(
    codes: Array, lengths: Array, max_length: float, is_trigger: bool
) -> tuple[Array, int]:
    """Give each brief run that has only some of an adjacent pulse's bits the code of that pulse."""
    original, codes = codes, codes.copy()
    brief = np.flatnonzero((codes != 0) & (lengths <= max_length)).tolist()
    longest = lengths.copy()
    # Falling edges forward and rising edges backward, so that an edge may have several steps.
    for direction, indices in ((-1, brief), (1, brief[::-1])):
        for index in indices:
            pulse = index + direction
            if not 0 <= pulse < len(codes) or codes[index] & ~codes[pulse]:
                continue
            if lengths[index] < longest[pulse] or (is_trigger and direction == -1):
                codes[index], longest[index] = codes[pulse], longest[pulse]
    return codes, int(np.count_nonzero(codes != original))


def _split_independent_bits(codes: Array) -> list[Array]:
    """Return the codes, and then each high bit that a button sets independently of them."""
    lines = []
    for shift in range(int(codes.max(initial=0)).bit_length() - 1, 1, -1):
        line, others = codes & 1 << shift, codes & ~(1 << shift)
        rises = np.flatnonzero(np.diff(line) > 0)
        # The bits of one code rise together, whereas a button's bit rises alone. It must also
        # occur with different codes, and leave at least two codes in the lower bits.
        lower = np.unique(codes & (1 << shift) - 1)
        rises_alone = len(rises) and np.mean(others[rises] == others[rises + 1]) > 0.8
        if rises_alone and len(np.unique(others[line > 0])) > 1 and np.count_nonzero(lower) > 1:
            codes = others
            lines.append(line)
    return [codes, *lines]


def _find_returns(codes: Array) -> list[int]:
    """Return the runs at which a pulse is back at its first code, after other bits were added."""
    returns = []
    for start, stop in pairwise(np.flatnonzero(np.append(codes, 0) == 0).tolist()):
        pulse = codes[start + 1 : stop]
        if len(pulse) > 2 and not (pulse[0] & ~pulse).any():
            is_return = (pulse == pulse[0]) & np.logical_or.accumulate(pulse != pulse[0])
            returns += (start + 1 + np.flatnonzero(is_return)).tolist()
    return returns


def _convert_runs(
    starts: Array, values: Array, n_samples: int, sfreq: float, source: str
) -> list[Marker]:
    names = {value: normalize_marker_name(value) for value in set(values.tolist())}
    runs = zip(pairwise([*starts.tolist(), n_samples]), values.tolist(), strict=True)
    markers = []
    # "Left" and "left " on successive rows are one run.
    for key, group in groupby(runs, lambda run: compute_match_key(names[run[1]])):
        bounds, spellings = zip(*group, strict=True)
        if key not in _EMPTY_VALUES:
            start, stop, name = bounds[0][0], bounds[-1][1], names[spellings[-1]]
            # OpenViBE joins simultaneous codes by colons.
            for code in name.split(":") if re.fullmatch(r"\d+(:\d+)+", name) else [name]:
                markers.append(Marker(start / sfreq, code, (stop - start) / sfreq, source))
    return markers
