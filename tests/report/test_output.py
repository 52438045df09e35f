import errno
import subprocess
import sys

import pytest

from bcibroad import InputError
from bcibroad.report.output import check_writable, stage_output


def write_files(directory, files, **options):
    with stage_output(directory, **options) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).parent.mkdir(exist_ok=True)
            (staging_directory / name).write_text(text)


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_earlier_output_is_archived_and_other_files_stay(tmp_path):
    earlier = {"report.html": ">figures/a.svg", "figures/a.pdf": "1", "controls.csv": "1"}
    unrelated = {"notes.txt": "1", "figures/custom.pdf": "1"}
    write_files(tmp_path, earlier | unrelated)
    write_files(tmp_path, {"report.html": "2"})
    archived = {f"previous-1/{name}": text for name, text in earlier.items()}
    assert read_files(tmp_path) == archived | unrelated | {"report.html": "2"}


def test_equal_output_and_replaced_output_are_not_archived(tmp_path):
    write_files(tmp_path, {"a.csv": "1"})
    write_files(tmp_path, {"a.csv": "1"})
    write_files(tmp_path, {"a.csv": "2"}, replace=True)
    assert read_files(tmp_path) == {"a.csv": "2"}


def test_a_full_disk_names_the_directory_and_keeps_the_earlier_output(tmp_path):
    write_files(tmp_path, {"a.csv": "1"})

    def write_until_full():
        with stage_output(tmp_path) as staging_directory:
            (staging_directory / "a.csv").write_text("2")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space") as caught:
        write_until_full()
    assert caught.value.filename == str(tmp_path)
    assert read_files(tmp_path) == {"a.csv": "1"}


def test_the_staging_directory_of_a_killed_process_is_removed(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        abandoned = tmp_path / f".draft-{process.pid}-0123abcd"
    abandoned.mkdir()
    (abandoned / "results.csv").write_text("partial")
    write_files(tmp_path, {"a.csv": "1"})
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]


def test_a_file_is_refused_as_the_output_directory(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="`out` must be a directory"):
        check_writable(tmp_path / "out")
