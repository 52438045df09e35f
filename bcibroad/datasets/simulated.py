"""Simulated subjects as a source of data."""

from dataclasses import dataclass, replace

from bcibroad.data.demo import CLASSES, simulate_recording
from bcibroad.data.gathering import epoch_recordings
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.trials import Trials
from bcibroad.datasets.sources import Source, assign_sessions, compute_digest


@dataclass(frozen=True)
class DemoSource(Source):
    """A simulated subject: 120 training trials, and 80 test trials from a second session."""

    name: str = "demo"
    seed: int = 0
    simulated = True

    def load(self, preprocessing: Preprocessing) -> Trials:
        recordings = (
            simulate_recording(n_trials, seed=self.seed, session=session)
            for session, n_trials in enumerate((120, 80))
        )
        trials = epoch_recordings(recordings, CLASSES[:2], preprocessing)
        return replace(assign_sessions(trials, ("1", "2")), is_test=trials.file == 1)

    def compute_fingerprint(self) -> str:
        return compute_digest("demo", self.seed)
