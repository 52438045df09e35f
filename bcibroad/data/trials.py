"""Filtered, epoched trials with their provenance."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bcibroad.data.channels import find_channels, match_channels, normalize_channel_name
from bcibroad.data.defaults import Span
from bcibroad.data.filtering import subtract_average
from bcibroad.data.preprocessing import Preprocessing
from bcibroad.data.quality import exceeds_threshold, find_flat_trials
from bcibroad.data.recording import SIMULATED
from bcibroad.utils.arrays import Array
from bcibroad.utils.errors import InputError
from bcibroad.utils.text import format_list

if TYPE_CHECKING:
    import mne

#: The reason, in ``left_out``, of the trials that ``Preprocessing.reject`` leaves out.
REJECTED = "over the rejection threshold"
_PER_TRIAL_FIELDS = ("y", "onset", "number", "file", "session", "is_test")


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Trials:
    """One subject's trials, in recording order.

    ``len(trials)`` counts them, and ``trials[rows]`` selects by indices, a mask or a slice.
    Each parameter is also an attribute.

    Parameters
    ----------
    X : array-like of shape (n_trials, n_channels, n_times)
        The filtered signal, in volts.
    y : array-like of shape (n_trials,), optional
        Class labels, which keep their type.
    sfreq : float, optional
        Sampling rate of `X`, in Hz. The attribute is NaN if it is unknown.
    ch_names : sequence of str, optional
        By default, the channels are numbered from 1.
    band : (float, float), optional
        The pass band that was applied, in Hz.
    window : (float, float), optional
        The span of `X`, in seconds from the cue.
    preprocessing : Preprocessing, optional
        Everything that was applied. The four parameters above override its fields.
    onset : ndarray of shape (n_trials,), optional
        Each cue in seconds from the start of its file; NaN where it is unknown.
    number : ndarray of shape (n_trials,), optional
        Each trial's index in its file, counting the trials that were left out.
    file, session : ndarray of shape (n_trials,), optional
        Each trial's index into `files` and `sessions`.
    files, sessions : tuple of str, optional
        Their names. Sessions are in chronological order.
    is_test : ndarray of bool, shape (n_trials,), optional
        The test trials of a fixed split; all False without one.
    left_out : dict of str to int, optional
        Number of trials that were left out, by reason.
    left_out_channels : dict of str to str, optional
        The reason for each channel that was left out.
    simulated : bool, default=False
        Whether any trial is simulated.
    positions : ndarray of shape (n_channels, 2), optional
        The electrodes seen from above: x to the right, y to the nose, and the ears near ±1.
    notes : tuple of str, optional
        What was inferred, dropped or repaired while loading.

    Examples
    --------
    >>> import numpy as np
    >>> from bcibroad import Trials
    >>> X = np.random.default_rng(0).normal(scale=1e-5, size=(4, 2, 200))
    >>> trials = Trials(X, ["left", "right", "left", "right"], 100, ["C3", "C4"])
    >>> trials[:3]
    <Trials: left (2) and right (1); 2 channels × 200 samples at 100 Hz>
    """

    X: Array
    y: Array
    preprocessing: Preprocessing
    onset: Array
    number: Array
    file: Array
    files: tuple[str, ...]
    session: Array
    sessions: tuple[str, ...]
    is_test: Array
    left_out: dict[str, int]
    left_out_channels: dict[str, str]
    simulated: bool
    positions: Array | None
    notes: tuple[str, ...]

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        sfreq: float | None = None,
        ch_names: Sequence[str] | None = None,
        band: Span | None = None,
        window: Span | None = None,
        *,
        preprocessing: Preprocessing | None = None,
        onset: ArrayLike | None = None,
        number: ArrayLike | None = None,
        file: ArrayLike | None = None,
        files: tuple[str, ...] = ("array",),
        session: ArrayLike | None = None,
        sessions: tuple[str, ...] = ("1",),
        is_test: ArrayLike | None = None,
        left_out: dict[str, int] | None = None,
        left_out_channels: dict[str, str] | None = None,
        simulated: bool = False,
        positions: Array | None = None,
        notes: tuple[str, ...] = (),
    ) -> None:
        X = np.asarray(X, dtype=float)
        if X.ndim != 3:
            raise InputError(
                f"X must have the shape (n_trials, n_channels, n_times), got {X.shape}."
            )
        preprocessing = preprocessing or Preprocessing(None, None)
        given: dict[str, Any] = {
            "sfreq": sfreq, "ch_names": ch_names, "band": band, "window": window
        }  # fmt: skip
        if overrides := {name: value for name, value in given.items() if value is not None}:
            if sfreq is not None:  # It is the rate of X, whatever the recording's was.
                overrides["resample"] = None
            preprocessing = replace(preprocessing, **overrides)
        vars(self).update(
            X=X,
            preprocessing=preprocessing,
            files=files,
            sessions=sessions,
            left_out=left_out or {},
            left_out_channels=left_out_channels or {},
            simulated=simulated,
            positions=positions,
            notes=tuple(notes),
        )
        if len(self.ch_names) != X.shape[1]:
            raise InputError(
                f"X has {X.shape[1]} channels, but `ch_names` has {len(self.ch_names)} names."
            )
        for name, values, default in [
            ("y", y, ""),
            ("onset", onset, np.nan),
            ("number", np.arange(len(X)) if number is None else number, 0),
            ("file", file, 0),
            ("session", session, 0),
            ("is_test", is_test, False),
        ]:
            column = np.full(len(X), default) if values is None else np.asarray(values)
            if column.shape != (len(X),):
                raise InputError(f"X has {len(X)} trials, but {name} has the shape {column.shape}.")
            # pandas gives labels as objects, which scikit-learn and NumPy's sorting reject.
            vars(self)[name] = np.array(column.tolist()) if column.dtype == object else column

    @property
    def sfreq(self) -> float:
        return self.preprocessing.output_sfreq if self.preprocessing.sfreq else math.nan

    @property
    def ch_names(self) -> tuple[str, ...]:
        return tuple(self.preprocessing.ch_names or map(str, range(1, self.X.shape[1] + 1)))

    @property
    def band(self) -> Span | None:
        return self.preprocessing.band

    @property
    def window(self) -> Span | None:
        return self.preprocessing.window

    @property
    def tmin(self) -> float:
        """Time of the first sample, in seconds from the cue."""
        return self.window[0] if self.window else 0.0

    @property
    def has_labels(self) -> bool:
        """Whether every trial has a class label."""
        return self.y.dtype.kind != "U" or bool((self.y != "").all())

    def __len__(self) -> int:
        return len(self.X)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.X, dtype, copy=copy)

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.y, return_counts=True), strict=True)
        classes = format_list(f"{str(name) or 'unlabeled'} ({count})" for name, count in counts)
        return (
            f"<{'Simulated trials' if self.simulated else 'Trials'}: {classes or 'none'}; "
            f"{self.X.shape[1]} channels × {self.X.shape[2]} samples at {self.sfreq:g} Hz>"
        )

    def take(self, rows: Any) -> Trials:
        """Select trials by an index, indices, a mask or a slice, as ``trials[rows]`` does."""
        if isinstance(rows, tuple) and rows[1:] == (...,):  # scikit-learn indexes X[rows, ...].
            rows = rows[0]
        if isinstance(rows, int | np.integer):
            rows = [rows]
        columns = {name: getattr(self, name)[rows] for name in ("X", *_PER_TRIAL_FIELDS)}
        return replace(self, **columns)

    __getitem__ = take

    @property
    def shape(self) -> tuple[int, ...]:
        """Shape of `X`. With it, scikit-learn's splitters index `Trials` as they do arrays."""
        return self.X.shape

    def pick(self, ch_names: Sequence[str]) -> Trials:
        """Select channels by name, in the given order. Letter case and padding are ignored.

        An average reference is recomputed from the selected channels.
        """
        picks = match_channels(self.ch_names, ch_names, format_list(self.files, 3))
        renamed = replace(self.preprocessing, ch_names=ch_names)
        if picks == list(range(self.X.shape[1])):
            return replace(self, preprocessing=renamed)
        positions = None if self.positions is None else self.positions[picks]
        X = self.X.take(picks, axis=1)
        if renamed.reference and len(picks) < self.X.shape[1]:
            X = subtract_average(X)
        return replace(self, X=X, preprocessing=renamed, positions=positions)

    def insert_missing_channels(self, ch_names: Sequence[str]) -> Trials:
        """Like `pick`, but up to a quarter of the channels may be missing, and become NaN."""
        picks = np.array(find_channels(self.ch_names, ch_names, format_list(self.files, 3)))
        X = self.X.take(picks, axis=1)
        X[:, picks < 0] = np.nan
        preprocessing = replace(self.preprocessing, ch_names=ch_names)
        return replace(self, X=X, preprocessing=preprocessing, positions=None)

    def preprocess(self, preprocessing: Preprocessing) -> Trials:
        """Apply the parts of `preprocessing` that have not been applied yet.

        Parameters
        ----------
        preprocessing : Preprocessing
            Its window must lie inside the trials, and its band must be theirs if they have one.
            The trials are resampled to its rate. `drop_unusable` applies its ``reject``.

        Returns
        -------
        trials : Trials
        """
        trials = self
        if preprocessing.ch_names and self.preprocessing.ch_names:
            trials = self.pick(preprocessing.ch_names)
        applied = trials.preprocessing
        composed = applied.compose(preprocessing)
        rate = composed.sfreq and composed.output_sfreq
        is_resampled = bool(applied.sfreq) and rate != trials.sfreq
        remaining = Preprocessing(
            None if applied.band else composed.band,
            composed.window if composed.window != applied.window or is_resampled else None,
            trials.sfreq if applied.sfreq else composed.sfreq,
            resample=rate if is_resampled or not applied.sfreq else None,
            notch=None if applied.notch else composed.notch,
            reference=None if applied.reference else composed.reference,
        )
        notes = trials.notes
        if is_resampled:
            notes += (f"{format_list(self.files, 3)}: {describe_resampling(trials.sfreq, rate)}",)
        X = remaining.apply(trials.X, self.tmin)
        return replace(trials, X=X, preprocessing=composed, notes=notes)

    def drop_unusable(self) -> Trials:
        """Drop the trials that are flat, hold NaN or exceed ``reject``, and count them."""
        reasons = np.full(len(self), "", dtype=object)
        reasons[exceeds_threshold(self.X, self.preprocessing.reject)] = REJECTED
        reasons[find_flat_trials(self.X)] = "flat"
        reasons[~np.isfinite(self.X).all(axis=(1, 2))] = "holds NaN"
        return self.leave_out(reasons)

    def leave_out(self, reasons: Array) -> Trials:
        """Drop each trial whose reason is not empty, and count it in `left_out`."""
        if (is_kept := reasons == "").all():
            return self
        counts = Counter(self.left_out) + Counter(reasons[~is_kept].tolist())
        return replace(self[is_kept], left_out=dict(counts))

    def to_epochs(self) -> mne.EpochsArray:
        """Convert to MNE's epochs, with the labels as events.

        Integer labels become the event codes, and other labels the event names. Events keep the
        cues' times; the files follow one another with a minute between them.

        Returns
        -------
        epochs : mne.EpochsArray
            Holds a copy of `X`.
        """
        import mne

        sfreq = self.preprocessing.output_sfreq
        classes, indices = np.unique(self.y, return_inverse=True)
        codes = classes if classes.dtype.kind in "iu" else np.arange(1, len(classes) + 1)
        file_seconds = np.ceil(self.onset.max(initial=0) + self.X.shape[2] / sfreq) + 60
        samples = np.round((self.onset + self.file * file_seconds) * sfreq)
        if np.isnan(samples).any() or len(np.unique(samples)) < len(samples):
            samples = np.arange(len(self))  # MNE requires distinct times.
        info = mne.create_info(list(self.ch_names), sfreq, "eeg")
        info["description"] = SIMULATED if self.simulated else None
        return mne.EpochsArray(
            self.X.copy(),
            info,
            np.column_stack([samples, np.zeros_like(samples), codes[indices]]).astype(int),
            self.tmin,
            {
                str(name) or "unlabeled": int(code)
                for name, code in zip(classes, codes, strict=True)
            },
            verbose="error",
        )


def concatenate_trials(parts: Sequence[Trials]) -> Trials:
    """Concatenate trials on the channels that all parts have, at the rate of the first.

    Files stay distinct, and sessions of the same name are merged.
    """
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.preprocessing.sfreq:
        parts = [part.preprocess(Preprocessing(None, None, first.sfreq)) for part in parts]
    for part in parts:
        _check_compatible(first, part)
    ch_names, left_out_channels = _find_shared_channels(parts)
    X = np.empty((sum(map(len, parts)), len(ch_names), first.X.shape[2]))
    sessions = tuple(dict.fromkeys(name for part in parts for name in part.sessions))
    columns: dict[str, list[Array]] = {name: [] for name in _PER_TRIAL_FIELDS}
    files: tuple[str, ...] = ()
    left_out: Counter[str] = Counter()
    positions, row = None, 0
    for part in parts:
        part = part.pick(ch_names)
        X[row : row + len(part)] = part.X
        renumbered = np.array([sessions.index(name) for name in part.sessions])
        part = replace(part, file=part.file + len(files), session=renumbered[part.session])
        for name, column in columns.items():
            column.append(getattr(part, name))
        positions = part.positions if positions is None else positions
        left_out.update(part.left_out)
        files += part.files
        row += len(part)
    merged: dict[str, Any] = {name: np.concatenate(column) for name, column in columns.items()}
    return replace(
        first,
        X=X,
        preprocessing=replace(first.preprocessing, ch_names=ch_names),
        files=files,
        sessions=sessions,
        left_out=dict(left_out),
        left_out_channels=left_out_channels,
        simulated=any(part.simulated for part in parts),
        positions=positions,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        **merged,
    )


def describe_resampling(sfreq: float, output_sfreq: float | None) -> str:
    """Return the note that goes with resampled trials."""
    return f"resampled from {sfreq:g} to {output_sfreq:g} Hz"


def _check_compatible(first: Trials, other: Trials) -> None:
    if first.band and other.band and first.band != other.band:
        raise InputError(
            f"The trials of {first.files[0]} and of {other.files[0]} are filtered in different "
            f"bands, {first.band} and {other.band} Hz. Load both with one `band`."
        )
    if first.X.shape[2] != other.X.shape[2]:
        raise InputError(
            f"The trials of {first.files[0]} have {first.X.shape[2]} samples and those of "
            f"{other.files[0]} have {other.X.shape[2]}. Give a `window` that fits in both."
        )


def _find_shared_channels(parts: Sequence[Trials]) -> tuple[tuple[str, ...], dict[str, str]]:
    """Return the channels that every part has, and the reason for leaving out each other."""
    shared = parts[0].ch_names
    left_out: dict[str, tuple[str, str]] = {}
    for part in parts:
        for name, reason in part.left_out_channels.items():
            left_out.setdefault(normalize_channel_name(name), (name, reason))
    names = {
        normalize_channel_name(name): name for part in reversed(parts) for name in part.ch_names
    }
    for part in parts:
        keys = set(map(normalize_channel_name, part.ch_names))
        for key, name in names.items():
            if key not in keys:
                left_out.setdefault(key, (name, f"missing from {part.files[0]}"))
        shared = tuple(name for name in shared if normalize_channel_name(name) in keys)
        if not shared:
            raise InputError(
                f"The files have no usable channel in common: {parts[0].files[0]} has "
                f"{format_list(parts[0].ch_names, 8)}, and {part.files[0]} has "
                f"{format_list(part.ch_names, 8)}. Give the same electrodes the same names."
            )
    return shared, dict(left_out.values())
