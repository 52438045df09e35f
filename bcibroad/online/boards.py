"""EEG from a headset, read directly through BrainFlow."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bcibroad.io.channel_types import name_channels
from bcibroad.online.sources import SILENCE_SECONDS, Chunk, Reconnecting, rename_channels
from bcibroad.utils.errors import InputError
from bcibroad.utils.extras import import_extra
from bcibroad.utils.text import format_list

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.005
#: BrainFlow keeps this much signal between pulls.
BUFFER_SECONDS = 60


class BoardSource(Reconnecting[Any]):
    """A BrainFlow board, as a `SignalSource`.

    Parameters
    ----------
    board : str
        A name of ``brainflow.BoardIds`` in any case, with or without ``_board``, or its number.
    params : dict, optional
        Fields of ``brainflow.BrainFlowInputParams``, such as ``serial_port``.
    channels : sequence of str, optional
        Names for all of the board's EEG channels, in place of its default montage.
    """

    def __init__(
        self, board: str, *, params: Mapping[str, Any] | None = None, channels: Sequence[str] = ()
    ) -> None:
        brainflow = self._brainflow = import_extra("brainflow", "brainflow")
        brainflow.BoardShim.disable_board_logger()
        board_id = _parse_board(brainflow, board)
        try:
            self._board = brainflow.BoardShim(board_id, _parse_params(brainflow, params or {}))
            description = brainflow.BoardShim.get_board_descr(self._board.get_board_id())
            if not (rows := description.get("eeg_channels")):
                raise InputError(f"The board {board} has no EEG channel.")
            declared = description.get("eeg_names", "," * (len(rows) - 1)).split(",")
            names = rename_channels(f"The board {board}", declared, channels)
            self.ch_names = tuple(name_channels(names))
            self.sfreq = float(description["sampling_rate"])
            self._rows, self._time_row = rows, description["timestamp_channel"]
            self._start_session()
        except brainflow.BrainFlowError as error:
            raise InputError(
                f"The board {board} could not be opened ({error}). Switch it on, close other "
                "programs that use it, and check `serial_port` or `board_params`."
            ) from None
        super().__init__(board, self._board)
        self.is_simulated = self._board.get_board_id() == brainflow.BoardIds.SYNTHETIC_BOARD

    def pull(self, timeout: float = 0.0) -> Chunk:
        """Return the new samples in volts, waiting up to `timeout` seconds for the first."""
        is_new, deadline = self._maintain_connection(), time.monotonic() + timeout
        data = np.empty((max(*self._rows, self._time_row) + 1, 0))
        if self._attempt:  # The other thread has the board.
            self.connection = None
            time.sleep(timeout)
        else:
            with suppress(self._brainflow.BrainFlowError):  # Silence then starts a reconnection.
                while not self._board.get_board_data_count() and time.monotonic() < deadline:
                    time.sleep(POLL_SECONDS)
                data = self._board.get_board_data()
        if data.shape[1]:
            self._last_sample_time = time.monotonic()
        # BrainFlow gives microvolts, and Unix time.
        timestamps = data[self._time_row] - time.time() + self.get_time()
        return Chunk(data[self._rows] * 1e-6, timestamps, is_new)

    def close(self) -> None:
        """Release the board."""
        super().close()
        self._release_session()

    def _maintain_connection(self, is_regular: bool = True) -> bool:
        # Samples that wait in the buffer show that only our own pulls have paused.
        with suppress(self._brainflow.BrainFlowError):
            if not self._attempt and self._board.get_board_data_count():
                self._last_sample_time = time.monotonic()
        return super()._maintain_connection(is_regular)

    def _reconnect(self, old: Any) -> Any:
        if old is not None:
            logger.warning("Lost the board %s. Waiting for it to return.", self.name)
        self._release_session()
        try:
            self._start_session()
        except self._brainflow.BrainFlowError:
            time.sleep(SILENCE_SECONDS)
            return None
        return self._board

    def _start_session(self) -> None:
        self._board.prepare_session()
        self._board.start_stream(round(BUFFER_SECONDS * self.sfreq))

    def _release_session(self) -> None:
        with suppress(self._brainflow.BrainFlowError):
            self._board.release_session()


def _parse_board(brainflow: Any, board: str) -> int:
    boards = {
        each.name.casefold().replace("_board", ""): each.value
        for each in brainflow.BoardIds
        if each != brainflow.BoardIds.NO_BOARD
    }
    key = str(board).strip().casefold()
    if key in map(str, boards.values()):
        return int(key)
    if (key := key.replace("-", "_").replace(" ", "_").replace("_board", "")) not in boards:
        raise InputError(f"`board` must be one of {', '.join(sorted(boards))}; got {board!r}.")
    return boards[key]


def _parse_params(brainflow: Any, values: Mapping[str, Any]) -> Any:
    params = brainflow.BrainFlowInputParams()
    for name, value in values.items():
        if name not in vars(params):
            known = format_list(vars(params), 20)
            raise InputError(f"`board_params` has no field {name!r}. The fields are {known}.")
        try:
            setattr(params, name, type(getattr(params, name))(value))
        except ValueError:
            raise InputError(f"{name} in `board_params` must be an integer: {value!r}.") from None
    return params
