"""Unfiltered input: a continuous signal, or stored epochs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from bcibroad.data.channels import MARKERS, match_channels
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

#: The annotation that labels a simulated file. Every format can store an annotation.
SIMULATED = "Simulated by bcibroad"

#: The role of a channel that the evidence neither confirms nor excludes as EEG.
UNCERTAIN = "may not be EEG"

CHUNK_VALUES = 2**19


class Marker(NamedTuple):
    """A named event.

    Attributes
    ----------
    onset : float
        Seconds from the first sample.
    name : str
        The text or code as stored. It does not depend on the other markers of the file.
    duration : float
        Seconds.
    source : str
        The channel, column or stream that holds the marker.
    alias : str
        A second name that ``events`` may use, such as the class name of a code.
    """

    onset: float
    name: str
    duration: float = 0.0
    source: str = ""
    alias: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class BaseRecording(ABC):
    """The metadata of a continuous recording or of stored epochs.

    Attributes
    ----------
    name : str
        The name of the file or object in messages.
    sfreq : float
        Sampling rate in Hz.
    ch_names : tuple of str
    markers : tuple of Marker
    left_out_channels : dict of str to str
        For each channel that is not usable EEG, its role or the reason, such as ``"EOG"``.
        `select_channels` removes these channels from ``ch_names``.
    positions : ndarray of shape (n_channels, 2) or None
        Projected electrode positions, as in `bcibroad.Trials`.
    simulated : bool
    notes : tuple of str
        What the reader inferred, dropped or repaired.
    """

    name: str
    sfreq: float
    ch_names: tuple[str, ...]
    markers: tuple[Marker, ...] = ()
    left_out_channels: dict[str, str] = field(default_factory=dict)
    positions: Array | None = None
    simulated: bool = False
    notes: tuple[str, ...] = ()

    def select_channels(self, channels: Sequence[str] | None = None) -> Self:
        """Return the recording on exactly ``channels``, in order, or by default on its EEG."""
        roles = self.left_out_channels
        if channels is None:
            picks = [index for index, name in enumerate(self.ch_names) if name not in roles]
            if uncertain := [name for name, role in roles.items() if role == UNCERTAIN]:
                raise InputError(
                    f"In {self.name}, neither the name nor the signal shows whether "
                    f"{format_list(uncertain)} {'are' if uncertain[1:] else 'is'} EEG, and "
                    "another sensor can leak the class. "
                    "Name the EEG channels. Without those in doubt, they are: "
                    f"`channels={[self.ch_names[index] for index in picks]}`"
                )
        else:
            requested = {name.casefold() for name in channels}
            for name, role in roles.items():
                if role == MARKERS and name.casefold() in requested:
                    raise InputError(
                        f"In {self.name}, {name} holds markers, which would leak the class. "
                        "Remove it from `channels`."
                    )
            picks = match_channels(self.ch_names, channels, self.name)
            if len(set(picks)) < len(picks):
                raise InputError(f"`channels` names a channel twice: {format_list(channels)}.")
        if not picks:
            others = format_list(f"{name} ({role})" for name, role in roles.items())
            raise InputError(
                f"{self.name} has no usable EEG channel. It has {others or 'no channel at all'}. "
                "If some of them are EEG, name them in `channels`."
            )
        ch_names = tuple(self.ch_names[index] for index in picks)
        positions = None if self.positions is None else self.positions[picks]
        selected = replace(
            self,
            ch_names=ch_names,
            left_out_channels={name: role for name, role in roles.items() if name not in ch_names},
            positions=positions if positions is not None and np.isfinite(positions).all() else None,
        )
        return selected if ch_names == self.ch_names else selected._index_signal(picks)

    @abstractmethod
    def _index_signal(self, picks: list[int]) -> Self:
        """Return a copy whose signal has only the channels at ``picks``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Recording(BaseRecording):
    """A continuous signal. It is read in chunks, so that a long file needs little memory.

    Attributes
    ----------
    n_samples : int
    read : callable
        ``read(start, stop)`` returns those samples in volts, of shape (n_channels, stop - start).
    discontinuities : tuple of int
        The first sample after each gap. Filters restart there.
    bad_spans : tuple of (int, int)
        The start and the exclusive stop, in samples, of each span that is marked bad.
    """

    n_samples: int
    read: Callable[[int, int], Array]
    discontinuities: tuple[int, ...] = ()
    bad_spans: tuple[tuple[int, int], ...] = ()

    @classmethod
    def from_array(
        cls, rows: Any, volts_per_unit: float | Sequence[float] = 1.0, **fields: Any
    ) -> Recording:
        """Wrap one row of samples per channel, without copying them."""
        scales = np.broadcast_to(volts_per_unit, len(rows))

        def read_samples(start: int, stop: int) -> Array:
            chunk = np.empty((len(rows), len(rows[0][start:stop])))
            for scaled, row, scale in zip(chunk, rows, scales, strict=True):
                np.multiply(row[start:stop], scale, out=scaled, dtype=float)
            return chunk

        return cls(n_samples=len(rows[0]) if len(rows) else 0, read=read_samples, **fields)

    @property
    def signal(self) -> Array:
        """The signal in volts, of shape (n_channels, n_samples). Each access reads it again."""
        return self.read(0, self.n_samples)

    def iter_chunks(self, stop: int | None = None) -> Iterator[tuple[int, Array]]:
        """Yield the start and the samples of each chunk. No chunk spans a discontinuity."""
        stop = self.n_samples if stop is None else stop
        starts = range(0, stop, max(1, CHUNK_VALUES // len(self.ch_names)))
        gaps = (sample for sample in self.discontinuities if 0 < sample < stop)
        for start, end in pairwise(sorted({*starts, *gaps, stop})):
            yield start, self.read(start, end)

    def _index_signal(self, picks: list[int]) -> Self:
        return replace(self, read=lambda start, stop: self.read(start, stop)[picks])


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredEpochs(BaseRecording):
    """Trials that are already epoched, with one marker each.

    A marker's onset is NaN if the epochs have no true times, and its name is empty if the epoch
    has no label.

    Attributes
    ----------
    X : ndarray of shape (n_trials, n_channels, n_times)
        The signal in volts.
    tmin : float
        The time of the first sample, in seconds from the cue.
    y : ndarray of shape (n_trials,) or None
        The labels, if they have another type than the markers' names.
    band : (float, float) or None
        The pass band in Hz, if bcibroad has filtered the epochs already.
    """

    X: Array
    tmin: float = 0.0
    y: Array | None = None
    band: tuple[float, float] | None = None

    def _index_signal(self, picks: list[int]) -> Self:
        return replace(self, X=self.X.take(picks, axis=1))
