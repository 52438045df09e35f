"""``bcibroad inspect``: show the contents of a recording."""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from bcibroad.cli.messages import translate_parameters
from bcibroad.cli.read_options import DEFAULT_READ_FLAGS, ReadFlags
from bcibroad.utils.text import escape_control_characters, format_list

if TYPE_CHECKING:
    from bcibroad.data.recording import Recording, StoredEpochs

_HEADING_WIDTH = 11


def inspect(file: Path, /, *, read_options: ReadFlags = DEFAULT_READ_FLAGS) -> None:
    """Show a recording's channels, rate, length and markers, and suggest the --events to use.

    Parameters
    ----------
    file
        A recording, or a file of epochs.
    """
    from bcibroad.data.markers import count_markers
    from bcibroad.io.inspection import inspect_file

    inspection = inspect_file(file, read_options)
    recording = inspection.recording
    _print_field("File", recording.name + (" (simulated data)" if recording.simulated else ""))
    unknown_rate = "not declared in the file: give it with --sfreq"
    _print_field("Rate", f"{recording.sfreq:g} Hz" if inspection.has_sfreq else unknown_rate)
    _print_field("Length", _format_length(recording, inspection.has_sfreq))
    eeg = [name for name in recording.ch_names if name not in recording.left_out_channels]
    _print_field("Channels", f"{len(eeg)} EEG: {', '.join(eeg)}" if eeg else "no usable EEG")
    for heading, reasons in (
        ("Left out", recording.left_out_channels),
        ("Suspect", inspection.suspect_channels),
    ):
        for reason in dict.fromkeys(reasons.values()):
            names = (name for name in reasons if reasons[name] == reason)
            _print_field(heading, f"{format_list(names, 64)} ({reason})")
    counts = count_markers(recording.markers)
    _print_field("Markers", format_list((f"{k} ({n})" for k, n in counts.items()), 60) or "none")
    for note in inspection.notes:
        _print_field("Note", translate_parameters(note))
    words = [
        word
        for option, values in inspection.suggested_options.items()
        for word in (f"--{option.replace('_', '-')}", *values)
    ]
    if words:  # On one line, to be copied.
        print(f"{'Suggested':<{_HEADING_WIDTH}}{escape_control_characters(shlex.join(words))}")


def _format_length(recording: Recording | StoredEpochs, has_sfreq: bool) -> str:
    from bcibroad.data.recording import Recording

    if isinstance(recording, Recording):
        text = f"{recording.n_samples} samples"
        details = f", {recording.n_samples / recording.sfreq:.1f} s"
        counts = {"gaps": len(recording.discontinuities), "BAD spans": len(recording.bad_spans)}
        details += "".join(f"; {kind}: {count}" for kind, count in counts.items() if count)
    else:
        n_epochs, _, n_times = recording.X.shape
        text, tmax = f"{n_epochs} epochs of {n_times} samples", n_times / recording.sfreq
        details = f", from {recording.tmin:g} to {recording.tmin + tmax:g} s after the cue"
    return text + details if has_sfreq else text


def _print_field(heading: str, text: str) -> None:
    lines = textwrap.wrap(escape_control_characters(text), 88, break_on_hyphens=False)
    print(f"{heading:<{_HEADING_WIDTH}}" + ("\n" + " " * _HEADING_WIDTH).join(lines))
