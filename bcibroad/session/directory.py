"""The layout of a session's output directory. Files are numbered, and never replaced."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bcibroad.data.recording import SIMULATED
from bcibroad.utils.errors import InputError

#: Recordings without cues go here, so that the pattern ``*.vhdr`` matches only cued runs.
UNCUED_DIRECTORY = "uncued"
#: The BrainVision marker type of a cue.
CUE_MARKER_TYPE = "Stimulus"
_NUMBERED_NAME = re.compile(r"(\d{3,})-[a-z]+\.\w+")


class SessionDirectory:
    """The recordings and models of one subject's sessions.

    Parameters
    ----------
    path : Path
    simulated : bool
        Whether this session is simulated. Real and simulated sessions never share a directory.
    """

    def __init__(self, path: Path, *, simulated: bool) -> None:
        self.path, self.simulated = path.expanduser(), simulated
        if self.path.is_file():
            raise InputError(f"`out` must be a directory, but {path} is a file.")
        (self.path / UNCUED_DIRECTORY).mkdir(parents=True, exist_ok=True)
        for run in self._list_files(".vhdr"):
            if not _count_cues(run):  # A killed session did not archive it.
                self.archive_run(run)
            elif (SIMULATED in _read_markers(run)) != simulated:
                kinds = ("real", "simulated") if simulated else ("simulated", "real")
                raise InputError(
                    f"{path} holds {kinds[0]} EEG, which must not be mixed with this session's "
                    f"{kinds[1]} EEG. Choose another directory with `out`."
                )

    def make_path(self, name: str, *, is_uncued: bool = False) -> Path:
        """Return the path ``NNN-name``, with a number above those of all existing files."""
        parent = self.path / UNCUED_DIRECTORY if is_uncued else self.path
        return parent / f"{self.find_last_number() + 1:03d}-{name}"

    def find_last_number(self) -> int:
        paths = [*self.path.iterdir(), *(self.path / UNCUED_DIRECTORY).iterdir()]
        matches = filter(None, (_NUMBERED_NAME.match(path.name) for path in paths))
        return max((int(match[1]) for match in matches), default=0)

    def list_cued_runs(self, classes: Sequence[str]) -> list[Path]:
        """Return the headers of the recordings with a cue of one of ``classes``, oldest first."""
        return [path for path in self._list_files(".vhdr") if _count_cues(path).keys() & classes]

    def count_cues(self) -> Counter[str]:
        """Return the number of recorded cues of each class."""
        return sum(map(_count_cues, self._list_files(".vhdr")), Counter())

    def find_latest_model(self) -> Path | None:
        return next(reversed(self._list_files(".bci")), None)

    def archive_run(self, header_path: Path) -> None:
        """Move a closed recording to the uncued directory if it ended before its first cue."""
        if not _count_cues(header_path):
            for suffix in (".eeg", ".vmrk", ".vhdr"):
                path = header_path.with_suffix(suffix)
                path.rename(self.path / UNCUED_DIRECTORY / path.name)

    def _list_files(self, suffix: str) -> list[Path]:
        paths = [path for path in self.path.glob(f"*{suffix}") if _NUMBERED_NAME.match(path.name)]
        return sorted(paths, key=lambda path: int(path.name.partition("-")[0]))


def _read_markers(header_path: Path) -> str:
    return header_path.with_suffix(".vmrk").read_text("utf-8")


def _count_cues(header_path: Path) -> Counter[str]:
    return Counter(
        re.findall(rf"(?m)^Mk\d+={CUE_MARKER_TYPE},([^,]*),", _read_markers(header_path))
    )
