"""Path normalization and atomic writes."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from uuid import uuid4

type FilePath = str | os.PathLike[str]


def normalize_paths(files: FilePath | Iterable[FilePath]) -> tuple[Path, ...]:
    """Return one path or several as a tuple, with ``~`` expanded."""
    paths = [files] if isinstance(files, str | os.PathLike) else files
    # Path.expanduser raises for an unknown user, but a file name may start with a tilde.
    return tuple(Path(os.path.expanduser(path)) for path in paths)  # noqa: PTH111


def make_temporary_path(directory: Path, prefix: str) -> Path:
    """Return an unused path that carries this process's ID, for `find_abandoned_paths`."""
    return directory / f"{prefix}{os.getpid()}-{uuid4().hex[:8]}"


def find_abandoned_paths(directory: Path, prefix: str) -> list[Path]:
    """Return the paths of `make_temporary_path` whose process no longer runs."""
    import psutil

    abandoned = []
    for path in directory.glob(f"{glob.escape(prefix)}*-????????"):
        process_id = path.name.removeprefix(prefix).partition("-")[0]
        if process_id.isdecimal() and not psutil.pid_exists(int(process_id)):
            abandoned.append(path)
    return abandoned


def write_atomically(path: Path, content: bytes) -> None:
    """Replace ``path`` in one step, so that a crash leaves the old file or the new one."""
    prefix = f".{path.name[:50]}.partial-"
    temporary_path = make_temporary_path(path.parent, prefix)
    try:
        for abandoned_path in find_abandoned_paths(path.parent, prefix):
            abandoned_path.unlink(missing_ok=True)
        with temporary_path.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        temporary_path.unlink(missing_ok=True)
