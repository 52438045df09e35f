"""The description of a subject's trials that tables and figures are made from."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from sklearn.utils import gen_batches

from bcibroad.data.preprocessing import Preprocessing
from bcibroad.datasets.iva import IvaSource
from bcibroad.datasets.sources import Source
from bcibroad.evaluation.metrics import RunResult
from bcibroad.evaluation.sources import is_preprocessed
from bcibroad.evaluation.subject import Subject
from bcibroad.evaluation.time_course import TimeCourse
from bcibroad.utils.arrays import Array


@dataclass(frozen=True, kw_only=True)
class SubjectInfo:
    """A subject's trials without their signals. Undocumented attributes are those of `Trials`.

    Attributes
    ----------
    classes, y_encoded, notes
        As in `Subject`.
    block_count : int
    origin : str
        The public data set, if any.
    is_iva, is_preprocessed : bool
        Whether the subject is one of IVa's, and whether the user passed finished `Trials`.
    frequencies : ndarray of shape (n_frequencies,)
    spectra : ndarray of shape (n_classes, n_channels, n_frequencies)
        Mean power spectral density in V²/Hz.
    patterns, pattern_classes : dict of str to ndarray
        By decoder, as in `RunResult`.
    time_course : TimeCourse or None
    """

    classes: Array
    y_encoded: Array
    block_count: int
    notes: tuple[str, ...]
    origin: str
    is_iva: bool
    is_preprocessed: bool
    files: tuple[str, ...]
    file: Array
    sessions: tuple[str, ...]
    session: Array
    number: Array
    onset: Array
    is_test: Array
    left_out: dict[str, int]
    left_out_channels: dict[str, str]
    ch_names: tuple[str, ...]
    positions: Array | None
    sfreq: float
    preprocessing: Preprocessing
    simulated: bool
    frequencies: Array
    spectra: Array
    patterns: dict[str, Array] = field(default_factory=dict)
    pattern_classes: dict[str, Array] = field(default_factory=dict)
    time_course: TimeCourse | None = None

    @classmethod
    def from_subject(cls, subject: Subject, source: Source, *, with_spectra: bool) -> SubjectInfo:
        """Describe ``subject``. Without ``with_spectra``, the spectra are empty."""
        frequencies, spectra = _compute_spectra(subject) if with_spectra else np.empty((2, 0))
        return cls(
            classes=subject.classes,
            y_encoded=subject.y_encoded,
            block_count=subject.groups.count_blocks(),
            notes=subject.notes,
            origin=source.origin,
            is_iva=isinstance(source, IvaSource),
            is_preprocessed=is_preprocessed(source),
            frequencies=frequencies,
            spectra=spectra,
            **{name: getattr(subject.trials, name) for name in _TRIALS_ATTRIBUTES},
        )

    def add_patterns(self, results: Iterable[RunResult]) -> SubjectInfo:
        """Return a copy with each decoder's patterns at the largest calibration size."""
        patterns, classes = {}, {}
        for result in results:
            if result.run == 0 and result.patterns is not None:
                patterns[result.decoder] = result.patterns
                if result.pattern_classes is not None:
                    classes[result.decoder] = result.pattern_classes
        return replace(self, patterns=patterns, pattern_classes=classes)


_TRIALS_ATTRIBUTES = (
    *("files", "file", "sessions", "session", "number", "onset", "is_test", "left_out"),
    *("left_out_channels", "ch_names", "positions", "sfreq", "preprocessing", "simulated"),
)


def _compute_spectra(subject: Subject) -> tuple[Array, Array]:
    """Return the frequencies inside the band, and each class's mean Welch spectrum."""
    from scipy.signal import welch  # Slow to import, and needed only for figures.

    trials = subject.trials
    n_per_segment = min(trials.X.shape[2], round(trials.sfreq))
    power = np.zeros((len(subject.classes), trials.X.shape[1], n_per_segment // 2 + 1))
    for rows in gen_batches(len(trials), 32):
        frequencies, density = welch(
            trials.X[rows], trials.sfreq, nperseg=n_per_segment, noverlap=0
        )
        np.add.at(power, subject.y_encoded[rows], density)
    low, high = trials.band or (0, np.inf)
    in_band = (frequencies >= low) & (frequencies <= high)
    return frequencies[in_band], power[..., in_band] / np.bincount(subject.y_encoded)[:, None, None]
