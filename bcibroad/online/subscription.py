"""A subscription to one LSL stream, which accepts no other stream in its place."""

import logging
import time
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from bcibroad.online.sources import Reconnecting
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra
from bcibroad.utils.lsl import resolve_all_streams
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

#: The duration of one search. liblsl queries its known peers only after half a second.
SEARCH_SECONDS = 1.0
RESPONSE_TIMEOUT_SECONDS = 5.0
#: Timestamps this far from the LSL clock are on another one, such as Unix time.
MAX_CLOCK_OFFSET_SECONDS = 1e8


class Connection(NamedTuple):
    """An open inlet, and what its stream declares. An undeclared channel field is empty."""

    inlet: Any
    info: Any
    labels: list[str]
    units: list[str]
    types: list[str]


class Subscription(Reconnecting[Connection]):
    """The LSL stream with the name or source id `name`, found within `timeout` seconds."""

    def __init__(self, name: str, timeout: float) -> None:
        if not timeout > 0:
            raise InputError(f"`timeout` must be greater than 0 seconds, got {timeout!r}.")
        self.name, self._lsl = name, import_extra("mne_lsl.lsl", "lsl")
        seen: dict[str, None] = {}
        deadline, connection = time.monotonic() + timeout, None
        while connection is None:
            if time.monotonic() > deadline:
                raise InputError(
                    f'No LSL stream "{name}" answered within {timeout:g} s. Found: '
                    f"{format_list(seen) or 'none'}. Start the source, check its name, or raise "
                    "`timeout`."
                )
            streams = resolve_all_streams(SEARCH_SECONDS)
            seen |= dict.fromkeys(map(_describe_stream, streams))
            named = [stream for stream in streams if stream.name == name]
            connection = self._connect(named or [s for s in streams if s.source_id == name])
        super().__init__(name, connection)
        self._identity = _get_identity(connection.info)
        self._reported_namesakes = {self._identity}
        self._clock_offset: float | None = None

    def pull_samples(self, timeout: float = 0.0) -> tuple[Any, Array, bool]:
        """Return new samples (n, n_channels), their times, and whether the connection is new."""
        is_new = self._maintain_connection(bool(self.connection and self.connection.info.sfreq))
        if is_new:
            self._clock_offset = None
        if self.connection is None:
            time.sleep(timeout)
            return [], np.empty(0), False
        inlet, info, *_ = self.connection
        try:
            # pull_chunk with a timeout would wait until the chunk is full.
            first, first_time = inlet.pull_sample(timeout)
            if first_time is None:
                return [], np.empty(0), is_new
            samples = np.array([first])
            others, times = inlet.pull_chunk(0.0, 16 if info.dtype == "string" else 4096)
        except UnicodeDecodeError:
            logger.warning("%s sent a marker that is not UTF-8.", self.name)
            return [], np.empty(0), is_new
        except RuntimeError, TimeoutError:
            logger.warning("Lost the stream %s. Waiting for it to return.", self.name)
            self.connection = None
            return [], np.empty(0), False
        if len(times):
            samples = np.concatenate([samples, others])
        times, self._last_sample_time = np.append(first_time, times), time.monotonic()
        if self._clock_offset is None:
            offset = self.get_time() - times[-1]
            self._clock_offset = offset if abs(offset) > MAX_CLOCK_OFFSET_SECONDS else 0.0
        return samples, times + self._clock_offset, is_new

    def _reconnect(self, old: Connection | None) -> Connection | None:
        streams = resolve_all_streams(SEARCH_SECONDS)
        for name, source_id, host in set(map(_get_identity, streams)) - self._reported_namesakes:
            if name == self._identity[0]:
                self._reported_namesakes.add((name, source_id, host))
                logger.warning('Ignoring another stream "%s": "%s" on %s.', name, source_id, host)
        matches = [stream for stream in streams if _get_identity(stream) == self._identity]
        is_still_open = old is not None and old.info.uid in [stream.uid for stream in matches]
        return None if is_still_open else self._connect(matches)

    def _connect(self, matches: list[Any]) -> Connection | None:
        if len(matches) > 1:
            sources = ", ".join(f'"{stream.source_id}" on {stream.hostname}' for stream in matches)
            raise InputError(
                f'{len(matches)} LSL streams answer to "{self.name}", with the source ids '
                f"{sources}. Stop the others, or give a source id that only one has."
            )
        if not matches:
            return None
        # LSL's own recovery would hide the loss, and miss a change of channels.
        inlet = self._lsl.StreamInlet(matches[0], recover=False, processing_flags=["clocksync"])
        try:
            inlet.open_stream(RESPONSE_TIMEOUT_SECONDS)
            info = inlet.get_sinfo(RESPONSE_TIMEOUT_SECONDS)
            inlet.time_correction(RESPONSE_TIMEOUT_SECONDS)
            channels = ElementTree.fromstring(info.as_xml).findall("desc/channels/channel")
        except RuntimeError, TimeoutError:
            return None
        except ElementTree.ParseError, UnicodeDecodeError:
            raise InputError(f"The description of the stream {self.name} is damaged.") from None
        channels = (channels + [ElementTree.Element("")] * info.n_channels)[: info.n_channels]
        fields = "label", "unit", "type"
        return Connection(
            inlet,
            info,
            *([each.findtext(field, "").strip() for each in channels] for field in fields),
        )


def _get_identity(info: Any) -> tuple[str, str, str]:
    return info.name, info.source_id, info.hostname


def _describe_stream(info: Any) -> str:
    rate = f"{info.sfreq:g} Hz" if info.sfreq else "irregular"
    return f'"{info.name}" ({info.n_channels} channel{"" if info.n_channels == 1 else "s"}, {rate})'
