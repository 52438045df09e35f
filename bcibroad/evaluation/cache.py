"""Finished tasks on disk, each under a digest of its data, options and code."""

import json
from contextlib import suppress
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.datasets.sources import compute_digest
from bcibroad.evaluation.metrics import RunResult
from bcibroad.evaluation.protocols import GridSearchResult
from bcibroad.evaluation.subject_info import SubjectInfo
from bcibroad.evaluation.tasks import TaskResult
from bcibroad.evaluation.time_course import TimeCourse
from bcibroad.utils.files import write_atomically

LIBRARIES = ("bcibroad", "numpy", "scipy", "scikit-learn", "pyriemann", "mne", "pyxdf")
_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (TaskResult, RunResult, GridSearchResult, SubjectInfo, TimeCourse, Preprocessing)
}


@cache
def get_library_versions() -> dict[str, str]:
    """Return the versions of the libraries that scores depend on."""
    return {name: version(name) for name in LIBRARIES}


@cache
def compute_code_fingerprint() -> str:
    """Return a digest of this package's source and of its libraries' versions."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return compute_digest(get_library_versions(), files=files)


class ResultCache:
    """Task results as JSON files, so that reading someone else's directory runs no code."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def load(self, key: str) -> TaskResult | None:
        """Return the saved result, or None if it is absent or damaged."""
        with suppress(FileNotFoundError, ValueError, TypeError, KeyError):
            result = json.loads((self.directory / f"{key}.json").read_bytes(), object_hook=_decode)
            return result if isinstance(result, TaskResult) else None
        return None

    def save(self, key: str, result: TaskResult) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        text = json.dumps(result, default=_encode)
        write_atomically(self.directory / f"{key}.json", text.encode())


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {"__array__": value.tolist()}
    attributes = {field.name: getattr(value, field.name) for field in fields(value)}
    return {"__type__": type(value).__name__, **attributes}


def _decode(record: dict[str, Any]) -> Any:
    if "__array__" in record:
        return np.array(record["__array__"])
    if "__type__" not in record:
        return record
    kind = _TYPES[record.pop("__type__")]
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in record.items()})
