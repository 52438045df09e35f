"""The table of file formats, and the steps that all of them share."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from bcibroad.data import limits
from bcibroad.data.recording import Recording, StoredEpochs
from bcibroad.io.building import build_recording
from bcibroad.io.options import ReadOptions
from bcibroad.io.sidecars import apply_bids_tables
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import wrap_read_errors


class Reader(NamedTuple):
    """A module in `bcibroad.io.formats` with ``read(path, options) -> Contents``."""

    module: str
    suffixes: tuple[str, ...]
    reads_whole_file: bool = False


READERS = (
    Reader("edf", (".edf", ".bdf")),
    Reader("gdf", (".gdf",)),
    Reader("bci2000", (".dat",)),
    Reader("text", (".csv", ".tsv", ".txt"), reads_whole_file=True),
    Reader("easy", (".easy",), reads_whole_file=True),
    Reader("xdf", (".xdf",), reads_whole_file=True),
    Reader("arrays", (".npz", ".mat"), reads_whole_file=True),
)
_DEFAULT_READER = Reader("mne_files", ())
_DIRECTORY_SUFFIXES = (".mff", ".mefd", ".ds")


def read_file(path: Path, name: str, options: ReadOptions) -> Recording | StoredEpochs:
    """Open a file of any format on all its channels. Messages call it ``name``."""
    suffix = path.suffix.lower()
    reader = next((reader for reader in READERS if suffix in reader.suffixes), _DEFAULT_READER)
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        raise InputError(f"{path} does not exist: no such file. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if path.is_dir() and suffix not in _DIRECTORY_SUFFIXES:
        raise InputError(f"{path} is a directory. Name the files in it, or pass it as `bids`.")
    if not size:
        raise InputError(f"{path} is empty. Record or copy it again.")
    max_size = limits.MAX_WHOLE_FILE_BYTES if reader.reads_whole_file else limits.MAX_FILE_BYTES
    limits.check_file_size(name, size, max_size)
    with wrap_read_errors(name):
        contents = import_module(f"bcibroad.io.formats.{reader.module}").read(path, options)
        apply_bids_tables(contents, path, options.encoding)
        recording = build_recording(contents, name, options)
    if isinstance(recording, Recording):  # Its samples are read later, and that can fail too.
        return replace(recording, read=wrap_read_errors(name)(recording.read))
    return recording
