"""What all activities of a session share: the source, the files, the model and the page."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bcibroad.models.model import Model
from bcibroad.online.live import LiveDecoder, Mode
from bcibroad.online.sources import SignalSource
from bcibroad.session.directory import SessionDirectory
from bcibroad.session.game import assign_directions
from bcibroad.session.recorder import Recorder
from bcibroad.session.server import SessionServer
from bcibroad.session.simulation import SimulatedSource


@dataclass
class SessionContext:
    source: SignalSource
    directory: SessionDirectory
    server: SessionServer
    classes: Sequence[str]
    #: The name of the LSL stream of decisions.
    stream_name: str
    model: Model | None = None
    false_rate: float = 1.0
    #: Runs training and scoring, so that recording never waits for them.
    executor: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    #: Everything that the page displays, apart from traces and feedback.
    state: dict[str, Any] = field(default_factory=dict)
    recorder: Recorder = field(init=False)
    _run_name: str | None = field(init=False, default=None)

    @property
    def simulated(self) -> bool:
        return self.directory.simulated

    @property
    def directions(self) -> dict[str, str]:
        return assign_directions(self.classes)

    def update_state(self, **fields: Any) -> None:
        """Send the fields that have changed to the page."""
        changes = {key: value for key, value in fields.items() if self.state.get(key) != value}
        if changes:
            self.state |= changes
            self.send_to_page("state", **changes)

    def send_to_page(self, message_type: str, **fields: Any) -> None:
        self.server.send_message("/page", {"type": message_type, **fields})

    def set_imagery(self, direction: str | None) -> None:
        """Tell a simulated subject what to imagine."""
        if isinstance(self.source, SimulatedSource):
            self.source.imagery = direction

    def make_live_decoder(self, *, mode: Mode, learn: bool = False) -> LiveDecoder:
        assert self.model
        return LiveDecoder(self.model, mode=mode, learn=learn)

    def start_recording(self, run_name: str, *, is_uncued: bool) -> None:
        """Continue in a new file, unless the current one has this name."""
        if run_name != self._run_name:
            self.stop_recording()
            path = self.directory.make_path(f"{run_name}.vhdr", is_uncued=is_uncued)
            source = self.source
            self.recorder = Recorder(path, source.ch_names, source.sfreq, simulated=self.simulated)
            self._run_name = run_name

    def stop_recording(self) -> None:
        if self._run_name is not None:
            self._run_name = None
            self.recorder.close()
            self.directory.archive_run(self.recorder.path)
