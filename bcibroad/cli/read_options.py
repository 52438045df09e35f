"""The flags of every command that reads recordings."""

from dataclasses import dataclass
from pathlib import Path

from cyclopts import Parameter

from bcibroad.io.options import ReadOptions


@Parameter(name="*", group="Reading")
@dataclass(frozen=True, kw_only=True)
class ReadFlags(ReadOptions):
    """The command-line types and help of `ReadOptions`.

    Parameters
    ----------
    channels
        Exactly these channels, in this order. By default, the EEG that is usable in every file.
    sfreq
        The sampling rate in Hz, for a file that declares none or a wrong one.
    unit
        V, mV, uV or nV, for a file that declares none or a wrong one.
    labels
        Files with the class of each cue, for recordings whose labels are stored separately.
    marker_column
        The columns or channels that hold the markers. By default they are detected.
    stream
        The EEG stream, for an XDF file that has several.
    encoding
        The text encoding of tables and annotations, if it is not UTF-8: cp1252, gbk, utf-16, ...
    drop_rejected
        Leave out the trials that the file marks as rejected.
    """

    channels: list[str] | None = None
    sfreq: float | None = None
    unit: str | None = None
    labels: list[Path] | None = None
    marker_column: list[str] | None = None
    stream: str | None = None
    encoding: str | None = None
    drop_rejected: bool = False


DEFAULT_READ_FLAGS = ReadFlags()
