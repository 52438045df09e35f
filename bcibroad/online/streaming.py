"""Decode a live source, and publish the decisions on LSL."""

import logging
import math
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from bcibroad.data.markers import Events, label_markers, parse_events
from bcibroad.models.model import Model
from bcibroad.online.decision import NONE, USABLE_STATUSES, Decision
from bcibroad.online.live import LiveDecoder
from bcibroad.online.lsl import LSLMarkers, LSLSource
from bcibroad.online.publisher import DecisionPublisher
from bcibroad.online.sources import Chunk, SignalSource
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

#: A command is withdrawn after this many seconds without a sample.
STALL_SECONDS = 0.5
#: A decision that is this many seconds behind the source's usual latency gives no command.
LATE_SECONDS = 1.0
#: The usual latency may grow by this fraction of the elapsed time, as with a slow clock.
MAX_CLOCK_DRIFT = 0.1


def decode_stream(
    live: LiveDecoder,
    source: str | SignalSource,
    *,
    name: str = "bcibroad",
    markers: str | None = None,
    events: Events = None,
    channels: Sequence[str] = (),
    unit: str | None = None,
    timeout: float = 10.0,
    duration: float = math.inf,
) -> Generator[Decision]:
    """Decode a live source, as ``bcibroad stream`` does.

    Parameters
    ----------
    live : LiveDecoder
        Its input is configured for the source.
    source : str or SignalSource
        The name or source id of an LSL stream, or an open source, such as a `BoardSource`.
    name : str, default="bcibroad"
        The name to publish the decisions under.
    markers : str, optional
        An LSL stream of cues, to answer in cued mode and to learn from with ``learn=True``.
    events : list of str or dict, optional
        Its markers, if they are not the training markers. In cued mode they need no class.
    channels : sequence of str, optional
        Names for all of the LSL stream's channels, in place of its own.
    unit : {"V", "mV", "uV", "nV"}, optional
        In place of the unit that the LSL stream declares.
    timeout : float, default=10
        Seconds to search for each stream at the start.
    duration : float, default=inf
        Seconds to run.

    Yields
    ------
    decision : Decision
        After it has been published.

    Examples
    --------
    >>> for decision in decode_stream(LiveDecoder(model), "eeg"):  # doctest: +SKIP
    ...     if decision.event:
    ...         print(decision.event)
    """
    if not duration > 0:
        raise InputError(f"`duration` must be greater than 0 seconds, got {duration!r}.")
    if name == (source if isinstance(source, str) else source.name):
        raise InputError(f"`name` must differ from the name of the source, got {name!r}.")
    classes = _resolve_marker_classes(live, events)
    with ExitStack() as stack:
        publisher = stack.enter_context(closing(DecisionPublisher(name, live.model.classes)))
        if isinstance(source, str):
            source = LSLSource(
                source, timeout=timeout, channels=channels, unit=unit, ch_names=live.model.ch_names
            )
            stack.callback(source.close)
        decoder = SourceDecoder(live, source)
        cues = stack.enter_context(closing(LSLMarkers(markers, timeout))) if markers else None
        logger.info('Decoding "%s", and publishing as "%s".', source.name, name)
        deadline = source.get_time() + duration
        while source.get_time() < deadline:
            chunk = source.pull(min(live.step, STALL_SECONDS) / 2)
            new_markers = cues.pull_markers() if cues else []
            for index, label in label_markers(new_markers, classes):
                if label in live.model.classes:
                    live.mark(label, new_markers[index].onset)
                else:
                    live.cue(new_markers[index].onset)
            for decision in decoder.decode(chunk):
                publisher.publish(decision)
                yield decision


class SourceDecoder:
    """Feeds the chunks of `source` to `live`, and never lets a stale command stand."""

    def __init__(self, live: LiveDecoder, source: SignalSource) -> None:
        live.configure_input(_resolve_channel_names(live.model, source), source.sfreq)
        self._live, self._source = live, source
        self._last_sample_time = self._last_decision_time = source.get_time()
        self._usual_latency, self._command = math.inf, NONE

    def decode(self, chunk: Chunk) -> list[Decision]:
        """Return the decisions for `chunk`, or those of a stall if it is empty."""
        live, now = self._live, self._source.get_time()
        if chunk.is_new_connection:
            self._usual_latency = math.inf
            live.reset()
        decisions, silence = (
            live.push(chunk.samples, chunk.timestamps),
            now - self._last_sample_time,
        )
        if len(chunk.timestamps):
            usual = self._usual_latency + MAX_CLOCK_DRIFT * min(silence, STALL_SECONDS)
            decisions = [
                replace(each, command=NONE, event=None, status="late", evidence=None, control=None)
                if now - each.time > usual + LATE_SECONDS and each.status in USABLE_STATUSES
                else each
                for each in decisions
            ]
            self._usual_latency = min(usual, now - chunk.timestamps[-1])
            self._last_sample_time = now
        elif silence > STALL_SECONDS or not self._source.is_connected:
            is_first = self._last_decision_time <= self._last_sample_time
            if is_first or now - self._last_decision_time >= live.step:
                decisions = [Decision(now, status="no signal")]
        for decision in decisions:
            # A command that was withdrawn by a stall starts again.
            if decision.command not in (NONE, self._command) and live.mode == "self-paced":
                decision.event = decision.command
            self._command, self._last_decision_time = decision.command, now
        return decisions


def _resolve_channel_names(model: Model, source: SignalSource) -> Sequence[str]:
    """Take unnamed channels in the model's order only if the model's have no names either."""

    def is_numbered(names: Sequence[str]) -> bool:
        return all(name.removeprefix("Channel ").isdecimal() for name in names)

    if not is_numbered(source.ch_names) or set(source.ch_names) & set(model.ch_names):
        return source.ch_names
    if is_numbered(model.ch_names) and len(source.ch_names) == len(model.ch_names):
        return model.ch_names
    raise InputError(
        f"{source.name} does not name its {len(source.ch_names)} channels, and the model needs "
        f"{format_list(model.ch_names)}. Name all of the source's, in its order, with `channels`."
    )


def _resolve_marker_classes(live: LiveDecoder, events: Events) -> Mapping[str, str]:
    model = live.model
    classes = parse_events(events) or {name: name for name in model.classes} | dict(model.events)
    unknown = {
        label
        for marker, label in classes.items()
        if label not in model.classes and not (live.mode == "cued" and label == marker)
    }
    if unknown:
        raise InputError(
            f"The model has no class {format_list(sorted(unknown))}. It has "
            f"{format_list(model.classes)}. Write each of `events` as MARKER=CLASS."
        )
    return classes
