"""``bcibroad stream``."""

import json
import logging
import math
import sys
from contextlib import closing, suppress
from pathlib import Path

from bcibroad.cli.live_options import DEFAULT_SOURCE_FLAGS, LiveFlags, SourceFlags
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

_STATUS_MESSAGES = {
    "repaired": "Reconstructing {channels} from the other channels.",
    "bad_channels": "No command: too many channels are bad ({channels}).",
    "gap": "No command: the signal has a gap. If the source sends in bursts, raise `max_gap`.",
    "nan": "No command: the signal is NaN.",
    "flat": "No command: the signal is flat or railed.",
    "amplitude": "No command: the signal is over 100 times larger or smaller than in training.",
    "rate": "No command: the timestamps do not match the declared sampling rate.",
    "rejected": "No command: the signal exceeds the model's rejection threshold.",
    "unusual": "No command: the signal is unlike that of training.",
    "late": "No command: the samples arrive late.",
    "no signal": "No command: no samples arrive.",
}
#: Seconds before the same status is explained again.
_REPEAT_SECONDS = 30.0


def stream(
    model: Path,
    /,
    *,
    source_flags: SourceFlags = DEFAULT_SOURCE_FLAGS,
    name: str = "bcibroad",
    duration: float | None = None,
    max_gap: float = 0.25,
    markers: str | None = None,
    events: tuple[str, ...] = (),
    save: Path | None = None,
    live_flags: LiveFlags | None = None,
) -> None:
    """Decode an LSL stream or a headset, and publish the decisions on LSL and as JSON lines.

    Parameters
    ----------
    model
        A file that train has written.
    name
        The name of the stream of decisions. NAME-events has each command once, at its start.
    duration
        End after this many seconds. By default, at Ctrl-C.
    max_gap
        A longer jump in the timestamps, in seconds, is a gap.
    markers
        An LSL stream of cues, to learn from and, in cued mode, to answer.
    events
        Its markers, as MARKER=CLASS, if they are not the training markers. In cued mode, a MARKER
        with no class is answered but not learned from.
    save
        Where to save the model at the end, with what it has learned.
    """
    from bcibroad.models.detector import format_forecast
    from bcibroad.models.model import check_model_path, load_model
    from bcibroad.online.live import LiveDecoder
    from bcibroad.online.streaming import decode_stream

    live_flags = live_flags or LiveFlags()
    if (events or save or live_flags.mode == "cued") and not markers:
        raise InputError("`events`, `save` and `mode='cued'` need `markers`, a stream of cues.")
    live = LiveDecoder(load_model(model), max_gap=max_gap, learn=bool(markers), **vars(live_flags))
    output_path = None if save is None else check_model_path(save)
    if live.model.simulated:
        print("The model was trained on simulated data.", file=sys.stderr)
    if live.model.detector is None and live.mode == "self-paced":
        for line in format_forecast(live.model):
            logger.warning("%s", line)
    last_explained = dict.fromkeys(_STATUS_MESSAGES, -math.inf)
    try:
        with (
            suppress(KeyboardInterrupt),
            closing(source_flags.open_source(live.model.ch_names)) as source,
        ):
            decisions = decode_stream(
                live,
                source,
                name=name,
                markers=markers,
                events=events,
                timeout=source_flags.timeout,
                duration=math.inf if duration is None else duration,
            )
            with closing(decisions):
                for decision in decisions:
                    print(json.dumps(decision.to_dict(live.model.classes)), flush=True)
                    status, time = decision.status, decision.time
                    if status != "ok" and abs(time - last_explained[status]) > _REPEAT_SECONDS:
                        last_explained[status], channels = time, format_list(decision.bad_channels)
                        logger.warning("%s", _STATUS_MESSAGES[status].format(channels=channels))
    finally:
        # Saving comes first, as the terminal may have been closed.
        if output_path and live.n_learned:
            live.model.save(output_path, keep_previous=True)
            print(f"Wrote the model to {save}", file=sys.stderr)
        if markers:
            print(f"Learned from {live.n_learned} trials.", file=sys.stderr)
