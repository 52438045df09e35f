"""Write a model or a table of predictions without losing an existing file."""

import logging
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path

from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths, write_atomically

logger = logging.getLogger(__name__)


def check_destination(file: FilePath, description: str, is_ours: Callable[[Path], bool]) -> Path:
    """Resolve `file`, or raise `InputError` if it is not writable or holds foreign content."""
    (path,) = normalize_paths(file)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name a file to write.")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise InputError(
            f"{path} exists and is not {description}, so it is kept. Choose another name."
        )
    path = path.resolve()  # Write through a symbolic link instead of replacing it.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise InputError(f"{file} cannot be written: {error.strerror}.") from error
    return path


def write_output(path: Path, content: bytes, *, keep_previous: bool = True) -> None:
    """Write `path` atomically, after copying other content in it to ``NAME.previous-N.SUFFIX``."""
    if keep_previous and path.is_file() and (previous := path.read_bytes()) not in (b"", content):
        candidates = (path.with_stem(f"{path.stem}.previous-{number}") for number in count(1))
        backup = next(each for each in candidates if not each.exists(follow_symlinks=False))
        write_atomically(backup, previous)
        logger.info("The earlier %s is kept as %s.", path.name, backup.name)
    write_atomically(path, content)
