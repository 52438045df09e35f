import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent
pytest_plugins = ["tests.fixtures.recordings", "tests.fixtures.models"]

# The workers of pytest-xdist already use every core. This precedes the import of NumPy.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real recordings. Tests that need it skip when it is absent."""
    directory = Path(os.environ.get("BCIBROAD_DATA", ROOT.parent / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("no real recordings: set BCIBROAD_DATA (see docs/contributing.md)")
    return directory


@pytest.fixture(scope="session", autouse=True)
def isolated_settings(tmp_path_factory):
    """Keep tests away from the user's MNE directories, and LSL discovery on loopback."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("_MNE_FAKE_HOME_DIR", str(home))
        patch.setenv("MNE_DATA", str(home))
        patch.setenv("MOABB_RESULTS", str(home))
        patch.setenv("LSLAPICFG", str(ROOT / "tests" / "lsl_api.cfg"))
        patch.setenv("BCIBROAD_IVA_SITE", "unset://")  # Fails before any connection is made.
        yield


@pytest.fixture(scope="session", autouse=True)
def default_signal_handlers():
    """Undo what nohup or a background job ignores, since tests send these signals to commands."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if os.name == "posix":
        signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def doctest_directory(request):
    """Run each docstring example in an empty directory, since some write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
