"""The groups of options that ``stream`` shares with ``predict --sliding`` and ``session``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from bcibroad.utils.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from bcibroad.online.sources import SignalSource


@Parameter(name="*", group="Live decoding")
@dataclass(kw_only=True, frozen=True)
class LiveFlags:
    """
    Parameters
    ----------
    mode
        Give a command whenever the evidence suffices, answer each cue once, or give only a smooth
        control signal.
    false_rate
        False activations a minute of rest. By default 1. More give more hits, sooner.
    step
        Seconds between decisions.
    threshold
        For a model with no calibrated false rate, the probability that a class needs: by default
        0.7, or 0.9 without gates. For any other, values above 0.7 tighten the detector.
    dwell
        Seconds for which a command is held back. By default 0, or 0.5 for a model with no
        calibrated false rate.
    recentre
        Align on the past signal, to follow drift. By default, as the model says.
    """

    mode: Literal["self-paced", "cued", "continuous"] = "self-paced"
    false_rate: float | None = None
    step: float = 0.1
    threshold: float | None = None
    dwell: float | None = None
    recentre: Annotated[bool | None, Parameter(negative="--no-recentre")] = None


@Parameter(name="*", group="Source")
@dataclass(kw_only=True, frozen=True)
class SourceFlags:
    """
    Parameters
    ----------
    source
        The name, or the source id, of an LSL stream of EEG.
    board
        A headset to read through BrainFlow, such as cyton, muse_2 or synthetic.
    serial_port
        The board's port, such as COM3 or /dev/ttyUSB0.
    board_params
        Other fields of BrainFlowInputParams, each as NAME=VALUE.
    channels
        Names for all of the source's channels, in its order, in place of its own.
    unit
        V, mV or uV, in place of what the LSL stream declares.
    timeout
        Seconds to search for an LSL stream at the start. One that is lost later is waited for.
    """

    source: str | None = None
    board: str | None = None
    serial_port: str | None = None
    board_params: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    unit: str | None = None
    timeout: float = 10.0

    def open_source(self, ch_names: Sequence[str] | None = None) -> SignalSource:
        """Connect to the source. Of an LSL stream, take `ch_names`, or by default its EEG."""
        from bcibroad.online.boards import BoardSource
        from bcibroad.online.lsl import LSLSource

        params = dict(each.partition("=")[::2] for each in self.board_params)
        if self.serial_port:
            params["serial_port"] = self.serial_port
        if self.source and not (self.board or params):
            return LSLSource(
                self.source,
                timeout=self.timeout,
                channels=self.channels,
                unit=self.unit,
                ch_names=ch_names,
            )
        if self.board and not (self.source or self.unit):
            return BoardSource(self.board, params=params, channels=self.channels)
        raise InputError(
            "Give either `source` (with `unit`, if needed) or `board` (with `serial_port` and "
            "`board_params`, if needed)."
        )


DEFAULT_SOURCE_FLAGS = SourceFlags()
