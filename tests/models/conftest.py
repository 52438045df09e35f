import mne
import pytest


@pytest.fixture
def write_modified(files, tmp_path):
    """Return a function that saves the later recording after `modify(raw)`."""

    def write_modified(modify):
        raw = mne.io.read_raw(files / "later_raw.fif", preload=True, verbose="error")
        with mne.use_log_level("error"):
            modify(raw)
            raw.save(tmp_path / "changed_raw.fif")
        return tmp_path / "changed_raw.fif"

    return write_modified
