"""The documented column layouts of devices whose exports and streams do not name their channels."""

import re
from collections.abc import Sequence

import numpy as np

from bcibroad.data.channels import MARKERS
from bcibroad.io.channel_names import AUXILIARY, CLOCK, COUNTER, MOTION
from bcibroad.utils.arrays import Array

type Roles = list[str | None]

#: For each number of columns that a BrainFlow board has, the possible numbers of EEG columns.
#: A counter comes first, and the timestamp and the marker last. Tests compare it with BrainFlow.
BRAINFLOW_EEG_COUNTS = {
    4: (1,),
    6: (2,),
    7: (4,),
    8: (4,),
    11: (4, 8),
    12: (4, 8),
    13: (8,),
    14: (8,),
    15: (4,),
    17: (8,),
    22: (8, 16),
    24: (8,),
    25: (4, 8),
    27: (23,),
    29: (16,),
    32: (16,),
    34: (24,),
    35: (32,),
    36: (32,),
    38: (32,),
    62: (32,),
    70: (64,),
    94: (64,),
    131: (128,),
}
_GALEA_WIDTH = 29
_MAX_ACCELERATION_G = 16
_MIN_UNIX_TIME = 1e9


def match_device_layout(
    columns: Sequence[Array], roles: Roles, resembles_eeg: Array, device: str
) -> Roles | None:
    """Return the roles of unnamed columns, if they have the layout of a known device.

    Parameters
    ----------
    columns : list of ndarray of shape (n_samples,)
    roles : list of str or None
        What the values of each column show.
    resembles_eeg : ndarray of bool of shape (n_columns,)
        Whether each column varies as much as the first signal columns.
    device : str
        The stream's name, or the table's title.
    """
    width = len(columns)
    if 17 <= width <= 20 and roles[15] == COUNTER and not any(roles[:8]):
        # Unicorn's Recorder may add the time since the last sample, and then the trigger.
        extra = [r if r in (CLOCK, MARKERS) else AUXILIARY for r in roles[17:]]
        return [*[None] * 8, *[MOTION] * 6, AUXILIARY, COUNTER, AUXILIARY, *extra]
    return _match_brainflow(columns, roles, resembles_eeg) or _match_openbci(columns, roles, device)


def _match_brainflow(columns: Sequence[Array], roles: Roles, resembles_eeg: Array) -> Roles | None:
    width = len(columns)
    if width not in BRAINFLOW_EEG_COUNTS or any(c.dtype.kind not in "fiu" for c in columns):
        return None
    is_unix_time = [bool(column[0] > _MIN_UNIX_TIME) for column in columns[-2:]]
    if sum(is_unix_time) != 1 or (resembles_eeg[0] and not roles[0]):
        return None
    if is_unix_time[1] and width != 17:  # Only BrainAlive has the marker before the timestamp.
        return None
    first = 9 if width == _GALEA_WIDTH else 1
    smaller, larger = BRAINFLOW_EEG_COUNTS[width][0], BRAINFLOW_EEG_COUNTS[width][-1]
    is_larger = 2 * resembles_eeg[first + smaller : first + larger].sum() > larger - smaller
    n_eeg = larger if is_larger else smaller
    layout: Roles = [COUNTER, *[AUXILIARY] * (width - 3)]
    layout[first : first + n_eeg] = [None] * n_eeg
    return layout + [CLOCK if is_time else MARKERS for is_time in is_unix_time]


def _match_openbci(columns: Sequence[Array], roles: Roles, title: str) -> Roles | None:
    """Match the GUI's export: a counter, the EEG, three or more auxiliary columns, and clocks."""
    if roles[0] not in (COUNTER, CLOCK):
        return None
    signal_count = sum(role != CLOCK for role in roles[1:])
    if not (n_eeg := max((n for n in (4, 8, 16) if n <= signal_count), default=0)):
        return None
    if declared := re.search(r"(?i)number of channels\W+(4|8|16)\b", title):
        n_eeg = min(n_eeg, int(declared[1]))
    if "openbci" not in title.casefold():
        block = columns[1 : n_eeg + 4]
        if signal_count != n_eeg + 3 or any(column.dtype.kind != "f" for column in block):
            return None
        peaks = [np.fmax.reduce(np.abs(column)) for column in block]
        if not max(peaks[n_eeg:]) <= _MAX_ACCELERATION_G < max(peaks[:n_eeg]):
            return None
    extra = [CLOCK if role == CLOCK else AUXILIARY for role in roles[1 + n_eeg :]]
    # Users append their labels as the last column.
    if len(extra) > 3 and roles[-1] == MARKERS:
        extra[-1] = MARKERS
    return [COUNTER, *[None] * n_eeg, *extra]
