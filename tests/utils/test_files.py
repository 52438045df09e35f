import errno
import os
import subprocess
import sys

import pytest

from bcibroad.utils.files import make_temporary_path, write_atomically


def test_a_failed_write_keeps_the_old_file_and_names_its_path(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_atomically(path := tmp_path / "model.bci", b"old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"model\.bci'$"):
        write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_the_next_write_removes_only_the_partial_file_of_a_killed_process(tmp_path):
    script = (
        "import os, pathlib; from bcibroad.utils.files import write_atomically; "
        "os.fsync = os._exit; write_atomically(pathlib.Path('model.bci'), b'lost')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=60)
    assert len(list(tmp_path.iterdir())) == 1
    in_progress = make_temporary_path(tmp_path, ".model.bci.partial-")
    in_progress.touch()
    write_atomically(path := tmp_path / "model.bci", b"new")
    assert set(tmp_path.iterdir()) == {path, in_progress}
