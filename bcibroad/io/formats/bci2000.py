"""BCI2000's ``.dat`` files (Technical Reference: BCI2000 File Format).

MNE's reader ignores the gains, the channel names, and every state but StimulusCode.
"""

import re
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from bcibroad.data.channels import MARKERS
from bcibroad.data.limits import check_channel_count
from bcibroad.io.contents import Channel, Contents
from bcibroad.io.options import ReadOptions
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError

_SAMPLE_TYPES = {"int16": "<i2", "int32": "<i4", "float32": "<f4"}
#: The states that hold the cue in BCI2000's cursor task and in its stimulus presentation.
_CUE_STATES = ("TargetCode", "StimulusCode")
_STATE = re.compile(r"(\S+) +(\d+) +\d+ +(\d+) +(\d+)")
_PARAMETER = re.compile(r"\S+ +\S+ +(\S+)=(.*)")
_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(\w*)")
_MAX_HEADER_BYTES = 2**26


def read(path: Path, options: ReadOptions) -> Contents:
    """Open a BCI2000 file. MNE gets any other ``.dat`` file, such as Curry's or Persyst's."""
    with path.open("rb") as file:
        sizes = dict(re.findall(r"(\w+)= *(\S+)", file.readline(256).decode("latin-1")))
        if "HeaderLen" not in sizes:
            from bcibroad.io.formats import mne_files

            return mne_files.read(path, options)
        header_size = int(sizes["HeaderLen"])
        header = file.read(max(0, min(header_size, _MAX_HEADER_BYTES) - file.tell()))
    n_channels = int(sizes["SourceCh"])
    check_channel_count(path.name, n_channels)
    state_size = int(sizes.get("StatevectorLen") or sizes["StateVectorLength"])
    sample_type = _SAMPLE_TYPES[sizes.get("DataFormat", "int16")]
    frame = np.dtype([("signal", sample_type, (n_channels,)), ("states", "u1", (state_size,))])
    n_samples, remainder = divmod(path.stat().st_size - header_size, frame.itemsize)
    if n_samples < 1 or remainder:
        raise InputError(f"{path.name} is truncated: it does not end with a complete sample.")
    lines = [line.strip() for line in header.decode("latin-1").splitlines()]
    parameters = {
        match[1]: match[2].partition("//")[0] for match in map(_PARAMETER.fullmatch, lines) if match
    }

    def read_signal(start: int, stop: int) -> Array:
        offset = header_size + start * frame.itemsize
        return np.fromfile(path, frame, stop - start, offset=offset)["signal"].T

    def read_channel(index: int) -> Array:
        return np.memmap(path, frame, "r", header_size)["signal"][:, index].astype(float)

    def read_state(bit_count: int, byte: int, bit: int) -> Array:
        states = np.memmap(path, frame, "r", header_size)["states"]
        words = np.zeros(n_samples, np.int64)
        for index, column in enumerate(states[:, byte : byte + (bit + bit_count + 7) // 8].T):
            words |= column.astype(np.int64) << 8 * index
        return words >> bit & (1 << bit_count) - 1

    channels = _make_channels(parameters, n_channels, options.encoding)
    for index, channel in enumerate(channels):
        channel.read_values = partial(read_channel, index)
    channels += [
        Channel(
            match[1],
            "stim",
            role=MARKERS if match[1] in _CUE_STATES else "state",
            is_signal=False,
            read_values=partial(read_state, *map(int, match.groups()[1:])),
        )
        for match in map(_STATE.fullmatch, lines)
        if match
    ]
    rate = _QUANTITY.search(parameters.get("SamplingRate", ""))
    return Contents(
        channels=channels,
        sfreq=float(rate[1]) * (1000 if rate[2] == "kHz" else 1) if rate else None,
        n_samples=n_samples,
        read=read_signal,
    )


def _make_channels(parameters: dict[str, str], count: int, encoding: str | None) -> list[Channel]:
    names = _parse_list(parameters.get("ChannelNames", ""))
    gains = _parse_list(parameters.get("SourceChGain", ""))
    offsets = _parse_list(parameters.get("SourceChOffset", ""))
    channels = []
    for index in range(count):
        name, gain_text, offset_text = (
            items[index] if index < len(items) else "" for items in (names, gains, offsets)
        )
        channel = Channel("" if name == "%" else unquote(name, encoding or "utf-8"))
        # The signal is (stored - offset) * gain, in microvolts unless the gain has a unit.
        if gain := _QUANTITY.fullmatch(gain_text):
            channel.gain, channel.unit = float(gain[1]), gain[2].replace("mu", "u") or "uV"
        if offset := _QUANTITY.fullmatch(offset_text):
            channel.offset = -float(offset[1]) * channel.gain
        channels.append(channel)
    return channels


def _parse_list(text: str) -> list[str]:
    """Return the values of a list parameter, which follow their count or their labels in braces."""
    match = re.match(r"\s*(?:(\d+)|\{([^}]*)\})(.*)", text)
    return match[3].split()[: int(match[1] or len(match[2].split()))] if match else []
