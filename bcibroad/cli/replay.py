"""``bcibroad replay``."""

from contextlib import suppress
from pathlib import Path

from bcibroad.cli.read_options import DEFAULT_READ_FLAGS, ReadFlags


def replay(
    file: Path,
    /,
    *,
    name: str = "replay",
    speed: float = 1.0,
    repeat: bool = False,
    wait: float = 0.0,
    read_options: ReadFlags = DEFAULT_READ_FLAGS,
) -> None:
    """Play a recording as an LSL stream, to try a model with no headset.

    Parameters
    ----------
    file
        A continuous recording.
    name
        The name of the stream. Its markers are sent as NAME-markers.
    speed
        How many times faster than real time.
    repeat
        Start again at the end, until Ctrl-C.
    wait
        Wait up to this many seconds for a consumer, so that it misses nothing.
    """
    from bcibroad.io.loading import read_recording
    from bcibroad.online.player import play_recording

    recording = read_recording(file, **vars(read_options))
    with suppress(KeyboardInterrupt):
        play_recording(recording, name, speed=speed, repeat=repeat, wait=wait)
