"""What a reader returns: the contents of a file as declared, before any decision on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bcibroad.data.recording import Marker
from bcibroad.utils.arrays import Array

#: The `Channel.type` of a 24-bit word with BioSemi's trigger lines and status bits.
BIOSEMI_STATUS = "trigger and status"


@dataclass
class Channel:
    """A channel or column. Strings are empty where the file declares nothing.

    Attributes
    ----------
    name, type, unit : str
    gain, offset : float
        The value in ``unit`` is ``stored * gain + offset``.
    role : str or None
        Why the channel is not usable EEG, if the format says so.
    is_signal : bool
        Whether `Contents.read` returns it. Text and channels at another rate are not signals.
    values : ndarray or None
        All values, if they are in memory and exact.
    read_values : callable or None
        Otherwise, returns all values in ``unit``, at the channel's own rate.
    """

    name: str = ""
    type: str = ""
    unit: str = ""
    gain: float = 1.0
    offset: float = 0.0
    role: str | None = None
    is_signal: bool = True
    values: Array | None = None
    read_values: Callable[[], Array] | None = None


@dataclass(kw_only=True)
class Contents:
    """A continuous signal (``read``) or epochs (``X``), with its metadata.

    Attributes
    ----------
    channels : list of Channel
    sfreq, clock_sfreq : float or None
        The rate in Hz according to the header, and according to the timestamps.
    n_samples : int
    read : callable or None
        ``read(start, stop)`` returns the stored values of the signal channels, one row each.
    X : ndarray of shape (n_trials, n_channels, n_times) or None
    tmin, y
        As in `StoredEpochs`.
    markers : list of Marker
    events : list of Marker or None
        A curated list, in true seconds, that replaces all cues in the signal file.
    marker_sfreq : float or None
        The samples per unit of the markers' times: 1 if they count samples. None means ``sfreq``.
    discontinuities : list of int
    device : str
        The name of the stream, or the title of the table.
    positions : ndarray of shape (n_channels, 2) or None
    has_roles : bool
        Whether the reader has called `classify_channels` already, and stored the roles.
    check_unit : bool
        Whether to correct a declared unit that the amplitude refutes.
    notes : list of str
    """

    channels: list[Channel]
    sfreq: float | None
    clock_sfreq: float | None = None
    n_samples: int = 0
    read: Callable[[int, int], Sequence[Array] | Array] | None = None
    X: Array | None = None
    tmin: float = 0.0
    y: Array | None = None
    markers: list[Marker] = field(default_factory=list)
    events: list[Marker] | None = None
    marker_sfreq: float | None = None
    discontinuities: list[int] = field(default_factory=list)
    device: str = ""
    positions: Array | None = None
    has_roles: bool = False
    check_unit: bool = True
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_columns(cls, channels: list[Channel], **fields: Any) -> Contents:
        """Wrap channels whose ``values`` are in memory."""
        columns = [c.values for c in channels if c.is_signal and c.values is not None]
        return cls(
            channels=channels,
            n_samples=len(columns[0]) if columns else 0,
            read=lambda start, stop: [column[start:stop] for column in columns],
            **fields,
        )
