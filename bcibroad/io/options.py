"""Options that supply what a file does not declare, or declares wrongly."""

from collections.abc import Sequence
from dataclasses import dataclass

from bcibroad.data.units import check_sfreq_and_unit
from bcibroad.utils.errors import InputError
from bcibroad.utils.files import FilePath, normalize_paths


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read recordings. See `bcibroad.load_trials` for the meaning of each field."""

    channels: Sequence[str] | None = None
    sfreq: float | None = None
    unit: str | None = None
    labels: FilePath | Sequence[FilePath] | None = None
    marker_column: str | Sequence[str] | None = None
    stream: str | None = None
    encoding: str | None = None
    drop_rejected: bool = False

    def __post_init__(self) -> None:
        check_sfreq_and_unit(self.sfreq, self.unit)
        for field in ("channels", "marker_column"):
            value = getattr(self, field)
            names = [value] if isinstance(value, str | int) else () if value is None else value
            object.__setattr__(self, field, tuple(map(str, names)) or None)
        # Absolute, because a worker process may have another working directory.
        paths = tuple(path.absolute() for path in normalize_paths(self.labels or ()))
        object.__setattr__(self, "labels", paths or None)
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(
                f"`encoding` must name a text encoding such as cp1252, gbk or utf-16, "
                f"got {self.encoding!r}."
            ) from None


DEFAULT_READ_OPTIONS = ReadOptions()
