"""EEG and markers from Lab Streaming Layer."""

import logging
import re
import time
from collections.abc import Sequence

import numpy as np

from bcibroad.data.channels import match_channels, normalize_channel_name
from bcibroad.data.markers import normalize_marker_name
from bcibroad.data.preprocessing import check_sfreq
from bcibroad.data.recording import UNCERTAIN, Marker
from bcibroad.data.units import check_sfreq_and_unit, parse_unit, resolve_unit
from bcibroad.io.channel_names import infer_role_from_name, is_electrode_name
from bcibroad.io.channel_types import classify_channels, name_channels
from bcibroad.online.sources import Chunk, rename_channels
from bcibroad.online.subscription import Connection, Subscription
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

#: Seconds to wait for samples by which to tell EEG from other channels.
PROBE_TIMEOUT_SECONDS = 3.0


class LSLSource(Subscription):
    """An LSL stream of EEG, as a `SignalSource`.

    Parameters
    ----------
    name : str
        The stream's name or source id.
    timeout : float, default=10
        Seconds to search for it.
    channels : sequence of str, optional
        Names for all of the stream's channels, in its order, in place of its own.
    unit : {"V", "mV", "uV", "nV"}, optional
        In place of the declared unit. An undeclared one is inferred from the first second.
    ch_names : sequence of str, optional
        Provide those of these channels that the stream has. By default, its EEG channels.
    """

    #: Samples that are held back until their unit can be inferred.
    _pending: Chunk

    def __init__(
        self,
        name: str,
        *,
        timeout: float = 10.0,
        channels: Sequence[str] = (),
        unit: str | None = None,
        ch_names: Sequence[str] | None = None,
    ) -> None:
        check_sfreq_and_unit(None, unit)
        super().__init__(name, timeout)
        self._description, self._channels, self._unit = f"The stream {name}", channels, unit
        assert self.connection
        self.sfreq = float(self.connection.info.sfreq)
        if self.connection.info.dtype == "string" or not self.sfreq:
            raise InputError(f"{self._description} holds markers, not EEG. Name the EEG stream.")
        names = self._name_channels(self.connection)
        expected = set(map(normalize_channel_name, ch_names or ()))
        self.ch_names = tuple(name for name in names if normalize_channel_name(name) in expected)
        if not self.ch_names:
            self.ch_names = self._find_eeg_channels(self.connection, timeout)
        self._configure(self.connection)

    def pull(self, timeout: float = 0.0) -> Chunk:
        """Return the new samples in volts, waiting up to `timeout` seconds for the first."""
        rows, timestamps, is_new = self.pull_samples(timeout)
        if is_new and self.connection:
            self._configure(self.connection)
        samples = rows.T[self._picks] if len(rows) else np.empty((len(self._picks), 0))
        if (is_unknown := np.isnan(self._volts[:, 0])).any():
            samples = np.hstack([self._pending.samples, samples])
            timestamps = np.append(self._pending.timestamps, timestamps)
            empty = Chunk(samples[:, :0], timestamps[:0], is_new)
            if len(timestamps) < self.sfreq:
                self._pending = Chunk(samples, timestamps)
                return empty
            self._pending = empty
            if (np.abs(np.diff(samples[is_unknown])) > 0).mean() < 0.1:  # Too flat to infer from.
                return Chunk(samples * np.nan_to_num(self._volts, nan=1e-6), timestamps, is_new)
            self._volts[is_unknown], notes = resolve_unit(samples[is_unknown], None)
            logger.info("%s", " ".join(notes).replace("The file", self._description))
        return Chunk(samples * self._volts, timestamps, is_new)

    def _name_channels(self, connection: Connection) -> list[str]:
        return name_channels(rename_channels(self._description, connection.labels, self._channels))

    def _find_eeg_channels(self, connection: Connection, timeout: float) -> tuple[str, ...]:
        """Classify the channels, by up to a second of their signal if their names leave doubt."""
        labels = self._channels or connection.labels
        rows: list[Array] = []
        deadline = time.monotonic() + min(timeout, PROBE_TIMEOUT_SECONDS)
        if not all(is_electrode_name(label) or infer_role_from_name(label) for label in labels):
            while len(rows) < self.sfreq and time.monotonic() < deadline:
                rows.extend(self.pull_samples(0.1)[0])
        roles = classify_channels(
            labels,
            types=connection.types,
            units=connection.units,
            samples=np.array(rows, float).T if len(rows) >= self.sfreq else None,
            device=connection.info.name,
        )
        by_name = dict(zip(name_channels(labels), roles, strict=True))
        if UNCERTAIN in roles or None not in roles:
            doubtful = [name for name, role in by_name.items() if role == UNCERTAIN] or by_name
            raise InputError(
                f"{self._description} has channels that may not be EEG: {format_list(doubtful)}. "
                f"Name all {len(labels)} with `channels`, in its order: each electrode by its "
                "10-05 name, and each other channel as AUX."
            )
        return tuple(name for name, role in by_name.items() if role is None)

    def _configure(self, connection: Connection) -> None:
        check_sfreq(self._description, connection.info.sfreq, self.sfreq)
        names = self._name_channels(connection)
        self._picks = match_channels(names, self.ch_names, self._description)
        volts = [_parse_lsl_unit(self._unit or connection.units[pick]) for pick in self._picks]
        self._volts = np.array(volts, dtype=float)[:, None]
        self._pending = Chunk(np.empty((len(self._picks), 0)), np.empty(0))


class LSLMarkers(Subscription):
    """An LSL stream of markers: text, numbers, or one channel for each marker."""

    def pull_markers(self) -> list[Marker]:
        """Return the new markers. Their onsets are on the local LSL clock."""
        samples, timestamps, _ = self.pull_samples()
        if self.connection is None:
            return []
        if self.connection.info.sfreq and self.connection.info.dtype != "string":
            raise InputError(f"{self.name} is a signal, not markers. Name the marker stream.")
        markers = []
        for sample, onset in zip(samples, timestamps.tolist(), strict=True):
            if self.connection.info.dtype == "string" or len(sample) == 1:
                markers.append(Marker(onset, normalize_marker_name(sample[0])))
            else:
                markers += [Marker(onset, self.connection.labels[i]) for i in sample.nonzero()[0]]
        return markers


def _parse_lsl_unit(unit: str) -> float | None:
    """mne-lsl writes a unit as a power of ten."""
    return 10.0 ** int(unit) if re.fullmatch(r"-?\d", unit) else parse_unit(unit)
